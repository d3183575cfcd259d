"""The oracle and the range prover against enumeration of every iteration."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.dependence import Oracle
from hybrid.ir.analysis.facts import Facts
from hybrid.ir.analysis.guard import FREE, Guard
from hybrid.ir.analysis.symbols import Symbols
from hybrid.ir.fold import fold
from hybrid.ir.traverse import rewrite, substitute
from hybrid.ir.types import INT

OUTER, INNER, SIZE, STRIDE = (n.Var(name, INT) for name in ("i", "j", "size", "stride"))
ARRAY = b.scratch("a", INT, 2)


def affine(*terms):
    def combine(constant, factors):
        total = b.lift(constant)
        for term, factor in zip(terms, factors, strict=True):
            total = b.add(total, b.mul(term, factor)) if factor else total
        return total

    return st.builds(combine, st.integers(-2, 3), st.tuples(*[st.sampled_from([0, 0, 0, 1, 1, -1, 2, 3])] * len(terms)))


LINEAR = affine(OUTER, INNER, SIZE)
SUBSCRIPT = st.one_of(
    LINEAR,
    LINEAR,
    affine(b.mul(OUTER, STRIDE), INNER),
    st.builds(b.op, st.sampled_from(["floordiv", "mod"]), LINEAR, st.sampled_from([2, 3, STRIDE])),
    st.builds(b.op, st.sampled_from(["min", "max"]), LINEAR, affine(SIZE)),
    st.sampled_from([b.mul(OUTER, 1 << 62), b.add(OUTER, (1 << 63) - 2)]),
)
ELEMENT = st.builds(b.load, st.just(ARRAY), SUBSCRIPT, st.one_of(st.just(b.ZERO), SUBSCRIPT))
CONDITION = st.one_of(st.just(b.TRUE), st.builds(b.test, st.sampled_from(["lt", "ge", "eq", "ne"]), SUBSCRIPT, LINEAR))


@st.composite
def nests(draw):
    branch = n.If(draw(CONDITION), (b.store(draw(ELEMENT), draw(ELEMENT)),))
    stop = draw(st.one_of(st.just(STRIDE), affine(OUTER, SIZE)))
    inner = b.loop(INNER, draw(affine(OUTER)), stop, branch, step=draw(st.sampled_from([1, 1, 2, -1])))
    return b.loop(OUTER, draw(st.integers(-1, 1)), SIZE, inner, step=draw(st.sampled_from([1, 1, 2, 3])))


def value(expr, values):
    return rewrite(substitute(expr, {var: b.lift(number) for var, number in values.items()}), fold).value


def iterations(root, sizes):
    def span(loop, values):
        return range(*(value(bound, values) for bound in (loop.start, loop.stop, loop.step)))

    inner = root.body[0]
    for i in span(root, sizes):
        for j in span(inner, sizes | {OUTER: i}):
            if value(inner.body[0].condition, values := sizes | {OUTER: i, INNER: j}):
                yield values


def admitted(guard):
    """The parameters for which the guard passes."""
    for size, stride in product((0, 2, 5), (-1, 0, 1, 3)):
        sizes = {SIZE: size, STRIDE: stride}
        if all(value(condition, sizes) for condition in guard.clauses().values()):
            yield sizes


def conflicts(root, var, sizes):
    store = root.body[0].body[0].then[0]
    writers, touchers = {}, {}
    for values in iterations(root, sizes):
        for element, tables in (store.target, (writers, touchers)), (store.value, (touchers,)):
            for table in tables:
                place = tuple(value(index, values) for index in getattr(element, "value", element).indices)
                table.setdefault(place, set()).add(values[var])
    return any(len(touchers[place]) > 1 for place in writers)


def test_what_the_oracle_calls_impossible_never_happens():
    answers = []

    @settings(max_examples=300, deadline=None, derandomize=True)
    @given(nests(), st.sampled_from([OUTER, INNER]))
    def check(root, var):
        verdict = Oracle(root, Facts(Symbols((root,), ()))).carried_by(var)
        conflict = not isinstance(verdict, Guard)
        really = any(conflicts(root, var, sizes) for sizes in admitted(FREE if conflict else verdict))
        assert conflict or not really
        answers.append((bool(conflict), really))

    check()
    # It must be right by knowing, not by refusing.
    assert answers.count((False, False)) > 30
    assert answers.count((True, True)) > 30


def test_a_check_moved_into_the_guard_never_fails():
    moved = []

    @settings(max_examples=300, deadline=None, derandomize=True)
    @given(nests(), SUBSCRIPT, st.sampled_from([b.lift(4), b.lift(9), b.add(b.mul(SIZE, 2), 3)]))
    def check(root, index, extent):
        condition = b.test("in_range", index, extent)
        *_, (_, facts) = Facts(Symbols((root,), ())).everywhere((root,))
        if guard := facts.ensuring(condition, "out of range"):
            for values in (values for sizes in admitted(guard) for values in iterations(root, sizes)):
                assert value(condition, values)
                moved.append(root)

    check()
    assert len(set(map(id, moved))) > 30
