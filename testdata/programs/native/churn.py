"""The soak's load: ever new processes, threads, libraries and functions, or else a steady loop.

Arguments: a program and a library, both built from churn.c, and a scratch folder. Each line of
stdin is `churn ROUNDS`, `linger TIMES` or `steady SECONDS`, and is answered with the counts so far.
"""

import _ctypes
import ctypes
import json
import os
import shutil
import subprocess
import sys
import threading
import time

program, library, scratch = sys.argv[1:]
counts = dict.fromkeys(["processes", "threads", "libraries", "functions"], 0)


def fresh(kind):
    counts[kind] += 1
    return counts[kind]


def spin(rounds):
    for _ in range(rounds):
        pass


def new_function(times=1):
    name = f"generated_{fresh('functions')}_{'x' * 100}"
    scope = {}
    exec(compile(f"def {name}(n):\n for _ in range(n): pass", f"<{name}>", "exec"), scope)
    scope[name](20_000 * times)


def new_thread():
    fresh("threads")
    thread = threading.Thread(target=new_function)
    thread.start()
    thread.join()


def new_library(times=1):
    path = shutil.copy(library, f"{scratch}/lib{fresh('libraries')}.so")
    loaded = ctypes.CDLL(path)
    loaded.burn(times)
    _ctypes.dlclose(loaded._handle)
    os.unlink(path)


def new_processes(times=1):
    path = shutil.copy(program, f"{scratch}/program{fresh('processes')}")
    subprocess.run([path, str(times)], check=True)
    os.unlink(path)
    fresh("processes")
    if (pid := os.fork()) == 0:
        spin(50_000)
        os._exit(0)
    os.waitpid(pid, 0)


def churn(rounds):
    for _ in range(int(rounds)):
        new_function()
        new_thread()
        new_library()
        new_processes()


def linger(times):
    """One round in which each new thing works so many times as long."""
    for step in (new_function, new_library, new_processes):
        step(int(times))


def steady(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        spin(100_000)


print("ready", flush=True)
for line in sys.stdin:
    step, amount = line.split()
    globals()[step](float(amount))
    print(json.dumps(counts), flush=True)
