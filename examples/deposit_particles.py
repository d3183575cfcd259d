"""Deposit a million particles on a periodic grid, as a particle-mesh simulation does at every step.

python examples/deposit_particles.py [density.png]
"""

import math
import sys

import numpy as np
from pictures import save_png

from hybrid import hybrid, output_tensor

GRID, PARTICLES_PER_SIDE = 512, 1024


@hybrid
def deposit(position, mass, size):
    """Cloud-in-cell: each particle spreads its mass over the four nodes around it."""
    density = output_tensor((size, size), mass.dtype)
    for p in range(len(position)):
        i, j = math.floor(position[p, 0]), math.floor(position[p, 1])
        dx, dy = position[p, 0] - i, position[p, 1] - j
        for a in range(2):
            for b in range(2):
                density[(i + a) % size, (j + b) % size] += mass[p] * (dx if a else 1 - dx) * (dy if b else 1 - dy)
    return density


def cosmic_web():
    """Particles that start on a lattice and slide down a random potential, which gathers them into filaments."""
    side = PARTICLES_PER_SIDE
    waves = np.stack(np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij")) * side
    wavenumber = np.maximum(np.hypot(*waves), 1)
    noise = np.fft.rfft2(np.random.default_rng(0).standard_normal((side, side)))
    shift = np.fft.irfft2(1j * waves * noise * wavenumber**-2.4 * np.exp(-wavenumber / 60))
    return (np.indices((side, side)) * GRID / side + 11 * shift / shift.std()).reshape(2, -1).T.copy()


def main(path="density.png"):
    position = cosmic_web()
    density = deposit(position, np.full(len(position), 1 / len(position)), GRID)
    brightness = np.log1p(density / density.mean()) / 2.5
    save_png(path, brightness[..., None] ** (1.2, 1.8, 0.8))
    print(f"{len(position):,} particles of total mass 1 left {density.sum():.12f} on the grid. Wrote {path}")
    return density.sum()


if __name__ == "__main__":
    main(*sys.argv[1:])
