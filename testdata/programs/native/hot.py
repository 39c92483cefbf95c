"""Burns the CPU time that its argument gives."""

import sys
import time


def hot_in_python():
    total = 0
    for number in range(50_000):
        total += number


while time.process_time() < float(sys.argv[1]):
    hot_in_python()
