"""Three scatter kernels over a LiDAR scan, checked against NumPy and timed beside it.

python examples/demo.py [SCAN]      SCAN is .npy, .npz or KITTI .bin; without it, one is generated
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Sequence
from itertools import product

import numpy as np
from scans import scan_or_exit

from hybrid import Const, get_num_threads, hybrid, output_tensor

PILLAR = 0.32  # metres
GRID = 500  # pillars a side, centred on the sensor
CHANNELS = 32


@hybrid
def scatter_add(features, index, size):
    out = output_tensor((size, features.shape[1]), features.dtype)
    for p in range(features.shape[0]):
        for f in range(features.shape[1]):
            out[index[p], f] += features[p, f]
    return out


@hybrid
def sparse_conv(features, coords, weight, size):
    """Each occupied site adds its share to the pixels that its window reaches."""
    window_h, window_w, channels, filters = weight.shape
    out = output_tensor((size, size, filters), features.dtype)
    for n in range(features.shape[0]):
        for r in range(window_h):
            for s in range(window_w):
                h = coords[n, 0] + window_h // 2 - r
                w = coords[n, 1] + window_w // 2 - s
                if 0 <= h < size and 0 <= w < size:
                    for k in range(filters):
                        for c in range(channels):
                            out[h, w, k] += features[n, c] * weight[r, s, c, k]
    return out


@hybrid
def col2im(cols, stride: Const):
    channels, window_h, window_w, block_h, block_w = cols.shape
    height, width = (block_h - 1) * stride + window_h, (block_w - 1) * stride + window_w
    image = output_tensor((channels, height, width), cols.dtype)
    for c in range(channels):
        for r in range(window_h):
            for s in range(window_w):
                for h in range(block_h):
                    for w in range(block_w):
                        image[c, h * stride + r, w * stride + s] += cols[c, r, s, h, w]
    return image


def numpy_scatter_add(features, index, size):
    out = np.zeros((size, features.shape[1]), features.dtype)
    np.add.at(out, index, features)
    return out


def numpy_sparse_conv(features, coords, weight, size):
    out = np.zeros((size, size, weight.shape[3]), features.dtype)
    for r, s in np.ndindex(weight.shape[:2]):
        reached = coords + np.array(weight.shape[:2]) // 2 - (r, s)
        inside = ((reached >= 0) & (reached < size)).all(axis=1)
        out[tuple(reached[inside].T)] += features[inside] @ weight[r, s]
    return out


def numpy_col2im(cols, stride):
    channels, window_h, window_w, block_h, block_w = cols.shape
    image = np.zeros((channels, (block_h - 1) * stride + window_h, (block_w - 1) * stride + window_w), cols.dtype)
    for r, s in product(range(window_h), range(window_w)):
        image[:, r::stride, s::stride][:, :block_h, :block_w] += cols[:, r, s]
    return image


def milliseconds(function, args):
    time.sleep(0.1)  # The threads of the function before may still be spinning.
    times = []
    for _ in range(5):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def schedule_of(kernel, args):
    explanation = kernel.explain(*args)
    if "The serial version ran" in explanation:
        return "serial"
    return ", ".join(word for word in ("threaded", "vectorised") if re.search(rf"^ +{word}", explanation, re.M))


def show(kernel, reference, *args):
    """Prints a row of the table, and returns the kernel's result."""
    result, expected = kernel(*args), reference(*args)
    if not np.allclose(result, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max()):
        sys.exit(f"{kernel.__name__} differs from NumPy by {np.abs(result - expected).max()}")
    ours, theirs = milliseconds(kernel, args), milliseconds(reference, args)
    print(
        f"{kernel.__name__:12} {ours:9.1f} {theirs:9.1f} {theirs / ours:8.1f}x  {schedule_of(kernel, args) or 'serial'}"
    )
    return result


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description="Three scatter kernels over a LiDAR scan, beside NumPy.")
    parser.add_argument("scan", nargs="?", help=".npy, .npz or KITTI .bin; without it, a scan is generated")
    path = parser.parse_args(argv).scan
    every = scan_or_exit(path)[:, :3]
    reach = GRID * PILLAR / 2
    points = every[(np.abs(every[:, :2]) < reach).all(axis=1)]
    if not len(points):
        sys.exit(f"no point of {path} is within {reach:g} m of the origin, where the sensor should be")
    cells = np.floor(points[:, :2] / PILLAR).astype(np.int64) + GRID // 2
    occupied, pillar = np.unique(cells[:, 0] * GRID + cells[:, 1], return_inverse=True)
    coords = np.stack(np.divmod(occupied, GRID), axis=1)
    print(f"{path or 'A generated scan'}: {len(points):,} of {len(every):,} points, in {len(coords):,} pillars")
    print(f"Threads: {get_num_threads()}\n\n{'kernel':12} {'hybrid ms':>9} {'NumPy ms':>9} {'speed-up':>9}  ran")

    random = np.random.default_rng(0)
    features = np.tanh(points @ random.standard_normal((3, CHANNELS), np.float32))
    weight = random.standard_normal((3, 3, CHANNELS, CHANNELS), np.float32)
    pillars = show(scatter_add, numpy_scatter_add, features, pillar, len(coords))
    image = show(sparse_conv, numpy_sparse_conv, pillars, coords, weight, GRID)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(0, 1))[::2, ::2]
    show(col2im, numpy_col2im, np.ascontiguousarray(windows.transpose(2, 3, 4, 0, 1)), 2)
    print("\nAll three agree with NumPy.")


if __name__ == "__main__":
    main(sys.argv[1:])
