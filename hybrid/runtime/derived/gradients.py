"""From the translation of a kernel to that of its gradient."""

from __future__ import annotations

from dataclasses import replace
from types import FunctionType

from hybrid.base.kernels import Gradient, Recipe
from hybrid.base.places import NO_FLOAT, float_places, positions, renumbered, require_seen_through
from hybrid.base.probes import Argument, Item, Source, input_probes
from hybrid.base.translation import Layout, Packed, Returned, Translation, require_plain
from hybrid.ir.analysis.aliases import written_parameters
from hybrid.ir.derive.gradient import gradient_function, saved_in_words
from hybrid.ir.derive.reverse.adjoint import adjoint_function
from hybrid.ir.errors import CompileError
from hybrid.ir.types import ArrayType
from hybrid.runtime.binding import place_of_positional
from hybrid.runtime.derived.routines import derivative_recipe, finished, is_float


class NotDifferentiable(CompileError, TypeError):
    """The result or an argument is of a kind that has no gradient."""


def differentiated(translation: Translation, recipe: Recipe, function: FunctionType) -> tuple[Translation, Recipe]:
    """With the recipe's gradients taken, and the recipe by which to compile that."""
    for gradient in recipe.gradients:
        translation, keeps_tapes = _gradient(translation, gradient, function)
        recipe = derivative_recipe(recipe, keeps_tapes)
    return translation, recipe


def _gradient(translation: Translation, gradient: Gradient, python: FunctionType) -> tuple[Translation, bool]:
    require_plain(translation, "have a derivative")
    function, argnums = translation.source or translation.function, gradient.argnums
    type = function.results[0] if translation.layout == Returned(0) else None
    if type is None or not is_float(type) or (isinstance(type, ArrayType) and type.rank):
        what = type or ("a sequence" if isinstance(translation.layout, Packed) else "no number")
        raise NotDifferentiable(
            f"a gradient needs a result that is one float, but `{function.name}` returns {what}",
            function.span,
            "Return a sum, or use hybrid.vjp, which takes a seed.",
        )
    require_seen_through(translation.probes)
    places = [_place(translation, python, at) for at in ((argnums,) if isinstance(argnums, int) else argnums)]
    varied = list(dict.fromkeys(position for place in places for position in positions(place)))
    numbers = {position: at + gradient.with_value for at, position in enumerate(varied)}
    layout = renumbered(places[0] if isinstance(argnums, int) else Packed(tuple, tuple(places)), numbers)
    names = [probe.name for probe in input_probes(translation.probes)]
    adjoint = adjoint_function(function, varied, [0])
    whole = gradient_function(function, adjoint.function, names, gradient.with_value)
    return replace(
        translation,
        function=finished(whole),
        layout=Packed(tuple, (Returned(0), layout)) if gradient.with_value else layout,
        source=whole,
        notes=saved_in_words(adjoint, names, written_parameters(function)),
    ), bool(adjoint.tapes)


def _place(translation: Translation, python: FunctionType, argnum: int) -> Layout:
    probes, span = translation.probes, translation.function.span
    parameter, item = place_of_positional(python, argnum)
    source: Source = Argument(parameter)
    if item is not None:
        source = Item(next(at for at, probe in enumerate(probes) if probe.source == source), item)
    probe = next((probe for probe in probes if probe.source == source), None)
    if not probe or (place := float_places(probes, source)) == NO_FLOAT:
        raise NotDifferentiable(
            f"argument {argnum}{f', `{probe.name}`,' if probe else ''} has no gradient",
            span,
            "It must be a float, an array of floats or a tuple that holds some, and not be a Const.",
        )
    return place
