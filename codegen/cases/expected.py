"""What a call must give, as the lowest and the highest right value of each element."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..catalogue.dtypes import FLOAT64, DType
from ..catalogue.model import Catalogue, Op, TypeVariable
from ..diagnostics import CatalogueError
from ..kernel.subscripts import has_subscripts
from .bodies import Bodies
from .calls import Call, names_of
from .composed import Outputs
from .estimates import Estimate, Purpose, exact
from .numbers import Array, cast
from .python_rules import REFUSALS, rule_shapes, run_reference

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


def from_reference(op: Op, call: Call, types: Types, arrays: Arrays) -> list[list[Array]] | None:
    """NumPy lacks our narrow floats and our casts, so it never applies a dtype attribute."""
    if op.reference is None or op.body_kind == "native":
        return None
    if op.inputs and any(isinstance(value, DType) for value in call.attrs.values()):
        return None
    if has_subscripts(op) and not _suits_references(op, call, arrays):
        return None
    in_floats = (
        not has_subscripts(op)
        and op.body_kind == "kernel"
        and any(types[arg.type].is_float for arg in op.outputs)
    )
    return run_reference(op, op.reference, names_of(op, call, arrays, types), in_floats)


def _suits_references(op: Op, call: Call, arrays: Arrays) -> bool:
    """NumPy leaves a term out by 0 or -inf, which a NaN survives, and has no empty window."""
    given = [array for listed in arrays.values() for array in listed]
    shapes = [shape for listed in rule_shapes(op, names_of(op, call)).values() for shape in listed]
    is_empty = any(0 in shape for shape in (*shapes, *(array.shape for array in given)))
    floats = (np.abs(array[array != 0]) for array in given if array.dtype.kind == "f")
    return not is_empty and all(np.all((sizes > 1e-12) & (sizes < 1e6)) for sizes in floats)


def from_body(op: Op, bodies: Bodies, call: Call, types: Types, arrays: Arrays) -> Outputs:
    inputs = {name: [exact(array) for array in listed] for name, listed in arrays.items()}
    try:
        return bodies.outputs(op, call, types, inputs)
    except REFUSALS as error:
        raise CatalogueError(
            op.body.at, f"the body fails for the test call {call}: {error}"
        ) from error


def forward_bounds(
    op: Op, catalogue: Catalogue, call: Call, types: Types, arrays: Arrays
) -> list[list[Bounds]]:
    reference = from_reference(op, call, types, arrays)
    outputs = from_body(
        op,
        Bodies(catalogue, Purpose.BODY if reference is None else Purpose.REFERENCE),
        call,
        types,
        arrays,
    )
    dtypes = [types[arg.type] for arg in op.outputs]
    if reference is not None:
        # A list of another length, like another shape, is for the test to report.
        outputs = [
            [
                _recentred(*(own[i] if i < len(own) else (exact(y), dtype)), y, dtype)
                for i, y in enumerate(listed)
            ]
            for own, listed, dtype in zip(outputs, reference, dtypes, strict=True)
        ]
    return [
        [bounds(*result, dtype) for result in listed]
        for listed, dtype in zip(outputs, dtypes, strict=True)
    ]


def _recentred(
    body: Estimate, computed_in: DType, reference: Array, dtype: DType
) -> tuple[Estimate, DType]:
    """The reference's values, with the tolerance that the body has earned."""
    if body.value.size != reference.size:
        return exact(reference), dtype
    body = body.reshaped(reference.shape)
    own, error = body.value, body.error
    if not computed_in.is_float:
        return Estimate(cast(reference, dtype), error), dtype
    value = reference.astype(np.float64)
    # The reference is rounded too, and its formula may give the other zero.
    slack = np.where(np.isfinite(value) & (error > 0), np.abs(value) * 4 * FLOAT64.floats.eps, 0)
    other_zero = (value == 0) & (own == 0) & (np.signbit(value) != np.signbit(own))
    return Estimate(value, error + slack + other_zero * FLOAT64.floats.smallest), computed_in


def widened(types: Types) -> Types:
    return {variable: FLOAT64 if dtype.is_float else dtype for variable, dtype in types.items()}


def float64_outputs(
    op: Op, catalogue: Catalogue, call: Call, types: Types, arrays: Arrays
) -> list[list[Array]]:
    """The op as a function of real numbers, for finite differences."""
    wide = widened(types)
    if reference := from_reference(op, call, wide, arrays):
        return reference
    outputs = from_body(op, Bodies(catalogue, Purpose.VALUES), call, wide, arrays)
    return [[estimate.value for estimate, _ in listed] for listed in outputs]
