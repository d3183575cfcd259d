"""Each of the IR's rules, broken once."""

from dataclasses import replace

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.frontend.syntax import interpreter
from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import pipeline
from hybrid.ir.errors import InternalError
from hybrid.ir.types import FLOAT, INT, ArrayType, ScalarType
from hybrid.ir.verify import Form, verify

X, Y, ROW, COLUMN = (n.Var(name, INT) for name in ("x", "y", "row", "column"))
REAL = n.Var("real", FLOAT)
A, GRID, VIEW = b.scratch("a", INT), b.scratch("grid", INT, 2), b.scratch("view", INT)
HELPER = n.Function("helper", (REAL,), (), ())
SCHEDULED = {Form.EXPOSED, Form.INLINED, Form.WITHOUT_CONTINUE, Form.SPLIT}


def function(*body, results=()):
    return n.Function("f", (X, REAL, A, GRID), body, results)


def loop(*body, **marks):
    return replace(b.loop(ROW, 0, X, *body), **marks)


def shown(expr):
    return n.Print((n.Formatted(expr),))


ALWAYS = {
    "does not have the packed rows of 3": b.alias(n.Array("xyz", ArrayType(GRID.type.element, 2, packed_row=3)), GRID),
    "the value of `y` must be": n.Assign(Y, REAL),
    "an element of `a` must be": n.Store(b.load(A, 0), REAL),
    "the operands of `add` must be": shown(b.op("add", X, REAL)),
    "`sqrt` does not work in int": shown(b.op("sqrt", X)),
    "`lt` of int cannot give int": shown(b.op("lt", X, X)),
    "no intrinsic `neg` of 2": shown(b.op("neg", X, X)),
    "uint8 does not hold 256": shown(n.Const(256, ScalarType("uint8"))),
    "float32 does not hold 0.1": shown(n.Const(0.1, ScalarType("float32"))),
    "the other side of a select": shown(b.select(b.TRUE, X, REAL)),
    "the indices of `grid`": shown(b.load(GRID, 0)),
    "the indices of `a`": shown(b.load(A, REAL)),
    "a rule for each": shown(n.Load(GRID, (X, X), (n.Negative.WRAPS,))),
    "has no axis 1": shown(n.Extent(A, 1)),
    "a condition must be a bool": n.If(X, ()),
    "the shape of `view`": n.Allocate(VIEW, (X, X), zeroed=True),
    "cannot be this view": b.alias(VIEW, GRID),
    "a loop's variable and bounds": b.loop(ROW, 0, REAL),
    "the results must be": n.Return((X,)),
    "the arguments must be": n.Call(HELPER, (X,), ()),
    "of `helper`: `x` is never set": n.Call(replace(HELPER, body=(shown(X),)), (REAL,), ()),
    "`y` is never set": shown(Y),
    "`row` is read outside its loop": (loop(), shown(ROW)),
    "`row` belongs to a loop": loop(n.Assign(ROW, X)),
    "it is in no loop": n.If(b.TRUE, (n.Break(),)),
    "a mark has outlived its pass": loop(jam=2),
    "control leaves an iteration": loop(n.Return(), threaded=True),
    "tasks must be counted from 0": loop(threaded=True, start=b.ONE),
    "have a constant step": loop(lanes=4, step=X),
    "lanes cannot run a Print": loop(shown(X), lanes=4),
    "inside its lanes is marked too": loop(replace(b.loop(COLUMN, 0, X), lanes=4), lanes=4),
    "lanes disagree on the step": loop(b.loop(COLUMN, 0, X, step=ROW), lanes=4),
    "lanes disagree on the shape": loop(n.Allocate(VIEW, (ROW,), zeroed=True), lanes=4),
}
IN_A_FORM = {
    "a check is not exposed": (Form.EXPOSED, shown(n.Cast(REAL, INT, checked=True))),
    "a call is left": (Form.INLINED, n.Call(HELPER, (REAL,), ())),
    "a continue is left": (Form.WITHOUT_CONTINUE, loop(n.Continue())),
    "only the scheduler": (Form.UNSCHEDULED, shown(n.ThreadCount())),
    "set once is out of scope: `y`": (Form.SPLIT, n.If(b.TRUE, (n.Assign(Y, X),)), shown(Y)),
    "`x` outlives an iteration": (Form.SPLIT, loop(n.Assign(X, ROW), threaded=True), shown(X)),
}


@pytest.mark.parametrize("problem", ALWAYS)
def test_a_rule_that_always_holds(problem):
    body = ALWAYS[problem]
    with pytest.raises(InternalError, match=problem):
        verify(function(*body if isinstance(body, tuple) else (body,)), "a pass", ())


@pytest.mark.parametrize("problem", IN_A_FORM)
def test_a_rule_that_holds_in_one_form(problem):
    form, *body = IN_A_FORM[problem]
    verify(function(*body), "a pass", set(Form) - {form, Form.UNSCHEDULED})
    with pytest.raises(InternalError, match=problem):
        verify(function(*body), "a pass", {form})


def test_a_function_with_results_returns_on_every_path():
    returns = (n.Return((X,)),)
    verify(function(n.While(b.TRUE, (n.If(b.TRUE, returns),)), results=(INT,)), "a pass", SCHEDULED)
    with pytest.raises(InternalError, match="may end without its results"):
        verify(function(n.If(b.TRUE, returns), results=(INT,)), "a pass", SCHEDULED)


def doubled(x):
    for i in range(len(x)):
        x[i] *= 2


PASSES = [
    *("expose_checks", "inline_calls", "remove_continues", "split_variables", "resolve_views", "simplify"),
    *("unswitch_allocations", "trim_zero_fills", "schedule_nests", "tidy"),
]


def spoiled(function):
    return replace(function, body=(shown(Y), *function.body))


@pytest.mark.parametrize("name", PASSES)
def test_it_runs_after_every_pass_and_names_it(name, monkeypatch):
    run = getattr(pipeline, name)

    def broken(*args, **kwargs):
        return spoiled(run(*args, **kwargs))

    broken.__name__ = name
    monkeypatch.setattr(pipeline, name, broken)
    with pytest.raises(InternalError, match=f"after `{name}`"):
        hybrid(doubled, cache=False)(np.ones(3))


def test_it_runs_after_the_front_end(monkeypatch):
    translate = interpreter.translate
    monkeypatch.setattr(interpreter, "translate", lambda *a: replace(t := translate(*a), function=spoiled(t.function)))
    with pytest.raises(InternalError, match="after `the front end`"):
        hybrid(doubled).emulate(np.ones(3))
