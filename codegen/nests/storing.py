"""Gives a costly value an array of its own where a statement would compute it again and again."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace

from ..kernel.functions import COSTLY
from ..kernel.graph import OF_LOOPS, Node, in_order
from ..limits import MAX_RANK
from .algebra import Algebra
from .lanes import Lanes, accesses_in
from .model import Array, Fold, Statement, folds_in, is_box, reads_in
from .narrowing import is_short

Test = Callable[[Node], bool]

_CHUNK = 4096  # Terms. A reduction to one number is first taken over chunks, which run in parallel.


def lane_variable(statement: Statement) -> Node | None:
    """That of an injective statement: the one of the target's last axis, unless that is short."""
    variables = [place for place in statement.subscripts if place in statement.loops]
    return next((v for v in reversed(variables) if not is_short(v)), next(iter(variables), None))


def read_as(algebra: Algebra, definition: Statement, places: Mapping[Node, Node]) -> Node:
    """By variable, since an array that is shared has its axes in its first reader's order."""
    return algebra.read(definition.target, (places[variable] for variable in definition.loops))


def costly_parts(algebra: Algebra, root: Node, variables: Sequence[Node]) -> list[Node]:
    """The largest values within it that take a math function, and lack some of these variables."""

    def is_part(node: Node) -> bool:
        return node.op in OF_LOOPS or not algebra.free(node).issuperset(variables)

    def takes_math(part: Node) -> bool:
        nodes = in_order([part], lambda node: node.is_uniform or node.op in OF_LOOPS)
        return any(n.op in COSTLY and not n.is_uniform and not algebra.is_wide(n) for n in nodes)

    return [node for node in in_order([root], is_part) if is_part(node) and takes_math(node)]


class Store:
    """`statements` grows by the definitions of the arrays that it makes."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.statements: list[Statement] = []
        self._definitions: dict[Node, Statement] = {}

    def can_take(self, node: Node, user: Statement) -> bool:
        free = self.algebra.free(node)
        return (
            all(map(is_box, free)) and len(free) <= MAX_RANK and not reads_in([node], user.target)
        )

    def read_of(self, node: Node, context: Sequence[Node]) -> Node:
        algebra = self.algebra
        own = [variable for variable in dict.fromkeys(context) if variable in algebra.free(node)]
        loops = tuple(algebra.box_variables(variable.args[1] for variable in own))
        value = algebra.substituted(node, dict(zip(own, loops, strict=True)))
        if value not in self._definitions:
            name = algebra.graph.names.get(node, node.value.kind if node.op == "fold" else "slope")
            array = Array(name, tuple(v.args[1] for v in loops), value)
            self._definitions[value] = Statement(array, loops, value, loops, algebra.true)
            self.add(self._definitions[value])
        return read_as(algebra, self._definitions[value], dict(zip(loops, own, strict=True)))

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)


class _Repeats(Store):
    def __init__(self, algebra: Algebra, is_small: Test, is_product: Test) -> None:
        super().__init__(algebra)
        self._is_small = is_small
        self._is_product = is_product

    def add(self, statement: Statement) -> None:
        found: dict[Node, Node] = {}
        if not statement.loops:
            statement = statement.mapped(self.algebra.replacer(self._in_chunks(statement)))
        seen: set[object] = set()
        pending = [(fold, statement.loops, False) for fold in folds_in(statement.roots)]
        for fold, context, is_nested in pending:
            is_repeated = not self._is_shared(fold, statement, context)
            parts, free = Fold.of(fold), self.algebra.free(fold)
            inner = (*(v for v in context if v in free), *parts.variables)
            is_product = self._is_small(fold) and self._is_product(fold)
            is_useful = is_nested and (is_product or self._spares_more(fold, statement, inner))
            if (is_repeated or is_useful) and self.can_take(fold, statement):
                found.setdefault(fold, self.read_of(fold, context))
            elif fold not in seen:
                seen.add(fold)
                pending += ((part, inner, True) for part in folds_in(parts.body))
        super().add(statement.mapped(self.algebra.replacer(found)))

    def _spares_more(self, fold: Node, statement: Statement, context: Sequence[Node]) -> bool:
        """
        Whether a reduction within it would otherwise be repeated, or stored though it is larger.
        Attention's gradient has the scores within its output's sum.
        """
        return any(
            not self.can_take(part, statement)
            or (self._is_small(fold) and not self._is_small(part))
            for part in folds_in(Fold.of(fold).body)
            if not self._is_shared(part, statement, context)
        )

    def _is_shared(self, fold: Node, statement: Statement, context: Sequence[Node]) -> bool:
        """Whether one task's loops can compute it once for each of its own points."""
        free = self.algebra.free(fold)
        if free.issuperset(context) and free.issuperset(statement.loops):
            return True
        if statement.is_recurrence or statement.is_check:
            return False
        last = lane_variable(statement) if statement.is_injective else statement.loops[-1]
        row = set(statement.loops) - {last}
        if not row or not free.issuperset(row):
            return False
        if not statement.is_injective or last in free:
            return free.issubset(statement.loops)
        return len(free - row) <= 1

    def _in_chunks(self, statement: Statement) -> dict[Node, Node]:
        algebra, found = self.algebra, {}
        for node in folds_in(statement.roots):
            fold = Fold.of(node)
            first, *rest = fold.variables
            if fold.how.is_ordered or fold.how.is_search or not is_box(first) or is_short(first):
                continue
            size = algebra.one if rest else algebra.graph.literal(_CHUNK)
            chunk, place, split = parted(algebra, first, size, fold.variables)
            within = algebra.all_of([fold.mask, algebra.less(split, first.args[1])])
            mask, term = (algebra.substituted(part, {first: split}) for part in (within, fold.term))
            others = [algebra.substituted(variable, {first: split}) for variable in rest]
            piece = self.read_of(algebra.fold(fold.how, [place, *others], mask, term), [chunk])
            found[node] = algebra.fold(fold.how, [chunk], algebra.true, piece)
        return found


def parted(
    algebra: Algebra, variable: Node, size: Node, taken: Sequence[Node]
) -> tuple[Node, Node, Node]:
    """Its quotient and remainder as new variables, and the value that they stand for."""
    less = algebra.apply("floor_divide", algebra.add(algebra.zero, variable.args[1], -1), size)
    whole, rest = algebra.box_variables([algebra.add(algebra.zero, less, -1), size], taken)
    return whole, rest, algebra.add(algebra.apply("multiply", whole, size), rest)


def with_stores(
    algebra: Algebra,
    statements: Sequence[Statement],
    is_small: Test,
    is_product: Test,
    kept: Container[Statement],
) -> list[Statement]:
    """A small product within a reduction is stored too, so that the runtime can compute both."""
    store = _Repeats(algebra, is_small, is_product)
    for statement in statements:
        (store.statements.append if statement in kept else store.add)(statement)
    return store.statements


def with_best_loop_last(algebra: Algebra, statement: Statement) -> Statement:
    """For a scatter whose order is free."""
    accesses = [*accesses_in(statement.roots), (statement.target, statement.subscripts)]
    wide = [v for v in statement.loops if v.args[1] not in algebra.windows or not is_box(v)]
    bounds = algebra.free_in(end for variable in statement.loops for end in variable.args)
    lanes = Lanes(algebra, {})
    options = [v for v in wide if v not in bounds and not lanes.scatters(v, accesses[-1:])]
    last = lanes.best(options or statement.loops, accesses)
    firsts = [v for place in statement.subscripts for v in algebra.in_order(algebra.free(place))]
    loops = dict.fromkeys(v for v in (*firsts, *statement.loops) if v is not last)
    return replace(statement, loops=(*loops, last))
