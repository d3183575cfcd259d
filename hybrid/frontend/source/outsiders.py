"""Functions from other packages: what to call them in a message, and which of Numba's have no body to translate."""

from __future__ import annotations

import ast
import os
import sys
import sysconfig
from itertools import product
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

from hybrid.frontend.source.definitions import Definition

_STANDARD_LIBRARY = PurePath(sysconfig.get_path("stdlib"))
_FRONT_END = os.path.dirname(os.path.dirname((lambda: None).__code__.co_filename)) + os.sep
# By the name of the object's class or of a base, so that Numba need not be imported.
_NUMBA_KINDS = {
    "DUFunc": "a Numba `@vectorize` function",
    "GUFunc": "a Numba `@guvectorize` function",
    "_Intrinsic": "a Numba `@intrinsic`",
    "CFunc": "a Numba `@cfunc`",
    "StencilFunc": "a Numba `@stencil`",
    "JitClassType": "a Numba jitclass",
    "Box": "an instance of a Numba jitclass",
}


def package_of(value: object) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def is_library_file(file: str) -> bool:
    """Whether it is part of the front end, whose library is written in the language itself."""
    return file.startswith(_FRONT_END)


def is_installed(function: FunctionType) -> bool:
    """Whether its code is part of Python or of an installed package."""
    file = PurePath(function.__code__.co_filename)
    in_package = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return in_package or file.is_relative_to(_STANDARD_LIBRARY) or str(file).startswith("<frozen")


def public_name(function: Any) -> str:
    """The shortest dotted name that leads to it, or else its own name."""
    name = str(getattr(function, "__name__", type(function).__name__))
    path = str(getattr(function, "__qualname__", name))
    module = getattr(function, "__module__", None) or type(function).__module__
    parts = [] if module in ("builtins", "__main__") else str(module).removeprefix("_").split(".")
    for tail, count in product((name, path), range(1, len(parts) + 1)):
        found = sys.modules.get(prefix := ".".join(parts[:count]))
        for part in tail.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        if found is function:
            return f"{prefix}.{tail}"
    owner = getattr(function, "__self__", None)
    return f"{public_name(owner)}.{name}" if hasattr(owner, "__name__") and not isinstance(owner, ModuleType) else name


def numba_kind(value: object) -> str:
    """A noun phrase if Numba made this object, and its work is done by machine code."""
    names = [cls.__name__ for cls in type(value).__mro__ if package_of(cls) in ("numba", "_box")]
    return next((_NUMBA_KINDS[name] for name in names if name in _NUMBA_KINDS), "")


def numba_overloads(function: FunctionType) -> list[Any]:
    """The functions under `@overload` of this one, which choose its code by the types of the arguments."""
    templates = sys.modules.get("numba.core.typing.templates")
    registered = [kind for value, kind in templates.builtin_registry.globals if value is function] if templates else []
    found = [getattr(each, "_overload_func", None) for kind in registered for each in getattr(kind, "templates", ())]
    # `register_jitable` registers a function as its own overload.
    return [each for each in found if "register_jitable" not in _code_name(each)]


def _code_name(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_qualname", "")


def is_numba_stub(function: FunctionType, definition: Definition) -> bool:
    """Whether the body is only a placeholder for code that is registered with Numba."""
    body = definition.body if isinstance(definition, ast.FunctionDef) else [ast.Return(definition.body)]
    return all(map(_does_nothing, body)) and bool(numba_overloads(function))


def _does_nothing(stmt: ast.stmt) -> bool:
    match stmt:
        case ast.Return(value) | ast.Expr(value) | ast.Assert(value):
            return value is None or isinstance(value, ast.Constant) or getattr(value, "id", "") == "NotImplemented"
    return isinstance(stmt, ast.Pass | ast.Raise | ast.Delete)
