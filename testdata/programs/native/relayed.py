"""Calls the extension in relay.c in the way that the first argument names."""

import sys
import time

import relay


def within(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        yield


def leaf():
    for _ in within(float(sys.argv[2])):
        relay.spin(2_000_000)


def middle():
    leaf()


def callback():
    relay.call(middle)


def deep(depth=200):
    relay.call(lambda: deep(depth - 1)) if depth else leaf()


def sleeper():
    print("ready", flush=True)
    relay.wait()


def asleep():
    relay.start(False)
    relay.call(sleeper)


def worker():
    relay.start(True)
    for _ in within(float(sys.argv[2])):
        time.sleep(0.01)


def apply(function, count):
    return function(count)


def go_left(count):
    apply(relay.left, count)


def go_right(count):
    apply(relay.right, count)


def alternate():
    """Short calls, which are over long before their sample is read."""
    count, left, right = 5000, relay.left, relay.right
    for _ in within(float(sys.argv[2])):
        for _ in range(50):
            left(count)
            right(count)
            go_left(count)
            go_right(count)


globals()[sys.argv[1]]()
