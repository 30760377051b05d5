"""What a task keeps for itself: a row of a costly value, and the latest states of a recurrence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..kernel.functions import COSTLY
from ..kernel.graph import Node, in_order
from ..limits import MAX_NEST_OPERANDS, MAX_RANK
from .algebra import Algebra, conjuncts
from .grouping import lag_of, operand_count
from .lanes import Lanes
from .model import Array, Fold, Nest, Product, Statement, Storage, folds_in
from .narrowing import narrows


@dataclass(frozen=True)
class _Loop:
    """One that computes a value for each of a row's elements."""

    variable: Node
    mask: Node
    is_repeated: bool  # It lies within another.


class Holding:
    def __init__(self, algebra: Algebra, storage: dict[Array, Storage]) -> None:
        self.algebra = algebra
        self.storage = storage

    def with_held_values(self, nest: Nest) -> Nest:
        if nest.sequence:
            return self._with_early_reads(nest) if nest.has_lanes else nest
        if (
            nest.is_scatter
            or nest.statements[0].is_check
            or (nest.has_lanes and not self._reduces_rows(nest))
        ):
            return nest
        while _has_room(nest) and (found := self._most_repeated(nest)):
            nest = self._holding(replace(nest, has_lanes=False), *found)
        return nest

    def _reduces_rows(self, nest: Nest) -> bool:
        """Whether each of its points reduces a row that lies apart from the next point's."""
        lanes = Lanes(self.algebra, self.storage)
        folds = folds_in(root for statement in nest.statements for root in statement.roots)
        return all(lanes.runs_across(Fold.of(fold), nest.shared[-1]) for fold in folds)

    def _holding(self, nest: Nest, node: Node, loops: Sequence[_Loop]) -> Nest:
        algebra, variable = self.algebra, loops[0].variable
        common = set.intersection(*(set(conjuncts(loop.mask)) for loop in loops))
        seen = {*nest.shared, variable}
        bounds = (c for c in common if algebra.free(c) <= seen and narrows(algebra, variable, c))
        runs = algebra.any_of(algebra.uniform_part(s.guard) for s in nest.statements)
        size, low = algebra.extent(variable), algebra.bound(variable, False)
        assert size is not None
        assert low is not None
        places = (*nest.shared, algebra.add(variable, low, -1))
        name = algebra.graph.names.get(node, "held")
        array = Array(name, (*(v.args[1] for v in nest.shared), size), node)
        self.storage[array] = Storage((len(nest.shared),), is_held=True)
        held = Statement(
            array, places, node, (*nest.shared, variable), algebra.all_of([runs, *bounds])
        )
        return self._reading(nest, held)

    def _reading(self, nest: Nest, held: Statement) -> Nest:
        """With that statement before the first that needs its value, and all reading that."""
        algebra = self.algebra
        nodes = in_order(root for statement in nest.statements for root in statement.roots)
        others = {n: n for n in nodes if n.op == "fold" and self._rebinds(nest, n)}
        change = algebra.replacer(
            {**others, held.value: algebra.read(held.target, held.subscripts)}
        )
        changed = [statement.mapped(change) for statement in nest.statements]
        first = next(k for k, statement in enumerate(changed) if held.target in statement.sources)
        first = 0 if nest.sequence else first
        return replace(nest, statements=(*changed[:first], held, *changed[first:]))

    def _rebinds(self, nest: Nest, fold: Node) -> bool:
        """Whether a shared variable means something else within it."""
        return not set(Fold.of(fold).variables).isdisjoint(nest.shared)

    def _most_repeated(self, nest: Nest) -> tuple[Node, list[_Loop]] | None:
        users: defaultdict[Node, list[_Loop]] = defaultdict(list)
        for loop, roots in self._loops(nest):
            for node in self._costly(nest, loop.variable, roots):
                users[node].append(loop)
        repeated = [n for n, loops in users.items() if len(loops) > 1 or loops[0].is_repeated]
        largest = max(repeated, key=self.algebra.graph.depths.__getitem__, default=None)
        return (largest, users[largest]) if largest else None

    def _loops(self, nest: Nest) -> Iterator[tuple[_Loop, Sequence[Node]]]:
        for statement in nest.statements:
            for variable in nest.inner(statement):
                yield _Loop(variable, statement.guard, False), [statement.value]
        pending = folds_in(root for statement in nest.statements for root in statement.roots)
        for node in pending:
            if not self._rebinds(nest, node):
                fold = Fold.of(node)
                is_repeated = not self.algebra.free(node) <= set(nest.shared) or fold.how.count > 1
                yield from ((_Loop(v, fold.mask, is_repeated), [fold.term]) for v in fold.variables)
                pending += (part for part in folds_in(fold.body) if part not in pending)

    def _costly(self, nest: Nest, variable: Node, roots: Sequence[Node]) -> Iterator[Node]:
        """The values that vary with the variable alone, and take a reduction or a math function."""
        free = self.algebra.free
        costly: set[Node] = set()
        for node in in_order(roots, lambda n: n.op == "fold" or variable not in free(n)):
            is_own = node.op == "fold" or node.op in COSTLY or not costly.isdisjoint(node.args)
            if is_own and variable in free(node):
                costly.add(node)
                if free(node) - set(nest.shared) == {variable} and self.algebra.extent(variable):
                    yield node

    def _with_early_reads(self, nest: Nest) -> Nest:
        """What each step would gather from far apart is first laid out along the lanes."""
        assert nest.sequence is not None
        algebra, lanes = self.algebra, Lanes(self.algebra, self.storage)
        for statement in nest.statements:
            loops = (*nest.shared[:-1], *nest.inner(statement), nest.shared[-1])
            direct = in_order(statement.roots, lambda node: node.op in ("fold", "read"))
            for read in (node for node in direct if node.op == "read" and _has_room(nest)):
                is_early = nest.sequence.variable not in algebra.free(read) and nest.inner(
                    statement
                )
                is_used = any(
                    read in s.reads() for s in nest.statements if nest.sequence.variable in s.loops
                )
                if is_early and is_used and lanes.cost(loops[-1], (read.value, read.args)):
                    array = Array(read.value.name, tuple(v.args[1] for v in loops), read)
                    runs = algebra.any_of(algebra.uniform_part(s.guard) for s in nest.statements)
                    nest = self._reading(nest, Statement(array, loops, read, loops, runs))
        return nest

    # ---- Arrays that need no room for all of their elements.

    def fold_storage(self, nests: Sequence[Nest | Product], unfit: set[Array]) -> None:
        for nest in (n for n in nests if isinstance(n, Nest) and not n.is_scatter):
            for statement in nest.statements:
                array = statement.target
                others = [n for n in nests if n is not nest and array in _arrays_of(n)]
                if array in unfit or statement.is_check or not statement.is_injective:
                    continue
                if nest.sequence and nest.sequence.variable in statement.loops:
                    self._ring(nest, statement, others)
                elif not others and not nest.has_lanes and not nest.sequence:
                    kept = (
                        k
                        for k, place in enumerate(statement.subscripts)
                        if place not in nest.shared
                    )
                    self.storage[array] = Storage(tuple(kept), is_held=True)

    def _ring(self, nest: Nest, statement: Statement, others: Sequence[Nest | Product]) -> None:
        algebra, array, sequence = self.algebra, statement.target, nest.sequence
        assert sequence is not None
        axis = statement.subscripts.index(sequence.variable)
        last = algebra.zero if sequence.is_reversed else algebra.add(array.sizes[axis], -1)
        later = [s for n in others for s in (n.statements if isinstance(n, Nest) else [None])]
        if any(
            s is None or s.target is array or any(r.args[axis] is not last for r in s.reads(array))
            for s in later
        ):
            return
        length = 1
        for reader in nest.statements:
            for read in reader.reads(array):
                lag = lag_of(algebra, sequence, read.args[axis])
                if lag is None:
                    return
                length = max(length, lag + (reader is not statement))
        order = self.storage.get(array, Storage(tuple(range(len(array.sizes))))).order
        self.storage[array] = Storage(order, ring=(axis, length))


def _has_room(nest: Nest) -> bool:
    return operand_count(nest.statements) + 2 <= MAX_NEST_OPERANDS and len(nest.shared) < MAX_RANK


def _arrays_of(step: Nest | Product) -> set[Array]:
    steps = step.statements if isinstance(step, Nest) else [step]
    return {array for own in steps for array in (own.target, *own.sources)}
