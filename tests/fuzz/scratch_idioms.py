"""Scratch arrays, rebinding, slices in a time loop, offsets and strides: each with its near misses."""

from tests.fuzz.idioms import kind_of, operand, output


def missed(w):
    return w.chance(0.15 + w.mischief)


def scratch_above(w):
    """One row that every iteration writes and then reads."""
    kind, (rows, width) = kind_of(w), w.new_sizes("wide", "some")
    dtype, row = w.dtype(kind), w.name("row")
    w.line(f"{row} = np.{w.pick('zeros', 'ones')}({width} + {w.pick(0, 0, 2)}, np.{dtype})")
    with w.loop(rows) as i:
        match w.pick("sometimes", "ahead", "no start", "break") if missed(w) else w.pick("all", "refill", "scan"):
            case "refill":
                w.line(f"{row}[:] = 0")
                with w.loop(width) as j:
                    w.update(f"{row}[{w.indirect([i, j], width)}]", dtype, operand(w, [i, j], kind))
            case "scan" | "no start" as style:
                w.line(f"{row}[0] {'=' if style == 'scan' else '+='} {operand(w, [i], kind)}")
                with w.loop(width, start=1) as j:
                    w.line(f"{row}[{j}] = {row}[{j} - 1] + {operand(w, [i, j], kind)}")
            case "sometimes":
                with w.loop(width) as j, w.block(f"if {w.condition()}:"):
                    w.line(f"{row}[{j}] = {operand(w, [i, j], kind)}")
            case style:
                with w.loop(width, varied=0.2) as j:
                    stale = f" + {row}[{width} - 1 - {j}]" * (style == "ahead")
                    w.line(f"{row}[{j}] = {operand(w, [i, j], kind)}{stale}")
                    if style == "break":
                        with w.block(f"if {w.condition()}:"):
                            w.line("break")
        with w.loop(width) as j:
            w.line(f"{output(w, [i, j], kind)[i, j]} = {row}[{w.pick(j, f'{width} - 1 - {j}')}]")
    if missed(w):
        w.results.append(w.name("kept"))
        w.prologue.append(f"{w.results[-1]} = np.{dtype}(0)")
        w.line(f"{w.results[-1]} = {row}.sum().astype(np.{dtype})")


def swapped_rows(w):
    """Two rows that change places, and belong to one iteration or nearly."""
    kind, (rows, steps, width) = kind_of(w), w.new_sizes("some", "tiny", "some")
    dtype, old, new = w.dtype(kind), w.name("row"), w.name("row")
    source, out = w.array([rows, width], dtype), w.array([rows, width], dtype, written=True)
    miss = w.pick("above", "output", "last output", "one row") if missed(w) else ""
    make = f"{old}, {new} = np.ones({width}, np.{dtype}), np.zeros({width}, np.{dtype})"
    if miss == "above":
        w.line(make)
    with w.loop(rows) as i:
        if miss != "above":
            w.line(make)
        if other := {"output": out[0], "last output": out[f"max({i} - 1, 0)"], "one row": new}.get(miss):
            with w.block(f"if {i} % 2:"):
                w.line(f"{old} = {other}")
        with w.loop(steps):
            with w.loop(width, start=1) as j:
                w.line(f"{new}[{j}] = {old}[{j} - 1] + {w.pick(source[i, j], f'{new}[{j} - 1]')}")
            w.line(f"{old}, {new} = {new}, {old}")
        w.line(f"{out[i]} = {old}")


def sorted_rows(w):
    kind, (rows, width) = kind_of(w), w.new_sizes("some", "some")
    source = w.array([rows, width], w.dtype(kind), written=True)
    with w.loop(rows) as i:
        row = source[f"max({i} - 1, 0)"] if missed(w) else source[i]
        order = w.array([rows, width], "int64", "result", written=True)
        w.line(f"{order[i]} = np.argsort({row}, kind='stable')")
        if w.chance(0.5):
            w.line(f"{source[i]}.sort(kind='stable')")


def slices_in_time(w):
    dtype, (steps, length) = w.dtype(kind_of(w)), w.new_sizes("tiny", "wide")
    a, b = (w.array([length], dtype, written=True).name for _ in range(2))
    with w.loop(steps):
        read, last = (w.pick(a, b), w.pick("2:", "2:3", "1:")) if missed(w) else (a, "2:")
        w.line(f"{b}[1:-1] = {a}[:-2] + {read}[1:-1] - {a}[{last}]")
        w.line(w.pick(f"{a}[:] = {b}", f"{a}[1:-1] = {b}[:-2] - {b}[1:-1] + {b}[2:]"))


def loaded_offset(w):
    kind, (count, starts, room) = kind_of(w), w.new_sizes("long", "tiny", "some")
    offsets = w.array([starts], w.pick("int64", "int32", "int32"), below=room)
    stride = w.pick(1, 1, 2)
    out = w.array([w.size_of(stride * count.value + room.value)], w.dtype(kind), written=True)
    with w.loop(count) as i:
        miss = w.pick("varies", "written", "another") if missed(w) else ""
        at = f"{offsets[f'{i} % {starts}' if miss == 'varies' else 0]} + {i * stride}"
        value = out[f"{offsets[f'{starts} - 1']} + {i}"] if miss == "another" else operand(w, [i], kind)
        target = out[w.named("j", at) if w.chance(0.3) else at]
        if w.chance(0.3):
            with w.block(f"if {w.condition()}:"):
                w.update(target, out.dtype, value, overwrite=0.5)
        else:
            w.update(target, out.dtype, value, overwrite=0.5)
        if miss == "written":
            w.line(f"{offsets[0]} = {i} % {room}")


def summed_stride(w):
    kind, (rows, left, right) = kind_of(w), w.new_sizes("some", "some", "tiny")
    margin = w.small_int(-1, -2) if missed(w) else w.small_int(0, 1, 3)
    stride = f"({left} + {right} + {margin})"
    out = w.array([w.size_of((rows.value + 1) * (left.value + right.value + 3))], w.dtype(kind), written=True)
    with w.loop(rows) as i:
        with w.loop(left) as j:
            w.update(out[f"{i} * {stride} + {j}"], out.dtype, operand(w, [i, j], kind), overwrite=0.6)
        if w.chance(0.6):
            with w.loop(right) as j:
                w.update(out[f"{i} * {stride} + {left} + {j}"], out.dtype, operand(w, [i, j], kind), overwrite=0.6)


SCRATCH_IDIOMS = (*(scratch_above,) * 2, swapped_rows, sorted_rows, slices_in_time, loaded_offset, summed_stride)
