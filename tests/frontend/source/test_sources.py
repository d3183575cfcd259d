"""Wherever a kernel is typed, its source is found, and is the source that Python ran."""

import importlib.util
import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hybrid
from hybrid import CompileError

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(hybrid.__file__).parent.parent)}
MODULE = (
    "from hybrid import hybrid\ndef helper(x):\n    return x + 1\n@hybrid\ndef kernel(x):\n    return helper(x) * 2\n"
)


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    "content",
    [
        MODULE.replace("    ", "\t"),
        MODULE.replace("\n", "\r\n"),
        "\ufeff" + MODULE,
        MODULE.replace("x", "größe").replace("helper", "助手"),
        ("# coding: latin-1\n\f\n" + MODULE.replace("x", "é")).encode("latin-1"),
        "from __future__ import annotations\n" + MODULE.replace("(x):", "(x: Undefined):").rstrip(),
    ],
    ids=["tabs", "CRLF", "BOM", "non-ASCII", "latin-1", "no final newline"],
)
def test_files_of_any_style(tmp_path, content):
    assert load(tmp_path / "styled.py", content).kernel.emulate(3) == 8


def test_carets_line_up_after_wide_characters():
    with pytest.raises(CompileError) as caught:
        hybrid.from_source("def f(é):\n\t名 = é + éé").emulate(1)
    assert "    名 = é + éé\n             ^^\n" in str(caught.value)


def test_methods_and_lambdas():
    class Shapes:
        factor = 5

        @staticmethod
        @hybrid
        def area(x):
            """A docstring
at the margin."""  # fmt: skip
            return x * x

        @hybrid
        def scaled(self, x):
            return self.factor * Shapes.area(x)

    first, second, nested = hybrid(lambda x: x + 1), hybrid(lambda x: x - 1), (lambda: lambda x: (lambda: x * 3)())()
    assert Shapes.area.emulate(3) == 9
    assert Shapes.scaled.emulate(Shapes(), 2) == 20
    assert (first.emulate(5), second.emulate(5), hybrid(nested).emulate(5)) == (6, 4, 15)


def test_a_file_that_is_edited_after_import_gives_the_kernel_that_was_imported(tmp_path):
    old = load(tmp_path / "edited.py", MODULE)
    new = load(tmp_path / "edited.py", MODULE.replace("+ 1", "+ 100").replace("* 2", "* 3"))
    (tmp_path / "edited.py").unlink()
    assert (old.kernel.emulate(3), new.kernel.emulate(3)) == (8, 309)


@pytest.mark.parametrize("edit", [("+ 1", "- 1"), ("+ 1", "+ 1.0"), ("def", "\n\ndef"), ("return", "(")])
def test_a_helper_that_is_edited_before_its_source_is_read_is_refused(tmp_path, edit):
    text = "def helper(x):\n    return x + 1\n"
    helper = load(tmp_path / "plain.py", text).helper
    (tmp_path / "plain.py").write_text(text.replace(*edit))
    with pytest.raises(CompileError, match="has changed since Python loaded it"):
        hybrid(lambda x: helper(x)).emulate(1)


@pytest.mark.parametrize("under_dash_c", [False, True])
def test_without_source_the_error_says_what_to_do(under_dash_c, monkeypatch):
    if under_dash_c:  # Python 3.13 files the text of `python -c` under the name that `eval` uses
        monkeypatch.setitem(linecache.cache, "<string>", (5, None, ["pass\n"], "<string>"))
    kernel = hybrid(eval("lambda x: x"))
    with pytest.raises(CompileError, match="from_source"):
        kernel.emulate(1)


def test_from_source():
    text = """
        import numpy as np

        def helper(n):
            return output_tensor((n,), "int8")

        @hybrid(wraparound=True)
        def last(n: Const, k=-1):
            return (helper(n) + np.arange(n))[k]
    """
    kernel = hybrid.from_source(text)
    assert kernel.emulate(4) == kernel.py_func(4) == 3
    for bad, words in ("x = 1", "defines no function"), ("def f(:", "line 1"):
        with pytest.raises(CompileError, match=words):
            hybrid.from_source(bad)


def test_py_func_sees_current_globals_and_leaves_them_alone(tmp_path):
    module = load(tmp_path / "live.py", "import hybrid\nK = 1\n@hybrid\ndef f():\n    return int8(K)\n")
    function, names = module.f.py_func, set(vars(module))
    module.K = 2
    assert function() == 2
    assert set(vars(module)) == names


@pytest.mark.skipif(sys.version_info < (3, 13), reason="earlier REPLs keep no source")
def test_the_repl():
    typed = "import hybrid\n@hybrid\ndef f(x):\n    return x * 7\n\nprint('got', f.emulate(6))\n"
    done = subprocess.run([sys.executable, "-i"], input=typed, env=ENVIRONMENT, capture_output=True, text=True)
    assert "got 42" in done.stdout, done.stderr


def test_notebook_cells(tmp_path):
    manager = pytest.importorskip("jupyter_client.manager")
    cells = [
        "import hybrid, math\ndef helper(x):\n    return math.floor(x) + 1",
        "%time pass\nimport numpy as np\n@hybrid\ndef f(x):\n    return np.int8(helper(x))\nassert f.emulate(1.5) == 2",
        "def helper(x):\n    return x + 10",
        "assert f.emulate(1.5) == 11",
        "assert hybrid(lambda x: x * 2).emulate(4) == 8",
    ]
    environment = ENVIRONMENT | {"IPYTHONDIR": str(tmp_path)}
    kernel, client = manager.start_new_kernel(env=environment, startup_timeout=120)
    try:
        for cell in cells:
            reply = client.execute_interactive(cell, timeout=120)["content"]
            assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_py_func_gives_helpers_the_keywords_too():
    def helper(x):
        return ceil_div(x, 2)  # noqa: F821

    assert hybrid(lambda x: helper(x)).py_func(5) == 3
