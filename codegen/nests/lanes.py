"""Chooses the loops along which the CPU's vectors, and the threads of a GPU's warp, lie."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..kernel.graph import Node
from .algebra import Algebra, conjuncts, is_by_small_literal
from .model import Array, Fold, Storage, is_box, reads_in
from .narrowing import is_short, linear_in, narrows

Access = tuple[Array, Sequence[Node]]

_STEPPED, _SCATTERED = 1, 2  # What a vector of an array's elements costs more than a plain load.
_FEWEST_TERMS = 8  # That repay a vector of their own.
_MOST_MASKED = 64  # Terms that each lane may pass over. With no limit, a band would cost a square.


def accesses_in(roots: Iterable[Node]) -> list[Access]:
    return [(read.value, read.args) for read in reads_in(roots)]


@dataclass(frozen=True)
class Lanes:
    """It takes the signature's tensors to be row-major. Other strides are slower, but right."""

    algebra: Algebra
    storage: Mapping[Array, Storage]

    def cost(self, variable: Node, access: Access) -> int | None:
        """None if the access does not move with the variable."""
        array, subscripts = access
        order = self.storage[array].order if array in self.storage else range(len(subscripts))
        moving = [k for k in order if variable in self.algebra.free(subscripts[k])]
        if not moving:
            return None
        return (
            self._step_cost(variable, subscripts[moving[0]])
            if moving == [order[-1]]
            else _SCATTERED
        )

    def _step_cost(self, variable: Node, subscript: Node) -> int:
        algebra = self.algebra
        parts = linear_in(algebra, variable, algebra.polynomial(subscript))
        if parts is None:
            return _STEPPED
        factor, atom, _ = parts
        if atom.op in ("read", "fold", "cast") or (atom.op == "index" and atom is not variable):
            return _SCATTERED
        return (
            0 if factor is algebra.one and not is_by_small_literal(atom, "remainder") else _STEPPED
        )

    def rank(self, variable: Node, accesses: Sequence[Access]) -> tuple[bool, int, int]:
        """The lower the better."""
        costs = [self.cost(variable, access) for access in accesses]
        return is_short(variable), sum(filter(None, costs)), -costs.count(0)

    def scatters(self, variable: Node, accesses: Sequence[Access]) -> bool:
        return {self.cost(variable, access) for access in accesses} <= {None, _SCATTERED}

    def best(self, variables: Sequence[Node], accesses: Sequence[Access]) -> Node:
        """Among those that can be the innermost loop. A tie goes to the last."""
        bounds = self.algebra.free_in(end for variable in variables for end in variable.args)
        options = [variable for variable in reversed(variables) if variable not in bounds]
        return min(options, key=lambda variable: self.rank(variable, accesses))

    def of_fold(self, fold: Fold) -> Node | None:
        """The variable along which it can be vectorised itself."""
        if fold.how.is_ordered:
            return None
        options = fold.variables[-1:] if fold.how.is_search else fold.variables
        found = self.best(options, self._own_accesses(fold))
        return None if is_short(found) else found

    def _own_accesses(self, fold: Fold) -> list[Access]:
        free = self.algebra.free_in
        return [a for a in accesses_in(fold.body) if not free(a[1]).isdisjoint(fold.variables)]

    def across(
        self, folds: Sequence[Fold], usual: Node | None, others: Sequence[Node]
    ) -> Node | None:
        """
        The variable for the lanes of statements with these reductions. The target is written once
        for many terms, so another one serves better if only that spares the terms from gathering.
        """
        accesses = [access for fold in folds for access in self._own_accesses(fold)]

        def gathers(variable: Node | None) -> bool:
            return not variable or any(self.cost(variable, a) == _SCATTERED for a in accesses)

        if not usual or not gathers(usual) or not all(gathers(self.of_fold(f)) for f in folds):
            return usual
        options = (v for v in others if not is_short(v) and not self.scatters(v, accesses))
        return next((variable for variable in options if not gathers(variable)), usual)

    def runs_across(self, fold: Fold, outer: Node) -> bool:
        """Whether it reads along the memory's rows, where `outer` would jump from row to row."""
        own, accesses = self.of_fold(fold), self._own_accesses(fold)
        return (
            own is not None
            and self.rank(own, accesses)[1] + _STEPPED < self.rank(outer, accesses)[1]
        )

    def prefers_own(self, fold: Fold, outer: Node) -> Node:
        """
        A condition for the host. Where it holds, the fold is vectorised along its own variable for
        one value of `outer` at a time, and otherwise along `outer`.
        """
        algebra = self.algebra
        if any(outer in algebra.free(variable) for variable in fold.variables):
            return algebra.true
        own, width = self.of_fold(fold), algebra.extent(outer) or algebra.endless
        conditions = [c for c in conjuncts(fold.mask) if outer in algebra.free(c)]
        bounded = [v for v in fold.variables if any(narrows(algebra, v, c) for c in conditions)]
        # Narrowing such a loop for each value of `outer` may save most of it.
        half = algebra.apply("floor_divide", width, algebra.graph.literal(2))
        most = algebra.apply("minimum", half, algebra.graph.literal(_MOST_MASKED))
        choices = [self._is_long(v, most) for v in bounded]
        if own is not None:
            accesses = self._own_accesses(fold)
            (_, cost, plain), (_, outer_cost, _) = (self.rank(v, accesses) for v in (own, outer))
            if plain and cost <= outer_cost:
                choices.append(self._is_long(own, width if cost == outer_cost else algebra.zero))
        return algebra.any_of(choices)

    def _is_long(self, variable: Node, than: Node) -> Node:
        algebra = self.algebra
        if not is_box(variable):
            return algebra.true if than is algebra.zero else algebra.false
        least = algebra.graph.literal(_FEWEST_TERMS)
        return algebra.all_of(
            [algebra.at_most(least, variable.args[1]), algebra.less(than, variable.args[1])]
        )
