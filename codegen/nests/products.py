"""
Finds the sums of products that the runtime computes. A statement that is nothing else always goes
there. One that has more keeps its loops too, and the host chooses by the sizes.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..catalogue.model import TypeExpression
from ..kernel.graph import Node
from ..limits import MAX_RANK
from .algebra import Algebra
from .lanes import Lanes, accesses_in
from .model import Array, Product, Statement, Step, folds_in, is_box, reads_in
from .storing import lane_variable
from .sums import (
    Sum,
    factors_of,
    groupings,
    is_linear_read,
    is_plain_sum,
    linear_terms,
    sum_of,
    unexplained,
    without_addend,
)

# The copies repay where each element of a factor is used about so many times, in matrices that
# take so many multiplications.
_LEAST_REUSE = 4.0
_LEAST_WORK = 8192.0

# Gives a read of an array that holds a value. The variables are that value's own, in a good order.
Keep = Callable[[Node, Sequence[Node]], Node]


@dataclass(frozen=True)
class Match:
    """A sum whose factors fall into two sides, each of which lacks some of the variables."""

    sum: Sum
    sides: tuple[Node, Node]  # Each is a linear read, or else is to be stored.
    type: TypeExpression


class Products:
    def __init__(self, algebra: Algebra, type_of: Callable[[Node], TypeExpression | None]) -> None:
        """`type_of` gives None unless a value is always a float."""
        self.algebra = algebra
        self._type_of = type_of
        self.match = functools.cache(self._match_fold)

    # ---- Statements that are nothing but a sum of products.

    def whole(self, statement: Statement, *, is_alone: bool = False) -> list[Product]:
        """Empty if it is not one. With `is_alone`, its terms may also be single reads."""
        algebra = self.algebra
        is_sum = statement.adds or statement.is_injective
        kind = self._type_of(statement.value) if is_sum and not statement.is_recurrence else None
        if kind is None:
            return []
        if statement.adds and statement.value.op == "add":
            first, second = (
                self.whole(replace(statement, value=part), is_alone=is_alone)
                for part in statement.value.args
            )
            return first + [replace(own, adds=True) for own in second] if first and second else []
        value, addend, has_addend = without_addend(algebra, statement)
        found = sum_of(algebra, statement, value)
        if (
            found is None
            or self._type_of(value) != kind
            or (addend and not statement.guard.is_uniform)
        ):
            return []
        # The addend's subscripts follow the target's, so that they change with the variables.
        count = len(found.subscripts)
        both = replace(found, subscripts=(*found.subscripts, *(addend.args if addend else ())))
        for own in (both, *groupings(algebra, both)):
            product = self._product(
                statement.target, replace(own, subscripts=own.subscripts[:count]), kind
            )
            if product and (is_alone or self._has_reuse(product, statement)):
                read = addend and algebra.read(addend.value, own.subscripts[count:])
                return [
                    replace(
                        product,
                        addend=read,
                        has_addend=algebra.all_of([statement.guard, has_addend]),
                    )
                ]
        return []

    def _product(self, target: Array, own: Sum, kind: TypeExpression) -> Product | None:
        algebra = self.algebra
        reads = own.term.args if own.term.op == "multiply" else (own.term,)
        if not all(is_linear_read(algebra, read) for read in reads):
            return None
        accesses = [(target, own.subscripts), *accesses_in(reads)]
        if unexplained(algebra, own, accesses) or not self._is_linear(own, accesses):
            return None
        return Product(target, own.subscripts, reads, own.variables, kind, algebra.true, own.mask)

    def _is_linear(self, own: Sum, accesses: Sequence[tuple[Array, Sequence[Node]]]) -> bool:
        """The runtime knows one variable for `...`, which stands alone in the op's own tensors."""
        algebra = self.algebra
        batch = [v for v in own.variables if v.args[1] is algebra.batch]
        is_plain = all(linear_terms(algebra, place) is not None for place in own.subscripts)
        return (
            is_plain
            and len(batch) < 2
            and all(
                places[0] in batch for array, places in accesses if array.arg and array.is_batched
            )
        )

    def _has_reuse(self, product: Product, statement: Statement) -> bool:
        """Otherwise it is a map, or a sum along rows, and loops do as well."""
        moving = self.algebra.free_in(product.subscripts)
        lacked = [moving - self.algebra.free(read) for read in product.factors]
        # A gradient stores sums that the forward kernel has within a statement. There both factors
        # must be reused. With another rule, only the gradient would multiply padding by infinities.
        is_stored = statement.is_definition and not statement.target.arg
        is_reused = all(lacked) if is_stored else any(lacked)
        return len(lacked) == 2 and is_reused and not moving.issuperset(product.loops)

    def of_targets(
        self, statements: Sequence[Statement], barred: Mapping[Array, object]
    ) -> dict[Statement, list[Product]]:
        """Those whose targets nothing else writes. Plain sums join if that leaves no loops."""
        # A product would need all of a recurrence's states in memory.
        states = {s.target for s in statements if s.is_recurrence}
        allowed = [
            s
            for s in statements
            if s.target not in barred and not s.is_check and states.isdisjoint(s.sources)
        ]
        found = {s: products for s in allowed if (products := self.whole(s))}
        if found and len(allowed) == len(statements):
            rest = {s: self.whole(s, is_alone=True) for s in statements if s not in found}
            found |= rest if all(rest.values()) else {}
        mixed = {s.target for s in statements if s not in found}
        result: dict[Statement, list[Product]] = {}
        for statement in (s for s in statements if s.target not in mixed):
            is_later = any(other.target is statement.target for other in result)
            result[statement] = [replace(p, adds=p.adds or is_later) for p in found[statement]]
        return result

    # ---- Sums within a statement.

    def _match_fold(self, node: Node) -> Match | None:
        """Its subscripts are the fold's own variables."""
        algebra, free = self.algebra, self.algebra.in_order(self.algebra.free(node))
        kind = self._type_of(node) if is_plain_sum(node) and all(map(is_box, free)) else None
        statement = Statement(
            Array("", tuple(v.args[1] for v in free), node), free, node, free, algebra.true
        )
        found = sum_of(algebra, statement, node) if kind else None
        if (
            kind is None
            or found is None
            or len(found.variables) >= MAX_RANK
            or folds_in([found.term, found.mask])
        ):
            return None
        for own in (*groupings(algebra, found), found):
            if sides := self._sides(statement.target, own):
                return Match(own, sides, kind)
        return None

    def _sides(self, target: Array, own: Sum) -> tuple[Node, Node] | None:
        algebra = self.algebra
        summed = set(own.variables) - algebra.free_in(own.subscripts)
        for parts in self._partitions(factors_of(own.term), summed):
            spans = [algebra.free_in(side) | summed for side in parts]
            if not all(parts) or spans[0] <= spans[1] or spans[1] <= spans[0]:
                continue
            values = [
                functools.reduce(functools.partial(algebra.graph.make, "multiply"), p)
                for p in parts
            ]
            linear = [value for value in values if is_linear_read(algebra, value)]
            accesses = [(target, own.subscripts), *accesses_in(linear)]
            rest = unexplained(algebra, own, accesses)
            masks = [[c for c in rest if algebra.free(c) <= span] for span in spans]
            if {*masks[0], *masks[1]} == set(rest) and self._is_linear(own, accesses):
                left, right = map(algebra.or_zero, map(algebra.all_of, masks), values)
                return left, right
        return None

    def _partitions(
        self, factors: list[Node], summed: set[Node]
    ) -> Iterator[tuple[list[Node], list[Node]]]:
        """First those that leave one side as it lies in memory."""
        free = self.algebra.free
        for place, factor in enumerate(factors):
            if is_linear_read(self.algebra, factor) and summed <= free(factor) and factor.value.arg:
                yield [*factors[:place], *factors[place + 1 :]], [factor]
        seed = max(map(free, factors), key=lambda own: (len(own & summed), len(own)))
        is_left = {factor: free(factor) <= seed | summed for factor in factors}
        yield [f for f in factors if is_left[f]], [f for f in factors if not is_left[f]]

    def product_of(self, fold: Node, target: Array, places: Sequence[Node], keep: Keep) -> Product:
        """`places` are the target's subscripts, each one of the fold's variables."""
        algebra, match = self.algebra, self.match(fold)
        assert match is not None
        own = dict(zip(algebra.in_order(algebra.free(fold)), match.sum.subscripts, strict=True))
        reads = tuple(
            side if is_linear_read(algebra, side) else keep(side, self._axes(side, match.sum))
            for side in match.sides
        )
        subscripts = tuple(own[place] for place in places)
        return Product(
            target, subscripts, reads, match.sum.variables, match.type, algebra.true, match.sum.mask
        )

    def _axes(self, side: Node, own: Sum) -> list[Node]:
        """The one that is best for vectors comes last."""
        algebra, accesses = self.algebra, accesses_in([side])
        variables, lanes = [v for v in own.variables if v in algebra.free(side)], Lanes(algebra, {})
        wide = [
            v
            for v in variables
            if v.args[1] not in algebra.windows and not lanes.scatters(v, accesses)
        ]
        return sorted(variables, key=lambda v: v is lanes.best(wide or variables, accesses))

    def steps(self, statement: Statement) -> list[Step]:
        """The statement for small sizes, and under the opposite condition what replaces it."""
        algebra = self.algebra
        folds = (f for f in folds_in([statement.value]) if not reads_in([f], statement.target))
        found = {fold: match for fold in folds if (match := self.match(fold))}
        if not found or statement.is_check or statement.is_recurrence:
            return [statement]
        is_large = algebra.all_of(map(self._repays, found.values()))
        guard = algebra.all_of([is_large, algebra.uniform_part(statement.guard)])
        steps: list[Step] = [_guarded(algebra, statement, algebra.negated(is_large))]

        def keep(value: Node, variables: Sequence[Node]) -> Node:
            loops = tuple(variables)
            array = Array("factor", tuple(v.args[1] for v in loops), value)
            steps.append(Statement(array, loops, value, loops, guard))
            return algebra.read(array, loops)

        last = lane_variable(statement) if statement.is_injective else statement.loops[-1]
        reads = {}
        for fold in found:
            places = sorted(
                (v for v in statement.loops if v in algebra.free(fold)), key=lambda v: v is last
            )
            array = Array("product", tuple(v.args[1] for v in places), fold)
            product = self.product_of(fold, array, places, keep)
            steps.append(replace(product, guard=guard))
            reads[fold] = algebra.read(array, places)
        return [*steps, _guarded(algebra, statement.mapped(algebra.replacer(reads)), is_large)]

    def _repays(self, match: Match) -> Node:
        algebra, make, literal = self.algebra, self.algebra.graph.make, self.algebra.graph.literal

        def size(variables: frozenset[Node]) -> Node:
            stops = (variable.args[1] for variable in algebra.in_order(variables))
            return functools.reduce(functools.partial(make, "multiply"), stops, literal(1.0))

        moving = algebra.free_in(match.sum.subscripts)
        left, right = (algebra.free(side) & moving for side in match.sides)
        rows, columns, depth = map(
            size, (left - right, right - left, frozenset(match.sum.variables) - moving)
        )
        area = make("multiply", rows, columns)
        enough = make("multiply", make("add", rows, columns), literal(_LEAST_REUSE))
        is_reused = make("greater_equal", area, enough)
        is_large = make("greater_equal", make("multiply", area, depth), literal(_LEAST_WORK))
        return make("logical_and", is_reused, is_large)


def _guarded(algebra: Algebra, statement: Statement, condition: Node) -> Statement:
    return replace(statement, guard=algebra.all_of([statement.guard, condition]))
