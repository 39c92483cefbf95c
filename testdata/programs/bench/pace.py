"""Time units of work on request, to show how much a profiler slows its target.

Usage: python pace.py {calls,flask}. For each number of seconds read from stdin, works that long
and prints the median time of a unit. A unit takes a few milliseconds, so it spans several ticks.
"""

import os
import statistics
import sys
import time


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def calls():
    return lambda: fibonacci(23)


def flask():
    from flask import Flask, render_template, request
    from jinja2 import DictLoader

    app = Flask(__name__)
    page = "<ul>{% for item in items %}<li>{{ item.name }}: {{ item.price }}{% endfor %}</ul>"
    app.jinja_loader = DictLoader({"items.html": page})

    @app.get("/items/<int:count>")
    def items(count):
        rows = [{"name": f"{request.args['kind']} {n}", "price": n * 7 % 90} for n in range(count)]
        return render_template("items.html", items=sorted(rows, key=lambda row: row["price"]))

    client = app.test_client()

    def unit():
        for _ in range(10):
            assert client.get("/items/50?kind=book").status_code == 200

    return unit


# The CPUs of a virtual machine can differ in speed, and a profiler would change which one this gets.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
unit = {"calls": calls, "flask": flask}[sys.argv[1]]()
unit()
print("ready", flush=True)
for line in sys.stdin:
    times = []
    deadline = time.perf_counter() + float(line)
    while (start := time.perf_counter()) < deadline:
        unit()
        times.append(time.perf_counter() - start)
    print(statistics.median(times), flush=True)
