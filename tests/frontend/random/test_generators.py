"""A Generator gives NumPy's own numbers, and is left in NumPy's state."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybrid import CompileError, hybrid
from tests.frontend.random.drawn import ENGINES, draws_alike, generator, returning, state_of

long = pytest.mark.long
examples = settings(max_examples=30, deadline=None, derandomize=True)


@pytest.mark.parametrize("engine", [ENGINES[0], *(pytest.param(each, marks=long) for each in ENGINES[1:])])
def test_each_engine_keeps_its_spare_half_between_calls(engine):
    kernel, rng = returning("rng.random(dtype='f'), rng.random(n)"), generator(3, engine)
    for count in 0, 1, 700:
        draws_alike(kernel, rng, count)
        kernel(rng, count)


@long
def test_the_counter_of_philox_carries():
    rng = np.random.Generator(np.random.Philox(counter=2**192 - 2, key=5))
    draws_alike(returning("rng.random(dtype='f'), rng.random(n)"), rng, 20)


def test_draws_in_one_expression_come_in_pythons_order():
    draws_alike(returning("rng.random() - rng.random(), rng.uniform(-1, n), rng.integers(n)"), generator(), 5)


@long
@pytest.mark.parametrize(
    "expression",
    [
        "rng.random((2, n), np.float32), rng.random(()), rng.uniform(np.float32(0.1), n, [n])",
        "rng.normal(1, n, (2, n)), rng.standard_normal(dtype=np.float32)",
        "rng.exponential(n, 300), rng.standard_exponential(dtype='f')",
        "rng.integers(n, dtype=int), rng.integers(2, dtype=bool), rng.integers(-n, n, dtype='i1')",
        "rng.integers(n, 2**64, 3, np.uint64), rng.integers(-(2**63), 2**63), rng.integers(0, size=0)",
        "rng.permutation(n), rng.permutation(np.eye(n))",
        "rng.choice(n), rng.choice(range(n), ()), rng.choice(np.eye(n)), rng.choice([1, 2], 9, p=[0.2, 0.8])",
        "[rng.random() for _ in range(n)], np.array([rng.random() - rng.random() for _ in range(n)])",
    ],
)
def test_the_forms_of_arguments_and_results(expression):
    assert not isinstance(draws_alike(returning(expression), generator(), 5, compiled=False), Exception)


@long
def test_lognormal_differs_only_by_the_rounding_of_exp():
    draws_alike(returning("rng.lognormal(0.5, 2, n)"), generator(), 300, ulps=1, compiled=False)


@long
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
@examples
@given(data=st.data())
def test_integers_between_any_bounds(dtype, data):
    least, most = (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    cls = np.uint64 if dtype == "uint64" else int
    bounds = st.sampled_from([least, most, most // 3 * 2]) | st.integers(least, most)
    low, high = sorted(data.draw(st.tuples(bounds, bounds)))
    kernel = returning(f"rng.integers(low, high, 37, '{dtype}', endpoint=True)", "rng, low, high")
    draws_alike(kernel, generator(data.draw(st.integers(0, 99))), cls(low), cls(high))


@long
def test_samples_without_replacement():
    kernel = returning("rng.choice(n, count, replace=False)", "rng, n, count")
    for population, count in (1, 1), (9, 0), (9, 9), (9, 10), (10_001, 200), (10_001, 201), (2**40, 5):
        draws_alike(kernel, generator(), population, count, compiled=False)


@long
def test_poisson_on_both_sides_of_its_threshold():
    for mean in 0.0, 0.3, 9.99, 10.0, 77.7, 1e8, -1.0, np.nan, 1e19:
        draws_alike(returning("rng.poisson(n, 500)"), generator(), mean)


@long
@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("rng.uniform(0, n)", [-1.0, np.inf, np.nan]),
        ("rng.exponential(n)", [-1.0, -0.0]),
        ("rng.integers(n, dtype=np.uint8)", [0, -1, 257]),
        ("rng.integers(n, 5, dtype=np.uint8)", [-1, 5]),
        ("rng.choice(2, p=n)", [[0.5, 0.6], [1.5, -0.5], [1.0], [np.nan, 1.0], np.eye(2) / 2]),
    ],
)
def test_bad_parameters_raise_as_in_numpy(expression, values):
    for value in values:
        assert isinstance(draws_alike(returning(expression), generator(), value, compiled=False), Exception)


@long
def test_shuffle_changes_lists_views_and_records():
    @hybrid
    def shuffled(rng, items, table, records):
        rng.shuffle(records)
        rng.shuffle(items)
        rng.shuffle(table.T)

    records = np.array([(i, i / 2) for i in range(9)], "i4, f8")
    draws_alike(shuffled, generator(), [*range(20)], np.arange(12.0).reshape(3, 4), records)


def step(rng):
    return rng.random() - 0.5


@long
def test_generators_go_through_helpers_tuples_and_variables():
    @hybrid
    def walk(pair, n):
        (a, b), total = pair, 0.0
        for _ in range(n):
            total += step(a)
            a, b = b, a
        return total, a

    for run in walk.emulate, walk:
        for seeds in (1, 2), (1, 1):
            ours, theirs = ({seed: generator(seed) for seed in seeds} for _ in range(2))
            total, last = run(tuple(ours[seed] for seed in seeds), 3)
            assert total == walk.py_func(tuple(theirs[seed] for seed in seeds), 3)[0]
            assert last is ours[seeds[1]]
            assert state_of([*ours.values()]) == state_of([*theirs.values()])


@long
def test_a_captured_generator_and_a_bound_method_are_read_at_each_call():
    @hybrid
    def draw():
        return rng.random()

    for seed, engine in (1, "PCG64"), (2, "PCG64"), (2, "SFC64"):
        rng = generator(seed, engine)
        assert [draw(), draw()] == generator(seed, engine).random(2).tolist()
    for method in generator().random, generator(2).random, generator().uniform, np.random.RandomState(1).rand:
        draws_alike(returning("rng()"), method, 0, compiled=False)


class Custom(np.random.PCG64):
    pass


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("rng.gamma(1.0)", "`gamma` of a random generator .* build it from these: choice, exponential"),
        ("rng.words", "has no attribute `words`"),
        ("rng.normal(np.zeros(n))", "must be numbers .* Draw in a loop"),
        ("rng.integers(1e3)", r"needs an integer .* Use int\(\)"),
        ("rng.random(out=np.zeros(n))", "`out` .* Assign it"),
        ("rng.random(dtype=np.float16)", "float32 or float64"),
        ("rng.permutation(np.eye(n), axis=1)", "first axis .*swapaxes"),
        ("rng.choice(2, 2, False, [0.5, 0.5])", "both `p` and `replace=False`"),
        ("np.random.seed()", "Seed it before the call"),
        ("random.random()", "module `random` .*default_rng"),
    ],
)
def test_the_rest_is_refused_with_advice(expression, message):
    with pytest.raises(CompileError) as caught:
        returning(expression).emulate(generator(), 3)
    assert re.search(message, " ".join([caught.value.message, *caught.value.notes]))


def test_an_unknown_or_a_shared_engine_is_refused():
    kernel, rng = returning("rng.random() + n.random()"), generator()
    kernel.emulate(rng, generator())
    with pytest.raises(CompileError, match="draws from a Custom"):
        kernel.emulate(rng, np.random.Generator(Custom()))
    with pytest.raises(CompileError, match="share a bit generator"):
        kernel.emulate(rng, np.random.Generator(rng.bit_generator))


def test_a_draw_from_elsewhere_during_the_call_is_noticed(monkeypatch):
    rng = generator()
    monkeypatch.setattr("sys.stdout", type("Drawing", (), {"write": lambda *_: rng.random(), "flush": id})())
    with pytest.raises(RuntimeError, match="a generator of its own"):
        returning("rng.random(), print(n)").emulate(rng, 1)


@long
def test_other_kernels_do_not_import_numpy_random(run_python):
    source = """
        import sys, hybrid

        @hybrid
        def jittered(x):
            return abs(x) + random_at(x)

        jittered.emulate(1)
        print("numpy.random" in sys.modules)
    """
    assert run_python(source) == "False\n"
