"""The primitives that move elements, where MindSpore's rules differ from those of one op."""

from collections.abc import Callable, Sequence
from typing import Any

from opforge import Tensor, ops
from opforge._interchange.sizes import known, known_sizes
from opforge._transforms import trees
from opforge.mindspore.ops._arguments import describe, may_be_equal, position_of


def copy(x: Tensor) -> Any:
    return ops.astype(x, x.dtype)


def copied(op: Callable[..., Any]) -> Callable[..., Any]:
    """For an op that gives views, which a later write to a parameter would change."""
    return lambda *values, **named: trees.map_leaves(copy, op(*values, **named))


def squeeze(x: Tensor, axis: Sequence[int]) -> Any:
    if not axis and None in known_sizes(x.shape):
        raise ValueError(f"it needs an axis, since an unknown size of {describe(x)} may be 1")
    return ops.squeeze(x, axis or [i for i, size in enumerate(x.shape) if size == 1])


def flatten(x: Tensor) -> Any:
    if x.ndim == 0:
        raise ValueError(f"x must have a first axis to keep, but is {describe(x)}")
    return ops.flatten(x, 1) if x.ndim > 1 else ops.expand_dims(x, 1)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Any:
    """A size of -1 keeps that of x."""
    added = len(shape) - x.ndim
    if added < 0 or -1 in shape[:added]:
        raise ValueError(f"{describe(x)} does not broadcast to {shape}")
    own = (1,) * added + known_sizes(x.shape)
    sizes = [mine if size == -1 else size for size, mine in zip(shape, own, strict=True)]
    if None not in sizes:
        return ops.broadcast_to(x, sizes)
    least = [1 if size is None else size for size in sizes]
    y = ops.broadcast_like(x, ops.full(least, 0, dtype=ops.bool, device=x.device))
    return _with_sizes(y, sizes)


def _with_sizes(x: Tensor, sizes: Sequence[int | None]) -> Tensor:
    """Requires these sizes of x. Where its own are unknown, the replay checks them."""
    for axis, size in enumerate(sizes):
        if size is not None and known(x.shape[axis]) != size:
            x = ops.unflatten(x, axis, [size])
    return x


def tile(x: Tensor, multiples: Sequence[int]) -> Any:
    if len(multiples) < x.ndim:
        raise ValueError(f"multiples is {multiples}, but {describe(x)} needs one for each axis")
    return ops.tile(x, multiples)


def split(x: Tensor, axis: int, output_num: int) -> Any:
    axis = position_of(axis, x)
    size = known(x.shape[axis])
    if size is not None and size % output_num != 0:
        raise ValueError(f"axis {axis} of {describe(x)} does not make {output_num} equal parts")
    if size is None:
        return ops.unstack(ops.unflatten(x, axis, [output_num, -1]), axis=axis)
    return ops.split(x, [size // output_num] * output_num, axis)


def slice_by_size(x: Tensor, begin: Sequence[int], size: Sequence[int]) -> Any:
    """A size of -1 reaches the end."""
    fits = len(begin) == len(size) == x.ndim and all(
        start >= 0 and count >= -1 and (whole is None or start + max(count, 0) <= whole)
        for start, count, whole in zip(begin, size, known_sizes(x.shape), strict=True)
    )
    if not fits:
        raise ValueError(f"begin {begin} and size {size} do not lie within {describe(x)}")
    sizes = [None if count == -1 else count for count in size]
    for axis, (start, count) in enumerate(zip(begin, sizes, strict=True)):
        x = ops.slice(x, axis, start, None if count is None else start + count)
    return _with_sizes(x, sizes)


def strided_slice(
    x: Tensor, begin: Sequence[int], end: Sequence[int], strides: Sequence[int], **masks: int
) -> Any:
    """Bit i of each mask speaks of item i of a Python index."""
    if not len(begin) == len(end) == len(strides):
        raise ValueError(f"begin {begin}, end {end} and strides {strides} must have one length")

    def item(i: int) -> Any:
        is_set = {name.removesuffix("_mask"): mask >> i & 1 for name, mask in masks.items()}
        if is_set["ellipsis"] or is_set["new_axis"]:
            return ... if is_set["ellipsis"] else None
        if is_set["shrink_axis"]:
            return begin[i]
        start, stop = None if is_set["begin"] else begin[i], None if is_set["end"] else end[i]
        return slice(start, stop, strides[i])

    return x[tuple(map(item, range(len(begin))))]


def reverse(x: Tensor, axis: Sequence[int]) -> Any:
    if len({position_of(a, x) for a in axis}) < len(axis):
        raise ValueError(f"axis is {axis}, which names an axis of {describe(x)} twice")
    return ops.flip(x, axis=axis)


def gather(x: Tensor, indices: Tensor, axis: int) -> Any:
    """An index outside the axis, a negative one too, gives zeros."""
    axis = position_of(axis, x)
    indices = ops.astype(indices, ops.int64)
    inside = ops.logical_and(ops.greater_equal(indices, 0), ops.less(indices, _size(x, axis)))
    taken = ops.take(x, ops.where(inside, indices, 0), axis=axis)
    for _ in x.shape[axis + 1 :]:
        inside = ops.expand_dims(inside, -1)
    return ops.where(inside, taken, False)  # The weakest zero, which keeps any dtype.


def _size(x: Tensor, axis: int) -> Any:
    """An unknown size is counted at the replay."""
    if known(x.shape[axis]) is not None:
        return x.shape[axis]
    line = x[tuple(slice(None if i == axis else 1) for i in range(x.ndim))]
    return ops.sum(ops.ones_like(line, dtype=ops.int64))


def gather_elements(x: Tensor, dim: int, index: Tensor) -> Any:
    axis = position_of(dim, x)
    if not may_be_equal(index.shape, (*x.shape[:axis], None, *x.shape[axis + 1 :])):
        raise ValueError(
            f"the index {describe(index)} must have the shape of {describe(x)}, but on axis {axis}"
        )
    return ops.take_along_axis(x, index, axis=axis)
