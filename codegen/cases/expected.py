"""What a call must give, as the lowest and the highest right value of each element."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..catalogue.dtypes import FLOAT64, DType
from ..catalogue.model import Op, TensorArg, TypeVariable
from ..kernel.program import Program
from .calls import Call, elements_of, names_of, over_axes
from .numbers import Array, cast
from .oracle import Estimate, Oracle, exact
from .python_rules import reduced, rule_shapes, run_move, run_reference

Arrays = Mapping[str, Sequence[Array]]
Types = Mapping[TypeVariable, DType]


@dataclass(frozen=True)
class Bounds:
    """Two NaNs ask for NaN. A NaN as `low` alone admits anything."""

    dtype: DType
    low: Array
    high: Array


def bounds(estimate: Estimate, computed_in: DType, dtype: DType) -> Bounds:
    if not estimate.error.any():
        only = cast(cast(estimate.value, computed_in), dtype)
        return Bounds(dtype, only, only)
    value, error = np.broadcast_arrays(estimate.value, estimate.error)
    ends = (
        [np.where(error > 0, value + sign * error, value) for sign in (-1, 1)]
        if value.dtype.kind == "f"
        else [value] * 2
    )
    low, high = (cast(cast(end, computed_in), dtype) for end in ends)
    anything = np.isinf(error) | (np.isnan(low) != np.isnan(high))
    anything |= np.isnan(low) & (ends[0] < 0) & (ends[1] > 0)  # Both ends overflowed to NaN.
    least, most = np.array((np.nan, 0) if dtype.is_float else dtype.range, low.dtype)
    return Bounds(dtype, np.where(anything, least, low), np.where(anything, most, high))


def make_oracle(
    op: Op, call: Call, types: Types, inputs: Mapping[TensorArg, Array], **options: bool
) -> Oracle:
    elements, axes = elements_of(op, call), over_axes(op, call)
    along = (
        tuple(range(len(elements))) if axes is None else normalize_axis_tuple(axes, len(elements))
    )
    by_name = {variable.name: dtype for variable, dtype in types.items()}

    def finfo(name: str, field: str) -> float:
        layout = by_name[name].floats
        fields = {"max": layout.max, "min": -layout.max, "eps": layout.eps}
        return fields.get(field, layout.smallest / layout.eps)

    names = names_of(op, call, None, types) | {
        "__count__": math.prod(elements[axis] for axis in along),
        "__finfo__": finfo,
        "__is_float__": lambda name: by_name[name].is_float,
    }
    return Oracle(types, inputs, names, elements, along, **options)


def kept_shape(op: Op, call: Call) -> list[int]:
    return reduced(elements_of(op, call), over_axes(op, call), keepdims=True)


def kernel_outputs(
    program: Program, call: Call, types: Types, arrays: Arrays, **options: bool
) -> list[tuple[Estimate, DType]]:
    op = program.op
    oracle = make_oracle(
        op, call, types, {arg: arrays[arg.name][0] for arg in op.inputs}, **options
    )
    ruled = rule_shapes(op, oracle.names)
    results = []
    for arg, node in program.results.items():
        estimate, computed_in = oracle.result(node, types[arg.type])
        own = kept_shape(op, call) if arg in program.reduced else oracle.elements
        shape = (
            ruled[arg.name][0]
            if math.prod(ruled[arg.name][0]) == math.prod(own) and op.over is not None
            else own
        )
        value, error = (
            np.broadcast_to(part, own).reshape(shape) for part in (estimate.value, estimate.error)
        )
        results.append((Estimate(value, error), computed_in))
    return results


def _reference(op: Op, call: Call, types: Types, arrays: Arrays) -> list[list[Array]] | None:
    """NumPy lacks our narrow floats and our casts, so it never applies a dtype attribute."""
    if op.reference is None or any(isinstance(value, DType) for value in call.attrs.values()):
        return None
    in_floats = op.body_kind == "kernel" and any(types[arg.type].is_float for arg in op.outputs)
    return run_reference(op, op.reference, names_of(op, call, arrays, types), in_floats)


def forward_bounds(
    op: Op, program: Program | None, call: Call, types: Types, arrays: Arrays
) -> list[list[Bounds]]:
    reference = _reference(op, call, types, arrays)
    dtypes = [types[arg.type] for arg in op.outputs]
    if program is None:
        outputs = reference or run_move(op, names_of(op, call, arrays, types))
        return [
            [bounds(exact(array), dtype, dtype) for array in listed]
            for listed, dtype in zip(outputs, dtypes, strict=True)
        ]
    results = kernel_outputs(program, call, types, arrays, for_reference=reference is not None)
    if reference is not None:
        results = [
            _recentred(*result, listed[0], dtype)
            for result, listed, dtype in zip(results, reference, dtypes, strict=True)
        ]
    return [
        [bounds(estimate, computed_in, dtype)]
        for (estimate, computed_in), dtype in zip(results, dtypes, strict=True)
    ]


def _recentred(
    body: Estimate, computed_in: DType, reference: Array, dtype: DType
) -> tuple[Estimate, DType]:
    """The reference's values, with the tolerance that the body has earned."""
    if body.value.size != reference.size:
        return exact(reference), dtype
    own, error = body.value.reshape(reference.shape), body.error.reshape(reference.shape)
    if not computed_in.is_float:
        return Estimate(cast(reference, dtype), error), dtype
    value = reference.astype(np.float64)
    # The reference is rounded too, and its formula may give the other zero.
    slack = np.where(np.isfinite(value) & (error > 0), np.abs(value) * 4 * FLOAT64.floats.eps, 0)
    other_zero = (value == 0) & (own == 0) & (np.signbit(value) != np.signbit(own))
    return Estimate(value, error + slack + other_zero * FLOAT64.floats.smallest), computed_in


def float64_outputs(
    op: Op, program: Program | None, call: Call, types: Types, arrays: Arrays
) -> list[list[Any]]:
    """The op as a function of real numbers, for finite differences."""
    wide = {variable: FLOAT64 if dtype.is_float else dtype for variable, dtype in types.items()}
    reference = _reference(op, call, wide, arrays)
    if reference is not None or program is None:
        return reference or run_move(op, names_of(op, call, arrays, wide))
    return [[estimate.value] for estimate, _ in kernel_outputs(program, call, wide, arrays)]
