"""Obeys commands in the file `order` of the current folder, and prints as it goes."""

import os
import sys
import threading
import time


def order():
    try:
        with open("order") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def first_phase():
    while order() == "":
        time.sleep(0.02)


def second_phase():
    while order() == "second":
        time.sleep(0.02)


def conductor():
    first_phase()
    second_phase()


def background_work():
    while True:
        sum(range(50_000))
        time.sleep(0.02)


threading.Thread(target=background_work, name="helper", daemon=True).start()
threading.Thread(target=threading.Event().wait, name="spare", daemon=True).start()
with open("pid", "w") as file:
    file.write(str(os.getpid()))
print("ready", flush=True)
print("\x1b[31mcoloured warning\x1b[0m", file=sys.stderr, flush=True)
try:
    conductor()
except KeyboardInterrupt:
    print("interrupted")
    sys.exit(5)
print("last words")
sys.exit(7)
