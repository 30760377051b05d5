"""Element-wise functions and differences, where an op alone does not suffice."""

import operator

from opforge import ops
from opforge._array_api.axes import checked_axis
from opforge._array_api.dtypes import integer_info, is_integer, result_type
from opforge._array_api.wrapping import named_in_errors
from opforge._core import Tensor
from opforge._interchange.arrays import as_tensor, asarray
from opforge._interchange.sizes import UnknownSize, known

Bound = float | Tensor | None


@named_in_errors
def clip(
    x: Tensor, /, min: Bound = None, max: Bound = None, *, out: Tensor | None = None
) -> Tensor:
    """
    x, but at least min and at most max. Where the bounds cross, it is max. The result has the dtype
    of x, unless x holds integers and a bound is a float.
    """
    x = as_tensor(x)
    low, high = _bound(min, x, -1), _bound(max, x, 1)
    result: Tensor = ops.clip(x, low, high, out=out)
    return result


def _bound(bound: Bound, x: Tensor, side: int) -> Bound:
    """In a form that does not promote x. An integer beyond its range binds nothing."""
    if bound is None or isinstance(bound, float | UnknownSize) or x.dtype.kind == "bool":
        return bound
    if not isinstance(bound, int):
        return _narrowed(as_tensor(bound), x)
    if not is_integer(x.dtype):
        return bound
    limits = integer_info(x.dtype)
    return max(bound, limits.min) if side < 0 else min(bound, limits.max)


def _narrowed(bound: Tensor, x: Tensor) -> Tensor:
    if bound.dtype is x.dtype or (bound.dtype.kind == "float" and is_integer(x.dtype)):
        return bound
    if is_integer(bound.dtype) and is_integer(x.dtype):  # The cast would wrap round.
        own, wanted = integer_info(bound.dtype), integer_info(x.dtype)
        bound = ops.clip(bound, max(own.min, wanted.min), min(own.max, wanted.max))
    return asarray(bound, dtype=x.dtype)


@named_in_errors
def real(x: Tensor, /) -> Tensor:
    """A view of x, as there are no complex dtypes."""
    return as_tensor(x)[...]


@named_in_errors
def imag(x: Tensor, /) -> Tensor:
    """Zeros like x, as there are no complex dtypes."""
    zeros: Tensor = ops.zeros_like(x)
    return zeros


@named_in_errors
def conj(x: Tensor, /) -> Tensor:
    """A copy of x, as there are no complex dtypes."""
    return asarray(x, copy=True)


@named_in_errors
def diff(
    x: Tensor,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Tensor | float | None = None,
    append: Tensor | float | None = None,
) -> Tensor:
    """
    Each element minus the one before it along an axis, n times over. For bools it is whether they
    differ. `prepend` and `append` are joined to x first; a number stands for one slice of it.
    """
    x = as_tensor(x)
    axis = checked_axis(axis, x)
    if operator.index(n) < 0:
        raise ValueError(f"n is {n}; it must be at least 0")
    if prepend is not None or append is not None:
        parts = [_as_slices(part, x, axis) for part in (prepend, x, append) if part is not None]
        x = ops.concat(parts, axis=axis)
    difference = ops.not_equal if x.dtype.kind == "bool" else ops.subtract
    for _ in range(n):
        if known(x.shape[axis]) == 0:
            break
        x = difference(ops.slice(x, axis, 1), ops.slice(x, axis, None, -1))
    return x


def _as_slices(part: Tensor | float, x: Tensor, axis: int) -> Tensor:
    is_number = isinstance(part, int | float)
    part = asarray(part, dtype=result_type(x, part) if is_number else None, device=x.device)
    if part.ndim > 0:
        return part
    # Only its shape is used. Unlike a slice of x, it exists if that axis is empty.
    one_slice = ops.any(x, axis=axis, keepdims=True)
    spread: Tensor = ops.broadcast_like(part, one_slice)
    return spread
