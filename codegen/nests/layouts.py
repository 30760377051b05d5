"""The same kernel for tensors whose channels lie last, as a program over their transposes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ..kernel.graph import Node
from .model import Array, Statement
from .program import NestProgram

Item = TypeVar("Item")


def with_channels_last(program: NestProgram) -> tuple[NestProgram, frozenset[Array]] | None:
    """With the arrays that stand for transposes. None if no axis of the first input is that one."""
    algebra, axis = program.algebra, program.op.channel_axis
    first = program.arrays.get(program.op.inputs[0])
    if first is None or not axis or (axis > 0 and first.is_batched) or program.op.updates:
        return None
    rank = len(first.sizes)
    place = axis % rank if -rank + first.is_batched <= axis < rank else rank - 1
    if place == rank - 1 or any(statement.is_recurrence for statement in program.statements):
        return None

    def moved(items: Sequence[Item]) -> tuple[Item, ...]:
        return (*items[:place], *items[place + 1 :], items[place])

    alike = (
        a
        for a in program.arrays.values()
        if (len(a.sizes), a.is_batched) == (rank, first.is_batched)
    )
    arrays = {array: replace(array, sizes=moved(array.sizes)) for array in alike}

    def rule(node: Node) -> Node:
        is_moved = node.op == "read" and node.value in arrays
        return algebra.read(arrays[node.value], moved(node.args)) if is_moved else node

    def transposed(statement: Statement) -> Statement:
        own = statement.mapped(change)
        if own.target not in arrays:
            return own
        loops = moved(own.loops) if own.subscripts == own.loops else own.loops
        return replace(
            own, target=arrays[own.target], subscripts=moved(own.subscripts), loops=loops
        )

    change = algebra.rewriter(rule)
    by_arg = {arg: arrays.get(array, array) for arg, array in program.arrays.items()}
    statements = tuple(map(transposed, program.statements))
    return replace(program, statements=statements, arrays=by_arg), frozenset(arrays.values())
