"""The Array API's functions that rearrange elements, where an op alone does not suffice."""

import functools
from collections.abc import Sequence

from opforge import _core, ops
from opforge._array_api.axes import checked_axis, padded
from opforge._array_api.dtypes import is_integer
from opforge._array_api.wrapping import extends, named_in_errors
from opforge._core import Tensor
from opforge._interchange.arrays import as_tensor, asarray
from opforge._interchange.sizes import differ, known


@extends(ops.reshape)
def reshape(
    x: Tensor,
    /,
    shape: int | Sequence[int],
    *,
    copy: bool | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """
    The elements of x, in row-major order, under another shape. One size may be -1.

    It is a view where the strides allow. With `copy=True` it never is, and with `copy=False` a
    need to copy is a ValueError.
    """
    if copy is False and out is not None:
        raise ValueError("copy=False, but out asks for a copy")
    x = as_tensor(x)
    result: Tensor = ops.reshape(x, shape, out=out)
    if copy is None or out is not None:
        return result
    is_view = _core.share_storage(x, result)
    if not copy and not is_view:
        raise ValueError(
            f"copy=False, but the shape {x.shape} with the strides {x.strides} cannot be viewed "
            f"as {result.shape}"
        )
    if not copy and _core.is_tracing():  # Only the replay has strides.
        _core.require_view(x, result)
    return _core.clone(result, result.device) if copy and is_view else result


@named_in_errors
def broadcast_arrays(*arrays: Tensor) -> list[Tensor]:
    """Views of the tensors, all in the shape to which they broadcast."""
    if not arrays:
        return []
    whole = functools.reduce(ops.broadcast_like, arrays)
    return [ops.broadcast_like(x, whole) for x in arrays]


@named_in_errors
def meshgrid(*arrays: Tensor, indexing: str = "xy") -> list[Tensor]:
    """A grid of each vector, along an axis of its own. "xy" swaps the first two axes of "ij"."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is {indexing!r}; it must be 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [
        padded(ops.flatten(x), axis, len(axes) - 1 - axis)
        for x, axis in zip(arrays, axes, strict=True)
    ]
    return [_core.clone(grid, grid.device) for grid in broadcast_arrays(*lines)]


@named_in_errors
def repeat(
    x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """
    Each element of x several times in a row, along an axis or in row-major order. `repeats` is one
    count, or a vector with one for each element; the result's size then depends on the data.
    """
    if hasattr(repeats, "__len__"):
        x = as_tensor(x)
        counts = _checked_counts(asarray(repeats, device=x.device), x, axis)
        if known(counts.size) != 1:
            taken: Tensor = ops.take(x, _sources(counts), axis=axis, out=out)
            return taken
        repeats = counts.item()
    repeated: Tensor = ops.repeat(x, repeats, axis=axis, out=out)
    return repeated


def _checked_counts(counts: Tensor, x: Tensor, axis: int | None) -> Tensor:
    size = x.size if axis is None else x.shape[checked_axis(axis, x)]
    if not is_integer(counts.dtype) and known(counts.size) != 0:
        raise TypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.ndim > 1 or (known(counts.size) != 1 and differ(counts.size, size)):
        raise ValueError(f"repeats must have the shape (1,) or ({size},), not {counts.shape}")
    return asarray(counts, dtype=ops.int64)


def _sources(counts: Tensor) -> Tensor:
    """Each index of `counts`, as many times as that says."""
    ends = ops.cumsum(counts)
    if ops.any((counts < 0) | (ends < 0)):  # A sum that overflows turns negative first.
        raise ValueError(f"repeats must be at least 0, with a sum below 2**63, not {counts}")
    places = ops.arange(0, ops.sum(counts).item(), device=counts.device)
    sources: Tensor = ops.searchsorted(ends, places, side="right")
    return sources
