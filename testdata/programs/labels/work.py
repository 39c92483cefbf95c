"""Takes some time, and adds how long it really was to the file that LEDGER names."""
import os
import time

# A note is written inside the call that it measures, but after its end. On a busy machine, each moment
# of that is a chance to lose the CPU for long, so it is one system call.
LEDGER = os.open(os.environ["LEDGER"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def spend(name, seconds):
    start = time.perf_counter()
    time.sleep(seconds)
    note(name, time.perf_counter() - start)


def note(name, seconds):
    os.write(LEDGER, f"{seconds} {name}\n".encode())
