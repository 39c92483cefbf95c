"""Python calls C++, which calls Rust, which sleeps."""

import ctypes
import sys

ctypes.CDLL(sys.argv[1]).enter(ctypes.CDLL(sys.argv[2]).rest)
