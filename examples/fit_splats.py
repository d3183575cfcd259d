"""Move and tint some soft dots, by gradient descent through their scatter, until they show a picture.

python examples/fit_splats.py [splats.png]
"""

import math
import sys

import numpy as np
from pictures import save_png, side_by_side

import hybrid

SIZE, DOTS, REACH = 128, 600, 9


@hybrid
def paint(centre, width, colour, size):
    """Each dot adds a bell of its colour to the pixels around it."""
    image = np.zeros((size, size, 3))
    for dot in range(len(centre)):
        row, column = math.floor(centre[dot, 0]), math.floor(centre[dot, 1])
        for y in range(max(row - REACH, 0), min(row + REACH + 1, size)):
            for x in range(max(column - REACH, 0), min(column + REACH + 1, size)):
                squared = (y - centre[dot, 0]) ** 2 + (x - centre[dot, 1]) ** 2
                image[y, x] += math.exp(-squared / (2 * width[dot] ** 2)) * colour[dot]
    return image


@hybrid
def error(centre, width, colour, picture):
    return np.mean((paint(centre, width, colour, len(picture)) - picture) ** 2)


def flower():
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    radius, angle = np.hypot(y, x)[..., None], np.arctan2(y, x)[..., None]
    petals = (radius < 0.62 + 0.28 * np.cos(6 * angle)) * (
        0.55 + 0.45 * np.cos(4 * radius + np.array([-2.0, 1.5, -3.5]))
    )
    return np.where(radius < 0.18, (1.0, 0.8, 0.1), petals)


def main(path="splats.png", steps=300):
    picture, random = flower(), np.random.default_rng(0)
    dots = random.uniform(0.1 * SIZE, 0.9 * SIZE, (DOTS, 2)), np.full(DOTS, 2.0), random.uniform(0, 0.4, (DOTS, 3))
    start, error_and_gradients = paint(*dots, SIZE), hybrid.value_and_grad(error, (0, 1, 2))
    rates, moments, errors = (0.4, 0.05, 0.02), [np.zeros((2, *each.shape)) for each in dots], []
    for step in range(1, steps + 1):
        value, gradients = error_and_gradients(*dots, picture)
        errors.append(value)
        for values, gradient, rate, (mean, square) in zip(dots, gradients, rates, moments, strict=True):  # Adam
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            values -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
        dots[1].clip(0.6, REACH / 3, out=dots[1])
    save_png(path, side_by_side(start, paint(*dots, SIZE), picture))
    print(f"The squared error fell from {errors[0]:.4f} to {errors[-1]:.4f} in {steps} steps. Wrote {path}")
    return errors[0], errors[-1]


if __name__ == "__main__":
    main(*sys.argv[1:])
