"""Print the main thread's stack as the interpreter sees it, and keep that stack for a while.

Usage: python nested.py SECONDS. Prints the pid, the stack in collapsed form, and "ready". A number
on stdin ends it early, with that status.
"""

import itertools
import os
import sys
import threading
import time


def tell():
    frames = []
    frame = sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append(f"{os.path.basename(code.co_filename)}:{name}:{frame.f_lineno}")
        frame = frame.f_back
    stack = ";".join(reversed(frames))
    os.write(1, f"{os.getpid()}\n{stack}\nready\n".encode())
    deadline = time.monotonic() + float(sys.argv[1])
    # Made of C alone, so that it adds no frame.
    clock = itertools.takewhile(deadline.__gt__, iter(time.monotonic, None))
    return zip(clock, iter(status.__len__, 1))


def größe(turns=0):
    for _ in tell(): turns += 1
    yield turns


class Outer:
    def method(self):
        return sum(
            größe(),
            0,
        )


def sleeper():
    asleep.set()
    if number := os.read(0, 16):
        status.append(int(number))
    threading.Event().wait()


status = []
asleep = threading.Event()
threading.Thread(target=sleeper, name="the-sleeper", daemon=True).start()
asleep.wait()
Outer().method()
sys.exit(sum(status))
