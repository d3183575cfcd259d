"""Ctrl-C stops every loop, and an error stops the call wherever it stops the serial run."""

import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends POSIX signals")

# `huge` has 2**50 elements, and `steps` is 2**60.
LOOPS = {
    "while": "while state[0] >= 0:\n    state[0] = state[0] * 0.5 + 1",
    "count": "for i in range(steps):\n    state[0] = state[0] * 0.5 + i",
    "array": "for x in huge:\n    state[0] = state[0] * 0.5 + x",
    "nested": "for j in range(len(state)):\n    for i in range(len(huge)):\n        state[0] += state[0] + huge[i]",
    "step": "for i in range(len(huge) - 1, 0, -3):\n    state[0] = state[0] * 0.5 + huge[i]",
    "break": "for i in range(len(huge)):\n    if huge[i] > 0:\n        break\n    state[0] = state[0] * 0.5 + 1",
    "tile": "for j in range(len(state)):\n    for i in range(len(huge)):\n        state[j] += huge[i] * j",
    "short rows": "for i in range(steps):\n    for j in range(len(state)):\n        state[0] = state[0] * 0.5 + j",
    "empty rows": "for i in range(steps):\n    state[0] += i\n    for j in range(-steps):\n        state[1] += j",
    "uneven rows": "for i in range(steps):\n    for j in range(i % 5):\n        state[0] = state[0] * 0.5 + j",
    "deep tile": (
        "for j in range(len(state)):\n    for i in range(len(huge)):\n        for k in range(len(state)):\n"
        "            state[j] += huge[i] * k"
    ),
    "library": "state[0] = huge.sum() + np.cumsum(state)[0]",
    "heavy body": "for i in range(steps):\n    for _ in range(200):\n        state[0] = math.lgamma(state[0] + 3) % 5",
    "allocation": "for i in range(steps):\n    a = np.zeros(len(state) << 14)\n    state[0] += a[int(state[1])]",
    # The first row is quick, so a caller that takes it is then left waiting for its workers.
    "workers": (
        "for j in range(len(state)):\n    for _ in range(steps * min(j, 1)):\n        state[j] = state[j] / 2 + 1"
    ),
}


@pytest.mark.parametrize("threads", ["1", "3"])
def test_ctrl_c_stops_any_loop_and_the_next_call_works(run_python, threads):
    kernels = [f"def kernel(state, huge, steps):\n{textwrap.indent(loop, '    ')}" for loop in LOOPS.values()]
    # The delay is counted in the main thread's CPU time, so that a busy machine does not matter.
    source = f"""
        import os, signal, threading, time
        import numpy as np
        from hybrid import from_source
        from tests.runtime.stressed import scatter_is_right

        def interrupt():
            sent.append(time.clock_gettime(clock))
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sent, clock = [], time.pthread_getcpuclockid(threading.get_ident())
        for text in {kernels!r}:
            args = np.zeros(40), np.broadcast_to(np.zeros(1), 2**50), 2**60
            compiled = from_source("import math, numpy as np\\n" + text).compile(*args)
            signal.alarm(60)
            try:
                threading.Timer(0.05, interrupt).start()
                compiled(*args)
            except KeyboardInterrupt:
                print(time.clock_gettime(clock) - sent[-1] < 0.5 and scatter_is_right())
    """
    printed = run_python(source, HYBRID_NUM_THREADS=threads)
    assert dict(zip(LOOPS, printed.split(), strict=True)) == dict.fromkeys(LOOPS, "True")


def test_no_thread_runs_ahead_of_an_error_into_an_endless_loop(run_python):
    printed = run_python("""
        import signal
        import numpy as np
        from hybrid import set_num_threads
        from tests.runtime.stressed import threaded

        @threaded
        def scatter_to_root(parent, item, out):
            for e in range(len(item)):
                root = item[e]
                while parent[root] != root:
                    root = parent[root]
                for f in range(out.shape[1]):
                    out[root, f] += 0.5

        @threaded
        def root_of_each(parent, item, out):
            for e in range(len(item)):
                root = item[e]
                while parent[root] != root:
                    root = parent[root]
                out[e, 0] = root

        @threaded
        def by_columns(parent, item, out):
            for f in range(out.shape[1]):
                for e in range(len(item)):
                    root = item[e] if f == 0 else 98
                    while parent[root] != root and (f or e < 9):
                        root = parent[root]
                    out[e, f] = root

        @threaded
        def sum_of_roots(parent, item, out):
            total = 0.0
            for e in range(len(item)):
                root = item[e]
                while parent[root] != root:
                    root = parent[root]
                total += root / 3
            out[0, 0] = total

        @threaded
        def checked_last(parent, item, out):
            for e in range(len(item)):
                root = item[e] % 100
                while parent[root] != root:
                    root = parent[root]
                out[item[e] if item[e] > 99 else 0, 0] += parent[item[e]] / 3 + root

        parent, item = np.arange(100), np.arange(20_000) % 90
        parent[98], parent[99], item[3], item[4:] = 99, 98, 1000, 98  # a stray item, and after it a cycle
        for kernel in scatter_to_root, root_of_each, by_columns, sum_of_roots, checked_last:
            for threads in 1, 2, 6:
                set_num_threads(threads)
                signal.alarm(60)
                try:
                    kernel(parent, item, np.zeros((20_000, 8)))
                except IndexError as error:
                    print("index 1000" in str(error))
    """)
    assert printed == "True\n" * 15
