"""Relatives of the reference workloads, in other orders, layouts, dtypes and spellings. Numba takes the same text."""

import math

import numpy as np

from hybrid import hybrid


@hybrid
def matmul(a, b):
    out = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


@hybrid
def matmul_ikj(a, b):
    out = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


@hybrid
def conv_nhwc(image, weight, stride, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for r, s, c, k in np.ndindex(weight.shape):
                out[y, x, k] += image[y * stride + r, x * stride + s, c] * weight[r, s, c, k]


@hybrid
def conv_padded(image, weight, out):
    for k in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                total = 0.0
                for c in range(weight.shape[1]):
                    for r in range(weight.shape[2]):
                        for s in range(weight.shape[3]):
                            if 0 <= y + r - 1 < image.shape[1] and 0 <= x + s - 1 < image.shape[2]:
                                total += image[c, y + r - 1, x + s - 1] * weight[k, c, r, s]
                out[k, y, x] = max(total, 0.0)


@hybrid
def depthwise_conv(image, weight, out):
    for c in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                for r in range(weight.shape[1]):
                    for s in range(weight.shape[2]):
                        out[c, y, x] += image[c, y + r, x + s] * weight[c, r, s]


@hybrid
def transposed_conv(image, weight, stride, out):
    for k in range(out.shape[0]):
        for c in range(image.shape[0]):
            for y in range(image.shape[1]):
                for x in range(image.shape[2]):
                    for r in range(weight.shape[2]):
                        for s in range(weight.shape[3]):
                            out[k, y * stride + r, x * stride + s] += image[c, y, x] * weight[c, k, r, s]


@hybrid
def csr_matvec(starts, columns, values, x):
    out = np.zeros(starts.shape[0] - 1, x.dtype)
    for i in range(out.shape[0]):
        for p in range(starts[i], starts[i + 1]):
            out[i] += values[p] * x[columns[p]]
    return out


@hybrid
def csr_matmul(starts, columns, values, x):
    out = np.zeros((starts.shape[0] - 1, x.shape[1]), x.dtype)
    for i in range(out.shape[0]):
        for p in range(starts[i], starts[i + 1]):
            for f in range(x.shape[1]):
                out[i, f] += values[p] * x[columns[p], f]
    return out


@hybrid
def weighted_histogram(codes, weights, out):
    for i in range(codes.shape[0]):
        out[codes[i]] += weights[i]


@hybrid
def message_passing(x, source, target, weight, out):
    for e in range(source.shape[0]):
        out[target[e]] += weight[e] * x[source[e], :]


@hybrid
def sorted_segments(rows, segment, out):
    for f in range(rows.shape[1]):
        for e in range(rows.shape[0]):
            out[segment[e], f] += rows[e, f]


@hybrid
def splat_colours(pixel, colour, out):
    for p in range(pixel.shape[0]):
        for c in range(colour.shape[1]):
            out[pixel[p, 0], pixel[p, 1], c] += colour[p, c]


@hybrid
def stencil(u, out):
    for i in range(u.shape[0]):
        for j in range(u.shape[1]):
            if i == 0 or j == 0 or i == u.shape[0] - 1 or j == u.shape[1] - 1:
                out[i, j] = u[i, j]
            else:
                out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@hybrid
def column_sums(x, out):
    for j in range(x.shape[1]):
        for i in range(x.shape[0]):
            out[j] += x[i, j]


@hybrid
def activation(x, bias, out):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            v = x[i, j] + bias[j]
            out[i, j] = v * np.tanh(np.log(np.exp(v) + np.float32(1)))


@hybrid
def distances(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            total = 0.0
            for d in range(a.shape[1]):
                total += (a[i, d] - b[j, d]) ** 2
            out[i, j] = math.sqrt(total)
