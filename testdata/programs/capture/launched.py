"""Programs for tests of launching and stopping. Usage: launched.py NAME [ARGS]."""

import os
import signal
import sys
import time


def work(seconds):
    """Counts CPU time, so that a busy machine slows it as much as it slows the profiler."""
    deadline = time.process_time() + float(seconds)
    while time.process_time() < deadline:
        pass


def exits(code):
    work(0.05)
    sys.exit(int(code))


def brief():
    time.sleep(0.18)
    work(0.02)


def raises():
    work(0.05)
    raise RuntimeError("planted")


def dies():
    work(0.05)
    os.kill(os.getpid(), signal.SIGKILL)


def signals_itself():
    """Fails if any of many signals is lost."""
    received = []
    signal.signal(signal.SIGUSR1, lambda *_: received.append(None))
    deadline, sent = time.process_time() + 0.2, 0
    while time.process_time() < deadline:
        signal.raise_signal(signal.SIGUSR1)
        sent += 1
    assert len(received) == sent


def describe(*_):
    """Prints all that a profiler could have disturbed."""
    import resource

    print(__name__, sys.argv, sys.path[0], sys._getframe(1).f_back, sys.stdin.read())
    print(sorted(sys.modules), sorted(os.environ.items()), sorted(os.listdir("/proc/self/fd")))
    print(resource.getrlimit(resource.RLIMIT_NOFILE), os.getpgrp())
    with open("/proc/self/status") as status:
        print([line for line in status if line.startswith(("SigBlk", "SigIgn", "TracerPid"))])
    with open("/proc/self/timerslack_ns") as slack:
        print(slack.read())


def waits():
    """Reports each signal, and exits with 3 once it has read a line."""
    import select

    # Python would hold a signal that came just before a plain read until that read returned.
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda number, _: os.write(1, b"got %d\n" % number))
    work(0.05)
    os.write(1, b"ready\n")
    while woken in select.select([sys.stdin, woken], [], [])[0]:
        os.read(woken, 64)
    sys.stdin.readline()
    sys.exit(3)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
