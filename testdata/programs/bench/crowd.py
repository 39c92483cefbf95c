"""One busy thread in an idle crowd. Usage: python crowd.py {threads,workers} COUNT."""

import os
import sys
import threading


def work():
    total = 0
    while True:
        total = (total + 1) % 1000


def threads(count):
    never = threading.Event()
    for _ in range(count):
        threading.Thread(target=never.wait, daemon=True).start()


def workers(count):
    # The workers see the end of this pipe, and leave, when the parent is killed.
    theirs, ours = os.pipe()
    for _ in range(count):
        if os.fork() == 0:
            os.close(ours)
            os.read(theirs, 1)
            os._exit(0)


{"threads": threads, "workers": workers}[sys.argv[1]](int(sys.argv[2]))
print("ready", flush=True)
work()
