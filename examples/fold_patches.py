"""Denoise a picture patch by patch, and fold the overlapping patches back into one.

python examples/fold_patches.py [patches.png]      from left to right: the original, with noise, restored
"""

import sys

import numpy as np
from pictures import save_png, side_by_side

from hybrid import ops

SIZE, PATCH, STRIDE, NOISE = 256, 8, 2, 0.15


def picture():
    """[1, 3, SIZE, SIZE]: a sun over striped hills."""
    y, x = np.mgrid[:SIZE, :SIZE] / SIZE
    image = np.stack([0.3 + 0.6 * y, 0.5 + 0.3 * y, 0.9 - 0.3 * y], axis=-1)
    image[np.hypot(x - 0.7, y - 0.3) < 0.14] = 1, 0.85, 0.2
    image[y > 0.6 + 0.08 * np.sin(7 * x)] = 0.2, 0.35, 0.4
    field = y > 0.75 + 0.06 * np.cos(5 * x)
    image[field] = np.outer(1 + 0.4 * np.sin(70 * (x + y))[field], (0.3, 0.6, 0.2))
    return image.transpose(2, 0, 1)[None].astype(np.float32)


def denoised(image):
    """Keeps, of each patch, the directions in which patches vary more than noise would make them."""
    cols = ops.im2col(image, PATCH, stride=STRIDE)
    patches = cols.reshape(3 * PATCH * PATCH, -1)
    mean = patches.mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(np.cov(patches, dtype=np.float32))
    kept = directions[:, variances > 1.5 * NOISE**2]
    cleaned = (mean + kept @ (kept.T @ (patches - mean))).reshape(cols.shape)
    overlaps = ops.col2im(np.ones_like(cols), SIZE, stride=STRIDE)
    return ops.col2im(cleaned, SIZE, stride=STRIDE) / overlaps


def main(path="patches.png"):
    original = picture()
    noisy = original + NOISE * np.random.default_rng(0).standard_normal(original.shape, np.float32)
    restored = denoised(noisy)
    save_png(path, side_by_side(*(image[0].transpose(1, 2, 0) for image in (original, noisy, restored))))
    errors = np.std(noisy - original), np.std(restored - original)
    print(f"Error with noise {errors[0]:.3f}, restored {errors[1]:.3f}. Wrote {path}")
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:])
