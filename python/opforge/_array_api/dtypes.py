"""The Array API's data type functions."""

import functools
from dataclasses import dataclass

from opforge import _core, ops
from opforge._array_api.wrapping import extends, named_in_errors
from opforge._core import Device, DType, Tensor
from opforge._interchange.arrays import as_tensor, asarray

Kind = DType | str | tuple[DType | str, ...]

# The standard's names, as values of DType.kind.
_KINDS = {
    "bool": ("bool",),
    "signed integer": ("int",),
    "unsigned integer": ("uint",),
    "integral": ("int", "uint"),
    "real floating": ("float",),
    "complex floating": (),
    "numeric": ("int", "uint", "float"),
}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def checked_dtype(dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise TypeError(f"dtype must be a dtype such as opforge.float32, not {dtype!r}")
    return dtype


def is_integer(dtype: DType) -> bool:
    return dtype.kind in _KINDS["integral"]


def _dtype_of(item: object) -> DType:
    if not isinstance(item, DType | Tensor):
        raise TypeError(f"expected a dtype such as opforge.float32 or a tensor, not {item!r}")
    return item if isinstance(item, DType) else item.dtype


@extends(ops.astype)
def astype(
    x: Tensor,
    dtype: DType,
    /,
    *,
    copy: bool = True,
    device: Device | str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """
    A copy of x in another dtype. A float saturates as an integer, and NaN gives 0. With
    `copy=False`, it is x itself if that has the dtype and is on the device.
    """
    if out is None:
        return asarray(as_tensor(x), dtype=checked_dtype(dtype), device=device, copy=copy or None)
    ops.astype(asarray(x, device=device), dtype, out=out)
    return out


@named_in_errors
def can_cast(from_: DType | Tensor, to: DType, /) -> bool:
    """Whether promotion turns the one dtype into the other."""
    return _core.result_type(_dtype_of(from_), checked_dtype(to)) is to


@named_in_errors
def finfo(type: DType | Tensor, /) -> FloatInfo:
    """The limits of a float dtype."""
    dtype = _dtype_of(type)
    if dtype.kind != "float":
        raise TypeError(f"{dtype} is no float dtype")
    return FloatInfo(8 * dtype.itemsize, *_core.finfo(dtype), dtype)


@named_in_errors
def iinfo(type: DType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    return integer_info(_dtype_of(type))


@functools.cache
def integer_info(dtype: DType) -> IntegerInfo:
    if not is_integer(dtype):
        raise TypeError(f"{dtype} is no integer dtype")
    bits = 8 * dtype.itemsize
    lowest = -(1 << (bits - 1)) if dtype.kind == "int" else 0
    return IntegerInfo(bits, lowest + (1 << bits) - 1, lowest, dtype)


@named_in_errors
def isdtype(dtype: DType, kind: Kind) -> bool:
    """Whether the dtype is `kind`: a dtype, a name such as "integral", or one of a tuple."""
    return is_of_kind(checked_dtype(dtype), kind)


def is_of_kind(dtype: DType, kind: Kind) -> bool:
    kinds = kind if isinstance(kind, tuple) else (kind,)
    for item in kinds:
        if not isinstance(item, DType | str):
            raise TypeError(f"kind must be a dtype, a str or a tuple of those, not {kind!r}")
        if isinstance(item, str) and item not in _KINDS:
            raise ValueError(f"kind is {item!r}; it must be one of {', '.join(map(repr, _KINDS))}")
    return any(dtype.kind in _KINDS[k] if isinstance(k, str) else k is dtype for k in kinds)


@named_in_errors
def result_type(*arrays_and_dtypes: Tensor | DType | float) -> DType:
    """The dtype to which an op promotes these. Python's numbers are weak."""
    numbers = [item for item in arrays_and_dtypes if isinstance(item, int | float)]
    dtypes = [_dtype_of(item) for item in arrays_and_dtypes if not isinstance(item, int | float)]
    if not dtypes:
        raise ValueError(f"it needs a tensor or a dtype, but was given {arrays_and_dtypes}")
    strong = functools.reduce(_core.result_type, dtypes)
    return functools.reduce(
        _core.result_type, (_core.weak_type(n, strong) for n in numbers), strong
    )
