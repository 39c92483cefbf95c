"""Spends its time in one call, and prints what the interpreter calls that instruction."""

import dis
import sys
import time


def nap(seconds):
    for _ in range(100):
        time.sleep(seconds)


class Probe:
    """A length of time that notes which instruction asked for it."""

    offset = None

    def __index__(self):
        Probe.offset = sys._getframe(1).f_lasti
        return 0


nap(Probe())
nap(0.003)
options = {"adaptive": True} if sys.version_info >= (3, 11) else {}
before = [it for it in dis.get_instructions(nap, **options) if it.offset <= Probe.offset]
print(before[-1].opname)
