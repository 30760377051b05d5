"""
Cuts a program into passes over the elements. Each reduction, scan and `at` is one; what follows
reads its result as an input. A stage has one functor for each choice of the compute types that it
sees.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..catalogue.dtypes import INT64, MACHINE, DType
from ..catalogue.model import (
    Assignment,
    Catalogue,
    TensorArg,
    TypeCall,
    TypeExpression,
    TypeVariable,
    evaluate_type,
)
from ..diagnostics import CatalogueError
from ..limits import MAX_OPERANDS, MAX_TYPE_COMBINATIONS, MAX_VARIANTS
from .graph import AS_INDEX, Node, in_order
from .numbers import narrowed_numbers, with_widenings
from .program import Program
from .typer import WIDENED, Typed, Typer, Weak


@dataclass(frozen=True, eq=False)
class Variant:
    key: tuple[DType, ...]
    assignment: Assignment
    operands: tuple[DType, ...]
    results: tuple[Typed, ...]


@dataclass(frozen=True, eq=False)
class Stage:
    program: Program
    roots: tuple[Node, ...]
    targets: tuple[TensorArg, ...] = ()  # The outputs to which the last roots go.
    combiner: str | None = None  # Of a reduction of the first root.
    kept: frozenset[Node] | None = None  # Set for a CPU-only stage, which reads these from a tile.

    @property
    def stored(self) -> list[tuple[Node, TensorArg]]:
        return list(
            zip(self.roots[len(self.roots) - len(self.targets) :], self.targets, strict=True)
        )

    @property
    def has_term(self) -> bool:
        """Whether the first root goes to a reduction or to scratch."""
        return len(self.roots) > len(self.targets)

    def is_operand(self, node: Node) -> bool:
        """
        A cast of an input happens as it is loaded, so the functor need not exist for each of the
        input's dtypes. An input that is promoted first cannot take that short cut, unless the cast
        keeps every promoted value, as one to float_type does.
        """
        if node.op == "cast" and node.args[0].op == "input":
            own = node.args[0].value.type
            is_promoted = sum(arg.type is own for arg in self.program.op.inputs) > 1
            return not is_promoted or node.value.float_of is own
        if self.kept and node in self.kept:
            return True
        if node in self.program.hoisted:
            return self.roots != (node,)
        return node.op == "input" or node.is_pass or node.is_position

    def is_leaf(self, node: Node) -> bool:
        return node.is_uniform or self.is_operand(node)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return in_order(self.roots, self.is_leaf)

    @property
    def operands(self) -> list[Node]:
        return [node for node in self.nodes if self.is_operand(node)]

    @property
    def constants(self) -> list[Node]:
        return [node for node in self.nodes if node.is_uniform and node.op != "literal"]

    @property
    def casts(self) -> list[TypeVariable]:
        return list(
            dict.fromkeys(n.value for n in self.nodes if n.op == "cast" and not self.is_operand(n))
        )

    @property
    def is_plain(self) -> bool:
        """A term that is an operand as it is, for which the runtime has kernels."""
        return not self.targets and self.is_operand(self.roots[0])

    @property
    def is_copy(self) -> bool:
        """A map that stores one input, or its cast, as the runtime's own copy does."""
        if len(self.targets) != 1 or self.program.is_backward:
            return False
        root, wanted = self.roots[0], self.targets[0].type
        if root.op == "input":
            return root.value.type is wanted
        return root.op == "cast" and root.value is wanted and self.is_operand(root)

    def variants(self, catalogue: Catalogue) -> tuple[list[TypeVariable], list[Variant]]:
        """The type variables that select a variant, and the variants."""
        at = self.program.op.body.at
        if len(self.operands) + len(self.roots) > MAX_OPERANDS:
            raise CatalogueError(
                at, f"one kernel can read and write {MAX_OPERANDS} tensors at most"
            )
        assignments = compute_assignments(self.program, catalogue)
        key = self._key(assignments)
        distinct = {
            tuple(assignment[v] for v in key): assignment for assignment in reversed(assignments)
        }
        # A widened variant does not count, so that the limit is one on the entry's own types.
        if sum(a.get(WIDENED) != INT64 for a in distinct.values()) > MAX_VARIANTS:
            cause = f"its types need {len(distinct)} kernels, and the limit is {MAX_VARIANTS}"
            raise CatalogueError(at, f"{cause}; narrow them, or let inputs share one")
        order = list(MACHINE.values())
        keys = sorted(distinct, key=lambda types: [order.index(dtype) for dtype in types])
        return key, [self._variant(types, distinct[types]) for types in keys]

    def _key(self, assignments: Sequence[Assignment]) -> list[TypeVariable]:
        seen = in_order(self.roots, lambda node: node.op == "cast" and self.is_operand(node))
        used = [
            n.value.type if n.op == "input" else n.value for n in seen if n.op in ("input", "cast")
        ]
        for root, target in self.stored:
            if any(isinstance(Typer(a, self.is_leaf).infer(root), Weak) for a in assignments):
                used.append(target.type)
        declared = {found for variable in used for found in self._declared(variable)}
        key = [v for v in self.program.op.types if v in declared and v.fixed is None]
        return key + [WIDENED] * (WIDENED in assignments[0])

    def _declared(self, expression: TypeExpression | None) -> Iterator[TypeVariable]:
        if isinstance(expression, TypeCall):
            yield from (found for arg in expression.args for found in self._declared(arg))
        elif isinstance(expression, TypeVariable):
            is_declared = expression in self.program.op.types
            yield from [expression] if is_declared else self._declared(expression.formula)

    def _variant(self, key: tuple[DType, ...], assignment: Assignment) -> Variant:
        typer = Typer(assignment, self.is_leaf)
        operands = tuple(typer.natural(node).type for node in self.operands)
        results = tuple(
            typer.natural(root, typer.dtype(arg.type).compute) for root, arg in self.stored
        )
        if self.has_term:
            term = self.roots[0]
            user = self.program.graph.make(self.combiner, term) if self.combiner else term
            results = (typer.lower(term, typer.natural(user).type), *results)
        return Variant(key, assignment, operands, results)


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
    casts = [node for node in in_order(program.results.values()) if node.value is AS_INDEX]
    for assignment in compute_assignments(program, catalogue) if casts else ():
        for cast in casts:
            if Typer(assignment, lambda _: False).natural(cast.args[0]).type.is_float:
                raise CatalogueError(cast.at, "an index, a seed or an offset must be an integer")


def _options(variable: TypeVariable, known: Assignment, catalogue: Catalogue) -> list[DType]:
    if variable.attr is None and variable.formula is not None:
        return [evaluate_type(variable.formula, known).compute]
    own = [dtype.compute for dtype in catalogue.built_dtypes_of(variable)]
    return list(dict.fromkeys(own + [known[other] for other in variable.same_as]))
