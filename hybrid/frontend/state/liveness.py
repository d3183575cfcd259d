"""Which names a piece of syntax binds, and which may still be read where paths meet.

Only live names are joined. That keeps the IR free of needless conversions and lets most loops settle in one pass.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

Names = frozenset[str]
_EMPTY: Names = frozenset()


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in this scope, less the targets of comprehensions."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)


@lru_cache(maxsize=1024)
def bound_names(*roots: ast.AST) -> Names:
    names = set()
    for node in _own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def first_yield(body: Sequence[ast.stmt]) -> ast.expr | None:
    """What makes a function a generator, whether or not control can get there."""
    found = [node for node in _own_nodes(body) if isinstance(node, ast.Yield | ast.YieldFrom)]
    return min(found, key=lambda node: node.lineno, default=None)


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    """In the order in which they are written."""
    rest = [arguments.vararg] if arguments.vararg else []
    return [*arguments.posonlyargs, *arguments.args, *rest, *arguments.kwonlyargs]


def read_names(root: ast.AST) -> Names:
    names = set()
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
            pending.append(node.value)
        elif isinstance(node, ast.FunctionDef | ast.Lambda):
            body: Sequence[ast.AST] = node.body if isinstance(node.body, list) else [node.body]
            own = bound_names(*body) | {parameter.arg for parameter in parameters(node.args)}
            names |= _EMPTY.union(*map(read_names, body)) - own
            pending.append(node.args)
        elif isinstance(node, ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp):
            own = bound_names(*(clause.target for clause in node.generators))
            names |= _EMPTY.union(*map(read_names, ast.iter_child_nodes(node))) - own
            pending.append(node.generators[0].iter)
        else:
            pending += ast.iter_child_nodes(node)
    return frozenset(names)


class Liveness:
    """The names that are live after each `if` and loop, and at the head of each loop."""

    def __init__(self, body: Sequence[ast.stmt], at_end: Names = _EMPTY) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}
        self._reads: dict[ast.AST, Names] = {}
        nodes = list(_own_nodes(body))
        # A function that is kept may run at any time. One that is only handed to a call runs there.
        handed = {arg for node in nodes if isinstance(node, ast.Call) for arg in node.args}
        kept = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda) and node not in handed]
        self._always = _EMPTY.union(*map(read_names, kept))
        before = None
        while before != self.at_head:
            before = dict(self.at_head)
            self._block(body, at_end, _EMPTY, _EMPTY)

    def _read(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = read_names(node)
        return self._reads[node]

    def _block(self, block: Sequence[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for stmt in reversed(block):
            live = self._statement(stmt, live, on_break, on_continue)
        return live

    def _statement(self, stmt: ast.stmt, live: Names, on_break: Names, on_continue: Names) -> Names:
        match stmt:
            case ast.If(test, body, orelse):
                self.after[stmt] = live | self._always
                then = self._block(body, live, on_break, on_continue)
                return self._read(test) | then | self._block(orelse, live, on_break, on_continue)
            case ast.For() | ast.While():
                self.after[stmt] = live | self._always
                head = self.at_head.get(stmt, self._always) | self._block(stmt.orelse, live, on_break, on_continue)
                inside = self._block(stmt.body, head, live, head)
                if isinstance(stmt, ast.While):
                    self.at_head[stmt] = head | inside | self._read(stmt.test)
                    return self.at_head[stmt]
                if any(isinstance(node, ast.GeneratorExp | ast.Lambda) for node in ast.walk(stmt.iter)):
                    head |= self._read(stmt.iter)  # these run between the iterations
                self.at_head[stmt] = head | inside - _surely_bound(stmt.target) | self._read(stmt.target)
                return self.at_head[stmt] | self._read(stmt.iter)
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return self._read(stmt)
            case ast.Assign(targets):
                return live.difference(*map(_surely_bound, targets)) | self._read(stmt)
            case ast.AnnAssign(target, value=ast.expr()):
                return live - _surely_bound(target) | self._read(stmt)
        return live | self._read(stmt)


def _surely_bound(target: ast.expr) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return _EMPTY.union(*map(_surely_bound, target.elts))
    return frozenset({target.id}) if isinstance(target, ast.Name) else _EMPTY
