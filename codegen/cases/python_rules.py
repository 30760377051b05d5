"""Runs a catalogue's expressions as the Python that they are: rules, moves and references."""

import ast
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..catalogue.dtypes import DType
from ..catalogue.model import Op
from ..catalogue.source import Code
from .numbers import Array, carrier


@dataclass(frozen=True)
class Tensor:
    """A tensor as rules and moves see it. Its shape is a list, like all their sequences."""

    array: Array
    dtype: DType | None = None

    @staticmethod
    def of_shape(shape: Sequence[int], dtype: DType | None = None) -> "Tensor":
        return Tensor(np.broadcast_to(0, shape), dtype)

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return self.array.size


def _shape(x: Tensor | Sequence[int]) -> list[int]:
    return x.shape if isinstance(x, Tensor) else list(x)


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


_FUNCTIONS: dict[str, Any] = {
    "inf": math.inf,
    "nan": math.nan,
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
    "window": _window,
    "join": lambda xs, axis: Tensor(np.concatenate([x.array for x in xs], axis)),
}

# What a rule raises, here, for a call that the library refuses.
REFUSALS = (ValueError, IndexError, ZeroDivisionError, TypeError)


class _TuplesAsLists(ast.NodeTransformer):
    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        self.generic_visit(node)
        return ast.copy_location(ast.List(node.elts, node.ctx), node)


@functools.cache
def _compiled(text: str, mode: str) -> Any:
    return compile(_TuplesAsLists().visit(ast.parse(text, mode=mode)), "<catalogue>", mode)


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    return eval(_compiled(text, "eval"), _FUNCTIONS | dict(names))


def rule_shapes(op: Op, names: Mapping[str, Any]) -> dict[str, list[list[int]]]:
    """By output, the shape or the shapes that the op's `shape` gives."""
    values = {arg: evaluate(op.shapes[arg.name].text, names) for arg in op.outputs if op.shapes}
    return {arg.name: value if arg.is_list else [value] for arg, value in values.items()}


def run_move(op: Op, names: Mapping[str, Any]) -> list[list[Array]]:
    scope = _FUNCTIONS | dict(names)
    for arg, shapes in zip(op.outputs, rule_shapes(op, names).values(), strict=False):
        specs = [Tensor.of_shape(shape) for shape in shapes]
        scope[arg.name] = specs if arg.is_list else specs[0]
    exec(_compiled(op.body.text, "exec"), scope)
    return [
        [t.array for t in (scope[arg.name] if arg.is_list else [scope[arg.name]])]
        for arg in op.outputs
    ]


def run_reference(
    op: Op, code: Code, names: Mapping[str, Any], in_floats: bool
) -> list[list[Array]]:
    """With `in_floats`, integers arrive as float64: np.exp of int8 would be float16."""

    def for_numpy(value: Any) -> Any:
        if isinstance(value, Tensor):
            return (
                value.array.astype(np.float64)
                if in_floats and value.array.dtype.kind in "iu"
                else value.array
            )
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
