"""Sleeps in a second interpreter."""

import os
import sys
import threading

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

CODE = """
import threading, time
threading.current_thread().name = "inside"
def inner():
    print("ready", flush=True)
    time.sleep(600)
inner()
"""

threading.Thread(
    name="host", target=lambda: interpreters.run_string(interpreters.create(), CODE)
).start()
sys.stdin.readline()
os._exit(0)
