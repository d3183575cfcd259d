"""Each reference workload as a user would run it without this project.

A peer is a function that takes the workload's arguments, does its untimed set-up, and returns
the call to time. That call returns the result.
"""

import ast
import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks import inputs

if find_spec("torch"):
    import torch
    import torch.nn.functional as F
    from torch import from_numpy as T

KERNELS = Path(__file__).with_name("kernels.py")


def installed(peer):
    return find_spec(peer.partition(".")[0]) is not None


def returning_its_output(function):
    """A function that returns nothing writes to its last argument."""

    def peer(*args):
        def call():
            result = function(*args)
            return args[-1] if result is None else result

        return call

    return peer


def same_source_in_numba(name, path=KERNELS, prange=None, **options):
    """The very loops of a kernel under numba.njit, which checks no bounds."""
    import numba

    tree = ast.parse(path.read_text())
    fn = next(f for f in tree.body if getattr(f, "name", "") == name)
    fn.decorator_list = []
    source = ast.unparse(fn).replace(": Const", "").replace("output_tensor", "np.zeros")
    source = source.replace("'int64'", "np.int64").replace("total = 0.0", "total = np.float32(0)")
    if prange:
        source = source.replace(f"for {prange} in range", f"for {prange} in prange")
    scope = {"math": math, "np": np, "prange": numba.prange}
    exec(source, scope)
    return returning_its_output(numba.njit(parallel=bool(prange), **options)(scope[name]))


def torch_col2im(cols, sh, sw):
    n, c, kh, kw, bh, bw = cols.shape
    size = ((bh - 1) * sh + kh, (bw - 1) * sw + kw)
    flat = T(cols).reshape(n, c * kh * kw, bh * bw)
    return lambda: F.fold(flat, size, (kh, kw), stride=(sh, sw))


def torch_sparse_conv2d(features, coords, weight, out):
    x, w, o, xy = T(features), T(weight), T(out), T(coords).long()

    def call():
        for r in range(3):
            for s in range(3):
                h, v = xy[:, 0] + 1 - r, xy[:, 1] + 1 - s
                inside = (h >= 0) & (h < o.shape[0]) & (v >= 0) & (v < o.shape[1])
                rows = x if inside.all() else x[inside]
                o.view(-1, o.shape[2]).index_add_(0, (h * o.shape[1] + v)[inside], rows @ w[:, r, s].T)
        return o

    return call


def torch_rulebook_conv(features, weight, starts, source, target):
    x, w, src, dst = T(features), T(weight), T(source).long(), T(target).long()

    def call():
        out = x @ w[13]
        for o in (*range(13), *range(14, 27)):
            pairs = slice(starts[o], starts[o + 1])
            out.index_add_(0, dst[pairs], x.index_select(0, src[pairs]) @ w[o])
        return out

    return call


def spconv_rulebook_conv(features, weight, *_):
    import spconv.pytorch as spconv

    voxels = inputs.occupied(inputs.VOXEL, 3)
    layer = spconv.SubMConv3d(64, 64, 3, bias=False, indice_key="rules").eval().requires_grad_(False)
    layer.weight.copy_(T(weight).permute(2, 0, 1).reshape(64, 3, 3, 3, 64))
    x = spconv.SparseConvTensor(T(features), T(np.pad(voxels, ((0, 0), (1, 0)))), list(inputs.GRID), 1)
    x = layer(x).replace_feature(T(features))  # Keeps the rulebook, so that building it is not timed.
    return lambda: layer(x).features


def torch_scatter_add(messages, index, out):
    wide = T(index)[:, None].expand(messages.shape)
    return lambda: T(out).scatter_add_(0, wide, T(messages))


def torch_scatter_max(features, index, out):
    wide = T(index)[:, None].expand(features.shape)
    return lambda: T(out).scatter_reduce_(0, wide, T(features), "amax")


def numpy_deposit(position, mass, grid):
    def call():
        base = position.astype(np.int64)
        fraction = position - base
        for corner in np.ndindex(2, 2, 2):
            share = np.where(corner, fraction, 1 - fraction).prod(axis=1)
            np.add.at(grid.reshape(-1), np.ravel_multi_index((base + corner).T, grid.shape), mass * share)
        return grid

    return call


def numpy_at(ufunc):
    return lambda values, index, out: lambda: (ufunc.at(out, index, values), out)[1]


LIBRARIES = {
    "col2im": {"torch": torch_col2im},
    "sparse_conv2d": {"torch": torch_sparse_conv2d},
    "rulebook_conv": {"torch": torch_rulebook_conv, "spconv": spconv_rulebook_conv},
    "conv2d": {"torch": lambda x, w, _: lambda: F.conv2d(T(x), T(w))},
    "scatter_add_rows": {
        "torch": torch_scatter_add,
        "torch.index_add": lambda m, i, o: lambda: T(o).index_add_(0, T(i), T(m)),
    },
    "scatter_max_rows": {"torch": torch_scatter_max, "numpy": numpy_at(np.maximum)},
    "histogram": {
        "torch": lambda v, n: lambda: torch.bincount(T(v), minlength=n),
        "numpy": lambda v, n: lambda: np.bincount(v, minlength=n),
    },
    "deposit": {"numpy": numpy_deposit},
    "cumsum": {"torch": lambda x: lambda: T(x).cumsum(0), "numpy": lambda x: lambda: x.cumsum(0)},
    "gather_rows": {
        "torch": lambda t, i: lambda: T(t).index_select(0, T(i)),
        "numpy": lambda t, i: lambda: t.take(i, 0),
    },
    "pad": {
        "torch": lambda x, m: lambda: F.pad(T(x), (m,) * 4),
        "numpy": lambda x, m: lambda: np.pad(x, ((0, 0), (0, 0), (m, m), (m, m))),
    },
}
# The loop that can become numba.prange without a race.
RACE_FREE = {"col2im": "n", "conv2d": "k", "cumsum": "i", "gather_rows": "i", "pad": "c"}


def of(name):
    found = {who: peer for who, peer in LIBRARIES[name].items() if installed(who)}
    if installed("jax"):
        from benchmarks.jax_peers import PEERS

        found |= {"jax": PEERS[name]} if name in PEERS else {}
    if not installed("numba"):
        return found
    if name != "rulebook_conv":  # Numba takes 13 s a call there.
        found["numba"] = same_source_in_numba(name, fastmath=True)
    if name in RACE_FREE:
        found["numba.prange"] = same_source_in_numba(name, prange=RACE_FREE[name], fastmath=True)
    return found


def on_one_thread(call):
    """On several threads, a few of spconv's rows come out differently each time."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return call()
    finally:
        torch.set_num_threads(threads)
