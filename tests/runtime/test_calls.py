import copy
import sys

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.base import settings
from hybrid.codegen import system


def mixed(x, /, pair=(1, 2), *rest, scale=10):
    return (x[0] + pair[0] * pair[1] + len(rest)) * scale


def three(a, b, c):
    c[0] = a[0] + b[0]


def python_frames(call):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names[1:]


def test_a_plain_call_runs_no_python():
    kernel, x = hybrid(three), np.ones(1)
    kernel(x, x, x)
    assert python_frames(lambda: kernel(x, x, x)) == []
    assert x[0] == 4


@pytest.mark.parametrize(("args", "kwargs"), [((), {}), (((3, 4), 0, 0), {}), ((), {"scale": 2, "pair": (5, 6)})])
def test_defaults_keywords_and_tuples_are_matched_and_then_reach_the_gate(args, kwargs):
    kernel, x = hybrid(mixed), np.ones(1)
    assert kernel(x, *args, **kwargs) == kernel(x, *args, **kwargs) == mixed(x, *args, **kwargs)
    assert "_serve" not in python_frames(lambda: kernel(x, *args, **kwargs))


def test_a_wrong_call_gets_pythons_own_message():
    kernel, x = hybrid(three), np.ones(1)
    kernel(x, x, x)
    with pytest.raises(TypeError, match=r"three\(\) missing 1 required positional argument: 'c'"):
        kernel(x, x)
    with pytest.raises(TypeError, match=r"this is three\(a: float64\[:\]"):
        kernel.compile(x, x, x)(x, x, np.ones(1, np.float32))


def test_a_kernel_is_copied_as_a_function_is():
    kernel = hybrid(three)
    assert copy.copy(kernel) is copy.deepcopy(kernel) is kernel


def test_notebooks_show_the_source():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    shown, _ = formatter.format(hybrid(three))
    assert shown["text/markdown"] == "````python\ndef three(a, b, c):\n    c[0] = a[0] + b[0]\n````"


@pytest.mark.parametrize(("ours", "openmp", "expected"), [("", "", 8), ("", "2", 2), ("", "x", 8), ("20", "1", 20)])
def test_the_default_thread_count(monkeypatch, ours, openmp, expected):
    monkeypatch.setattr(settings, "usable_cpus", lambda: 8)
    monkeypatch.setenv("HYBRID_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert settings._initial_threads() == expected


@pytest.mark.parametrize(("text", "cpus"), [("150000 100000\n", 2), ("max 100000\n", settings.MAX_THREADS)])
def test_a_containers_quota_counts(tmp_path, text, cpus):
    (tmp_path / "cpu.max").write_text(text)
    assert (system.cpu_quota(str(tmp_path / "cpu.max")) or settings.MAX_THREADS) == cpus


def test_importing_loads_no_compiler_and_no_other_library(run_python):
    printed = run_python("import sys, numpy; old = set(sys.modules); import hybrid; print(*set(sys.modules) - old)")
    loaded = set(printed.split())
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"hybrid"}
    assert not loaded & {"hybrid.frontend", "hybrid.ir.nodes"}
    assert {name for name in loaded if name.startswith("hybrid.codegen.")} == {"hybrid.codegen.system"}
