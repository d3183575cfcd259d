"""NumPy's functions of arrays, against NumPy: each expression on arguments that Hypothesis draws for its names."""

import ast
import functools
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import hybrid
from tests.frontend.agreement import assert_same, outcome

FLOATS = ["float64", "float32"]
SIGNED = [*FLOATS, "int64", "int8", "float16"]
NUMBERS = [*SIGNED, "uint8"]
DTYPES = [*NUMBERS, "bool"]
EXTENTS = st.sampled_from([3, 2, 5, 4, 1, 0])
LENGTHS = st.sampled_from([6, 3, 41, 19, 2, 1, 0])


@functools.cache
def strategies(one_version):
    """For each name. With `one_version`, only sizes and values vary, so that a case is compiled once."""

    def kind(*options):
        return st.sampled_from(options[:1] if one_version else options)

    @st.composite
    def array(draw, shape, dtypes, special=True):
        """Eighths, whose sums are exact in any order, with ties. Some have NaN and infinities, or are views."""
        dtype, random = np.dtype(draw(kind(*dtypes))), np.random.default_rng(draw(st.integers(0, 999)))
        extents = draw(st.tuples(*shape) if isinstance(shape, tuple) else shape)
        low, high = (0, 2) if dtype.kind == "b" else (0 if dtype.kind == "u" else -12, 13)
        values = np.array(random.integers(low, high, extents) / (8 if dtype.kind == "f" else 1), dtype)
        if special and dtype.kind == "f":
            for odd in draw(st.sampled_from([(), (np.nan,), (np.nan, np.inf, -np.inf), (np.nan,) * 9])):
                values[random.random(extents) < 0.2] = odd
        return values[..., ::-1] if draw(kind(False, True)) else values

    shape = st.shared(kind(2, 1, 3).flatmap(lambda rank: st.tuples(*[EXTENTS] * rank)), key="shape")
    length, side = st.shared(LENGTHS, key="length"), st.shared(EXTENTS, key="side")
    squares = st.tuples(kind((), (2,), (1,)), side).map(lambda drawn: (*drawn[0], drawn[1], drawn[1]))
    return {
        "a": array(shape, DTYPES),
        "b": array(shape, DTYPES[1:]),
        "n": array(shape, NUMBERS),
        "finite": array(shape, SIGNED, special=False),
        "whole": array(shape, ["int64", "int8", "uint8", "bool"]),
        "axis": shape.flatmap(lambda extents: kind(*range(-len(extents), len(extents)))),
        "v": array((length,), NUMBERS),
        "w": array((LENGTHS,), NUMBERS),
        "u": array((length,), [*FLOATS, "int64"], special=False),
        "taps": array((LENGTHS,), [*FLOATS, "int8"], special=False),
        "m": array((side, EXTENTS), [*FLOATS, "int8"], special=False),
        "t": array((EXTENTS, side, side), [*FLOATS, "int8"], special=False),
        "square": array(squares, [*FLOATS, "int64"], special=False).map(
            lambda a: a + (70 * np.eye(a.shape[-1])[::-1]).astype(a.dtype)  # far from singular, but needs exchanges
        ),
        "z": st.tuples(array(shape, FLOATS, False), array(shape, ["float32"], False)).map(lambda p: p[0] + 1j * p[1]),
        "triples": array(kind((2, 3), (3,), (4, 1, 3), (4,)), SIGNED),
        "others": array(kind((3,), (2, 3)), SIGNED),
        "index": st.sampled_from([[2, -1, 0], [1], [], [-3, 3, 1, 1], [0, 0]]).map(lambda at: np.array(at, np.int64)),
        "k": st.sampled_from([1, 2, 0, -1, 3, -2, 7]),
        "count": st.sampled_from([3, 7, 2, 1, 0, 20, -1]),
        "x": kind([0.3, -1.25, 0.0, 5e-324], [1], [np.float32(0.7)]).flatmap(st.sampled_from),
        "q": kind([0.3, 0.5, 0.0, 1.0, 1.5], [1], [np.float32(0.85)], [np.array([0.9, 0.1, 0.62])]).flatmap(
            st.sampled_from
        ),
    }


# These give NumPy's bits.
EXACT = """
np.concatenate((a, b), axis), np.concatenate([a, b, a], axis=None)
np.concatenate([u[:i] for i in range(count)]), np.stack([u * i for i in range(count)], 1)
np.concatenate(t), np.concatenate((u, [1, 2]), dtype=np.float64)
np.stack((a, b), axis), np.stack([k, x])
np.hstack((a, b)), np.vstack((a, b)), np.hstack((x, u))
np.dstack((a, b)), np.column_stack((a, b))
np.vstack((v, w))
np.append(a, x), np.append(a, b, axis)
np.delete(a, k, axis)
np.delete(a, index, axis)
np.delete(v, slice(k, None, 2)), np.delete(v, v > 0)
np.insert(a, k, 1, axis)
np.insert(u, index, index)
np.insert(m, 0, m[:, 0], 1), np.insert(u, [1], (5, 6))
np.array_split(a, 3, axis), np.split(a, (k, 3), axis)
np.hsplit(a, 2)
np.dsplit(t, (1,)), np.trim_zeros(v * (v > 0)), np.trim_zeros(index, "f"), np.resize(a, (count, 2))
np.vsplit(m, [1])
np.repeat(a, abs(k)), a.repeat(2, axis), np.repeat(x, k)
np.repeat(index, index + 2)
np.repeat(m[:2], [2, 1], 0)
np.tile(a, abs(k)), np.tile(a, (2, 1, 2)), np.tile(x, k)
np.roll(a, k), np.roll(a, -k, axis)
np.roll(m, (k, 1), (0, 1)), np.roll(m, k, (1, 0)), np.roll(m, (k, 1), 1)
np.pad(a, k), np.pad(m, ((1, 2), (0, 3)), constant_values=((1, 2), (3, 4)))
np.pad(a, (k, 2), "edge")
np.pad(m, (k, 6), "reflect"), np.pad(m, k, "symmetric"), np.pad(u, k, "wrap")
np.take(v, index), v.take(k)
np.take(a, index, axis, mode="wrap"), np.take(a, k, mode="clip")
np.take_along_axis(a, np.argsort(b, axis, "stable"), axis)
np.take_along_axis(m, index[None], 1)
np.select([a > 0, b > 0], [a, b], x), np.select((a > 0,), (2,))
np.unravel_index(k, a.shape), np.unravel_index(index + 3, (2, 3), "F")
np.ravel_multi_index((index, k), (3, 4), "wrap"), np.ravel_multi_index((k, 1), (3, 4), order="F")
np.meshgrid(v, w), np.meshgrid(v, w, index, indexing="ij", sparse=True), np.indices(a.shape), np.ix_(index, u > 0)
np.moveaxis(a, axis, 0), np.moveaxis(t, (0, 1), (-1, 0)), np.flipud(a), np.fliplr(m), np.rot90(t, k, (2, 0))
np.diag(v, k), np.diag(m, k), t.diagonal(k, 2, 0), np.trace(m, k), t.trace()
np.triu_indices_from(m, k), np.tril_indices_from(m), np.diagflat(m, k), np.vander(u, 3), np.bartlett(count)
np.triu(a, k), np.tril(a, k), np.tri(count, 3, k, np.int8)
np.triu_indices(count, k), np.tril_indices(4, k, count), np.diag_indices(count)
np.fill_diagonal(m, x), np.fill_diagonal(square, index)
np.sort(a, None, "stable"), np.argsort(a, None, "stable"), np.argsort(a, axis, "stable")
np.partition(v, k)[k + len(v) * (k < 0)], v[np.argpartition(v, k)[k + len(v) * (k < 0)]]
np.take(np.partition(a, (0, -1), axis), -1, axis)
np.digitize(a, np.sort(w)), np.digitize(x, np.sort(u)[::-1], right=True)
np.digitize(x, u[:3])
np.unique(a), np.unique(a, True, True, True)
np.unique(v, return_counts=True, equal_nan=False)
np.isin(v, w), np.isin(a, (1, 0), invert=True)
np.union1d(v, w), np.intersect1d(v, w, True), np.setdiff1d(v, w)
np.intersect1d(v, w)
np.setxor1d(v, w, True)
np.median(a), np.median(a, axis, keepdims=True)
np.nanmedian(v), np.median(np.stack((m, m * 2), 1), (0, 2))
np.nanmedian(finite, axis)
np.quantile(u, q)
np.percentile(n, 35.5, axis), np.percentile(n, (10, 100), keepdims=True)
np.quantile(v, q, method="lower"), np.quantile(v, q, method="nearest")
np.quantile(v, q, method="higher"), np.quantile(v, 0.4, method="midpoint")
np.nanpercentile(v, 80), np.nanquantile(np.append(u, [np.nan, 1]), q)
np.nansum(a, axis), np.nansum(a, initial=3), np.nancumsum(a, axis), np.nanmean(a, axis, keepdims=True)
np.nanmin(a, axis), np.nanmax(a, keepdims=True)
np.nanmax(a, axis, initial=1), np.nanmin(v, initial=0)
np.nanargmin(a, axis), np.nanargmax(a)
np.histogram(finite, count)
np.histogram(v, 7, (-1, 1.1), weights=u), np.histogram(v, 3, (x, x))
np.histogram(v, np.sort(taps), density=True)
np.histogram(v)
np.ptp(n, axis), np.average(triples, -1, returned=True)
np.average(u, weights=u + 1), np.average(m, 1, np.arange(m.shape[1]), returned=True)
np.linspace(x, k, count), np.linspace(k, x, count, endpoint=False, dtype=np.int32)
np.linspace(u, x, count, axis=1), np.linspace(k, 9.5, count + 3, retstep=True)
np.interp(a, np.sort(u), v), np.interp(x, np.sort(u), v, -1, 2.5)
np.polyval(np.append(w[:3], w.dtype.type(2)), n), np.polyval(np.append(u, 1), x)
np.diff(a, k, axis), np.diff(a, axis=axis, prepend=0, append=b)
np.ediff1d(n), np.ediff1d(u, [1, 2], 0)
np.trapezoid(finite, axis=axis, dx=0.5), np.trapezoid(u, u), np.trapezoid(m, m, axis=0)
np.unwrap(finite * 4, axis=axis), np.unwrap(u, period=4), np.unwrap(u, 3, period=5)
np.convolve(u, taps), np.convolve(u, taps, "same"), np.convolve(u, taps, "valid")
np.correlate(u, taps), np.correlate(u, taps, "same"), np.correlate(u, taps, "full")
a.sum(axis, keepdims=True, initial=2), np.max(a, axis, initial=1), np.count_nonzero(a, axis, keepdims=True)
np.mean(t, (0, 2), np.float32, keepdims=True), t.min((1, 2), initial=0), np.cumsum(u, out=np.empty_like(u))
np.add.reduce(a), np.logical_xor.reduce(a, axis), np.bitwise_and.reduce(whole, None, keepdims=True)
np.bitwise_xor.reduce(whole, axis, np.uint8, initial=5), np.gcd.reduce(index)
np.subtract.reduce(n, axis), np.fmax.reduce(a, None), np.minimum.reduce(a, axis)
np.maximum.accumulate(a, axis), np.add.accumulate(a, dtype=np.float64), np.subtract.accumulate(n, axis)
np.subtract.outer(n, v), np.less.outer(x, a), np.kron(a, m), np.cross(triples, others)
np.einsum("ij,kj", m, m), np.einsum("bii->bi", t), np.einsum("...ij,jk->k...", t, m), np.einsum("ji", m)
np.einsum("i,i,i", u, u, u), np.einsum("...,...", a, b), np.einsum("ij,j->", m, u)
t @ m, m.T @ t, t @ square, np.dot(m.T, t), np.inner(t, m.T), np.vdot(m, m)
np.linalg.norm(finite, 1, axis), np.linalg.norm(v, np.inf), np.linalg.norm(v, 0, keepdims=True)
np.linalg.norm(m, -1), np.linalg.norm(t, np.inf, (2, 0)), np.linalg.norm(u, ord=-np.inf)
np.stack((z, b), axis), np.roll(z, k), np.pad(z, 1, "constant", constant_values=2j), np.repeat(z, 2), np.triu(z)
z.sum(axis, initial=1j), np.sum(finite, dtype=complex), np.cumsum(z), np.vdot(z, z), np.einsum("...,...", z, z)
"""
# These round in another order, or use a transcendental function.
CLOSE = """
np.nanprod(a, axis), np.nancumprod(v[:5]), np.prod(v[:5], initial=2)
np.nanvar(a, axis, ddof=k), np.nanstd(a, keepdims=True)
np.var(finite, axis, np.float64, ddof=1), a.std(ddof=k)
np.cov(m[:2], m[:2] * 2, ddof=0), np.cov(u), np.corrcoef(u, u[::-1]), np.cov(u[:, None] * [1, 2], u, False, True)
np.logspace(x, 2, count, base=2), np.geomspace(x + 2, 100, count), np.hanning(count), np.hamming(count)
np.blackman(count), np.geomspace(-1, k, 1)
np.linalg.norm(v, 3), np.linalg.norm(m, "fro"), np.linalg.norm(n, 2, axis)
np.linalg.det(square), np.linalg.slogdet(square), np.linalg.inv(square)
z.mean(axis), z.var(), np.std(z, axis, ddof=1), np.linalg.norm(z), np.linalg.norm(z, 1, axis), np.nanmean(z)
np.linalg.det(square * (1 + 2j)), np.linalg.inv(square + 1j), np.correlate(u * 1j, taps + 1j)
np.linalg.solve(square, m), np.linalg.solve(square, m.sum(1))
np.linalg.cholesky(square @ np.swapaxes(square, -1, -2)), np.linalg.cholesky(square[..., ::-1, :], upper=True)
np.linalg.matrix_power(square / 64, k), np.linalg.matrix_power(t, 3)
"""
CASES = {text: close for close, lines in enumerate((EXACT, CLOSE)) for text in lines.strip().splitlines()}


def first_calls():
    """The cases, without the calls whose functions an earlier one has: compiling them all would take too long."""
    seen, cases = set(), {}
    for text, close in CASES.items():
        calls = []
        for call in ast.parse(f"({text},)", mode="eval").body.elts:
            if not (functions := set(re.findall(r"\w+(?:\.reduce|\.accumulate)?\(|@", ast.unparse(call)))) <= seen:
                calls.append(ast.unparse(call))
                seen |= functions
        cases[", ".join(calls)] = close
    return [(text, close) for text, close in cases.items() if text]


@functools.cache
def kernel_of(text):
    names = sorted(
        {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)} & strategies(True).keys()
    )
    return hybrid.from_source(f"import numpy as np\ndef case({', '.join(names)}):\n    return {text}\n"), names


def in_parts(value):
    if isinstance(value, tuple | list):
        return type(value), [in_parts(item) for item in value]
    return (
        (value.real + 0, value.imag + 0)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "c"
        else value
    )


def check(text, close, examples, compiled):
    kernel, names = kernel_of(text)

    @settings(
        max_examples=examples,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.tuples(*(strategies(compiled)[name] for name in names)))
    def agrees(args):
        expected = outcome(kernel.py_func, args, {})
        try:
            got = outcome(kernel if compiled else kernel.emulate, args, {})
        except hybrid.CompileError:
            if isinstance(expected, Exception):  # a wrong rank or dtype is found sooner
                return
            raise
        assert_same(in_parts(got), in_parts(expected), close)

    agrees()


@pytest.mark.parametrize(("text", "close"), CASES.items())
def test_a_function_gives_what_numpy_gives(text, close):
    check(text, close, 1, compiled=False)


@pytest.mark.long
@pytest.mark.parametrize(("text", "close"), CASES.items())
def test_for_other_dtypes_ranks_and_values(text, close):
    check(text, close, 3, compiled=False)


@pytest.mark.long
@pytest.mark.parametrize(("text", "close"), first_calls())
def test_compiled(text, close):
    check(text, close, 8, compiled=True)
