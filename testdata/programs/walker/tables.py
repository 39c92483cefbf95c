"""Print the bytecode and line table of real code, with the positions the interpreter gives it."""

import argparse
import asyncio.base_events
import dis
import json
import sys
import types


def positions(code):
    if sys.version_info >= (3, 11):
        return [[-1 if n is None else n for n in place] for place in code.co_positions()]
    lines = [-1] * (len(code.co_code) // 2)
    if sys.version_info >= (3, 10):
        ranges = [(start, end, line) for start, end, line in code.co_lines() if line is not None]
    else:
        ranges = [(start, len(code.co_code), line) for start, line in dis.findlinestarts(code)]
    for start, end, line in ranges:
        lines[start // 2 : end // 2] = [line] * len(lines[start // 2 : end // 2])
    return [[line, line, -1, -1] for line in lines]


def report(code):
    calls = ("CALL", "CALL_FUNCTION", "CALL_METHOD")
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    record = {
        "name": code.co_name,
        "first_line": code.co_firstlineno,
        "stack_size": code.co_stacksize,
        "table": list(table),
        "bytecode": list(code.co_code),
        "positions": positions(code),
        "calls": [[i.offset // 2, i.arg] for i in dis.get_instructions(code) if i.opname in calls],
    }
    print(json.dumps(record))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            report(constant)


for module in (argparse, asyncio.base_events):
    with open(module.__file__, encoding="utf-8") as file:
        report(compile(file.read(), module.__file__, "exec"))
report(compile("x = 1\n" + "\n" * 1000 + "y = (" + " " * 300 + "x +\n" * 200 + "x)", "far", "exec"))
