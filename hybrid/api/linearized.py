"""One call of a kernel, with its derivatives in both directions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from hybrid.base import probes as p
from hybrid.base import settings
from hybrid.base.places import NO_FLOAT, argument_places, positions, require_seen_through
from hybrid.base.translation import Fixed, Layout, Packed, Returned, assemble
from hybrid.ir.types import ArrayType, Type, kind_of
from hybrid.runtime.binding import place_of_positional
from hybrid.runtime.derived.routines import Routine, is_float, outline, routine_of
from hybrid.runtime.foreign import Borrowed
from hybrid.runtime.versions import Versions


class Linearized:
    """Made before the call, since derivatives refer to the arguments as they are on entry."""

    def __init__(self, versions: Versions, owner: tuple[Any, ...], args: tuple[Any, ...]) -> None:
        self._call = call = versions.call_for((*owner, *args), {}, native=not settings.is_emulating(), itemized=True)
        self.routine, self.translation = routine_of(call.version), call.version.translation
        self.routine.require_apart(call.inputs)
        require_seen_through(self.translation.probes)
        whole = argument_places(self.translation.probes, len(versions.parameters))

        def place(position: int) -> Layout:
            parameter, item = place_of_positional(versions.function, position)
            found = whole[parameter]
            return found if item is None or not isinstance(found, Packed) else found.items[item]

        self.places = Packed(tuple, tuple(place(len(owner) + at) for at in range(len(args))))
        self.shapes = [np.shape(call.inputs[at]) for at in self.routine.written]  # of the outputs, once it has run
        self._borrowed = call.borrowed

    def run(self) -> Any:
        result, found = self._call.run(), dict[int, Any]()
        _spread(self.translation.layout, result, "the result", found)
        self.shapes[:0] = (tuple(np.shape(found[at])) for at in sorted(found))
        del self._call  # a pullback keeps only what it needs
        return result

    def give_back(self, value: Any) -> Any:
        return self._borrowed.give_back(value) if self._borrowed else value

    def float_outputs(self) -> tuple[int, ...]:
        return tuple(at for at, type in enumerate(self.routine.outputs) if is_float(type))

    def pullback(self) -> Pullback:
        adjoint = self.routine.adjoint(tuple(positions(self.places)), self.float_outputs())
        return Pullback(self, _inputs_of(adjoint, self._call.inputs, copied=range(len(self._call.inputs))))

    def run_with(self, tangents: Sequence[Any]) -> tuple[Any, Any]:
        routine, inputs, given = self.routine, self._call.inputs, dict[int, Any]()
        _spread(self.places, tuple(tangents), "tangents", given)
        changes = {
            at: _as_change(value, routine.types[at], np.shape(inputs[at]), f"the tangent of `{routine.names[at]}`")
            for at, value in given.items()
        }
        results = len(routine.outputs) - len(routine.written)
        targets = {results + k: _viewed(given[at]) for k, at in enumerate(routine.written) if at in given}
        for at, target in targets.items():
            if not isinstance(target, np.ndarray) or not target.flags.writeable or kind_of(target.dtype) != "f":
                name = routine.names[routine.written[at - results]]
                raise TypeError(
                    f"the kernel writes `{name}`, so its tangent must be an array of floats that can be written"
                )
        outputs = tuple(at for at in self.float_outputs() if at < results or at in targets)
        tangent = routine.tangent(tuple(changes), outputs) if outputs else None
        saved = _inputs_of(tangent, inputs, copied=routine.written) if tangent else []
        result = self.run()
        found = dict(zip(outputs, tangent.run(*saved, *changes.values()) if tangent else (), strict=True))
        for at, target in targets.items():
            target[...] = found[at]
        return result, self.give_back(_gathered(self.translation.layout, found))


class Pullback:
    """From seeds for the outputs of one call, a gradient for each of its arguments."""

    def __init__(self, call: Linearized, saved: list[Any]) -> None:
        self._call, self._saved = call, saved

    def __call__(self, seed: Any = None, /, **written: Any) -> tuple[Any, ...]:
        """`seed` is shaped like the result. A keyword seeds the final contents of an argument that is written."""
        call, routine, given = self._call, self._call.routine, dict[int, Any]()
        results = len(routine.outputs) - len(routine.written)
        _spread(call.translation.layout, seed, "the seed", given)
        outputs = {routine.names[at]: results + k for k, at in enumerate(routine.written)}
        for name, value in written.items():
            for path, leaf in _leaves(name, value, outputs):
                if path not in outputs:
                    known = ", ".join(f"`{each}`" for each in outputs) or "none"
                    raise TypeError(f"`{path}` is not an argument that the kernel writes; those are: {known}")
                given[outputs[path]] = leaf
        seeded = tuple(at for at in call.float_outputs() if given.get(at) is not None)
        if not seeded:
            ways = ["by position for the result"] * bool(results) + [f"as `{name}=`" for name in outputs]
            raise TypeError(f"no float output has a seed{': pass one ' * bool(ways)}{', or '.join(ways)}")
        seeds = [_as_change(given[at], routine.outputs[at], call.shapes[at], "a seed") for at in seeded]
        adjoint, inputs = self._adjoint(seeded)
        found = dict(zip(positions(call.places), adjoint.run(*inputs, *seeds), strict=True))
        return call.give_back(_gathered(call.places, found))  # type: ignore[no-any-return]

    def explain(self) -> str:
        """What is saved, and what is done to the loops of the gradient, if all outputs have seeds."""
        return self._adjoint(self._call.float_outputs())[0].explain()

    def _adjoint(self, outputs: tuple[int, ...]) -> tuple[Routine, list[Any]]:
        call, varied = self._call, tuple(positions(self._call.places))
        adjoint, whole = (call.routine.adjoint(varied, each) for each in (outputs, call.float_outputs()))
        narrower = set(adjoint.shape_only) - set(whole.shape_only)
        return adjoint, [outline(value.shape) if at in narrower else value for at, value in enumerate(self._saved)]


def _inputs_of(derivative: Routine, inputs: Sequence[Any], copied: Sequence[int]) -> list[Any]:
    return [
        np.array(value, order="C") if at in copied and isinstance(value, np.ndarray) else value
        for at, value in enumerate(derivative.outlined(inputs))
    ]


def _viewed(value: Any) -> Any:
    return Borrowed(["a seed or tangent"], [value]).values[0]


def _as_change(value: Any, type: Type, shape: tuple[int, ...], what: str) -> Any:
    array = np.asarray(_viewed(value))
    if kind_of(array.dtype) not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{what} has shape {array.shape}, but must have {shape}")
    return array.astype(type.element.dtype, copy=False) if isinstance(type, ArrayType) else type.python_class(array)


def _spread(layout: Layout, value: Any, what: str, found: dict[int, Any]) -> None:
    """Notes the part of `value` that stands at each position of the layout, unless it is None."""
    if value is None:
        return
    if isinstance(layout, Returned):
        found[layout.position] = value
    elif isinstance(layout, Packed):
        if not isinstance(value, tuple | list) or len(items := p.plain_items(value)) != len(layout.items):
            raise TypeError(f"{what} must be a tuple of {len(layout.items)} items, of which any may be None")
        for at, (item, part) in enumerate(zip(layout.items, items, strict=True)):
            _spread(item, part, f"{what}[{at}]", found)
    elif layout is NO_FLOAT:
        raise TypeError(f"{what} must be None, since that argument is a constant or holds no float")


def _leaves(name: str, value: Any, known: dict[str, int]) -> list[tuple[str, Any]]:
    """Under the names that the front end gives to the items of a tuple."""
    if name in known or not isinstance(value, tuple | list):
        return [] if value is None and name not in known else [(name, value)]
    fields = getattr(value, "_fields", None)
    labels = [f".{field}" for field in fields] if fields else [f"[{at}]" for at in range(len(value))]
    return [leaf for label, item in zip(labels, value, strict=True) for leaf in _leaves(name + label, item, known)]


def _gathered(layout: Layout, found: dict[int, Any]) -> Any:
    """With None wherever nothing was found."""

    def known(part: Layout) -> Layout:
        if isinstance(part, Packed):
            return Packed(part.cls, tuple(map(known, part.items)))
        return Fixed(found.get(part.position) if isinstance(part, Returned) else None)

    return assemble(known(layout), ())
