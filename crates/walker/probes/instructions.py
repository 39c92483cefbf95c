"""Print what the walker needs of each opcode of the interpreter that runs this.

The first line has a letter for each opcode's class, as `code/instructions.rs` reads them.
The second has a digit for the cache entries that follow it.
"""

import dis
import opcode
import re
from typing import Dict

CLASSES = (
    ("?", r"INSTRUMENTED_(LINE|INSTRUCTION)|ENTER_EXECUTOR|TRACE_RECORD"),
    ("c", r"(PRE)?CALL(_KW|_METHOD|_FUNCTION\w*)?"),
    ("r", r"RETURN_\w+"),
    (".", r"LOAD_(FAST\w*|CONST|SMALL_INT|COMMON_CONSTANT|GLOBAL|DEREF|CLOSURE)"),
    (".", r"STORE_(FAST\w*|DEREF)|POP_(TOP|ITER|BLOCK)|END_(FOR|SEND)|NOP|NOT_TAKEN"),
    (".", r"PUSH_NULL|COPY\w*|SWAP|ROT_\w+|DUP_\w+|JUMP_(FORWARD|BACKWARD\w*|ABSOLUTE)"),
    (".", r"RESUME|KW_NAMES|BUILD_(LIST|TUPLE|SLICE|STRING)|LIST_APPEND|MAKE_\w+|IS_OP"),
    (".", r"YIELD_VALUE|SETUP_FINALLY|GEN_START|SET_FUNCTION_ATTRIBUTE"),
)


def families() -> Dict[int, str]:
    """The unspecialised name of each opcode."""
    specializations = getattr(opcode, "_specializations", {})
    family = {name: base for base, names in specializations.items() for name in names}
    numbers = getattr(dis, "_all_opmap", opcode.opmap)
    names = {number: family.get(name, name) for name, number in numbers.items()}
    return {number: re.sub("^INSTRUMENTED_(?!LINE|INSTR)", "", n) for number, n in names.items()}


def classify(name: str) -> str:
    return next((letter for letter, names in CLASSES if re.fullmatch(names, name)), "i")


def caches(name: str) -> int:
    entries = getattr(opcode, "_inline_cache_entries", {})
    if isinstance(entries, list):
        entries = dict(zip(opcode.opname, entries))
    return int(entries.get(name, 0))


def main() -> None:
    names = families()
    print("".join(classify(names[n]) if n in names else "?" for n in range(256)))
    print("".join(f"{caches(names.get(n, '')):x}" for n in range(256)))


main()
