"""The native code of one version: the general variant, and a few for the layouts that large arrays have had."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from hybrid.base.kernels import Recipe
from hybrid.base.settings import get_num_threads
from hybrid.codegen import machine
from hybrid.codegen.loading.native import Native
from hybrid.ir import nodes as n
from hybrid.ir.errors import Span
from hybrid.ir.types import Layouts
from hybrid.runtime.fingerprints import Fingerprints, fingerprints, layouts_of
from hybrid.runtime.gate import NEVER_LARGE, Routes

LARGE = 2048  # elements. The layout of a smaller array is not worth a compilation
_LONG = 1 << 16  # elements, with which a first call will probably hold races
MAX_ROUTES = 64  # the gate tries them one by one


class Variants:
    """It needs the compile lock."""

    def __init__(self, function: n.Function, written: Collection[int], recipe: Recipe) -> None:
        self._function, self._written, self._recipe = function, written, recipe
        self._target = target = recipe.target or machine.host()
        self._large = NEVER_LARGE if recipe.options.debug or not target.max_layouts else 1 if target.eager else LARGE
        self.made: dict[Layouts, Native] = {}
        self._known: dict[Fingerprints, Native] = {}
        self._warned: set[tuple[str, Span]] = set()

    def general(self) -> Native:
        return self._compiled(())

    def layouts_for(self, inputs: Sequence[Any]) -> Layouts:
        """Those that these inputs would be compiled for, were there no limit."""
        # Whether a manual step is legal must not depend on the size of an array.
        only_order = bool(self._recipe.steps) or not self._recipe.options.auto
        types = [param.type for param in self._function.params]
        return layouts_of(fingerprints(inputs, self._large), types, self._written, only_order)

    def routes_with(self, inputs: Sequence[Any]) -> Routes:
        """Those so far, and one for these inputs."""
        layouts = self.layouts_for(inputs)
        if len(self._known) >= MAX_ROUTES:
            return self.closed_routes()
        has_room = layouts in self.made or sum(map(bool, self.made)) < self._target.max_layouts
        self._known[fingerprints(inputs, self._large)] = self._compiled(layouts if has_room else (), inputs)
        return Routes(self.made.get(()), self._large, dict(self._known), is_closed=False)

    def closed_routes(self) -> Routes:
        """Routes that serve every layout, with no more variants."""
        general = self.general()
        known = {words: native for words, native in self._known.items() if native is not general}
        return Routes(general, self._large if known else NEVER_LARGE, known, is_closed=True)

    def finish(self) -> None:
        """Compiles the pieces that no call has yet reached."""
        for native in self.made.values():
            native.load_all(get_num_threads())

    def tallies(self) -> dict[str, int]:
        total = Counter[str]()
        for native in self.made.values():
            total.update(native.tallies())
        return total

    def new_warnings(self) -> list[tuple[str, Span]]:
        """Each is given once, however many variants have it."""
        found = dict.fromkeys(warning for native in self.made.values() for warning in native.warnings)
        new = [warning for warning in found if warning not in self._warned]
        self._warned.update(new)
        return new

    def _compiled(self, layouts: Layouts, inputs: Sequence[Any] = ()) -> Native:
        if layouts not in self.made:
            recipe = self._recipe
            native = Native(self._function, recipe.options, self._target, recipe.steps, layouts)
            self.made[layouts] = native.start(
                get_num_threads(), any(getattr(each, "size", 0) >= _LONG for each in inputs)
            )
            if not layouts:
                self._known[tuple(0 for param in self._function.params if isinstance(param, n.Array))] = native
        return self.made[layouts]
