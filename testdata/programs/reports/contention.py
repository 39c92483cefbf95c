"""One thread computes with the GIL held, so another waits for it after each short sleep."""

import threading
import time

done = threading.Event()


def crunch():
    while not done.is_set():
        for number in range(10_000):
            number *= 2


def respond():
    for _ in range(80):
        time.sleep(0.001)
    done.set()


threads = [
    threading.Thread(target=crunch, name="cruncher"),
    threading.Thread(target=respond, name="responder"),
]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
