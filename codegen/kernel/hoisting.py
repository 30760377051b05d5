"""Finds the costly values that many elements or passes share, and that the host cannot know."""

import ast
from collections import Counter
from collections.abc import Collection, Sequence

from ..catalogue.model import Catalogue, Op, TensorArg
from ..limits import MAX_OPERANDS
from .functions import COSTLY, FUNCTIONS
from .graph import Level, Node, in_order

_ARITHMETIC = {name for name, f in FUNCTIONS.items() if not f.is_predicate and f.takes != "index"}
_SLOW = COSTLY | {"divide", "reciprocal", "sqrt"}


def _scalar_inputs(op: Op, catalogue: Catalogue) -> set[TensorArg]:
    """The floats for which the op requires `x.ndim == 0`."""
    conditions = [code.expression for code in op.require]
    for condition in conditions:
        if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
            conditions += condition.values
    texts = set(map(ast.unparse, conditions))
    return {
        a for a in op.inputs if f"{a.name}.ndim == 0" in texts and catalogue.is_always_float(a.type)
    }


def hoisted_nodes(op: Op, catalogue: Catalogue, roots: Collection[Node]) -> frozenset[Node]:
    """Each gets a map of its own."""
    nodes = in_order(roots)
    shared = _of_scalars(op, catalogue, nodes)
    with_rows = shared | _of_rows(catalogue, nodes)
    return with_rows if len(with_rows) <= _spare_operands(nodes, roots) else shared


def kept_nodes(
    catalogue: Catalogue, roots: Collection[Node], hoisted: frozenset[Node]
) -> frozenset[Node]:
    """The math functions of each element that several passes need, such as softmax's exp."""
    nodes = in_order(roots)
    costly = {n for n in _floats(catalogue, nodes) if n.op in COSTLY and n.level == Level.FULL}
    costly -= hoisted

    def outermost(pass_roots: Collection[Node]) -> set[Node]:
        return costly.intersection(in_order(pass_roots, lambda n: n.is_pass or n in costly))

    passes = [roots, *(node.args for node in nodes if node.is_pass)]
    uses = Counter(node for pass_roots in passes for node in outermost(pass_roots))
    kept = frozenset(node for node, count in uses.items() if count > 1)
    return kept if len(kept | hoisted) <= _spare_operands(nodes, roots) else frozenset()


def _spare_operands(nodes: Sequence[Node], roots: Collection[Node]) -> int:
    leaves = sum(n.op == "input" or n.is_pass or n.is_position for n in nodes)
    return MAX_OPERANDS - leaves - len(roots)


def _floats(catalogue: Catalogue, nodes: Sequence[Node]) -> set[Node]:
    """The nodes that have a float type of their own, whatever uses them."""
    floats: set[Node] = set()
    for node in nodes:
        if node.op in ("input", "cast"):
            variable = node.value.type if node.op == "input" else node.value
            is_float = catalogue.is_always_float(variable)
        else:
            keeps_type = node.op in _ARITHMETIC or node.is_reduction or node.op == "where"
            values = node.args[1:] if node.op == "where" else node.args
            is_float = keeps_type and not floats.isdisjoint(values)
        if is_float:
            floats.add(node)
    return floats


def _of_rows(catalogue: Catalogue, nodes: Sequence[Node]) -> frozenset[Node]:
    """The largest slow expressions of reductions that the elements use, such as a row's rsqrt."""
    slow: set[Node] = set()
    for node in nodes:
        is_per_row = node.level == Level.REDUCED and not node.is_pass
        if is_per_row and (node.op in _SLOW or not slow.isdisjoint(node.args)):
            slow.add(node)
    slow &= _floats(catalogue, nodes)
    users = (node for node in nodes if node.level == Level.FULL and not node.is_pass)
    return frozenset(arg for node in users for arg in node.args if arg in slow)


def _of_scalars(op: Op, catalogue: Catalogue, nodes: Sequence[Node]) -> frozenset[Node]:
    """The largest costly expressions of float inputs of rank 0."""
    inputs = _scalar_inputs(op, catalogue)
    scalars = {node for node in nodes if node.op == "input" and node.value in inputs}
    costly: set[Node] = set()
    for node in nodes:
        varying = [arg for arg in node.args if not arg.is_uniform]
        # These keep their operands' float type, whatever uses them.
        if varying and scalars.issuperset(varying) and node.op in _ARITHMETIC:
            scalars.add(node)
            if node.op in COSTLY or not costly.isdisjoint(varying):
                costly.add(node)
    return frozenset(
        arg for node in nodes if node not in scalars for arg in node.args if arg in costly
    )
