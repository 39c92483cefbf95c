"""Runs a profiler in a terminal, presses Ctrl-C once it shows progress, and prints the screen."""

import os
import pty
import sys

pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])

screen = b""
steps = [([b"ready", b" samples]"], b"\x03"), ([b"got 2", b" samples in "], b"\n")]
for awaited, keys in steps:
    while not all(text in screen for text in awaited):
        screen += os.read(terminal, 4096)
    os.write(terminal, keys)
try:
    while chunk := os.read(terminal, 4096):
        screen += chunk
except OSError:
    pass
os.waitpid(pid, 0)
sys.stdout.buffer.write(screen)
