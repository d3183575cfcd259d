"""Parts of a kernel are compiled when they are first reached, by whichever thread reaches them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hybrid import hybrid
from hybrid.codegen import machine
from hybrid.codegen.image import Image
from hybrid.codegen.loading.batches import batch_for
from hybrid.runtime.locks import compile_lock
from hybrid.testing.agreement import using_threads
from tests.scheduled import MACHINES, agree, eager, native


def row_sums(x, out):
    for i in range(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j] * x[i, j]
        out[i] = total


def fresh(function=row_sums, **limits):
    return eager(hybrid(function, cache=False), least_piece=1, **limits)


def waiting(kernel, *args):
    return len(native(kernel, *args).image.sources)


def rows(count):
    return np.arange(count * 5.0).reshape(count, 5), np.zeros(count)


@pytest.fixture
def on_compiling(monkeypatch):
    """Has a function called before each module is compiled."""
    object_code = machine.object_code
    return lambda call: monkeypatch.setattr(machine, "object_code", lambda *args: call() or object_code(*args))


def test_the_serial_version_waits_until_the_guard_fails():
    kernel, (x, out) = fresh(max_layouts=0), rows(192)
    agree(kernel, x, out)
    before, shared = waiting(kernel, x, out), x.copy()
    kernel(x, x.reshape(-1)[:192])
    row_sums(shared, shared.reshape(-1)[:192])
    assert waiting(kernel, x, out) < before
    assert np.array_equal(x, shared)


def test_compile_leaves_nothing_for_later(on_compiling):
    compiled = fresh().compile(*rows(192))
    on_compiling(lambda: pytest.fail("it compiled"))
    x, out = rows(37)
    compiled(x, out)
    assert np.array_equal(out, (x * x).sum(1))
    compiled(x, x.reshape(-1)[:37])


def test_the_caller_compiles_for_a_worker_even_while_it_holds_the_lock(on_compiling):
    kernel, compilers = fresh(max_layouts=0), set()
    with using_threads(3):
        kernel(*rows(192))
        on_compiling(lambda: compilers.add(threading.current_thread().name))
        x, out = rows(193)  # only the last task has a tail
        with compile_lock:
            kernel(x, out)
    assert np.array_equal(out, (x * x).sum(1))
    assert threading.current_thread().name in compilers <= {threading.current_thread().name, "hybrid compiler"}


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failure_to_compile_stops_the_call_and_not_the_next(on_compiling, monkeypatch, error):
    def fail():
        raise error

    kernel, (x, out) = fresh(max_layouts=0), rows(193)
    with using_threads(3):
        kernel(*rows(192))
        on_compiling(fail)
        with pytest.raises(error):
            kernel(x, out)
        monkeypatch.undo()
        kernel(x, out)
    assert np.array_equal(out, (x * x).sum(1))


def test_many_callers_reach_new_pieces_at_once():
    kernel = fresh(max_layouts=0, fuel=16)

    def is_right(count):
        x, out = rows(count)
        kernel(x, out)
        return np.array_equal(out, (x * x).sum(1))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(1, 80)))


@pytest.mark.parametrize("name", [name for name in MACHINES if name != "host"])
def test_values_masks_arrays_and_every_way_out_cross_a_cut(name):
    def search(x, limit, out):
        few, kept, found = np.zeros(3), np.ones(x.shape[1]), -1
        for i in range(x.shape[0]):
            is_low = True
            for j in range(x.shape[1]):
                is_low &= x[i, j] < limit
            out[i] = is_low
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                few[j % 3] += x[i, j]
                kept[j] += out[i]
                if x[i, j] == limit:
                    return few.sum() + kept.sum() + j
            if x[i, 0] > 2 * limit:
                found = i
                break
        return few.sum() + kept.sum() + found

    kernel = fresh(search, machine=name, fuel=16)
    for limit in 41.0, 41.5, 1e9:
        agree(kernel, rows(37)[0], limit, np.zeros(37))


@pytest.mark.parametrize(
    ("asked", "loaded", "threads", "is_long", "expected"),
    [
        ([0], [], 8, False, {0, 1}),
        ([0], [], 1, True, {0, 1, 2, 3, 4}),
        ([0], [], 2, True, {0, 1, 2, 3, 4, 5}),
        ([3], [0, 1], 1, False, {2, 3, 4}),
        ([6], [0, 1], 8, False, {6}),
        ([1], [0, 1], 8, False, set()),
    ],
)
def test_a_race_comes_whole_and_idle_threads_take_what_is_likely(asked, loaded, threads, is_long, expected):
    needs, uses = (
        ("always", "always", "race", "race", "always", "likely", "rare"),
        ((1, 2, 3, 6), (5,), (4,), *[()] * 4),
    )
    sources = {piece: bytes(100 if piece == 1 else 10) for piece in range(7) if piece not in loaded}
    image = Image(sources, dict.fromkeys(loaded, b""), needs, uses, (), (), (), ())
    assert set(batch_for(image, asked, loaded, threads, is_long)) == expected
