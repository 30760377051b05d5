"""Arguments for timing an op."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..catalogue.dtypes import INT64, DType
from ..catalogue.model import Catalogue, Op, TypeVariable
from .calls import Call, calls_of_size, first_false, names_of, primary_type, resolve_types
from .case import Input
from .python_rules import REFUSALS, rule_shapes, run_move
from .suites import ForwardSuite

_ROW = 1024  # Elements.


@dataclass(frozen=True)
class Workload:
    call: Call
    dtype: DType
    inputs: list[list[Input]]


def workloads(op: Op, catalogue: Catalogue, dtype: DType, elements: int) -> Iterator[Workload]:
    """The best first, as the op may refuse some. One that lacks `dtype` takes another."""
    suite = ForwardSuite(op, catalogue)
    dtype = usual_dtype(op, catalogue, dtype)
    for call in timed_calls(op, catalogue, dtype, elements):
        types = usual_types(op, catalogue, call, dtype)
        with np.errstate(all="ignore"):
            inputs = suite.inputs(suite.draw(call, "plain", types), types)
        yield Workload(call, dtype, inputs)


def usual_dtype(op: Op, catalogue: Catalogue, wanted: DType) -> DType:
    dtypes = catalogue.built(catalogue.dtypes_of(primary_type(op)))
    by_name = {dtype.name: dtype for dtype in dtypes}
    return wanted if wanted in dtypes else by_name.get("int32", dtypes[-1])


def usual_types(
    op: Op, catalogue: Catalogue, call: Call, dtype: DType
) -> dict[TypeVariable, DType]:
    """Inputs that can only be integers, such as indices and seeds, are int64."""
    types = resolve_types(op, call, dtype, 0, catalogue)
    for variable in (v for v in op.types if v is not primary_type(op) and not v.is_derived):
        options = catalogue.built_dtypes_of(variable)
        if INT64 in options and not variable.same_as and not any(d.is_float for d in options):
            types[variable] = INT64
    return types


def timed_calls(op: Op, catalogue: Catalogue, dtype: DType, elements: int) -> Iterator[Call]:
    """Calls that the op's conditions allow, with the most lifelike shapes first."""
    chosen_by = primary_type(op).attr
    sized = ForwardSuite(op, catalogue).sized_calls(is_for_tests=False)
    for given in sized.grown(elements) if sized else _candidates(op, elements):
        call = given.with_attr(chosen_by.name, dtype) if chosen_by else given
        if first_false(op, call, usual_types(op, catalogue, call, dtype)) is None:
            yield call


def _candidates(op: Op, elements: int) -> Iterator[Call]:
    """A sample is made to test edges: it has a few long rows, or attributes of a fixed size."""
    calls = list(calls_of_size(op, elements))
    if op.samples and any(call.size >= elements // 2 > 4 * _ROW for call in calls):
        for short in calls_of_size(op, 4 * _ROW):
            yield from _if_sized(op, _with_more_rows(short, elements), elements)
    for call in (call for call in calls if call.size < elements // 2):
        for grown in _with_larger_attrs(op, call, elements):
            yield from _if_sized(op, grown, elements)
    yield from calls


def _with_more_rows(call: Call, elements: int) -> Call:
    """Grows the first axis of the largest input, and of those that line up with it."""
    largest = max((s for listed in call.shapes.values() for s in listed), key=math.prod)
    factor = max(elements // math.prod(largest), 1)

    def grown(shape: list[int]) -> list[int]:
        lines_up = len(shape) == len(largest) > 0 and shape[0] == largest[0]
        return [shape[0] * factor, *shape[1:]] if lines_up else shape

    return replace(call, shapes={name: list(map(grown, s)) for name, s in call.shapes.items()})


def _with_larger_attrs(op: Op, call: Call, elements: int) -> Iterator[Call]:
    matrix = [max(elements // _ROW, 1), min(elements, _ROW)]
    for attr in op.attrs:
        if attr.type == "ints":
            yield call.with_attr(attr.name, matrix)
        elif attr.type in ("int", "scalar"):
            yield from (call.with_attr(attr.name, n) for n in (elements, math.isqrt(elements)))


def _if_sized(op: Op, call: Call, elements: int) -> Iterator[Call]:
    """The call, if its shape rules hold and its largest tensor has about so many elements."""
    shapes = [shape for listed in call.shapes.values() for shape in listed]
    with contextlib.suppress(*REFUSALS):
        names = names_of(op, call)
        shapes += [s for listed in rule_shapes(op, names).values() for s in listed if None not in s]
        if op.body_kind == "move" and not op.shapes:
            shapes += [list(array.shape) for listed in run_move(op, names) for array in listed]
        if elements // 2 <= max(map(math.prod, shapes), default=0) <= 2 * elements:
            yield call
