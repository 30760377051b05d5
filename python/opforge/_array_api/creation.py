"""The Array API's functions that make new tensors."""

import operator
from collections.abc import Sequence
from typing import Any

from opforge import _core, ops
from opforge._array_api.dtypes import checked_dtype, integer_info, is_integer
from opforge._array_api.wrapping import extends, named_in_errors
from opforge._core import Device, DType, Tensor
from opforge._interchange.arrays import as_tensor, asarray

Shape = int | Sequence[int]
Place = Device | str | None

_FARTHEST = 1 << 62  # Beyond any size, and within the 64 bits of an attribute.
_NATURAL_DTYPES = {bool: ops.bool, int: ops.int64, float: ops.float64}


@named_in_errors
def full(
    shape: Shape,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: Place = None,
    out: Tensor | None = None,
) -> Tensor:
    """A tensor whose elements are all `fill_value`, by default in that value's dtype."""
    wanted = _NATURAL_DTYPES.get(type(fill_value)) if dtype is None else checked_dtype(dtype)
    if wanted is not None and _suits_attribute(fill_value, wanted):
        filled: Tensor = ops.full(shape, fill_value, dtype=wanted, device=device, out=out)
        return filled
    value = asarray(fill_value, dtype=dtype, device=device)
    copied: Tensor = ops.astype(ops.broadcast_to(value, shape), value.dtype, out=out)
    return copied


def _suits_attribute(value: object, dtype: DType) -> bool:
    """An attribute is not checked for range, and would be rounded twice for a narrow float."""
    if type(value) is int and is_integer(dtype):
        return integer_info(dtype).min <= value <= integer_info(dtype).max
    return type(value) is bool or (type(value) is float and dtype in (ops.float32, ops.float64))


@named_in_errors
def zeros(shape: Shape, *, dtype: DType | None = None, device: Place = None) -> Tensor:
    """A tensor of zeros, by default in float64."""
    return _filled(shape, 0, dtype, device)


@named_in_errors
def ones(shape: Shape, *, dtype: DType | None = None, device: Place = None) -> Tensor:
    """A tensor of ones, by default in float64."""
    return _filled(shape, 1, dtype, device)


@named_in_errors
def empty(shape: Shape, *, dtype: DType | None = None, device: Place = None) -> Tensor:
    """A tensor to be written to, by default in float64. Do not rely on its elements."""
    return _filled(shape, 0, dtype, device)


def _filled(shape: Shape, value: int, dtype: DType | None, device: Place) -> Tensor:
    result: Tensor = ops.full(shape, value, dtype=_or_float64(dtype), device=device)
    return result


def _or_float64(dtype: DType | None) -> DType:
    return checked_dtype(ops.float64 if dtype is None else dtype)


@extends(ops.zeros_like)
def zeros_like(
    x: Tensor, /, *, dtype: DType | None = None, device: Place = None, out: Tensor | None = None
) -> Tensor:
    """Zeros in the shape of x, and in its dtype and on its device unless others are given."""
    return _like(ops.zeros_like, x, dtype, device, out)


@extends(ops.ones_like)
def ones_like(
    x: Tensor, /, *, dtype: DType | None = None, device: Place = None, out: Tensor | None = None
) -> Tensor:
    """Ones in the shape of x, and in its dtype and on its device unless others are given."""
    return _like(ops.ones_like, x, dtype, device, out)


@named_in_errors
def empty_like(x: Tensor, /, *, dtype: DType | None = None, device: Place = None) -> Tensor:
    """A tensor like x, to be written to. Do not rely on its elements."""
    return _like(ops.zeros_like, x, dtype, device, None)


def _like(op: Any, x: Tensor, dtype: DType | None, device: Place, out: Tensor | None) -> Tensor:
    """The op has to see x itself, whose sizes may be unknown, and so runs on the device of x."""
    if out is None:
        return asarray(op(x, dtype=dtype), device=device)
    result: Tensor = op(asarray(x, device=device), dtype=dtype, out=out)
    return result


@named_in_errors
def full_like(
    x: Tensor, /, fill_value: float, *, dtype: DType | None = None, device: Place = None
) -> Tensor:
    """`fill_value` in the shape of x, by default in its dtype and on its device."""
    x = as_tensor(x)
    value = full((), fill_value, dtype=x.dtype if dtype is None else dtype, device=x.device)
    return _core.clone(ops.broadcast_like(value, x), x.device if device is None else device)


@named_in_errors
def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: Place = None,
    out: Tensor | None = None,
) -> Tensor:
    """
    start, start + step and so on, up to but without stop. One number alone is the stop. The dtype
    is by default int64 if all three are integers, and else float64.
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    numbers = list(map(_plain_number, given))
    if dtype is None:
        dtype = ops.int64 if all(isinstance(n, int) for n in numbers) else ops.float64
    if is_integer(checked_dtype(dtype)):
        _check_range(numbers, dtype)
    result: Tensor = ops.arange(*numbers, dtype=dtype, device=device, out=out)
    return result


def _plain_number(number: Any) -> Any:
    """One that is being differentiated is left for the op to refuse."""
    is_taped = isinstance(number, Tensor) and _core.is_taped(number)
    return number.item() if hasattr(number, "item") and not is_taped else number


def _check_range(numbers: Sequence[Any], dtype: DType) -> None:
    """The op would wrap round."""
    values = range(*numbers) if all(isinstance(n, int) for n in numbers) and numbers[2] else ()
    for value in (values[0], values[-1]) if values else ():
        if not _suits_attribute(value, dtype):
            raise OverflowError(f"{value} is out of range for {dtype}")


@named_in_errors
def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: Place = None,
    endpoint: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """`num` evenly spaced numbers, by default in float64. As integers they are rounded down."""
    dtype = _or_float64(dtype)
    options: dict[str, Any] = {"device": device, "endpoint": endpoint}
    if is_integer(dtype):
        reals = ops.linspace(start, stop, num, **options)
        rounded: Tensor = ops.astype(ops.floor(reals), dtype, out=out)
        return rounded
    result: Tensor = ops.linspace(start, stop, num, dtype=dtype, out=out, **options)
    return result


@named_in_errors
def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: Place = None,
    out: Tensor | None = None,
) -> Tensor:
    """A matrix with ones on diagonal k and zeros elsewhere, by default square and in float64."""
    k = max(-_FARTHEST, min(operator.index(k), _FARTHEST))
    result: Tensor = ops.eye(n_rows, n_cols, k=k, dtype=_or_float64(dtype), device=device, out=out)
    return result
