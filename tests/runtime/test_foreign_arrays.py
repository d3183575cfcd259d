import array
import ctypes
import mmap
from collections import namedtuple

import numpy as np
import pytest

from hybrid import CompileError, emulation, hybrid, output_tensor

Pair = namedtuple("Pair", "first second")


@hybrid
def increment(x):
    for i in range(x.shape[0]):
        x[i] += 1
    return x


@hybrid
def doubled(x):
    out = output_tensor(x.shape, x.dtype)
    for i in range(x.shape[0]):
        out[i] = 2 * x[i]
    return out


@hybrid
def combine(pair):
    return Pair(pair[0] + pair[1], pair[0][1:]), pair[0][::-1], pair[1][0]


class Exporter:
    """Speaks DLPack and nothing else."""

    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    "make",
    [
        lambda: array.array("f", [0] * 4),
        lambda: bytearray(4),
        lambda: memoryview(bytearray(8))[::2],
        lambda: (ctypes.c_int32 * 4)(),
        lambda: mmap.mmap(-1, 4),
    ],
    ids=["array", "bytearray", "memoryview", "ctypes", "mmap"],
)
def test_buffers_are_updated_in_place(make):
    buffer = make()
    increment(buffer)
    increment.emulate(buffer)
    increment.compile(buffer)(buffer)
    assert [buffer[i] for i in range(4)] == [3] * 4


def test_dlpack_goes_in_without_a_copy():
    values = np.zeros(6)
    increment(Exporter(values[::2]))
    assert values.tolist() == [1, 0] * 3
    with pytest.raises(TypeError, match=r"`x`.* another device"):
        increment(Exporter(values, device=2))


def test_a_memory_map_is_written_through(tmp_path):
    increment(np.memmap(tmp_path / "data", np.int16, "w+", shape=3)).flush()
    assert np.fromfile(tmp_path / "data", np.int16).tolist() == [1, 1, 1]
    read_only = np.memmap(tmp_path / "data", np.int16, "r")
    assert doubled(read_only).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="`x` is read-only"):
        increment(read_only)


def test_bytes_are_read_only():
    assert doubled(b"\1\2").tolist() == [2, 4]
    with pytest.raises(ValueError, match="`x` is read-only"):
        increment(b"\1\2")


@pytest.mark.parametrize("wrap", [lambda x: x, memoryview])
def test_swapped_and_unaligned_arrays_are_refused_even_by_a_warm_kernel(wrap):
    doubled(np.zeros(3))
    with pytest.raises(CompileError, match="byte order"):
        doubled(wrap(np.zeros(3, ">f8")))
    with pytest.raises(CompileError, match="not aligned"):
        doubled(wrap(np.zeros(25, np.uint8)[1:].view(np.float64)))


def test_jax_arrays_are_read_in_place_and_never_written(run_python):
    pytest.importorskip("jax")
    printed = run_python(  # apart, as JAX starts threads that make forking unsafe
        """
        import jax.numpy as jnp, hybrid
        x = jnp.arange(3.0)
        print(hybrid(lambda x: x[:2])(x).ctypes.data == x.unsafe_buffer_pointer(), hybrid(lambda x: x * 2)(x))

        @hybrid
        def clear(x):
            x[0] = 0

        try:
            clear(x)
        except ValueError as error:
            print(error)
        """,
        JAX_PLATFORMS="cpu",
    )
    assert printed == "True [0. 2. 4.]\n`x` is read-only, but `clear` writes to it\n"


def test_tensors_give_tensors(torch):
    x = torch.arange(6.0)[::2]
    assert increment(x) is x
    with emulation():
        emulated = doubled(x)
    for result in doubled(x), doubled(x=x), doubled.emulate(x), doubled.compile(x)(x), emulated:
        assert torch.equal(result, torch.tensor([2.0, 6.0, 10.0]))
    assert doubled(torch.zeros(0)).shape == (0,)


def test_tensors_in_tuples_and_views_of_them(torch):
    x, y = torch.arange(5.0)[2:], torch.ones(3)
    (total, tail), backwards, number = combine((x, y))
    assert (total.tolist(), tail.tolist(), backwards.tolist(), number) == ([3, 4, 5], [3, 4], [4, 3, 2], 1)
    version = x._version
    tail.zero_()
    assert x.tolist() == [2, 0, 0]
    assert x._version > version
    assert isinstance(combine(Pair(x, y.numpy()))[0].first, np.ndarray)


def test_an_expanded_tensor_gets_the_serial_answer(torch):
    assert increment(torch.zeros(1).expand(100_000))[0] == 100_000


def test_autograd_notices_a_write_but_not_a_read(torch):
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    doubled(x)
    loss.backward(retain_graph=True)
    increment(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert increment(torch.zeros(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda torch: torch.ones(3, device="meta"), r"on the device meta.*`x.cpu\(\)`"),
        (lambda torch: torch.ones(3, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (lambda torch: torch.ones(3, dtype=torch.float8_e5m2), "`x`, a Tensor of torch.float8_e5m2"),
        (lambda torch: torch.ones(3).to_sparse(), "`x`.* cannot be used in place"),
        (lambda torch: torch._efficientzerotensor(3), "`x`"),
    ],
    ids=["device", "negated", "float8", "sparse", "no memory"],
)
def test_tensors_that_would_give_wrong_answers_are_refused(torch, make, message):
    with pytest.raises(TypeError, match=message):
        doubled(make(torch))
