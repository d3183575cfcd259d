"""Factoring and solving, for one matrix or a stack of them; norms; and the products that are no sums."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from hybrid.frontend.recipes.primitives import (
    Array,
    DType,
    as_tuple,
    axis_number,
    common_shape,
    fixed,
    inexact,
    integer,
    is_inexact,
    misfit,
    on_constants,
    refuse,
    spread,
    with_rank,
)
from hybrid.frontend.state.registry import stands_for

_TINY, _HUGE = 1e-290, 1e290  # between these, a running product has lost nothing


def _squares(a: Any) -> Array:
    array = np.asarray(a)
    if array.ndim < 2:
        misfit(LinAlgError, f"{array.ndim}-dimensional array given. Array must be at least two-dimensional")
    if array.shape[-1] != array.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return array


def _dtypes(*arrays: Array) -> tuple[DType, DType]:
    """That of the result, and the double precision in which NumPy works it out."""
    for array in arrays:
        if inexact(array.dtype).itemsize < 4:
            misfit(TypeError, f"array type {array.dtype} is unsupported in linalg")
    result = np.result_type(*(inexact(array.dtype) for array in arrays))
    return result, np.result_type(result, np.float64)


def _eliminate(rows: Array) -> int:
    """Makes the square at the left upper triangular, but for what is left below. Gives the sign of the exchanges."""
    size, sign = len(rows), 1
    for k in range(size):
        best = k
        for attempt in range(2):
            for i in range(k + 1, size):
                if abs(rows[i, k]) > abs(rows[best, k]):
                    best = i
            if attempt or k == size - 1 or rows[best, k] != 0:
                break
            for i in range(size):  # a column of zeros goes last, which keeps the slope of a singular determinant
                rows[i, k], rows[i, size - 1] = rows[i, size - 1], rows[i, k]
            sign = -sign
        if best != k:
            for j in range(k, rows.shape[1]):
                rows[k, j], rows[best, j] = rows[best, j], rows[k, j]
            sign = -sign
        pivot = rows[k, k]
        for i in range(k + 1, size if pivot != 0 else 0):
            factor = rows[i, k] / pivot
            for j in range(k + 1, rows.shape[1]):
                rows[i, j] -= factor * rows[k, j]
    return sign


def _sign_and_logarithm(rows: Array, exchanges: int) -> tuple[Any, Any]:
    sign, logarithm = rows.dtype.type(exchanges), np.float64(0)
    for k in range(len(rows)):
        if rows[k, k] == 0:
            return rows.dtype.type(0), np.float64(-math.inf)
        sign, logarithm = sign * np.sign(rows[k, k]), logarithm + np.log(abs(rows[k, k]))
    return sign, logarithm


@stands_for(np.linalg.det)
def det(a: Any) -> Any:
    matrices = _squares(a)
    dtype, wide = _dtypes(matrices)
    result = np.empty(matrices.shape[:-2], dtype)
    for at in np.ndindex(result.shape):
        rows = matrices[at].astype(wide)
        exchanges = _eliminate(rows)
        product, is_extreme = wide.type(exchanges), False
        for k in range(len(rows)):
            was_zero, product = product == 0 or rows[k, k] == 0, product * rows[k, k]
            is_extreme |= bool(not was_zero and not _TINY < abs(product) < _HUGE)
        if is_extreme:
            sign, logarithm = _sign_and_logarithm(rows, exchanges)
            product = sign * np.exp(logarithm)
        result[at] = product + 0  # never -0
    return result[()]


SlogdetResult = type(np.linalg.slogdet([[1]]))


@stands_for(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    matrices = _squares(a)
    dtype, wide = _dtypes(matrices)
    signs, logarithms = np.empty(matrices.shape[:-2], dtype), np.empty(matrices.shape[:-2], abs(dtype.type(0)).dtype)
    for at in np.ndindex(signs.shape):
        rows = matrices[at].astype(wide)
        signs[at], logarithms[at] = _sign_and_logarithm(rows, _eliminate(rows))
    return SlogdetResult(signs[()], logarithms[()])


@stands_for(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    matrices, given = _squares(a), np.asarray(b)
    if given.ndim == 0:
        misfit(ValueError, "the right-hand side must have at least one axis")
    sides, size = given[:, None] if given.ndim == 1 else given, matrices.shape[-1]
    if sides.shape[-2] != size:
        raise ValueError(f"the matrix has {size} rows, but the right-hand side has {sides.shape[-2]}")
    (dtype, wide), count, stack = (
        _dtypes(matrices, sides),
        sides.shape[-1],
        common_shape(matrices.shape[:-2], sides.shape[:-2]),
    )
    result = np.empty((*stack, size) if given.ndim == 1 else (*stack, size, count), dtype)
    for at in np.ndindex(stack):
        pair = matrices[spread(at, matrices.shape[:-2])], sides[spread(at, sides.shape[:-2])]
        rows = np.concatenate(pair, 1, dtype=wide)
        _eliminate(rows)
        for i in range(size - 1, -1, -1):
            if rows[i, i] == 0:
                raise LinAlgError("Singular matrix")
            for k in range(i + 1, size):
                factor = rows[i, k]
                for j in range(count):
                    rows[i, size + j] -= factor * rows[k, size + j]
            for j in range(count):
                rows[i, size + j] /= rows[i, i]
                result[(*at, i, j)[: result.ndim]] = rows[i, size + j]
    return result


@stands_for(np.linalg.inv)
def inv(a: Any) -> Array:
    matrices = _squares(a)
    return solve(matrices, np.eye(matrices.shape[-1], dtype=matrices.dtype))


@stands_for(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    matrices, flipped = _squares(a), fixed(upper, "`upper`")
    (dtype, wide), size = _dtypes(matrices), matrices.shape[-1]
    result = np.zeros(matrices.shape, dtype)
    for at in np.ndindex(matrices.shape[:-2]):
        rows = (matrices[at] if flipped else matrices[at].T).astype(wide)  # so that the work runs along rows
        for k in range(size):
            if rows[k, k].real <= 0:
                raise LinAlgError("Matrix is not positive definite")
            root = rows[k, k] = np.sqrt(rows[k, k].real)
            for j in range(k + 1, size):
                rows[k, j] /= root
            for i in range(k + 1, size):
                factor = np.conjugate(rows[k, i])
                for j in range(i, size):
                    rows[i, j] -= factor * rows[k, j]
            for j in range(k, size):
                result[(*at, k, j) if flipped else (*at, j, k)] = rows[k, j]
    return result


@stands_for(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Array:
    base, rest = _squares(a), integer(n, "`n`")
    if rest < 0:
        if not is_inexact(base.dtype):  # the dtype would depend on the power
            raise ValueError("a negative power needs a matrix of floats: convert it with `.astype(float)`")
        base = inv(base)
    result, rest, started = np.empty(base.shape, base.dtype), abs(rest), False
    result[...] = np.eye(base.shape[-1], dtype=base.dtype)
    while rest:
        if rest & 1:
            result, started = result @ base if started else base.copy(), True
        rest >>= 1
        if rest:
            base = base @ base
    return result


@on_constants
def _as_constant(order: Any) -> Any:
    return order


def norm_of_order(x: Any, order: Any, axis: Any, keepdims: Any) -> Any:
    array = np.asarray(x)
    array = array.astype(inexact(array.dtype), copy=False)
    axes = tuple(range(array.ndim)) if axis is None else tuple(axis_number(d, array.ndim) for d in as_tuple(axis))
    if len(axes) not in (1, 2):
        misfit(ValueError, "a norm with `ord` is taken over one axis or two")
    if len(axes) == 2:
        kind = _as_constant(order)
        if kind in ("fro", "f"):
            return np.linalg.norm(array, None, (axes[0], axes[1]), keepdims)
        if kind not in (1, -1, math.inf, -math.inf):
            refuse(f"a kernel has no norm of order {kind!r} for a matrix", "Use 'fro', 1, -1, np.inf or -np.inf.")
        sums = np.sum(np.abs(array), axes[0 if abs(kind) == 1 else 1], keepdims=True)
        return np.max(sums, axes, keepdims=keepdims, initial=0) if kind > 0 else np.min(sums, axes, keepdims=keepdims)
    if isinstance(order, str):
        misfit(ValueError, f"Invalid norm order '{order}' for vectors")
    if order == 2:
        return np.linalg.norm(array, None, axes[0], keepdims)
    if order == 1:
        return np.sum(np.abs(array), axes, keepdims=keepdims)
    if order == math.inf:
        return np.max(np.abs(array), axes, keepdims=keepdims, initial=0)
    if order == -math.inf:
        return np.min(np.abs(array), axes, keepdims=keepdims)
    real = abs(array.dtype.type(0)).dtype
    if order == 0:
        return np.sum(array != 0, axes, real, keepdims=keepdims)
    return np.sum(np.abs(array) ** real.type(order), axes, keepdims=keepdims) ** (1 / real.type(order))


@stands_for(np.cross)
def cross(a: Any, b: Any) -> Array:
    left, right = np.asarray(a), np.asarray(b)
    if left.ndim == 0 or right.ndim == 0:
        misfit(ValueError, "np.cross takes arrays with at least one axis")
    if left.shape[-1] != 3 or right.shape[-1] != 3:
        raise ValueError("np.cross needs vectors of length 3")
    result = np.empty((*common_shape(left.shape[:-1], right.shape[:-1]), 3), np.result_type(left, right))
    for at in np.ndindex(result.shape[:-1]):
        u, v = left[spread(at, left.shape[:-1])], right[spread(at, right.shape[:-1])]
        for k, i, j in (0, 1, 2), (1, 2, 0), (2, 0, 1):
            result[(*at, k)] = u[i] * v[j] - u[j] * v[i]
    return result


@stands_for(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = with_rank(a, np.ndim(b)), with_rank(b, np.ndim(a))
    axes = range(left.ndim)
    result = np.empty(tuple(left.shape[d] * right.shape[d] for d in axes), np.result_type(left, right))
    for at in np.ndindex(tuple(n for d in axes for n in (left.shape[d], right.shape[d]))):
        result[tuple(at[2 * d] * right.shape[d] + at[2 * d + 1] for d in axes)] = left[at[::2]] * right[at[1::2]]
    return result[()]


@stands_for(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    left = np.ravel(a)
    return np.dot(np.conjugate(left) if left.dtype.kind == "c" else left, np.ravel(b))
