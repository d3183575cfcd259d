"""Loops whose bodies part ways between iterations, search, or compute before they update: all may run in lanes."""

from contextlib import ExitStack

from tests.fuzz.draft import Int
from tests.fuzz.idioms import decorated, kind_of, operand, output, sometimes

_EXTREMES = ("min", "max", "min", "max", "np.minimum", "np.maximum", "np.fmin", "np.fmax")


def _tied(w, value, kind):
    """Few distinct values, zeros of both signs among them."""
    if kind != "f":
        return w.pick(value, f"{value} % 3")
    return w.pick(value, f"np.rint({value})", f"np.rint({value} * 0.01)")


def _selection(w, best, value, position):
    """`position` is a variable and the value that it gets when `value` wins."""
    if w.chance(0.35):
        operands = [best, value][:: w.pick(1, 1, -1)]
        w.line(f"{best} = {w.pick(*_EXTREMES)}({', '.join(operands)})")
        return
    value = w.named("v", value) if w.chance(0.5) else value
    test = w.pick("{v} > {b}", "{v} < {b}", "{v} >= {b}", "{b} >= {v}", "not {v} <= {b}", "{v} > {b} or {b} != {b}")
    with w.block(f"if {test.format(v=value, b=best)}:"):
        won = f"{value}{' + 1' * w.chance(w.mischief)}"
        where = f"{position[1]}{f' + {position[0]}' * w.chance(w.mischief)}"
        if w.chance(0.3):
            w.line(f"{best}, {position[0]} = {won}, {where}")
        else:
            w.line(f"{best} = {won}")
            w.line(f"{position[0]} = {where}")
        w.spoil()


def search(w):
    """The best of everything, or of each row, and where it is."""
    kind, (rows, length) = kind_of(w), w.new_sizes("some", w.pick("wide", "long"))
    dtype, best, where = w.dtype(kind), w.name("best"), w.name("where")
    with ExitStack() as stack:
        row = [*stack.enter_context(w.nest(rows))] if w.chance(0.5) else []
        source = w.array([rows, length][-1 - len(row) :], dtype)
        w.line(f"{best} = {w.pick(source[[*row, 0]], f'np.{dtype}(0)')}")
        w.line(f"{where} = 0")
        with w.loop(length, varied=0.15) as j, ExitStack() as inner:
            sometimes(w, inner)
            if w.chance(0.25):
                with w.block(f"if {source[[*row, j]]} {w.pick('>', '<=')} {source[[*row, where]]}:"):
                    w.line(f"{where} = {j}{' + 1' * w.chance(w.mischief)}")
            else:
                _selection(w, best, _tied(w, source[[*row, j]], kind), (where, j))
            if w.chance(0.2):
                w.line(
                    f"{output(w, [*row, j], kind)[[*row, j]]} = {best if w.chance(w.mischief) else source[[*row, j]]}"
                )
            w.spoil()
        if row:
            w.line(f"{output(w, row, kind)[row]} = {best}")
            w.line(f"{w.array([rows], 'int64', 'result', written=True)[row]} = {where}")
        else:
            w.line(f"{output(w, [0], kind)[0]} = {best}")
            w.line(f"{w.array([w.size_of(1)], 'int64', 'result', written=True)[0]} = {where}")


def binned_extremes(w):
    (count,), (bins,) = w.new_sizes("long"), w.new_sizes("some")
    with w.nest(count) as (i,):
        out = output(w, [place := w.indirect([i], bins)], "f")
        operands = [out[place], _tied(w, operand(w, [i], "f"), "f")][:: w.pick(1, 1, 1, -1)]
        w.line(f"{out[place]} = {w.pick(*_EXTREMES)}({', '.join(operands)})")


def _walk(w, i, length, total, kind):
    """A loop that each iteration `i` leaves when it will."""
    limit, name = w.indirect([i], length), w.name("w")
    style = w.pick("while", "while", "stop", "start", "down", "break", "break")
    if style == "while":
        w.line(f"{name} = -1")
    header = {
        "while": f"while {name} + 1 < {limit}{f' and {total} < 3' * w.chance(0.4)}:",
        "stop": f"for {name} in range({limit}):",
        "start": f"for {name} in range({w.pick(limit, f'{i} % 5')}, {length}, {w.pick(1, 1, 2)}):",
        "down": f"for {name} in range({limit}, -1, -1):",
        "break": f"for {name} in range({length}):",
    }
    with w.block(header[style], trips=length.value):
        w.line(f"{name} += 1") if style == "while" else None
        w.scope.ints.append(at := Int(name, 0, length.value - 1, length))
        for _ in range(w.pick(1, 1, 2) if style == "break" else w.pick(0, 0, 1)):
            with w.block(f"if {w.pick(f'{at} >= {limit}', f'{operand(w, [i, at], kind)} > 1', w.condition())}:"):
                w.line(f"{total} += 1") if w.chance(0.3) else None
                w.line(w.pick("break", "break", "continue"))
        w.update(total, w.dtype(kind), operand(w, w.pick([at], [i, at]), kind))
        if w.chance(0.2):
            w.line(f"{output(w, [i, at], kind)[i, at]} = {total}")
        if w.chance(0.15) and w.scope.loops < 3:
            _walk(w, i, w.new_sizes("tiny")[0], total, kind)
        w.spoil()


def parting(w):
    kind, (count, length) = kind_of(w), w.new_sizes("wide", "some")
    with w.nest(count) as (i,), ExitStack() as stack:
        sometimes(w, stack)
        total = w.named("total", operand(w, [i], kind))
        _walk(w, i, length, total, kind)
        out = output(w, [i], kind)
        w.update(out[i], out.dtype, total, overwrite=0.7)


def scratch_row(w):
    """Each iteration works in an array of its own."""
    kind, (count, steps, width) = kind_of(w), w.new_sizes("wide", "tiny", w.pick("tiny", "some"))
    with w.nest(count) as (i,):
        size = f"{width} + 1" + f" + {i} % 2" * w.chance(w.mischief)
        row = w.named("row", f"np.{w.pick('zeros', 'ones')}({size}, np.{w.dtype(kind)})")
        with w.nest(steps, width, shuffle=0) as (t, j), ExitStack() as stack:
            if w.chance(0.4):
                stack.enter_context(w.block(f"if {operand(w, [i, j], kind)} > 0:"))
            place = w.pick(f"{j} + 1", f"{j} + 1", w.index_array([i, j], width)[i, j])
            w.line(f"{row}[{place}] += {row}[{j}] * {operand(w, w.pick([i, t], [j]), kind)}")
        out = output(w, [i], kind)
        w.update(out[i], out.dtype, f"{row}[{width}] + {row}[{w.indirect([i], width)}]", overwrite=0.7)


def assign_and_add(w):
    """Works something out for each item, then updates what items share."""
    kind, (count, options) = kind_of(w), w.new_sizes("long", "some")
    total = w.name("s")
    w.prologue.append(f"{total} = np.{w.dtype(kind)}(0)")
    w.results.append(total)
    with w.nest(count) as (i,), ExitStack() as stack:
        if w.chance(0.4):
            stack.enter_context(w.block(f"if {operand(w, [i], 'f')} {w.pick('>', '<')} {w.pick(0, 1)}:"))
        value = w.named("v", decorated(w, f"{operand(w, [i], kind)} * {operand(w, [i], kind)}", kind))
        place = w.indirect([i], options)
        if w.chance(0.5):
            best, where = w.named("best", value), w.named("where", "0")
            with w.loop(options) as k:
                _selection(w, best, f"{operand(w, [i, k], kind)} - {operand(w, [k], kind)}", (where, k))
            place, value = Int(where, 0, options.value - 1, options), best
        if w.chance(0.3):
            kept = output(w, [i], kind)
            w.line(f"{kept[i]} = {value}")
            value = kept[i]
        for _ in range(w.pick(1, 1, 2)):
            w.spoil()
            with ExitStack() as inner:
                sometimes(w, inner)
                out = output(w, [place], kind)
                w.update(w.pick(out[place], out[place], total), out.dtype, decorated(w, value, kind))
                if w.chance(w.mischief) and "[" not in value:
                    w.line(f"{value} = {w.pick(out[place], operand(w, [i], kind))}")


def clamped(w):
    """A filter whose window stops at the edges."""
    kind, (width, window) = kind_of(w), w.new_sizes("wide", "tiny")
    with w.nest(width) as (x,):
        total, source = w.named("total", operand(w, [x], kind)), w.array([width], w.dtype(kind))
        with w.loop(window, varied=0.1) as s:
            at = f"{x * w.small_int(1, 1, 2)} {w.pick('+', '-')} {s} - {w.small_int(0, 1, 2, 40)}"
            place = w.pick(f"min(max({at}, 0), {width} - 1)", f"max(0, min({width} - 1, {at}))")
            w.line(f"{total} += {source[place]}")
        out = output(w, [x], kind)
        w.update(out[x], out.dtype, total, overwrite=0.7)


def neighbourhood(w):
    """A short loop whose bounds move together."""
    kind, (count, cells) = kind_of(w), w.new_sizes("wide", "wide")
    with w.nest(count) as (i,):
        centre, name = w.named("c", f"int({w.pick(i, w.indirect([i], cells))})"), w.name("i")
        head = f"for {name} in range({centre} - {w.pick(0, 1)}, {centre} + {w.pick(1, 2)}):"
        with w.block(head, trips=3), w.block(f"if 0 <= {name} < {cells}:"):
            at = Int(name, 0, cells.value - 1, cells)
            out = output(w, [place := w.pick(at, i)], kind)
            w.update(out[place], out.dtype, operand(w, [at], kind))


LANE_IDIOMS = (*(search, parting, assign_and_add) * 2, binned_extremes, scratch_row, clamped, neighbourhood)
