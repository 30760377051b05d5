"""Finds the sums of products that a library can compute. The host chooses by their sizes."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..kernel.graph import Node
from ..limits import MAX_RANK
from .algebra import Algebra, conjuncts
from .lanes import Lanes, accesses_in
from .model import Array, Factor, Fold, Product, Statement, Step, folds_in, is_box, reads_in
from .storing import lane_variable, parted
from .transposes import groups_in

# A library is worth its copies where each element of a factor is used about so many times, in
# matrices that take so many multiplications.
_LEAST_REUSE = 4.0
_LEAST_WORK = 8192.0

Group = tuple[Node, ...]


@dataclass(frozen=True)
class _Match:
    sides: tuple[list[Node], list[Node]]  # Each one's factors.
    masks: tuple[Node, Node]
    batch: Group
    own: tuple[Group, Group]
    summed: Group
    places: dict[Node, Node]  # The values of the variables that splitting has made.


def _factors(term: Node) -> list[Node]:
    pending = [term]
    found: list[Node] = []
    while pending and len(found) + len(pending) <= MAX_RANK:
        node = pending.pop()
        if node.op == "multiply" and not node.is_uniform:
            pending += reversed(node.args)
        else:
            found.append(node)
    return found + pending


class Products:
    def __init__(self, algebra: Algebra, is_float: Callable[[Node], bool]) -> None:
        self.algebra = algebra
        self._is_float = is_float
        self.match = functools.cache(self._match)

    def _match(self, node: Node) -> _Match | None:
        algebra, fold = self.algebra, Fold.of(node)
        variables = {*fold.variables, *algebra.free(node)}
        is_plain = fold.how.kind == "sum" and not fold.how.is_ordered and not folds_in(fold.body)
        if not is_plain or not all(map(is_box, variables)) or len(variables) >= MAX_RANK:
            return None
        if fold.term.op != "multiply" or not self._is_float(node):
            return None
        if found := self._sides(fold, {}):
            return found
        for group, size in groups_in(algebra, [fold.term]):
            if (variable := group.args[0]) in algebra.free(node):
                safe = algebra.replacer({group: algebra.graph.make("floor_divide", variable, size)})
                whole, rest, value = parted(algebra, variable, size, list(variables))
                mask, term = (
                    algebra.substituted(safe(part), {variable: value}) for part in fold.body
                )
                ops = {whole: "floor_divide", rest: "remainder"}
                places = {v: algebra.apply(op, variable, size) for v, op in ops.items()}
                if found := self._sides(fold._replace(mask=mask, term=term), places):
                    return found
        return None

    def _sides(self, fold: Fold, places: dict[Node, Node]) -> _Match | None:
        algebra, factors = self.algebra, _factors(fold.term)
        summed = set(fold.variables)
        seed = max(map(algebra.free, factors), key=lambda free: (len(free & summed), len(free)))
        is_left = {factor: algebra.free(factor) <= seed | summed for factor in factors}
        left, right = ([f for f in factors if is_left[f] == side] for side in (True, False))
        spans = [algebra.free_in(side) | summed for side in (left, right)]
        if not right or spans[0] <= spans[1]:
            return None
        parts = conjuncts(fold.mask)
        masks = [[part for part in parts if algebra.free(part) <= span] for span in spans]
        if {*masks[0], *masks[1]} != set(parts):
            return None
        own = (algebra.in_order(spans[0] - spans[1]), algebra.in_order(spans[1] - spans[0]))
        batch = algebra.in_order((spans[0] & spans[1]) - summed)
        both = (algebra.all_of(masks[0]), algebra.all_of(masks[1]))
        return _Match((left, right), both, batch, own, fold.variables, places)

    def steps(self, statement: Statement) -> list[Step]:
        """The statement for small sizes, and under the opposite condition what replaces it."""
        algebra = self.algebra
        folds = (f for f in folds_in([statement.value]) if not reads_in([f], statement.target))
        found = {fold: match for fold in folds if (match := self.match(fold))}
        if not found or statement.is_check or statement.is_recurrence:
            return [statement]
        is_large = algebra.all_of(self._repays(match) for match in found.values())
        guard = algebra.all_of([is_large, algebra.uniform_part(statement.guard)])
        steps: list[Step] = [_guarded(algebra, statement, algebra.negated(is_large))]
        last = lane_variable(statement) if statement.is_injective else statement.loops[-1]
        reads = {}
        for fold, match in found.items():
            more, reads[fold] = _Lowering(algebra, fold, match, guard, statement.loops).steps(last)
            steps += more
        return [*steps, _guarded(algebra, statement.mapped(algebra.replacer(reads)), is_large)]

    def _repays(self, match: _Match) -> Node:
        make, literal = self.algebra.graph.make, self.algebra.graph.literal

        def size(group: Group) -> Node:
            stops = (variable.args[1] for variable in group)
            return functools.reduce(functools.partial(make, "multiply"), stops, literal(1.0))

        rows, columns, depth = map(size, (*match.own, match.summed))
        area = make("multiply", rows, columns)
        enough = make("multiply", make("add", rows, columns), literal(_LEAST_REUSE))
        is_reused = make("greater_equal", area, enough)
        is_large = make("greater_equal", make("multiply", area, depth), literal(_LEAST_WORK))
        return make("logical_and", is_reused, is_large)


def _guarded(algebra: Algebra, statement: Statement, condition: Node) -> Statement:
    return replace(statement, guard=algebra.all_of([statement.guard, condition]))


class _Lowering:
    def __init__(
        self, algebra: Algebra, fold: Node, match: _Match, guard: Node, loops: Group
    ) -> None:
        self.algebra = algebra
        self.fold = fold
        self.match = match
        self.guard = guard
        self._loops = loops
        self._steps: list[Step] = []

    def steps(self, last: Node | None) -> tuple[list[Step], Node]:
        """With the read of the result, which is contiguous along `last`."""
        match, algebra = self.match, self.algebra
        left, right = (1, 0) if last in match.own[0] else (0, 1)
        batch, rows, columns = map(
            self._as_in_statement, (match.batch, match.own[left], match.own[right])
        )
        summed = self._as_stored(match.summed)
        factors = [
            self._factor(left, batch, rows, summed),
            self._factor(right, batch, summed, columns),
        ]
        axes = (*batch, *rows, *columns)
        array = Array("product", tuple(v.args[1] for v in axes), self.fold)
        result = _factor_of(array, axes, batch, rows, columns)
        read = algebra.read(array, (match.places.get(variable, variable) for variable in axes))
        return [*self._steps, Product(result, factors[0], factors[1], self.guard)], read

    def _as_in_statement(self, group: Group) -> Group:
        def place(variable: Node) -> int:
            (own,) = self.algebra.free(self.match.places.get(variable, variable))
            return self._loops.index(own)

        return tuple(sorted(group, key=place))

    def _as_stored(self, group: Group) -> Group:
        """In the order of a factor that needs no copy."""
        views = (view for side in (0, 1) if (view := self._view(side)))
        return next((tuple(v for v in view.args if v in group) for view in views), group)

    def _view(self, side: int) -> Node | None:
        """The side's one read, if that is the whole array."""
        match = self.match
        read, *others = match.sides[side]
        if others or read.op != "read" or match.masks[side] is not self.algebra.true:
            return None
        variables = {*match.batch, *match.own[side], *match.summed}
        is_bare = len(read.args) == len(variables) and set(read.args) == variables
        return read if is_bare and tuple(v.args[1] for v in read.args) == read.value.sizes else None

    def _factor(self, side: int, batch: Group, rows: Group, columns: Group) -> Factor:
        algebra, factors = self.algebra, self.match.sides[side]
        if view := self._view(side):
            return _factor_of(view.value, view.args, batch, rows, columns)
        lanes, accesses = Lanes(algebra, {}), accesses_in(factors)
        ends = [v for v in (rows[-1], columns[-1]) if v.args[1] not in algebra.windows]
        ends = [v for v in ends if not lanes.scatters(v, accesses)]
        is_transposed = lanes.best(ends or [rows[-1], columns[-1]], accesses) is rows[-1]
        loops = (*batch, *((*columns, *rows) if is_transposed else (*rows, *columns)))
        product = functools.reduce(functools.partial(algebra.graph.make, "multiply"), factors)
        array = Array("factor", tuple(v.args[1] for v in loops), self.fold)
        value = algebra.or_zero(self.match.masks[side], product)
        self._steps.append(Statement(array, loops, value, loops, self.guard))
        return _factor_of(array, loops, batch, rows, columns)


def _factor_of(array: Array, axes: Sequence[Node], *groups: Group) -> Factor:
    batch, rows, columns = (tuple(map(axes.index, group)) for group in groups)
    return Factor(array, batch, rows, columns)
