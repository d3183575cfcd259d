"""The package as users install it."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.packages import PACKAGES, ROOT, files_of


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    if not all(map(importlib.util.find_spec, ("pip", "setuptools"))):
        pytest.skip("pip or setuptools is not installed")
    copy = tmp_path / "source"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, copy)
    return copy


def install_and_use(requirement, folder):
    """In a new environment, which borrows the dependencies of this one so as to need no network."""
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    python, site = folder / "env/bin/python", Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--ignore-installed", "--no-cache-dir"
    run(python, "-m", "pip", "install", *options, requirement, cwd=folder)
    wanted = [
        Path(installed, path) for name, installed in PACKAGES.items() for path in files_of(name, folder / "source")
    ]
    assert [path for path in wanted if not (site / path).exists()] == []

    work = folder / "work"
    work.mkdir()
    for name in "ir.py", "codegen.py":
        (work / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    for name in "demo.py", "scans.py":
        shutil.copy(ROOT / "examples" / name, work)
    assert "scatter_add" in run(python, "demo.py", cwd=work)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    (work / "example.py").write_text(f"{example}print(int(out.sum()), int(by_messages.sum()), hybrid.__file__)")
    assert run(python, "example.py", cwd=work) == f"12800000 6400000 {site / 'hybrid/__init__.py'}\n"
    export = "export", "demo.py:col2im", "--args", "float32[:,:,:,:,:]", "stride=2", "--target", "aarch64-linux-gnu"
    assert run(folder / "env/bin/hybrid", *export, cwd=work) == "col2im.o\ncol2im.h\n"
    assert "Entries" in run(python, "-m", "hybrid", "cache", "info", cwd=work)


def test_a_wheel_built_from_the_sdist_holds_everything_and_runs_the_demo(source, tmp_path):
    pytest.importorskip("build")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name} == {"hybrid"}
    install_and_use(wheel, tmp_path)


def test_an_install_from_a_git_url_runs_the_demo(source, tmp_path, tool):
    git = tool("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in ("init",), ("add", "."), ("commit", "-m", "Everything"):
        run(*git, *command, cwd=source)
    install_and_use(f"git+{source.as_uri()}", tmp_path)
