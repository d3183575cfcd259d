"""The functions of `training_kernels` in JAX. Each is made for the arguments that are no floats."""

from itertools import pairwise

import jax
import jax.numpy as jnp


def splat(size):
    def function(values, position):
        corner = position.astype(jnp.int32)
        fy, fx = (position - corner).T
        image = jnp.zeros((size, size, values.shape[1]), values.dtype)
        for r in range(2):
            for s in range(2):
                weight = (fy if r else 1 - fy) * (fx if s else 1 - fx)
                image = image.at[corner[:, 0] + r, corner[:, 1] + s].add(weight[:, None] * values)
        return image

    return function


def attend(source, target):
    def function(x, score):
        top = jax.ops.segment_max(jax.lax.stop_gradient(score), target, len(x))
        raised = jnp.exp(score - top[target])
        weight = raised / jax.ops.segment_sum(raised, target, len(x))[target]
        return jax.ops.segment_sum(weight[:, None] * x[source], target, len(x))

    return function


def recur():
    def function(decay, x):
        def step(state, now):
            return (now[0] * state + now[1],) * 2

        return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), (decay.swapaxes(0, 1), x.swapaxes(0, 1)))[1].swapaxes(0, 1)

    return function


def composite():
    def function(density, colour):
        light = jnp.exp(density - density.cumsum(1))
        return ((light * (1 - jnp.exp(-density)) * (light >= 1e-5))[:, :, None] * colour).sum(1)

    return function


def rulebook_conv(starts, source, target):
    def function(features, weight):
        out = jnp.zeros((len(features), weight.shape[2]), features.dtype)
        for tap, (first, last) in enumerate(pairwise(starts.tolist())):
            out = out.at[target[first:last]].add(features[source[first:last]] @ weight[tap])
        return out

    return function


def step(name, args, seed):
    """The call to time. The first two arguments are the floats."""
    function = globals()[name](*args[2:])

    @jax.jit
    def both_passes(first, second, seed):
        out, pullback = jax.vjp(function, first, second)
        return out, pullback(seed)

    given = [*map(jnp.asarray, (*args[:2], seed))]
    return lambda: jax.block_until_ready(both_passes(*given))[1]
