"""Each way in which the reverse sweep gets values back: is it right, and does it keep no more than it must?"""

import math
import re

import numpy as np
import pytest

import hybrid
from hybrid.testing.agreement import Trial

RANDOM = np.random.default_rng(0)
X, SOURCE, TARGET = RANDOM.uniform(0.2, 1, (4, 3)), np.array([0, 1, 3, 3, 2, 1, 0]), np.array([2, 2, 0, 1, 2, 0, 2])
CASES = {}


def saving(*expected):
    """What `explain()` must list, without the lines."""
    return lambda function: CASES.setdefault(function.__name__, (hybrid(function), list(expected)))[0]


@saving()
def linear_scatter(x, source, target):
    out = np.zeros_like(x)
    for e, f in np.ndindex(len(source), x.shape[1]):
        out[target[e], f] += x[source[e], f]
    return out


@saving()
def weighted_scatter(x, source, target):
    out = np.zeros_like(x)
    for e in range(len(source)):
        out[target[e]] += np.exp(x[target[e], 0]) * x[source[e]]
    return out


@saving()
def last_writer(x, source, target):
    out = x * 2
    for e in range(len(source)):
        out[target[e]] = np.sin(x[source[e]])
    return out


@saving("which update wins each element of `out`")
def scatter_max(x, source, target):
    out = np.full(x.shape, 0.5)
    for e, f in np.ndindex(len(source), x.shape[1]):
        out[target[e], f] = max(out[target[e], f], x[source[e], f])
    return out * out


@saving("which update wins each element of `out`")
def scatter_min_by_branch(x, source, target):
    out = x[::-1].copy()
    for e, f in np.ndindex(len(source), x.shape[1]):
        if x[source[e], f] < out[target[e], f]:
            out[target[e], f] = x[source[e], f]
    return out


@saving("what is overwritten in `out`")
def scatter_product(x, source, target):
    out = np.ones(len(x))
    for e in range(len(source)):
        out[target[e]] *= x[source[e], 0] * (e != 1)
    return out


@saving("a copy of `x`", "what is overwritten in `x`")
def relax_in_place(x, source, target):
    for _ in range(2):
        for i in range(1, len(x) - 1):
            x[i, 0] += x[i, 0] * (x[i - 1, 0] - x[i + 1, 0])


@saving("`v`, for one run of the block around it at a time")
def fall(x, source, target):
    out = np.empty(len(x))
    for p in range(len(x)):
        z, v = x[p, 0], 0.0
        while z > 0:
            v += 0.1 * (9.8 - x[p, 1] * v * v)
            z -= 0.1 * v
        out[p] = v + z
    return out


@saving("`light`")
def until_dark(x, source, target):
    light, total = 1.0, 0.0
    for step in range(10**15):
        if step % 3 == 1:
            continue
        total += light * x[step % 4, 1]
        light *= 0.9 * x[step % 4, 0]
        if light < 1e-3:
            break
    return total


@saving("a value", "each array that `old` stands for", "what is overwritten in `new`")
def swapped_buffers(x, source, target):
    old, new = x.copy(), x.copy()
    for _ in range(3):
        for i in range(1, len(x)):
            new[i] = old[i] * old[i - 1]
        old, new = new, old
    return old


@saving("a value", "each array that `u` stands for")
def fresh_each_step(x, source, target):
    u = x
    for _ in range(3):
        u = u + 0.1 * np.sin(u)
    return u


@saving("what is overwritten in `a`")
def cholesky(x, source, target):
    a = np.empty((3, 3))
    for i, j in np.ndindex(3, 3):
        a[i, j] = x[i, j] + x[j, i] + 5 * (i == j)
    for j in range(3):
        for i in range(j, 3):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] = math.sqrt(a[j, j]) if i == j else a[i, j] / a[j, j]
    return a


def first_above(row, limit):
    for value in row:
        if value > limit:
            return value * limit
    return limit


@saving()
def early_returns(x, source, target):
    if x[0, 0] > 5:
        return x[0] * 2
    return x[1:3, 0] * first_above(x[2], x[3, 0] / 2)


@pytest.mark.parametrize("name", CASES)
def test_both_modes_match_finite_differences_and_only_what_is_needed_is_saved(name):
    kernel, expected = CASES[name]
    trial = Trial(kernel, (X, SOURCE, TARGET), {}).gradients()
    assert trial.wrong_slope() is None
    assert trial.compared
    notes = trial.routine.adjoint(trial.varied, trial.outputs).version.translation.notes
    saved = {re.sub(r" \(line \d+\)", "", note.strip()) for note in notes if note.startswith(" ")}
    assert saved == set(expected)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_compiled_derivatives_have_the_emulators_bits(name):
    hybrid.testing.assert_gradients(CASES[name][0], X, SOURCE, TARGET)


def test_a_tie_in_a_scatter_goes_to_the_value_that_was_kept():
    x = np.array([[2.0], [2.0], [0.5], [1.0]])
    with hybrid.emulation():
        out, pullback = hybrid.vjp(scatter_max, x, np.array([1, 0, 2, 3]), np.array([0, 0, 1, 2]))
        assert pullback(np.ones_like(out))[0].ravel().tolist() == [0, 4, 0, 2]


def test_an_array_that_is_only_rebound_is_not_written():
    frozen = X.copy()
    frozen.flags.writeable = False
    assert fresh_each_step.emulate(frozen, SOURCE, TARGET).shape == X.shape


@pytest.mark.long
def test_no_gradient_takes_memory_for_each_edge_and_feature(run_python):
    source = """
        import resource
        import numpy as np
        import hybrid

        @hybrid
        def layers(x, source, target):
            h, new = x.copy(), np.zeros_like(x)
            for _ in range(2):
                new[:] = 0
                for e in range(len(source)):
                    for f in range(x.shape[1]):
                        new[target[e], f] += np.tanh(h[source[e], f]) * h[target[e], f]
                h, new = new, h
            best = np.zeros_like(x)
            for e in range(len(source)):
                best[target[e]] = np.maximum(best[target[e]], h[source[e]])
            return best.sum()

        x, edges = np.full((100, 128), 0.01), np.arange(200_000) % 100
        gradient = hybrid.grad(layers)
        gradient(x, edges[:5000], edges[:5000].copy())
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert gradient(x, edges, edges[::-1].copy()).any()
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
    """
    assert int(run_python(source)) < 20  # MiB, where one value for each is 195
