"""Holds a local of each common type, and prints how each should be rendered."""

import collections
import ctypes
import datetime
import gc
import json
import sys


class Point:
    def __init__(self):
        self.label = "p"
        self.x = 1

    def move(self):
        pass


class Slotted:
    __slots__ = ("unset", "y")

    def __init__(self):
        self.y = 2


class Hostile:
    def __repr__(self):
        raise SystemExit("the target's code must not run")


def plain(argument):
    def hold():
        none, yes, no = None, True, False
        zero, negative, wide = 0, -7, 1 << 100
        half, complex_ = 0.5, 1 + 2j
        ascii_, latin, bmp, astral = "a\n\x1b\\", "é", "线", "🐍"
        data, mutable = b"a\xff", bytearray(b"ab")
        empty, one, nested = (), (1,), [1, (2, {"k": None})]
        members, no_members, frozen = {1, 2, 3}, set(), frozenset([4])
        members.remove(2)
        mapping, by_number = {"a": 1, "gone": 0, "b": 2}, {1: "x"}
        del mapping["gone"]
        error, builtin_type = ValueError("bad", 3), int
        queue = collections.deque(range(35))
        for _ in range(29):  # What is left lies in two blocks.
            queue.popleft()
        free = argument
        print(json.dumps({name: repr(value) for name, value in locals().items()}))
        special()

    hold()


def with_a_pointer_for_its_count(mapping):
    """As a dictionary looks whose table has been freed and used again."""
    gc.disable()
    keys = ctypes.c_size_t.from_address(id(mapping) + object.__basicsize__ + 16).value
    count = ctypes.c_size_t.from_address(keys + (24 if sys.version_info >= (3, 11) else 32))
    assert count.value == len(mapping)
    count.value = id(mapping)
    return mapping


def special():
    long_text, long_list, huge = "x" * 10_000_000, list(range(1_000_000)), 1 << 3000
    cycle = []
    cycle.append(cycle)
    point, slotted, hostile = Point(), Slotted(), Hostile()
    with_dict = Point()
    vars(with_dict)["extra"] = 3
    counter = collections.Counter("aa")
    day, moment = datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 23, 5, 9)
    impostor = type("list", (), {})()
    function, method, builtin, module = plain, point.move, len, json
    freed = with_a_pointer_for_its_count({"a": 1})
    unbound = None
    del unbound
    print("ready", flush=True)
    sys.stdin.readline()


plain("outer")
