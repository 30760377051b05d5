"""Runs a catalogue's expressions as the Python that they are: rules, moves and references."""

import ast
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..catalogue.dtypes import DType
from ..catalogue.model import Op
from ..catalogue.source import Code
from .numbers import Array, carrier


@functools.lru_cache(1024)
def _zeros(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(0, shape)


@dataclass(frozen=True)
class Tensor:
    """A tensor as rules and moves see it. Its shape is a list, like all their sequences."""

    array: Array
    dtype: DType | None = None

    @staticmethod
    def of_shape(shape: Sequence[int], dtype: DType | None = None) -> "Tensor":
        return Tensor(_zeros(tuple(shape)), dtype)

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return self.array.size


class Worded(list[int]):
    """A word in place of integers. As those, it is zeros."""

    def __init__(self, word: str, length: int) -> None:
        super().__init__([0] * length)
        self.word = word

    def __eq__(self, other: object) -> bool:
        return other == self.word if isinstance(other, str) else list(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = None


def attr_values(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """As the op's expressions see them."""
    values = dict(given)
    for attr in (attr for attr in op.attrs if attr.length and attr.name in given):
        assert attr.length is not None
        value = given[attr.name] or (values[attr.otherwise.name] if attr.otherwise else [])
        word = value if isinstance(value, str) else getattr(value, "word", None)
        if word is not None and word in attr.words:
            value = Worded(word, attr.length)
        elif len(value) not in (1, attr.length):
            raise ValueError(f"{attr.name} must have {attr.length} integers")
        values[attr.name] = value * attr.length if len(value) < attr.length else value
    return values


def _shape(x: Tensor | Sequence[int] | None) -> list[int]:
    return x.shape if isinstance(x, Tensor) else list(x or ())


def reduced(x: Tensor | Sequence[int], axis: Any, keepdims: bool = False) -> list[int]:
    shape = _shape(x)
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    return [1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes]


def _spliced(x: Tensor | Sequence[int], axis: int, removed: int, added: list[int]) -> list[int]:
    shape = _shape(x)
    at = normalize_axis_index(axis, len(shape) + 1 - removed)
    return shape[:at] + added + shape[at + removed :]


def _slice(
    x: Tensor, axis: int, start: int | None = None, stop: int | None = None, step: int = 1
) -> Tensor:
    return Tensor(np.take(x.array, np.arange(x.shape[axis])[start:stop:step], axis))


def _window(
    x: Tensor, start: list[int], size: list[int], outside: Any = "constant", fill: float = 0
) -> Tensor:
    if 0 in size or not size:
        return Tensor(np.zeros(size, x.array.dtype)) if size else x
    widths = [(max(-s, 0), max(s + m - n, 0)) for s, m, n in zip(start, size, x.shape, strict=True)]
    options = (
        {"constant_values": np.asarray(fill).astype(x.array.dtype)} if outside == "constant" else {}
    )
    padded = np.pad(x.array, widths, outside, **options)
    return Tensor(
        padded[tuple(slice(max(s, 0), max(s, 0) + m) for s, m in zip(start, size, strict=True))]
    )


def places_along(axis: int, index: Array) -> tuple[Array, ...]:
    """For each element of `index` its own coordinates, but its value on the axis."""
    places: list[Array] = list(np.indices(index.shape, sparse=True))
    places[axis] = index
    return tuple(places)


def _gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    return Tensor(np.take_along_axis(x.array, index.array.astype(np.int64), axis))


def _scatter(
    x: Tensor,
    axis: int,
    index: Tensor,
    values: Tensor,
    combine: str = "replace",
    corner: bool = False,
) -> Tensor:
    shape = index.shape if corner else _spliced(x, axis, 1, [index.shape[axis]])
    places = places_along(axis, np.broadcast_to(index.array.astype(np.int64), shape))
    result, terms = np.array(x.array), np.broadcast_to(values.array, shape)
    if combine == "add":
        np.add.at(result, places, terms)
    else:  # Flat, so that the order of the writes is the row-major one.
        result[tuple(np.broadcast_to(p, shape).flatten() for p in places)] = terms.flatten()
    return Tensor(result)


def _unfold(x: Tensor, axis: int, size: int, step: int = 1) -> Tensor:
    windows = np.lib.stride_tricks.sliding_window_view(x.array, size, axis)
    return _slice(Tensor(windows), normalize_axis_index(axis, x.ndim), step=step)


def _steps(start: float, stop: float, step: float) -> int:
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
        return len(range(start, stop, step))
    return max(math.ceil((stop - start) / step), 0)


FUNCTIONS: dict[str, Any] = {
    **{f.__name__: f for f in (len, list, abs, min, max, all, any, sum, zip, enumerate)},
    "steps": _steps,
    "scaled": lambda size, factor: math.floor(size * factor),
    "prod": math.prod,
    "tuple": list,
    "range": lambda *ends: list(range(*ends)),
    "reversed": lambda items: list(items)[::-1],
    "broadcast": lambda *xs: list(np.broadcast_shapes(*map(_shape, xs))),
    "reduced": reduced,
    "inserted": lambda x, axis, size: _spliced(x, axis, 0, [size]),
    "removed": lambda x, axis: _spliced(x, axis, 1, []),
    "replaced": lambda x, axis, size: _spliced(x, axis, 1, [size]),
    "normalize_axis": normalize_axis_index,
    "reshape": lambda x, shape: Tensor(x.array.reshape(_shape(shape))),
    "permute": lambda x, axes: Tensor(x.array.transpose(axes)),
    "expand_dims": lambda x, axis: Tensor(np.expand_dims(x.array, axis)),
    "broadcast_to": lambda x, shape: Tensor(np.broadcast_to(x.array, _shape(shape))),
    "slice": _slice,
    "flip": lambda x, axis=None: Tensor(np.flip(x.array, axis)),
    "unfold": _unfold,
    "copy": lambda x: x,
    "gather": _gather,
    "scatter": _scatter,
    "window": _window,
    "join": lambda xs, axis: Tensor(np.concatenate([x.array for x in xs], axis)),
}

# What a rule raises, here, for a call that the library refuses.
REFUSALS = (ValueError, IndexError, ZeroDivisionError, TypeError)


class _AsPython(ast.NodeTransformer):
    """Tuples are lists, and a name that is called is a function, whatever an argument is named."""

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        self.generic_visit(node)
        return ast.copy_location(ast.List(node.elts, node.ctx), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name):
            node.func.id += "()"
        return node


@functools.cache
def _compiled(text: str, mode: str) -> Any:
    return compile(_AsPython().visit(ast.parse(text, mode=mode)), "<catalogue>", mode)


def as_called(functions: Mapping[str, Any]) -> dict[str, Any]:
    """Under the names that calls find them by."""
    return {f"{name}()": function for name, function in functions.items()}


_GLOBALS = {"inf": math.inf, "nan": math.nan} | as_called(FUNCTIONS)


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    return eval(_compiled(text, "eval"), _GLOBALS | dict(names))


def run_body(op: Op, text: str, names: Mapping[str, Any]) -> list[list[Any]]:
    """What the statements leave in each output."""
    scope: dict[str, Any] = _GLOBALS | dict(names)
    exec(_compiled(text, "exec"), scope)
    return [scope[arg.name] if arg.is_list else [scope[arg.name]] for arg in op.outputs]


def rule_shapes(op: Op, names: Mapping[str, Any]) -> dict[str, list[list[int]]]:
    """By output, the shape or the shapes that the op's `shape` gives."""
    values = {arg: evaluate(op.shapes[arg.name].text, names) for arg in op.outputs if op.shapes}
    return {arg.name: value if arg.is_list else [value] for arg, value in values.items()}


def run_move(op: Op, names: Mapping[str, Any]) -> list[list[Array]]:
    scope = dict(names)
    for arg, shapes in zip(op.outputs, rule_shapes(op, names).values(), strict=False):
        specs = [Tensor.of_shape(shape) for shape in shapes]
        scope[arg.name] = specs if arg.is_list else specs[0]
    return [[tensor.array for tensor in listed] for listed in run_body(op, op.body.text, scope)]


def run_reference(
    op: Op, code: Code, names: Mapping[str, Any], in_floats: bool
) -> list[list[Array]]:
    """With `in_floats`, integers arrive as float64: np.exp of int8 would be float16."""
    import scipy  # It is slow to import, and `opforge check` does without it.

    def for_numpy(value: Any) -> Any:
        if isinstance(value, Tensor):
            return (
                value.array.astype(np.float64)
                if in_floats and value.array.dtype.kind in "iu"
                else value.array
            )
        if isinstance(value, Worded):
            return value.word
        if isinstance(value, list):
            return tuple(map(for_numpy, value))
        return carrier(value) if isinstance(value, DType) else value

    scope = {"np": np, "scipy": scipy} | {name: for_numpy(value) for name, value in names.items()}
    try:
        result = eval(code.text, scope)
        parts = zip(op.outputs, result if len(op.outputs) > 1 else [result], strict=True)
        arrays = [[np.asarray(t) for t in (part if arg.is_list else [part])] for arg, part in parts]
        if any(array.dtype.kind not in "biuf" for part in arrays for array in part):
            raise TypeError("it does not give numbers")
    except Exception as error:
        shapes = {
            name: value.shape if isinstance(value, Tensor) else value
            for name, value in names.items()
        }
        raise code.error(code.expression, f"the reference fails for {shapes}: {error}") from None
    return arrays
