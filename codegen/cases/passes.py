"""Estimates of the functions that mix elements. Their arguments have the elements' shape."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..catalogue.dtypes import FLOAT64, DType
from .estimates import Estimate, finite_sizes, sum_precision
from .numbers import Array
from .python_rules import places_along

# Adds or multiplies along the axes, from an optional initial value.
Fold = Callable[..., Array]


def reduction(name: str, found: Estimate, axes: tuple[int, ...], dtype: DType) -> Estimate:
    if name in ("max", "min"):
        return _extreme(name, found, axes, dtype)
    count = math.prod(found.value.shape[axis] for axis in axes)

    def fold(function: np.ufunc, terms: Array) -> Array:
        keeps_sign = function is np.add and count > 0 and terms.dtype.kind == "f"  # -0 + -0 is -0.
        return np.asarray(
            function.reduce(
                terms, axes, keepdims=True, initial=-0.0 if keeps_sign else function.identity
            )
        )

    return _folded(name, fold, found, count, dtype)


def scan(combiner: str, found: Estimate, axis: int, dtype: DType, *, reverse: bool) -> Estimate:
    flipped = (axis,) if reverse else ()

    def fold(function: np.ufunc, terms: Array) -> Array:
        return np.flip(function.accumulate(np.flip(terms, flipped), axis), flipped)

    return _folded(combiner, fold, found, found.value.shape[axis], dtype)


def linear_scan(
    factors: Estimate, terms: Estimate, start: float, axes: tuple[int, ...], *, reverse: bool
) -> Estimate:
    """In float64, in row-major order over the axes."""
    last = range(-len(axes), 0)
    moved = np.moveaxis(factors.value, sorted(axes), last).shape
    length = math.prod(moved[len(moved) - len(axes) :])
    rows = (math.prod(moved[: len(moved) - len(axes)]), length)

    def states(a: Array, b: Array, first: float) -> Array:
        a, b = (np.moveaxis(x, sorted(axes), last).reshape(rows) for x in np.broadcast_arrays(a, b))
        step = -1 if reverse else 1
        found = _states(a[:, ::step], b[:, ::step], first)[:, ::step]
        return np.moveaxis(found.reshape(moved), last, sorted(axes))

    value, layout = states(factors.value, terms.value, start), FLOAT64.floats
    sizes = np.abs(factors.value), np.abs(terms.value)
    least = states(*sizes, abs(start))
    # Each step may also underflow, and later factors may make that large.
    most = states(sizes[0] + factors.error, sizes[1] + terms.error + layout.smallest, abs(start))
    error = most - least + most * layout.eps * 2 * length
    # Nothing is known after an overflow, nor after a factor that is not finite.
    is_beyond = ~(most <= layout.max)
    is_known = ~is_beyond & (states(np.ones(1), is_beyond | ~np.isfinite(sizes[0]), 0) == 0)
    return Estimate(value.astype(np.float64), np.where(is_known, error, np.inf).astype(np.float64))


def _states(factors: Array, terms: Array, start: float) -> Array:
    """By doubling: each place gathers the steps of 1, 2, 4 and more places before it."""
    a = np.pad(factors.astype(np.longdouble), ((0, 0), (1, 0)))[:, :-1]
    b = np.pad(terms.astype(np.longdouble), ((0, 0), (1, 0)), constant_values=start)[:, :-1]
    span = 1
    while span < b.shape[1]:
        b[:, span:] += np.where(b[:, :-span] == 0, 0, a[:, span:] * b[:, :-span])
        a[:, span:] = a[:, span:] * a[:, :-span]
        span *= 2
    return b


def _extreme(name: str, found: Estimate, axes: tuple[int, ...], dtype: DType) -> Estimate:
    along: dict[str, Any] = {"axis": axes, "keepdims": True}
    ends = (-np.inf, np.inf) if dtype.is_float else dtype.range
    extreme = getattr(np, name)(found.value, initial=ends[name == "min"], **along)
    error = np.max(found.error, initial=0, **along)
    if not dtype.is_float:
        return Estimate(extreme, error)
    zeros = [np.any((found.value == 0) & (np.signbit(found.value) == s), **along) for s in (0, 1)]
    either_zero = (extreme == 0) & zeros[0] & zeros[1]  # They tie, and the order decides.
    return Estimate(extreme, error + either_zero * FLOAT64.floats.smallest)


def _folded(combiner: str, fold: Fold, found: Estimate, count: int, dtype: DType) -> Estimate:
    function = np.add if combiner == "sum" else np.multiply
    if not dtype.is_float:
        return Estimate(fold(function, found.value), fold(np.add, found.error))
    if combiner == "sum":
        reach = fold(np.add, finite_sizes(found.value))
        error = fold(np.add, found.error) + reach * sum_precision(count, dtype)
    else:
        reach, error = _product_error(fold, found, count, dtype)
    value = fold(function, found.value.astype(np.longdouble)).astype(np.float64)
    return Estimate(value, np.where((reach <= dtype.floats.max) & ~np.isnan(error), error, np.inf))


def _product_error(fold: Fold, found: Estimate, count: int, dtype: DType) -> tuple[Array, Array]:
    """After the largest size that a partial product can have."""
    sizes, layout = finite_sizes(found.value, 1), dtype.floats
    reach = fold(np.multiply, np.maximum(sizes + found.error, 1))
    largest = fold(np.multiply, sizes + found.error)
    error = (
        largest
        - fold(np.multiply, sizes)
        + (largest * layout.eps + reach * layout.smallest) * count
    )
    least = fold(np.multiply, np.where(sizes > 0, np.minimum(sizes, 1), 1))
    has_infinity = fold(np.add, np.isinf(found.value) * 1) > 0
    return reach, np.where((least < layout.smallest) & has_infinity, np.inf, error)


def _clamped(index: Array, size: int) -> Array:
    """Each index outside the axis becomes `size`."""
    return np.where((index >= 0) & (index < size), index, size)


def _one_longer(values: Array, axis: int) -> Array:
    return np.pad(values, [(0, int(i == axis)) for i in range(values.ndim)])


def read_at(found: Estimate, axis: int, index: Estimate) -> Estimate:
    """The index has the elements' rank, and gives the axis its size."""
    picks = _clamped(index.value, found.value.shape[axis])
    read = found.moved(lambda part: np.take_along_axis(_one_longer(part, axis), picks, axis))
    return Estimate(read.value, read.error + index.error)


def add_at(found: Estimate, axis: int, index: Estimate, dtype: DType) -> Estimate:
    size = found.value.shape[axis]
    places = places_along(axis, _clamped(np.broadcast_to(index.value, found.value.shape), size))

    def totals(terms: Array) -> Array:
        result = _one_longer(np.zeros_like(terms), axis)
        np.add.at(result, places, terms)
        return np.delete(result, size, axis)

    error = totals(found.error) + index.error.max(initial=0)
    if dtype.is_float:
        counts = totals(np.ones(found.value.shape))
        error = error + serial_sum_error(totals(finite_sizes(found.value)), counts, dtype)
    return Estimate(totals(found.value), error)


def serial_sum_error(reach: Array, counts: Array, dtype: DType) -> Array:
    """Of terms that are added one by one, here and in the kernel. Their sizes sum to `reach`."""
    error = reach * np.maximum(counts - 1, 0) * (dtype.floats.eps + FLOAT64.floats.eps) / 2
    return np.where(reach <= dtype.floats.max, error, np.inf)
