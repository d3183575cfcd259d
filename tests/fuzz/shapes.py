"""Programs that are not one plain nest: keywords that build arrays, NumPy's sums, and deep, wide or skewed nests."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

from tests.fuzz.draft import APART, REPEATING, Int, as_int
from tests.fuzz.idioms import decorated, kind_of, operand, output


@contextmanager
def _lambda_over(w, sizes):
    outer, indices = w.scope, [Int(w.name("i"), 0, size.value - 1, size) for size in sizes]
    w.scope = replace(outer, ints=[*outer.ints, *indices])
    yield indices
    w.scope = outer


def _built(w, sizes, dtype, keyword, *lambdas):
    """Each of `lambdas` is its parameters and its value."""
    typed = w.chance(0.5) or not all(size.value for size in sizes)
    functions = [
        f"lambda {', '.join(map(str, names))}: {value if typed else f'np.{dtype}({value})'}" for names, value in lambdas
    ]
    out = w.array(sizes, dtype, "result", written=True)
    w.line(f"{out.name} = {keyword}({out.shape}, {', '.join(functions)}{f', np.{dtype}' * typed})")


def computed(w):
    kind, sizes = kind_of(w), w.new_sizes(*w.pick(["long"], ["some", "wide"], ["tiny", "some", "wide"]))
    with _lambda_over(w, sizes) as indices:
        element = indices, decorated(w, w.pick(operand(w, indices, kind), w.value(kind)), kind)
    _built(w, sizes, w.dtype(kind), "compute", element)


def scanned(w):
    kind, sizes = kind_of(w), w.new_sizes(*w.pick(["long"], ["some", "wide"], ["wide", "some"]))
    with _lambda_over(w, sizes[1:]) as at:
        first = at, operand(w, at, kind)
    with _lambda_over(w, sizes) as indices:
        before = [Int(f"-1 - {index}", 0, 0) if w.chance(0.1) else index for index in indices[1:]]
        previous = f"previous[{before[0]}]" if before else "previous"
        step = ["previous", *indices], decorated(w, f"{previous} {w.pick('+', '-')} {operand(w, indices, kind)}", kind)
    _built(w, sizes, w.dtype(kind), "scan", first, step)


def numpy_sum(w):
    """Lengths on both sides of where the order of adding changes."""
    rows, length = w.new_sizes(w.pick("tiny", "some"), w.pick("some", "wide", "long"))
    dtype = w.dtype("f")
    match w.pick("rows", "rows", "axis", "axis", "whole"):
        case "rows":
            with w.nest(rows) as (i,):
                out = output(w, [i], "f")
                w.update(out[i], out.dtype, w.reduced(lambda: w.array([rows, length], dtype)[i]), overwrite=0.6)
        case "axis":
            function = w.pick("sum", "sum", "mean", "var", "std", "linalg.norm")
            source, axis = w.array(w.shuffled([rows, length]), dtype), w.pick(0, 1, None)
            w.results.append(w.named("total", f"np.{function}({source.name}, axis={axis})"))
        case _:
            length = w.size_of(w.pick(32768, 33001)) if w.chance(0.15) else length
            w.results.append(w.named("total", w.reduced(lambda: w.array([length], dtype).name)))


def deep_nest(w):
    kind, depth = kind_of(w), w.pick(6, 8, 10, 11, 12, 14)
    values = w.shuffled([*(w.pick(2, 2, 3) for _ in range(5)), *[1] * (depth - 5)])
    sizes = [*map(w.size_of, values[:-1]), w.size_of(w.pick(1, 4, 9))]
    with w.nest(*sizes, shuffle=0.2) as indices:
        kept = [index for index in indices if w.chance(0.7)] or indices[:1]
        place = w.pick(indices, kept, [sum(kept, as_int(0))], [sum(kept, as_int(0)), indices[-1]])
        out = output(w, place, kind)
        w.update(out[place], out.dtype, operand(w, w.pick(indices, kept), kind, 0.1))


def many_arrays(w):
    """More than a guard tests for overlap pair by pair."""
    kind, sizes = kind_of(w), w.new_sizes("wide")
    with w.nest(*sizes) as place:
        for _ in range(6):
            out = output(w, place, kind, fresh=0.1)
            w.update(out[place], out.dtype, operand(w, place, kind), overwrite=0.5)


def wavefront(w):
    """Sweeps an array in place, each way along each axis, and asks for its loops in the other order."""
    kind, sizes = kind_of(w), [w.size_of(w.pick(4, 5, 9)) for _ in range(2)]
    grid, names = w.array(sizes, w.dtype(kind), written=True), [w.name("i") for _ in sizes]
    with ExitStack() as loops:
        for name, size in zip(names, sizes, strict=True):
            step = w.number(1) if w.chance(0.2) else 1
            bounds = w.pick(f"1, {size} - 1, {step}", f"{size} - 2, 0, -{step}")
            loops.enter_context(w.block(f"for {name} in range({bounds}):", trips=size.value))
        neighbour = ", ".join(f"{name} {w.pick('+', '-')} {int(w.chance(0.9))}" for name in names)
        w.line(f"{grid.name}[{', '.join(names)}] = {grid.name}[{neighbour}]")
    w.steps.append(("reorder", tuple(reversed(names))))


def swapped_buffers(w):
    """Array variables that stand for one argument and then another, or for a view of it, and are returned."""
    kind, sizes = kind_of(w), w.new_sizes(*w.pick(["some", "wide"], ["wide", "tiny"], ["tiny", "some", "some"]))
    dtype, layout = w.dtype(kind), w.pick("columns", "columns", "planes")
    arguments = [w.array(sizes, dtype, written=True) for _ in range(2)]
    for array in arguments:
        array.layout = layout if w.chance(0.8) else w.pick(*APART, *REPEATING)
    old, new = arguments
    if w.chance(0.5):
        old, new = (replace(array, name=w.name("buffer"), origin="local") for array in arguments)
        for buffer, array in zip((old, new), arguments, strict=True):
            w.line(f"{buffer.name} = {array.name}{w.pick('', '', '[::-1]', '[:, ::-1]', '.copy()')}")
    with w.loop(w.size_of(w.pick(1, 2, 3))):
        with w.nest(*sizes) as place:
            w.update(new[place], dtype, decorated(w, old[place], kind), overwrite=0.5)
        w.line(f"{old.name}, {new.name} = {new.name}, {old.name}")
    w.results.append(old.name + w.pick("", "", ".T", "[1:]", "[..., None]"))


SHAPES = (computed, scanned, numpy_sum, numpy_sum, deep_nest, many_arrays, wavefront, swapped_buffers)
