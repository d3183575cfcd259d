"""Loops as they are written for NumPy or Numba."""

from math import floor, pi, sqrt

import numpy as np

from hybrid import hybrid


def _random(*shape):
    return np.random.default_rng(shape).random(shape)


def _escape_time(x, y, limit):
    re = im = 0.0
    for i in range(limit):
        re, im = re * re - im * im + x, 2 * re * im + y
        if re**2 + im**2 >= 4:
            return i
    return 255


@hybrid
def mandelbrot(low, high, image, limit=20):
    height, width = image.shape
    for x in range(width):
        for y in range(height):
            image[y, x] = _escape_time(low + x * (high - low) / width, low + y * (high - low) / height, limit)
    return image


def mandelbrot_args():
    return -2.0, 1.0, np.zeros((9, 11), np.uint8)


@hybrid
def particle_to_grid(x, v, mass, dx):
    grid = np.zeros((8, 8, 3))
    for p in range(len(x)):
        base = (x[p] / dx - 0.5).astype(np.int64)
        fx = x[p] / dx - base
        w = [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2]
        for i, j in np.ndindex(3, 3):
            weight = w[i][0] * w[j][1]
            node = base + np.array([i, j])
            grid[node[0], node[1], :2] += weight * mass * (v[p] + (np.array([i, j]) - fx) * dx)
            grid[tuple(node)][2] += weight * mass
    return grid


def particle_to_grid_args():
    return 0.2 + _random(9, 2) / 2, _random(9, 2), 0.5, 0.125


@hybrid
def quicksort(a):
    stack = np.empty((64, 2), dtype=np.intp)
    stack[0] = 0, len(a) - 1
    top = 1
    while top:
        top -= 1
        low, high = stack[top]
        if low >= high:
            continue
        pivot, i, j = a[(low + high) >> 1], low, high
        while True:
            while a[i] < pivot:
                i += 1
            while a[j] > pivot:
                j -= 1
            if i >= j:
                break
            a[i], a[j] = a[j], a[i]
            i, j = i + 1, j - 1
        stack[top] = low, j
        stack[top + 1] = j + 1, high
        top += 2


def quicksort_args():
    return (_random(40),)


@hybrid
def label_components(mask):
    parent = np.arange(mask.size)

    def find(i):
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    rows, columns = mask.shape
    for r in range(rows):
        for c in range(columns):
            for dr, dc in [(-1, 0), (0, -1)]:
                if r + dr < 0 or c + dc < 0 or not (mask[r, c] and mask[r + dr, c + dc]):
                    continue
                a, b = find(r * columns + c), find((r + dr) * columns + c + dc)
                parent[max(a, b)] = min(a, b)
    return np.array([find(i) for i in range(mask.size)])


def label_components_args():
    return (_random(6, 7) > 0.4,)


@hybrid
def edit_distance(s, t):
    previous, current = np.arange(len(t) + 1), np.zeros(len(t) + 1, dtype=int)
    for i, a in enumerate(s, start=1):
        current[0] = i
        for j, b in enumerate(t, 1):
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (a != b))
        previous, current = current, previous
    return previous[-1]


def edit_distance_args():
    return np.frombuffer(b"kitten", np.uint8), np.frombuffer(b"sitting", np.uint8)


@hybrid
def k_means_step(points, centres):
    sums, counts = np.zeros_like(centres), np.zeros(len(centres), np.int32)
    for point in points:
        nearest = ((centres - point) ** 2).sum(axis=1).argmin()
        sums[nearest] += point
        counts[nearest] += 1
    return sums / np.maximum(counts, 1)[:, None], counts


def k_means_step_args():
    return _random(30, 3), _random(4, 3)


@hybrid
def solve(matrix, b):
    n = matrix.shape[0]
    a, x = matrix.copy(), b.astype(np.float64)
    for k in range(n):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[k], a[pivot] = a[pivot].copy(), a[k].copy()
            x[k], x[pivot] = x[pivot], x[k]
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= factors[:, np.newaxis] * a[k, k:]
        x[k + 1 :] -= factors * x[k]
    for k in range(n - 1, -1, -1):
        x[k] = (x[k] - np.sum(a[k, k + 1 :] * x[k + 1 :])) / a[k, k]
    return x


def solve_args():
    return _random(5, 5), np.arange(5)


@hybrid
def rings(points, bins, weights=None):
    counts = np.zeros(bins)
    nearest, where = float("inf"), -1
    for i, (x, y) in enumerate(points):
        radius = sqrt(x * x + y * y)
        if radius < nearest:
            nearest, where = radius, i
        ring = floor(radius * bins)
        if ring in range(bins):
            counts[ring] += (1 if weights is None else weights[i]) / (pi * (2 * ring + 1))
    return counts, nearest, where


def rings_args():
    return _random(25, 2), 4


@hybrid
def blend(rows, weights):
    total = 0.0
    for k in range(3):
        total = total + weights[k] * rows[k]
    return total + sum(w * rows[0] for w in weights)


def blend_args():
    return _random(3, 5), [0.25, 0.5, 0.25]


@hybrid
def xorshift(seed, n):
    out = np.empty(n, np.uint32)
    state = np.uint32(seed)
    for i in range(n):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
        out[i] = state % 1000
    return out[out.argmin() :]


def xorshift_args():
    return 2463534242, 20
