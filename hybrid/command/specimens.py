"""The command's `--args`: from words such as "float32[:,3]", "int" and "stride=2" to arguments of those kinds."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hybrid.ir.types import DTYPES

_NUMBERS: dict[str, Any] = {name: np.dtype(name).type for name in DTYPES} | {
    "bool": bool,
    "int": int,
    "float": float,
}
_OPEN_EXTENT, _STRIDED = 2, "::any"
FORMS = f'"float32[:,:]", "float32[:,3]", "float32[:,{_STRIDED}]", "int", "(int, int)", 2 or stride=2'


@dataclass(frozen=True)
class Specimen:
    value: Any
    is_literal: bool = False  # that very value, not just its kind
    extents: dict[int, int] = field(default_factory=dict)  # those that were spelled out, by axis


def parse(word: str) -> tuple[str, Specimen]:
    """The parameter's name, which may be empty, and the argument."""
    name, text = named.groups() if (named := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL)) else ("", word)
    try:
        return name, _specimen(ast.parse(text.strip().replace("[]", "[()]"), mode="eval").body)
    except (SyntaxError, ValueError, TypeError):
        raise ValueError(f"cannot read the argument {word!r}: write something like {FORMS}") from None


def _specimen(node: ast.expr) -> Specimen:
    match node:
        case ast.Name(id=name) if name in _NUMBERS:
            return Specimen(_NUMBERS[name](1))
        case ast.Subscript(value=ast.Name(id=dtype), slice=index) if dtype in DTYPES:
            return _array(dtype, [ast.unparse(axis) for axis in getattr(index, "elts", [index])])
        case ast.Tuple(elts=nodes):
            items = [_specimen(item) for item in nodes]
            if len({item.is_literal for item in items}) > 1:
                raise ValueError("a tuple holds either values or kinds")
            return Specimen(tuple(item.value for item in items), all(item.is_literal for item in items))
    return Specimen(ast.literal_eval(node), is_literal=True)


def _array(dtype: str, axes: list[str]) -> Specimen:
    extents = {axis: int(text) for axis, text in enumerate(axes) if text not in (":", _STRIDED)}
    shape = [extents.get(axis, _OPEN_EXTENT) for axis in range(len(axes))]
    strided = axes[-1:] == [_STRIDED]
    return Specimen(np.zeros([*shape, 2], dtype)[..., 0] if strided else np.zeros(shape, dtype), extents=extents)
