"""The Array API's contractions, as calls of matmul."""

import operator
from collections.abc import Sequence
from typing import Any

from opforge import ops
from opforge._array_api.axes import checked_axis, merged
from opforge._array_api.wrapping import named_in_errors
from opforge._core import Tensor
from opforge._interchange.arrays import as_tensor
from opforge._interchange.sizes import differ, known

Axes = int | tuple[Sequence[int], Sequence[int]]


@named_in_errors
def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The dot products along an axis of each operand. The other axes are broadcast."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    _check_sizes(x1, [checked_axis(axis, x1)], x2, [checked_axis(axis, x2)])
    rows = ops.moveaxis(x1, axis, -1)[..., None, :]
    columns = ops.moveaxis(x2, axis, -1)[..., None]
    products: Tensor = ops.squeeze(rows @ columns, (-2, -1))
    return products


@named_in_errors
def tensordot(x1: Tensor, x2: Tensor, /, *, axes: Axes = 2) -> Tensor:
    """
    The sums of products over pairs of axes. `axes` lists those of each operand, or counts the last
    of x1 and the first of x2. The result has the other axes of x1, and then those of x2.
    """
    x1, x2 = as_tensor(x1), as_tensor(x2)
    summed1, summed2 = _summed_axes(x1, x2, axes)
    _check_sizes(x1, summed1, x2, summed2)
    kept1 = [axis for axis in range(x1.ndim) if axis not in summed1]
    kept2 = [axis for axis in range(x2.ndim) if axis not in summed2]
    product = _as_matrix(x1, kept1, summed1) @ _as_matrix(x2, summed2, kept2)
    return _split(_split(product, 0, x1, kept1), -1, x2, kept2)


def _summed_axes(x1: Tensor, x2: Tensor, axes: Axes) -> tuple[list[int], list[int]]:
    if isinstance(axes, Sequence):
        if len(axes) != 2:
            raise ValueError(f"axes must be an integer or a pair of sequences, not {axes}")
        return _listed(axes[0], x1), _listed(axes[1], x2)
    count = operator.index(axes)
    if not 0 <= count <= min(x1.ndim, x2.ndim):
        raise ValueError(f"cannot sum over {count} axes of the shapes {x1.shape} and {x2.shape}")
    return list(range(x1.ndim - count, x1.ndim)), list(range(count))


def _listed(axes: Any, x: Tensor) -> list[int]:
    listed = [checked_axis(axis, x) for axis in (axes if hasattr(axes, "__len__") else [axes])]
    if len(set(listed)) < len(listed):
        raise ValueError(f"the axes {axes} name one axis twice")
    return listed


def _check_sizes(x1: Tensor, axes1: list[int], x2: Tensor, axes2: list[int]) -> None:
    sizes1, sizes2 = [x1.shape[axis] for axis in axes1], [x2.shape[axis] for axis in axes2]
    if len(sizes1) != len(sizes2) or any(map(differ, sizes1, sizes2)):
        raise ValueError(
            f"the summed axes must have the same sizes, but {axes1} of the shape {x1.shape} have "
            f"{sizes1}, and {axes2} of {x2.shape} have {sizes2}"
        )


def _as_matrix(x: Tensor, rows: list[int], columns: list[int]) -> Tensor:
    return merged(merged(ops.permute_dims(x, rows + columns), 0, len(rows)), 1, len(columns))


def _split(product: Tensor, axis: int, x: Tensor, kept: list[int]) -> Tensor:
    """One axis of the product, as the axes of x that it stands for."""
    sizes = [known(x.shape[kept_axis]) for kept_axis in kept]
    if sizes.count(None) > 1:
        raise ValueError(f"an operand can keep one axis of unknown size, but {x.shape} keeps more")
    result: Tensor = ops.unflatten(product, axis, [-1 if size is None else size for size in sizes])
    return result
