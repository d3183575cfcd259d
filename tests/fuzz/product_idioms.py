"""Products of picked rows, as in a sparse convolution and its gradients, and near misses of them."""

from contextlib import ExitStack

from tests.fuzz.draft import Int
from tests.fuzz.idioms import kind_of, operand, output, reduce_into, sometimes


def _pair(w, stack, pairs):
    """Opens the loop over pairs, perhaps segment by segment. Gives its variable, and the segment's."""
    if w.chance(0.5):
        return stack.enter_context(w.nest(pairs))[0], []
    segments = w.size_of(w.pick(1, 2, 3))
    starts = w.array([w.size_of(segments.value + 1)], w.pick("int32", "int64"), total=pairs)
    (t,) = stack.enter_context(w.nest(segments))
    stack.enter_context(w.block(f"for {(name := w.name('e'))} in range({starts[t]}, {starts[t + 1]}):"))
    w.scope.ints.append(p := Int(name, 0, pairs.value - 1, pairs))
    return p, [t]


def scattered_product(w):
    """With few rows, neighbours often share one."""
    kind, pairs, rows = kind_of(w), w.size_of(w.pick(7, 13, 26, 40)), w.size_of(w.pick(4, 30, 90, 200))
    filters, channels = w.size_of(w.pick(3, 8, 17, 37)), w.size_of(w.pick(1, 2, 6, 6, 7))
    with ExitStack() as stack:
        p, tap = _pair(w, stack, pairs)
        sometimes(w, stack)
        keys = [w.indirect([p], rows), *([w.indirect([p], w.size_of(2))] if w.chance(0.2) else [])]
        source = w.indirect([p], w.size_of(9)) if w.chance(0.8) else p
        (k,) = stack.enter_context(w.nest(filters))
        place = [*keys, k + w.indirect([p], w.size_of(3)) if w.chance(0.1) else k]

        def product(c):
            return f"{operand(w, [source, c], kind, 0.05)} * {operand(w, [*tap, c, k], kind, 0.4)}"

        out = output(w, place, kind)
        if w.chance(0.3):
            return reduce_into(w, out, place, [channels], product)
        (c,) = stack.enter_context(w.nest(channels))
        w.update(out[place], out.dtype, product(c), overwrite=0.02)


def gathered_outer_products(w):
    kind, pairs = kind_of(w), w.size_of(w.pick(2, 5, 8))
    sizes = w.size_of(w.pick(1, 4, 7, 8, 11, 16)), w.size_of(w.pick(3, 8, 19))
    with ExitStack() as stack:
        p, tap = _pair(w, stack, pairs)
        k, c = stack.enter_context(w.nest(*sizes))
        left, right = (w.indirect([p], w.size_of(9)) if w.chance(0.85) else p for _ in range(2))
        out = output(w, place := w.pick([*tap, k, c], [k, *tap, c]), kind)
        product = f"{operand(w, [left, k], kind, 0.05)} * {operand(w, [right, c], kind, 0.05)}"
        w.update(out[place], out.dtype, product, overwrite=0.02)


PRODUCT_IDIOMS = (scattered_product, gathered_outer_products)
