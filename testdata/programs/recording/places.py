"""Rests in known places: 400 frames deep in the main thread, and in 64 named threads.

Prints "ready". For each line on stdin it moves the main thread to a function of that name, and
prints the name.
"""

import sys
import threading


def descend(depth, leaf):
    return leaf() if depth == 0 else descend(depth - 1, leaf)


def rest(name):
    scope = {"sys": sys}
    exec(f"def {name}():\n print('{name}', flush=True)\n return sys.stdin.readline()", scope)
    return scope[name]().strip()


def serve():
    name = "ready"
    while name:
        name = rest(name)


never = threading.Event()
for number in range(64):
    threading.Thread(
        target=descend, args=(number, never.wait), name=f"worker-{number}", daemon=True
    ).start()
descend(400, serve)
