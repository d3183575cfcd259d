"""LiDAR scans for the examples and benchmarks: read a real one, or make one up."""

from __future__ import annotations

import sys
import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]

SENSOR = np.array([0.0, 0.0, 2.0])
REACH = 75.0  # metres
CLASSES = ("ground", "building", "tree", "car")
_USUAL_KEYS = ("pc", "points", "xyz")


def scan_or_exit(path: str | None) -> Points:
    """The scan that a command line names, or a generated one."""
    try:
        return read_scan(path) if path else generated_scan()
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        sys.exit(f"cannot read the scan {path}: {error}")


def read_scan(path: str | Path) -> Points:
    """Rows of x, y, z and any further columns, from .npy, .npz or KITTI .bin. Beams with no return are dropped."""
    path = Path(path)
    if path.suffix.lower() == ".bin":
        columns = 5 if path.name.lower().endswith(".pcd.bin") else 4  # nuScenes adds the beam's number
        if path.stat().st_size % (4 * columns):
            raise ValueError(f"its {path.stat().st_size} bytes are not whole rows of {columns} float32 values")
        points = np.fromfile(path, "<f4").reshape(-1, columns)
    elif path.suffix.lower() in (".npy", ".npz"):
        points = _read_numpy(path)
    else:
        raise ValueError("the name must end in .npy, .npz or .bin")
    if points.ndim != 2 or not 3 <= points.shape[1] <= 16 or points.dtype.kind not in "fiu":
        raise ValueError(f"it holds {points.dtype} {list(points.shape)}, not a row of x, y, z, ... for each point")
    points = points[np.isfinite(points[:, :3]).all(axis=1)]
    if not len(points):
        raise ValueError("it holds no finite point")
    return np.ascontiguousarray(points, np.float32)


def _read_numpy(path: Path) -> Points:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it is not a NumPy file")
        file.seek(0)
        content = np.load(file)
        if isinstance(content, np.ndarray):
            return content
        keys = [key for key in _USUAL_KEYS if key in content] or list(content)
        if len(keys) != 1:
            raise ValueError(f"it holds the arrays {list(content)}; save the points under the name 'points'")
        return np.asarray(content[keys[0]])


def generated_scan(beams: int = 64, turns: int = 3200, seed: int = 0) -> Points:
    return labelled_scan(beams, turns, seed)[0]


def labelled_scan(beams: int = 64, turns: int = 3200, seed: int = 0) -> tuple[Points, NDArray[np.int64]]:
    """What a spinning sensor sees of a crossroads, with its rings and shadows, and each point's place in `CLASSES`."""
    random = np.random.default_rng(seed)
    pitch = np.radians(2.4 - 20 * np.linspace(0, 1, beams) ** 1.7)  # the beams crowd near the horizon
    heading = np.linspace(-np.pi, np.pi, turns, endpoint=False) + 1e-4
    pitch, heading = np.meshgrid(pitch, heading, indexing="ij")
    rays = np.stack([np.cos(pitch) * np.cos(heading), np.cos(pitch) * np.sin(heading), np.sin(pitch)])
    distance = np.where(rays[2] < 0, -SENSOR[2] / rays[2], np.inf)
    labels = np.zeros(distance.shape, np.int64)
    for centre, size, depth, name in _street(random):
        low = np.array([centre[0] - size[0] / 2, centre[1] - size[1] / 2, 0]) - SENSOR
        facing = np.flatnonzero(
            np.abs(np.angle(np.exp(1j * heading[0]) / complex(*centre)))
            <= np.arcsin(min(1, np.hypot(*size[:2]) / 2 / np.hypot(*centre)))
        )
        first, second = (corner[:, None, None] / rays[:, :, facing] for corner in (low, low + size))
        enter, leave = np.minimum(first, second).max(axis=0), np.maximum(first, second).min(axis=0)
        enter += random.exponential(depth, enter.shape)
        hits = (enter > 0) & (enter < leave) & (enter < distance[:, facing])
        distance[:, facing] = np.where(hits, enter, distance[:, facing])
        labels[:, facing] = np.where(hits, CLASSES.index(name), labels[:, facing])
    distance += random.normal(0, 0.02, distance.shape)
    seen = distance < REACH
    return np.ascontiguousarray(SENSOR + (rays[:, seen] * distance[seen]).T, np.float32), labels[seen]


def _street(random: np.random.Generator) -> list[tuple[tuple[float, float], tuple[float, float, float], float, str]]:
    """Boxes on the ground: centre, size, how far a beam gets into one, and its class."""
    boxes = []
    for side in (-1, 1):
        for x in (-62, -44, -26, 26, 44, 62):
            boxes.append(((x, side * random.uniform(26, 34)), (15.0, 14.0, random.uniform(4, 9)), 0.01, "building"))
            boxes.append(((x + random.uniform(-6, 6), side * 15.0), (3.5, 3.5, 5.0), 1.5, "tree"))
        for x in random.choice(np.arange(-66, 67, 6), 9, replace=False):
            boxes.append(((float(x), side * random.choice([4.5, 9.0])), (4.4, 1.8, 1.5), 0.02, "car"))
        for y in (24, 38, 55):
            boxes.append(((random.choice([-5.0, 5.0]), side * float(y)), (1.8, 4.4, 1.5), 0.02, "car"))
    return boxes
