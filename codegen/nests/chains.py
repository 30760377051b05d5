"""
A *chain* is a sum of products whose factors come from another such sum, as attention's weights come
from its scores. Each reduction and each factor then gets an array, so that all the sums can go to
the runtime. tiles.py keeps those arrays small.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..kernel.graph import Node, in_order
from ..limits import MAX_RANK
from .algebra import Algebra
from .inlining import inlined, without_dead
from .model import Array, Fold, Statement, Step, is_box, reads_in
from .products import Products
from .storing import read_as
from .sums import is_plain_sum, unmasked


def chained(
    products: Products, statements: Sequence[Statement], outputs: Sequence[Array]
) -> list[Step] | None:
    """None unless the statements are definitions, with two sums of products or more."""
    algebra = products.algebra
    folds = [n for n in in_order(root for s in statements for root in s.roots) if n.op == "fold"]
    is_plain = all(s.is_definition and not s.is_recurrence for s in statements)
    fits = all(
        all(map(is_box, (*algebra.free(f), *Fold.of(f).variables)))
        and len(algebra.free(f)) < MAX_RANK
        for f in folds
    )
    sums = [f for f in folds if is_plain_sum(f) and Fold.of(f).term.op == "multiply"]
    if not is_plain or not fits or len(sums) < 2 or not any(map(products.match, sums)):
        return None
    store = _Arrays(algebra)
    for statement in statements:
        store.add(statement)
    stored = [step for step in store.steps if isinstance(step, Statement)]
    apart = without_dead(inlined(algebra, stored, keeps_folds=True), set(outputs))
    steps = _Arrays(algebra)
    for statement in apart:
        steps.add_product(products, statement)
    return steps.steps


class _Arrays:
    """Equal values share an array, whatever their variables are called."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.steps: list[Step] = []
        self._definitions: dict[Node, Statement] = {}

    def _variables(self, value: Node) -> list[Node]:
        """In the order of the subscripts of its reads, those with the most variables first."""
        algebra, free = self.algebra, self.algebra.free(value)
        reads = sorted(
            reads_in([value]),
            key=lambda read: (-len(algebra.free(read) & free), bool(read.value.arg)),
        )
        found = (
            v
            for read in reads
            for place in read.args
            for v in algebra.in_order(algebra.free(place))
        )
        return [v for v in dict.fromkeys([*found, *algebra.in_order(free)]) if v in free]

    def read_of(self, value: Node, _order: Sequence[Node] = ()) -> Node:
        algebra, own = self.algebra, self._variables(value)
        loops = tuple(algebra.box_variables(variable.args[1] for variable in own))
        renamed = algebra.substituted(value, dict(zip(own, loops, strict=True)))
        if renamed not in self._definitions:
            name = algebra.graph.names.get(
                value, value.value.kind if value.op == "fold" else "factor"
            )
            array = Array(name, tuple(v.args[1] for v in loops), renamed)
            self._definitions[renamed] = Statement(array, loops, renamed, loops, algebra.true)
            self.steps.append(self._definitions[renamed])
        return read_as(algebra, self._definitions[renamed], dict(zip(loops, own, strict=True)))

    def add(self, statement: Statement) -> None:
        """With its reductions as arrays, but for one that is an output's whole value."""
        algebra = self.algebra
        stored = algebra.rewriter(lambda node: self.read_of(node) if node.op == "fold" else node)
        condition, value = unmasked(algebra, statement.value)
        if (
            value.op == "fold"
            and statement.target.arg
            and algebra.free(value) == set(statement.loops)
        ):
            inner = algebra.rebuilt(value, list(map(stored, value.args)))
            guard = stored(algebra.all_of([statement.guard, condition]))
            self.steps.append(replace(statement, value=inner, guard=guard))
        else:
            changed = statement.mapped(stored)
            self.steps.append(changed)

    def add_product(self, products: Products, statement: Statement) -> None:
        value = statement.value
        if value.op != "fold" or not statement.guard.is_uniform or not products.match(value):
            self.steps.append(statement)
            return
        product = products.product_of(value, statement.target, statement.subscripts, self.read_of)
        self.steps.append(
            replace(product, mask=self.algebra.all_of([product.mask, statement.guard]))
        )
