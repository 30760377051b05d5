"""Finds where a kernel's attributes meet its integers, which may be too narrow to hold them."""

import functools
from collections.abc import Iterator, Sequence

from ..catalogue.dtypes import BOOL, INT64, DType
from ..catalogue.model import Assignment, TypeVariable
from .functions import FUNCTIONS
from .graph import Node, in_order
from .program import Program
from .typer import WIDENED, Typer


@functools.lru_cache(64)
def _functions_of_numbers(program: Program) -> list[Node]:
    """The functions of elements that have an argument which the host computes."""
    return [
        node
        for node in in_order(program.roots)
        if (node.op in FUNCTIONS or node.op == "where") and not node.is_uniform
        if any(arg.is_uniform and arg.op != "literal" for arg in node.args[node.op == "where" :])
    ]


def narrowed_numbers(program: Program, assignments: Sequence[Assignment]) -> list[Node]:
    """The uniform nodes that meet an integer of under 64 bits, in any of the assignments."""
    functions = _functions_of_numbers(program)
    found: dict[Node, None] = {}
    for assignment in assignments if functions else ():
        if any(_is_narrow(dtype) for dtype in _dtypes(program, assignment)):
            typer = Typer(assignment, lambda _: False)
            found |= dict.fromkeys(n for node in functions for n in typer.narrowed(node))
    return list(found)


@functools.lru_cache(64)
def types_met(program: Program) -> list[TypeVariable]:
    """All that a number could meet: the op's, and those of its casts."""
    casts = (node.value for node in in_order(program.roots) if node.op == "cast")
    return list(dict.fromkeys([*program.op.types, *casts]))


def with_widenings(program: Program, assignments: Sequence[Assignment]) -> Iterator[Assignment]:
    """Each one unwidened, and also widened if it has a dtype that a number may not fit."""
    for assignment in assignments:
        yield {**assignment, WIDENED: BOOL}
        if any(_is_narrow(dtype) for dtype in _dtypes(program, assignment)):
            yield {**assignment, WIDENED: INT64}


def _dtypes(program: Program, assignment: Assignment) -> list[DType]:
    return [variable.fixed or assignment[variable] for variable in types_met(program)]


def _is_narrow(dtype: DType) -> bool:
    return dtype.kind in ("int", "uint") and dtype.bits < 64
