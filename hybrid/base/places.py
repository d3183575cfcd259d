"""Where, among a call's arguments, the floats are that the function of the IR takes as parameters."""

from __future__ import annotations

from collections.abc import Sequence

from hybrid.base import probes as p
from hybrid.base.translation import Fixed, Layout, Packed, Returned
from hybrid.ir.types import ArrayType

NO_FLOAT = Fixed(None)


def float_places(probes: Sequence[p.Probe], source: p.Source) -> Layout:
    """The object at `source`, with the position of the parameter for each float or array of floats, and else None."""
    at = next(at for at, probe in enumerate(probes) if probe.source == source)
    match probes[at].expectation:
        case p.IsArray(ArrayType(element)) | p.IsTable(ArrayType(element)) | p.IsScalar(element):
            return Returned(len(p.input_probes(probes[:at]))) if element.is_float else NO_FLOAT
        case p.IsInstance(cls, int(length)) if issubclass(cls, tuple | list):
            items = tuple(float_places(probes, p.Item(at, key)) for key in range(length))
            return Packed(cls, items) if any(item != NO_FLOAT for item in items) else NO_FLOAT
    return NO_FLOAT


def require_seen_through(probes: Sequence[p.Probe]) -> None:
    """Refuses a property of a tuple of floats that Python works out before the call, where no derivative can follow."""
    for probe in probes:
        if isinstance(source := probe.source, p.Attribute) and source.read:
            owner = probes[source.parent]
            if isinstance(owner.source, p.Argument | p.Item) and isinstance(float_places(probes, owner.source), Packed):
                raise TypeError(f"cannot differentiate through `{probe.name}`, which is not compiled: pass its value")


def argument_places(probes: Sequence[p.Probe], count: int) -> list[Layout]:
    """For each of so many parameters of the Python function."""
    return [float_places(probes, p.Argument(at)) for at in range(count)]


def positions(layout: Layout) -> list[int]:
    if isinstance(layout, Packed):
        return [position for item in layout.items for position in positions(item)]
    return [layout.position] if isinstance(layout, Returned) else []


def renumbered(layout: Layout, numbers: dict[int, int]) -> Layout:
    if isinstance(layout, Packed):
        return Packed(layout.cls, tuple(renumbered(item, numbers) for item in layout.items))
    return Returned(numbers[layout.position]) if isinstance(layout, Returned) else layout
