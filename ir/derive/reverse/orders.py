"""Give the reverse sweep the order that suits the scheduler. This order defines the bits of a gradient."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import written_arrays
from hybrid.ir.analysis.variables import Variable, mentions, outliving, reassigned, set_in
from hybrid.ir.derive.memory import Memory, only_added_to, private_to_iterations
from hybrid.ir.derive.prune import pruned
from hybrid.ir.intrinsics import INTRINSICS
from hybrid.ir.traverse import bound_in, find, map_blocks, renamed, substitute, variables


def _outputs(loop: n.For, everywhere: Counter[Variable]) -> list[Variable]:
    """What a loop leaves for the rest of a function whose variables are split."""
    own, memory = bound_in((loop,)), Memory((loop,))
    written = {*map(memory, written_arrays((loop,)))}
    return [*outliving(loop, everywhere), *(v for v in map(memory, variables(loop)) if v in written and v not in own)]


def ascending(body: n.Block, mirrors: set[n.Var]) -> n.Block:
    """Turns back each reversed loop whose iterations are independent, but for sums."""
    everywhere = mentions(body)

    def visit(block: n.Block) -> n.Block:
        return tuple(map_blocks(turned(stmt), visit) for stmt in block)

    def turned(loop: n.Stmt) -> n.Stmt:
        match loop:
            case n.For(var, body=(n.Assign(mirror, value), *rest)) if var in mirrors and var in find(value, n.Var):
                memory = Memory((loop,))
                free = only_added_to(loop.body, memory) | private_to_iterations(loop, memory)
                if free.issuperset(_outputs(loop, everywhere)):
                    return replace(loop, body=substitute(tuple(rest), {mirror: var}))
        return loop

    return visit(body)


def one_sum_per_nest(body: n.Block) -> n.Block:
    """Splits a nest that adds to several arrays, if the parts share little work. Each can then have its own order."""
    everywhere = mentions(body)

    def visit(block: n.Block) -> n.Block:
        return tuple(new for stmt in block for new in parts(stmt) or (map_blocks(stmt, visit),))

    def parts(loop: n.Stmt) -> n.Block:
        if not isinstance(loop, n.For) or not find(loop.body, n.For):
            return ()
        sums = list(dict.fromkeys(_outputs(loop, everywhere)))
        if len(sums) < 2 or not only_added_to(loop.body, Memory((loop,))).issuperset(sums):
            return ()
        groups: list[tuple[list[Variable], set[n.Stmt]]] = []
        for total in sums:
            work = _work(pruned((loop,), [total]))
            joined = [group for group in groups if group[1] & work]
            groups = [group for group in groups if not group[1] & work]
            groups.append(([total, *(v for each, _ in joined for v in each)], work.union(*(w for _, w in joined))))
        if len(groups) < 2:
            return ()
        nests = [pruned((loop,), totals) for totals, _ in groups]
        own = [variable for variable in set_in(loop) if variable not in sums]
        return tuple(stmt for nest in nests for stmt in renamed(nest, own))

    return visit(body)


def _work(nest: n.Block) -> set[n.Stmt]:
    """The statements of its innermost loops that are more than loads and a little arithmetic."""
    innermost = tuple(stmt for loop in find(nest, n.For) if not find(loop.body, n.For) for stmt in loop.body)
    carried = reassigned(nest)
    return {
        *find(innermost, n.Store),
        *(
            stmt
            for stmt in find(innermost, n.Assign)
            if stmt.var in carried or any(INTRINSICS[op.name].transcendental for op in find(stmt.value, n.Op))
        ),
    }
