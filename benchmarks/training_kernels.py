"""Kernels with only a forward pass, each beside the same function as a PyTorch user writes it."""

import math
from itertools import pairwise

import numpy as np
import torch

from benchmarks import inputs, kernels
from benchmarks.inputs import integers, normal, uniform
from hybrid import hybrid

NAMES = "splat", "attend", "recur", "composite", "rulebook_conv"
rulebook_conv, rulebook_conv_args = kernels.rulebook_conv, inputs.rulebook_conv


@hybrid
def splat(values, position, size):
    """Bilinear splatting, with gradients for the values and for where they land."""
    image = np.zeros((size, size, values.shape[1]), values.dtype)
    for p in range(values.shape[0]):
        y = int(position[p, 0])
        x = int(position[p, 1])
        fy = position[p, 0] - y
        fx = position[p, 1] - x
        for r in range(2):
            for s in range(2):
                weight = (fy if r else 1 - fy) * (fx if s else 1 - fx)
                for c in range(values.shape[1]):
                    image[y + r, x + s, c] += weight * values[p, c]
    return image


def splat_torch(values, position, size):
    corner = position.long()
    fy, fx = (position - corner).unbind(1)
    image = values.new_zeros(size * size, values.shape[1])
    for r in range(2):
        for s in range(2):
            weight = (fy if r else 1 - fy) * (fx if s else 1 - fx)
            image.index_add_(0, (corner[:, 0] + r) * size + corner[:, 1] + s, weight[:, None] * values)
    return image.view(size, size, -1)


def splat_args():
    return normal(200_000, 16), (254 * uniform(400_000)).astype(np.float32).reshape(-1, 2), 256


@hybrid
def attend(x, score, source, target):
    """Graph attention: a softmax over each node's incoming edges, then a weighted sum."""
    top = np.full(x.shape[0], -np.inf, x.dtype)
    for e in range(score.shape[0]):
        top[target[e]] = max(top[target[e]], score[e])
    total = np.zeros(x.shape[0], x.dtype)
    for e in range(score.shape[0]):
        total[target[e]] += np.exp(score[e] - top[target[e]])
    out = np.zeros_like(x)
    for e in range(score.shape[0]):
        weight = np.exp(score[e] - top[target[e]]) / total[target[e]]
        for f in range(x.shape[1]):
            out[target[e], f] += weight * x[source[e], f]
    return out


def attend_torch(x, score, source, target):
    top = score.new_full((len(x),), -math.inf).scatter_reduce(0, target, score.detach(), "amax")
    raised = (score - top[target]).exp()
    weight = raised / score.new_zeros(len(x)).index_add(0, target, raised).index_select(0, target)
    return torch.zeros_like(x).index_add(0, target, weight[:, None] * x.index_select(0, source))


def attend_args():
    return normal(30_000, 64), normal(300_000), integers(30_000, 300_000), integers(30_000, 300_001)[1:]


@hybrid
def recur(decay, x):
    """A gated linear recurrence: each step needs the one before."""
    h = np.empty_like(x)
    for b in range(x.shape[0]):
        for d in range(x.shape[2]):
            state = np.float32(0)
            for t in range(x.shape[1]):
                state = decay[b, t, d] * state + x[b, t, d]
                h[b, t, d] = state
    return h


def recur_torch(decay, x):
    states = [torch.zeros_like(x[:, 0])]
    for a, v in zip(decay.unbind(1), x.unbind(1), strict=True):
        states.append(a * states[-1] + v)
    return torch.stack(states[1:], 1)


def recur_args():
    return uniform(8 * 1000 * 256).astype(np.float32).reshape(8, 1000, 256), normal(8, 1000, 256)


@hybrid
def composite(density, colour):
    """Volume rendering, which stops when a ray is used up."""
    out = np.zeros((density.shape[0], colour.shape[2]), colour.dtype)
    for ray in range(density.shape[0]):
        light = np.float32(1)
        for s in range(density.shape[1]):
            if light < 1e-5:
                break
            through = np.exp(-density[ray, s])
            for c in range(colour.shape[2]):
                out[ray, c] += light * (1 - through) * colour[ray, s, c]
            light *= through
    return out


def composite_torch(density, colour):
    light = (density - density.cumsum(1)).exp()
    return ((light * (1 - (-density).exp()) * (light >= 1e-5))[:, :, None] * colour).sum(1)


def composite_args():
    return (0.25 * uniform(16_000 * 128)).astype(np.float32).reshape(16_000, 128), normal(16_000, 128, 3)


def rulebook_conv_torch(features, weight, starts, source, target):
    out = features.new_zeros(len(features), weight.shape[2])
    for tap, (first, last) in enumerate(pairwise(starts.tolist())):
        out.index_add_(0, target[first:last], features.index_select(0, source[first:last]) @ weight[tap])
    return out
