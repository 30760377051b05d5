"""What the host needs to know of a nest to share out its tasks."""

import functools
from collections.abc import Iterable, Sequence

from ..kernel.functions import COSTLY
from ..kernel.graph import Node, in_order
from ..nests.algebra import Algebra, conjuncts
from ..nests.lanes import Lanes
from ..nests.model import Fold, Nest, folds_in, is_box

_GUESSED_LENGTH = 64  # Of a loop whose bounds come from data.
_COST_OF_MATH = 10  # Plain operations.


def _length(algebra: Algebra, variable: Node) -> Node:
    return algebra.extent(variable) or algebra.graph.literal(_GUESSED_LENGTH)


def width(lanes: Lanes, nest: Nest) -> Node:
    """The longest of a task's loops that lanes would share, or 1."""
    algebra, first = lanes.algebra, nest.statements[0]
    if nest.is_scatter or first.is_check or (nest.sequence and nest.has_lanes):
        return algebra.one
    lengths = [_length(algebra, v) for statement in nest.statements for v in nest.inner(statement)]
    for fold in map(Fold.of, folds_in(r for statement in nest.statements for r in statement.roots)):
        if own := lanes.of_fold(fold):
            is_chosen = lanes.prefers_own(fold, nest.shared[-1]) if nest.has_lanes else algebra.true
            lengths.append(
                algebra.graph.make("where", is_chosen, _length(algebra, own), algebra.one)
            )
    return functools.reduce(functools.partial(algebra.apply, "maximum"), lengths, algebra.one)


def work(algebra: Algebra, nest: Nest) -> Node:
    """About how many operations one task takes, as a float."""
    make, literal = algebra.graph.make, algebra.graph.literal
    seen: set[Node] = set()

    def total(parts: Iterable[Node]) -> Node:
        return functools.reduce(functools.partial(make, "add"), parts, literal(0.0))

    def repeated(roots: Sequence[Node], variables: Iterable[Node]) -> Node:
        nodes = in_order(roots, lambda node: node.is_uniform or node.op in ("fold", "index"))
        steps = sum(_COST_OF_MATH if n.op in COSTLY else 1 for n in nodes if not n.is_uniform)
        lengths = (_length(algebra, variable) for variable in algebra.in_order(variables))
        own = functools.reduce(functools.partial(make, "multiply"), lengths, literal(float(steps)))
        folds = [fold for fold in folds_in(roots) if fold not in seen]
        seen.update(folds)
        loops = (
            algebra.free(fold).difference(nest.shared).union(Fold.of(fold).variables)
            for fold in folds
        )
        return total([own, *map(repeated, (Fold.of(fold).body for fold in folds), loops)])

    return total(repeated(s.roots, set(s.loops).difference(nest.shared)) for s in nest.statements)


def is_uneven(algebra: Algebra, nest: Nest) -> bool:
    """Whether the length of a reduction depends on the task."""
    nodes = in_order(root for statement in nest.statements for root in statement.roots)
    for fold in (Fold.of(node) for node in nodes if node.op == "fold"):
        tests = (
            part for part in conjuncts(fold.mask) if not algebra.free(part).isdisjoint(nest.shared)
        )
        if not all(map(is_box, fold.variables)) or any(tests):
            return not nest.statements[0].is_check
    return False
