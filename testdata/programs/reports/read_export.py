"""Reads an export with the library that is meant for it: read_export.py KIND FILE [SCHEMA]."""

import io
import json
import pstats
import sys
from pathlib import Path
from xml.etree import ElementTree


def read_pstats(path):
    stats = pstats.Stats(path, stream=io.StringIO())
    stats.sort_stats("cumulative").print_stats().print_callers()
    print(type(stats).__name__)
    name = pstats.func_std_string
    for key, (*figures, callers) in stats.stats.items():
        calls = [f"<- {name(caller)} {count}" for caller, count in callers.items()]
        print(name(key), *figures, *calls)


def read_svg(path):
    for title in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}title"):
        print(title.text)


def read_jsonl(path):
    for line in Path(path).read_text("ascii").splitlines():
        for string in json.loads(line).get("strings", []):
            print(string["value"])


def read_schema(path, schema):
    import jsonschema

    jsonschema.validate(json.loads(Path(path).read_bytes()), json.loads(Path(schema).read_bytes()))


globals()[f"read_{sys.argv[1]}"](*sys.argv[2:])
