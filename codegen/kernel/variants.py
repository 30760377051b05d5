"""A region has one functor or row program for each choice of the compute types that it sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..catalogue.dtypes import INT64, MACHINE, DType
from ..catalogue.model import (
    Assignment,
    Catalogue,
    TensorArg,
    TypeCall,
    TypeExpression,
    TypeVariable,
)
from ..diagnostics import CatalogueError
from ..limits import MAX_VARIANTS
from .assignments import compute_assignments
from .graph import Node, in_order
from .program import Program
from .regions import Kind, Region
from .typer import WIDENED, Typed, Typer, Weak


@dataclass(frozen=True, eq=False)
class Variant:
    key: tuple[DType, ...]
    typer: Typer  # A row's totals are leaves to it.
    operands: tuple[DType, ...]
    results: tuple[Typed, ...]


def variants(region: Region, catalogue: Catalogue) -> tuple[list[TypeVariable], list[Variant]]:
    """The type variables that select a variant, and the variants."""
    assignments = compute_assignments(region.program, catalogue)
    key = key_for(region.program, _used(region, assignments), catalogue)
    distinct = distinct_assignments(region.program, key, catalogue)
    return key, [_variant(region, *pair) for pair in distinct.items()]


def key_for(
    program: Program, used: Sequence[TypeVariable], catalogue: Catalogue
) -> list[TypeVariable]:
    """The op's own variables that those follow from."""
    own, may_widen = program.op.types, WIDENED in compute_assignments(program, catalogue)[0]
    declared = {found for variable in used for found in _declared(variable, own)}
    return [v for v in own if v in declared and v.fixed is None] + [WIDENED] * may_widen


def distinct_assignments(
    program: Program, key: Sequence[TypeVariable], catalogue: Catalogue
) -> dict[tuple[DType, ...], Assignment]:
    assignments = compute_assignments(program, catalogue)
    distinct = {tuple(types[v] for v in key): types for types in reversed(assignments)}
    # A widened variant does not count, so that the limit is one on the entry's own types.
    if sum(types.get(WIDENED) != INT64 for types in distinct.values()) > MAX_VARIANTS:
        cause = f"its types need {len(distinct)} kernels, and the limit is {MAX_VARIANTS}"
        raise CatalogueError(program.op.body.at, f"{cause}; narrow them, or let inputs share one")
    order = list(MACHINE.values())
    keys = sorted(distinct, key=lambda types: [order.index(dtype) for dtype in types])
    return {types: distinct[types] for types in keys}


def _used(region: Region, assignments: Sequence[Assignment]) -> list[TypeVariable]:
    def is_cast_on_load(node: Node) -> bool:
        return node.op == "cast" and node not in region.in_memory and region.is_operand(node)

    saved = (node.value for node in in_order(region.roots) if node.op == "saved")
    seen = in_order([*region.roots, *saved], is_cast_on_load)
    used = [n.value.type if n.op == "input" else n.value for n in seen if n.op in ("input", "cast")]
    for write in region.writes if region.kind != Kind.REDUCE else ():
        inferred = (Typer(types, region.is_leaf).infer(write.node) for types in assignments)
        if isinstance(write.target, TensorArg) and any(isinstance(t, Weak) for t in inferred):
            used.append(write.target.type)
    return used


def _declared(
    expression: TypeExpression | None, own: Sequence[TypeVariable]
) -> Iterator[TypeVariable]:
    if isinstance(expression, TypeCall):
        yield from (found for arg in expression.args for found in _declared(arg, own))
    elif isinstance(expression, TypeVariable):
        yield from [expression] if expression in own else _declared(expression.formula, own)


def _variant(region: Region, key: tuple[DType, ...], assignment: Assignment) -> Variant:
    typer = Typer(assignment, lambda node: region.is_leaf(node) or node.is_total)
    operands = tuple(typer.natural(node).type for node in region.operands)
    if region.combiner:
        (term,) = region.roots
        total = typer.natural(region.program.graph.make(region.combiner, term))
        return Variant(key, typer, operands, (typer.lower(term, total.type),))
    results = (
        typer.natural(
            write.node,
            typer.dtype(write.target.type).compute if isinstance(write.target, TensorArg) else None,
        )
        for write in region.writes
    )
    return Variant(key, typer, operands, tuple(results))
