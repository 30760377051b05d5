"""What holds for a kernel's nodes in every call."""

import ast
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..catalogue.model import Catalogue, Op, TensorArg
from .functions import COSTLY, FUNCTIONS
from .graph import COUNT, Graph, Node, in_order

_ARITHMETIC = {name for name, f in FUNCTIONS.items() if not f.is_predicate and f.takes != "index"}
SLOW = COSTLY | {"divide", "reciprocal", "sqrt"}

# Conditions on attributes, each with whether it holds.
Conditions = frozenset[tuple[Node, bool]]


def chained_math(nodes: Sequence[Node]) -> set[Node]:
    """
    The math functions among these nodes, which are in order, that feed one another. One loop over
    such a chain mostly waits for its results, so a loop for each function is faster.
    """
    below: dict[Node, frozenset[Node]] = {}  # The nearest functions, the node itself included.
    chained: set[Node] = set()
    for node in nodes:
        nearest = frozenset().union(*(below.get(arg, ()) for arg in node.args))
        if node.op in COSTLY and nearest:
            chained |= {node, *nearest}
        below[node] = frozenset([node]) if node.op in COSTLY else nearest
    return chained


class Floats:
    """The nodes that have a float type of their own, whatever uses them."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._known: dict[Node, bool] = {}

    def __contains__(self, root: Node) -> bool:
        for node in in_order([root], self._known.__contains__):
            if node not in self._known:
                self._known[node] = self._is_float(node)
        return self._known[root]

    def _is_float(self, node: Node) -> bool:
        if node.op in ("input", "cast"):
            variable = node.value.type if node.op == "input" else node.value
            return self._catalogue.is_always_float(variable)
        if node.op == "saved":
            return True
        keeps_type = node.op in _ARITHMETIC or node.is_reduction or node.op in ("where", "at")
        values = node.args[1:] if node.op == "where" else node.args
        return keeps_type and any(self._known[value] for value in values)


def scalar_inputs(op: Op, catalogue: Catalogue) -> set[TensorArg]:
    """The floats for which the op requires `x.ndim == 0`."""
    conditions = [code.expression for code in op.require]
    for condition in conditions:
        if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
            conditions += condition.values
    texts = set(map(ast.unparse, conditions))
    return {
        a for a in op.inputs if f"{a.name}.ndim == 0" in texts and catalogue.is_always_float(a.type)
    }


def of_scalars(op: Op, catalogue: Catalogue, roots: Collection[Node]) -> frozenset[Node]:
    """The largest costly expressions of float inputs of rank 0."""
    nodes, inputs = in_order(roots), scalar_inputs(op, catalogue)
    scalars = {node for node in nodes if node.op == "input" and node.value in inputs}
    costly: set[Node] = set()
    for node in nodes:
        varying = [arg for arg in node.args if not arg.is_uniform]
        if varying and scalars.issuperset(varying) and node.op in _ARITHMETIC:
            scalars.add(node)
            if node.op in COSTLY or not costly.isdisjoint(varying):
                costly.add(node)
    return frozenset(
        arg for node in nodes if node not in scalars for arg in node.args if arg in costly
    )


def has_safe_reciprocal(node: Node) -> bool:
    """Whether it lies between 1 and the length of the row, or is NaN, as softmax's sum does."""
    if node.op != "sum" or node.args[0].op != "exp":
        return node.op == "host" and node.value == COUNT
    difference = node.args[0].args[0]
    if difference.op not in ("subtract", "gap_between"):
        return False
    values, top = difference.args
    top = top.args[0] if top.op == "stop_gradient" else top
    return top.op == "max" and top.args[0] is values


def needed_only_if(roots: Collection[Node]) -> Mapping[Node, Conditions]:
    """For each node, the conditions on attributes without which no root depends on it."""
    found: dict[Node, Conditions] = dict.fromkeys(roots, frozenset())
    for node in reversed(in_order(roots, lambda node: node.is_uniform)):
        for place, arg in enumerate(() if node.is_uniform else node.args):
            own = found[node]
            if node.op == "where" and place > 0:
                own |= frozenset(_implied(node.args[0], holds=place == 1))
            found[arg] = found.get(arg, own) & own
    return found


def _implied(condition: Node, *, holds: bool) -> Iterator[tuple[Node, bool]]:
    pending, seen = [(condition, holds)], set()
    while pending:
        node, holds = pair = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        if node.op == "logical_not":
            pending.append((node.args[0], not holds))
        elif node.op == ("logical_and" if holds else "logical_or"):
            pending += ((arg, holds) for arg in node.args)
        elif node.is_uniform:
            yield pair


def all_of(graph: Graph, conditions: Conditions) -> Node | None:
    """A bool that the host computes, or None if there is no condition."""
    in_place = sorted(conditions, key=lambda pair: (graph.serials[pair[0]], pair[1]))
    tests = [node if holds else graph.make("logical_not", node) for node, holds in in_place]
    both = functools.partial(graph.make, "logical_and")
    return functools.reduce(both, tests, graph.literal(True)) if tests else None
