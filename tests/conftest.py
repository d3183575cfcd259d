"""What all tests share: a cache of their own, the IR's verifier, and the rules for missing tools."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MISSING = re.compile(r"could not import|not installed")
ONLY_FOR_COMPARISON = re.compile(r"spconv|numba", re.IGNORECASE)


def pytest_addoption(parser):
    parser.addoption("--require-tools", action="store_true", help="fail, not skip, where a tool or an extra is missing")


def pytest_configure(config):
    os.environ["HYBRID_VERIFY"] = "1"
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the folder
        folder = os.environ["HYBRID_CACHE_DIR"] = tempfile.mkdtemp(prefix="hybrid-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def _required(report, config):
    if config.getoption("require_tools") and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        if MISSING.search(reason) and not ONLY_FOR_COMPARISON.search(reason):
            report.outcome, report.longrepr = "failed", f"--require-tools forbids this skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _required((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _required((yield), collector.config)


@pytest.fixture(scope="session")
def tool():
    """Gives a program's path, or skips the test."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def worker():
    """Judges programs in a second process."""
    from tests.fuzz.worker import Worker  # here, so that other tests need none of the fuzzer

    with Worker() as worker:
        yield worker


@pytest.fixture
def child_environment():
    return {**os.environ, "PYTHONPATH": str(ROOT)}


@pytest.fixture
def run_python(tmp_path, child_environment):
    """Runs source text as the main script of a new process, which must succeed. Gives what it printed."""

    def run(source, *args, **variables):
        script = tmp_path / "main.py"
        script.write_text(textwrap.dedent(source), "utf-8")
        command, environment = [sys.executable, script, *args], child_environment | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
