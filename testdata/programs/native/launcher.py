"""Runs the commands of each line of stdin, a JSON list, together. Prints their CPU times."""

import json
import os
import sys

print("ready", flush=True)
for line in sys.stdin:
    pids = [os.posix_spawnp(words[0], words, os.environ) for words in json.loads(line)]
    usages = [os.wait4(pid, 0)[2] for pid in pids]
    print(json.dumps([usage.ru_utime + usage.ru_stime for usage in usages]), flush=True)
