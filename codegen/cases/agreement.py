"""
Finds a kernel without subscripts whose `shape` is not one that it can fill. The rule may be any
expression, so this tries calls. A rare call may still succeed, which makes it a warning.
"""

from collections.abc import Iterator

import numpy as np

from ..catalogue.model import Catalogue, Op
from ..kernel.program import forward_program
from ..kernel.subscripts import has_subscripts
from .calls import Call, first_false, lined_up, names_of, over_axes, sample_call, with_attrs
from .python_rules import REFUSALS, reduced, rule_shapes

_SHAPES = ([5], [4, 4], [3, 5], [2, 3, 5], [2, 3, 5, 7])
_BROADCAST = ([3, 1], [1, 5], [2, 1, 5])  # A map may fill a larger shape than its inputs have.


def shape_warning(op: Op, catalogue: Catalogue) -> str | None:
    if op.body_kind != "kernel" or has_subscripts(op) or not op.inputs:
        return None
    is_reduced = {arg: arg in forward_program(op, catalogue).reduced for arg in op.outputs}
    first = None
    for call in _calls(op):
        try:
            ruled = rule_shapes(op, names_of(op, call))
            elements = list(
                np.broadcast_shapes(*(s for own in lined_up(op, call).values() for s in own))
            )
            kept = reduced(elements, over_axes(op, call))
        except REFUSALS:
            continue
        shapes = [
            (arg.name, ruled[arg.name][0], kept if is_reduced[arg] else elements)
            for arg in op.outputs
        ]
        wrong = [own for own in shapes if not _agree(op, *own[1:], shapes[0][1])]
        if not wrong:
            return None
        first = (
            first
            or "it gives {} the shape {}, where the kernel gives {}".format(*wrong[0])
            + f", for {call}"
        )
    cause = f"op '{op.name}': the shape rule never agrees with the kernel: {first}"
    return first and op.shapes[op.outputs[0].name].at.describe(cause, "warning")


def _calls(op: Op) -> Iterator[Call]:
    shapes = (*_SHAPES, *(_BROADCAST if op.over is None else ()))
    plain = (Call({arg.name: [shape] for arg in op.inputs}, {}) for shape in shapes)
    sampled = (sample_call(sample, n) for sample in op.samples for n in (2, 6))
    for call in (*sampled, *plain):
        swept = (own for turn in range(2) for own in with_attrs(op, call, turn))
        yield from (own for own in swept if first_false(op, own) is None)


def _agree(op: Op, ruled: list[int], filled: list[int], first: list[int]) -> bool:
    if op.over is not None:
        return [n for n in ruled if n != 1] == [n for n in filled if n != 1]
    pairs = zip(filled[::-1], ruled[::-1], strict=False)
    return ruled == first and len(filled) <= len(ruled) and all(n in (1, m) for n, m in pairs)
