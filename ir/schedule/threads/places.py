"""Thread a loop in which a counter hands out places, as in `kept[n] = v; n += 1`: count, scan, then write.

There may be one counter for each key, as in a counting sort. Legal when the counter moves by one, decides nothing
but where values go, and nothing else passes between iterations. That different keys have different places is tested
once they are counted.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir import record
from hybrid.ir.analysis.cost import trip_count, work
from hybrid.ir.analysis.effects import Effect, may, read_by, written_arrays
from hybrid.ir.analysis.guard import Guard
from hybrid.ir.analysis.symbols import plain
from hybrid.ir.analysis.variables import influenced
from hybrid.ir.obstacles import Obstacle
from hybrid.ir.passes.dead_code import live_part
from hybrid.ir.schedule.legality import countable, irregularity, may_stall
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.tasks import portion, task_count, threaded
from hybrid.ir.target import LINE_BYTES
from hybrid.ir.traverse import (
    blocks,
    bound_in,
    cold,
    contains,
    find,
    renamed,
    rewrite,
    rewrite_statements,
    statements,
    used_by,
    variables,
)
from hybrid.ir.types import FLOAT, INT

_CYCLES_PER_KEY = 12  # for each task: to clear, scan and fetch its counter
_LONGEST = 2**31 - 1  # iterations, so that no count wraps


@record
class Places:
    counter: n.Var | n.Array
    step: int
    counting: n.Block  # the body with nothing but the counter's update
    needs: Guard


def _moves(stmt: n.Stmt) -> tuple[n.Var | n.Load, int] | None:
    """What the statement raises or lowers by one, and which."""
    match stmt:
        case n.Assign(place, value) | n.Store(place, value):
            match plain(value):
                case n.Op("add" | "sub" as name, (old, n.Const(1)), type) if plain(old) == place:
                    is_wide = type.is_signed and type.size >= 4 and type.name == place.type.name
                    return (place, 1 if name == "add" else -1) if is_wide else None
    return None


def as_places(nest: Nest, loop: n.For) -> Places | None:
    if irregularity(loop) or may_stall(nest, loop) or isinstance(needs := countable(nest, loop), Obstacle):
        return None
    if (
        may(loop.body, Effect.ALLOCATE | Effect.REBIND)
        or contains(loop.body, n.Break, n.Continue)
        or loop.step != b.ONE
    ):
        return None
    read = {element.array for stmt in statements(loop.body) for element in read_by(stmt)}
    state = [*nest.escaping(loop.body), *(read & written_arrays(loop.body))]
    if len(state) != 1 or (isinstance(counter := state[0], n.Array) and counter.type.rank != 1):
        return None
    updates = [
        s for s in statements(loop.body) if not blocks(s) and counter in {*bound_in((s,)), *written_arrays((s,))}
    ]
    if len(updates) != 1 or not (moved := _moves(update := updates[0])):
        return None
    # The update must run once an iteration at most, for counts to be bounded.
    home = next((block for block in _branches(loop.body) if any(stmt is update for stmt in block)), None)
    if not home or not _fills_places(nest, loop, home, update, moved[0]):
        return None
    counting = _counting(nest, loop, counter, update)
    return Places(counter, moved[1], counting[0], needs | counting[1]) if counting else None


def _branches(block: n.Block) -> list[n.Block]:
    return [block, *(each for s in block if isinstance(s, n.If) for side in blocks(s) for each in _branches(side))]


def _fills_places(nest: Nest, loop: n.For, home: n.Block, update: n.Stmt, place: n.Var | n.Load) -> bool:
    """Whether the first index of each other store is the counter, as one step finds it or as it leaves it."""
    if not nest.changing.isdisjoint(variables(getattr(place, "indices", ()))):
        return False
    held: dict[n.Expr, bool] = {}  # each with whether it is the value after the step
    slots: set[tuple[n.Array, bool, n.Expr]] = set()
    stores, is_after = 0, False
    for stmt in home:
        if stmt is update:
            is_after = True
            continue
        held[place] = is_after
        if isinstance(stmt, n.Assign) and stmt.var not in nest.changing and plain(stmt.value) in held:
            held[stmt.var] = held[plain(stmt.value)]
        for store in find(stmt, n.Store):
            index, offset = _apart(store.target.indices[0]) if store.target.indices else (b.ZERO, b.ZERO)
            if index not in held:
                return False
            slots.add((store.target.array, held[index], offset))
            stores += 1
    others = [store for store in find(loop.body, n.Store) if store is not update]
    return 0 < stores == len(others) and len(slots) == len({array for array, _, _ in slots})


def _apart(index: n.Expr) -> tuple[n.Expr, n.Expr]:
    match plain(index):
        case n.Op("add" | "sub" as name, (value, n.Const(offset)), type) if type.name == "int64":
            return plain(value), b.lift(int(offset) if name == "add" else -int(offset))
    return plain(index), b.ZERO


def _counting(nest: Nest, loop: n.For, counter: n.Var | n.Array, update: n.Stmt) -> tuple[n.Block, Guard] | None:
    """None if the counter decides anything but places."""
    rest = rewrite_statements(loop.body, lambda stmt: () if stmt is update else stmt)
    placed, needs = influenced(rest, [counter]), Guard()
    key = update.target.indices if isinstance(update, n.Store) else ()
    if not placed.isdisjoint(variables(key)):
        return None
    dropped = [s for s in statements(rest) if isinstance(s, n.Store) or not placed.isdisjoint(used_by(s))]
    for stmt in dropped:
        if isinstance(stmt, n.Check) and (extent := _room(nest, stmt)):  # a later load may rely on there being some
            needs |= Guard.testing(b.test("gt", extent, 0), f"`{stmt.span.text}` has no room")
        elif not isinstance(stmt, n.Assign | n.Store):
            return None
    kept = rewrite_statements(loop.body, lambda stmt: () if any(stmt is other for other in dropped) else stmt)
    return live_part(kept, [counter]), needs


def _room(nest: Nest, check: n.Check) -> n.Expr | None:
    """The extent that it holds one variable to, which says nothing of any other."""
    match check.condition:
        case n.Op("in_range", (index, extent)) if isinstance(_apart(index)[0], n.Var):
            return extent if nest.symbols.is_invariant(extent) else None
    return None


def price_of_counters(nest: Nest, places: Places) -> n.Expr:
    """In cycles, for one task."""
    return b.op("mul", b.cast(b.op("max", _keys(nest, places), 1), FLOAT), b.constant(_CYCLES_PER_KEY, FLOAT))


def _keys(nest: Nest, places: Places) -> n.Expr:
    return nest.shape(places.counter)[0] if isinstance(places.counter, n.Array) else b.ONE


def thread_places(nest: Nest, places: Places, loop: n.For, shared: n.Var) -> n.Block:
    """Runs this stretch of the loop and sets `shared`, unless it is too short, memory is, or places overlap."""
    counter, keys = places.counter, _keys(nest, places)
    type = counter.type.element if isinstance(counter, n.Array) else counter.type
    wanted, tasks, key = map(b.temporary, ("tasks", "tasks", "key"))
    cursors = b.scratch(f"{counter.name}_parts", type, 2)  # a row for each task, and one for where the last ends

    def each_task(body: n.Block, **marks: Any) -> n.For:
        task, own = b.temporary("task"), replace(counter)

        def redirect(node: Any) -> Any:
            if isinstance(node, n.Load) and node.array is counter:
                return replace(node, array=cursors, indices=(task, *node.indices))
            return own if node is counter and isinstance(node, n.Var) else node

        bounds, first, last = portion(loop, task, tasks)
        part = replace(loop, start=first, stop=last, body=body, **marks)
        block = rewrite(renamed((part,), [each for each in bound_in((part,)) if each is not counter]), redirect)
        if isinstance(own, n.Var):
            cell = b.load(cursors, task, 0)
            block = n.Assign(own, b.cast(cell, type)), *block, *[b.store(cell, own)] * (body is places.counting)
        return threaded(task, tasks, (*nest.tally("thread_places"), *bounds, *block), loop.span)

    whole: Any = b.load(counter, key) if isinstance(counter, n.Array) else counter
    end = b.cast(b.load(cursors, tasks, key), type)
    settle = b.store(whole, end) if isinstance(counter, n.Array) else n.Assign(whole, end)
    is_keyed = isinstance(counter, n.Array)
    write = (
        each_task(loop.body, prefetch="always" if is_keyed else ""),
        *cold((b.loop(key, 0, keys, n.If(b.test("ne", end, whole), (settle,))),)),
    )
    attempt = (
        n.Allocate(cursors, (b.add(tasks, 1), b.add(keys, LINE_BYTES)), zeroed=True, limit=nest.target.scratch_bytes),
        n.Assign(shared, b.granted(cursors)),
        n.If(shared, (each_task(places.counting, recast=""), *_scan(places, cursors, tasks, keys, shared))),
        n.If(shared, write),
    )
    repaid = b.cast(
        b.op("min", b.cast(wanted, FLOAT), b.op("div", work((loop,)), price_of_counters(nest, places))), INT
    )
    nest.did(
        "thread_places",
        loop,
        f"threaded: threads count the steps of `{counter.name}`, then fill their places",
        places.needs,
    )
    return (
        *task_count(nest, loop, wanted),
        n.Assign(tasks, wanted if nest.target.eager else repaid),
        n.If(b.all_of(b.test("gt", tasks, 1), b.test("le", trip_count(loop), _LONGEST)), attempt, span=loop.span),
    )


def _scan(places: Places, cursors: n.Array, tasks: n.Var, keys: n.Expr, shared: n.Var) -> n.Block:
    """Turns counts into first values. Clears `shared` if a counter wraps, or places are not in the keys' order."""
    type, counter = cursors.type.element, places.counter
    key, task = b.temporary("key"), b.temporary("task")
    first, last, count, reached = (b.temporary(name, type) for name in ("first", "last", "count", "reached"))
    cell, (low, high) = b.load(cursors, task, key), (first, last)[:: places.step]
    exchange = n.Assign(count, b.cast(cell, type)), b.store(cell, last), n.Assign(last, b.op("add", last, count))
    follows = b.all_of(shared, b.test("le", reached, low), b.test("lt", low, high))
    body = (
        n.Assign(first, b.cast(b.load(counter, key) if isinstance(counter, n.Array) else counter, type)),
        n.Assign(last, first),
        b.loop(task, 0, b.add(tasks, 1), *exchange),
        n.If(b.test("ne", first, last), (n.Assign(shared, follows), n.Assign(reached, high))),
    )
    return n.Assign(reached, b.constant(type.limits[0], type)), *cold((b.loop(key, 0, keys, *body),))
