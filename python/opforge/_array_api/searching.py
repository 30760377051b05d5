"""Functions that look values up, or find the distinct ones."""

from typing import Literal, NamedTuple

from opforge import ops
from opforge._array_api.wrapping import extends, named_in_errors
from opforge._core import Tensor
from opforge._interchange.arrays import as_tensor
from opforge._interchange.sizes import differ


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class _Runs:
    """The elements of a tensor in order, as runs of equal ones. Each NaN is a run of its own."""

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.order = ops.argsort(ops.flatten(x))
        ordered = ops.take(x, self.order)
        first = ops.ones_like(ordered[:1], dtype=ops.bool)
        self.is_start = ops.concat([first, ordered[1:] != ordered[:-1]])
        (self.starts,) = ops.nonzero(self.is_start)
        self.values: Tensor = ops.take(ordered, self.starts)

    def indices(self) -> Tensor:
        """The sort is stable, so a run starts with the first occurrence."""
        indices: Tensor = ops.take(self.order, self.starts)
        return indices

    def inverse_indices(self) -> Tensor:
        runs = ops.cumsum(self.is_start) - 1
        inverse: Tensor = ops.reshape_like(ops.put_along_axis(runs, self.order, runs), self.x)
        return inverse

    def counts(self) -> Tensor:
        size = ops.count_nonzero(ops.ones_like(self.is_start), keepdims=True)
        counts: Tensor = ops.concat([self.starts, size])[1:] - self.starts
        return counts


@named_in_errors
def unique_all(x: Tensor, /) -> UniqueAll:
    """
    The distinct values in ascending order, the row-major index of each one's first occurrence, each
    element's index among the values, and how often each value occurs.
    """
    runs = _Runs(x)
    return UniqueAll(runs.values, runs.indices(), runs.inverse_indices(), runs.counts())


@named_in_errors
def unique_counts(x: Tensor, /) -> UniqueCounts:
    """The distinct values in ascending order, and how often each occurs."""
    runs = _Runs(x)
    return UniqueCounts(runs.values, runs.counts())


@named_in_errors
def unique_inverse(x: Tensor, /) -> UniqueInverse:
    """The distinct values in ascending order, and each element's index among them."""
    runs = _Runs(x)
    return UniqueInverse(runs.values, runs.inverse_indices())


@named_in_errors
def unique_values(x: Tensor, /) -> Tensor:
    """The distinct values in ascending order. The two zeros count as one, and each NaN apart."""
    return _Runs(x).values


@extends(ops.searchsorted)
def searchsorted(
    x1: Tensor,
    x2: Tensor,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """
    For each element of x2, the index at which it would go into x1. That is sorted, or else `sorter`
    holds the indices that sort it.
    """
    if sorter is not None:
        x1, sorter = as_tensor(x1), as_tensor(sorter)
        if not x1.ndim == sorter.ndim == 1 or differ(x1.size, sorter.size):
            raise ValueError(
                f"x1 and sorter must be vectors of one length, not {x1.shape} and {sorter.shape}"
            )
        x1 = ops.take(x1, sorter)
    places: Tensor = ops.searchsorted(x1, x2, side=side, out=out)
    return places


@named_in_errors
def one_hot(x: Tensor, num_classes: int = -1, *, out: Tensor | None = None) -> Tensor:
    """
    For each element of x, a row of num_classes zeros with a one at that index. With -1, the rows
    end at the largest index, so their length depends on the data.
    """
    if num_classes == -1:
        if as_tensor(x).size == 0:
            raise ValueError("x is empty, so num_classes must be given")
        num_classes = int(ops.max(x)) + 1
    rows: Tensor = ops.one_hot(x, num_classes, out=out)
    return rows
