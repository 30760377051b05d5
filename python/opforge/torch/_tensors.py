"""Tensors, dtypes and streams between PyTorch and opforge."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils.dlpack import from_dlpack, to_dlpack

from opforge import _core, _numpy
from opforge._core import Device, DType, Stream, Tensor

CPU = torch.device("cpu")


@functools.cache
def torch_dtype(dtype: DType) -> torch.dtype | None:
    return getattr(torch, _numpy.numpy_name(dtype) or "", None)


class DTypes:
    """One catalogue's, before any other's. PyTorch names its narrow floats as ml_dtypes does."""

    def __init__(self, catalogue: _core.Catalogue, op_name: str) -> None:
        self._own = {torch_dtype(dtype): dtype for dtype in reversed(catalogue.dtypes)}
        self._op_name = op_name
        self.theirs = functools.cache(self._theirs)

    def own(self, dtype: torch.dtype) -> DType:
        found = self._own.get(dtype) or _numpy.named_dtype(str(dtype).removeprefix("torch."))
        if found is None:
            raise TypeError(f"{self._op_name}: no loaded catalogue has a dtype for {dtype}")
        return found

    def _theirs(self, dtype: DType) -> torch.dtype:
        found = torch_dtype(dtype)
        if found is None:
            raise TypeError(f"{self._op_name}: PyTorch has no dtype like {dtype}")
        return found

    def borrow(self, x: torch.Tensor) -> Tensor:
        """DLPack knows neither a tensor of zeros without memory, nor a view that negates."""
        x = torch.zeros(x.shape, dtype=x.dtype, device=x.device) if x._is_zerotensor() else x
        return _core.reinterpret(_core.from_capsule(to_dlpack(x.resolve_neg())), self.own(x.dtype))


def copied(x: Tensor) -> torch.Tensor:
    """Into PyTorch's memory, on the stream that made it."""
    view = from_dlpack(x.__dlpack__(stream=-1))
    return view.clone(memory_format=torch.contiguous_format)


def device_of(tensors: Sequence[torch.Tensor], asked: torch.device | None = None) -> torch.device:
    """Where a call runs. A CPU tensor of rank 0 follows the others, so it does not decide."""
    for x in tensors:
        if x.ndim > 0 or not x.is_cpu:
            return x.device
    return asked or CPU


@contextlib.contextmanager
def working_on(device: torch.device) -> Iterator[Device]:
    """On a GPU, opforge then uses PyTorch's stream, and its memory: that cache may hold it all."""
    if device.type != "cuda":
        yield Device("cpu")
        return
    stream = torch.cuda.current_stream(device)
    name = str(stream.device)
    with Stream.borrow(stream.cuda_stream, name), _memory_of(name):
        yield Device(name)


@functools.cache
def _memory_of(device: str) -> _core.LentMemory:
    def allocate(size: int) -> object:
        return to_dlpack(torch.empty(size, dtype=torch.uint8, device=device))

    return _core.LentMemory(device, allocate)


def new_output(
    shape: Sequence[Any], dtype: torch.dtype, device: torch.device, leaders: Sequence[torch.Tensor]
) -> torch.Tensor:
    """Real or fake. It takes the axis order that the leaders of this shape share."""
    if not all(map(torch.Tensor.is_contiguous, leaders)):
        orders = {_axis_order(x) for x in leaders if _has_shape(x, shape)}
        if len(orders) == 1:
            return torch.empty_permuted(shape, orders.pop(), dtype=dtype, device=device)
    return torch.empty(*shape or [()], dtype=dtype, device=device)  # A tuple is slower to parse.


def new_with_channels(
    shape: Sequence[Any], dtype: torch.dtype, device: torch.device, leader: torch.Tensor, axis: int
) -> torch.Tensor:
    """That axis lies last in its memory if it does in the leader's."""
    rank = len(shape)
    if leader.ndim == rank and -rank <= axis < rank and _lies_last(leader, axis % rank):
        order = (*(k for k in range(rank) if k != axis % rank), axis % rank)
        return torch.empty_permuted(shape, order, dtype=dtype, device=device)
    return new_output(shape, dtype, device, ())


def _lies_last(x: torch.Tensor, axis: int) -> bool:
    """As the runtime's `lies_last`, so that both choose the same loops."""
    if x.is_contiguous() or x.shape[axis] == 1 or x.stride(axis) == 0:
        return False
    later = [x.stride(k) for k in range(axis + 1, x.ndim) if x.shape[k] != 1]
    return bool(later) and all(stride > x.stride(axis) for stride in later)


def _has_shape(x: torch.Tensor, shape: Sequence[Any]) -> bool:
    pairs = zip(x.shape, shape, strict=False)
    return x.ndim == len(shape) and all(guard_or_false(a == b) for a, b in pairs)


def _axis_order(x: torch.Tensor) -> tuple[int, ...]:
    """Outermost first. An axis that says nothing of memory stays next to the one before it."""
    if x.is_contiguous():
        return tuple(range(x.ndim))
    strides: list[Any] = []
    for size, stride in zip(x.shape, x.stride(), strict=True):
        is_silent = guard_or_false(size == 1) or guard_or_false(stride == 0)
        strides.append((strides[-1] if strides else None) if is_silent else stride)
    first = strides.count(None)
    return (*range(first), *sorted(range(first, x.ndim), key=lambda axis: -strides[axis]))
