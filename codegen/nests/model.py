"""
What a kernel with subscripts is made of. Its expressions are nodes of the same graph as any other
kernel's, with three more kinds:

- `index` is a loop's variable. Its arguments are the loop's start and stop.
- `read` is an element of an Array. Its arguments are the subscripts, and outside the array it is 0.
- `fold` is a reduction over some variables. `Fold` takes its arguments apart.

All three are defined everywhere, so no expression needs a guard to be safe. What the notation calls
an error is a statement of its own, whose target is a Fault.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..catalogue.model import TensorArg, TypeExpression
from ..kernel.graph import Node, in_order


@dataclass(frozen=True)
class Tag:
    """
    Tells apart variables with one range. A *box* variable runs from 0 to a size that the host
    knows. Any other is *ragged*: its bounds may depend on other variables, and on data.
    """

    ordinal: int
    is_box: bool


@dataclass(frozen=True)
class Folding:
    kind: str  # sum, prod, max, min, first_max, first_min, argmax or argmin.
    count: int  # Of its variables.
    is_ordered: bool = False  # It must take its terms one by one, in order.

    @property
    def combiner(self) -> str:
        return self.kind.removeprefix("first_").removeprefix("arg")

    @property
    def is_search(self) -> bool:
        return self.kind.startswith("arg")


class Fold(NamedTuple):
    """It takes in `term` wherever `mask` holds. A search gives the `key` of the first extreme."""

    how: Folding
    variables: tuple[Node, ...]
    mask: Node
    term: Node
    key: Node | None = None

    @staticmethod
    def of(node: Node) -> "Fold":
        count = node.value.count
        return Fold(node.value, node.args[:count], *node.args[count:])

    @property
    def body(self) -> list[Node]:
        return [self.mask, self.term, *filter(None, [self.key])]


@dataclass(eq=False)
class Array:
    """A tensor of the signature, or else one that only the kernel has. It starts as zeros."""

    name: str
    sizes: tuple[Node, ...]
    like: Node  # Never computed. The elements have its type.
    arg: TensorArg | None = None
    is_batched: bool = False  # Its first axis stands for all those of `...`.


@dataclass(eq=False)
class Fault(Array):
    """Writing to it is an error. The subscript is the bad index, and the value the axis's size."""

    kind: str = "data"  # Or `bare`, or `empty` for a search among no terms.


@dataclass(frozen=True, eq=False)
class Statement:
    """For each point of the loops, in order. A write outside the target is dropped."""

    target: Array
    subscripts: tuple[Node, ...]
    value: Node
    loops: tuple[Node, ...]
    guard: Node
    adds: bool = False
    in_any_order: bool = False  # A gradient's terms need a fixed order, but not this one.

    @property
    def roots(self) -> list[Node]:
        return [*self.loops, self.guard, *self.subscripts, self.value]

    @property
    def is_check(self) -> bool:
        return isinstance(self.target, Fault)

    @property
    def is_injective(self) -> bool:
        """Whether each point plainly writes an element of its own."""
        return not self.is_check and all(v in self.subscripts and is_box(v) for v in self.loops)

    @property
    def is_definition(self) -> bool:
        """Whether the target is a function of the loops' variables."""
        return self.is_injective and not self.adds and self.subscripts == self.loops

    @property
    def is_recurrence(self) -> bool:
        return bool(self.reads(self.target))

    @property
    def sources(self) -> list[Array]:
        return list(dict.fromkeys(node.value for node in self.reads()))

    def reads(self, array: Array | None = None) -> list[Node]:
        return reads_in(self.roots, array)

    def mapped(self, change: Callable[[Node], Node]) -> "Statement":
        return replace(
            self,
            subscripts=tuple(map(change, self.subscripts)),
            value=change(self.value),
            loops=tuple(map(change, self.loops)),
            guard=change(self.guard),
        )


@dataclass(frozen=True, eq=False)
class Product:
    """
    A sum of products that the runtime computes: at each point of the loops, the product of the
    factors is added to the target. The factors are reads, and all subscripts are linear.
    """

    target: Array
    subscripts: tuple[Node, ...]
    factors: tuple[Node, ...]  # One or two.
    loops: tuple[Node, ...]
    type: TypeExpression  # That of the sums is its compute type.
    guard: Node  # It runs only if this condition on the host holds.
    # Elsewhere there are no terms. The host tests its part, and a factor's zeros see to the rest.
    mask: Node
    adds: bool = False  # Otherwise the target starts as zeros.
    addend: Node | None = None  # A read that each sum starts from,
    has_addend: Node | None = None  # if this holds on the host.

    @property
    def sources(self) -> list[Array]:
        return [read.value for read in self.reads()]

    def reads(self) -> list[Node]:
        return [*self.factors, *filter(None, [self.addend])]

    def mapped(self, change: Callable[[Node], Node]) -> "Product":
        return replace(
            self,
            subscripts=tuple(map(change, self.subscripts)),
            factors=tuple(map(change, self.factors)),
            loops=tuple(map(change, self.loops)),
            mask=change(self.mask),
            addend=self.addend and change(self.addend),
        )


Step = Statement | Product


@dataclass(frozen=True)
class Sequence:
    """The loop of a recurrence."""

    variable: Node
    is_reversed: bool


@dataclass(frozen=True, eq=False)
class Nest:
    """
    Statements that run together. Each point of the `shared` variables is a *task*, which no other
    task depends on. Within one, the statements run in order, each with its remaining loops.
    """

    statements: tuple[Statement, ...]
    shared: tuple[Node, ...]
    has_lanes: bool = False  # The CPU's vectors lie along the last shared variable.
    # Its one statement may write an element twice. A further task variable shares out the elements.
    is_scatter: bool = False
    sequence: Sequence | None = None  # Around all the statements that have its variable.

    def inner(self, statement: Statement) -> tuple[Node, ...]:
        outer = (*self.shared, self.sequence and self.sequence.variable)
        return tuple(v for v in statement.loops if v not in outer)


@dataclass(frozen=True)
class Storage:
    """How a scratch array lies in memory."""

    order: tuple[int, ...]  # Its axes, the contiguous one last. It has no room along any other.
    is_held: bool = False  # Each worker has one, for its current task.
    ring: tuple[int, int] | None = None  # An axis of which only so many latest places are kept.


@dataclass(frozen=True, eq=False)
class Layout:
    """What the regions of one schedule agree on."""

    storage: Mapping[Array, Storage] = field(default_factory=dict)
    zeroed_if: Mapping[Array, Node] = field(default_factory=dict)


def is_box(variable: Node) -> bool:
    return bool(variable.value.is_box)


def reads_in(roots: Iterable[Node], array: Array | None = None) -> list[Node]:
    nodes = in_order(roots, lambda node: node.is_uniform)
    return [node for node in nodes if node.op == "read" and array in (None, node.value)]


def folds_in(roots: Iterable[Node]) -> list[Node]:
    """Those that lie in no other."""
    nodes = in_order(roots, lambda node: node.is_uniform or node.op == "fold")
    return [node for node in nodes if node.op == "fold"]
