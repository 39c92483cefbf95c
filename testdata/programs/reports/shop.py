"""A Flask app whose slow view mostly waits, beside a busier one that computes."""

import time

from flask import Flask, jsonify

app = Flask(__name__)


def query_stock(item):
    time.sleep(0.02)
    return item * 3


@app.get("/report")
def slow_report():
    return jsonify([query_stock(item) for item in range(5)])


@app.get("/price")
def quick_price():
    return jsonify(sum(number * number for number in range(20_000)))
