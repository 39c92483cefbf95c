"""Prints where a list has its capacity, and where a dictionary has the size of its index."""

import ctypes
import sys

ITEMS = [None]
TABLE = {1: 2}
# With no entry to read, nothing else shows that the size is wrong.
TABLE.popitem()

keys = ctypes.c_size_t.from_address(id(TABLE) + object.__basicsize__ + 16).value
print(id(ITEMS) + object.__basicsize__ + 16, keys + 9, flush=True)
sys.stdin.read()
