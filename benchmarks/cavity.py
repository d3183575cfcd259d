"""Flow in a box whose lid slides, written as a NumPy user would: long slice statements in a time loop."""

from __future__ import annotations

from typing import Any

import numpy as np

from hybrid import hybrid


@hybrid
def cavity_flow(
    u: Any, v: Any, p: Any, steps: int, sweeps: int, dt: float, dx: float, dy: float, rho: float, nu: float
) -> None:
    source = np.zeros_like(p)
    for _ in range(steps):
        u0 = u.copy()
        v0 = v.copy()
        source[1:-1, 1:-1] = rho * (
            ((u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx) + (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dy)) / dt
            - ((u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx)) ** 2
            - 2 * (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * dy) * (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * dx)
            - ((v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dy)) ** 2
        )
        for _ in range(sweeps):
            p0 = p.copy()
            p[1:-1, 1:-1] = (
                (p0[1:-1, 2:] + p0[1:-1, :-2]) * dy**2
                + (p0[2:, 1:-1] + p0[:-2, 1:-1]) * dx**2
                - dx**2 * dy**2 * source[1:-1, 1:-1]
            ) / (2 * (dx**2 + dy**2))
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        u[1:-1, 1:-1] = (
            u0[1:-1, 1:-1]
            - u0[1:-1, 1:-1] * dt / dx * (u0[1:-1, 1:-1] - u0[1:-1, :-2])
            - v0[1:-1, 1:-1] * dt / dy * (u0[1:-1, 1:-1] - u0[:-2, 1:-1])
            - dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, :-2])
            + nu * dt / dx**2 * (u0[1:-1, 2:] - 2 * u0[1:-1, 1:-1] + u0[1:-1, :-2])
            + nu * dt / dy**2 * (u0[2:, 1:-1] - 2 * u0[1:-1, 1:-1] + u0[:-2, 1:-1])
        )
        v[1:-1, 1:-1] = (
            v0[1:-1, 1:-1]
            - u0[1:-1, 1:-1] * dt / dx * (v0[1:-1, 1:-1] - v0[1:-1, :-2])
            - v0[1:-1, 1:-1] * dt / dy * (v0[1:-1, 1:-1] - v0[:-2, 1:-1])
            - dt / (2 * rho * dy) * (p[2:, 1:-1] - p[:-2, 1:-1])
            + nu * dt / dx**2 * (v0[1:-1, 2:] - 2 * v0[1:-1, 1:-1] + v0[1:-1, :-2])
            + nu * dt / dy**2 * (v0[2:, 1:-1] - 2 * v0[1:-1, 1:-1] + v0[:-2, 1:-1])
        )
        u[0, :] = 0
        u[:, 0] = 0
        u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = 0
        v[-1, :] = 0
        v[:, 0] = 0
        v[:, -1] = 0


def cavity_flow_args(size: int = 61, steps: int = 20) -> tuple[Any, ...]:
    spacing = 2 / (size - 1)
    return *np.zeros((3, size, size)), steps, 50, spacing**2, spacing, spacing, 1.0, 0.1
