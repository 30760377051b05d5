"""A kernel as a graph of expressions, before its types are known."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ..catalogue.dtypes import BOOL, INT64
from ..catalogue.model import TensorArg, TypeVariable
from ..diagnostics import Location
from .functions import LINEAR_SCANS, MIXERS, REDUCTIONS


class Level(IntEnum):
    """Over what a value varies."""

    CONSTANT = 0
    REDUCED = 1  # Over the axes that the reductions keep.
    FULL = 2


@dataclass(frozen=True)
class Host:
    """A value that the host knows before the kernel starts."""

    kind: str  # bool, int, float or scalar.
    cxx: str
    python: str  # The same, for the tests.
    written: str | None = None  # As a body has it, where that is not `python`.


OF_LOOPS = ("index", "read", "fold")  # The nodes of subscripts, which nests/model.py describes.

COUNT = Host("int", "body::count(elements, axes)", "__count__", "count()")
AS_BOOL = TypeVariable("bool", formula=BOOL)
AS_INDEX = TypeVariable("int64", formula=INT64)  # A cast that refuses floats.


@dataclass(frozen=True, eq=False)
class Node:
    """
    `op` is a function, a reduction, a scan, or one of these, with its `value`: input (TensorArg),
    literal (a number), host (Host), cast (TypeVariable), where (None), coord, at and add_at (the
    axis, a uniform Node), the linear scans (the start, likewise), position (True over all axes,
    False over those of `over`), saved (a total of the forward kernel's), pick (None: its first
    argument where its second holds, which a row region makes of an `at`).
    """

    op: str
    args: tuple["Node", ...]
    value: Any
    level: Level
    is_uniform: bool  # Computed once per call, on the host, in 64 bits.
    at: Location

    @property
    def is_reduction(self) -> bool:
        return self.op in REDUCTIONS

    @property
    def is_pass(self) -> bool:
        """Whether it needs other elements than its own."""
        return self.is_total or self.op in MIXERS or self.op in LINEAR_SCANS

    @property
    def is_pick(self) -> bool:
        """Whether it is an `at` of one element from each row."""
        return self.op == "at" and self.level == Level.REDUCED

    @property
    def is_total(self) -> bool:
        """Whether it makes one value of a row's elements."""
        return self.is_reduction or self.is_pick or self.op == "pick"

    @property
    def is_position(self) -> bool:
        return self.op in ("coord", "position")


class Graph:
    """Makes nodes, and returns the same one for the same expression."""

    def __init__(self, at: Location) -> None:
        self.at = at  # Where the nodes made next are said to come from.
        self._nodes: dict[object, Node] = {}
        self.depths: dict[Node, int] = {}
        self.serials: dict[Node, int] = {}  # The order in which they were made.
        self.names: dict[Node, str] = {}  # The body's own.
        self.searches: dict[Node, tuple[str, Node]] = {}  # An argmax's "max" and argument.
        self.terms = 0  # How many the body has, with those of each call that is inlined.

    def input(self, arg: TensorArg, level: Level = Level.FULL) -> Node:
        return self._intern(Node("input", (), arg, level, False, self.at))

    def literal(self, value: bool | int | float) -> Node:
        return self.make("literal", value=value)

    def place(self, op: str, *args: Node, value: Any = None, level: Level = Level.FULL) -> Node:
        """A node that depends on where its element lies, whatever its arguments do."""
        return self._intern(Node(op, args, value, level, False, self.at))

    def make(self, op: str, *args: Node, value: Any = None) -> Node:
        simpler = self._simplify(op, args)
        if simpler is not None:
            return simpler
        level = max((arg.level for arg in args), default=Level.CONSTANT)
        is_uniform = op not in ("cast", "philox", *OF_LOOPS) and all(arg.is_uniform for arg in args)
        if op in REDUCTIONS:
            level, is_uniform = Level.REDUCED, False
        return self._intern(Node(op, args, value, level, is_uniform, self.at))

    def with_args(self, node: Node, args: tuple[Node, ...]) -> Node:
        if args == node.args:
            return node
        self.at = node.at
        if node.is_pass:
            return self.place(node.op, *args, value=node.value, level=node.level)
        return self.make(node.op, *args, value=node.value)

    def rewritten(
        self,
        roots: Iterable[Node],
        rule: Callable[[Node], Node],
        is_leaf: Callable[[Node], bool] = lambda _: False,
    ) -> dict[Node, Node]:
        """Each node, after `rule` has replaced first its arguments and then the node."""
        new: dict[Node, Node] = {}
        for node in in_order(roots, is_leaf):
            args = node.args if is_leaf(node) else tuple(new[arg] for arg in node.args)
            new[node] = node if is_leaf(node) else rule(self.with_args(node, args))
            if node in self.names:
                self.names.setdefault(new[node], self.names[node])
        return new

    def substituted(self, roots: Iterable[Node], replaced: Mapping[Node, Node]) -> list[Node]:
        new, wanted = dict(replaced), list(roots)
        for node in in_order(wanted, replaced.__contains__):
            if node not in replaced:
                new[node] = self.with_args(node, tuple(new[arg] for arg in node.args))
            if node in self.names:
                self.names.setdefault(new[node], self.names[node])
        return [new[root] for root in wanted]

    def _intern(self, node: Node) -> Node:
        # A literal goes by its text: 1, 1.0 and True are equal in Python, as are both zeros.
        value = repr(node.value) if node.op == "literal" else node.value
        known = self._nodes.setdefault((node.op, node.args, value), node)
        if known is node:
            self.serials[node] = len(self.serials)
            self.depths[node] = 1 + max((self.depths[arg] for arg in node.args), default=0)
        return known

    def _simplify(self, op: str, args: tuple[Node, ...]) -> Node | None:
        """Only as far as it takes to keep `x ** 2`, and its derivative, from calling pow."""
        known = [arg.value if arg.op == "literal" else None for arg in args]
        match op, known:
            case "negative", [int() | float() as a] if not isinstance(a, bool) and abs(a) <= 2**63:
                return self.literal(-a)
            case "subtract", [int() as a, 1] if a > 0 and type(known[1]) is int:
                return self.literal(a - 1)
            case "equal", [int() as a, int() as b]:
                return self.literal(a == b)
            case "pow", [None, int() as b] if 1 <= b <= 3:
                square = args[0] if b == 1 else self.make("square", args[0])
                return self.make("multiply", square, args[0]) if b == 3 else square
            case "where", [bool() as condition, _, _]:
                return args[1] if condition else args[2]
        return None


def in_order(
    roots: Iterable[Node], is_leaf: Callable[[Node], bool] = lambda _: False
) -> list[Node]:
    """Every node that the roots need, each after its arguments."""
    order: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order[node] = None
        elif node not in order:
            pending.append((node, True))
            pending += ((arg, False) for arg in reversed(() if is_leaf(node) else node.args))
    return list(order)
