"""Whether two code objects do the same."""

from __future__ import annotations

import dis
import inspect
from types import CodeType

# How a method call is compiled depends on the imports around it, which a notebook compiles apart.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_BORROW": "LOAD_FAST"}


def fingerprint(code: CodeType) -> list[object]:
    kept, position = list[dis.Instruction](), {}
    for instruction in dis.get_instructions(code):
        position[instruction.offset] = len(kept)
        if instruction.opname not in _INCIDENTAL:
            kept.append(instruction)

    def operand(instruction: dis.Instruction) -> object:
        value = instruction.argval
        if instruction.opcode in dis.hasjrel:
            return position.get(value)
        if isinstance(value, CodeType):
            return fingerprint(value)
        return value if isinstance(value, frozenset) or type(value) is int else repr(value)

    stars = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    signature = (code.co_varnames, code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount, stars)
    return [signature, *((_SYNONYMS.get(each.opname, each.opname), operand(each)) for each in kept)]
