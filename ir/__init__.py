"""The IR and its passes. Here is only what declares their classes, and those of the rest of the compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

C = TypeVar("C", bound=type)


@overload
def record(cls: C, /) -> C: ...
@overload
def record(*, eq: bool = True, slots: bool = False) -> Callable[[C], C]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: Any = None, /, *, eq: bool = True, slots: bool = False) -> Any:
    """A dataclass that only the type checker holds frozen.

    `dataclass(frozen=True)` compiles six methods for each class, which took a quarter of a process's first call.
    """
    if cls is None:
        return lambda cls: record(cls, eq=eq, slots=slots)  # type: ignore[call-overload]
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one would be made from its signature
    cls = dataclass(cls, eq=False, repr=False, slots=slots)
    methods: dict[str, Any] = {"__repr__": _shown}
    if eq:
        compared = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))

        def equals(self: object, other: object) -> Any:
            return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

        def hashed(self: object) -> int:
            return hash(compared(self))

        def hashed_once(self: Any) -> Any:
            if (known := self.known_hash) is None:
                known = self.known_hash = hash(compared(self))
            return known

        methods |= {"__eq__": equals, "__hash__": hashed_once if hasattr(cls, "known_hash") else hashed}
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


class Deep:
    """A record that holds a tree of others, and so keeps its hash."""

    known_hash = None


def _shown(self: Any) -> str:
    parts = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(parts)})"
