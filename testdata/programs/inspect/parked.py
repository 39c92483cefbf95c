"""Parks its threads, and prints the stacks that the interpreter itself reports for them."""

import json
import sys
import threading
import time


def stack(frame):
    frames = []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([code.co_filename, name, frame.f_lineno])
        frame = frame.f_back
    return frames[::-1]


class Worker(threading.Thread):
    def run(self):
        self.rest()

    def rest(self):
        time.sleep(
            600,
        )


def report(worker):
    while True:
        frames = stack(sys._current_frames()[worker.ident])
        if (
            frames[-1][1].endswith("rest")
            and frames[-1][2] == Worker.rest.__code__.co_firstlineno + 1
        ):
            return frames
        time.sleep(0.001)


def main():
    worker = Worker(name="wörker 线", daemon=True)
    worker.start()
    print("ready")
    print(json.dumps({"stack": report(worker), "version": sys.version_info[:3]}), flush=True)
    sys.stdin.readline()
    worker.name = "renamed"
    print("renamed", flush=True)
    sys.stdin.readline()


main()
