import pickle
import platform
from pathlib import Path

import numpy as np
import pytest

import hybrid
from hybrid.api import pickling
from hybrid.base.kernels import recipe_of

EXAMPLES = Path(__file__).parents[2] / "examples"


@hybrid
def pick(x, i):
    return x[i]


def test_an_importable_kernel_goes_by_name_and_keeps_its_options():
    assert pickle.loads(pickle.dumps(pick)) is pick
    variant = pickle.loads(pickle.dumps(pick.with_options(wraparound=True)))
    assert variant.__wrapped__ is pick.__wrapped__
    assert variant(np.arange(3), -1) == 2


def test_a_closure_goes_by_value_with_its_schedule():
    table = np.arange(4.0)

    @hybrid
    def scale(x):
        for i in range(x.shape[0]):
            x[i] *= table[i]

    scheduled = scale.schedule().split("i", 2).build()
    twin, x = pickle.loads(pickle.dumps(scheduled)), np.ones(4)
    twin(x)
    assert x.tolist() == table.tolist()
    assert recipe_of(twin).steps == recipe_of(scheduled).steps != ()


def test_machine_code_says_that_it_does_not_pickle():
    with pytest.raises(TypeError, match="pickle the kernel itself"):
        pickle.dumps(pick.compile(np.arange(3), 1))


def test_kernels_from_a_script_a_notebook_and_text_run_where_their_source_is_gone(run_python):
    run_python(
        """
        import linecache, pickle, numpy as np, hybrid
        from hybrid import Const, allocate

        def cell(text, file):  # as IPython runs one
            linecache.cache[file] = len(text), None, text.splitlines(True), file
            exec(compile(text, file, "exec"), globals())

        OFFSETS = np.array([10, 20])
        cell("def offset(i):\\n    return OFFSETS[i]\\n", "<cell 1>")
        cell("@hybrid\\ndef in_cell(i):\\n    return offset(i) + 1\\n", "<cell 2>")

        @hybrid(wraparound=True)
        def in_script(i, size: Const = 2):
            out = hybrid.output_tensor((size,), "int64")
            out[i] = in_cell(0) + allocate((1,), "int64")[0]
            return out

        in_script(0)
        from_text = hybrid.from_source("def f(x): return sqrt(x)")
        with open("kernels", "wb") as file:
            pickle.dump((in_cell, in_script, from_text), file)
        """
    )
    printed = run_python(
        """
        import pickle, traceback
        with open("kernels", "rb") as file:
            in_cell, in_script, from_text = pickle.loads(pickle.dumps(pickle.load(file)))
        print(in_cell(1), in_script(-1), in_script.emulate(0), from_text(4.0))
        try:
            in_cell(2)
        except IndexError as error:
            print(traceback.extract_tb(error.__traceback__)[-1].line)
        """
    )
    assert printed == "21 [ 0 11] [11  0] 2.0\nreturn OFFSETS[i]\n"


def test_dask_workers_scatter_chunks_on_one_thread_each(run_python):
    pytest.importorskip("distributed")
    printed = run_python((EXAMPLES / "dask_scatter.py").read_text())
    assert "2 worker processes, with [1, 1] kernel threads" in printed
    assert "equal to NumPy's: True" in printed


def test_only_the_kernel_and_its_helpers_go_into_a_pickle(run_python, tmp_path):
    run_python(
        """
        import pickle, hybrid
        PASSWORD = "secret"
        first = "secret é"; shift = lambda x: (x +
            1); last = "secret"

        def unrelated():
            return "secret"

        def make(factor):
            note = "secret"
            class Scale:
                def apply(self, x):
                    '''Starts
        at the margin.'''
                    return x * factor  # secret
            scale = Scale()
            return hybrid(lambda x: scale.apply(shift(x)))

        with open("kernel", "wb") as file:
            pickle.dump(make(3), file)
        """
    )
    pickled = (tmp_path / "kernel").read_bytes()
    assert b"secret" not in pickled
    (tmp_path / "main.py").unlink()
    assert pickle.loads(pickled).emulate(1) == pickle.loads(pickle.dumps(pickle.loads(pickled))).emulate(1) == 6


def test_a_pickle_from_another_python_names_both_versions(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "MAGIC_NUMBER", b"else")
        patch.setattr(platform, "python_version", lambda: "3.99.0")
        pickled = pickle.dumps(hybrid(lambda x: x))
    with pytest.raises(pickle.UnpicklingError, match=rf"on Python 3\.99\.0.* on Python {platform.python_version()}"):
        pickle.loads(pickled)
