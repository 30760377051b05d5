"""Helpers for axes."""

import operator
from typing import SupportsIndex

from opforge import ops
from opforge._core import AxisError, Tensor


def checked_axis(axis: SupportsIndex, x: Tensor) -> int:
    """The axis, counted from the first."""
    number = operator.index(axis)
    if not -x.ndim <= number < x.ndim:
        raise AxisError(f"axis {number} is out of range for the shape {x.shape}")
    return number % x.ndim


def merged(x: Tensor, first: int, count: int) -> Tensor:
    """x with `count` axes as one. No axes give one of size 1."""
    if count == 1:
        return x
    result: Tensor = (
        ops.flatten(x, first, first + count - 1) if count else ops.expand_dims(x, first)
    )
    return result


def padded(x: Tensor, before: int, after: int) -> Tensor:
    """x with axes of size 1 around its own."""
    return x[(None,) * before + (slice(None),) * x.ndim + (None,) * after]
