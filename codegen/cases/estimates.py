"""A value, with a bound on how far a right kernel can be from it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from ..catalogue.dtypes import FLOAT64, DType
from .numbers import Array, cast, distance

# A blocked sum of n terms adds at most about this many in a row.
_SUM_DEPTH = 64


class Purpose(Enum):
    BODY = auto()  # To bound a kernel about the body's values.
    # To bound it about those of a `reference` in float64, which skips the casts' rounding, and in
    # which SciPy may flush a denormal result.
    REFERENCE = auto()
    VALUES = auto()  # No bound is wanted.


@dataclass(frozen=True)
class Estimate:
    value: Array
    error: Array  # For a bool or an integer: zero, or infinite where it could be anything.
    is_number: bool = False  # A bare number, which a narrow float's dtype has not rounded.

    def moved(self, move: Callable[[Array], Array]) -> "Estimate":
        """With its elements at other places."""
        error = (
            move(np.broadcast_to(self.error, self.value.shape))
            if self.error.any()
            else np.zeros(())
        )
        return Estimate(move(self.value), error, self.is_number)

    def spread(self, shape: Sequence[int]) -> "Estimate":
        return Estimate(np.broadcast_to(self.value, shape), np.broadcast_to(self.error, shape))

    def reshaped(self, shape: Sequence[int]) -> "Estimate":
        return self.moved(lambda part: part.reshape(shape))


def exact(value: Any) -> Estimate:
    return Estimate(np.asarray(value), np.zeros(()))


def finite_sizes(values: Array, otherwise: float = 0) -> Array:
    return np.where(np.isfinite(values), np.abs(values), otherwise)


def sum_precision(count: int, dtype: DType) -> float:
    """The error of a float sum, relative to the sum of its terms' sizes."""
    return min(max(count - 1, 0), _SUM_DEPTH) * dtype.floats.eps / 2


def converted(found: Estimate, dtype: DType, purpose: Purpose) -> Estimate:
    value = cast(found.value, dtype)
    if purpose is Purpose.VALUES:
        return exact(value)
    error = propagated(lambda a: cast(a, dtype), [found], value)
    if dtype.is_float and purpose is Purpose.REFERENCE:
        error = error + distance(value, found.value.astype(np.float64))
    return Estimate(value, error)


def _gap(a: Array, b: Array) -> Array:
    """Zero times a value whose sign is in doubt may be either zero."""
    if a.dtype.kind != "f" or b.all():
        return distance(a, b)
    are_both_zeros = (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b))
    return np.asarray(distance(a, b) + are_both_zeros * FLOAT64.floats.smallest)


def propagated(function: Callable[..., Array], args: list[Estimate], value: Array) -> Array:
    """How far the result moves as each argument moves to the ends of its interval."""
    total = np.zeros(())
    values = [arg.value for arg in args]
    for i, arg in enumerate(args):
        if not arg.error.any():
            continue
        if arg.value.dtype.kind == "f":
            ends = [arg.value - arg.error, arg.value + arg.error]
            if (near_zero := np.abs(arg.value) <= arg.error).any():  # Poles lie at zero.
                ends.append(np.where(near_zero, 0.0, arg.value))
            moves = [_gap(function(*values[:i], end, *values[i + 1 :]), value) for end in ends]
            total = total + np.where(arg.error > 0, functools.reduce(np.maximum, moves), 0)
        total = np.where(np.isinf(arg.error), np.inf, total)
    return np.asarray(total)
