"""Calls of the kinds on which tensor libraries tend to fail, each made from an op's valid ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..catalogue.model import Attr, Op
from .calls import Call, first_false, largest_size, names_of, sample_call, with_attrs
from .python_rules import REFUSALS, rule_shapes, run_move

IsValid = Callable[[Call], bool]

_ROWS = 70_000  # Beyond 65,535, the most blocks along a CUDA grid's second axis.
_LONGEST_ROW = 8  # Of such a call, or it would cost too much.
_NOT_A_DOUBLE = 2**60 + 1
_HUGE = 2**62
_MOST_ELEMENTS = 2**59


def _small(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if 4 < call.size < 200]


def many_rows(op: Op, is_valid: IsValid) -> list[Call]:
    """At most one call. A map has no rows: its grid is flat."""
    if not op.inputs or (op.body_kind == "kernel" and op.over is None):
        return []
    shaped = [sample_call(sample, _ROWS) for sample in op.samples] or [
        Call({arg.name: [[_ROWS, 2]] * (1 + arg.is_list) for arg in op.inputs}, {})
    ]

    def preference(call: Call) -> tuple[bool, bool, int]:
        shapes = [shape for listed in call.shapes.values() for shape in listed]
        is_along_rows = any(value in (-1, [-1]) for value in call.attrs.values())
        return not any(_ROWS in shape[:-1] for shape in shapes), not is_along_rows, call.size

    swept = (
        other
        for call in shaped
        if _ROWS <= call.size <= _ROWS * _LONGEST_ROW
        for other in with_attrs(op, call, 1)
    )
    return next(([call] for call in sorted(swept, key=preference) if is_valid(call)), [])


def empty_among_inputs(op: Op, calls: Sequence[Call], is_valid: IsValid) -> list[Call]:
    """The first or the last tensor of a list has no elements, and the others have."""

    def emptied(call: Call) -> Iterator[Call]:
        for name, shapes in call.shapes.items():
            for item in {0, len(shapes) - 1} if len(shapes) > 1 else ():
                for axis in range(len(shapes[item])):
                    empty = [0 if i == axis else n for i, n in enumerate(shapes[item])]
                    yield call.with_shapes(name, [*shapes[:item], empty, *shapes[item + 1 :]])

    return [other for call in _small(calls) for other in emptied(call) if is_valid(other)][:8]


def long_scalars(op: Op, calls: Sequence[Call], is_valid: IsValid) -> Iterator[Call]:
    """A scalar attribute that a double would round. One that sets a size is left alone."""
    for attr in (attr for attr in op.attrs if attr.type == "scalar"):
        for call in _small(calls)[:5] or calls[:1]:
            other = call.with_attr(attr.name, _NOT_A_DOUBLE)
            if largest_size(op, other) == largest_size(op, call) and is_valid(other):
                yield other


def oversized(op: Op, calls: Sequence[Call]) -> Iterator[Call]:
    """For each attribute that sets a size, a call whose result no tensor could hold."""
    for attr in op.attrs:
        if attr.type in ("int", "ints", "pairs") and not attr.name.startswith("axis"):
            huge = (
                call.with_attr(attr.name, _huge(attr, call.attrs[attr.name]))
                for call in _small(calls)[:5] or calls[:5]
            )
            if found := next((call for call in huge if _is_oversized(op, call)), None):
                yield found


def _huge(attr: Attr, value: Any) -> Any:
    if attr.type == "int":
        return _HUGE
    return [[_HUGE, _HUGE] if attr.type == "pairs" else _HUGE] * len(value or ())


def _is_oversized(op: Op, call: Call) -> bool:
    try:
        if first_false(op, call) is not None:
            return False
        names = names_of(op, call)
        shapes = [shape for listed in rule_shapes(op, names).values() for shape in listed]
    except (*REFUSALS, MemoryError, OverflowError):  # A list of that length, as a rule may make.
        return False
    if op.body_kind == "move" and not op.shapes:
        return _numpy_refuses(op, names)
    return any(None not in shape and math.prod(shape) > _MOST_ELEMENTS for shape in shapes)


def _numpy_refuses(op: Op, names: dict[str, Any]) -> bool:
    try:
        run_move(op, names)
    except (*REFUSALS, MemoryError, OverflowError) as error:
        return type(error) is ValueError
    return False
