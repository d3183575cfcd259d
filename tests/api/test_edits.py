"""A kernel follows its function's code and defaults, as a call of the function would."""

import inspect

import numpy as np
import pytest

import hybrid


@pytest.mark.parametrize("through_kernel", [False, True])
def test_replaced_code(through_kernel):
    def function(x):
        return x + 1

    kernel = hybrid(function)
    owner, caller, compiled = kernel if through_kernel else function, hybrid(lambda x: kernel(x)), kernel.compile(5)
    assert kernel(5) == kernel(5) == caller(5) == compiled(5) == 6
    owner.__code__ = (lambda x: x * 3).__code__
    assert kernel(5) == kernel(5) == kernel.emulate(5) == caller(5) == 15
    for stale in lambda: compiled(5), compiled.script:
        with pytest.raises(TypeError, match="Call the kernel itself"):
            stale()
    owner.__code__ = (lambda y, *, z: y - z).__code__
    with pytest.raises(TypeError, match="missing 1 required keyword-only argument"):
        kernel(5)
    assert kernel(z=1, y=5) == 4
    assert list(inspect.signature(kernel).parameters) == ["y", "z"]
    owner.__code__ = (lambda: 9).__code__
    assert kernel() == 9
    with pytest.raises(TypeError, match="Call the kernel itself"):
        compiled()


@pytest.mark.parametrize("through_kernel", [False, True])
def test_replaced_defaults(through_kernel):
    def function(x, a=1, *, b=10):
        return x[0] + a + b

    kernel, x = hybrid(function), np.zeros(1, np.int64)
    owner = kernel if through_kernel else function
    assert kernel(x) == kernel(x) == 11
    owner.__defaults__ = (2,)
    assert kernel(x) == 12
    owner.__kwdefaults__["b"] = 20
    assert kernel(x) == 22
    owner.__kwdefaults__ = {"b": 30}
    assert kernel(x) == kernel.emulate(x) == 32
    assert str(inspect.signature(kernel)) == "(x, a=2, *, b=30)"
    owner.__defaults__ = None
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'a'"):
        kernel(x)


SHELL = """
        import os, pathlib, sys, time
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()

        def run(cell):
            shell.run_cell(cell).raise_error()
"""


@pytest.mark.parametrize("mode", ["2", "2 --full", "3"])
def test_autoreload(run_python, tmp_path, mode):
    pytest.importorskip("IPython")
    body = '''
        clock = time.time()
        files = {
            "helpers": "def shift(x):\\n    return x + 1\\n\\ndef late(x):\\n    return x - 7\\n",
            "model": """
        from hybrid import hybrid
        import helpers

        def scale(x):
            if x > 100: return 0
            return (x *
                    2)

        @hybrid
        def kernel(x, k=0):
            return scale(helpers.shift(x)) + k

        def plain(x, k=0):
            return scale(helpers.shift(x)) + k

        class Model:
            @hybrid
            def method(self, x):
                return scale(helpers.shift(x)) + 0
        """,
        }

        def edit(name, old="", new=""):
            global clock
            files[name] = files[name].replace(old, new)
            pathlib.Path(f"{name}.py").write_text(files[name])
            os.utime(f"{name}.py", (clock := clock + 5, clock))

        def check(expected):
            run(f"assert plain(1) == kernel(1) == model.kernel(1) == variant(1) == caller(1) == {expected}")

        edit("helpers"), edit("model")
        run(f"%load_ext autoreload\\n%autoreload {sys.argv[1]}")
        run("import hybrid, model\\nfrom model import kernel, plain\\ninstance = model.Model()")
        run("variant, caller = kernel.with_options(auto=False), hybrid(lambda x: kernel(x))")
        check(4)
        edit("helpers", "def shift(x):\\n    return x + 1", "\\n\\ndef shift(x):\\n    y = x\\n    return y + 2")
        check(6)
        run("assert hybrid(lambda x: model.helpers.late(x))(8) == 1")
        edit("model", "    2)", "    3)")
        check(9)
        edit("model", "def scale(x):\\n", "def new(x):\\n    return x + 1\\n\\ndef scale(x):\\n    x = new(x)\\n")
        check(12)
        edit("model", "k=0", "k=100")
        check(112)
        edit("model", "+ k", "- k")
        check(-88)
        edit("model", "+ 0", "+ 5")
        run("assert instance.method(1) == 17")
        edit("model", "- k", "+ [1, 2][x - 2]")
        edit("model", "@hybrid\\n", "@hybrid(wraparound=True)\\n")
        run("assert plain(1) == kernel(1) == caller(1) == 14")
    '''
    run_python(SHELL + body, mode, IPYTHONDIR=str(tmp_path))


def test_cells_under_magics(run_python, tmp_path):
    pytest.importorskip("IPython")
    body = """
        run("import hybrid")
        run("%%time\\n\\ndef helper(x):\\n    return x + 1")
        run("%%time\\n@hybrid\\ndef kernel(x):\\n    return helper(x) * 2\\nassert kernel(1) == 4")
        run("old = kernel.with_options()")
        run("%%time\\n@hybrid\\ndef kernel(x):\\n    return helper(x) * 3\\nkernel")
        run("assert (old(1), kernel(1)) == (4, 6)")
        run("%time inline = hybrid(lambda x:  x - 1)\\nassert inline(1) == 0")
        run("%%capture\\n%%time\\n@hybrid\\ndef quiet(x):\\n    return -x")
        run("assert quiet(1) == -1")
        run("%%prun -q\\n@hybrid\\ndef profiled(x):\\n    return x * 5\\nassert profiled(1) == 5")
        run("%%timeit -n1 -r1\\n@hybrid\\ndef timed(x):\\n    return x * 6\\nassert timed(1) == 6")
    """
    run_python(SHELL + body, IPYTHONDIR=str(tmp_path), HYBRID_EMULATE="1")
