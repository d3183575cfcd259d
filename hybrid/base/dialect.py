"""What `hybrid.numba` asks for, and Numba's names for types. Numba itself is never imported."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from hybrid.base.packing import Form, Lists, Tuples
from hybrid.ir import record
from hybrid.ir.types import OF_DTYPE, ArrayType, ScalarType

_SYNONYMS = {"boolean": "bool", "bool_": "bool", "b1": "bool", "byte": "uint8", "char": "int8", "float_": "float32"}


class Signature(NamedTuple):
    """None stands for a type that calls for no conversion."""

    result: Form | None
    parameters: tuple[Form | None, ...]


@record
class Dialect:
    checks_division: bool = True
    is_parallel: bool = False
    signatures: tuple[Signature, ...] = ()
    locals: tuple[tuple[str, Form | None], ...] = ()

    def declared(self, name: str) -> Form | None:
        return dict(self.locals).get(name) if self.locals else None

    @property
    def inherited(self) -> Dialect:
        """For a helper that has no decorator."""
        return Dialect(self.checks_division, self.is_parallel)


def dialect_for(signatures: Any, locals: Any, options: Any) -> Dialect:
    """From the arguments of Numba's decorators."""
    if (model := options.get("error_model") or "python") not in ("python", "numpy"):
        raise ValueError(f"`error_model` must be 'python' or 'numpy', not {model!r}")
    given = signatures if isinstance(signatures, list) else [] if signatures is None else [signatures]
    declared = tuple((name, form_of(type)) for name, type in (locals or {}).items())
    return Dialect(model == "python", bool(options.get("parallel")), tuple(map(_signature, given)), declared)


def prange(*bounds: SupportsIndex) -> range:
    """`range`. With `parallel=True` it asks for threads, which never change the result."""
    return range(*bounds)


def get_num_threads() -> int:
    """1, since a function means what it does on one thread."""
    return 1


def get_thread_id() -> int:
    """0, since a function means what it does on one thread."""
    return 0


def _kinds(value: object) -> set[str]:
    return {cls.__name__ for cls in type(value).__mro__ if cls.__module__.startswith("numba.")}


def is_numba_type(value: object) -> bool:
    return "Type" in _kinds(value)


def dtype_named(value: Any) -> str:
    """If it is one of Numba's types of numbers."""
    return str(value.name) if _kinds(value) & {"Number", "Boolean"} else ""


def _scalar(name: str) -> ScalarType | None:
    try:
        return OF_DTYPE.get(np.dtype(_SYNONYMS.get(name, name)))
    except TypeError:
        return None


def _array(element: Form | None, rank: int) -> Form | None:
    return ArrayType(element, rank, unit_stride=False) if isinstance(element, ScalarType) else None


def _tuple(items: list[Form | None]) -> Form | None:
    return Tuples(tuple, tuple(filter(None, items))) if all(items) else None


def form_of(type: Any) -> Form | None:
    """Of one of Numba's types, of its name, or of a class of numbers."""
    kinds = _kinds(type)
    if isinstance(type, str):
        return _parsed(ast.parse(type.strip(), mode="eval").body)
    if not kinds or dtype_named(type):
        return _scalar(dtype_named(type) or getattr(type, "__name__", "?!"))
    if "Array" in kinds:
        return _array(form_of(type.dtype), type.ndim)
    if "BaseAnonymousTuple" in kinds:
        return _tuple([*map(form_of, type.types)])
    if kinds & {"ListType", "List"}:
        return Lists(list, form_of(type.dtype))
    if "DictType" in kinds:
        return Lists(dict, _tuple([form_of(type.key_type), form_of(type.value_type)]))
    return None


def _parsed(node: ast.expr) -> Form | None:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name):
            return _scalar(name)
        case ast.Subscript(element, axes):
            return _array(_parsed(element), len(axes.elts) if isinstance(axes, ast.Tuple) else 1)
        case ast.Call(ast.Name("Array"), [element, ast.Constant(int(rank)), *_]):
            return _array(_parsed(element), rank)
        case ast.Call(ast.Name("UniTuple"), [item, ast.Constant(int(count))]):
            return _tuple([_parsed(item)] * count)
        case ast.Call(ast.Name("Tuple"), [ast.Tuple(items) | ast.List(items)]):
            return _tuple([*map(_parsed, items)])
    return None


def _signature(given: Any) -> Signature:
    if isinstance(given, tuple):
        return Signature(None, tuple(map(form_of, given)))
    if "Signature" in _kinds(given):
        return Signature(form_of(given.return_type), tuple(map(form_of, given.args)))
    match ast.parse(given.strip(), mode="eval").body if isinstance(given, str) else None:
        case ast.Call(result, parameters):
            return Signature(_parsed(result), tuple(map(_parsed, parameters)))
        case ast.Tuple(parameters):
            return Signature(None, tuple(map(_parsed, parameters)))
    raise TypeError(f"{given!r} is not a signature, such as 'float64(int32[:], float64)'")
