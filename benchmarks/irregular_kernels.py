"""Scatters and searches from vision and graph models, on which threads are easily a loss.

`# prange` marks the loops that a Numba user can thread without a race. Results land in the arguments.
"""

import math

import numpy as np

from hybrid import hybrid

f32 = np.float32


def _rng():
    return np.random.default_rng(7)


@hybrid
def corners(y, x, H, W):
    y = max(y, 0.0)
    x = max(x, 0.0)
    y0 = min(int(y), H - 1)
    x0 = min(int(x), W - 1)
    y1 = min(y0 + 1, H - 1)
    x1 = min(x0 + 1, W - 1)
    return y0, x0, y1, x1, y - y0, x - x0


@hybrid
def embedding_bag_backward(grad, indices, offsets, gweight):
    """The gradient of a mean embedding bag."""
    for b in range(len(offsets) - 1):
        start, end = offsets[b], offsets[b + 1]
        if end == start:
            continue
        scale = np.float32(1.0 / (end - start))
        for p in range(start, end):
            row = indices[p]
            for d in range(grad.shape[1]):
                gweight[row, d] += grad[b, d] * scale


def embedding_bag_backward_args():
    r = _rng()
    B, V, D = 16384, 100_000, 64
    offsets = np.r_[0, np.cumsum(r.integers(0, 60, B))]
    return r.random((B, D), f32), (V * r.random(offsets[-1]) ** 3).astype(np.int64), offsets, np.zeros((V, D), f32)


@hybrid
def splat_one_image(image, flow, out):
    """Bilinear splatting of one channels-last image, with the four corners written out."""
    H, W, C = image.shape
    for y in range(H):
        for x in range(W):
            fx, fy = x + flow[y, x, 0], y + flow[y, x, 1]
            x0, y0 = math.floor(fx), math.floor(fy)
            if x0 < 0 or y0 < 0 or x0 + 1 >= W or y0 + 1 >= H:
                continue
            a, b = fx - x0, fy - y0
            for c in range(C):
                v = image[y, x, c]
                out[y0, x0, c] += v * (1 - a) * (1 - b)
                out[y0, x0 + 1, c] += v * a * (1 - b)
                out[y0 + 1, x0, c] += v * (1 - a) * b
                out[y0 + 1, x0 + 1, c] += v * a * b


def splat_one_image_args():
    r = _rng()
    H, W = 720, 1280
    return r.random((H, W, 3), f32), 3 * r.standard_normal((H, W, 2), f32), np.zeros((H, W, 3), f32)


@hybrid
def deform_col2im(cols, offset, K, pad, image):
    """Adds the columns of a deformable convolution back into the image."""
    N, C, H, W = image.shape
    for n in range(N):  # prange
        for c in range(C):
            for i in range(K):
                for j in range(K):
                    t = i * K + j
                    for y in range(H):
                        for x in range(W):
                            py = y - pad + i + offset[n, 2 * t, y, x]
                            px = x - pad + j + offset[n, 2 * t + 1, y, x]
                            y0 = math.floor(py)
                            x0 = math.floor(px)
                            g = cols[n, c * K * K + t, y, x]
                            for yy in range(y0, y0 + 2):
                                for xx in range(x0, x0 + 2):
                                    if 0 <= yy < H and 0 <= xx < W:
                                        image[n, c, yy, xx] += g * (1 - abs(py - yy)) * (1 - abs(px - xx))


def deform_col2im_args():
    r = _rng()
    C, S = 48, 56
    return r.random((2, C * 9, S, S), f32), r.standard_normal((2, 18, S, S), f32), 3, 1, np.zeros((2, C, S, S), f32)


@hybrid
def nearest_by_argsort(xyz, centres, idx):
    """The k nearest points of each centre, by sorting the distances."""
    for m in range(len(centres)):  # prange
        d = np.empty(len(xyz), f32)
        for i in range(len(xyz)):
            d[i] = (
                (xyz[i, 0] - centres[m, 0]) ** 2 + (xyz[i, 1] - centres[m, 1]) ** 2 + (xyz[i, 2] - centres[m, 2]) ** 2
            )
        idx[m] = np.argsort(d)[: idx.shape[1]]


def nearest_by_argsort_args():
    xyz = _rng().random((2048, 3), f32)
    M = 256
    return xyz, xyz[:M].copy(), np.zeros((M, 16), np.int64)


@hybrid
def edge_softmax_one_head(score, dst, top, total, alpha):
    """Softmax over the edges that enter each node."""
    top[:] = -np.inf
    total[:] = 0
    for e in range(len(dst)):
        top[dst[e]] = max(top[dst[e]], score[e])
    for e in range(len(dst)):
        alpha[e] = np.exp(score[e] - top[dst[e]])
        total[dst[e]] += alpha[e]
    for e in range(len(dst)):  # prange
        alpha[e] /= total[dst[e]]


def edge_softmax_one_head_args():
    r = _rng()
    N, E = 20000, 1_500_000
    return r.standard_normal(E, f32), r.integers(0, N, E), np.zeros(N, f32), np.zeros(N, f32), np.zeros(E, f32)


@hybrid
def nms(boxes, scores, threshold, keep):
    """Greedy suppression of overlapping boxes; returns how many are kept."""
    order = np.argsort(-scores)
    area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    dead = np.zeros(len(order), np.bool_)
    kept = 0
    for a in range(len(order)):
        i = order[a]
        if dead[i]:
            continue
        keep[kept] = i
        kept += 1
        for b in range(a + 1, len(order)):
            j = order[b]
            if dead[j]:
                continue
            w = max(0.0, min(boxes[i, 2], boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0]))
            h = max(0.0, min(boxes[i, 3], boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1]))
            if w * h / (area[i] + area[j] - w * h) > threshold:
                dead[j] = True
    return kept


def nms_args():
    r = _rng()
    n = 4000
    a = r.uniform(0, 800, (n, 2))
    return (
        np.c_[a, a + r.uniform(20, 120, (n, 2))].astype(f32),
        (r.permutation(n) / n).astype(f32),
        0.5,
        np.zeros(n, np.int64),
    )


@hybrid
def add_by_element_index(target, amount, out):
    """ONNX's ScatterElements: each element has a row index of its own."""
    for e in range(target.shape[0]):
        for f in range(target.shape[1]):
            out[target[e, f], f] += amount[e, f]


def add_by_element_index_args():
    r = _rng()
    return r.integers(0, 10_000, (100_000, 64)), r.random((100_000, 64), f32), np.zeros((10_000, 64), f32)


@hybrid
def diffuse_by_slices(a, b, steps):
    """Two slice statements in a time loop."""
    for _ in range(steps):
        b[1:-1] = 0.25 * (a[:-2] + 2 * a[1:-1] + a[2:])
        a[1:-1] = 0.25 * (b[:-2] + 2 * b[1:-1] + b[2:])


def diffuse_by_slices_args():
    return _rng().random(3000), np.zeros(3000), 1000
