"""Print the calls that a workload makes, as the interpreter reports them: CALLER LINE CALLEE.

Usage: python call_lines.py FILE NAME.
"""

import os
import runpy
import sys
import time

EVENTS = 20_000
SECONDS = 1

calls = set()
events = 0
deadline = time.monotonic() + SECONDS


def note(frame, event, _):
    global events
    caller = frame.f_back
    if event == "call" and caller and caller.f_code.co_filename == path:
        calls.add((caller.f_code.co_name, caller.f_lineno, frame.f_code.co_name))
        events += 1
    if events > EVENTS or time.monotonic() > deadline:
        for call in calls:
            print(*call)
        sys.stdout.flush()
        os._exit(0)


del sys.argv[0]
path = sys.argv[0]
sys.path[0] = os.path.dirname(path)
sys.setprofile(note)
runpy.run_path(path, run_name="__main__")
