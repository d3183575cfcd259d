"""What blocks do, as it follows from what their statements do."""

import pytest

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import LEAVE, Effect, having, may, read_by, written_arrays, written_elements
from hybrid.ir.errors import InternalError
from hybrid.ir.types import INT

A, INDEX = b.scratch("a", INT), b.scratch("index", INT)


@pytest.mark.parametrize(("jump", "escapes"), [(n.Break(), False), (n.Continue(), False), (n.Return(), True)])
def test_only_a_return_leaves_the_loop_around_it(jump, escapes):
    branch = (n.If(b.TRUE, (), (jump,)),)
    assert may(branch, LEAVE)
    for loop in b.loop(b.temporary("i"), 0, 3, *branch), n.While(b.TRUE, branch):
        assert may((loop,), LEAVE) == escapes
        assert having((loop,), LEAVE) == [jump]


def test_a_store_reads_its_indices_and_its_element_only_if_it_updates_it():
    picked = b.load(INDEX, 0)
    element = b.load(A, b.cast(picked, INT))
    assert read_by(b.store(element, 1)) == [picked]
    update = b.store(element, b.op("neg", element))
    assert sorted(load.array.name for load in read_by(update)) == ["a", "index", "index"]
    assert written_elements((update,)) == [element]


def test_only_the_schedulers_scratch_cannot_fault():
    assert may((n.Allocate(A, (b.ONE,), zeroed=False),), Effect.FAULT)
    assert not may((n.Allocate(A, (b.ONE,), zeroed=False, limit=8),), Effect.FAULT)


def test_a_call_may_write_its_arrays_but_nobody_is_told_which_elements():
    call = (n.Call(n.Function("helper", (INDEX,), (), ()), (A,), ()),)
    assert written_arrays(call) == {A}
    with pytest.raises(InternalError, match="which elements"):
        written_elements(call)
