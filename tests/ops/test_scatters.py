from collections import defaultdict
from functools import reduce as fold

import numpy as np
import pytest
from hypothesis import strategies as st

from hybrid import ops
from tests.ops import drawing as draw
from tests.ops.drawing import assert_same, emulated_property

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def combined(out, updates, reduce, include_self):
    """`updates` are pairs of a position and a value."""
    expected, hits = out.copy(), defaultdict(list)
    for at, value in updates:
        hits[tuple(int(i) % size for i, size in zip(at, out.shape, strict=True))].append(value)
    for at, values in hits.items():
        terms = [out[at]] * include_self + values
        if reduce == "mean":
            total = sum(term.item() for term in terms)
            expected[at] = total / len(terms) if out.dtype.kind == "f" else total // len(terms)
        else:
            expected[at] = terms[-1] if reduce == "assign" else fold(UFUNCS[reduce], terms)
    return expected


def options(data):
    reduce = data.draw(st.sampled_from([*UFUNCS, "mean", "assign"]))
    dtype = data.draw(st.sampled_from(draw.NUMBERS if reduce == "mean" else draw.DTYPES))
    return dtype, data.draw(st.booleans()), {"reduce": reduce, "include_self": data.draw(st.booleans())}


@emulated_property(200)
def test_scatter_combines_slices_and_elements_in_order(data):
    dtype, wraparound, how = options(data)
    out = draw.array(data, draw.shape(data), dtype, special=True)
    axis, size = draw.axis_of(data, out.shape), list(out.shape)
    by_element = data.draw(st.booleans())
    if by_element:
        size = [extent - data.draw(st.integers(0, min(extent, 1))) for extent in size]
    size[axis] = data.draw(st.integers(0, 7)) * bool(out.shape[axis])
    values = draw.array(data, size, dtype, special=True)
    spread = [1 if extent and len(size) > 1 and data.draw(st.booleans()) else extent for extent in size]
    index = draw.indices(data, spread if by_element else size[axis], out.shape[axis], wraparound)
    targets = np.indices(size)
    targets[axis] = index if by_element else index[targets[axis]]
    expected = combined(out, zip(targets.reshape(out.ndim, -1).T, values.flat, strict=True), **how)
    assert ops.scatter(out, index, values, axis=axis, wraparound=wraparound, **how) is out
    assert_same(out, expected)


@emulated_property(100)
def test_scatter_nd_combines_at_coordinates(data):
    dtype, wraparound, how = options(data)
    out = draw.array(data, draw.shape(data), dtype, special=True)
    depth = data.draw(st.integers(0, out.ndim))
    lead = draw.shape(data, 0, 2) if all(out.shape[:depth]) else (0,)
    indices = draw.indices(data, (*lead, depth), out.shape[:depth], wraparound)
    values = draw.array(data, lead + out.shape[depth:], dtype, special=True)
    updates = [((*indices[at[: len(lead)]], *at[len(lead) :]), values[at]) for at in np.ndindex(values.shape)]
    expected = combined(out, updates, **how)
    assert ops.scatter_nd(out, indices, values, wraparound=wraparound, **how) is out
    assert_same(out, expected)


@emulated_property()
def test_scatter_argmax_is_the_argmax_of_each_group(data):
    size = data.draw(st.integers(0, 9)), *draw.shape(data, 0, 2)
    values = draw.array(data, size, data.draw(st.sampled_from(draw.DTYPES)), special=True)
    index = draw.indices(data, data.draw(st.sampled_from([size, size[:1]])), 4, wraparound=True)
    expected = np.full((4, *size[1:]), -1)
    for group, *rest in np.ndindex(expected.shape):
        members = np.flatnonzero(index[(slice(None), *rest)[: index.ndim]] % 4 == group)
        if len(members):
            expected[group, *rest] = members[values[members, *rest].argmax()]
    assert_same(ops.scatter_argmax(index, values, 4, wraparound=True), expected)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 200), ("float16", 60000)])
def test_a_mean_survives_a_sum_that_overflows(dtype, value, emulated):
    assert ops.scatter(np.full(1, value, dtype), [0] * 300, [value] * 300, reduce="mean")[0] == value


def test_arguments_that_share_memory_with_out_are_read_first(emulated):
    out = np.array([2, 0, 1])
    assert_same(ops.scatter(out, out, out), np.array([2, 1, 3]))


@pytest.mark.parametrize("reduce", [*UFUNCS, "mean", "assign"])
@pytest.mark.parametrize("count", [0, 5])
def test_one_broadcast_value(reduce, count, emulated):
    out, index = np.array([1.0, 2.0, 7.0, 4.0]), np.array([2, 0, 2, 2, 1])[:count]
    expected = combined(out, [((i,), np.float64(3)) for i in index], reduce, include_self=True)
    assert_same(ops.scatter(out, index, np.broadcast_to(3.0, count), reduce=reduce), expected)


def test_a_broadcast_index_picks_elements(emulated):
    index = np.broadcast_to(np.array([[1], [1], [0]]), (3, 2))
    assert ops.scatter(np.zeros((2, 3)), index, np.ones((3, 2))).tolist() == [[1, 1, 0], [2, 2, 0]]


@pytest.mark.parametrize("reduce", ["sum", "mean", "assign"])
@pytest.mark.parametrize("stray", [2, -1])
def test_a_stray_at_the_end_of_a_long_index_leaves_out_untouched(reduce, stray, emulated):
    out = np.array([5.0, 6.0])
    with pytest.raises(IndexError, match=rf"`index\[100\]` is {stray}"):
        ops.scatter(out, [0] * 100 + [stray], np.ones(101), reduce=reduce, include_self=False)
    assert out.tolist() == [5, 6]
    ops.scatter(out, [0] * 100, np.ones(100), reduce=reduce, include_self=False)
    assert out.tolist() == [100 if reduce == "sum" else 1, 6]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_mean_of_millions_of_equal_values_is_that_value(dtype):
    values, group = np.full(3_000_000, 0.1, dtype), np.zeros(3_000_000, np.int8)
    how = {"reduce": "mean", "include_self": False}
    rows = np.stack([values, values], 1)
    means = [
        *ops.scatter(np.zeros(1, dtype), group, values, **how),
        *ops.scatter(np.zeros(1, dtype), group, np.broadcast_to(values[0], values.shape), **how),
        *ops.scatter(np.zeros((1, 2), dtype), group, rows, **how).flat,
        *ops.scatter(np.zeros((2, 2), dtype, order="F"), np.stack([group, group], 1), rows, **how)[0],
        *ops.scatter_nd(np.zeros(1, dtype), group[:, None], values, **how),
        *ops.voxelize(np.zeros((len(values), 1)), 1.0, features=values)[1],
    ]
    assert means == [values[0]] * 8
