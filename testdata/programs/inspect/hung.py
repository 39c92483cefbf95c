"""Hangs in the way that its argument names."""

import concurrent.futures
import os
import queue
import sys
import threading
import time

accounts = threading.RLock()
ledger = threading.RLock()


def start(name, target, *args):
    thread = threading.Thread(name=name, target=target, args=args, daemon=True)
    thread.start()
    return thread


def deadlock():
    both_hold = threading.Barrier(2)

    def deposit():
        with accounts:
            both_hold.wait()
            with ledger:
                pass

    def audit():
        ledger.acquire()
        both_hold.wait()
        accounts.acquire()

    start("deposit", deposit)
    start("audit", audit)


def join_cycle():
    def helper():
        with accounts:
            pass

    def boss():
        with accounts:
            start("helper", helper).join()

    start("boss", boss)


class Cache:
    def __init__(self):
        self.guard = threading.Lock()

    def fill(self):
        with self.guard:
            self.guard.acquire()


def waits():
    def on_event(done):
        done.wait()

    def on_queue(jobs):
        jobs.get()

    def on_future(answer):
        answer.result()

    def on_rlock():
        with accounts:
            pass

    accounts.acquire()
    start("rlock", on_rlock)
    start("event", on_event, threading.Event())
    start("queue", on_queue, queue.Queue())
    start("future", on_future, concurrent.futures.Future())
    start("lock", Cache().fill)
    start("pipe", os.read, os.pipe()[0], 1)


def crowd():
    def idle(own):
        own.wait()

    for number in range(500):
        start(f"idle-{number}", idle, threading.Event())


def deep():
    def down(depth):
        return down(depth - 1) if depth else time.sleep(600)

    sys.setrecursionlimit(6000)
    threading.stack_size(64 << 20)
    start("deep", down, 4999)


def frameless():
    import _thread

    _thread.start_new_thread(time.sleep, (600,))


def contended():
    def spin():
        while True:
            pass

    print("ready", flush=True)
    sys.setswitchinterval(600)
    start("spin", spin)


def collecting():
    import gc

    class Slow:
        def __del__(self):
            time.sleep(600)

    def collect():
        cycle = Slow()
        cycle.me = cycle
        del cycle
        sorted([0], key=lambda _: gc.collect())

    gc.disable()
    start("collector", collect)


def sources():
    for path in sys.argv[2:]:
        start(os.path.basename(path), exec, compile("\ntime.sleep(600)", path, "exec"), globals())


globals()[sys.argv[1]]()
print("ready", flush=True)
sys.stdin.readline()
