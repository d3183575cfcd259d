import errno
import hashlib
import os
import runpy
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import hybrid
from hybrid import Const, HybridWarning, output_tensor, parallel
from hybrid.api.kernel import variant
from hybrid.codegen import machine
from hybrid.codegen.loading import jit, keys, native, store
from hybrid.command.cli import main
from hybrid.runtime.locks import compile_lock

X = np.arange(4.0)
has_owners = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="Windows leaves it to access lists")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    with compile_lock:
        jit.runtime()
    monkeypatch.setenv("HYBRID_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    """Those of a kernel's entry."""
    return compiled_by_llvm(monkeypatch, "@hybrid_entry")


def compiled_by_llvm(monkeypatch, symbol=""):
    seen, object_code = [], machine.object_code

    def noted(text, *args):
        seen.extend([text] * (symbol in text))
        return object_code(text, *args)

    monkeypatch.setattr(machine, "object_code", noted)
    return seen


def pick(x, i):
    return x[i]


def test_a_second_process_runs_no_pass_and_no_optimiser(run_python):
    source = """
        import sys, numpy as np, hybrid
        from hybrid.codegen import machine
        if sys.argv[1] == "warm":
            del machine.object_code

        @hybrid
        def count(values):
            counts = output_tensor((3,), "int64")
            for i in range(values.shape[0]):
                counts[values[i]] += 1
            return counts

        print(count(np.array([0, 2, 2])), "hybrid.ir.pipeline" in sys.modules)
    """
    assert run_python(source, "cold", PYTHONHASHSEED="1") == "[1 0 2] True\n"
    assert run_python(source, "warm", PYTHONHASHSEED="2") == "[1 0 2] False\n"


def test_a_hit_keeps_faults_prints_warnings_and_the_views_of_the_code(compilations, capsys):
    def made_anew():
        class TooBig(Exception):
            pass

        def limit(value):
            if value > 50:
                raise TooBig(f"{value:.1f} is over")

        def running(x, start):
            for i in parallel(1, x.shape[0]):
                x[i] += x[i - 1]
            print(f"{x[start]:5.2f}", start > 0)
            limit(x[-1])

        return hybrid(running), TooBig

    views = []
    for kernel, error in made_anew(), made_anew():
        with pytest.warns(HybridWarning, match="serially"), pytest.raises(error, match=r"^60\.0 is over$") as caught:
            kernel(X * 10, 1)
        assert [frame.name for frame in traceback.extract_tb(caught.tb)][-2:] == ["running", "limit"]
        assert capsys.readouterr().out == "10.00 True\n"
        with pytest.raises(IndexError, match=r"index -1 .*wraparound=True"):
            kernel(X.copy(), -1)
        compiled = kernel.compile(X, 1)
        views.append((compiled.explain(), compiled.script(optimized=True), compiled.llvm(), compiled.asm()))
    assert len(compilations) == 1
    assert views[0] == views[1]


MOVABLE = """
def limit(value):
    if value > 50:
        raise ValueError(value)

@hybrid
def running(x, y):
    for i in parallel(1, x.shape[0]):
        x[i] += x[i - 1]
    for i in range(x.shape[0]):
        y[i] = x[i] * 2
    limit(x[-1])
"""


@pytest.mark.filterwarnings("ignore::hybrid.HybridWarning")
def test_a_kernel_that_has_moved_hits_and_names_its_new_lines(tmp_path, compilations):
    for name, shift in ("one.py", 0), ("one.py", 7), ("two.py", 30):
        (tmp_path / name).write_text("from hybrid import hybrid, parallel" + "\n" * shift + MOVABLE)
        kernel, x = runpy.run_path(str(tmp_path / name))["running"], X * 10
        with pytest.warns(HybridWarning, match=rf"\(line {9 + shift}\)") as warned, pytest.raises(ValueError) as caught:
            kernel(x, x)
        frames = [(os.path.basename(frame.filename), frame.lineno) for frame in traceback.extract_tb(caught.tb)]
        assert (frames[-2:], warned[0].lineno) == ([(name, 12 + shift), (name, 4 + shift)], 8 + shift)
        assert f"`for i` (line {10 + shift}): `y` and `x` overlap" in kernel.explain()
    assert len(compilations) == 1


def test_code_for_gdb_that_has_moved_misses(tmp_path, compilations):
    for shift in 0, 7:
        (tmp_path / "one.py").write_text("\n" * shift + "def one(x):\n    return x[1]")
        assert hybrid(runpy.run_path(str(tmp_path / "one.py"))["one"], debug=True)(X) == 1
    assert len(compilations) == 2


def test_a_piece_is_compiled_from_the_entry_when_first_reached_and_then_kept(monkeypatch):
    def shift(x, y):
        for i in range(1, x.shape[0]):
            y[i] = x[i - 1] + 1

    seen, target = compiled_by_llvm(monkeypatch), replace(machine.host(), least_piece=1)
    variant(hybrid(shift), target=target)(X, X.copy())
    monkeypatch.setattr(native, "lower", None)
    for pieces in 1, 0:
        before, x = len(seen), np.zeros(4)
        variant(hybrid(shift), target=target)(x, x)
        assert (x.tolist(), len(seen) - before) == ([0, 1, 2, 3], pieces)


def test_helpers_and_constants_are_in_the_key(compilations):
    def apply(x, helper, scale: Const):
        return helper(x[1]) * scale

    def plus(value):
        return value + 1

    def minus(value):
        return value - 3

    cases = [(plus, 2.0, "4.0"), (minus, 2.0, "-4.0"), (plus, 0.0, "0.0"), (plus, -0.0, "-0.0")]
    for helper, scale, expected in cases * 2:
        assert str(hybrid(apply)(X, helper, scale)) == expected
    assert len(compilations) == len(cases)


def test_options_schedule_machine_and_compiler_are_in_the_key(compilations, monkeypatch):
    def double(x):
        out = output_tensor(x.shape, x.dtype)
        for i in range(x.shape[0]):
            out[i] = 2 * x[i]
        return out

    plain = hybrid(double)
    variants = [plain, *(plain.with_options(**{name: True}) for name in ("fastmath", "wraparound", "debug"))]
    variants += [variant(plain, target=replace(machine.host(), features="", cpu="generic"))]
    variants += [plain.schedule().split("i", 2).build()]
    for kernel in variants:
        assert kernel(X).tolist() == [0, 2, 4, 6]
    monkeypatch.setattr(keys, "_compiler", lambda: b"the next release")
    hybrid(double)(X)
    assert len(compilations) == len(variants) + 1


def test_the_compilers_own_source_and_llvm_are_in_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "files", lambda package: tmp_path)
    digests = set()
    for text, version in ("one", 1), ("two", 1), ("two", 2):
        (tmp_path / "pool.ll").write_text(text)
        monkeypatch.setattr(keys.llvm, "llvm_version_info", version)
        digests.add(keys._compiler.__wrapped__())
    assert len(digests) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda entry: b"", lambda entry: entry[:-100], lambda entry: entry[:-9] + bytes([entry[-9] ^ 1]) + entry[-8:]],
    ids=["empty", "truncated", "flipped"],
)
def test_a_damaged_entry_costs_one_recompile(folder, compilations, damage):
    hybrid(pick)(X, 1)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [hybrid(pick)(X, 2), hybrid(pick)(X, 3)] == [2, 3]
    assert len(compilations) == 2


def test_an_entry_under_another_key_is_ignored(folder):
    store.write("a" * 64, b"code")
    (folder / f"{'a' * 64}.hybrid").rename(folder / f"{'b' * 64}.hybrid")
    assert store.read("b" * 64) is None


@pytest.mark.parametrize("call", ["open", "replace"])
@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_disk_leaves_nothing_behind(folder, monkeypatch, call, code):
    def refuse(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, refuse)
        assert hybrid(pick)(X, 2) == 2
    assert not list(folder.iterdir())


def test_a_file_in_place_of_the_folder_is_left_alone(folder):
    folder.write_text("mine")
    assert hybrid(pick)(X, 2) == 2
    assert folder.read_text() == "mine"


def test_readers_never_see_half_of_a_write():
    key, versions = "c" * 64, [bytes([number]) * 200_000 for number in range(4)]
    misses = [None] * (os.name == "nt")  # Windows will not open a file while it is being replaced
    store.write(key, versions[0])

    def write_and_read(number):
        store.write(key, versions[number % 4])
        return store.read(key)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(100))) <= {*versions, *misses}
    assert len(store.sizes()) == 1


@has_owners
@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(folder, compilations, capsys, mode):
    hybrid(pick)(X, 1)
    folder.chmod(mode)
    assert hybrid(pick)(X, 1) == hybrid(pick)(X.astype(int), 1) == 1
    assert (len(compilations), len(list(folder.iterdir()))) == (3, 1)
    main(["cache", "info"])
    assert "Not in use: another user can write" in capsys.readouterr().out


@has_owners
def test_what_another_user_owns_is_not_trusted(folder, monkeypatch):
    store.write("d" * 64, b"code")
    if os.geteuid() == 0:
        os.chown(folder, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert store.read("d" * 64) is None


def test_the_size_is_bounded_and_what_is_used_stays(folder, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 64_000)
    names = [hashlib.sha256(bytes([number])).hexdigest() for number in range(200)]
    for number, key in enumerate(names):
        store.write(key, bytes(1000))
        os.utime(folder / f"{key}.hybrid", (number, number))
        assert store.read(names[0])
    assert 32_000 < sum(store.sizes()) <= 64_000


def test_cache_false_touches_no_disk(run_python, folder):
    run_python("import hybrid; assert hybrid(lambda x: x + 1, cache=False)(1) == 2")
    assert not folder.exists()


def test_the_default_folder_is_the_platforms(monkeypatch):
    import platformdirs

    monkeypatch.delenv("HYBRID_CACHE_DIR")
    assert store.folder() == platformdirs.user_cache_dir("hybrid")


def test_info_counts_and_clear_removes_only_entries(folder, capsys):
    hybrid(pick)(X, 1)
    (folder / "notes.txt").write_text("mine")
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    assert f"{folder}\nEntries: 1\n" in capsys.readouterr().out
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
