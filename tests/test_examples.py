import importlib
from pathlib import Path

import numpy as np
import pytest

from examples.scans import generated_scan, read_scan, scan_or_exit

POINTS = np.array([[1, 2, 3, 0.5], [4, 5, 6, 0.25], [7, 8, 9, 0]], np.float32)


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Imports an example as if it were run as a script, in an empty folder."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


def picture(path):
    return pytest.importorskip("matplotlib.image").imread(path)


def test_the_demo_agrees_with_numpy_on_the_tuned_path(example, capsys):
    example("demo").main()
    printed = capsys.readouterr().out
    assert printed.count("threaded, vectorised") == 3
    assert "agree with NumPy" in printed


@pytest.mark.long
def test_the_birds_eye_picture_has_x_to_the_right_and_y_up(example):
    pytest.importorskip("torch")
    wall = np.random.default_rng(0).uniform((20, 40, 0, 0), (30, 41, 2, 1), (2000, 4))
    wall.astype("<f4").tofile("wall.bin")
    example("lidar_birds_eye").main(["wall.bin", "-o", "wall.png"])
    lit = np.argwhere(picture("wall.png").any(axis=2))
    np.testing.assert_allclose([lit.min(axis=0), lit.max(axis=0)], [(194, 500), (199, 550)], atol=1)


def test_folded_patches_have_less_noise(example):
    noisy, restored = example("fold_patches").main()
    assert restored < noisy / 3
    assert picture("patches.png").shape == (256, 3 * 256 + 12, 3)


def test_labels_spread_along_the_graph(example):
    assert example("message_passing").main() > 0.95
    assert picture("graph.png").std() > 0.05


def test_deposition_conserves_mass(example):
    assert example("deposit_particles").main() == pytest.approx(1, abs=1e-12)
    assert picture("density.png").std() > 0.05


@pytest.mark.long
def test_dots_are_fitted_to_the_picture(example):
    first, last = example("fit_splats").main(steps=60)
    assert last < first / 10
    start, fitted, wanted = (picture("splats.png")[:, at : at + 128] for at in (0, 134, 268))
    assert abs(fitted - wanted).mean() < abs(start - wanted).mean() / 3


@pytest.mark.long
def test_the_sparse_network_learns_to_segment_a_street_that_it_has_not_seen(example, capsys):
    pytest.importorskip("torch")
    assert min(example("train_sparse_network").main(["--steps", "40"])) > 0.7
    assert "40/40" in capsys.readouterr().err
    found, truth = picture("segments.png")[:, :750], picture("segments.png")[:, 756:]
    assert len(np.unique(truth.reshape(-1, 3), axis=0)) == 5
    assert (found == truth).all(axis=2)[truth.any(axis=2)].mean() > 0.9


def test_a_generated_scan_is_repeatable_and_has_more_than_ground():
    points = generated_scan(16, 400)
    assert np.array_equal(points, generated_scan(16, 400))
    assert 0.1 < np.mean(points[:, 2] > 0.2) < 0.9


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("scan.npy", lambda file: np.save(file, np.asfortranarray(POINTS, ">f8"))),
        ("holes.npy", lambda file: np.save(file, np.insert(POINTS, 1, np.nan, axis=0))),
        ("scan.npz", lambda file: np.savez(file, POINTS)),
        ("labelled.NPZ", lambda file: np.savez_compressed(file, labels=[1, 2, 3], points=POINTS)),
        ("kitti.bin", POINTS.tofile),
        ("nuscenes.pcd.bin", np.pad(POINTS, ((0, 0), (0, 1))).tofile),
    ],
)
def test_scans_are_read(name, save, tmp_path):
    with open(tmp_path / name, "wb") as file:
        save(file)
    np.testing.assert_array_equal(read_scan(tmp_path / name)[:, :4], POINTS, strict=True)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("scan.ply", lambda file: None, "must end in .npy, .npz or .bin"),
        ("text.npy", lambda file: file.write(b"1 2 3"), "not a NumPy file"),
        ("cut.npz", lambda file: file.write(b"PK\3\4"), "not a zip file"),
        ("cut.bin", lambda file: file.write(bytes(20)), "20 bytes are not whole rows"),
        ("empty.bin", lambda file: None, "no finite point"),
        ("columns.npy", lambda file: np.save(file, np.ones((3, 99))), r"float64 \[3, 99\]"),
        ("two.npz", lambda file: np.savez(file, a=POINTS, b=POINTS), r"\['a', 'b'\]"),
    ],
)
def test_a_file_that_is_no_scan_ends_the_program_with_the_reason(name, save, message, tmp_path):
    with open(tmp_path / name, "wb") as file:
        save(file)
    with pytest.raises(SystemExit, match=f"{name}: .*{message}"):
        scan_or_exit(str(tmp_path / name))
