"""Tools that rewrite modules, and places other than files that modules come from."""

import importlib
import pickle
import sys
import zipfile
from pathlib import Path

import pytest

import hybrid
from hybrid import CompileError
from hybrid.codegen.loading import keys
from tests.packages import PACKAGES, ROOT, files_of

HELPERS = """
def shift(x: int, by: int = 1) -> int:
    def inner(y: int) -> int:
        return y + by
    assert x > 0
    moved: int = inner(x)
    return moved

class Scale:
    def apply(self, x: int) -> int:
        return x * 2

scale = Scale()
"""
KERNELS = """
from hybrid import hybrid
from . import helpers

@hybrid
def double(x: int) -> int:
    return helpers.scale.apply(x)

@hybrid(wraparound=True)
def kernel(x: int) -> int:
    result: int = double(helpers.shift(x))
    return result
"""
HOOKS = {
    "typeguard": "typeguard.install_import_hook('hooked')",
    "beartype": "import beartype.claw; beartype.claw.beartype_package('hooked')",
    "jaxtyping": "jaxtyping.install_import_hook('hooked', 'beartype.beartype')",
    "coverage": "coverage.Coverage(branch=True).start()",
}


@pytest.mark.parametrize("tool", HOOKS)
def test_under_a_hook_an_unedited_module_compiles_and_an_edited_one_does_not(run_python, tmp_path, tool):
    pytest.importorskip(tool)
    (tmp_path / "hooked").mkdir()
    for name, text in ("__init__", ""), ("helpers", HELPERS), ("kernels", KERNELS), ("edited", HELPERS):
        (tmp_path / "hooked" / f"{name}.py").write_text(text)
    printed = run_python(
        f"""
        import pathlib, {tool}
        {HOOKS[tool]}
        import hybrid
        from hooked import edited, kernels
        print(kernels.kernel(3), hybrid(kernels.helpers.shift)(3, by=2))
        file = pathlib.Path(edited.__file__)
        text = file.read_text()
        for edit in ("y + by", "y - by"), ("assert x > 0", ""), ("x > 0", "x > 1"):
            file.write_text(text.replace(*edit))
            try:
                print(hybrid(lambda x: edited.shift(x))(3))
            except hybrid.CompileError as error:
                print("has changed" in str(error))
        """,
        HYBRID_EMULATE="1",
    )
    assert printed == "8 5\nTrue\nTrue\nTrue\n"


@pytest.mark.parametrize(("tool", "name"), [("typeguard", "typechecked"), ("beartype", "beartype")])
def test_a_checkers_decorator_is_seen_through_but_no_other_is(run_python, tool, name):
    pytest.importorskip(tool)
    printed = run_python(
        f"""
        import functools, hybrid
        from {tool} import {name} as checked

        def plus_ten(function):
            @functools.wraps(function)
            def wrapper(x):
                return function(x) + 10
            return wrapper

        @plus_ten
        @checked
        def helper(x: int) -> int:
            return x + 1

        @hybrid
        @checked
        def kernel(x: int) -> int:
            return helper(x) * 2

        print(kernel.emulate(1))
        """
    )
    assert printed == "24\n"


def test_a_hook_that_changes_the_meaning_is_named(run_python, tmp_path):
    (tmp_path / "macros.py").write_text("def changed(x): return x + 1\ndef untouched(x): return x * 3\n")
    printed = run_python(
        """
        import hybrid, importlib.machinery, importlib.util

        class Minus(importlib.machinery.SourceFileLoader):
            def source_to_code(self, data, path):
                return compile(data.replace(b"+", b"-"), path, "exec")

        spec = importlib.util.spec_from_loader("macros", Minus("macros", "macros.py"))
        spec.loader.exec_module(macros := importlib.util.module_from_spec(spec))
        print(hybrid(macros.untouched).emulate(2))
        try:
            hybrid(macros.changed).emulate(2)
        except hybrid.CompileError as error:
            print(error)
        """
    )
    assert printed.startswith("6\nthe import hook Minus has rewritten `changed`")


@pytest.fixture
def importable(monkeypatch):
    """Imports the module `sample` from a folder or a zip file."""

    def load(place):
        monkeypatch.syspath_prepend(place)
        return importlib.import_module("sample")

    yield load
    sys.modules.pop("sample", None)


def test_an_edit_is_noticed_in_a_function_whose_asserts_pytest_rewrote(tmp_path, importable):
    text = "def edited(x):\n    assert x > 0\n    return x + 1\ndef kept(x):\n    assert x > 0\n    return x + 2\n"
    (tmp_path / "test_asserting.py").write_text(text)
    (tmp_path / "sample.py").write_text("from test_asserting import edited, kept")
    module = importable(tmp_path)
    (tmp_path / "test_asserting.py").write_text(text.replace("+ 1", "+ 5"))
    assert "@pytest_ar" in vars(sys.modules.pop("test_asserting"))
    assert hybrid(module.kept).emulate(1) == 3
    with pytest.raises(CompileError, match="has changed"):
        hybrid(module.edited).emulate(1)


def test_lambdas_that_change_places_on_their_line_keep_their_own_source(tmp_path, importable):
    (tmp_path / "sample.py").write_text("f, g = lambda x: x + 1, lambda x: x + 2\n")
    module = importable(tmp_path)
    (tmp_path / "sample.py").write_text("f, g = lambda x: x + 2, lambda x: x + 1\n")
    assert (hybrid(module.f).emulate(0), hybrid(module.g).emulate(0)) == (1, 2)


PLAIN = "import hybrid\n# é\n@hybrid\ndef kernel(é):\n    return [7, 8][é]\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("# é", "\f").encode(),
        PLAIN.replace("# é", "# \u2028 \x85 \x1c").encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.replace("import hybrid\n# é", "# coding: cp1252\nimport hybrid").encode("cp1252"),
    ],
    ids=["BOM", "form feed", "separators", "CRLF", "CR", "cp1252"],
)
def test_a_zipped_module_of_any_style(tmp_path, importable, content):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("sample.py", content)
    kernel = importable(tmp_path / "app.zip").kernel
    del sys.modules["sample"]  # so that it pickles by value
    assert kernel.emulate(1) == pickle.loads(pickle.dumps(kernel)).emulate(1) == 8
    assert kernel._repr_markdown_() == "````python\n@hybrid\ndef kernel(é):\n    return [7, 8][é]\n````"


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_text_with_any_line_ending(ending):
    assert hybrid.from_source(("\ufeff" + PLAIN).replace("\n", ending)).emulate(0) == 7


def test_a_file_that_is_not_in_the_encoding_that_it_claims_says_so(tmp_path, importable):
    (tmp_path / "sample.py").write_bytes(b"def f(x):\n    return x\n# caf\xe9\n")
    try:
        function = importable(tmp_path).f
    except SyntaxError:
        pytest.skip("this Python decodes comments")
    with pytest.raises(CompileError, match="cannot be decoded"):
        hybrid(function).emulate(1)


# Later versions of Python build deeper trees.
@pytest.mark.parametrize("terms", [1200, 5000] if sys.version_info < (3, 12) else [100_000])
def test_an_expression_too_deep_for_a_syntax_tree_is_refused(terms):
    with pytest.raises(CompileError, match="nested too deeply"):
        hybrid.from_source("def f(x): return " + " + ".join(["x"] * terms)).emulate(1)


def test_hybrid_itself_runs_from_a_zip_file_and_has_the_same_cache_keys(run_python, tmp_path):
    with zipfile.ZipFile(tmp_path / "hybrid.zip", "w") as archive:
        for folder, installed in PACKAGES.items():
            for path in files_of(folder):
                archive.write(ROOT / folder / path, Path(installed, path))
    program = """
        import hybrid, numpy as np
        from hybrid.codegen.loading import keys
        kernel = hybrid(lambda x: np.sort(x)[0])
        header = kernel.compile(np.ones(3)).export(".", name="least")[1].read_text()
        print(".zip" in keys.__file__, kernel(np.array([3.0, 2.0])), "HYBRID_OK" in header, keys._compiler().hex())
    """
    assert run_python(program, PYTHONPATH=str(tmp_path / "hybrid.zip")) == f"True 2.0 True {keys._compiler().hex()}\n"
