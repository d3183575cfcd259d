"""Threads, Ctrl-C, the cache and the command, by means that every system has. `make platforms` runs these on each."""

import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.api.kernel import versions_of
from hybrid.codegen.loading import jit
from hybrid.testing.agreement import using_threads
from tests.runtime import stressed


def test_tasks_run_at_the_same_time_on_workers_that_sleep_between_calls(run_python):
    """Each task waits for the next, so no thread could finish them alone."""
    printed = run_python("""
        import ctypes, threading, time
        from hybrid.codegen.loading import jit

        meeting, seen = threading.Barrier(3, timeout=100), set()

        @ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)
        def task(*_):
            meeting.wait()
            seen.add(threading.get_ident())

        run_tasks = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)(jit.runtime()["hybrid_run_tasks"])
        for _ in range(5):
            assert run_tasks((ctypes.c_int64 * 69)(0, 3), task, None, 3) == 0
            time.sleep(0.05)
        print(len(seen), meeting.broken)
    """)
    assert printed == "3 False\n"


def test_many_threads_call_and_compile_at_once(monkeypatch):
    fresh = stressed.scatter.with_options(cache=False)
    monkeypatch.setattr(stressed, "scatter", fresh)
    start = threading.Barrier(8)

    def work(number):
        start.wait()
        assert hybrid(lambda x: (x * x).sum(), cache=False)(
            np.arange(number + 1.0) if number % 2 else np.arange(number + 1)
        ) == sum(k * k for k in range(number + 1))
        for turn in range(40):
            assert stressed.scatter_is_right(turn, (np.float32, np.float64)[(number + turn) % 2])
            with pytest.raises(IndexError, match=f"index {100 + number} is out"):
                fresh(np.ones((500, 8)), np.where(np.arange(500) == 10 * turn, 100 + number, 0), 50)

    with using_threads(3), ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert len(versions_of(fresh).made) == 2
    assert ctypes.c_int64.from_address(jit.runtime()["hybrid_jobs"]).value


TABLE = np.full(50, 1.0)


def test_what_a_kernel_reads_may_be_replaced_by_another_thread(monkeypatch):
    class Holder:
        weights = np.full(50, 1.0)

    holder, stop = Holder(), threading.Event()
    kernel = hybrid(lambda holder: TABLE.sum() + holder.weights.sum())
    kernel(holder)

    def replace_all():
        while not stop.is_set():
            globals()["TABLE"], Holder.weights = np.full(50, 1.0), np.full(50, 1.0)
            np.full(50, np.nan), np.full(50, np.nan)  # in the memory that has just been freed
            stop.wait(1e-5)

    with ThreadPoolExecutor(4) as pool:
        replacing = pool.submit(replace_all)
        try:
            totals = list(pool.map(lambda _: {kernel(holder) for _ in range(3000)}, range(3)))
        finally:
            stop.set()
        replacing.result()
    assert totals == [{100.0}] * 3


def test_workers_round_as_their_caller_does(run_python):
    source = """
        import ctypes, platform
        from hybrid.codegen.loading import jit
        from tests.runtime.stressed import *

        @threaded
        def nudge(x, steps):
            for i in range(x.shape[0]):
                for _ in range(steps):
                    x[i] += 1e-30

        nudge = nudge.compile(np.ones(4000), 1)
        nudge(np.ones(4000), 1)
        upward = 0x200 if os.name == "nt" else 0x800 if platform.machine() == "x86_64" else 0x400000
        for mode in upward, 0:
            ctypes.CDLL({"Windows": "ucrtbase", "Linux": "libm.so.6"}.get(platform.system())).fesetround(mode)
            nudge(x := np.ones(4000), 50_000)
            print(len(set(x)), x[0] > 1, ctypes.c_int64.from_address(jit.runtime()["hybrid_jobs"]).value)
    """
    assert run_python(source, HYBRID_NUM_THREADS="3") == "1 True 2\n1 False 3\n"


def test_ctrl_c_stops_a_call_and_the_next_one_works(run_python):
    source = """
        import signal, threading
        from tests.runtime.stressed import *

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for kernel, args in (endless, (np.zeros(1),)), (long_rows, (np.zeros(4), 2**60)):
            compiled = kernel.compile(*args)
            try:
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                compiled(*args)
            except KeyboardInterrupt:
                print(scatter_is_right())
    """
    assert run_python(source, HYBRID_NUM_THREADS="3") == "True\nTrue\n"


def test_the_command_shows_a_file_and_a_second_process_finds_its_code(tmp_path, child_environment):
    (file := tmp_path / "a b.py").write_text("from hybrid import hybrid\n@hybrid\ndef twice(x):\n    return x * 2.5\n")
    variables = child_environment | {"HYBRID_CACHE_DIR": os.fspath(tmp_path / "caché")}

    def python(*args):
        return subprocess.check_output([sys.executable, *args], env=variables, cwd=tmp_path, errors="replace")

    assert "fmul" in python("-m", "hybrid", "show", f"{file}:twice", "--args", "float64[:]", "--stage", "llvm")
    call = "twice(numpy.ones(2)), 'hybrid.ir.pipeline' in sys.modules".replace(
        "twice", f"runpy.run_path({str(file)!r})['twice']"
    )
    assert python("-c", f"import runpy, sys, numpy; print({call})") == "[2.5 2.5] False\n"
    assert "Removed 2" in python("-m", "hybrid", "cache", "clear")


def test_calls_work_where_the_gate_does_not_know_the_objects(run_python):
    printed = run_python("""
        import gc, numpy as np
        from hybrid.codegen.loading import interpreter
        interpreter._HEADER = 24
        from hybrid import hybrid
        from hybrid.codegen.loading import jit

        @hybrid
        def parts(x, rows, k, scale):
            made = x * scale
            print(k, x[:2])
            return x, x[k:], made, made, made[::-1], [rows[k], made], np.float32(k), x[k] > 0

        x, rows = np.arange(4.0), [np.ones(2), np.zeros(3)]
        same, tail, made, again, backwards, listed, number, truth = parts(x, rows, 1, np.float16(2))
        assert same is x and again is made and listed[0] is rows[1] and np.shares_memory(tail, x)
        made[0] = 9
        del made, again, listed
        gc.collect()
        parts(x, rows, 0, np.float16(5))
        print(tail, backwards, repr(number), repr(truth), "hybrid_call" in jit.runtime())
        try:
            parts(x, rows, 2, np.float16(2))
        except IndexError:
            print("raised")
    """)
    assert printed.splitlines()[2:] == [
        "[1. 2. 3.] [6. 4. 2. 9.] np.float32(1.0) np.True_ False",
        "2 [0. 1.]",
        "raised",
    ]
