import sys

import pytest

from hybrid.command import main
from tests.codegen.export import kernels

SCATTER = [f"{kernels.__name__}:scatter", "--args", "float32[:,:]", "int64[:]", "int", "stride=2"]


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.parametrize(
    ("stage", "phrase"),
    [
        ("script", "def scatter("),
        ("optimized", "check("),
        ("llvm", "@hybrid_entry("),
        ("asm", "hybrid_entry:"),
        ("explain", "scatter(values: float32[:, :], index: int64[:]"),
    ],
)
def test_show_prints_each_stage(capsys, stage, phrase):
    assert main(["show", *SCATTER, "--stage", stage]) == 0
    assert phrase in capsys.readouterr().out


def test_show_takes_a_file(capsys):
    assert main(["show", f"{kernels.__file__}:power", "--args", "float32", "2"]) == 0
    assert "def power(" in capsys.readouterr().out


def test_show_finds_the_kernels_behind_an_operator(capsys):
    args = ["float32[:,:]", "int64[:]", "float32[:,:]", "reduce='max'"]
    assert main(["show", "hybrid.ops:scatter", "--args", *args, "--stage", "explain"]) == 0
    assert "(out: float32[:, :], index: int64[:]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["show", "nowhere.py:f"], "nowhere.py"),
        (["show", "kernels.py"], "file.py:kernel"),
        (["show", f"{kernels.__name__}:absent"], "has pad, scatter"),
        (["show", f"{kernels.__name__}:twice", "--args", "1"], "called none"),
        (["show", *SCATTER[:2], "float33[:]"], "cannot read the argument 'float33[:]'"),
        (["show", *SCATTER[:3]], "missing 3 required"),
        (["show", *SCATTER[:2], "float32[:]", *SCATTER[3:]], "kernels.py"),
        (["export", *SCATTER, "--target", "riscv64"], "the targets are"),
        (["export", *SCATTER, "--target", "aarch64-linux-gnu", "--cpu", "x86-64"], "there are generic"),
        (["export", f"{kernels.__name__}:unrolled", "--args", "float32[:]"], "needs `x.shape[0]` as a constant"),
        (["export", f"{kernels.__name__}:shifted", "--args", "int", "int"], "needs `bits` as a constant"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(capsys, args, message):
    assert main(args) == 1
    assert message in capsys.readouterr().err


def test_an_extent_that_is_compiled_in_is_demanded(tmp_path):
    assert main(["export", f"{kernels.__name__}:unrolled", "--args", "float32[3]", "--target", "x86_64-linux-gnu"]) == 0
    assert b"on axis 0, but must have 3" in (tmp_path / "unrolled.o").read_bytes()
