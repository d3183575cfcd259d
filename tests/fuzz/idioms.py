"""The shapes of program that the scheduler is built for, with random details.

Left to itself, a grammar seldom writes a nest that may be tiled or threaded by ownership. These do, and the
writer's `mischief` turns some of them into near misses, for which the same transformation would be wrong.
"""

from contextlib import ExitStack

from tests.fuzz.draft import Int, as_int


def kind_of(w):
    return "f" if w.plain else w.pick("f", "f", "f", "i")


def output(w, indices, kind, fresh=0.4):
    array = w.array(w.sizes_for(indices), w.dtype(kind), "result" if w.chance(fresh) else "argument")
    array.written = True
    return array


def operand(w, indices, kind, transposed=0.25):
    """An element of a new input or, out of mischief, of something that is written."""
    written = [array for array in w.arrays if array.written and array.kind == kind and not array.below]
    if written and w.chance(w.mischief):
        array = w.pick(*written)
        return array[[w.index_into(size) for size in array.sizes]]
    indices = w.shuffled(indices) if w.chance(transposed) else indices
    return w.array(w.sizes_for(indices), w.dtype(kind))[indices]


def decorated(w, value, kind):
    if w.plain or not w.chance(0.3):
        return value
    parts = [value]
    return w.combine(kind, lambda: f"({parts.pop()})" if parts else w.value(kind, 0))


def sometimes(w, stack):
    """Perhaps puts the rest of the block under a condition."""
    if w.chance(0.15) and not w.plain:
        stack.enter_context(w.block(f"if {w.condition()}:"))


def row_scatter(w):
    edges, width = w.new_sizes(w.pick("wide", "long"), "wide")
    kind, (rows,) = kind_of(w), w.new_sizes("wide")
    with ExitStack() as stack:
        if w.chance(0.7):
            (e,) = stack.enter_context(w.nest(edges))
            sometimes(w, stack)
            row = w.indirect([e], rows)
            source = w.indirect([e], w.new_sizes("some")[0]) if w.chance(0.3) else e
            if w.chance(0.2):
                whole = Int(":", 0, width.value - 1, width)
                out = output(w, [row, whole], kind)
                return w.line(f"{out[row, whole]} += {w.array([source.size, width], out.dtype)[source, whole]}")
            (f,) = stack.enter_context(w.nest(width))
        else:
            source, f = stack.enter_context(w.nest(edges, width))
            row = w.indirect([source, f] if w.chance(0.3) else [source], rows)
        place = [f, row] if w.chance(0.15) else [row, f]
        out = output(w, place, kind)
        value = operand(w, [source, f], kind, 0.1) + (f" * {operand(w, [source], kind)}" if w.chance(0.3) else "")
        return w.update(out[place], out.dtype, decorated(w, value, kind))


def scalar_scatter(w):
    kind, (count,), (bins,) = w.pick(kind_of(w), "i"), w.new_sizes("long"), w.new_sizes(w.pick("some", "wide"))
    with w.nest(count) as (i,), ExitStack() as stack:
        sometimes(w, stack)
        place = [w.indirect([i], bins) for _ in range(w.pick(1, 1, 1, 2))]
        out = output(w, place, kind)
        value = decorated(w, operand(w, [i], kind), kind)
        match w.pick("update", "update", "update", "count", "count", "argmax", "two outputs", "both ends", "mark"):
            case "mark":
                w.line(f"{output(w, place, 'b')[place]} {w.pick('=', '|=')} {w.pick('True', f'({value}) > 0')}")
            case "count":
                w.line(f"{out[place]} += 1")
                if w.chance(0.2):  # a rank within the bin, which private copies would get wrong
                    w.line(f"{output(w, [i], kind)[i]} = {out[place]}")
            case "argmax":
                with w.block(f"if {value} > {out[place]}:"):
                    w.line(f"{out[place]} = {value}")
                    w.line(f"{w.array(out.sizes, 'int64', 'result', written=True)[place]} = {i}")
            case "two outputs":
                w.update(out[place], out.dtype, value)
                other = place if w.chance(0.6) else [w.indirect([i], bins)]
                w.line(f"{output(w, other, 'i')[other]} += 1")
            case "both ends":
                w.update(out[place], out.dtype, value)
                w.update(out[[w.indirect([i], bins) for _ in place]], out.dtype, value)
            case _:
                w.update(out[place], out.dtype, value, overwrite=0.2)


def deposit(w):
    """Each particle adds to the cells around it."""
    particles, cells, reach = w.new_sizes("long", "some", "tiny")
    with w.nest(particles) as (p,):
        rank = w.pick(1, 2)
        position = w.array([particles, w.size_of(rank)], w.pick("float32", "float64", "int32"), below=cells)
        corner = [Int(w.named("j", f"int({position[p, axis]})"), 0, cells.value) for axis in range(rank)]
        with w.nest(*[reach] * rank) as offsets:
            place = [start + offset for start, offset in zip(corner, offsets, strict=True)]
            out = output(w, place, "f")
            share = f"({position[p, 0]} - {corner[0]} if {offsets[0]} else 0.5)"
            w.update(out[place], out.dtype, f"{operand(w, [p], 'f')} * {share}")


def reduce_into(w, out, place, sizes, product):
    """`out[place]` gathers `product(indices)` over the nest of `sizes`, in one of the usual spellings."""
    kind = out.kind
    style = w.pick("in place", "initialised", "scalar", "scalar")
    target = out[place]
    if style == "initialised":
        w.line(f"{target} = {w.pick('0', operand(w, place[-1:], kind))}")
    if style == "scalar":
        target = w.named("total", w.pick("0.0" if kind == "f" else "0", f"np.{out.dtype}(0)", out[place]))
    with w.nest(*sizes) as indices, ExitStack() as stack:
        sometimes(w, stack)
        w.update(target, out.dtype, product(*indices), overwrite=0.02)
    if style == "scalar":
        w.update(out[place], out.dtype, decorated(w, target, kind), overwrite=0.6)


def matmul(w):
    kind, (rows, columns, depth) = kind_of(w), w.new_sizes("some", "wide", "some")

    def product(i, j, k):
        return f"{operand(w, [i, k], kind)} * {operand(w, [k, j], kind, transposed=0.8)}"

    if depth.value > 8:  # over gathered rows, as for the weights of a sparse convolution
        with w.nest(depth, rows, columns, shuffle=0.3) as (k, i, j):
            out, row = output(w, [i, j], kind), w.indirect([k], w.size_of(5))
            w.update(out[i, j], out.dtype, f"{operand(w, [row, i], kind)} * {operand(w, [k, j], kind)}", overwrite=0.1)
    elif w.chance(0.5):
        with w.nest(rows, columns, depth) as (i, j, k):
            out = output(w, [i, j], kind)
            w.update(out[i, j], out.dtype, product(i, j, k), overwrite=0.02)
    else:
        with w.nest(rows, columns) as (i, j):
            reduce_into(w, output(w, [i, j], kind), [i, j], [depth], lambda k: product(i, j, k))


def reduction(w):
    kind, (kept, summed) = kind_of(w), w.new_sizes(w.pick("tiny", "wide"), w.pick("wide", "long"))
    if w.chance(0.3):
        name = w.name("s")
        w.prologue.append(f"{name} = np.{w.dtype(kind)}(0)")
        w.results.append(name)
        with w.nest(*w.pick([summed], [kept, summed])) as indices:
            w.update(name, w.dtype(kind), decorated(w, operand(w, indices, kind), kind))
    else:
        with w.nest(kept) as (i,):
            reduce_into(w, output(w, [i], kind), [i], [summed], lambda k: operand(w, [i, k], kind, 0.6))


def convolution(w):
    kind = kind_of(w)
    filters, height, width, channels, window = w.new_sizes("some", "tiny", "wide", "tiny", "tiny")
    stride, last = w.small_int(1, 1, 1, 2), w.chance(0.4)
    if last:
        filters, width = width, filters

    def product(k, y, x, c, r):
        pixel = [y, x * stride + r]
        image = operand(w, [*pixel, c] if last else [c, *pixel], kind, 0)
        return f"{image} * {operand(w, [k, c, r], kind, 0.5)}"

    if w.chance(0.6):
        with w.nest(filters, height, width, channels, window, shuffle=0.4) as (k, y, x, c, r):
            place = [y, x, k] if last else [k, y, x]
            out = output(w, place, kind)
            w.update(out[place], out.dtype, product(k, y, x, c, r), overwrite=0.02)
    else:
        with w.nest(filters, height, width) as (k, y, x):
            place = [y, x, k] if last else [k, y, x]
            reduce_into(w, output(w, place, kind), place, [channels, window], lambda c, r: product(k, y, x, c, r))


def col2im(w):
    kind, sizes = kind_of(w), w.new_sizes("tiny", "tiny", "tiny", "some", "wide")
    with w.nest(*sizes, shuffle=0.3) as (c, r, s, y, x):
        place = [c, y * w.small_int(1, 2) + r, x * w.small_int(0, 1, 1, 1, 2, 3) + s]
        if w.chance(0.2):
            place = [c, place[1] * w.small_int(place[2].high + 1, place[2].high) + place[2]]
        out = output(w, place, kind, fresh=0.6)
        w.update(out[place], out.dtype, operand(w, [c, r, s, y, x], kind, 0.1))


def sparse_convolution(w):
    kind, (sites, filters, window, channels) = kind_of(w), w.new_sizes("wide", "wide", "tiny", "tiny")
    (height,) = w.new_sizes("some")
    with w.nest(sites, filters, window, shuffle=0.2) as (site, k, r):
        coordinate = w.array([sites], w.pick("int32", "int64"), below=height)[site]
        h = Int(w.named("h", f"{coordinate} + {window} // 2 - {r}"), 0, height.value - 1, height)
        border = w.pick(f"{h} < {height}", f"0 <= {h} <= {height}") if w.chance(w.mischief) else f"0 <= {h} < {height}"
        with w.block(f"if {border}:"):

            def product(c):
                return f"{operand(w, [site, c], kind)} * {operand(w, [k, r, c], kind)}"

            reduce_into(w, output(w, [h, k], kind), [h, k], [channels], product)


def csr(w):
    """Rows of uneven length: a sparse product, or a rulebook convolution."""
    kind, (entries, width, depth) = kind_of(w), w.new_sizes("wide", "wide", "tiny")
    rows, sites = w.new_sizes("some", "some")
    starts = w.array([w.size_of(rows.value + 1)], w.pick("int32", "int64"), total=entries)
    with w.nest(rows) as (o,), w.block(f"for {(name := w.name('e'))} in range({starts[o]}, {starts[o + 1]}):", 5):
        w.scope.ints.append(p := Int(name, 0, entries.value - 1, entries))
        source = w.indirect([p], sites)
        row = w.indirect([p], sites) if w.chance(0.6) else o
        if w.chance(0.25):
            out = output(w, [row], kind)
            return w.update(out[row], out.dtype, f"{operand(w, [p], kind)} * {operand(w, [source], kind)}")
        with w.nest(width, depth, shuffle=0.3) as (k, c):
            out = output(w, [row, k], kind)
            return w.update(out[row, k], out.dtype, f"{operand(w, [source, c], kind)} * {operand(w, [o, c, k], kind)}")


def gather(w):
    kind, (count, width, rows) = kind_of(w), w.new_sizes("wide", "wide", "tiny")
    with w.nest(count, width, shuffle=0.2) as (i, f):
        row = w.indirect([i, f] if w.chance(0.2) else [i], w.size_of(rows.value * 3))
        out = output(w, [i, f], kind, fresh=0.7)
        w.update(out[i, f], out.dtype, decorated(w, operand(w, [row, f], kind), kind), overwrite=0.8)


def scan(w):
    """A recurrence along one axis, or along a diagonal, which forbids more."""
    kind, (steps, width) = kind_of(w), w.new_sizes(w.pick("some", "wide"), "wide")
    lag, skew = w.small_int(1, 1, 1, 2, 4, 9), w.pick(0, 0, 0, 1, 2)
    order = w.pick(1, 1, -1)
    sizes = [steps, w.size_of(width.value + 2) if skew else width][::order]
    out = w.array(sizes, w.dtype(kind), w.pick("result", "argument"), written=True)

    def step(t, i):
        here, there = (i + 1, i + 2 * (skew - 1)) if skew else (i, i)
        previous = out[[t - lag, there][::order]]
        w.line(f"{out[[t, here][::order]]} = {previous} {w.pick('+', '-')} {operand(w, [t, i][::order], kind, 0.1)}")
        w.spoil()

    if w.chance(0.6):
        with w.nest(width) as (i,):
            if w.chance(0.7):
                w.line(f"{out[[0, i][::order]]} = {operand(w, [i], kind)}")
            with w.loop(steps, start=lag.low, varied=w.mischief) as t:
                step(t, i)
    else:
        with w.loop(steps, start=lag.low, varied=w.mischief) as t, w.nest(width) as (i,):
            step(t, i)


def stencil(w):
    """Reads its neighbours, under conditions that keep it off the borders."""
    kind, sizes = kind_of(w), w.new_sizes(*w.pick(["long"], ["some", "wide"], ["tiny", "some", "wide"]))
    with w.nest(*sizes, shuffle=0.2) as place:
        out = output(w, place, kind, fresh=0.6)
        source = out if w.chance(w.mischief) else w.array(sizes, w.dtype(kind))
        margin = w.small_int(0, 1, 1, 2, 5)
        moved = place[-w.pick(1, 2) :]
        spellings = ["{m} <= {i} < {n} - {m}", "{i} - {m} >= 0 and {i} + {m} <= {n} - 1", "{m} < {i} + 1 <= {n} - {m}"]
        inside = " and ".join(w.pick(*spellings).format(i=i, m=margin, n=i.size) for i in moved)
        fixed = place[: -len(moved)]
        value = f"{source[[*fixed, *(i - margin for i in moved)]]} + {source[[*fixed, *(i + margin for i in moved)]]}"
        match w.pick("if", "if else", "if else", "expression", "continue"):
            case "expression":
                w.line(f"{out[place]} = {value} if {inside} else {w.pick('0', source[place])}")
            case "continue":
                with w.block(f"if not ({inside}):"):
                    w.line("continue")
                w.update(out[place], out.dtype, value, overwrite=0.7)
            case style:
                with w.block(f"if {inside}:"):
                    w.update(out[place], out.dtype, value, overwrite=0.8)
                if style == "if else":
                    with w.block("else:"):
                        w.line(f"{out[place]} = {w.pick('0', '1', source[place])}")


def elementwise(w):
    """Fills a fresh output: all of it, or nearly."""
    kind, sizes = kind_of(w), w.new_sizes(*w.pick(["long"], ["some", "wide"], ["tiny", "some", "wide"]))
    with w.nest(*sizes, shuffle=0.3) as indices, ExitStack() as stack:
        place = list(indices)
        match w.pick(*["all"] * 5, "spaced", "shifted", "one plane", "diagonal"):
            case "spaced":
                place[-1] = place[-1] * 2
            case "shifted":
                place[0] = place[0] + 1
            case "one plane":
                place.insert(0, as_int(1))
            case "diagonal" if sizes[0].value < 70:
                place.insert(0, place[0])
        empty = w.chance(0.3)
        out = w.empty_result(w.sizes_for(place), w.dtype(kind)) if empty else output(w, place, kind, fresh=0.8)
        sometimes(w, stack)
        value = decorated(w, decorated(w, operand(w, indices, kind), kind), kind)
        w.line(f"{out[place]} = {value}") if empty else w.update(out[place], out.dtype, value, overwrite=0.8)


def compaction(w):
    """The place to write is a count that is carried along."""
    kind, (count,) = kind_of(w), w.new_sizes("long")
    kept = w.named("kept", "0")
    with w.nest(count) as (i,), w.block(f"if {w.condition()}:"):
        w.line(f"{output(w, [i], kind)[kept]} = {operand(w, [i], kind)}")
        w.line(f"{kept} += 1")


IDIOMS = (
    *(row_scatter, scalar_scatter, matmul, convolution, stencil, elementwise, scan) * 2,
    *(deposit, reduction, col2im, sparse_convolution, csr, gather),
)
SENSITIVE_IDIOMS = (compaction,)  # not for fastmath
