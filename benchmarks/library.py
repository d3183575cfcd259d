"""NumPy's functions inside a kernel, against the same call in Numba: `python -m benchmarks.library [names]`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.timing import ms, race, table
from hybrid import hybrid

FLOOR = 0.8  # of Numba's speed
COUNT = 100_000

# Each parameter's name says which of `_inputs` it is given.
CASES: dict[str, Callable[..., Any]] = {
    "concatenate": lambda x, y: np.concatenate((x, y)),
    "stack": lambda x, y: np.stack((x, y)),
    "hstack": lambda m: np.hstack((m, m)),
    "vstack": lambda m: np.vstack((m, m)),
    "dstack": lambda m: np.dstack((m, m)),
    "column_stack": lambda x, y: np.column_stack((x, y)),
    "append": lambda x: np.append(x, 1.0),
    "delete": lambda x, few: np.delete(x, few),
    "array_split": lambda m: np.array_split(m, 4)[1],
    "repeat": lambda x: np.repeat(x, 3),
    "repeat_each": lambda x, ids: np.repeat(x, ids & 3),
    "resize": lambda short: np.resize(short, (300, 300)),
    "roll": lambda x: np.roll(x, 17),
    "take": lambda x, ids: np.take(x, ids),
    "take_along_axis": lambda x, ids: np.take_along_axis(x, ids, 0),
    "select": lambda x, y: np.select([x > 1, y > 0], [x, y]),
    "indices": lambda m: np.indices(m.shape),
    "rot90": lambda m: np.rot90(m).copy(),
    "diag": lambda short: np.diag(short),
    "trace": lambda m: np.trace(m),
    "tri": lambda m: np.tri(len(m)),
    "triu": lambda m: np.triu(m),
    "triu_indices": lambda m: np.triu_indices(len(m)),
    "fill_diagonal": lambda m: np.fill_diagonal(m, 1.0),
    "sort": lambda x: np.sort(x),
    "argsort": lambda x: np.argsort(x),
    "partition": lambda x: np.partition(x, 500)[500],
    "argpartition": lambda x: np.argpartition(x, 500)[500],
    "searchsorted": lambda knots, x: np.searchsorted(knots, x),
    "digitize": lambda x, knots: np.digitize(x, knots),
    "unique": lambda ids: np.unique(ids),
    "isin": lambda ids: np.isin(ids, ids[:500]),
    "isin_few": lambda ids, few: np.isin(ids, few),
    "union1d": lambda x, y: np.union1d(x, y),
    "intersect1d": lambda ids: np.intersect1d(ids, ids + 500),
    "setdiff1d": lambda ids: np.setdiff1d(ids, ids + 500),
    "median": lambda x: np.median(x),
    "median_sorted": lambda grid: np.median(grid),
    "median_short": lambda x: np.array([np.median(x[i : i + 7]) for i in range(10_000)]),
    "percentile": lambda x: np.percentile(x, (5.0, 50.0, 95.0)),
    "quantile": lambda x: np.quantile(x, 0.3),
    "nanmedian": lambda gaps: np.nanmedian(gaps),
    "nanpercentile": lambda gaps: np.nanpercentile(gaps, 30.0),
    "nansum": lambda gaps: np.nansum(gaps),
    "nanprod": lambda gaps: np.nanprod(np.sign(gaps)),
    "nanmin": lambda gaps: np.nanmin(gaps),
    "nanmax": lambda gaps: np.nanmax(gaps),
    "nanmean": lambda gaps: np.nanmean(gaps),
    "nanvar": lambda gaps: np.nanvar(gaps),
    "nanstd": lambda gaps: np.nanstd(gaps),
    "nancumsum": lambda gaps: np.nancumsum(gaps),
    "bincount": lambda ids: np.bincount(ids),
    "histogram": lambda x: np.histogram(x, 50),
    "histogram_edges": lambda x, knots: np.histogram(x, knots),
    "ptp": lambda x: np.ptp(x),
    "average": lambda x, grid: np.average(x, weights=grid + 4),
    "cov": lambda m: np.cov(m[:8]),
    "corrcoef": lambda x, y: np.corrcoef(x, y),
    "linspace": lambda x: np.linspace(0.0, 1.0, len(x)),
    "logspace": lambda x: np.logspace(0.0, 1.0, len(x)),
    "geomspace": lambda x: np.geomspace(1.0, 9.0, len(x)),
    "interp": lambda x, knots: np.interp(x, knots, knots * knots),
    "interp_sorted": lambda grid, knots: np.interp(grid, knots, knots * knots),
    "vander": lambda x: np.vander(x, 4),
    "diff": lambda x: np.diff(x, 2),
    "ediff1d": lambda x: np.ediff1d(x),
    "trapezoid": lambda x, grid: np.trapezoid(x, grid),
    "unwrap": lambda x: np.unwrap(x),
    "convolve": lambda x, short: np.convolve(x, short),
    "correlate": lambda x, short: np.correlate(x, short),
    "hanning": lambda x: np.hanning(len(x)),
    "norm": lambda x: np.linalg.norm(x, 1),
    "cross": lambda points: np.cross(points, points[::-1]),
    "kron": lambda small: np.kron(small, small),
    "outer": lambda knots: np.outer(knots, knots),
    "vdot": lambda x, y: np.vdot(x, y),
    "det": lambda small: np.linalg.det(small),
    "slogdet": lambda small: np.linalg.slogdet(small)[1],
    "solve": lambda small: np.linalg.solve(small, small[0]),
    "solve_large": lambda m: np.linalg.solve(m, m[0]),
    "inv": lambda small: np.linalg.inv(small),
    "cholesky": lambda small: np.linalg.cholesky(small),
    "matrix_power": lambda small: np.linalg.matrix_power(small, 5),
}


def _inputs() -> dict[str, Any]:
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, COUNT))
    root = random.normal(size=(8, 8))
    return {
        "x": x,
        "y": y,
        "gaps": np.where(y > 1.3, np.nan, x),
        "grid": np.linspace(-3, 3, COUNT),
        "knots": np.sort(y[:300]),
        "short": y[:31],
        "ids": random.integers(0, 5000, COUNT),
        "few": np.array([3, 1000, 77, 4000]),
        "m": random.normal(size=(300, 300)),
        "points": random.normal(size=(COUNT, 3)),
        "small": root @ root.T + np.eye(8),
    }


def _is_close(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, tuple):
        return all(map(_is_close, ours, theirs))
    return ours is theirs or (np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, 1e-9, equal_nan=True))


def main(names: Sequence[str] = ()) -> bool:
    """Whether our results were right."""
    if not peers.installed("numba"):
        print("Skipped: Numba is not installed.\n")
        return True
    import numba

    if unknown := set(names) - CASES.keys():
        sys.exit(f"There is no {', '.join(sorted(unknown))}. Choose from: {' '.join(CASES)}")
    inputs, behind, wrong = _inputs(), [], []

    def row(name: str) -> tuple[str, ...]:
        function = CASES[name]
        args = [inputs[each].copy() for each in function.__code__.co_varnames[: function.__code__.co_argcount]]
        calls = {"ours": partial(hybrid(function), *args), "numba": partial(numba.njit(function), *args)}
        wrong.extend([name] * (not _is_close(calls["ours"](), function(*args))))
        calls["numba"]()
        seconds = race(calls, rounds=3)
        ratio = seconds["numba"] / seconds["ours"]
        behind.extend([name] * (ratio < FLOOR))
        return name + " (wrong)" * (name in wrong), ms(seconds["ours"]), ms(seconds["numba"]), f"{ratio:.2f}"

    table(("Function", "Ours, ms", "Numba, ms", "Ratio"), map(row, names or CASES))
    print(f"Under {FLOOR} of Numba's speed: {', '.join(behind) or 'none'}.\n")
    return not wrong


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
