"""
A float sum's last bits depend on how its loop is vectorised, and a schedule may compute one sum in
several loops. That must not decide a comparison, as in the gradient of `max`, which looks for the
terms that equal it. So the sums on both sides of a comparison take their terms one by one.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..kernel.functions import COMPARISONS
from ..kernel.graph import Node, in_order
from .algebra import Algebra
from .model import Statement


def with_ordered_sums(algebra: Algebra, statements: Sequence[Statement]) -> list[Statement]:
    def sums_in(root: Node) -> list[Node]:
        nodes = in_order([root])
        sources = {node.value for node in nodes if node.op == "read"}
        for statement in reversed(statements):
            if statement.target in sources:
                nodes += in_order(statement.roots)
                sources.update(statement.sources)
        return [n for n in nodes if n.op == "fold" and n.value.kind in ("sum", "prod")]

    marked: set[Node] = set()
    for node in in_order(root for statement in statements for root in statement.roots):
        if node.op in COMPARISONS and not any(arg.is_uniform for arg in node.args):
            sides = list(map(sums_in, node.args))
            marked.update(sides[0] + sides[1] if all(sides) else ())
    new: dict[Node, Node] = {}
    for node in in_order(marked):
        args = [new[arg] for arg in node.args]
        new[node] = algebra.rebuilt(node, args)
        if node in marked:
            how = replace(node.value, is_ordered=True)
            new[node] = algebra.fold(how, args[: how.count], *args[how.count :])
    change = algebra.replacer(new)
    return [statement.mapped(change) for statement in statements]
