"""The reference workloads that JAX can say, under `jax.jit`. Arguments are on its device before the clock starts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def _on_device(args):
    return [jnp.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def pure(function, static=()):
    def peer(*args):
        compiled, given = jax.jit(function, static_argnums=static), _on_device(args)
        return lambda: compiled(*given).block_until_ready()

    return peer


def in_place(function):
    """The last argument is donated, so that it is not copied."""

    def peer(*args):
        compiled, given = jax.jit(function, donate_argnums=len(args) - 1), _on_device(args)

        def call():
            given[-1] = compiled(*given).block_until_ready()
            return given[-1]

        return call

    return peer


def col2im(cols, stride_h, stride_w):
    n, c, window_h, window_w, h, w = cols.shape
    image = jnp.zeros((n, c, (h - 1) * stride_h + window_h, (w - 1) * stride_w + window_w), cols.dtype)
    for r, s in np.ndindex(window_h, window_w):
        rows, columns = slice(r, r + h * stride_h, stride_h), slice(s, s + w * stride_w, stride_w)
        image = image.at[:, :, rows, columns].add(cols[:, :, r, s])
    return image


def sparse_conv2d(features, coords, weight, out):
    for r, s in np.ndindex(3, 3):
        at = out.at[coords[:, 0] + 1 - r, coords[:, 1] + 1 - s]
        out = at.add(features @ weight[:, r, s].T, mode="drop", wrap_negative_indices=False)
    return out


def deposit(position, mass, grid):
    base = position.astype(jnp.int64)
    fraction = position - base
    for corner in np.ndindex(2, 2, 2):
        share = jnp.where(np.array(corner), fraction, 1 - fraction).prod(axis=1)
        grid = grid.at[tuple((base + np.array(corner)).T)].add(mass * share)
    return grid


PEERS = {
    "col2im": pure(col2im, static=(1, 2)),
    "sparse_conv2d": in_place(sparse_conv2d),
    "conv2d": in_place(lambda x, w, out: out + jax.lax.conv(x, w, (1, 1), "VALID")),
    "scatter_add_rows": in_place(lambda messages, index, out: out.at[index].add(messages)),
    "scatter_max_rows": in_place(lambda features, index, out: out.at[index].max(features)),
    "histogram": pure(lambda values, bins: jnp.bincount(values, length=bins), static=1),
    "deposit": in_place(deposit),
    "cumsum": pure(partial(jnp.cumsum, axis=0)),
    "gather_rows": pure(lambda table, index: table[index]),
    "pad": pure(lambda x, m: jnp.pad(x, ((0, 0), (0, 0), (m, m), (m, m))), static=1),
}
