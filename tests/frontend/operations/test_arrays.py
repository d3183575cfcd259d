import numpy as np
import pytest

import hybrid
from hybrid import compute, scan
from tests.frontend.agreement import agree, gives, numbers


def kernel_of(parameters, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    return hybrid.from_source(f"import math\nimport numpy as np\ndef kernel({parameters}):\n{body}")


def expressions(parameters, text):
    return kernel_of(parameters, f"return ({text},)")


def test_views():
    views = """m[1], m[:, 2], m[::-1, 1::2], m[..., None], m[None, 1, ...], m.T, m.T[1][2], m[-1, -k], m[k:, :-k],
        m[-2:], m[1, 2, ...], m[9:], m[::k], m[:k:-1], m[(1, 2)], m[*(k,), 0], m[slice(1, None)], m[()],
        np.transpose(m[None], (2, 0, 1)), m.swapaxes(0, -1), np.expand_dims(m, 1), m.size, m.ndim, m.nbytes, len(m)"""
    for m in numbers(3, 4), numbers(5, 6).T:
        agree(expressions("m, k", views), m, 2)


def test_a_view_shares_its_memory():
    kernel = kernel_of(
        "m", "row = m[1]", "column = m.T[2]", "row += 1", "column[::2] = 7", "m[0].fill(3)", "return row"
    )
    agree(kernel, numbers(3, 4))


def test_a_negative_index_must_be_written_with_a_minus():
    a = np.arange(5)
    kernel = expressions("a, k", "a[-k], a[-1 - k], a[k - 2], a[k - 2:].sum(), a[:k - 2].sum(), a.shape[k - 2]")
    agree(kernel, a, 2)
    gives(IndexError, kernel, a, 1)
    gives(IndexError, expressions("a, k", "a[k:]"), a, -1)
    agree(kernel.with_options(wraparound=True), a, 1)


def test_broadcasting_at_run_time():
    kernel = kernel_of("a, b, out", "c = a * b - b[0]", "out[...] = c", "out += a", "return c, np.where(a > b, a, 0)")
    for left, right in [((3, 4), (3, 4)), ((3, 1), (1, 4)), ((1, 1), (3, 1)), ((1, 4), (1, 1))]:
        agree(kernel, numbers(*left), numbers(*right), np.zeros((3, 4)))
    agree(kernel, numbers(3, 4), numbers(3, 2), np.zeros((3, 4)), raises=ValueError)
    agree(kernel, numbers(3, 4), numbers(3, 4), np.zeros((1, 4)), raises=ValueError)
    agree(kernel, numbers(0, 4), numbers(1, 4), np.zeros((0, 4)))


def test_a_slice_statement_reads_its_right_side_first():
    statements = "a[1:] = a[:-1]", "a[:] = a[::-1]", "a[1:] += a[:-1]", "m[...] = m.T", "m -= m[0]", "a[:] = a - a[0]"
    agree(kernel_of("a, m", *statements, "m[1] = m[1] * m[1] + m[:, 1]", "m @= m"), numbers(7), numbers(3, 3))


def test_stores_of_lists_scalars_and_extra_axes():
    statements = "m[0] = (1, k, 3.5)", "m[1] = m[2:]", "m[2, 1:] = k", "m[:, 0] += [1, 2, 3]", "z[()] += k", "z += 1"
    kernel = kernel_of("m, z, k", *statements, "np.add(m, z, out=m)", "return z + 1, m[z - z], float(z), z.item()")
    agree(kernel, numbers(3, 3, dtype="int64"), np.array(4), 2)


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool", "float16", "uint64"])
def test_reductions(dtype):
    text = """m.sum(), m.min(), np.max(m), m.any(), m.all(), m.argmin(), np.argmax(m), m.sum(axis=0), m.argmax(1),
        m.max(-1, keepdims=True), np.count_nonzero(m), m[0, :2].prod(), m.cumsum(), np.cumsum(m, 1), m.mean(axis=0),
        m @ m.T, m[0] @ m[1], np.dot(m, m[0]), m[:, 0].dot(m), np.outer(m[0], m[1]), max(m[0]), 3 in m"""
    agree(expressions("m", text), numbers(4, 5, dtype=dtype))


def test_statistics_and_geometry():
    text = "m.var(), m.std(axis=1), np.linalg.norm(m[0]), np.cross(m[0], m[1]), sum(m), np.isclose(m, m[0])"
    agree(expressions("m", text), numbers(4, 3, dtype="float64"), close=True)


def test_reductions_of_nan_and_of_nothing():
    kernel = expressions("a", "a.sum(), a.max(), a.min(), a.argmax(), a.argmin(), max(a), min(a)")
    agree(kernel, np.array([1, np.nan, 5, np.nan]))
    agree(kernel, np.array([-0.0]))
    agree(kernel, np.array([-np.inf, -np.inf]))
    agree(kernel, np.zeros(0), raises=ValueError)
    agree(expressions("a, b", "a @ b"), numbers(3), numbers(4), raises=ValueError)


def test_generators():
    text = """sum(x * y for x, y in zip(a, a[1:]) if x > 0), sum([a[i] * j for i in range(n) for j in range(i)], a[0]),
        any(a[i] > 0 for i in range(99)), all(x < 5 for x in a), all(a[j] < 99 for i in range(n) for j in range(i)),
        max(abs(x) for x in a), min((i for i in range(n) if a[i] > 99), default=-1), math.prod(a.shape),
        max(range(n), key=lambda i: a[i]), min((a[i], i) for i in range(n)), tuple(n * k for k in range(3) if k != 1),
        [a[k] for k in (0, 2)], sum(sum(i * j for j in range(i)) for i in range(n))"""
    agree(expressions("a, n", text), np.array([-3, 4, 8, -9, 8, 1], np.float32), 5)
    agree(expressions("a", "any([a[i] > 0 for i in range(9)])"), np.ones(3), raises=IndexError)
    agree(expressions("a", "max(x for x in a if x > 1)"), np.ones(3), raises=ValueError)


def test_creation():
    text = """np.zeros(n), np.ones((n, 2), np.int8), np.full((2, n), 1.5), np.full(n, a[0]), np.full([n, 3], a),
        np.zeros_like(a), np.ones_like(a, dtype=bool), np.full_like(a, 2), np.empty((0, n), "uint8"), np.eye(n, k=1),
        np.empty_like(a).shape, np.zeros((n, 2), order="F"), np.zeros(()), np.arange(n), np.arange(9, n, -2),
        np.arange(0, 1, 0.3), np.arange(n, dtype=a.dtype), np.array([[1, n], [3, 4.5]]), np.array([a[0], a[1]]),
        np.array([a, a * 2], dtype=int), np.array([i * i for i in range(n)]), np.array(n), np.asarray(a, float),
        a.astype(np.int16), a.copy(), a[:, None].flatten(), np.int32(a), a.dtype.type(n), np.clip(a, -1, n),
        np.iinfo(np.int16).max, np.finfo(a.dtype).eps, inf("int8"), ninf(a.dtype), allocate((n,), "int32", "local")"""
    agree(expressions("a, n", text), numbers(3), 4)
    agree(expressions("n", "np.zeros(n)"), -1, raises=ValueError)


def test_functions_apply_elementwise():
    text = "np.sqrt(a * a), abs(a), -a, ~(a > 0), divmod(a, 4), np.maximum(a, 0), a ** 2, abs(a) ** 0.5, a + (1, 2, 3)"
    agree(expressions("a", text), numbers(3))
    a = np.array([1.5, -2.5])
    expected = np.array([1, -3]), np.array([1, -2]), np.array([1.5, 0])
    gives(expected, expressions("a", "math.floor(a), int(a), max(a, 0)"), a)


def test_tuples_take_a_run_time_index():
    kernel = expressions("a, b, k", "(3, 1, 4, 1, 5)[k], ((0, 1), (1, k))[k % 2][1], [a, b[::2]][k % 2], a.shape[::-1]")
    for k in -5, -2, 0, 3, 4:
        agree(kernel, numbers(3), numbers(8), k)
    for k in -6, 5:
        agree(kernel, numbers(3), numbers(8), k, raises=IndexError)


def test_one_kernel_serves_every_rank():
    @hybrid
    def flip(a, axis):
        out = np.empty_like(a)
        for at in np.ndindex(*a.shape):
            out[tuple(a.shape[d] - 1 - i if d == axis else i for d, i in enumerate(at))] = a[at]
        return out, a[(0,) * a.ndim], a.shape[:axis] + (1,) + a.shape[axis + 1 :] == out.shape  # noqa: RUF005

    for shape, axis in ((), 0), ((4,), 0), ((2, 3, 1), 1), ((2, 3, 1), 2):
        agree(flip, numbers(*shape), axis)


def test_compute_and_scan_take_their_dtype_from_the_values():
    @hybrid
    def chain(x, n):
        widened = scan(x.shape, lambda i: 0, lambda previous, t, i: previous[i] + x[t, i])
        line = scan(n, lambda: x[0, 0], lambda previous, t: previous * 2 + t)
        nested = compute((n,), lambda i: compute((i + 1,), lambda j: j * line[i]).sum())
        return widened, line, nested, compute((), lambda: n), compute((2, n), lambda i, j: i < j, dtype="int8")

    agree(chain, numbers(4, 3), 5)
    agree(chain, numbers(4, 3), 1)


def test_generators_and_map_run_between_the_iterations():
    kernel = kernel_of(
        "a, x",
        "for i, v in enumerate(x * y for y in a):",
        "    a[-1] += v",
        "    x += i",
        "return sum(x for x in (x * y for y in a)), sum(map(max, a, a[1:])), tuple(map(abs, (x, -1)))",
    )
    agree(kernel, numbers(4, dtype="int64"), 2)


def test_a_sum_of_arrays():
    kernel = kernel_of("m, n", "return sum(k * m[k] for k in range(n))")
    agree(kernel, numbers(4, 3), 4)
    gives(np.zeros(1, np.float32), kernel, numbers(4, 3), 0)


def test_reduce_and_comparisons_of_whole_arrays():
    text = """reduce(max, a), reduce(lambda s, x: s * 2 + x, a, 1), np.array_equal(a, np.flip(a)), np.allclose(a, a),
        np.array_equal(a, a[1:]), np.array(range(len(a))), a[0].clip(0, 1), a[0].copy(), hasattr(a, "shape"),
        max((x for x in a if x > 99), key=abs, default=a[0])"""
    agree(kernel_of("a", "from functools import reduce", f"return ({text})"), numbers(5))


def test_a_0_d_array_joins_with_numbers():
    kernel = kernel_of("z, n", "x = z", "for i in range(n):", "    x = x + i", "return x, (z if n else 0) + 1")
    agree(kernel, np.array(1.5, np.float32), 3)
