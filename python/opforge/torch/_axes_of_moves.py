"""What the primitives of moves, and the native bodies, do to the labels of _axes.py."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from opforge.torch._axes import Flow, Labels, Refused, Trace, bind, broadcast
from opforge.torch._shapes import FUNCTIONS, Shaped

# Each takes the result's shape and the primitive's arguments. It gives the result's labels, and
# those of the arguments that are more than shapes.
Found = tuple[Labels, Any]


def _cut(x: Flow, *axes: int) -> Labels:
    """Its labels, without those of some axes, which are not free."""
    places = {axis % x.ndim for axis in axes}
    bind(x.labels[axis] for axis in places)
    return tuple(None if axis in places else own for axis, own in enumerate(x.labels))


def _flattened(x: Flow, axis: int) -> Flow:
    return Flow(FUNCTIONS["replaced"](x, axis, 1), None, _cut(x, axis))


def _reshape(result: list[int], x: Flow, shape: object) -> Found:
    """An axis is kept if as many elements lie before it, and it has the same size."""
    own = {(math.prod(x.shape[:i]), n): x.labels[i] for i, n in enumerate(x.shape) if x.size}
    labels = tuple(own.get((math.prod(result[:i]), n)) for i, n in enumerate(result))
    bind(label for label in x.labels if label not in labels)
    return labels, None


def _permute(result: list[int], x: Flow, axes: Sequence[int]) -> Found:
    return tuple(x.labels[axis] for axis in axes), axes


def _expand_dims(result: list[int], x: Flow, axis: int) -> Found:
    place = axis % len(result)
    return (*x.labels[:place], None, *x.labels[place:]), axis


def _broadcast_to(result: list[int], x: Flow, shape: object = None) -> Found:
    return (None,) * (len(result) - x.ndim) + x.labels, None


def _flip(result: list[int], x: Flow, axis: Any = None) -> Found:
    return _cut(x, *(range(x.ndim) if axis is None else FUNCTIONS["listed"](axis))), axis


def _slice(
    result: list[int], x: Flow, axis: int, start: Any = None, stop: Any = None, step: int = 1
) -> Found:
    return _cut(x, axis), (axis, start, stop, step)


def _unfold(result: list[int], x: Flow, axis: int, size: int, step: int = 1) -> Found:
    return (*_cut(x, axis), None), (axis, size, step)


def _window(
    result: list[int],
    x: Flow,
    start: list[int],
    size: object,
    outside: Any = None,
    fill: Any = None,
) -> Found:
    moved = (axis for axis, own in enumerate(x.shape) if start[axis] != 0 or result[axis] != own)
    return _cut(x, *moved), (start, outside, fill)


def _join(result: list[int], xs: list[Flow], axis: int) -> Found:
    return broadcast(_flattened(x, axis) for x in xs), axis


def _gather(result: list[int], x: Flow, axis: int, index: Flow) -> Found:
    return broadcast([_flattened(x, axis), index]), axis


def _scatter(
    result: list[int],
    x: Flow,
    axis: int,
    index: Flow,
    values: Flow,
    combine: str = "",
    corner: bool = False,
) -> Found:
    table, places = _flattened(x, axis), _flattened(index, axis)
    if table.shape != places.shape or values.ndim > x.ndim:
        raise Refused
    bind([broadcast([index, values])[axis]])
    return broadcast([table, places]), (axis, combine)


_MOVES: dict[str, Callable[..., Found]] = {
    "reshape": _reshape,
    "permute": _permute,
    "expand_dims": _expand_dims,
    "broadcast_to": _broadcast_to,
    "copy": _broadcast_to,
    "flip": _flip,
    "slice": _slice,
    "unfold": _unfold,
    "window": _window,
    "join": _join,
    "gather": _gather,
    "scatter": _scatter,
}


def _move(trace: Trace, name: str, /, *arguments: Any, **keywords: Any) -> Flow:
    for value in (*arguments, *keywords.values()):
        trace.read(
            [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, Flow)]
        )
    shape = FUNCTIONS[name](*arguments, **keywords).shape
    labels, facts = _MOVES[name](shape, *arguments, **keywords)
    trace.note(name, facts)
    result = trace.new(shape, labels)
    if name not in ("broadcast_to", "expand_dims"):  # Only those repeat along their new axes.
        bind(own for own, given in zip(result.labels, labels, strict=True) if given is None)
    return result


def _native(
    trace: Trace,
    name: str,
    inputs: list[Flow],
    shapes: list[Any],
    *,
    function: str,
    attrs: dict[str, Any],
) -> list[Flow]:
    """A body of the runtime's is a product of matrices, or works on each row along an `axis`."""
    trace.note(name, attrs)
    trace.read(inputs)
    if function == "matrix_product":
        return [_product(trace, shapes[0], *inputs)]
    if len(inputs) > 1 or "axis" not in attrs:
        raise Refused
    result = trace.new(shapes[0].shape, _cut(inputs[0], attrs["axis"]))
    bind([result.labels[attrs["axis"]]])
    return [result]


def _product(trace: Trace, y: Shaped, a: Flow, b: Flow) -> Flow:
    inner = max(b.ndim - 2, 0)
    terms = broadcast(
        [Flow(a.shape[-1:], None, a.labels[-1:]), Flow([b.shape[inner]], None, (b.labels[inner],))]
    )
    batch = broadcast(Flow(x.shape[:-2], None, x.labels[:-2]) for x in (a, b))
    return trace.summed(
        trace.new(y.shape, batch + a.labels[-2:-1] + b.labels[1:][-1:]), terms, False
    )


def new_trace(*, is_backward: bool) -> Trace:
    trace = Trace(is_backward=is_backward)
    trace.table |= {name: functools.partial(_move, trace, name) for name in _MOVES}
    trace.table["native"] = functools.partial(_native, trace)
    return trace
