"""Run a command, interrupt it once it has written a line to stderr, and exit as it did."""

import ctypes
import os
import signal
import subprocess
import sys


def press_ctrl_break(process):
    # A console delivers an event as a new thread in CtrlRoutine, and a test may have no console.
    routine = ctypes.cast(ctypes.windll.kernelbase.CtrlRoutine, ctypes.c_void_p)
    handle, event = ctypes.c_void_p(int(process._handle)), ctypes.c_void_p(signal.CTRL_BREAK_EVENT)
    assert ctypes.windll.kernel32.CreateRemoteThread(handle, None, None, routine, event, 0, None)


# A background job inherits an ignored SIGINT, and would pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)
command = subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE)
sys.stderr.buffer.write(command.stderr.readline())
if os.name == "nt":
    press_ctrl_break(command)
else:
    command.send_signal(signal.SIGINT)
sys.stderr.buffer.write(command.stderr.read())
sys.exit(command.wait())
