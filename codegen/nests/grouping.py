"""Puts statements into nests, and orders those."""

from collections.abc import Iterator, Mapping
from collections.abc import Sequence as Items
from dataclasses import replace

from ..kernel.graph import Node, in_order
from ..limits import MAX_NEST_OPERANDS
from .algebra import Algebra, conjuncts
from .integers import as_number
from .lanes import Access, Lanes, accesses_in
from .model import (
    Array,
    Fold,
    Nest,
    Product,
    Sequence,
    Statement,
    Step,
    Storage,
    folds_in,
    is_box,
    reads_in,
)
from .narrowing import literal_factor, narrows
from .storing import lane_variable


def operand_count(statements: Items[Statement]) -> int:
    """An output may be an operand of its own for each statement."""
    return len({array for s in statements for array in s.sources}) + len(statements)


def lag_of(algebra: Algebra, sequence: Sequence, place: Node) -> int | None:
    """How many steps back a subscript reaches."""
    lag = as_number(algebra.polynomial(algebra.add(sequence.variable, place, -1)))
    return lag and (-lag if sequence.is_reversed else lag)


class Grouping:
    """`storage` gets the order of the axes of each recurrence's array."""

    def __init__(self, algebra: Algebra, updates: Mapping[Array, Array]) -> None:
        self.algebra = algebra
        self.updates = updates
        self.storage: dict[Array, Storage] = {}
        self.lanes = Lanes(algebra, self.storage)
        self._pending: list[Step] = []

    def _memory(self, array: Array) -> Array:
        return self.updates.get(array, array)

    def conflicts(self, a: Step, b: Step) -> set[Array]:
        """The memory that one of them writes and the other uses."""

        def one_way(writer: Step, user: Step) -> set[Array]:
            used = set(map(self._memory, [user.target, *user.sources]))
            return used & {self._memory(writer.target)}

        return one_way(a, b) | one_way(b, a)

    def nests(self, steps: Items[Step]) -> Iterator[Nest | Product]:
        self._pending = list(steps)
        while self._pending:
            first = min(self._ready(), key=_urgency)
            self._pending.remove(first)
            yield first if isinstance(first, Product) else self._grown(self._alone(first))

    def _ready(self) -> list[Step]:
        """An output waits for the checks, unless they need it."""
        pending = self._pending
        free = [
            s for k, s in enumerate(pending) if not any(self.conflicts(p, s) for p in pending[:k])
        ]
        has_checks = any(isinstance(s, Statement) and s.is_check for s in pending)
        return [s for s in free if not (has_checks and s.target.arg)] or free

    def _grown(self, nest: Nest) -> Nest:
        join = self._joined_scatter if nest.is_scatter else self._joined
        while not nest.statements[0].is_check:
            options = (s for s in self._ready() if isinstance(s, Statement))
            larger = next(filter(None, (join(nest, option) for option in options)), None)
            if larger is None:
                break
            nest = larger
            self._pending.remove(nest.statements[-1])
        return self._with_lanes(nest)

    # ---- A nest of one statement.

    def _alone(self, statement: Statement) -> Nest:
        loops = statement.loops
        if statement.is_check:
            return Nest((statement,), tuple(self._checked_in_parallel(statement)))
        if not statement.is_injective:
            return Nest((statement,), tuple(self._owned(statement)), is_scatter=True)
        sequence = self._sequence(statement)
        if sequence:
            return Nest((statement,), _without(loops, sequence.variable), sequence=sequence)
        last = lane_variable(statement)
        return Nest((statement,), _without(loops, last) if self._wants_rows(statement) else loops)

    def _checked_in_parallel(self, check: Statement) -> Iterator[Node]:
        """A loop that the guard narrows runs within a task, which can then skip the rest of it."""
        algebra, tests = self.algebra, conjuncts(check.guard)
        for place, variable in enumerate(check.loops):
            own = (c for c in tests if algebra.free(c).isdisjoint(check.loops[place + 1 :]))
            is_narrowed = place > 0 and any(narrows(algebra, variable, c) for c in own)
            if (
                is_narrowed
                or not is_box(variable)
                or variable not in algebra.free(check.subscripts[0])
            ):
                return
            yield variable

    def _owned(self, statement: Statement) -> Iterator[Node]:
        """The variables whose values never write the same element."""
        algebra = self.algebra
        for variable in filter(is_box, statement.loops):
            alone = (place for place in statement.subscripts if algebra.free(place) == {variable})
            if any(literal_factor(algebra, variable, place) for place in alone):
                yield variable

    def _sequence(self, statement: Statement) -> Sequence | None:
        for read in statement.reads(statement.target):
            for variable, place in zip(statement.loops, read.args, strict=True):
                gaps = self.algebra.polynomial(self.algebra.add(place, variable, -1)).values()
                if gaps:
                    return Sequence(variable, min(gaps) > 0)
        return None

    def _wants_rows(self, statement: Statement) -> bool:
        """Whether it has a reduction that all the elements of a row share."""
        last, pending = lane_variable(statement), folds_in(statement.roots)
        for fold in pending:
            if last not in self.algebra.free(fold):
                return len(statement.loops) > 1
            pending += (part for part in folds_in(Fold.of(fold).body) if part not in pending)
        return False

    # ---- One more statement.

    def _joined_scatter(self, nest: Nest, statement: Statement) -> Nest | None:
        """Writes to the same places of other arrays share the work of finding those places."""
        first, statements = nest.statements[0], (*nest.statements, statement)
        is_alike = (statement.loops, statement.subscripts) == (first.loops, first.subscripts)
        is_apart = not any(self.conflicts(own, statement) for own in nest.statements)
        fits = operand_count(statements) <= MAX_NEST_OPERANDS // 2
        can_join = is_alike and is_apart and fits and not statement.is_check
        return replace(nest, statements=statements) if can_join else None

    def _joined(self, nest: Nest, statement: Statement) -> Nest | None:
        statements, alone = (*nest.statements, statement), self._alone(statement)
        written = {own.target for own in nest.statements}
        if alone.is_scatter or statement.is_check or statement.target in written:
            return None
        if (
            alone.sequence not in (None, nest.sequence)
            or operand_count(statements) > MAX_NEST_OPERANDS // 2
        ):
            return None
        shared_memory = {a for own in nest.statements for a in self.conflicts(own, statement)}
        pairs = list(self._pairs(statements, shared_memory))
        hidden = self._rebound(statements, shared_memory)
        options = set(statement.loops if nest.sequence else alone.shared) - hidden
        shared = tuple(
            v for v in nest.shared if v in options and all(_aligned(v, *pair) for pair in pairs)
        )
        larger = replace(nest, statements=statements, shared=shared)
        if (nest.shared and not shared) or any(len(larger.inner(s)) > 1 for s in statements):
            return None
        if nest.sequence:
            can_follow = pairs and nest.sequence.variable not in hidden
            return larger if can_follow and self._follows(nest, larger, pairs) else None
        is_by_rows = all(larger.inner(s) in ((), (lane_variable(s),)) for s in statements)
        folds = set(folds_in(statement.roots))
        is_related = pairs or any(
            own.loops == statement.loops or not folds.isdisjoint(folds_in(own.roots))
            for own in nest.statements
        )
        return larger if is_by_rows and is_related else None

    def _pairs(
        self, statements: Items[Statement], memory: set[Array]
    ) -> Iterator[tuple[Items[Node], Items[Node]]]:
        """The subscripts of each write to that memory, with those of each read of it."""
        reads = accesses_in(root for statement in statements for root in statement.roots)
        for writer in (s for s in statements if self._memory(s.target) in memory):
            own = (places for a, places in reads if self._memory(a) is self._memory(writer.target))
            yield from ((writer.subscripts, places) for places in own)

    def _rebound(self, statements: Items[Statement], memory: set[Array]) -> set[Node]:
        """The variables of the reductions that read it. One may be spelled as a shared one is."""
        nodes = in_order(root for statement in statements for root in statement.roots)
        folds = (node for node in nodes if node.op == "fold")
        reading = (f for f in folds if any(self._memory(r.value) in memory for r in reads_in([f])))
        return {variable for fold in reading for variable in Fold.of(fold).variables}

    def _follows(
        self, nest: Nest, larger: Nest, pairs: Items[tuple[Items[Node], Items[Node]]]
    ) -> bool:
        """Whether the new statement can run within the recurrence's loop, and gains by it."""
        sequence, statement = nest.sequence, larger.statements[-1]
        assert sequence is not None
        if sequence.variable not in statement.loops or self.updates.get(statement.target):
            return False
        for written, read in pairs:
            lag = lag_of(self.algebra, sequence, read[written.index(sequence.variable)])
            if lag is None or lag < 0:
                return False
        arrays = {own.target for own in nest.statements}
        is_last = all(arrays.isdisjoint(s.sources) for s in self._pending if s is not statement)
        return is_last or not nest.shared or self._best_lanes(nest, nest.shared) in larger.shared

    # ---- Vectors.

    def _best_lanes(self, nest: Nest, variables: Items[Node]) -> Node:
        """Of a recurrence. What it reads before its loop, it can lay out as it likes."""
        assert nest.sequence is not None
        own = {s.target for s in nest.statements if not s.target.arg}
        accesses: list[Access] = [(s.target, s.subscripts) for s in nest.statements]
        accesses += accesses_in(root for s in nest.statements for root in s.roots)
        moving = [a for a in accesses if nest.sequence.variable in self.algebra.free_in(a[1])]
        return self.lanes.best(variables, [access for access in moving if access[0] not in own])

    def _with_lanes(self, nest: Nest) -> Nest:
        first, inner = nest.statements[0], [v for s in nest.statements for v in nest.inner(s)]
        last: Node | None = None
        if nest.sequence and (inner or nest.shared):
            last = self._best_lanes(nest, list(dict.fromkeys([*inner, *nest.shared])))
            for own in (s for s in nest.statements if not s.target.arg and last in s.subscripts):
                axis = own.subscripts.index(last)
                order = [*(k for k in range(len(own.subscripts)) if k != axis), axis]
                self.storage[own.target] = Storage(tuple(order))
        elif nest.is_scatter:
            last = first.loops[-1]
        elif first.is_check:
            last = next(iter(nest.shared[-1:]), None)
        elif not inner:
            folds = folds_in(root for statement in nest.statements for root in statement.roots)
            last = self.lanes.across(list(map(Fold.of, folds)), lane_variable(first), nest.shared)
        if last not in nest.shared or any(
            last in self.algebra.free(v) and nest.is_scatter for v in inner
        ):
            return nest
        return replace(nest, shared=(*_without(nest.shared, last), last), has_lanes=True)


def _urgency(step: Step) -> int:
    """Checks come first. A recurrence comes late, so that its readers are ready to join it."""
    if isinstance(step, Product):
        return 1
    return 0 if step.is_check else 2 if step.is_recurrence else 1


def _without(variables: Items[Node], unwanted: Node | None) -> tuple[Node, ...]:
    return tuple(variable for variable in variables if variable is not unwanted)


def _aligned(variable: Node, written: Items[Node], read: Items[Node]) -> bool:
    """Whether a task reads only what tasks with its own value of the variable write."""
    return any(a is variable and b is variable for a, b in zip(written, read, strict=True))
