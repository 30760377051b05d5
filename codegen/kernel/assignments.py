"""The choices of compute types that a kernel is compiled for."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from ..catalogue.dtypes import DType
from ..catalogue.model import Assignment, Catalogue, TypeVariable, evaluate_type
from ..diagnostics import CatalogueError
from ..limits import MAX_TYPE_COMBINATIONS
from .graph import AS_INDEX, in_order
from .numbers import narrowed_numbers, with_widenings
from .program import Program
from .typer import Typer


@functools.lru_cache(64)
def compute_assignments(program: Program, catalogue: Catalogue) -> Sequence[Assignment]:
    """Every choice of compute types that a call can have."""
    assignments = _type_assignments(program, catalogue)
    may_widen = narrowed_numbers(program, assignments)
    return list(with_widenings(program, assignments)) if may_widen else assignments


def _type_assignments(program: Program, catalogue: Catalogue) -> Sequence[Assignment]:
    op = program.op
    partial: list[dict[TypeVariable, DType]] = [{}]
    for variable in op.types:
        partial = [
            known | {variable: dtype}
            for known in partial
            for dtype in _options(variable, known, catalogue)
        ]
        if len(partial) > MAX_TYPE_COMBINATIONS:
            raise CatalogueError(op.at, "its types combine in too many ways; let inputs share one")
    if not program.is_backward:
        return partial
    floats = [known for known in partial if any(known[arg.type].is_float for arg in op.gradients)]
    if floats or catalogue.selected_dtypes is None:
        return floats
    # No float is selected, but a table of kernels cannot be empty.
    return _type_assignments(program, replace(catalogue, selected_dtypes=None))


def check_indices(program: Program, catalogue: Catalogue) -> None:
    casts = [node for node in in_order(program.roots) if node.value is AS_INDEX]
    for assignment in compute_assignments(program, catalogue) if casts else ():
        for cast in casts:
            if Typer(assignment, lambda _: False).natural(cast.args[0]).type.is_float:
                raise CatalogueError(cast.at, "an index, a seed or an offset must be an integer")


def _options(variable: TypeVariable, known: Assignment, catalogue: Catalogue) -> list[DType]:
    if variable.attr is None and variable.formula is not None:
        return [evaluate_type(variable.formula, known).compute]
    own = [dtype.compute for dtype in catalogue.built_dtypes_of(variable)]
    return list(dict.fromkeys(own + [known[other] for other in variable.same_as]))
