"""Parks in one kind of stack after another, and prints what the interpreter says of each.

Each scene prints a line of JSON and then waits for a byte on stdin. The last line is "end".
"""

import _thread
import asyncio
import contextlib
import functools
import gc
import itertools
import json
import operator
import os
import signal
import sys
import threading
import time

expected = {}


def stack_of(frame):
    frames = []
    while frame:
        code = frame.f_code
        file = code.co_filename.encode("utf-8", "surrogatepass").decode("utf-8", "replace")
        line = -1 if frame.f_lineno is None or code.co_name == "no_lines" else frame.f_lineno
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([file.replace("\ufffd" * 3, "\ufffd"), name, line])
        frame = frame.f_back
    return frames[::-1]


def announce():
    scene = {"thread": threading.get_ident(), "frames": stack_of(sys._getframe(1)), **expected}
    print(json.dumps(scene), flush=True)
    return 0


def park(*_):
    os.read(announce(), 1)
    return 0


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(
            *args,
        )

    return wrapper


@logged
def multi_line():
    for step in range(2):
        total = max(
            1,
            park()
            + step,
        )
    return total


def inner():
    yield park()


def outer():
    yield from inner()


def generators():
    for _ in outer():
        park()
    return sum(park() for _ in range(1)), [park() for _ in range(1)]


async def leaf_task():
    await asyncio.sleep(0)
    expected["in_step"] = True
    park()
    expected.clear()


async def root_task():
    await leaf_task()


def coroutines():
    asyncio.run(root_task())


class Methods:
    def __init__(self, parks):
        self.value = parks and park()

    @property
    def read(self):
        return self.value and park()

    def __getitem__(self, parks):
        return parks and park()


def specialised():
    """The interpreter inlines these calls once they have run often enough."""
    for parks in [False] * 200 + [True]:
        methods = Methods(parks)
        methods.value = parks
        _ = methods.read, methods[parks]


def called_from_c():
    sorted([1], key=lambda item: park())
    functools.partial(park, 1)()

    class Body:
        park()


def direct_and_indirect():
    """One site calls the same function directly, and then through C."""
    for callee in (park, functools.partial(park)):
        callee()


class Finalized:
    def __del__(self):
        park()


def dies_with_its_frame():
    local = Finalized()  # noqa: F841


def finalizers():
    item = Finalized()
    item = None
    dies_with_its_frame()
    item = Finalized()
    item.cycle = item
    del item
    expected["collecting"] = True
    gc.collect()
    expected.clear()


def fails():
    raise ValueError


def calls_fails():
    fails()


def exceptions():
    """Leaves unwound frames above the one that parks."""
    try:
        calls_fails()
    except ValueError:
        expected["exception"] = True
        park()
        expected.clear()
    with contextlib.suppress(ValueError):
        calls_fails()
    os.read(announce(), 1)


def interrupted():
    handled = []
    signal.signal(signal.SIGALRM, lambda *_: handled.append(park()))
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    while not handled:
        pass


def traced():
    def tracer(frame, event, argument):
        sys.settrace(None)
        park()

    sys.settrace(tracer)
    stack_of(None)


def descend(depth):
    return descend(depth - 1) if depth else park()


def deep():
    sys.setrecursionlimit(200_000)
    descend(5000)


def define(source, file):
    scope = {"park": park}
    exec(compile(source, file, "exec"), scope)
    return scope.pop("function")


def odd_code():
    define("def function():\n" + "    x = 1\n" * 5000 + "    park()", "long.py")()
    for name in ("n" * 3000, "caf\u00e9", "\u51fd\u6570", "\U00020000"):
        define(f"def {name}(): park()\nfunction = {name}", name + ".py")()
    define("def function(): park()", "caf\udce9.py")()


def replaced_code():
    """The allocator gives each of these the addresses of the last."""
    for serial in range(4):
        define(f"def fresh_{serial}(): park()\nfunction = fresh_{serial}", "/srv/fresh.py")()
        gc.collect()


def freed_code():
    """Leaves the remains of a frame above the one that parks, and frees their code."""
    for _ in range(2):
        define("def function(): pass", "gone.py")()
        gc.collect()
        sorted([0], key=define("function = lambda _: 0", "gone.py"))
        os.read(announce(), 1)


def truncated_line_table():
    function = define("def no_lines():\n    x = 1\n    park()\nfunction = no_lines", "cut.py")
    if sys.version_info >= (3, 11):
        function.__code__ = function.__code__.replace(co_linetable=b"")
        function()


def in_new_thread():
    """In a free-threaded build, each runs its own copy of bytecode that has been seen before."""
    thread = threading.Thread(target=multi_line)
    thread.start()
    thread.join()
    while len(sys._current_frames()) > 1:
        time.sleep(0.001)


def start_frameless_threads():
    """One never runs Python code. The other has run some, and is back in C."""
    _thread.start_new_thread(time.sleep, (600,))
    returned = threading.Lock()
    returned.acquire()
    release = map(operator.methodcaller("release"), [returned])
    steps = itertools.chain(map(lambda _: 0, [0]), release, map(time.sleep, [600]))
    _thread.start_new_thread(list, (steps,))
    returned.acquire()


start_frameless_threads()
for scene in (
    multi_line, generators, coroutines, specialised, called_from_c, direct_and_indirect,
    finalizers, exceptions, interrupted, traced, deep, odd_code, replaced_code,
    freed_code, truncated_line_table, in_new_thread,
):
    scene()
if sys.version_info >= (3, 11):
    expected["truncated"] = True
    descend(100_500)
print("end", flush=True)
os.read(0, 1)
