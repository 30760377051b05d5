"""asarray, NumPy and DLPack."""

import array
import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import opforge as of
import pytest
from opforge import _core
from opforge._interchange import dlpack

DTYPES = [name for name in of.__all__ if isinstance(getattr(of, name), of.DType)]


@pytest.mark.parametrize(
    ("given", "dtype", "values"),
    [
        (True, of.bool, True),
        (2**60 + 1, of.int64, 2**60 + 1),
        (0.1, of.float64, 0.1),
        ([[1, 2.5]], of.float64, [[1, 2.5]]),
        ([], of.float64, []),
        (range(3), of.int64, [0, 1, 2]),
        (np.float16(1.5), of.float16, 1.5),
        (ml_dtypes.bfloat16(1.5), of.bfloat16, 1.5),
        (array.array("h", [1, -2]), of.int16, [1, -2]),
        ([of.asarray([1]), of.asarray([2])], of.int64, [[1], [2]]),
    ],
)
def test_asarray_takes_plain_values(given, dtype, values):
    x = of.asarray(given)
    assert (x.dtype, x.tolist()) == (dtype, values)


def test_asarray_converts_with_one_rounding():
    assert of.asarray(1 + 2**-8 + 2**-40, dtype=of.bfloat16).item() == 1 + 2**-7
    assert of.asarray([2**64 - 1, 1], dtype=of.uint64).tolist() == [2**64 - 1, 1]
    assert of.asarray([2**70], dtype=of.float32).tolist() == [2.0**70]


@pytest.mark.parametrize(
    ("given", "options", "error"),
    [
        ([[1], [2, 3]], {}, ValueError),
        ([300], {"dtype": of.uint8}, OverflowError),
        (2**70, {}, OverflowError),
        ("12", {}, TypeError),
        (["1"], {"dtype": of.int8}, TypeError),
        (None, {}, TypeError),
        (np.ones(2, complex), {}, TypeError),
        ([1], {"dtype": np.float32}, TypeError),
        ([1], {"copy": False}, ValueError),
        (np.ones(2), {"copy": False, "dtype": of.int8}, ValueError),
        (np.ma.array([1, 2], mask=[0, 1]), {}, TypeError),
    ],
)
def test_asarray_refuses(given, options, error):
    with pytest.raises(error, match="asarray: "):
        of.asarray(given, **options)


@pytest.mark.parametrize("name", DTYPES)
def test_numpy_arrays_of_any_strides_are_shared(name):
    whole = (np.arange(24) % 7).astype(name).reshape(2, 3, 4)
    for view in (
        whole,
        whole.T,
        whole[::-1, 1:, ::-2],
        whole[0, 0, 0, ...],
        np.broadcast_to(whole[0], (5, 3, 4)),
    ):
        x = of.asarray(view, copy=False)
        back = np.asarray(x)
        assert x.dtype.name == back.dtype.name == name
        assert x.tolist() == back.tolist() == view.tolist()
        assert np.shares_memory(back, whole)
        assert x.read_only == (not view.flags.writeable) == (not back.flags.writeable)
        assert not np.shares_memory(np.asarray(of.asarray(view, copy=True)), whole)


def test_arrays_that_no_tensor_can_view_are_copied():
    records = np.array([(1, 2.5), (3, 4.5)], [("a", "i1"), ("b", "f4")])
    misaligned = np.frombuffer(bytes(1) + np.array([2.5, 4.5]).tobytes(), offset=1)
    for given in (records["b"], misaligned, np.array([2.5, 4.5], ">f8")):
        assert (of.asarray(given) + 1).tolist() == [3.5, 5.5]
        with pytest.raises(ValueError, match="copy=False"):
            of.asarray(given, copy=False)


def test_dlpack_shares_memory_both_ways():
    memory = np.arange(6, dtype=np.float32).reshape(2, 3).T
    back = np.from_dlpack(of.from_dlpack(memory))
    assert (back.ctypes.data, back.strides) == (memory.ctypes.data, memory.strides)
    assert not np.shares_memory(np.from_dlpack(of.from_dlpack(memory), copy=True), memory)
    assert not np.shares_memory(np.asarray(of.from_dlpack(memory, copy=True)), memory)


class Lender:
    """Another library's tensor. It notes how it was asked."""

    def __init__(self, make, device=(1, 0)):
        self.make, self.device, self.streams = make, device, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):  # As before DLPack 1.0.
        self.streams.append(stream)
        return self.make()


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_passes_through_a_capsule(name):
    x = of.ones(3, dtype=getattr(of, name))
    y = of.from_dlpack(Lender(x.__dlpack__))
    x[1] = 0
    assert (y.dtype, y.tolist()) == (x.dtype, [1, 0, 1])


def test_memory_lives_as_long_as_any_view_and_no_longer():
    memory = np.arange(4.0)
    alive = weakref.ref(memory)
    unused_capsule, exported = (
        of.from_dlpack(memory).__dlpack__(),
        np.from_dlpack(of.from_dlpack(memory)[1:]),
    )
    del memory
    gc.collect()
    assert exported.tolist() == [1, 2, 3]
    del exported
    assert alive() is not None
    del unused_capsule
    assert alive() is None


def test_what_a_consumer_may_not_take_is_copied():
    x = of.asarray([1, 2, 3])
    assert np.from_dlpack(x[::-1]).strides == (8,)
    locked = of.asarray(np.broadcast_to(np.arange(3), 3))
    assert not np.from_dlpack(locked).flags.writeable
    of.from_dlpack(Lender(locked.__dlpack__))[0] = 9
    assert locked.tolist() == [0, 1, 2]
    for source in (x[::-1], locked):
        with pytest.raises(BufferError, match="copy=False"):
            source.__dlpack__(copy=False)


def test_a_capsule_is_taken_once():
    capsule = of.ones(2).__dlpack__()
    of.from_dlpack(Lender(lambda: capsule))
    with pytest.raises(BufferError, match="has been used"):
        of.from_dlpack(Lender(lambda: capsule))


def pretend_cuda_capsule():
    """Host memory that is labelled as CUDA's. Nothing reads it."""
    capsule = of.ones(2).__dlpack__()
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int32.from_address(managed + 8).value = 2  # The device type follows the data.
    return capsule


def test_a_cuda_producer_is_told_the_current_stream():
    lender = Lender(pretend_cuda_capsule, device=(2, 0))
    assert of.from_dlpack(lender).device == "cuda:0"
    with of.Stream.borrow(4096):
        of.from_dlpack(lender)
    assert lender.streams == [1, 4096]


@pytest.mark.parametrize(
    ("stream", "waiting"), [(None, [1]), (1, [1]), (2, [2]), (8192, [8192]), (-1, [])]
)
def test_a_cuda_consumer_waits_for_the_current_stream(monkeypatch, stream, waiting):
    x, waits = _core.from_capsule(pretend_cuda_capsule()), []
    monkeypatch.setattr(dlpack, "Event", lambda source: source.handle)
    monkeypatch.setattr(of.Stream, "wait", lambda self, event: waits.append((self.handle, event)))
    with of.Stream.borrow(4096):
        x.__dlpack__(stream=stream)
    assert waits == [(handle, 4096) for handle in waiting]
    with pytest.raises(ValueError, match="stream is 0"):
        x.__dlpack__(stream=0)


def test_dlpack_between_real_streams(device):
    producer, consumer = of.Stream(device), of.Stream(device)
    with producer:
        x = of.ones(1 << 22, device=device) * 3
        capsule = x.__dlpack__(stream=consumer.handle or None)
    with consumer:
        assert of.sum(_core.from_capsule(capsule)).item() == 3 << 22
