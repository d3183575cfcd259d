"""How values and control differ between the iterations of a loop that run in lockstep."""

from __future__ import annotations

from collections.abc import Set

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.effects import Effect, may, read_by, written_arrays, written_elements
from hybrid.ir.analysis.variables import Variable, reassigned
from hybrid.ir.target import Target
from hybrid.ir.traverse import bound_by, bound_in, contains, find, remembered, statements, used_by, variables

MAX_INTERLEAVE = 4  # elements from one lane to the next, up to which whole vectors are loaded and sifted
PIECE_BYTES = 16  # of its own row that a lane loads at once: every machine can transpose pieces of this size


@remembered
def varying(loop: n.For) -> frozenset[Variable]:
    """The variables that may differ between lanes, and the arrays of which each lane has its own."""
    found: set[Variable] = {loop.var, *(stmt.array for stmt in find(loop.body, n.Allocate))}
    changing = reassigned(loop.body)

    def spread(block: n.Block, is_masked: bool) -> None:
        for stmt in block:
            if isinstance(stmt, n.If):
                spread(stmt.then + stmt.otherwise, is_masked or differs(stmt.condition, found))
            elif isinstance(stmt, n.For | n.While):
                if isinstance(stmt, n.For) and differs((stmt.start, stmt.step), found):
                    found.add(stmt.var)
                spread(stmt.body, is_masked or diverges(stmt, found))
            elif own := [variable for variable in bound_by(stmt) if variable not in found]:
                depends = not found.isdisjoint(used_by(stmt))
                found.update(variable for variable in own if depends or (is_masked and variable in changing))

    size = -1
    while size != len(found):
        size = len(found)
        spread(loop.body, False)
    return frozenset(found)


def differs(root: object, changing: Set[Variable]) -> bool:
    return not changing.isdisjoint(variables(root))


def diverges(inner: n.For | n.While, changing: Set[Variable]) -> bool:
    """Whether some lanes may leave a loop inside theirs before others do."""

    def breaks_apart(block: n.Block) -> bool:
        return any(
            may((stmt,), Effect.BREAK)
            and (differs(stmt.condition, changing) or breaks_apart(stmt.then + stmt.otherwise))
            for stmt in block
            if isinstance(stmt, n.If)
        )

    return not changing.isdisjoint(used_by(inner)) or breaks_apart(inner.body)


def holds_divergence(loop: n.For, changing: Set[Variable]) -> bool:
    return any(isinstance(stmt, n.For | n.While) and diverges(stmt, changing) for stmt in statements(loop.body))


def before_any_store(loop: n.For, changing: Set[Variable]) -> int:
    """How many statements of the body lanes can run, and still leave the iterations to be begun afresh."""
    stores = (at for at, stmt in enumerate(loop.body) if not written_arrays((stmt,)) <= changing)
    return next(stores, len(loop.body))


def register_lanes(loop: n.For, target: Target) -> int:
    """How many of the loop's widest stored or floating-point values a register holds."""
    stored = [element.type for element in written_elements(loop.body)]
    changing = varying(loop)
    values: list[n.Expr] = [*(var for var in changing if isinstance(var, n.Var)), *find(loop.body, n.Load)]
    computed = [value.type for value in values if value.type.is_float and differs(value, changing)]
    types = stored + computed or [element.type for element in find(loop.body, n.Load)]
    return min(target.vector_bytes // max((type.working.size for type in types), default=8), 32)


def row_reads(inner: n.For, changing: Set[Variable]) -> list[n.Load]:
    """What each iteration surely reads, one element further along each lane's row, so that it may be read ahead."""
    stored, deferred = written_arrays(inner.body), row_writes(inner, changing)
    read = [element for stmt in inner.body if not isinstance(stmt, n.Check) for element in read_by(stmt)]
    return _along_rows(inner, changing, [e for e in read if e.array not in stored or e in deferred])


def row_writes(inner: n.For, changing: Set[Variable]) -> list[n.Load]:
    """Likewise what it surely writes, once. It touches no other element of that array, so the store may wait."""
    stored, touched = written_elements(inner.body), find(inner.body, n.Load)
    sure = [stmt.target for stmt in inner.body if isinstance(stmt, n.Store) and stored.count(stmt.target) == 1]
    return _along_rows(
        inner, changing, [e for e in sure if all(e == other for other in touched if other.array is e.array)]
    )


def _along_rows(inner: n.For, changing: Set[Variable], elements: list[n.Load]) -> list[n.Load]:
    if inner.step != b.ONE or contains(inner.body, n.For, n.While) or may(inner.body, Effect.BREAK):
        return []
    if diverges(inner, changing) or any(inner.var in variables(c.condition) for c in find(inner.body, n.Check)):
        return []
    own = bound_in((inner,)).keys()

    def advances(index: n.Expr) -> bool:
        match index:
            case n.Op("add" | "sub" as name, (left, right)):
                steady = [own.isdisjoint(variables(side)) for side in (left, right)]
                return (steady[1] and advances(left)) or (name == "add" and steady[0] and advances(right))
        return index is inner.var

    return [
        element
        for element in dict.fromkeys(elements)
        if element.array not in changing
        and element.array.type.unit_stride
        and element.type.size >= 4
        and differs(element.indices, changing)
        and advances(element.indices[-1])
        and own.isdisjoint(variables(element.indices[:-1]))
        and not find(element.indices, n.Load)
    ]
