"""Tensors, dtypes and devices between PyTorch and opforge."""

import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from opforge import _core
from opforge._core import Device, DType
from opforge._interchange.numpy import named_dtype

CPU = torch.device("cpu")


@functools.cache
def torch_dtype(dtype: DType) -> torch.dtype | None:
    """PyTorch names its narrow floats as ml_dtypes does."""
    return getattr(torch, _core.numpy_name(dtype) or "", None)


def address_of(function: str) -> int | None:
    """In PyTorch's stable C interface."""
    library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
    return ctypes.cast(getattr(library, function), ctypes.c_void_p).value


_core.connect_torch(address_of, torch_dtype, torch.OutOfMemoryError)


class DTypes:
    """One catalogue's, before any other's."""

    def __init__(self, catalogue: _core.Catalogue, op_name: str) -> None:
        self._own = {torch_dtype(dtype): dtype for dtype in reversed(catalogue.dtypes)}
        self._op_name = op_name

    def own(self, dtype: torch.dtype) -> DType:
        found = self._own.get(dtype) or named_dtype(str(dtype).removeprefix("torch."))
        if found is None:
            raise TypeError(f"{self._op_name}: no loaded catalogue has a dtype for {dtype}")
        return found

    def theirs(self, dtype: DType) -> torch.dtype:
        found = torch_dtype(dtype)
        if found is None:
            raise TypeError(f"{self._op_name}: PyTorch has no dtype like {dtype}")
        return found


def device_of(tensors: Sequence[torch.Tensor], asked: torch.device | None = None) -> torch.device:
    """Where a call runs. A CPU tensor of rank 0 follows the others, so it does not decide."""
    for x in tensors:
        if x.ndim > 0 or not x.is_cpu:
            return x.device
    return asked or CPU


def own_device(device: torch.device) -> Device:
    is_current = device.type == "cuda" and device.index is None
    return Device(f"cuda:{torch.cuda.current_device()}" if is_current else str(device))


def working_on(tensors: Sequence[torch.Tensor]) -> _core.TorchDevice:
    """Within it, opforge's own ops use PyTorch's stream and memory."""
    return _core.TorchDevice(own_device(device_of(tensors)))


def leaves(value: Any) -> list[Any]:
    """The tensors of a call's inputs or results: None, a tensor, or a sequence of these."""
    if isinstance(value, list | tuple):
        return [x for item in value for x in leaves(item)]
    return [] if value is None else [value]


def refilled(value: Any, tensors: Iterator[Any]) -> Any:
    """The same, with other tensors."""
    if isinstance(value, list | tuple):
        items = [refilled(item, tensors) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return None if value is None else next(tensors)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    return refilled(value, map(function, leaves(value)))
