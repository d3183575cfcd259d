"""Hands each task of a scatter (see `ownership`) the iterations that concern it, in order.

A sample of the keys decides who owns what, since real keys are skewed. A few tasks each filter the whole
stream. For more, a stable counting sort buckets it once, so that the work does not grow with threads times
updates. That takes memory for each update, so a long stream goes in rounds.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.cost import work
from hybrid.ir.analysis.guard import FREE
from hybrid.ir.schedule.costs import sole_tile
from hybrid.ir.schedule.nest import Nest
from hybrid.ir.schedule.threads.ownership import Scatter
from hybrid.ir.schedule.threads.tasks import block_end, portion, task_count, threaded
from hybrid.ir.traverse import contains, find, renamed, substitute
from hybrid.ir.types import BOOL, FLOAT, INT, ScalarType

MAX_FILTERING_TASKS = 4
_MAX_TASKS = 64  # one bit each
_BINS = 512
_BLOCK = 2048  # the look-ahead starts afresh in each
_MAX_SAMPLES = 2048
_CYCLES_PER_SAMPLE = 4000  # of updates; light ones are sampled at least once in 16
_CYCLES_PER_UPDATE = 12  # below this, filtering costs as much as it saves, unless updates miss the cache
_CACHES_TO_MISS = 4
_BYTES_PER_UPDATE = 32  # in `order`, if it concerns four tasks


def holds_tile(loop: n.For) -> bool:
    return any(contains(inner.body, n.For) for inner in find(loop.body, n.For) if inner.lanes > 1)


def thread_owned(nest: Nest, scatter: Scatter, loop: n.For, shared: n.Var | None = None) -> n.Block:
    """Runs this stretch of the scatter's loop. Given `shared`, it does so only on threads, and then sets that."""
    plan = _Partition(nest, replace(scatter, loop=loop))
    names = ", ".join(f"`{array.name}`" for array in scatter.axes)
    nest.did("thread_owned", loop, f"threaded: each thread owns part of {names} and applies its updates in order", FREE)
    if plan.buckets:
        nest.did("thread_bucketed", loop, f"above {MAX_FILTERING_TASKS} threads, the updates are bucketed first", FREE)
    setup, divided, runs = plan.task_count(), plan.rounds(), b.test("lt", loop.start, loop.stop)
    if not shared:
        return (n.If(runs, (*setup, *divided), span=loop.span),)
    return *setup, n.Assign(shared, b.all_of(runs, b.test("gt", plan.tasks, 1))), n.If(shared, divided)


class _Partition:
    def __init__(self, nest: Nest, scatter: Scatter) -> None:
        self.nest, self.scatter, self.loop = nest, scatter, scatter.loop
        self.buckets = nest.target.cores > MAX_FILTERING_TASKS
        self.tasks, self.length, self.shift, self.mask = map(b.temporary, ("tasks", "length", "shift", "mask"))
        self.owners = b.scratch("owners", ScalarType("uint8"))
        self.start, self.stop = b.temporary("round"), b.temporary("end")
        self.many, self.order = b.temporary("bucketed", BOOL), b.scratch("order", INT)
        self.block_size = 8 if nest.target.eager else _BLOCK

    def task_count(self) -> n.Block:
        nest, wanted = self.nest, b.temporary("tasks")
        count = b.op("min", wanted, _MAX_TASKS if self.buckets else MAX_FILTERING_TASKS)
        heavy = b.test("ge", work(self.loop.body), b.constant(_CYCLES_PER_UPDATE, FLOAT))
        large = b.test("gt", nest.total_bytes(self.scatter.axes), _CACHES_TO_MISS * nest.target.cache_bytes)
        pays = b.TRUE if nest.target.eager else b.any_of(heavy, large)
        return *task_count(nest, self.loop, wanted), n.Assign(self.tasks, b.select(pays, count, 1))

    def rounds(self) -> n.Block:
        """Each has owners of its own, since the keys may be sorted."""
        loop, size = self.loop, b.temporary("size")
        body = n.Assign(self.length, b.sub(self.stop, self.start)), *self.assign_owners(), *self.run()
        if not self.buckets:
            return n.Assign(self.start, loop.start), n.Assign(self.stop, loop.stop), *body
        most = max(self.nest.target.scratch_bytes // _BYTES_PER_UPDATE, 1)
        end = n.Assign(self.stop, block_end(self.start, size, loop.stop))
        return (
            n.Assign(size, b.select(b.test("gt", self.tasks, MAX_FILTERING_TASKS), most, INT.limits[1])),
            b.loop(self.start, loop.start, loop.stop, end, *body, step=size),
        )

    def bin(self, key: n.Expr) -> n.Expr:
        return b.op("and", b.op("shr", b.cast(key, INT), b.op("and", self.shift, 63)), self.mask)

    def owner(self, key: n.Expr) -> n.Expr:
        return b.cast(b.load(self.owners, self.bin(key)), INT)

    def assign_owners(self) -> n.Block:
        """Gives each task a run of bins that holds an equal share of the sampled keys."""
        counts = b.scratch("sampled", INT)
        extent = b.combined("max", [self.nest.shape(a)[axis] for a, axis in self.scatter.axes.items()])
        at, position, total, seen = map(b.temporary, ("sample", "bin", "total", "seen"))

        def count(key: n.Expr) -> n.Block:
            cell = b.load(counts, self.bin(key))
            return b.store(cell, b.add(b.cast(cell, INT), 1)), n.Assign(total, b.add(total, 1))

        apart = b.op("div", b.constant(_CYCLES_PER_SAMPLE, FLOAT), work(self.loop.body))
        least = b.ONE if self.nest.target.eager else b.cast(b.op("min", apart, b.constant(16, FLOAT)), INT)
        step = b.op("max", b.op("floordiv", self.length, _MAX_SAMPLES), least)
        here = b.cast(b.load(counts, position), INT)
        middle = b.cast(b.add(b.mul(seen, 2), here), FLOAT)
        scale = b.op("div", b.cast(self.tasks, FLOAT), b.cast(b.add(b.mul(total, 2), 1), FLOAT))
        share = b.op("min", b.cast(b.op("mul", middle, scale), INT), b.sub(self.tasks, 1))
        balance = (
            n.Assign(self.mask, b.lift(_BINS - 1)),
            n.While(
                b.test("ge", b.op("shr", b.sub(extent, 1), self.shift), _BINS),
                (n.Assign(self.shift, b.add(self.shift, 1)),),
            ),
            _fixed(counts, _BINS, zeroed=True),
            n.Assign(total, b.ZERO),
            _cold(b.loop(at, self.start, self.stop, *self.scatter.keys(at, count, [total]), step=b.op("or", step, 1))),
            n.Assign(seen, b.ZERO),
            _cold(
                b.loop(
                    position, 0, _BINS, b.store(b.load(self.owners, position), share), n.Assign(seen, b.add(seen, here))
                )
            ),
        )
        return (
            _fixed(self.owners, _BINS, zeroed=True),
            n.Assign(self.shift, b.ZERO),
            n.Assign(self.mask, b.ZERO),
            n.If(b.test("gt", self.tasks, 1), balance),
        )

    def run(self) -> n.Block:
        loop, task = self.loop, b.temporary("task")
        first: n.Expr = self.start
        last: n.Expr = self.stop
        before: n.Block = ()
        if self.buckets:
            starts = b.scratch("starts", INT)
            before = self.bucket(starts)
            first = b.select(self.many, b.cast(b.load(starts, task), INT), first)
            last = b.select(self.many, b.cast(b.load(starts, b.add(task, 1)), INT), last)
        low, high = b.temporary("first"), b.temporary("last")
        # Before a lone tile, a list of the task's own iterations would cost more than the branch that it spares.
        walk = self.directly(task, low, high) if sole_tile(loop.body) else self.filtered(task, low, high)
        body = *self.nest.tally("thread_owned"), n.Assign(low, first), n.Assign(high, last), *walk
        return *before, threaded(task, self.tasks, body, loop.span)

    def is_mine(self, task: n.Var, key: n.Expr) -> n.Expr:
        return b.test("eq", self.owner(key), task)

    def applied(self, task: n.Var, start: n.Expr, stop: n.Expr, iteration: Callable[[n.Var], n.Expr]) -> n.For:
        loop, item = self.loop, replace(self.loop.var)
        updates, at = self.scatter.updates(partial(self.is_mine, task)), iteration(item)
        body = substitute(updates, {loop.var: item}) if at is item else (n.Assign(loop.var, at), *updates)
        return b.loop(item, start, stop, *renamed(body, [loop.var]), span=loop.span)

    def directly(self, task: n.Var, low: n.Var, high: n.Var) -> n.Block:
        def iteration(at: n.Var) -> n.Expr:
            return b.select(self.many, b.cast(b.load(self.order, at), INT), at) if self.buckets else at

        walk = self.applied(task, low, high, iteration)
        inspected = self.nest.tally("keys inspected")
        inspected = (n.If(self.many, (), inspected),) if inspected and self.buckets else inspected
        return (replace(walk, body=(*inspected, *walk.body)),)

    def filtered(self, task: n.Var, low: n.Var, high: n.Var) -> n.Block:
        """A block at a time, and without branches."""
        chosen, hit = b.scratch("chosen", INT), b.temporary("hit", BOOL)
        begin, count, at = map(b.temporary, ("block", "count", "at"))
        search = self.scatter.keys(at, lambda key: (n.Assign(hit, b.any_of(hit, self.is_mine(task, key))),), [hit])
        keep = b.store(b.load(chosen, count), at), n.Assign(count, b.add(count, b.cast(hit, INT)))
        inspect: n.Block = (*self.nest.tally("keys inspected"), n.Assign(hit, b.FALSE), *search, *keep)
        end = block_end(begin, self.block_size, high)
        gather: n.Stmt = _cold(b.loop(at, begin, end, *inspect))
        if self.buckets:
            spot = b.temporary("at")
            copy = b.store(b.load(chosen, count), b.load(self.order, spot)), n.Assign(count, b.add(count, 1))
            gather = n.If(self.many, (_cold(b.loop(spot, begin, end, *copy)),), (gather,))
        apply = self.applied(task, b.ZERO, count, lambda item: b.cast(b.load(chosen, item), INT))
        return (
            _fixed(chosen, self.block_size, zeroed=False),
            b.loop(begin, low, high, n.Assign(count, b.ZERO), gather, apply, step=self.block_size),
        )

    def bucket(self, starts: n.Array) -> n.Block:
        """Task t's iterations become `order[starts[t] : starts[t + 1]]`, if this sets `many`."""
        loop, limit = replace(self.loop, start=self.start, stop=self.stop), self.nest.target.scratch_bytes
        many, order = self.many, self.order
        tasks = b.select(many, self.tasks, 0)
        masks, cursors = b.scratch("concerned", INT), b.scratch("cursors", INT, 2)
        total, target, chunk, size = map(b.temporary, ("total", "owner", "chunk", "size"))

        def each_chunk(place: bool) -> n.For:
            task, at, bits, owner = map(b.temporary, ("task", "at", "bits", "owner"))
            mask, cursor = b.load(masks, b.sub(at, loop.start)), b.load(cursors, task, owner)
            if place:
                read: n.Block = (n.Assign(bits, b.cast(mask, INT)),)
            else:
                search = self.scatter.keys(
                    at, lambda key: (n.Assign(bits, b.op("or", bits, b.op("shl", 1, self.owner(key)))),), [bits]
                )
                read = (*self.nest.tally("keys inspected"), n.Assign(bits, b.ZERO), *search, b.store(mask, bits))
            below_lowest = b.op("and", b.sub(bits, 1), b.op("invert", bits))
            visit = (
                n.Assign(owner, b.op("popcount", below_lowest)),
                *((b.store(b.load(order, b.cast(cursor, INT)), at),) if place else ()),
                b.store(cursor, b.add(b.cast(cursor, INT), 1)),
                n.Assign(bits, b.op("and", bits, b.sub(bits, 1))),
            )
            bounds, first, last = portion(loop, task, self.tasks)
            walk = _cold(b.loop(at, first, last, *read, n.While(b.test("ne", bits, 0), visit)))
            return threaded(task, tasks, (*self.nest.tally("thread_bucketed"), *bounds, walk), loop.span)

        cell = b.load(cursors, chunk, target)
        exchange = n.Assign(size, b.cast(cell, INT)), b.store(cell, total), n.Assign(total, b.add(total, size))
        return (
            n.Assign(many, b.test("gt", self.tasks, MAX_FILTERING_TASKS)),
            n.Allocate(masks, (b.select(many, self.length, 0),), zeroed=False, limit=limit),
            n.Allocate(cursors, (tasks, b.lift(_MAX_TASKS)), zeroed=True, limit=8 * _MAX_TASKS**2),
            _fixed(starts, _MAX_TASKS + 1, zeroed=True),
            n.Assign(many, b.all_of(b.granted(masks), b.granted(cursors))),
            each_chunk(place=False),
            n.Assign(total, b.ZERO),
            _cold(
                b.loop(
                    target, 0, tasks, b.store(b.load(starts, target), total), _cold(b.loop(chunk, 0, tasks, *exchange))
                )
            ),
            b.store(b.load(starts, tasks), total),
            n.Allocate(order, (total,), zeroed=False, limit=limit),
            n.Assign(many, b.granted(order)),
            each_chunk(place=True),
        )


def _fixed(array: n.Array, length: int, zeroed: bool) -> n.Allocate:
    assert length * array.type.element.size <= n.SURE_BYTES
    return n.Allocate(array, (b.lift(length),), zeroed, limit=n.SURE_BYTES)


def _cold(loop: n.For) -> n.For:
    return replace(loop, cold=True)
