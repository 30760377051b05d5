"""
Unrolls a loop whose variable is divided by a small number, as for pairs or packed codes. Then
`d // 2` is the new variable, `d % 2` is a number in each copy, and every subscript is linear again.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ..kernel.graph import Node, in_order
from .algebra import Algebra, Change, is_by_small_literal
from .integers import as_number
from .model import Fold, Nest, Statement, folds_in, is_box
from .sums import is_plain_sum

MOST_COPIES = 8


class Unrolling:
    def __init__(self, algebra: Algebra, have_one_type: Callable[[Node, Node], bool]) -> None:
        self.algebra = algebra
        self._have_one_type = have_one_type
        self._simplified = algebra.rewriter(self._simpler)
        self._with_unrolled_sums = algebra.rewriter(self._of_sum)

    def _copies(
        self, variable: Node, roots: Sequence[Node], taken: Collection[Node]
    ) -> tuple[Node, list[Change]] | None:
        """Only where the number is sure to divide the loop's length."""
        algebra = self.algebra
        divisions = (
            n for n in in_order(roots) if is_by_small_literal(n, "floor_divide", "remainder")
        )
        own = [
            n.args[1].value
            for n in divisions
            if algebra.counts(n.args[0]) and variable in algebra.free(n)
        ]
        count = max(own, default=0)
        if not is_box(variable) or not 0 < count <= MOST_COPIES:
            return None
        size = algebra.graph.literal(count)
        is_multiple = (variable.args[1], count) in algebra.multiples
        if (
            not is_multiple
            and algebra.apply("remainder", variable.args[1], size) is not algebra.zero
        ):
            return None
        (whole,) = algebra.box_variables(
            [algebra.apply("floor_divide", variable.args[1], size)], taken
        )

        def copy(rest: int) -> Change:
            value = algebra.add(algebra.apply("multiply", whole, size), rest)
            return lambda node: self._simplified(algebra.substituted(node, {variable: value}))

        return whole, list(map(copy, range(count)))

    def _simpler(self, node: Node) -> Node:
        algebra = self.algebra
        if is_by_small_literal(node, "floor_divide", "remainder") and algebra.is_wide(node):
            return algebra.as_index(algebra.normal(node))
        if node.op == "where" and self._have_one_type(*node.args[1:]):
            truth = self._truth(node.args[0])
            return node if truth is None else node.args[1 if truth else 2]
        if node.op == "where" and node.args[2] is algebra.false and self._truth(node.args[0]):
            return node.args[1]
        return node

    def _truth(self, condition: Node) -> bool | None:
        algebra = self.algebra
        if condition.op == "not_equal" and all(map(algebra.is_wide, condition.args)):
            gap = as_number(algebra.polynomial(algebra.add(*condition.args, -1)))
            return None if gap is None else gap != 0
        known = algebra.all_of([condition])
        return bool(known.value) if known.op == "literal" else None

    def _of_sum(self, node: Node) -> Node:
        if not is_plain_sum(node):
            return node
        algebra, fold = self.algebra, Fold.of(node)
        *others, last = fold.variables
        if last in algebra.free(fold.mask) or folds_in([fold.term]):
            return node
        found = self._copies(last, [fold.term], algebra.free_in([*fold.variables, *fold.body]))
        if found is None:
            return node
        whole, copies = found
        add = functools.partial(algebra.graph.make, "add")
        term = functools.reduce(add, (copy(fold.term) for copy in copies))
        unrolled = algebra.fold(fold.how, [*others, whole], fold.mask, term)
        return unrolled if self._have_one_type(node, term) else node

    def of_nest(self, nest: Nest) -> Nest:
        unrolled = (own.mapped(self._with_unrolled_sums) for own in nest.statements)
        nest = replace(nest, statements=tuple(unrolled))
        first, *others = nest.statements
        if others or not nest.has_lanes or nest.sequence or not first.is_definition:
            return nest
        found = self._copies(nest.shared[-1], first.roots, first.loops)
        if found is None or nest.shared[-1] in self.algebra.free(first.guard):
            return nest
        whole, copies = found
        loops = tuple(
            whole if variable is nest.shared[-1] else variable for variable in first.loops
        )
        statements = (self._copy(first, loops, copy) for copy in copies)
        return replace(nest, statements=tuple(statements), shared=(*nest.shared[:-1], whole))

    def _copy(self, statement: Statement, loops: tuple[Node, ...], change: Change) -> Statement:
        places = tuple(self.algebra.normal(change(place)) for place in statement.subscripts)
        return replace(statement, loops=loops, subscripts=places, value=change(statement.value))
