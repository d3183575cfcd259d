"""A fork at any moment of another thread's first use leaves a child that can use kernels."""

import os

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there are no forks")

PRELUDE = """
        import faulthandler, os, signal, sys, threading, time, warnings
        import hybrid

        faulthandler.dump_traceback_later(200, exit=True)
        warnings.simplefilter("ignore", DeprecationWarning)

        @hybrid
        def plus_one(x):
            return x + 1

        def fork_and_call():
            if not (child := os.fork()):
                signal.alarm(100)
                os._exit(plus_one(1) + plus_one.emulate(1))
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        def meanwhile(work):
            '''Forks as soon as `work` says so, from another thread.'''
            now = threading.Event()
            threading.Thread(target=work, args=(now,)).start()
            now.wait()
            print(fork_and_call())
"""


def test_all_that_is_imported_late_is_imported_under_the_compile_lock(run_python):
    body = """
        import pickle, numpy as np
        from hybrid.runtime.locks import compile_lock

        unguarded, held = [], compile_lock._is_owned
        sys.addaudithook(lambda event, args: event == "import" and (held() or unguarded.append(args[0])))
        total = hybrid.from_source("def total(x):\\n    for i in range(3):\\n        x[0] += x[i]\\n    return x.sum()")
        total._repr_markdown_(), total.py_func, total.schedule()
        assert total.emulate(np.ones(3)) == total(np.ones(3)) == total(memoryview(np.ones(3))) == 6
        total.trace(np.ones(3)), pickle.dumps(total)
        compiled = total.compile(np.ones(3))
        compiled.script(), compiled.script(optimized=True), compiled.explain(), compiled.llvm(), compiled.asm()
        compiled.export(".")
        print(unguarded)
    """
    assert run_python(PRELUDE + body) == "[]\n"


@pytest.mark.parametrize("module", ["hybrid.codegen.loading.jit", "hybrid.runtime.version"])
def test_a_fork_during_a_first_call_with_an_empty_cache(run_python, tmp_path, module):
    body = """
        import logging  # which has a lock of its own to take before a fork

        def first_call(now):
            def pause(event, args):
                if event == "import" and args[0] == sys.argv[1] and not now.is_set():
                    now.set()
                    time.sleep(0.2)
                    logging.getLogger("importer")

            sys.addaudithook(pause)
            plus_one(1)

        meanwhile(first_call)
    """
    assert run_python(PRELUDE + body, module, HYBRID_CACHE_DIR=str(tmp_path / "cache")) == "4\n"


def test_a_fork_while_another_library_is_in_llvm(run_python):
    body = """
        from llvmlite.binding import ffi

        def like_numba(now):
            with ffi.lib._lock:
                now.set()
                time.sleep(0.2)

        meanwhile(like_numba)
    """
    assert run_python(PRELUDE + body) == "4\n"
