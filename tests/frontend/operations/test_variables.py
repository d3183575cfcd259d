import warnings

import numpy as np
import pytest

from hybrid import CompileError, HybridWarning, hybrid
from tests.frontend.agreement import agree, gives, numbers


@hybrid
def total_of(x):
    total = 0
    for i in range(len(x)):
        total += x[i]
    return total


def test_an_accumulator_takes_the_type_of_what_is_added():
    agree(total_of, numbers(5))
    agree(total_of, numbers(5, dtype="uint64"))
    agree(total_of, numbers(5, dtype="bool"))
    gives(np.float32(0), total_of, numbers(0))


def test_a_narrow_sum_warns():
    with pytest.warns(HybridWarning, match="`total` is summed in uint8"):
        total_of.emulate(numbers(5, dtype="uint8"))
    with pytest.warns(HybridWarning, match="summed in float16"):
        hybrid(lambda x: sum(x)).emulate(numbers(5, dtype="float16"))
    with warnings.catch_warnings(action="error"):
        hybrid(lambda x: sum(x, np.int8(0))).emulate(numbers(5, dtype="int8"))


def test_a_python_int_that_may_not_fit_stays_one():
    @hybrid
    def pick(a, n, first):
        return (a[0] if first else -1), (a[0] if first else n), (a[0] if first else 3), max(a[0], n), min(a[0], 9)

    gives((7, 7, np.uint8(7), 1000, np.uint8(7)), pick, np.array([7], np.uint8), 1000, True)
    gives(OverflowError, pick, np.array([2**63], np.uint64), 1000, True)


def test_min_and_max_treat_nan_as_python_does():
    kernel = hybrid(lambda a, b: (min(a, b), max(a, b), max(b, a, b), min((a, b)), max(x for x in (a, b))))
    for pair in (1.0, np.nan), (np.nan, 1.0), (0.0, -0.0), (-0.0, 0.0), (2.0, 3.0):
        agree(kernel, *pair)


def test_types_settle_over_several_passes():
    @hybrid
    def relay(x, n):
        a = b = c = 0
        for _ in range(n):
            a, b, c = b, c, x[0]
        return a, b, c

    agree(relay, numbers(1), 5)


def test_a_name_may_be_rebound_to_anything():
    @hybrid
    def rebind(x, flag):
        y: int = 1
        y = x[y]
        y = (y, x * y)
        y = y[1][1:]
        if flag:  # noqa: SIM108
            unused = x
        else:
            unused = np.uint64(1)  # noqa: F841
        del x
        return y

    agree(rebind, numbers(4), True)


def test_unlike_values_cannot_join():
    with pytest.raises(CompileError, match="on one path"):
        hybrid(lambda a, b, flag: a[0] if flag else b[0]).emulate(np.zeros(2, np.uint64), np.zeros(2, np.int64), True)
    with pytest.raises(CompileError, match="on one path"):
        hybrid(lambda a: a if a[0] else (1, 2)).emulate(np.zeros(2))


def test_an_unassigned_variable_raises():
    @hybrid
    def differences(x, early):
        for i in range(len(x)):
            if i > 0 or early:
                print(x[i] - previous, kept[0])  # noqa: F821
            previous, kept = x[i], x[i:]
        return previous, kept

    agree(differences, numbers(3), False)
    agree(differences, numbers(3), True, raises=UnboundLocalError)
    agree(differences, numbers(0), False, raises=UnboundLocalError)


def test_swaps_and_unpacking():
    @hybrid
    def shuffle(a, m, i, j):
        i, j = j, i + j
        a[i], a[j] = a[j], a[i]
        i, a[i] = 0, 5
        t = (i, (j, a[0]))
        t = (t[1][0], (t[0], t[1][1]))
        first, *middle, last = *m.shape, j, i
        x, y, z = m[1]
        m[0], m[1] = m[1], m[0]
        p = q = a * 2
        p[0] = 99
        return t, first, middle, last, x, y, z, q

    agree(shuffle, numbers(6), numbers(2, 3), 1, 2)
    agree(shuffle, numbers(6), numbers(2, 4), 1, 2, raises=ValueError)


def test_arrays_swap_in_a_loop():
    @hybrid
    def jacobi(u, steps):
        v = u.copy()
        for _ in range(steps):
            v[1:-1] = 0.5 * (u[:-2] + u[2:])
            u, v = v, u
        return u

    for steps in 0, 3:
        agree(jacobi, numbers(9), steps)


def test_an_array_is_rebuilt_from_itself():
    @hybrid
    def shrink(a):
        while len(a) > 1:
            a = a[1:] + a[:-1]
            a = a[::-1] * a[0] / 8
        return a

    agree(shrink, numbers(4))


def test_a_value_that_is_needed_as_a_constant_is_specialised():
    @hybrid
    def along(a, axis, keep, double):
        if axis < 0:
            axis += a.ndim
        shape = ()
        for d in range(a.ndim):
            if d != axis:
                shape += (a.shape[d],)
            elif keep:
                shape += (1,)
        dtype = "float64" if double else "int8"
        if keep:
            return np.zeros(shape, dtype), a.shape[axis]
        return np.zeros(shape, dtype)

    for args in (0, True, True), (-1, False, True), (1, True, False):
        agree(along, numbers(2, 3, 4), *args)


def test_large_constants_fold_exactly_and_may_meet_a_uint64():
    @hybrid
    def fnv(data):
        h = 0xCBF29CE484222325
        for byte in data:
            h = ((h ^ byte) * 0x100000001B3) & (2**64 - 1)
        return h, 10**30 // 10**28, h < 2**70

    agree(fnv, numbers(7, dtype="uint64"))
    gives(OverflowError, hybrid(lambda n: n + 2**63), 1)
    gives(-(2**63), hybrid(lambda n: n + 1), 2**63 - 1)


def test_an_item_of_a_list_with_one_name_can_be_assigned():
    @hybrid
    def scatter(source, index, axis, size):
        shape = list(source.shape)
        shape[axis] = size
        out, counts = np.zeros(shape), [0] * 3
        for at in np.ndindex(source.shape):
            to = list(at)
            to[axis] = index[at]
            out[tuple(to)] += source[at]
            counts[index[at] - 3] += 1
        return out, counts

    for axis in 0, -1:
        agree(scatter, numbers(2, 4), np.arange(8).reshape(2, 4) % 3, axis, 3)
    agree(scatter, numbers(2, 4), np.full((2, 4), 6), 0, 9, raises=IndexError)
