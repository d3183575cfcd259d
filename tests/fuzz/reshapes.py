"""Chains of views, and of what is a view or a copy according to the strides."""

import re

import numpy as np

from tests.fuzz.picks import SLICES, index_array, mask


def _factors(w, count):
    shape = []
    for _ in range(w.pick(0, 1, 1, 1, 2)):
        shape.append(w.pick(*[d for d in range(1, count + 1) if count % d == 0] or [2]))
        count //= shape[-1]
    return w.shuffled([*shape, count])


def _rearranged(w, text, model):
    """`model` is an array of the shape that `text` has."""
    match w.pick("sliced", "sliced", "transposed", "row", "new axis"):
        case "sliced":
            cuts = [w.pick(":", ":", *SLICES) if extent > 1 else ":" for extent in model.shape]
            return f"{text}[{', '.join(cuts)}]", model[tuple(SLICES[cut] for cut in cuts)]
        case "transposed" if model.ndim > 1:
            return w.pick((f"{text}.T", model.T), (f"{text}.swapaxes(0, 1)", model.swapaxes(0, 1)))
        case "row" if model.ndim > 1 and len(model):
            return f"{text}[{w.any_index().atom} % {len(model)}]", model[0]
        case "new axis" if model.ndim < 3:
            return w.pick((f"{text}[:, None]", model[:, None]), (f"{text}[..., None]", model[..., None]))
    return text, model


def _reshaped(w, text, model):
    match w.pick(*["reshape"] * 6, "ravel", "ravel", "squeeze", "2d", "contiguous", "flatten"):
        case "ravel":
            return w.pick("{}.ravel()", "np.ravel({})").format(text), model.ravel()
        case "flatten":
            return f"{text}.flatten()", model.ravel()
        case "squeeze" if model.ndim > 1 and 1 in model.shape:
            axis = model.shape.index(1)
            return w.pick("{}.squeeze({})", "np.squeeze({}, axis={})").format(text, axis), model.squeeze(axis)
        case "squeeze" if model.size > 1 and re.fullmatch(r"a\d+", text):  # only an argument's extents can be fixed
            return f"{text}.squeeze()", model.squeeze()
        case "2d":
            return f"np.atleast_2d({text})", np.atleast_2d(model)
        case "contiguous":
            return f"np.ascontiguousarray({text})", model
    shape = _factors(w, model.size)
    extents = [w.number(extent) for extent in shape]
    if w.chance(0.5):
        extents[w.random.randrange(len(shape))] = w.number(-1)
    form = w.pick("{}.reshape({})", "{}.reshape({})", "{}.reshape(({},))", "np.reshape({}, ({},))")
    return form.format(text, ", ".join(extents)), model.reshape(shape)


def _chain(w, base, steps):
    text, model = base.name, np.zeros([size.value for size in base.sizes])
    for step in steps:
        text, model = step(w, text, model)
    return text, model


def reshape(w):
    base = w.subject()
    before = [_rearranged] * w.pick(0, 1, 1, 2)
    after = w.pick([], [], [_rearranged], [_rearranged, _reshaped])
    text, model = _chain(w, base, [*before, _reshaped, *after])
    if w.chance(0.15):
        return w.observe_array(text, base.dtype)
    view = w.adopt("view", text, base.dtype, model.shape)
    match w.pick("element", "base", "nest", "nest", "whole", "own elements"):
        case "element" | "base" as which:
            w.touch(base if which == "base" else view)
        case "nest":  # with the base read, so that a dependence goes through the view
            with w.nest(*view.sizes) as at:
                other = base[[w.index_into(size) for size in base.sizes]]
                w.update(view[at], base.dtype, f"{other} + {w.value(base.kind, 0)}", overwrite=0.5)
        case "whole":
            w.line(f"{view.name}[{w.pick(*SLICES)}] {w.pick('=', '+=')} {w.typed(base.dtype)}")
        case "own elements":  # computed first, since NumPy misses some overlaps of a plain copy
            w.line(f"{view.name}[...] {w.pick('=', '+=')} {text}[::-1] * 2")
    return w.observe_array(view.name, base.dtype)


def reinterpret(w):
    """Never the bits of a float that was computed, since those of a NaN are unspecified."""
    if w.chance(0.2):
        dtype, other = w.pick(("float32", "int32"), ("float64", "uint32"), ("float32", "uint8"))
        table = w.give("floats", f"numbers({w.random.randrange(1000)}, {dtype!r}, (3, 4))")
        return w.observe_array(f"{table}[{w.pick(*SLICES)}].view(np.{other})", other)
    base = w.subject(w.pick("i", w.any_kind().replace("f", "i")))
    text, model = _chain(w, base, w.pick([], [], [_rearranged], [_reshaped]))
    if base.kind == "c":
        dtype = "float32" if base.dtype == "complex64" else "float64"
    else:
        row = model.shape[-1] * np.dtype(base.dtype).itemsize
        dtype = w.pick(
            *[name for name in ("int8", "uint8", "int16", "int32", "int64") if row % np.dtype(name).itemsize == 0]
        )
    if w.chance(0.5):
        text = f"np.ascontiguousarray({text})"
    view = w.adopt("bits", f"{text}.view(np.{dtype})", dtype, np.zeros(model.shape, base.dtype).view(dtype).shape)
    with w.loop(view.sizes[-1]) as i:
        w.line(f"{view[[*map(w.index_into, view.sizes[:-1]), i]]} += 1")
        if w.chance(0.5):
            w.touch(base)
    w.observe_array(view.name, dtype)
    return w.scope.arrays.remove(view) if base.kind == "i" else None  # arithmetic on whole rows takes one dtype


def repeat(w):
    """The view is read-only, but shows what is stored to its base."""
    base = w.subject(ranks=(1, 1, 2))
    text, model = _chain(w, base, w.pick([], [_rearranged]))
    if w.chance(0.5):
        shape = (*[3] * w.chance(0.7), *(w.pick(1, 4) if extent == 1 else extent for extent in model.shape))
        text = f"np.broadcast_to({text}, ({', '.join(map(w.number, shape))},))"
    else:
        axis = w.random.randrange(model.ndim)
        width = min(w.pick(1, 2, 3), model.shape[axis])
        shape = np.lib.stride_tricks.sliding_window_view(model, width, axis).shape
        text = f"np.lib.stride_tricks.sliding_window_view({text}, {w.number(width)}, axis={axis})"
    name, sizes = w.named("repeated", text), [*map(w.size_of, shape)]
    if w.chance(0.6):
        with w.nest(*sizes) as at:
            target = base[[w.index_into(size) for size in base.sizes]]
            w.update(target, base.dtype, f"{name}[{', '.join(map(str, at))}]", overwrite=0.5)
    ends = ["", ".reshape(-1)", ".ravel()", " + 1"]
    if "index arrays" in w.features:
        ends.append(f"[{index_array(w, [w.size_of(3)], sizes[0])}]")
    if "masks" in w.features:
        ends.append(f"[{mask(w, sizes)}]")
    w.observe_array(name + w.pick(*ends), base.dtype)


def reshaped_value(w, kind, depth):
    known = [a for a in w.visible_arrays() if a.kind == kind and a.sizes and 0 < a.count <= 60]
    if not known:
        return None
    text, model = _chain(w, w.pick(*known), [_rearranged, _reshaped])
    return f"{text}[{', '.join(f'{w.any_index().atom} % {extent}' for extent in model.shape)}]"


RESHAPES = (reshape, reshape, reshape, reshape, reinterpret, repeat)
