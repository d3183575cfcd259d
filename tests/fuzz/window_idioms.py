"""Loops that must be reshaped before they can run in lanes or on threads: windows, pivots and counters."""

from contextlib import ExitStack

from tests.fuzz.draft import Int
from tests.fuzz.idioms import decorated, kind_of, operand, output, sometimes


def rolling(w):
    """Reads the stretch that ends at each place."""
    kind, (count, length) = kind_of(w), w.new_sizes("wide", "tiny")
    with w.loop(count, varied=0.1) as i:
        total, name, stop = w.named("total", operand(w, [i], kind)), w.name("i"), i + length
        end = f"{stop}{f' - {i} % 2' * w.chance(w.mischief)}"
        with w.block(f"for {name} in range({i + w.small_int(0, 0, 1, 5)}, {end}):", trips=length.value):
            w.update(total, w.dtype(kind), operand(w, [Int(name, 0, stop.high - 1)], kind))
            w.spoil()
        out = output(w, [i], kind)
        w.update(out[i], out.dtype, total, overwrite=0.7)


def overlap_add(w):
    """A transposed convolution: each input adds a window, which overlaps the last one."""
    kind, (channels, count, length) = kind_of(w), w.new_sizes("tiny", "wide", w.pick("tiny", "some"))
    with ExitStack() as stack:
        around = [stack.enter_context(w.loop(channels))] if w.chance(0.6) else []
        t = stack.enter_context(w.loop(count, start=w.pick(0, 0, 2), varied=w.mischief))
        r = stack.enter_context(w.loop(length, start=w.pick(0, 0, 1), varied=w.mischief))
        place = [*around * w.chance(0.3), t * w.pick(1, 2, 3, 4) + r]
        out = output(w, place, kind)
        product = f"{operand(w, [*around, t], kind)} * {operand(w, [*around, r], kind)}"
        w.update(out[place], out.dtype, decorated(w, product, kind))
        w.spoil()


def pivoting(w):
    """Shortest paths: every element reads the row and the column of a pivot, which are among those written."""
    kind, (size,) = kind_of(w), w.new_sizes("some")
    table = w.array([size, size], w.dtype(kind), written=True)
    with w.loop(size, varied=0.1) as k, w.nest(size, size, shuffle=0.2) as (i, j):
        other = w.pick(j, k) if w.chance(w.mischief) else i
        w.update(table[i, j], table.dtype, f"{table[other, k]} {w.pick('+', '-')} {table[k, j]}")


def periodic(w):
    kind, (count,) = kind_of(w), w.new_sizes("wide")
    source = w.array([count], w.dtype(kind))
    with w.nest(count) as (i,):
        places = [f"({i} {sign} {w.small_int(1, 1, 2, 40)}) % {count}" for sign in "+-"]
        out = output(w, [i], kind)
        w.update(out[i], out.dtype, " - ".join(source[place] for place in places), overwrite=0.7)


def either_way(w):
    """Loads under a test of data. Some of them exist whichever way it goes, and so may a store."""
    kind, (count,) = kind_of(w), w.new_sizes("wide")
    source = w.array([count], w.dtype(kind))
    with w.nest(count) as (i,):
        out, is_edge = output(w, [i], kind), w.chance(0.3)
        with w.block(f"if {source[i]} > 0{f' and {i} + 1 < {count}' * is_edge}:"):
            w.update(out[i], out.dtype, source[i + 1] if is_edge else operand(w, [i], kind))
            w.spoil()
        if w.chance(0.5):
            with w.block("else:"):
                w.update(out[i], out.dtype, operand(w, [i], kind), overwrite=0.7)


def running_rows(w):
    """Each row carries a value along, so lanes go across the rows, and move them in transposed pieces."""
    kind, (rows, length) = kind_of(w), w.new_sizes("wide", "wide")
    with w.nest(rows) as (i,):
        total = w.named("total", operand(w, [i], kind))
        with w.loop(length, start=w.pick(0, 0, 1), varied=0.1) as j:
            w.update(total, w.dtype(kind), operand(w, [i, j], kind, 0))
            out = output(w, [i, j], kind)
            w.update(out[i, j], out.dtype, total, overwrite=0.7)
            w.spoil()


def counting_sort(w):
    """A counter for each key hands out places. Unless they were counted first, the places of two keys may meet."""
    kind, (count,), (keys,) = kind_of(w), w.new_sizes("long"), w.new_sizes("some")
    source = w.array([count], w.pick("int64", "int32", "uint8"), below=keys)
    starts = w.named("starts", f"np.zeros({keys} + 1, np.{w.pick('int64', 'int32')})")
    is_down = w.chance(0.3)
    if w.chance(0.55):
        with w.loop(count) as i:
            w.line(f"{starts}[int({source[i]}){' + 1' * (not is_down)}] += 1")
        with w.loop(keys) as k:
            w.line(f"{starts}[{k} + 1] += {starts}[{k}]")
    with w.loop(count, varied=0.05) as i, ExitStack() as stack:
        sometimes(w, stack)
        counter = f"{starts}[{source[i]}]"
        step = f"{counter} {'-' if is_down else '+'}= {1 + w.chance(w.mischief)}"
        w.line(step) if is_down else None
        place = w.named("j", counter) if w.chance(0.5) else counter
        for _ in range(w.pick(1, 1, 2)):
            w.line(f"{output(w, [i], kind)[place]} = {w.pick(operand(w, [i], kind), i, place)}")
        w.spoil()
        w.line(step) if not is_down else None
    w.line(f"{output(w, [0], 'i')[0]} = {starts}[0] % 100")


WINDOW_IDIOMS = (rolling, overlap_add, pivoting, periodic, either_way, running_rows, counting_sort)
