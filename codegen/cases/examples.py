"""An op's literal `examples`, for each dtype that holds their inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..catalogue.dtypes import FLOAT64, DType
from ..catalogue.model import Catalogue, Example, Op, TensorArg
from .calls import Call, primary_type, resolve_types, stores_fit
from .case import Case, Input
from .estimates import Estimate, exact
from .expected import Bounds, bounds
from .numbers import Array, cast, distance

_FINEST = 1e-6


def example_cases(op: Op, dtype: DType, catalogue: Catalogue) -> Iterator[Case]:
    for number, example in enumerate(op.examples, 1):
        attrs = {attr.name: example.attrs.get(attr.name, attr.default) for attr in op.attrs}
        choices = (
            resolve_types(op, Call({}, attrs), dtype, turn, catalogue)
            for turn in range(len(catalogue.dtypes))
        )
        for types in {tuple(types.values()): types for types in choices}.values():
            if types[primary_type(op)] != dtype:  # An attribute has chosen another.
                continue
            if not stores_fit(op, Call({}, attrs), types, catalogue):
                continue
            inputs = [
                [Input(types[a.type], cast(v, types[a.type])) for v in _tensors(example, a)]
                for a in op.inputs
            ]
            integers = (
                [] if example.raises else [a for a in op.outputs if not types[a.type].is_float]
            )
            if not all(
                _holds(types[a.type], v)
                for a in (*op.inputs, *integers)
                for v in _tensors(example, a)
            ):
                continue
            expected = () if example.raises else op.outputs
            outputs = [[_bounds(v, types[a.type]) for v in _tensors(example, a)] for a in expected]
            yield Case(f"example {number}", inputs, attrs, outputs, example.raises)


def _tensors(example: Example, arg: TensorArg) -> list[Array]:
    if arg.name not in example.tensors:
        return []
    given: Any = example.tensors[arg.name]
    return [np.asarray(values) for values in (given if arg.is_list else [given])]


def _holds(dtype: DType, values: Array) -> bool:
    """A decimal fraction counts as held by float32 and float64."""
    if not dtype.is_float:
        return bool(cast(values, dtype).tolist() == values.tolist())
    sizes = np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)
    return bool(np.all(distance(cast(values, dtype), values.astype(np.float64)) <= sizes * 1e-7))


def _bounds(values: Array, dtype: DType) -> Bounds:
    if not dtype.is_float:
        return bounds(exact(cast(values, dtype)), dtype, dtype)
    wide = values.astype(np.float64)
    sizes = np.nan_to_num(np.abs(wide), posinf=0)
    error = np.where(wide == 0, _FINEST, sizes * max(dtype.floats.eps, _FINEST))
    return bounds(Estimate(wide, error), FLOAT64, dtype)
