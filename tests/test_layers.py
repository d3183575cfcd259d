"""The shape of the source: imports point down, private names stay at home, and folders stay small."""

import ast
import graphlib
import importlib
import os
import tomllib
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = {"hybrid": "hybrid", "codegen": "hybrid.codegen", "ir": "hybrid.ir"}  # and the packages that they install as
MOST_MODULES = 12  # in one folder

# Lowest first. A module lies in the layer with the longest prefix of its name. "" is `hybrid` and its loose modules.
LAYERS = (
    *("ir.maths", "ir", "ir.analysis", "ir.verify", "ir.passes"),
    *("ir.derive", "ir.derive.reverse", "ir.derive.gradient"),
    *("ir.schedule", "ir.schedule.loops", "ir.schedule.threads", "ir.schedule.vectors"),
    *("ir.schedule.manual", "ir.schedule.driver", "ir.pipeline"),
    *("codegen", "codegen.instructions", "codegen.llvm", "codegen.loading", "codegen.export"),
    *("keywords", "base"),
    *("frontend.source", "frontend.state", "frontend.numbers", "frontend.operations", "frontend.objects"),
    *("frontend.recipes", "frontend.kinds", "frontend.random"),
    *("frontend.library", "frontend.syntax", "frontend", "emulator", "printer"),
    *("runtime", "runtime.derived", "runtime.tensors", "runtime.versions", "api", ""),
    *("ops.adapters", "ops.grids", "ops", "testing", "torch", "spconv", "command", "__main__"),
)
# Private names of CPython, NumPy, Numba and llvmlite, for which they have nothing public.
BORROWED = {"_replace", "_make", "_fields", "_at_fork_reinit", "_ARRAY_API", "_lock", "_dispose", "_overload_func"}
BORROWED |= {"_bit_generator", "_can_compile", "_dispatcher", "_frozen", "_typed", "_cfn"}
# And of PyTorch.
BORROWED |= {
    "_C",
    "_modules",
    "_ops",
    "_functorch",
    "_is_tracing",
    "_AutoDispatchBelowAutograd",
    "_are_functorch_transforms_active",
    "_current_level",
    "_len_torch_dispatch_stack",
    "_to_dlpack_versioned",
}
PUBLIC = {
    "hybrid": ("hybrid", "script", "from_source", "CompileError", "emulation", "Const", "kernel", "keywords"),
    "hybrid.command": ("main",),
    "hybrid.compiled": ("Compiled",),
    "hybrid.kernel": ("Kernel",),
    "hybrid.keywords": ("Const", "output_tensor", "parallel"),
    "hybrid.ops": ("scatter", "rulebook"),
    "hybrid.schedule": ("Schedule",),
    "hybrid.testing": ("arguments", "assert_agree", "check"),
}


@cache
def source():
    """The syntax tree of each module. Does not follow the links from hybrid/ to the other two folders."""
    return {
        ".".join((package, *path.relative_to(ROOT / folder).with_suffix("").parts)).removesuffix(
            ".__init__"
        ): ast.parse(path.read_bytes())
        for folder, package in FOLDERS.items()
        for parent, _, names in os.walk(ROOT / folder)
        for path in (Path(parent, name) for name in names if name.endswith(".py"))
    }


def with_planted(module, text):
    return source() | {module: ast.Module([*source()[module].body, *ast.parse(text).body], [])}


def imports(node, modules, annotations=True):
    """What is imported anywhere in `node`: the module, and the name taken from it or ""."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, "") for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, f"line {node.lineno} has a relative import"
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            yield (whole, "") if whole in modules else (node.module, alias.name)
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
        yield from ((arg.value, "") for arg in node.args[:1] if isinstance(arg, ast.Constant))
    if annotations or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, modules, annotations)


def height(module):
    if module == "hybrid.ir":  # which has only what declares classes
        return -1
    within = [layer for layer in LAYERS if f"{module}.".startswith(f"hybrid.{layer}.")]
    return LAYERS.index(max(within, key=len, default=""))


def upward_imports(modules):
    return {
        (module, other)
        for module, tree in modules.items()
        for other, _ in imports(tree, modules)
        if other in ("ir", "codegen") or (other.partition(".")[0] == "hybrid" and height(other) > height(module))
    }


def circle(modules):
    """Annotations may name a neighbour that imports them, but no code that runs may."""
    graph = {module: {other for other, _ in imports(tree, modules, False)} for module, tree in modules.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def is_private(name):
    return isinstance(name, str) and name.startswith("_") and not name.endswith("_") and name not in BORROWED


def defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def attributes_in(tree):
    """Each with the text of its owner."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name) | ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"), [owner, ast.Constant(name), *_]
            ) if is_private(name):
                yield ast.unparse(owner), name


def crossing_names(modules):
    defined = {module: set(defined_in(tree)) for module, tree in modules.items()}
    found = set()
    for module, tree in modules.items():
        found |= {(module, name) for _, name in imports(tree, modules) if is_private(name)}
        for owner, name in attributes_in(tree):
            homes = {other for other, names in defined.items() if name in names}
            if module not in homes or (owner != "self" and len(homes) > 1):
                found.add((module, name))
    return found


def test_imports_point_down_and_private_names_stay_in_their_files():
    assert upward_imports(source()) == circle(source()) == crossing_names(source()) == set()


@pytest.mark.parametrize(
    "text",
    [
        "from hybrid.api.kernel import Kernel",
        "def late():\n    from hybrid.api import kernel",
        "def late():\n    importlib.import_module('hybrid.api.kernel')",
        "if TYPE_CHECKING:\n    import hybrid.api.kernel",
    ],
)
def test_an_upward_import_is_noticed(text):
    planted = with_planted("hybrid.runtime.gate", text)
    assert upward_imports(planted) == {("hybrid.runtime.gate", "hybrid.api.kernel")}


def test_a_circle_within_a_layer_is_noticed():
    planted = with_planted("hybrid.api.pickling", "def late():\n    from hybrid.api.kernel import Kernel")
    assert circle(planted) == {"hybrid.api.kernel", "hybrid.api.pickling"}


@pytest.mark.parametrize(
    "text", ["from hybrid.runtime.versions import _gate", "versions._gate", "self._gate", "getattr(versions, '_gate')"]
)
def test_a_private_name_from_elsewhere_is_noticed(text):
    assert crossing_names(with_planted("hybrid.api.kernel", text)) == {("hybrid.api.kernel", "_gate")}


def packages():
    return {module.rpartition(".")[0] for module in source()} - {""}


def test_each_folder_is_a_small_layer_that_is_installed():
    for package in packages():
        inside = [module for module in source() if module.rpartition(".")[0] == package and module not in packages()]
        assert len(inside) <= MOST_MODULES, f"{package} is due to be split"
        assert package.removeprefix("hybrid").removeprefix(".") in LAYERS
    assert {f"hybrid.{layer}".removesuffix(".") for layer in LAYERS} <= source().keys()
    assert set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == packages()


def test_tests_are_laid_out_like_the_source():
    folders = {".".join(path.parent.relative_to(ROOT / "tests").parts) for path in ROOT.glob("tests/*/**/test_*.py")}
    assert {folder for folder in folders if f"hybrid.{folder}" not in packages()} == {"fuzz", "platforms", "stored"}


def test_only_codegen_imports_llvmlite():
    users = [module for module, tree in source().items() for other, _ in imports(tree, ()) if "llvmlite" in other]
    assert {module.split(".")[1] for module in users} == {"codegen"}


@pytest.mark.parametrize("path", PUBLIC)
def test_released_import_paths_still_work(path):
    assert set(PUBLIC[path]) <= vars(importlib.import_module(path)).keys()
