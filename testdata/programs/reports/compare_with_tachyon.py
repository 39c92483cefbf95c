"""Checks our exports of each recording against Tachyon's: compare_with_tachyon.py CORPUS OURS."""

import contextlib
import io
import json
import marshal
import math
import re
import sys
from collections import Counter
from pathlib import Path
from profiling.sampling.cli import main

corpus, ours = map(Path, sys.argv[1:])


def export(recording, flag):
    path = ours / "tachyon"
    sys.argv = ["tachyon", "replay", flag, "-o", str(path), str(recording)]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main()
    return path.read_bytes()


def check_pstats(mine, theirs):
    mine, theirs = marshal.loads(mine), marshal.loads(theirs)
    assert list(mine) == list(theirs), (list(mine), list(theirs))
    assert mine.pop(("__sampled__",)) is True
    for key, (own, total, own_time, total_time, callers) in mine.items():
        other = theirs[key]
        assert (own, total, callers) == (other[0], other[1], other[4]), (key, mine[key], other)
        assert math.isclose(own_time, other[2]), (key, mine[key], other)
        assert math.isclose(total_time, other[3]), (key, mine[key], other)


def check_jsonl(mine, theirs):
    mine, theirs = (re.sub(rb'"run_id":"[0-9a-f]{32}"', b"", text) for text in (mine, theirs))
    assert mine == theirs, (mine, theirs)


def gecko_stacks(text):
    profile = json.loads(text)
    strings, counts = profile["shared"]["stringArray"], Counter()
    for thread in profile["threads"]:
        stacks, frames, names = thread["stackTable"], thread["frameTable"], thread["funcTable"]
        paths = []
        for prefix, frame in zip(stacks["prefix"], stacks["frame"]):
            place = strings[names["name"][frames["func"][frame]]], frames["line"][frame]
            paths.append((*(() if prefix is None else paths[prefix]), place))
        counts.update(paths[stack] for stack in thread["samples"]["stack"])
    meta = profile["meta"]
    return meta["version"], meta["preprocessedProfileVersion"], meta["categories"], counts


def check_gecko(mine, theirs):
    assert gecko_stacks(mine) == gecko_stacks(theirs)


recordings = sorted(corpus.glob("*.bin"))
for recording in recordings:
    for flag, ending, check in [
        ("--pstats", "pstats", check_pstats),
        ("--jsonl", "jsonl", check_jsonl),
        ("--gecko", "gecko.json", check_gecko),
    ]:
        print(recording.name, flag, file=sys.stderr)
        check((ours / f"{recording.stem}.{ending}").read_bytes(), export(recording, flag))
print(len(recordings), "agree")
