"""Indexing by masks and by arrays of integers, with NumPy's rules. C++ does the basic kind."""

from typing import Any, NamedTuple

from opforge import _core, ops
from opforge._array_api import writes
from opforge._array_api.axes import merged, padded
from opforge._array_api.dtypes import is_integer
from opforge._core import Tensor
from opforge._interchange.arrays import as_tensor, asarray
from opforge._interchange.sizes import UnknownSizeError, differ, known, known_sizes


class _Pick(NamedTuple):
    """An array in an index, and the axes that it picks from in the view of the basic items."""

    array: Tensor
    axes: range

    @property
    def is_mask(self) -> bool:
        return self.array.dtype.kind == "bool"

    def indices(self) -> Tensor:
        """Into its axes, taken as one."""
        indices: Tensor = ops.nonzero(ops.flatten(self.array))[0] if self.is_mask else self.array
        return indices


class _Index(NamedTuple):
    basic: tuple[Any, ...]  # With whole slices in place of the arrays.
    picks: list[_Pick]
    first: int  # Where the arrays' shape goes in the result.


def get_item(x: Tensor, key: Any) -> Tensor:
    if isinstance(key, Tensor) and is_integer(key.dtype) and x.ndim and key.device == x.device:
        rows: Tensor = ops.take(x, key, axis=0)  # The commonest case, without the parsing.
        return rows
    index = _parse(x, key)
    table, places = _table_and_places(ops.permute_dims(*_arranged(x, index)), index)
    result: Tensor = ops.take(table, places, axis=index.first)
    return result


def set_item(x: Tensor, key: Any, value: object) -> None:
    index = _parse(x, key)
    source = asarray(value, dtype=x.dtype, device=x.device)
    # No view of x may be left when this runs, or a gradient could not follow it.
    if (new := _assign_or_rewrite(x, index, source)) is not None:
        writes.set_item(x, index.basic, new)


def _parse(x: Tensor, key: Any) -> _Index:
    given = key if isinstance(key, tuple) else (key,)
    items = [item if _core.is_basic_item(item) else _as_array(item, x) for item in given]
    used = sum(map(_axes_used, items))
    if used > x.ndim:
        raise IndexError(f"{used} indices are too many for {x.dtype}{x.shape}")
    basic: list[Any] = []
    picks: list[_Pick] = []
    axis = 0
    for item in items:
        if isinstance(item, Tensor):
            picks.append(_Pick(item, range(axis, axis + _axes_used(item))))
            basic += [slice(None)] * _axes_used(item)
            axis += _axes_used(item)
        else:
            basic.append(item)
            axis += x.ndim - used if item is ... else not _picks(item)
    # Beside an array, integers pick too. If anything stands between those, their shape comes first.
    picking = [place for place, item in enumerate(items) if _picks(item)]
    is_one_group = picking[-1] - picking[0] < len(picking)
    return _Index(tuple(basic), picks, picks[0].axes.start if is_one_group else 0)


def _picks(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, slice))


def _axes_used(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype.kind == "bool":
        return item.ndim
    return 0 if item is None or item is ... else 1


def _as_array(item: Any, x: Tensor) -> Tensor:
    wanted = "an index is made of integers, slices, None, an ellipsis, masks and arrays of integers"
    try:
        array = as_tensor(item)
    except UnknownSizeError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise IndexError(f"{wanted}, not of this {type(item).__name__}") from error
    if isinstance(item, list | tuple) and known(array.size) == 0:
        array = asarray(array, dtype=ops.int64)
    if array.dtype.kind == "float":
        raise IndexError(f"{wanted}, not of {array.dtype}{array.shape}")
    return array if array.device == x.device else asarray(array, device=x.device)


def _view(x: Tensor, index: _Index) -> Tensor:
    view = x[index.basic]
    for pick in (pick for pick in index.picks if pick.is_mask):
        shape, sizes = pick.array.shape, view.shape[pick.axes.start : pick.axes.stop]
        # The standard lets a mask have the size 0 on any axis.
        if any(
            differ(own, 0) and differ(own, size) for own, size in zip(shape, sizes, strict=True)
        ):
            raise IndexError(f"a mask of the shape {shape} does not fit axes of the sizes {sizes}")
    return view


def _arranged(x: Tensor, index: _Index) -> tuple[Tensor, list[int]]:
    """The view, and the order of its axes in which those that are picked from are neighbours."""
    view = _view(x, index)
    picked = [axis for pick in index.picks for axis in pick.axes]
    others = [axis for axis in range(view.ndim) if axis not in picked]
    return view, others[: index.first] + picked + others[index.first :]


def _table_and_places(arranged: Tensor, index: _Index) -> tuple[Tensor, Tensor]:
    """The elements with one axis to pick from, and the indices along that."""
    table = arranged
    for axis, pick in enumerate(index.picks, index.first):
        table = merged(table, axis, len(pick.axes))
    indices = [pick.indices() for pick in index.picks]
    places = indices[0] if len(indices) == 1 else _row_major(table, index.first, indices)
    return merged(table, index.first, len(indices)), places


def _row_major(table: Tensor, first: int, indices: list[Tensor]) -> Tensor:
    """One index that stands for those of several axes."""
    places: Any = 0
    for axis, own in enumerate(indices, first):
        positions, size = _positions(table, axis)
        # The look-up checks each index against its own axis, and counts negative ones from the end.
        checked = ops.take(positions, own)
        try:
            places = checked if axis == first else places * size + checked
        except ValueError:
            shapes = ", ".join(str(array.shape) for array in indices)
            raise IndexError(f"index arrays of the shapes {shapes} do not broadcast") from None
    result: Tensor = places
    return result


def _positions(x: Tensor, axis: int) -> tuple[Tensor, Tensor | int]:
    """0, 1 and so on along an axis, and its size, which is a tensor if it is not known yet."""
    if (size := known(x.shape[axis])) is not None:
        return ops.arange(0, size, device=x.device), size
    line = _shaped_like(x, range(axis, axis + 1))
    return ops.coordinates(line), ops.count_nonzero(ops.ones_like(line))


def _shaped_like(x: Tensor, axes: range) -> Tensor:
    """For unknown sizes. A graph does not run this reduction if only its shape is used."""
    result: Tensor = ops.any(x, axis=[axis for axis in range(x.ndim) if axis not in axes])
    return result


def _assign_or_rewrite(x: Tensor, index: _Index, source: Tensor) -> Tensor | None:
    """Writes in place if it can. Otherwise it gives what the view is to become, as a new tensor."""
    in_place = not writes.needs_gradient(x, source)
    view, order = _arranged(x, index)
    (pick, *others), after = index.picks, view.ndim - index.picks[0].axes.stop
    one_value = writes.trimmed(source, after)
    if pick.is_mask and not others and _fits(one_value.shape, view.shape[pick.axes.stop :]):
        return _with_one_value(view, pick, one_value)
    arranged = ops.permute_dims(view, order)
    table, places = _table_and_places(arranged, index)
    lined_up = _lined_up(table, places, index.first, source)
    if in_place and _has_one_stride(arranged, index):
        ops.assign_along_axis(table, *lined_up, axis=index.first)
        return None
    written = ops.reshape_like(ops.put_along_axis(table, *lined_up, axis=index.first), arranged)
    result: Tensor = ops.permute_dims(written, [order.index(axis) for axis in range(view.ndim)])
    return result


def _has_one_stride(arranged: Tensor, index: _Index) -> bool:
    """Whether the axes that are picked from are one axis of a view, and not of a copy."""
    count, strides = sum(len(pick.axes) for pick in index.picks), arranged.strides
    return count <= 1 or (
        strides is not None
        and all(
            strides[axis] == strides[axis + 1] * arranged.shape[axis + 1]
            for axis in range(index.first, index.first + count - 1)
        )
    )


def _with_one_value(view: Tensor, pick: _Pick, source: Tensor) -> Tensor:
    """The places of the mask need no counting, so a graph can hold this."""
    mask = pick.array
    if known(mask.size) == 0:
        return view
    # A replay must refuse a wrong mask, not broadcast it.
    if None in known_sizes(mask.shape + view.shape):
        both = ops.broadcast_like(mask, _shaped_like(view, pick.axes))
        mask = ops.reshape_like(mask, both)
    result: Tensor = ops.where(padded(mask, 0, view.ndim - pick.axes.stop), source, view)
    return result


def _lined_up(table: Tensor, places: Tensor, axis: int, source: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the values, with the axes of the table."""
    shape = table.shape[:axis] + places.shape + table.shape[axis + 1 :]
    source = writes.trimmed(source, len(shape))
    if not _fits(source.shape, shape):
        raise ValueError(f"assign: cannot broadcast {source.shape} to the indexed shape {shape}")
    lined_up = padded(places, axis, table.ndim - axis - 1)
    values = merged(ops.broadcast_like(source, lined_up), axis, places.ndim)
    return merged(lined_up, axis, places.ndim), values


def _fits(shape: tuple[Any, ...], target: tuple[Any, ...]) -> bool:
    """Whether it may broadcast to the target."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and not any(differ(n, 1) and differ(n, m) for n, m in pairs)
