"""Products of vectors, matrices and tensors. Their sums go from left to right, but for that of two float vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from hybrid.frontend.library.creation import flatten
from hybrid.frontend.library.reductions import into_out
from hybrid.frontend.library.summation import LeftToRight, Read, in_best_order
from hybrid.frontend.numbers import scalars
from hybrid.frontend.operations import arrays, indexing, operators, text, views
from hybrid.frontend.operations.indexing import ELLIPSIS, Part
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import UFUNC_METHODS, implements, method
from hybrid.frontend.state.values import NONE, ArrayValue, Known, Lazy, Scalar, Stored, Value, shape_of
from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.types import ScalarType, common_dtype

Labels = Sequence[str | int]  # one for each axis; those of a `...` are numbers that count from its end


def _sum_of_products(cx: Context, type: ScalarType, shape: Sequence[n.Expr], product: Read) -> n.Expr:
    """One element of a matrix product, from left to right."""
    total = cx.copy(build.constant(0, type), "total")
    with cx.loops(shape) as indices:
        following = scalars.op(cx, "add", total, build.cast(product(indices), type))
        cx.emit(n.Assign(total, scalars.fused(following) if cx.scope.home.fuses else following))
    return total


def _laid_out(cx: Context, array: Stored, own: Labels, order: Labels, type: ScalarType) -> Lazy:
    """With an axis for each label in `order`, of length 1 where it has none. A repeated label takes the diagonal."""
    for axis, label in enumerate(own):
        arrays.require_equal(cx, array.shape[own.index(label)], array.shape[axis], "axes with one subscript differ")
    return Lazy(
        type,
        tuple(array.shape[own.index(label)] if label in own else build.ONE for label in order),
        tuple(array.sizes[own.index(label)] if label in own else 1 for label in order),
        (),
        lambda at: build.cast(array.at([at[order.index(label)] for label in own]), type),
    )


def _contract(cx: Context, operands: Sequence[ArrayValue], labels: Sequence[Labels], kept: Labels) -> Value:
    """Multiplies with broadcasting, and sums over the labels that are not kept."""
    order = [*dict.fromkeys([*kept, *(label for own in labels for label in own)])]
    type = ScalarType(common_dtype(*(operand.element.dtype for operand in operands)).name)
    factors: list[Value] = [
        _laid_out(cx, arrays.stored(cx, operand), own, order, type.working)
        for operand, own in zip(operands, labels, strict=True)
    ]
    terms = arrays.as_array(cx, reduce(partial(operators.binary, cx, "*"), factors))

    def element(outer: Sequence[n.Expr]) -> n.Expr:
        total = _sum_of_products(cx, type.working, terms.shape[len(kept) :], lambda at: terms.at([*outer, *at]))
        return build.cast(total, type)

    shape = shape_of(terms)[: len(kept)]
    return arrays.fill(cx, arrays.allocate(cx, shape, type), element) if shape else Scalar(element(()))


def _labels(cx: Context, term: str, rank: int) -> Labels:
    before, dots, after = term.partition("...")
    hidden = rank - len(before + after)
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        cx.misfit(ValueError, f"the subscripts {term!r} must be letters, with at most one `...`")
    if hidden < 0 or (hidden and not dots):
        cx.misfit(ValueError, f"the subscripts {term!r} do not fit an array with {rank} axes")
    return [*before, *range(-hidden, 0), *after]


@implements(np.einsum)
def _einsum(cx: Context, subscripts: Value, /, *operands: Value, out: Value = NONE) -> Value:
    inputs, arrow, output = text.constant_text(cx, subscripts, "the subscripts").replace(" ", "").partition("->")
    given, terms = [arrays.as_array(cx, operand) for operand in operands], inputs.split(",")
    if len(terms) != len(given):
        cx.misfit(ValueError, f"the subscripts are for {len(terms)} operands, but there are {len(given)}")
    labels = [_labels(cx, term, len(operand.shape)) for term, operand in zip(terms, given, strict=True)]
    used = {label for own in labels for label in own}
    if not arrow:
        output = "..." + "".join(sorted(each for each in inputs if each.isalpha() and inputs.count(each) == 1))
    kept = _labels(cx, output, len(output.replace("...", "")) + sum(isinstance(label, int) for label in used))
    if len(set(kept)) < len(kept) or not used >= set(kept):
        cx.misfit(ValueError, "each subscript of the output must be there once, and be one of the inputs'")
    if len(given) == 1 and kept and len(kept) == len(labels[0]):
        return into_out(cx, out, arrays.permuted(cx, given[0], [labels[0].index(label) for label in kept]))
    result = _contract(cx, given, labels, kept)
    if len(given) == 1 and set(kept) == used and isinstance(result, Stored) and out == NONE:
        return views.read_only(cx, result)  # in NumPy a write to this diagonal would reach the operand
    return into_out(cx, out, result)


def _require_inner(cx: Context, left: n.Expr, right: n.Expr) -> None:
    arrays.require_equal(cx, left, right, "the inner dimensions of a matrix product differ")


def _product(cx: Context, left: ArrayValue, right: ArrayValue) -> Value:
    """Of vectors and matrices."""
    _require_inner(cx, left.shape[-1], right.shape[0])
    type = ScalarType(common_dtype(left.element.dtype, right.element.dtype).name)
    shape, rows = (*shape_of(left)[:-1], *shape_of(right)[1:]), len(left.shape) - 1
    if shape:  # each element is read more than once
        left, right = arrays.stored(cx, left), arrays.stored(cx, right)

    def products(outer: Sequence[n.Expr], precision: ScalarType) -> Read:
        def product(inner: Sequence[n.Expr]) -> n.Expr:
            factors = left.at([*outer[:rows], *inner]), right.at([*inner, *outer[rows:]])
            return scalars.op(cx, "mul", *(build.cast(factor, precision.working) for factor in factors))

        return product

    def element(outer: Sequence[n.Expr]) -> n.Expr:
        return build.cast(_sum_of_products(cx, type.working, left.shape[-1:], products(outer, type)), type)

    if shape or not type.is_float:
        return arrays.fill(cx, arrays.allocate(cx, shape, type), element) if shape else Scalar(element(()))
    result = build.temporary("dot", type)

    def emit(order: LeftToRight) -> None:
        cx.emit(n.Assign(result, build.cast(order.total(left.shape, products((), order.type)), type)))

    in_best_order(cx, left.shape, type, True, emit)
    return Scalar(result)


def _along_last(cx: Context, left: ArrayValue, right: ArrayValue, axis: int) -> Value:
    """Sums over the last axis of one and this axis of the other, and keeps all the rest."""
    _require_inner(cx, left.shape[-1], right.shape[axis])
    count = len(left.shape) - 1
    kept = range(count + len(right.shape) - 1)
    labels: list[str | int] = [*kept[count:]]
    labels.insert(axis % len(right.shape), "k")
    return _contract(cx, [left, right], [[*kept[:count], "k"], labels], kept)


@implements(np.matmul)
def _matmul(cx: Context, x1: Value, x2: Value, /, out: Value = NONE) -> Value:
    left, right = (arrays.as_array(cx, operand) for operand in (x1, x2))
    if not (left.shape and right.shape):
        cx.misfit(ValueError, "matmul: an operand has no dimensions")
    if min(len(left.shape), len(right.shape)) == 1 or len(right.shape) == 2:
        return _dot(cx, left, right, out)
    _require_inner(cx, left.shape[-1], right.shape[-2])
    return _einsum(cx, Known("...ik,...kj"), left, right, out=out)


@implements(np.dot, method="dot")
def _dot(cx: Context, a: Value, b: Value, out: Value = NONE) -> Value:
    left, right = (arrays.as_array(cx, operand) for operand in (a, b))
    if not (left.shape and right.shape):
        return into_out(cx, out, operators.binary(cx, "*", left, right))
    if max(len(left.shape), len(right.shape)) <= 2:
        return into_out(cx, out, _product(cx, left, right))
    return into_out(cx, out, _along_last(cx, left, right, max(len(right.shape) - 2, 0)))


@implements(np.inner)
def _inner(cx: Context, a: Value, b: Value, /) -> Value:
    left, right = (arrays.as_array(cx, operand) for operand in (a, b))
    return _along_last(cx, left, right, -1) if left.shape and len(right.shape) > 1 else _dot(cx, left, right)


@method(UFUNC_METHODS, "outer")
def _every_pair(cx: Context, ufunc: np.ufunc, A: Value, B: Value, /) -> Value:
    if ufunc.nin != 2:
        cx.misfit(ValueError, "outer product only supported for binary functions")
    left, right = (arrays.as_array(cx, operand) for operand in (A, B))
    return cx.call(
        Known(ufunc), [indexing.subscript(cx, left, [Part(ELLIPSIS), *[Part(NONE)] * len(right.shape)]), right]
    )


@implements(np.outer)
def _outer(cx: Context, a: Value, b: Value, out: Value = NONE) -> Value:
    left, right = (flatten(cx, arrays.as_array(cx, operand)) for operand in (a, b))
    return into_out(cx, out, _every_pair(cx, np.multiply, left, right))
