"""Tensors from Python's values and from other libraries' arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opforge import _core, ops
from opforge._core import Device, DType, Tensor
from opforge._interchange import numpy as _numpy
from opforge._interchange.dlpack import from_dlpack


def asarray(
    obj: object,
    /,
    *,
    dtype: DType | None = None,
    device: Device | str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """
    A tensor from a number, nested sequences, a NumPy array, a buffer or anything with DLPack.

    It shares the memory of `obj` where it can. With `copy=True` it never does, and with
    `copy=False` a need to copy is a ValueError. Python's floats give float64, and its ints int64.
    """
    if not isinstance(dtype, DType | None):
        raise TypeError(f"asarray: dtype must be a dtype such as opforge.float32, not {dtype!r}")
    x, is_new = _tensor_of(obj, dtype)
    target = x.device if device is None else Device(device)
    converts = dtype is not None and dtype is not x.dtype
    if copy is False and (is_new or converts or target != x.device):
        raise ValueError(f"asarray: copy=False, but this {type(obj).__name__} has to be copied")
    if converts:
        x = ops.astype(x, dtype)
    if target != x.device or (copy and not is_new and not converts):
        return _core.clone(x, target)
    return _core.made_anew(x) if is_new and not converts else x


def as_tensor(obj: object) -> Tensor:
    """For an argument. The copy of an array is read-only, as a write would not reach the array."""
    if isinstance(obj, Tensor):
        return obj
    x = asarray(obj)
    return _core.read_only(x) if isinstance(obj, np.ndarray) and not _numpy.can_share(obj) else x


def _tensor_of(obj: Any, dtype: DType | None) -> tuple[Tensor, bool]:
    """Also says whether its memory is new."""
    if isinstance(obj, Tensor):
        return obj, False
    if isinstance(obj, np.ndarray) and hasattr(obj, "mask"):
        raise TypeError("asarray: a tensor has no mask; pass the masked array's filled()")
    if not isinstance(obj, np.ndarray) and hasattr(obj, "__dlpack__"):
        return from_dlpack(obj), False
    is_literal = isinstance(obj, int | float | list | tuple | range)
    if isinstance(obj, list | tuple) and _starts_with_tensor(obj):
        return ops.stack([asarray(item, dtype=dtype) for item in obj]), True
    array = _from_literal(obj, dtype) if is_literal else np.asarray(obj)
    _numpy.dtype_of(array)
    if not _numpy.can_share(array):
        return _numpy.share(array.astype(array.dtype.newbyteorder("="), order="C")), True
    return _numpy.share(array), is_literal or isinstance(obj, np.generic)


def _starts_with_tensor(items: Any) -> bool:
    while isinstance(items, list | tuple) and items:
        items = items[0]
    return isinstance(items, Tensor)


def _from_literal(obj: object, dtype: DType | None) -> NDArray[Any]:
    try:
        array = np.array(obj)
        # Ints of more than 64 bits give objects, and ints of both signs may give floats.
        if dtype is not None and dtype.kind in ("int", "uint") and array.dtype.kind in "iufO":
            return np.array(obj, dtype.name)
    except (ValueError, OverflowError) as error:
        raise type(error)(f"asarray: {error}") from None
    if array.dtype.kind == "O" and all(isinstance(item, int | float) for item in array.flat):
        if dtype is None:
            raise OverflowError("asarray: an int does not fit 64 bits; give a float dtype")
        return array.astype(np.float64)
    return array
