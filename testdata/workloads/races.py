"""Programs whose calls are faster than a read of their memory. Runs on CPython 3.8+.

Usage: python races.py NAME. Prints "ready" and then runs until killed.

Two rules tell a stack that never existed. A line only ever calls a function whose name stands on
it, in the code or in its comment. And no stack holds both a `red` and a `blue` function.
"""

import sys


def red_small(n):
    return red_large(n) + 1


def red_large(n):
    a, b, c, d, e, f, g, h = n, n, n, n, n, n, n, n
    return red_leaf(a + b + c + d) + e + f + g + h


def red_leaf(n):
    return n * n


def blue_large(n):
    a, b, c, d, e = n, n, n, n, n
    return blue_leaf(a + b) + c + d + e


def blue_leaf(n):
    return n + n


def unequal():
    """Frames of different sizes, so that a new frame lies across the remains of old ones."""
    while True:
        red_small(3)
        blue_large(3)


def leaf(n):
    return n * n + n


def red_caller(n):
    return leaf(n) + 1


def blue_caller(n):
    n += 1
    return leaf(n) - 1


def shared_leaf():
    """One leaf under two callers."""
    while True:
        red_caller(3)
        blue_caller(3)


def middle(function):
    return function(3)  # red_leaf, blue_leaf


def red_outer():
    return middle(red_leaf)


def blue_outer():
    return middle(blue_leaf)


def shared_middle():
    """One call site whose callee depends on who called it."""
    while True:
        red_outer()
        blue_outer()


def red_key(n):
    return red_leaf(n)


def blue_key(n):
    return blue_leaf(n)


def callbacks():
    """Python functions that C code calls."""
    items = [3, 1, 2]
    while True:
        sorted(items, key=red_key)
        max(items, key=blue_key)


class Red:
    def __init__(self):
        self.value = red_leaf(3)

    @property
    def red_value(self):
        return red_leaf(self.value)


class Blue:
    def __getitem__(self, index):
        return blue_leaf(index)


def methods():
    """Calls that no instruction names."""
    blue = Blue()
    while True:
        red = Red()  # __init__
        total = red.red_value
        total += blue[2]  # __getitem__


def source():
    while True:
        yield leaf(3)


def double():
    for item in source():
        item += item
        yield red_leaf(item)


def keep_some():
    for item in double():
        for _ in range(2):
            item -= 1
        yield item


def pipeline():
    """Generators that feed each other."""
    for item in keep_some():
        item += 1
        blue_leaf(item)


def red_items():
    yield red_leaf(1)
    yield red_leaf(2)


def blue_items():
    yield blue_leaf(1)
    yield blue_leaf(2)


def short_generators():
    """Generators that are made and freed at one address."""
    while True:
        for _ in red_items():
            pass
        for _ in blue_items():
            pass


def red_raise():
    raise ValueError


def red_fails():
    return red_raise()


def exceptions():
    """Frames that are unwound and never return."""
    while True:
        try:
            red_fails()
        except ValueError:
            blue_large(3)


def fibonacci(n):
    if n < 2:
        return leaf(n)
    return fibonacci(n - 1) + fibonacci(n - 2)


def recursion():
    """A depth that never settles."""
    while True:
        fibonacci(12)


def quiet(steps):
    while steps:
        steps -= 1


def busy():
    for _ in range(8):
        red_small(3)


def phases():
    """A few microseconds of calls, then as many without, which starting over would favour."""
    while True:
        busy()
        quiet(150)


PROGRAMS = (
    unequal, shared_leaf, shared_middle, callbacks, methods, pipeline,
    short_generators, exceptions, recursion, phases,
)

if __name__ == "__main__":
    by_name = {program.__name__: program for program in PROGRAMS}
    if len(sys.argv) != 2 or sys.argv[1] not in by_name:
        sys.exit(f"usage: races.py {{{','.join(by_name)}}}")
    print("ready", flush=True)
    by_name[sys.argv[1]]()
