"""The names that a script uses besides its variables, and the imports and definitions that they need."""

from __future__ import annotations

import ast
import builtins
import math
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from hybrid.frontend.objects.named_tuples import is_generated
from hybrid.ir.types import BFLOAT16, ScalarType, kind_of

_MODULES = {"math": "math", "np": "numpy"}
_KEYWORDS = ("fma", "hybrid", "output_tensor", "parallel", "popcount", "sigmoid", "unroll", "vectorize")
_BUILTINS = ("abs", "bool", "breakpoint", "complex", "float", "int", "len", "list", "max", "min", "print", "range")
RESERVED = frozenset((*_MODULES, *_KEYWORDS, *_BUILTINS, "namedtuple"))


class Unprintable(Exception):
    """No source text makes this object."""


def name(text: str) -> ast.Name:
    return ast.Name(text, ast.Load())


def attribute(owner: ast.expr, *names: str) -> ast.expr:
    return attribute(ast.Attribute(owner, names[0], ast.Load()), *names[1:]) if names else owner


def call(function: ast.expr, *args: ast.expr, **keywords: ast.expr) -> ast.expr:
    return ast.Call(function, list(args), [ast.keyword(key, value) for key, value in keywords.items()])


def subscript(base: ast.expr, *items: ast.expr) -> ast.expr:
    return ast.Subscript(base, items[0] if len(items) == 1 else ast.Tuple(list(items), ast.Load()), ast.Load())


def assign(target: ast.expr, value: ast.expr) -> ast.stmt:
    return ast.Assign([target], value)


class Vocabulary:
    def __init__(self, taken: Collection[str]) -> None:
        """`taken` holds the names that cannot change: the kernel's own, and its parameters'."""
        self._taken = set(taken)
        self._imports: dict[tuple[str, str], str] = {}
        self._classes: dict[type, str] = {}
        self._definitions: list[ast.stmt] = []

    def __getitem__(self, dotted: str) -> ast.expr:
        """A builtin, a keyword, or something in `math` or `np`."""
        head, *path = dotted.split(".")
        module, member = (_MODULES[head], "") if path else ("hybrid" if head in _KEYWORDS else "builtins", head)
        found = self._imported(module, member, head)
        return attribute(found, *path)

    def _imported(self, module: str, member: str, wanted: str) -> ast.expr:
        if (module, member) not in self._imports:
            self._imports[module, member] = self.unused(wanted)
        return name(self._imports[module, member])

    def unused(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def avoid(self, names: Collection[str]) -> None:
        """What is named from now on will not be hidden by these."""
        self._taken.update(names)

    def header(self) -> list[ast.stmt]:
        lines = []
        members: dict[str, list[str]] = {}
        for (module, member), alias in sorted(self._imports.items()):
            if not member:
                lines.append(f"import {module}" + f" as {alias}" * (alias != module))
            elif module != "builtins" or alias != member:
                members.setdefault(module, []).append(member + f" as {alias}" * (alias != member))
        lines += [f"from {module} import {', '.join(names)}" for module, names in members.items()]
        return [*ast.parse("\n".join(lines)).body, *self._definitions]

    def scalar_class(self, type: ScalarType) -> ast.expr:
        if type == BFLOAT16:
            return self._imported("ml_dtypes", type.name, type.name)
        return self[str(type) if type.weak else "np.bool_" if type.is_bool else f"np.{type.name}"]

    def class_of(self, cls: type) -> ast.expr:
        """An exception or a named tuple: the user's own if it can be imported, and otherwise its like."""
        if getattr(builtins, cls.__name__, None) is cls or (
            cls.__module__ != "__main__" and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
        ):
            return self._imported(cls.__module__, cls.__name__, cls.__name__)
        if cls not in self._classes:
            self._classes[cls] = alias = self.unused(cls.__name__)
            if fields := getattr(cls, "_fields", None):
                maker = self._imported("collections", "namedtuple", "namedtuple")
                self._definitions.append(assign(name(alias), call(maker, *map(self.literal, (cls.__name__, fields)))))
            else:
                base = ast.unparse(self.class_of(next(b for b in cls.__bases__ if issubclass(b, BaseException))))
                self._definitions += ast.parse(f"class {alias}({base}): pass").body
        return name(self._classes[cls])

    def sequence(self, cls: type, items: list[ast.expr]) -> ast.expr:
        if cls is list:
            return ast.List(items, ast.Load())
        if not hasattr(cls, "_fields"):
            return ast.Tuple(items, ast.Load())
        if is_generated(cls.__new__):
            return call(self.class_of(cls), *items)
        new = ast.Attribute(self._imported("builtins", "tuple", "tuple"), "__new__", ast.Load())
        return call(new, self.class_of(cls), ast.Tuple(items, ast.Load()))

    def literal(self, value: Any) -> ast.expr:
        if isinstance(value, np.generic) and kind_of(value.dtype) in "biufc":
            return call(self.scalar_class(ScalarType(value.dtype.name)), self.literal(shortest(value)))
        if type(value) is complex:
            return call(self["complex"], self.literal(value.real), self.literal(value.imag))
        if type(value) in (int, float):
            if value != value:
                return self["math.nan"]
            size = self["math.inf"] if abs(value) == math.inf else ast.Constant(abs(value))
            return ast.UnaryOp(ast.USub(), size) if repr(value)[0] == "-" else size
        if value is None or value is ... or type(value) in (bool, str):
            return ast.Constant(value)
        if isinstance(value, tuple | list):
            return self.sequence(type(value), [self.literal(item) for item in value])
        if isinstance(value, np.dtype) and value.name == BFLOAT16.name:
            return call(self["np.dtype"], self.scalar_class(BFLOAT16))
        if isinstance(value, np.dtype):
            return call(self["np.dtype"], ast.Constant(value.name))
        if isinstance(value, type) and issubclass(value, np.generic):
            return self.scalar_class(BFLOAT16) if value.__name__ == BFLOAT16.name else self[f"np.{value.__name__}"]
        if any(value is cls for cls in (bool, int, float)):
            return self[value.__name__]
        if isinstance(value, np.ndarray) and kind_of(value.dtype) in "biufc":
            dtype = self.scalar_class(ScalarType(value.dtype.name))
            if not value.size:
                return call(self["np.zeros"], self.literal(value.shape), dtype)
            items = np.array([shortest(item) for item in value.flat], object).reshape(value.shape)
            return call(self["np.array"], self.literal(items.tolist()), dtype)
        raise Unprintable(value)


def shortest(value: np.generic) -> Any:
    """A Python number that converts to `value`, such as 0.1 for the float32 nearest to it."""
    if isinstance(value, np.floating) and value.dtype.type(short := float(np.format_float_scientific(value))) == value:
        return short
    return value.item()
