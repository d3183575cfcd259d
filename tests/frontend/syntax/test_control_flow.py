import itertools

import numpy as np
import pytest

from hybrid import const_range, hybrid
from tests.frontend.agreement import agree, numbers


def test_while_with_break_continue_and_else():
    @hybrid
    def collatz(n, limit):
        steps = odd = 0
        while n != 1:
            steps += 1
            if steps > limit:
                break
            if n % 2 == 0:
                n //= 2
                continue
            n, odd = 3 * n + 1, odd + 1
        else:
            return steps, odd
        return -1, n

    for n, limit in (1, 5), (27, 200), (27, 10):
        agree(collatz, n, limit)


def test_for_else_and_the_variable_after_the_loop():
    @hybrid
    def find(a, wanted):
        for i in range(len(a)):
            if a[i] == wanted:
                break
        else:
            print("none after", i)
        return i

    agree(find, np.arange(5), 3)
    agree(find, np.arange(5), 9)
    agree(find, np.arange(0), 9, raises=UnboundLocalError)


def test_range_with_any_step():
    @hybrid
    def walk(start, stop, step):
        r = range(start, stop, step)
        for i in r:
            stop += 1
            print(i)
            i += 100
        for k, i in enumerate(reversed(r), 5):
            print(k, i)
        return len(r), 3 in r, stop

    for args in itertools.product((-3, 0, 7), (-4, 0, 9), (-3, -1, 1, 2)):
        agree(walk, *args)
    agree(walk, 0, 3, 0, raises=ValueError)


def test_jumps_out_of_an_unrolled_loop():
    @hybrid
    def neighbours(skip, stop):
        total = 0
        for dx, dy in (0, 1), (1, 0), (2, 2), (3, 5):
            if dx == 2:
                continue
            if dx == skip:
                continue
            if dx == stop:
                break
            total += 10 * dx + dy
        else:
            total = -total
        for k in const_range(9):
            if k == 2:
                break
            total += k
        return total, dx, k

    for args in itertools.product(range(5), repeat=2):
        agree(neighbours, *args)


def test_break_leaves_every_level_of_ndindex_and_product():
    @hybrid
    def first_above(a, bound):
        seen = 0
        for count, at in enumerate(np.ndindex(a.shape)):
            if a[at] < 0:
                continue
            seen += count
            if a[at] > bound:
                break
        else:
            at = (-1, -1, -1)
        for i, x, sign in itertools.product(range(2), a[0, 0], (1, -1)):
            if x * sign > bound:
                break
            seen += i
        return at, seen

    for bound in 2, 8, 99:
        agree(first_above, numbers(2, 3, 4, dtype="int64"), bound)


def test_zip_enumerate_and_reversed_over_arrays():
    @hybrid
    def mix(a, b, out):
        for i, (row, x, y) in enumerate(zip(a, reversed(b), b[1:] * 2, strict=False)):
            row[0] += x
            out[i] = row[1] * y
        for at, x in np.ndenumerate(a):
            out[at[1]] += x
        for x in a.flat:
            out[0] += x
        for x, y in zip(b, out, strict=True):
            print(x, y)

    agree(mix, numbers(4, 3), numbers(6), np.zeros(6))
    agree(mix, numbers(4, 3), numbers(3), np.zeros(6), raises=ValueError)


def test_a_loop_keeps_its_iterable_when_the_name_is_rebound():
    @hybrid
    def rebind(a, b, n):
        t = (n, n + 1, n + 2)
        for x in t:
            t = (0, x, 0)
            print(x)
        for y in a:
            a = b
            print(y)

    agree(rebind, numbers(3), numbers(5), 4)


def test_short_circuits_guard_their_operands():
    @hybrid
    def guarded(a, i):
        inside = 0 <= i < len(a) and a[i] > 0 > -1
        value = a[i] if i < len(a) else a[0]
        if i >= len(a) or not a[i] or (a[i] and i):
            print("yes")
        return bool(inside), value, i and 7, i or 7

    for i in 0, 1, 2, 9:
        agree(guarded, np.array([1.5, 0, -2]), i)


def test_walrus():
    @hybrid
    def digits(n):
        total = 0
        while (n := n // 10) > 0:
            total += n
        if total > 5 and (extra := total % 7) > 2:
            total += extra
        return n + (n := 5) + n, total

    for n in 0, 99, 123456:
        agree(digits, n)


def test_operands_are_read_before_a_later_one_writes():
    def bump(a):
        a[0] += 1
        return 1

    @hybrid
    def order(a):
        first = a[0] + bump(a) + a[0]
        a[0] += bump(a)
        a[a[0] % 3] += bump(a)
        both = a * 2 + bump(a)
        a[bump(a)] = a[0]
        return first, both, (a[0], bump(a), a[0]), max(a[0], bump(a))

    agree(order, np.array([4, 5, 6]))


def test_an_unused_value_still_raises():
    @hybrid
    def unused(a, which):
        if which == 0:
            a[9]
        if which == 1:
            return (a[9], 1)[1]
        if which == 2 and a[9] and False:
            return 2
        if which == 3:
            return (lambda x: 3)(a[9])
        if which == 4 and a[9] in ():  # noqa: RUF060
            return 4
        if which == 5 and (a[9], 0) == (1, 2, 3):
            return 5
        if which == 6 and (a[0] // a[9], 2) == (0, 1):
            return 6
        if which == 7:
            for _ in range(a[9], 0):
                pass
        return 0

    for which in range(8):
        agree(unused, np.ones(3, int), which, raises=IndexError)


class Refused(Exception):
    pass


def test_raise_and_assert_carry_their_messages():
    @hybrid
    def picky(a, n):
        assert n != 0
        assert n != 1, f"got {n} and {a[n]:.2f} for {a.shape}"
        assert n != 2, "%d%% of %s is %5.1f" % (n, a.shape, a[0])  # noqa: UP031
        assert n != 3, "{} is {x!r}".format(n, x=a[0])  # noqa: UP032
        if n == 4:
            raise Refused("bad " + str(n))
        if n == 5:
            raise KeyError
        assert n < 100, a[n]

    for n in range(6):
        with pytest.raises((AssertionError, Refused, KeyError)) as expected:
            picky.py_func(numbers(4), n)
        for run in picky.emulate, picky:
            with pytest.raises(expected.type) as got:
                run(numbers(4), n)
            assert str(got.value) == str(expected.value).partition("\n")[0].partition("assert ")[0]
    agree(picky, numbers(4), 50)


def test_print():
    @hybrid
    def report(a, n, flag, name):
        label = f"{name}[{n:>4}]"
        n += 1
        print(label, a[0], a.shape, a.dtype, flag, None, [n, a[1]], (n,), sep="|", end="!\n")
        print(f"{a[0]!r} {n / 3:.3e} {n=} {{}}")
        print()

    agree(report, numbers(3), 7, True, "é")


def test_a_branch_that_a_constant_rules_out_is_not_compiled():
    @hybrid
    def corner(a, mode, scale=None):
        if a.ndim == 1 or mode == "never":
            x = a[0]
        elif a.dtype == "float32" and mode.startswith("su"):
            x = a[0, 0] + a[1, 1]
        else:
            x = a[0, 0, 0]
        if scale is not None:
            x *= scale
        return x

    agree(corner, numbers(3), "sum")
    agree(corner, numbers(3, 3), "sum", 2.0)
    agree(corner, numbers(3, 3, 3), "other", scale=3)


def test_a_wrong_rank_under_a_run_time_condition_raises_only_if_reached():
    @hybrid
    def guarded(a, deep):
        if deep:
            return a[0, a.shape[1] - 1]
        return a[0]

    agree(guarded, numbers(3), False)
    agree(guarded, numbers(3), True, raises=IndexError)
