"""Scatters a chunked array on a Dask cluster: each chunk makes a partial grid, and Dask adds the parts.

pip install "dask[distributed]"
python examples/dask_scatter.py
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from hybrid import get_num_threads, hybrid, output_tensor

SIDE = 64


@hybrid
def count_by_cell(points):
    """Integer parts add up to the same total however the points are chunked. Float parts would not, bit for bit."""
    grid = output_tensor((1, SIDE, SIDE), "int64")
    for p in range(points.shape[0]):
        grid[0, int(points[p, 0] * SIDE), int(points[p, 1] * SIDE)] += 1
    return grid


def main():
    points = da.random.default_rng(0).random((1_000_000, 2), chunks=(125_000, 2))
    parts = points.map_blocks(count_by_cell, new_axis=2, chunks=(1, SIDE, SIDE), meta=np.empty((0, 0, 0), np.int64))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        grid = parts.sum(axis=0).compute()
        threads = list(client.run(get_num_threads).values())
    print(f"{len(threads)} worker processes, with {threads} kernel threads")
    expected, *_ = np.histogram2d(*points.compute().T, bins=SIDE, range=[(0, 1), (0, 1)])
    print(f"{grid.sum()} points in {SIDE} x {SIDE} cells, equal to NumPy's: {np.array_equal(grid, expected)}")


if __name__ == "__main__":
    main()
