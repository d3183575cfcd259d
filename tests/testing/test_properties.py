import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybrid import hybrid, output_tensor
from hybrid.testing import arguments, check


def examples(count=150, **specs):
    found = []
    settings(max_examples=count, derandomize=True, deadline=None)(
        given(arguments(**specs))(lambda each: found.append(each))
    )()
    return found


def test_names_tie_extents_together_and_awkward_cases_are_drawn():
    drawn = examples(400, rows="float32[e, f]", index="int32[e] < n", out="float32[n + 2, 2 * f]")
    for each in drawn:
        (e, f), index, out = each["rows"].shape, each["index"], each["out"]
        assert (index.shape, index.dtype, out.shape[1]) == ((e,), np.int32, 2 * f)
        assert ((index >= 0) & (index < out.shape[0] - 2)).all()
    rows = [each["rows"] for each in drawn]
    assert any(not a.size for a in rows)
    assert any(a.size and a.shape[0] != a.shape[1] for a in rows)
    assert any(a.strides[1] < 0 for a in rows)
    assert any(not a.flags.forc and a.strides[1] > 0 for a in rows)
    assert any(np.isnan(a).any() for a in rows)
    assert any(np.isinf(a).any() for a in rows)
    assert any(len(set(each["index"])) < len(each["index"]) for each in drawn)


def test_numbers_bounds_strategies_and_plain_values():
    specs = {"x": "0.1 < float16[k, n] <= 1", "k": "1 <= int < 4", "size": "n + k", "flag": "bool", "z": "uint8[()]"}
    for each in examples(60, **specs, mode=st.just("sum"), fixed=None, scale="float32 > 0"):
        assert ((each["x"].astype(float) > 0.1) & (each["x"] <= 1)).all()
        assert each["x"].shape == (each["k"], each["size"] - each["k"])
        assert each["k"] in (1, 2, 3)
        assert [type(each[name]) for name in ("k", "flag", "scale")] == [int, bool, np.float32]
        assert (each["z"].shape, each["mode"], each["fixed"]) == ((), "sum", None)
        assert each["scale"] > 0


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ({"x": "float33[n]"}, "`float33` is not one of"),
        ({"x": "float32[n"}, "write something like"),
        ({"x": "float32[:, n]"}, "may use only names"),
        ({"x": "int64[n] == 3"}, "write something like"),
        ({"x": "int64[y]", "y": "int64[n]"}, "`y` is an array"),
        ({"a": "b + 1", "b": "int < a"}, "in terms of itself"),
    ],
)
def test_a_bad_spec_is_refused_at_once(specs, message):
    with pytest.raises(ValueError, match=message):
        arguments(**specs)


@hybrid
def histogram(values, bins):
    counts = output_tensor((bins,), "int64")
    for i in range(values.shape[0]):
        counts[values[i]] += 1
    return counts


@hybrid
def scatter_add(messages, index, out):
    for e in range(messages.shape[0] - 1):  # the planted bug
        for f in range(messages.shape[1]):
            out[index[e], f] += messages[e, f]


def test_a_right_kernel_passes():
    check(histogram, lambda v, n: np.bincount(v, minlength=n), values="int64[e] < bins", bins="int", max_examples=15)


def test_an_off_by_one_shrinks_to_an_example_that_can_be_pasted():
    def numpy_version(messages, index, out):
        np.add.at(out, index, messages)

    with pytest.raises(AssertionError, match=r"out\[0, 0\] is .* in the kernel, but .* in the reference") as failure:
        check(scatter_add, numpy_version, messages="float32[e, f]", index="int64[e] < n", out="float32[n, f]")
    pasted = {"np": np, "scatter_add": scatter_add}
    exec(str(failure.value).split("\n\n")[1], pasted)
    assert pasted["messages"].shape == pasted["out"].shape == (1, 1)
    assert pasted["messages"][0, 0] != 0


def test_without_a_reference_the_kernel_must_not_raise():
    with pytest.raises(AssertionError, match=r"raises IndexError.*is out of bounds") as failure:
        check(histogram, values="int64[e] <= n", bins="n", max_examples=200)
    assert isinstance(failure.value.__cause__, IndexError)


def test_the_tolerance_can_be_set():
    kernel = hybrid(lambda x: x * 1.001)
    check(kernel, lambda x: x, x="1 < float < 2", rtol=0.01, max_examples=5)
    with pytest.raises(AssertionError, match="in the reference"):
        check(kernel, lambda x: x, x="1 < float < 2")


def test_specs_must_match_the_parameters():
    with pytest.raises(TypeError, match="bins"):
        check(histogram, values="int64[e]")
