"""The parts of a schedule. Each region is one pass over memory, and on CUDA one launch."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from ..catalogue.model import TensorArg
from .graph import Node, in_order
from .program import Program


class Kind(StrEnum):
    MAP = "map"
    REDUCE = "reduce"  # One reduction, whose result goes to memory.
    ROW = "row"  # Any reductions along `over`, with the maps around them.
    MIX = "mix"  # A scan, an `at` or an `add_at`, for which the runtime has kernels.


@dataclass(frozen=True)
class Write:
    """`target` is an output, the place of a saved value, or None for scratch."""

    node: Node
    target: TensorArg | int | None = None


@dataclass(frozen=True)
class Step:
    """One loop over the elements of a row."""

    totals: tuple[Node, ...]
    condition: Node | None  # On attributes. Without it, nothing needs the totals.


@dataclass(frozen=True)
class RowPlan:
    steps: tuple[Step, ...]  # The last one has no totals.
    stores: int  # The step that writes the outputs with a value for each element, or -1.
    per_row: frozenset[Node]  # The nodes that do not vary along a row.
    kept: frozenset[Node]  # Costly values of each element, which get a loop of their own.
    users: Mapping[Node, frozenset[int]]  # The steps that need each value of an element.


@dataclass(frozen=True, eq=False)
class Region:
    kind: Kind
    program: Program
    writes: tuple[Write, ...]
    in_memory: frozenset[Node]  # What earlier regions have left in scratch.
    # Of a REDUCE. One that sums a gradient runs only where its input was broadcast.
    combiner: str | None = None
    sums_gradient: bool = False
    checks: tuple[tuple[Node, Node], ...] = ()
    rows: RowPlan | None = field(default=None)

    @property
    def roots(self) -> list[Node]:
        """What it computes for each element or row."""
        if self.kind == Kind.MIX or (self.kind == Kind.REDUCE and not self.sums_gradient):
            return list(self.writes[0].node.args)
        steps = self.rows.steps if self.rows else ()
        checked = (node for pair in self.checks for node in pair)
        return [
            *(w.node for w in self.writes),
            *checked,
            *filter(None, (s.condition for s in steps)),
        ]

    def is_operand(self, node: Node) -> bool:
        return node in self.in_memory or is_loaded(self.program, node)

    def is_leaf(self, node: Node) -> bool:
        return node.is_uniform or self.is_operand(node)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return in_order(self.roots, self.is_leaf)

    @functools.cached_property
    def operands(self) -> list[Node]:
        return [node for node in self.nodes if self.is_operand(node)]

    @functools.cached_property
    def constants(self) -> list[Node]:
        return [node for node in self.nodes if node.is_uniform and node.op != "literal"]

    @property
    def totals(self) -> list[Node]:
        return [total for step in (self.rows.steps if self.rows else ()) for total in step.totals]

    @property
    def is_plain(self) -> bool:
        """Whether its operands need no functor, so that the runtime's own kernels serve."""
        if self.kind == Kind.MAP:
            return self._is_copy()
        return self.kind != Kind.ROW and all(map(self.is_operand, self.roots))

    def _is_copy(self) -> bool:
        (write, *others) = self.writes
        if others or self.program.is_backward or not isinstance(write.target, TensorArg):
            return False
        root, wanted = write.node, write.target.type
        if root.op == "input":
            return root.value.type is wanted and not root.value.is_optional
        return root.op == "cast" and root.value is wanted and is_loaded(self.program, root)


def is_loaded(program: Program, node: Node) -> bool:
    """
    A cast of an input happens as it is loaded, so the functor need not exist for each of the
    input's dtypes. An input that is promoted first cannot take that short cut, unless the cast
    keeps every promoted value, as one to float_type does.
    """
    if node.op == "cast" and node.args[0].op == "input":
        own = node.args[0].value.type
        is_promoted = not own.is_derived and sum(a.type is own for a in program.op.inputs) > 1
        return not is_promoted or node.value.float_of is own
    return node.op in ("input", "saved") or node.is_position
