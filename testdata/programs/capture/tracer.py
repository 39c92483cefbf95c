"""Starts a busy child, traces it without stopping it, and prints its pid. They end together."""

import ctypes
import os
import sys

PTRACE_SEIZE, PTRACE_O_EXITKILL = 0x4206, 0x100000

parent = os.getpid()
child = os.fork()
while child == 0:
    if os.getppid() != parent:
        os._exit(0)
assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, child, None, ctypes.c_void_p(PTRACE_O_EXITKILL)) == 0
print(child, flush=True)
sys.stdin.read()
