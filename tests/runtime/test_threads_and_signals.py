import sys

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.ir.target import Target

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def run(run_python):
    prelude = """
        import os, signal, threading, time, warnings
        import numpy as np
        from tests.runtime.stressed import *
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    """
    return lambda source: run_python(prelude + source, HYBRID_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")


def test_a_forked_child_starts_its_own_pool_whatever_other_threads_were_doing(run):
    printed = run("""
        def fork_and_check():
            if (child := os.fork()) == 0:
                signal.alarm(200)
                right = scatter_is_right() and hybrid(lambda x: x + 1, cache=False)(1) == 2
                os._exit(0 if right and threads_alive() == 3 else 1)
            print(os.waitpid(child, 0)[1], scatter_is_right())

        def compile_forever():
            while True:
                hybrid(lambda x: x * 2, cache=False)(1)
                time.sleep(0.001)

        assert scatter_is_right() and threads_alive() == 3
        fork_and_check()
        long_rows(np.zeros(4), 1)
        for target, args in (long_rows, (np.zeros(4), 2**60)), (compile_forever, ()):
            (thread := threading.Thread(target=target, args=args, daemon=True)).start()
            wait_for_cpu(thread)
            fork_and_check()
    """)
    assert printed == "0 True\n" * 3


def test_the_interpreter_exits_during_calls(run):
    printed = run("""
        def call_forever():
            while True:
                scatter(np.ones((2000, 8), np.float32), np.zeros(2000, int), 1)

        scatter_is_right(), long_rows(np.zeros(4), 1), endless(-np.ones(1))
        for target, args in (call_forever, ()), (endless, (np.zeros(1),)), (long_rows, (np.zeros(4), 2**60)):
            (thread := threading.Thread(target=target, args=args, daemon=True)).start()
            wait_for_cpu(thread)
        print("leaving")
    """)
    assert printed == "leaving\n"


def test_an_idle_pool_uses_no_cpu(run):
    printed = run("""
        assert scatter_is_right() and threads_alive() == 3
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.5)
        print(time.process_time() - before)
    """)
    assert float(printed) < 0.01


@pytest.mark.parametrize("size", [0, Target.fuel, Target.fuel + 1, 2 * Target.fuel + 3])
def test_a_loop_that_is_cut_into_strips_misses_nothing(size):
    @hybrid
    def fill(x):
        total = 0
        for i in range(1, x.shape[0]):
            x[i] += i
        for i in range(x.shape[0]):
            total += x[i]
        return total

    x = np.zeros(size, np.int64)
    assert fill(x) == size * (size - 1) // 2
    assert np.array_equal(x, np.arange(size))


def test_a_signal_handler_may_call_kernels_and_need_not_stop_one(run):
    printed = run("""
        def handle(*_):
            calls.append(scatter_is_right())
            if len(calls) == 2:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise TimeoutError

        calls = []
        scatter_is_right(), long_rows(np.zeros(4), 1)
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.3)
        try:
            long_rows(np.zeros(4), 2**60)
        except TimeoutError:
            print(calls[:2])
    """)
    assert printed == "[True, True]\n"
