"""
The functions of generated shape rules, on sizes that may be PyTorch's symbols.

They check nothing: the same call has passed the C++ rule, with an example of each symbol.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

Size = Any  # An int or a torch.SymInt.


@dataclass(frozen=True)
class Shaped:
    shape: list[Size]
    dtype: str | None = None  # Known for an op's inputs only.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return math.prod(self.shape)


ShapeLike = Shaped | Sequence[Size] | None


def _shape(x: ShapeLike) -> list[Size]:
    return list(x.shape if isinstance(x, Shaped) else x or ())


def _axis(axis: Size, ndim: int) -> int:
    return int(axis) % ndim


def _listed(value: Any) -> list[Size] | None:
    return value if isinstance(value, list | None) else [value]


class _Worded(list[Size]):
    """A word in place of integers. As those, it is zeros."""

    word = ""

    def __eq__(self, other: object) -> bool:
        return other == self.word if isinstance(other, str) else list(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = None


def _sized(value: Any, length: int, otherwise: list[Size] | None = None) -> list[Size]:
    if isinstance(value, str):
        zeros = _Worded([0] * length)
        zeros.word = value
        return zeros
    items = _listed(value) or otherwise or []
    return items * length if len(items) < length else items


def _extreme(of_two: Callable[[Size, Size], Size]) -> Callable[..., Size]:
    return lambda *items: reduce(of_two, items[0] if len(items) == 1 else items)


def _broadcast(*xs: ShapeLike) -> list[Size]:
    return list(torch.broadcast_shapes(*map(_shape, xs)))


def _reduced(x: ShapeLike, axis: Any, keepdims: bool = False) -> list[Size]:
    shape, listed = _shape(x), _listed(axis)
    axes = range(len(shape)) if listed is None else [_axis(a, len(shape)) for a in listed]
    return [1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes]


def _inserted(x: ShapeLike, axis: Size, size: Size) -> list[Size]:
    shape = _shape(x)
    shape.insert(_axis(axis, len(shape) + 1), size)
    return shape


def _removed(x: ShapeLike, axis: Size) -> list[Size]:
    return _reduced(x, axis)


def _replaced(x: ShapeLike, axis: Size, size: Size) -> list[Size]:
    shape = _shape(x)
    shape[int(axis)] = size
    return shape


def _steps(start: Any, stop: Any, step: Any) -> Size:
    if not all(isinstance(number, int | torch.SymInt) for number in (start, stop, step)):
        return max(math.ceil((float(stop) - float(start)) / float(step)), 0)
    span, stride = (stop - start, step) if step > 0 else (start - stop, -step)
    return torch.sym_max((span + stride - 1) // stride, 0)


def _reshape(x: Shaped, shape: ShapeLike) -> Shaped:
    sizes = _shape(shape)
    is_open = [guard_or_false(size == -1) for size in sizes]
    known = math.prod(size for size, skip in zip(sizes, is_open, strict=True) if not skip)
    return Shaped([x.size // known if free else n for n, free in zip(sizes, is_open, strict=True)])


def _slice(x: Shaped, axis: Size, start: Size = None, stop: Size = None, step: Size = 1) -> Shaped:
    size = x.shape[axis]
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def end(given: Size, default: Size) -> Size:
        if given is None:
            return default
        return torch.sym_max(given + size, low) if given < 0 else torch.sym_min(given, high)

    first, last = (low, high) if step > 0 else (high, low)
    return Shaped(_replaced(x, axis, _steps(end(start, first), end(stop, last), step)))


def _unfold(x: Shaped, axis: Size, size: Size, step: Size = 1) -> Shaped:
    return Shaped([*_replaced(x, axis, (x.shape[axis] - size) // step + 1), size])


def _gather(x: Shaped, axis: Size, index: Shaped) -> Shaped:
    return Shaped(_broadcast(_replaced(x, axis, 1), index))


def _join(xs: Sequence[Shaped], axis: Size) -> Shaped:
    return Shaped(_replaced(xs[0], axis, sum(x.shape[axis] for x in xs)))


def _unchanged(x: Shaped, *_: object, **__: object) -> Shaped:
    return x


FUNCTIONS: dict[str, Callable[..., Any]] = {
    # What the generator adds. A number is a tensor of rank 0.
    "operand": lambda x: x if isinstance(x, Shaped | list | None) else Shaped([]),
    "listed": _listed,
    "sized": _sized,
    "tensor": lambda shape: Shaped(list(shape)),
    "tensors": lambda shapes: [Shaped(list(shape)) for shape in shapes],
    # The language of rules.
    **{function.__name__: function for function in (len, list, abs, all, any, sum, zip, enumerate)},
    "tuple": list,
    "reversed": lambda items: items[::-1],
    "range": lambda *ends: list(range(*ends)),
    "min": _extreme(torch.sym_min),
    "max": _extreme(torch.sym_max),
    "prod": math.prod,
    "broadcast": _broadcast,
    "reduced": _reduced,
    "inserted": _inserted,
    "removed": _removed,
    "replaced": _replaced,
    "steps": _steps,
    "scaled": lambda size, factor: torch.sym_int(size * factor),
    "normalize_axis": _axis,
    # Moves.
    **dict.fromkeys(("flip", "copy", "scatter", "cast"), _unchanged),
    "reshape": _reshape,
    "permute": lambda x, axes: Shaped([x.shape[axis] for axis in axes]),
    "expand_dims": lambda x, axis: Shaped(_inserted(x, axis, 1)),
    "broadcast_to": lambda x, shape: Shaped(_shape(shape)),
    "slice": _slice,
    "unfold": _unfold,
    "window": lambda x, start, size, outside=None, fill=None: Shaped(size),
    "gather": _gather,
    "join": _join,
}
