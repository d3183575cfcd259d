"""The short way for the usual call on tensors: ordinary ones, each an argument of its own, and a version that exists.

The native gate finds the version, since Python would take longer over its probes than a small call takes in all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from hybrid.base import probes as p
from hybrid.base.translation import Returned
from hybrid.runtime.foreign import as_tensor, quick_view, with_tensors
from hybrid.runtime.gate import dispatcher, matching_plan
from hybrid.runtime.tensors.autograd import is_transformed, shared_results
from hybrid.runtime.tensors.calls import TrackedCall, Versions
from hybrid.runtime.version import Version

_ORDINARY = frozenset({Tensor, torch.nn.Parameter})
_modes = torch._C._len_torch_dispatch_stack
_is_tracing = torch._C._is_tracing


class _Match:
    """A version whose array arguments are no items of tuples."""

    def __init__(self, version: Version) -> None:
        self.version, translation = version, version.translation
        sources = [probe.source for probe in p.input_probes(translation.probes)]
        self._positions = [source.position if isinstance(source, p.Argument) else None for source in sources]
        self.written = [at for at in (self._positions[each] for each in version.written) if at is not None]
        self.is_fresh = translation.layout == Returned(0) and not shared_results(translation.function)

    def inputs(self, arguments: Sequence[Any]) -> list[Any]:
        if None not in self._positions:
            return [arguments[at] for at in self._positions]  # type: ignore[index]
        probes = self.version.translation.probes
        seen = p.fetch_all(probes, arguments)
        return [value for probe, value in zip(probes, seen, strict=True) if p.input_probes([probe])]


def quick_call(versions: Versions) -> Callable[[tuple[Any, ...]], Any]:
    """A function from a value for each parameter to the result, or to NotImplemented for the long way."""
    flat = [each for each in reversed(versions.made) if not any(map(_is_item, each.translation.probes))]
    plans = (matching_plan(each.translation, each.written, len(versions.parameters), _Match(each)) for each in flat)
    find = dispatcher([plan for plan in plans if plan], lambda *_: None)

    def call(bound: tuple[Any, ...]) -> Any:
        if is_transformed() or _modes() or _is_tracing() or forward_ad._current_level >= 0:
            return NotImplemented
        views, requires_grad = [], None
        try:
            for value in bound:
                if type(value) in _ORDINARY:
                    if value.is_neg() or not value.data_ptr():
                        return NotImplemented
                    views.append(quick_view(value))
                    requires_grad = requires_grad or value.requires_grad
                elif isinstance(value, np.ndarray):
                    return NotImplemented
                else:
                    views.append(value)
        except (BufferError, RuntimeError, TypeError, ValueError):  # the long way will say why
            return NotImplemented
        if requires_grad is None or not (match := find(*views)):
            return NotImplemented
        if requires_grad and torch.is_grad_enabled():
            return TrackedCall(match.version, match.inputs(bound)).run(False, match.inputs(views))
        for at in match.written:
            increment_version(bound[at])
        if (result := versions.gate(*views)) is None:
            return None
        if match.is_fresh and type(result) is np.ndarray and result.flags.c_contiguous:
            return as_tensor(result)
        return with_tensors(result, {id(view): (view, value) for view, value in zip(views, bound, strict=True)})

    return call


def _is_item(probe: p.Probe) -> bool:
    return isinstance(probe.source, p.Item) and isinstance(probe.expectation, p.IsArray)
