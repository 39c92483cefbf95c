"""A Flask app whose slow view mostly waits. `/quit` stops the server that runs it."""

import json
import os
import signal
import time

from flask import Flask, jsonify, render_template_string

app = Flask(__name__)
PRODUCTS = [{"id": n, "name": f"Product {n}", "price": n * 37 % 500} for n in range(1500)]
PAGE = "{% for p in products %}<li>{{ p.name }}: {{ p.price }}</li>{% endfor %}"


def query_stock(product):
    time.sleep(0.008)  # stands for a round trip to the database
    return product["id"] % 7


def price_with_tax(product):
    return round(sum(product["price"] * rate / 1e8 for rate in range(9000)), 2)


@app.get("/checkout")
def checkout():
    basket = PRODUCTS[:12]
    total = 0
    for product in basket:
        if query_stock(product) > 0:
            total += price_with_tax(product)
    return jsonify(total=total)


@app.get("/products")
def list_products():
    ranked = sorted(PRODUCTS, key=lambda product: product["price"])
    return render_template_string(PAGE, products=ranked)


@app.get("/export")
def export_catalogue():
    return json.dumps(PRODUCTS, indent=2)


@app.get("/quit")
def quit_server():
    os.kill(os.getppid(), signal.SIGTERM)
    return "bye"
