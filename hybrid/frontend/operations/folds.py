"""Reducing an iterable or a generator to one value.

The loops are written out as syntax and run by the interpreter, so they settle their types as the user's own do.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from hybrid.frontend.operations.iteration import comprehension_scope
from hybrid.frontend.operations.variables import bind, look_up
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.values import Generator, Value

_RESULT, _ITEM = ".result", ".item"  # no user's name can clash with these


class Embedded(ast.expr):
    """An expression whose value is `run` of the context and its operands' values."""

    _fields = ("operands",)

    def __init__(self, run: Callable[..., Value], *operands: ast.expr) -> None:
        self.run, self.operands = run, list(operands)


def fold(
    cx: Context,
    iterable: Value,
    initial: Value,
    step: Callable[[Value, Value], Value],
    finished: Callable[[Value], Value] | None = None,
) -> Value:
    """`result = step(result, item)` for each item, stopping early once `finished(result)`."""
    result = ast.Name(_RESULT, ast.Load())
    generator = iterable if isinstance(iterable, Generator) else None
    if generator:
        clauses, item, first = generator.node.generators, generator.node.elt, generator.iterable
    else:
        clauses = [ast.comprehension(ast.Name(_ITEM, ast.Store()), result, [], 0)]
        item, first = ast.Name(_ITEM, ast.Load()), iterable

    def leave() -> list[ast.stmt]:
        return [ast.If(Embedded(lambda _, so_far: finished(so_far), result), [ast.Break()], [])] if finished else []

    body: list[ast.stmt] = [
        ast.Assign([ast.Name(_RESULT, ast.Store())], Embedded(lambda _, *pair: step(*pair), result, item))
    ]
    for clause in reversed(clauses):
        body += leave()
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        source = Embedded(lambda _: first) if clause is clauses[0] else clause.iter
        body = [ast.For(clause.target, source, body, [])]
    for node in ast.walk(body[0]):
        if not hasattr(node, "lineno"):
            ast.copy_location(node, cx.node)
    with cx.at(cx.node, comprehension_scope(cx, generator, body)):
        bind(cx, _RESULT, initial)
        cx.execute(body)
        return look_up(cx, _RESULT)
