"""Twenty kernels of the kinds that people give to Numba, each with full-size arguments.

`# prange` marks the loops that a Numba user can thread without a race. Results land in the arguments.
"""

import math

import numpy as np

from benchmarks.inputs import integers, normal, uniform
from hybrid import hybrid

F64 = np.float64


@hybrid
def pair_forces(position, pairs, force):
    """Lennard-Jones forces from a neighbour list: each pair adds to two rows."""
    for p in range(pairs.shape[0]):
        i = pairs[p, 0]
        j = pairs[p, 1]
        dx = position[i, 0] - position[j, 0]
        dy = position[i, 1] - position[j, 1]
        dz = position[i, 2] - position[j, 2]
        r2 = dx * dx + dy * dy + dz * dz + 0.5
        inverse = 1.0 / (r2 * r2 * r2)
        f = (48.0 * inverse - 24.0) * inverse / r2
        force[i, 0] += f * dx
        force[i, 1] += f * dy
        force[i, 2] += f * dz
        force[j, 0] -= f * dx
        force[j, 1] -= f * dy
        force[j, 2] -= f * dz


def pair_forces_args():
    first = np.repeat(np.arange(50_000), 40)
    second = (first + 1 + integers(600, len(first))) % 50_000
    return normal(50_000, 3, dtype=F64), np.stack([first, second], 1).astype(np.int32), np.zeros((50_000, 3))


@hybrid
def element_product(stiffness, nodes, x, y):
    """A matrix-free finite-element product: gather, small dense product, scatter."""
    for e in range(nodes.shape[0]):
        for a in range(nodes.shape[1]):
            total = 0.0
            for b in range(nodes.shape[1]):
                total += stiffness[a, b] * x[nodes[e, b]]
            y[nodes[e, a]] += total


def element_product_args():
    grid = np.arange(65**3).reshape(65, 65, 65)
    corners = [grid[a : a + 64, b : b + 64, c : c + 64].ravel() for a in (0, 1) for b in (0, 1) for c in (0, 1)]
    return normal(8, 8, dtype=F64), np.stack(corners, 1), normal(65**3, dtype=F64), np.zeros(65**3)


@hybrid
def push_rank(starts, targets, rank, out):
    """One PageRank step that pushes along each vertex's edges."""
    for v in range(rank.shape[0]):
        degree = starts[v + 1] - starts[v]
        if degree > 0:
            share = rank[v] / degree
            for e in range(starts[v], starts[v + 1]):
                out[targets[e]] += share


def push_rank_args():
    starts = np.concatenate([[0], np.cumsum(integers(20, 400_000))])
    return starts, integers(400_000, starts[-1], np.int32), uniform(400_000), np.zeros(400_000)


@hybrid
def kmeans_step(points, centres, sums, counts):
    """Find each point's nearest centre, and add the point to it."""
    for i in range(points.shape[0]):
        best = 0
        least = np.inf
        for k in range(centres.shape[0]):
            distance = 0.0
            for d in range(points.shape[1]):
                gap = points[i, d] - centres[k, d]
                distance += gap * gap
            if distance < least:
                least = distance
                best = k
        counts[best] += 1
        for d in range(points.shape[1]):
            sums[best, d] += points[i, d]


def kmeans_step_args():
    return normal(50_000, 16, dtype=F64), normal(32, 16, dtype=F64), np.zeros((32, 16)), np.zeros(32, np.int64)


@hybrid
def group_moments(values, group, count, total, squares):
    """A group-by that skips NaN and feeds three tables."""
    for i in range(values.shape[0]):
        v = values[i]
        if not math.isnan(v):
            g = group[i]
            count[g] += 1
            total[g] += v
            squares[g] += v * v


def group_moments_args():
    values = normal(4_000_000, dtype=F64)
    values[values > 1.3] = np.nan
    return values, integers(1000, len(values), np.int32), np.zeros(1000, np.int64), np.zeros(1000), np.zeros(1000)


@hybrid
def keep_above(values, limit, kept, count):
    """Stream compaction."""
    n = 0
    for i in range(values.shape[0]):
        if values[i] > limit:
            kept[n] = values[i]
            n += 1
    count[0] = n


def keep_above_args():
    return normal(4_000_000), 0.25, np.zeros(4_000_000, np.float32), np.zeros(1, np.int64)


@hybrid
def counting_sort(keys, starts, order):
    """Count, scan, place: how a COO list becomes CSR."""
    starts[:] = 0
    for i in range(keys.shape[0]):
        starts[keys[i] + 1] += 1
    for k in range(1, starts.shape[0]):
        starts[k] += starts[k - 1]
    for i in range(keys.shape[0]):
        order[starts[keys[i]]] = i
        starts[keys[i]] += 1


def counting_sort_args():
    return integers(50_000, 3_000_000, np.int32), np.zeros(50_001, np.int64), np.zeros(3_000_000, np.int32)


@hybrid
def escape_time(xs, ys, limit, out):
    """A `while` loop whose length differs from pixel to pixel."""
    for row in range(ys.shape[0]):  # prange
        for column in range(xs.shape[0]):
            x = 0.0
            y = 0.0
            n = 0
            while n < limit and x * x + y * y <= 4.0:
                x, y = x * x - y * y + xs[column], 2.0 * x * y + ys[row]
                n += 1
            out[row, column] = n


def escape_time_args():
    return np.linspace(-2, 0.6, 600), np.linspace(-1.2, 1.2, 500), 200, np.zeros((500, 600), np.int32)


@hybrid
def gravity(position, mass, acceleration):
    """All pairs, with three sums in the inner loop."""
    for i in range(position.shape[0]):  # prange
        ax = 0.0
        ay = 0.0
        az = 0.0
        for j in range(position.shape[0]):
            if i != j:
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + 0.01
                f = mass[j] / (r2 * math.sqrt(r2))
                ax += f * dx
                ay += f * dy
                az += f * dz
        acceleration[i, 0] = ax
        acceleration[i, 1] = ay
        acceleration[i, 2] = az


def gravity_args():
    return normal(3000, 3, dtype=F64), uniform(3000), np.zeros((3000, 3))


@hybrid
def softmax_rows(x, out):
    for i in range(x.shape[0]):  # prange
        top = x[i, 0]
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        total = np.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total


def softmax_rows_args():
    return normal(4000, 1000), np.zeros((4000, 1000), np.float32)


@hybrid
def row_argmax(x, out):
    for i in range(x.shape[0]):  # prange
        best = 0
        for j in range(1, x.shape[1]):
            if x[i, j] > x[i, best]:
                best = j
        out[i] = best


def row_argmax_args():
    return normal(4000, 1000), np.zeros(4000, np.int64)


@hybrid
def matvec(a, x, y):
    for i in range(a.shape[0]):  # prange
        total = np.float32(0)
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        y[i] = total


def matvec_args():
    return normal(2000, 1500), normal(1500), np.zeros(2000, np.float32)


@hybrid
def forward_project(image, angles, sinogram):
    """Pixel-driven projection: every pixel splats into two detector bins."""
    size = image.shape[0]
    for a in range(angles.shape[0]):  # prange
        c = math.cos(angles[a])
        s = math.sin(angles[a])
        for y in range(size):
            for x in range(size):
                t = (x - size / 2) * c + (y - size / 2) * s + sinogram.shape[1] / 2
                k = int(t)
                sinogram[a, k] += image[y, x] * (1.0 - (t - k))
                sinogram[a, k + 1] += image[y, x] * (t - k)


def forward_project_args():
    return normal(256, 256, dtype=F64), np.linspace(0, 3.1, 96), np.zeros((96, 370))


@hybrid
def max_pool_backward(x, grad, out):
    """Each 3 x 3 window sends its gradient to its largest element."""
    for c in range(x.shape[0]):  # prange
        for h in range(grad.shape[1]):
            for w in range(grad.shape[2]):
                top = x[c, 2 * h, 2 * w]
                bh = 2 * h
                bw = 2 * w
                for r in range(3):
                    for s in range(3):
                        if x[c, 2 * h + r, 2 * w + s] > top:
                            top = x[c, 2 * h + r, 2 * w + s]
                            bh = 2 * h + r
                            bw = 2 * w + s
                out[c, bh, bw] += grad[c, h, w]


def max_pool_backward_args():
    return normal(256, 113, 113), normal(256, 56, 56), np.zeros((256, 113, 113), np.float32)


@hybrid
def blur_colours(image, taps, out):
    """A 5 x 5 filter over bytes, three channels last, with clamped borders."""
    height, width, channels = image.shape
    for y in range(height):  # prange
        for x in range(width):
            for c in range(channels):
                total = np.float32(0)
                for r in range(taps.shape[0]):
                    for s in range(taps.shape[1]):
                        v = min(max(y + r - 2, 0), height - 1)
                        u = min(max(x + s - 2, 0), width - 1)
                        total += taps[r, s] * np.float32(image[v, u, c])
                out[y, x, c] = np.uint8(total)


def blur_colours_args():
    image = integers(256, 480 * 640 * 3, np.uint8).reshape(480, 640, 3)
    return image, np.full((5, 5), 0.039, np.float32), np.zeros_like(image)


@hybrid
def fortran_stencil(u, out):
    """Column-major arrays, walked in their own order."""
    for j in range(1, u.shape[1] - 1):  # prange
        for i in range(1, u.shape[0] - 1):
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def fortran_stencil_args():
    return normal(1000, 1000, dtype=F64).T, np.zeros((1000, 1000), order="F")


@hybrid
def bisect_all(edges, values, out):
    for i in range(values.shape[0]):  # prange
        low = 0
        high = edges.shape[0]
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < values[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low


def bisect_all_args():
    return np.sort(normal(100_000, dtype=F64)), normal(500_000, dtype=F64), np.zeros(500_000, np.int64)


@hybrid
def waves(x, frequency, phase, out):
    for i in range(x.shape[0]):  # prange
        total = 0.0
        for k in range(frequency.shape[0]):
            total += math.sin(frequency[k] * x[i] + phase[k])
        out[i] = total


def waves_args():
    return 10 * uniform(40_000), 20 * uniform(64), normal(64, dtype=F64), np.zeros(40_000)


@hybrid
def extremes(values, out):
    low = values[0]
    high = values[0]
    for i in range(values.shape[0]):  # prange
        low = min(low, values[i])
        high = max(high, values[i])
    out[0] = low
    out[1] = high


def extremes_args():
    return normal(3_000_000), np.zeros(2, np.float32)


@hybrid
def time_warp(queries, reference, out):
    """Dynamic time warping of many series: serial inside each one."""
    for q in range(queries.shape[0]):  # prange
        row = np.full(reference.shape[0] + 1, np.inf)
        row[0] = 0.0
        for i in range(queries.shape[1]):
            diagonal = row[0]
            row[0] = np.inf
            for j in range(reference.shape[0]):
                cost = abs(queries[q, i] - reference[j]) + min(diagonal, row[j], row[j + 1])
                diagonal = row[j + 1]
                row[j + 1] = cost
        out[q] = row[reference.shape[0]]


def time_warp_args():
    return normal(512, 128, dtype=F64), normal(128, dtype=F64), np.zeros(512)
