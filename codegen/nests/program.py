"""The program of a kernel with subscripts."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..catalogue.model import Catalogue, Op, TensorArg
from ..diagnostics import CatalogueError
from ..kernel.graph import Graph, Node
from ..kernel.program import Program
from ..rules.scope import Scope
from .algebra import Algebra
from .checks import Refusal, lowered, with_tight_ranges
from .inlining import inlined, without_dead
from .model import Array, Statement
from .statements import StatementParser


@dataclass(frozen=True, eq=False, kw_only=True)
class NestProgram(Program):
    """In place of `results`, it has statements that write its outputs."""

    algebra: Algebra
    statements: tuple[Statement, ...]
    arrays: Mapping[TensorArg, Array]  # By the signature's tensors, but for those that it ignores.
    refusals: tuple[Refusal, ...] = ()
    order: int = 0  # Of the derivative.

    @property
    def roots(self) -> list[Node]:
        return [node for statement in self.statements for node in statement.roots]

    @property
    def outputs(self) -> list[Array]:
        return [self.arrays[arg] for arg in self.signature.outputs if arg in self.arrays]

    def is_derived(self, output: TensorArg) -> bool:
        """Whether the program computes it. The entry may give a gradient as an expression."""
        return self.order != 1 or not (output.gradient_of and self.op.gradients[output.gradient_of])

    def reads(self) -> set[TensorArg]:
        sources = {array for statement in self.statements for array in statement.sources}
        updated = () if self.is_backward else self.op.updates.values()
        return {a for a in self.signature.inputs if self.arrays.get(a) in sources or a in updated}


def nest_program(op: Op, catalogue: Catalogue) -> NestProgram:
    if any(arg.is_list for arg in op.inputs + op.outputs):
        raise CatalogueError(op.body.at, "a kernel's inputs and outputs cannot be lists")
    if op.over is not None:
        raise CatalogueError(
            op.body.at, "a kernel with subscripts names its axes, so it has no 'over'"
        )
    graph, scope = Graph(op.body.at), Scope(op)
    algebra = Algebra(graph, catalogue)
    parsed = StatementParser(algebra, op, scope)
    checks = list(dict.fromkeys(parsed.checks))
    check_statements, refusals = lowered(algebra, checks)
    outputs: set[object] = {parsed.arrays[arg] for arg in op.outputs}
    statements = inlined(algebra, without_dead([*parsed.statements, *check_statements], outputs))
    tighten = with_tight_ranges(algebra, checks)
    possible = (r for r in (*parsed.parser.refusals, *refusals) if r.condition is not algebra.false)
    return NestProgram(
        *(op, op, graph, scope, {}, {arg: arg for arg in op.inputs}, frozenset()),
        algebra=algebra,
        statements=tuple(s if s.is_check else s.mapped(tighten) for s in statements),
        arrays=parsed.arrays,
        refusals=tuple({refusal.condition: refusal for refusal in possible}.values()),
    )
