"""Solves a gradient's `+=` for the target's subscripts, so that each element sums its own terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..kernel.graph import Node, in_order
from .algebra import Algebra, conjuncts
from .model import Fold, Statement, folds_in, is_box
from .narrowing import linear_in, literal_factor
from .storing import Store, Test, costly_parts, parted, with_best_loop_last


def transposed(
    algebra: Algebra, statements: Sequence[Statement], is_small: Test
) -> list[Statement]:
    store = Store(algebra)
    for statement in statements:
        if statement.in_any_order:
            store.add(_Solver(store, _without_repeated_math(store, statement, is_small)).solved())
        else:
            store.add(statement)
    return _merged(algebra, store.statements)


def groups_in(algebra: Algebra, roots: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """Each `v // k` of a box variable, as the node and a divisor that is sure to be positive."""
    for node in in_order(roots):
        if node.op == "floor_divide" and node.args[0].op == "index" and is_box(node.args[0]):
            variable, size = node.args
            if size.is_uniform and algebra.is_wide(size) and algebra.is_natural(size):
                # Division by zero gives 0, and so does one by more than the variable reaches.
                whole = algebra.apply("maximum", variable.args[1], algebra.one)
                safe = algebra.graph.make("where", algebra.less(algebra.zero, size), size, whole)
                if safe is not size:
                    algebra.floors[safe] = 1
                yield node, safe


def _without_repeated_math(store: Store, statement: Statement, is_small: Test) -> Statement:
    """The slope of an activation around a window's sum is needed at each of the window's places."""
    algebra, found = store.algebra, {}
    # Each value, with its innermost loops. What lacks those is computed outside them anyway.
    uses = [(statement.value, algebra.free_in(statement.subscripts[-1:]))]
    uses += ((f.term, frozenset(f.variables)) for f in map(Fold.of, folds_in([statement.value])))
    for value, innermost in uses:
        loops = algebra.in_order(innermost.union(statement.loops))
        for part in costly_parts(algebra, value, loops):
            own = algebra.free(part)
            lacks_only_windows = all(v in own or v.args[1] in algebra.windows for v in loops)
            is_repeated = lacks_only_windows and not own.isdisjoint(innermost)
            if is_repeated and is_small(part) and store.can_take(part, statement):
                found[part] = store.read_of(part, loops)
    return statement.mapped(algebra.replacer(found))


class _Solver:
    def __init__(self, store: Store, statement: Statement) -> None:
        self.algebra = store.algebra
        self.store = store
        self.statement = statement

    def solved(self) -> Statement:
        self._drop_searched()
        for axis in range(len(self.statement.subscripts)):
            self._split_groups(axis)
            self._solve(axis)
        self._sum_the_rest()
        own = self.statement
        if not own.is_injective:
            return with_best_loop_last(self.algebra, own)
        return self._renamed(own)

    def _replace(self, mapping: Mapping[Node, Node], added: Sequence[Node]) -> None:
        """The old variables' ranges become conditions."""
        algebra, own = self.algebra, self.statement
        kept = [v for v in own.loops if v not in mapping]
        moved = replace(own, loops=tuple(kept)).mapped(lambda n: algebra.substituted(n, mapping))
        ranges = (algebra.within(value, old.args[1]) for old, value in mapping.items())
        self.statement = replace(
            moved,
            subscripts=tuple(map(algebra.normal, moved.subscripts)),
            loops=algebra.in_order([*moved.loops, *added]),
            guard=algebra.all_of([moved.guard, *ranges]),
        )

    def _drop_searched(self) -> None:
        """A loop that only looks for the place which a search has found need not run."""
        algebra = self.algebra
        for variable in filter(is_box, self.statement.loops):
            tests = (c.args[0] for c in conjuncts(self.statement.guard) if c.op == "equal")
            for gap in (t for t in tests if algebra.is_wide(t) and folds_in([t])):
                if literal_factor(algebra, variable, gap) == 1:
                    self._replace({variable: algebra.add(variable, gap, -1)}, [])
                    break

    def _split_groups(self, axis: int) -> None:
        algebra, place = self.algebra, self.statement.subscripts[axis]
        for node, size in groups_in(
            algebra, [atoms[-1] for atoms in algebra.polynomial(place) if atoms]
        ):
            variable, own = node.args[0], self.statement
            if (
                variable in own.loops
                and variable not in own.subscripts
                and not algebra.is_from_data(place)
            ):
                safe = algebra.graph.make("floor_divide", variable, size)
                self.statement = own.mapped(algebra.replacer({node: safe}))
                whole, rest, value = parted(algebra, variable, size, own.loops)
                self._replace({variable: value}, [whole, rest])

    def _solve(self, axis: int) -> None:
        algebra, own = self.algebra, self.statement
        place, size = own.subscripts[axis], own.target.sizes[axis]
        solved = own.subscripts[:axis]
        atoms = {
            atom for atoms in algebra.polynomial(place) for atom in atoms if not atom.is_uniform
        }
        is_done = place in own.loops and place not in solved and place.args[1] is size
        if is_done or not all(atom.op == "index" and is_box(atom) for atom in atoms):
            return
        (index,) = algebra.box_variables([size], own.loops)
        variables = [v for v in own.loops if v in atoms and v not in solved]
        wide = [v for v in variables if v.args[1] not in algebra.windows] or variables
        for variable in wide:
            if (sign := literal_factor(algebra, variable, place)) in (1, -1):
                value = algebra.add(variable, algebra.add(index, place, -1), sign or 0)
                self._store_what_moves(variable, value)
                self._replace({variable: value}, [index])
                return
        if axis < len(own.subscripts) - 1 and len(variables) == 2:
            self._solve_tiles(axis, variables, index)

    def _solve_tiles(self, axis: int, variables: Sequence[Node], index: Node) -> None:
        """For `outer * n + inner`, where `inner` runs over range(n)."""
        algebra, place = self.algebra, self.statement.subscripts[axis]
        for outer, inner in (variables, variables[::-1]):
            size, parts = inner.args[1], linear_in(algebra, outer, algebra.polynomial(place))
            if parts and parts[0] is size and parts[2] is inner:
                ops = {outer: "floor_divide", inner: "remainder"}
                self._replace({v: algebra.apply(op, index, size) for v, op in ops.items()}, [index])
                places = self.statement.subscripts
                self.statement = replace(
                    self.statement, subscripts=(*places[:axis], index, *places[axis + 1 :])
                )
                return

    def _store_what_moves(self, variable: Node, value: Node) -> None:
        """A reduction that depended on the variable alone would now depend on all of `value`."""
        algebra, own = self.algebra, self.statement
        others = algebra.free(value).intersection(own.loops)
        pending, found = folds_in(own.roots), {}
        for fold in pending:
            free = algebra.free(fold)
            if variable not in free:
                continue
            if not others <= free and free <= set(own.loops) and self.store.can_take(fold, own):
                found[fold] = self.store.read_of(fold, own.loops)
            elif set(Fold.of(fold).variables).isdisjoint(own.loops):
                pending += (part for part in folds_in(fold.args) if part not in pending)
        self.statement = own.mapped(algebra.replacer(found))

    def _sum_the_rest(self) -> None:
        """Over the variables that do not move the target."""
        algebra, own = self.algebra, self.statement
        kept = algebra.free_in(own.subscripts)
        extra = [variable for variable in own.loops if variable not in kept]
        if not extra:
            return
        parts = conjuncts(own.guard)
        inner, value = [p for p in parts if not algebra.free(p).isdisjoint(extra)], own.value
        if value.op == "fold" and value.value.kind == "sum" and not value.value.is_ordered:
            fold = Fold.of(value)
            if algebra.free(value).issuperset(extra):
                new = algebra.rebound(fold.variables, {}, own.loops)
                mask, value = (algebra.substituted(node, new) for node in fold.body)
                extra, inner = [*extra, *new.values()], [*inner, mask]
        self.statement = replace(
            own,
            value=algebra.fold("sum", extra, algebra.all_of(inner), value),
            loops=tuple(variable for variable in own.loops if variable in kept),
            guard=algebra.all_of(part for part in parts if part not in inner),
        )

    def _renamed(self, own: Statement) -> Statement:
        """With the variables that any statement over these axes has, in the axes' order."""
        algebra = self.algebra
        old = [place for place in dict.fromkeys(own.subscripts) if place in own.loops]
        new = dict(zip(old, algebra.box_variables(v.args[1] for v in old), strict=True))
        return replace(own, loops=tuple(old)).mapped(lambda node: algebra.substituted(node, new))


def _spread(algebra: Algebra, statement: Statement) -> Statement:
    """Over all of the target: each element asks whether it is the one that is meant."""
    axes = algebra.box_variables(statement.target.sizes)
    mapping: dict[Node, Node] = {}
    for place, axis in zip(statement.subscripts, axes, strict=True):
        if place in statement.loops:
            mapping.setdefault(place, axis)
    moved = statement.mapped(lambda node: algebra.substituted(node, mapping))
    tests = [algebra.less(new, old.args[1]) for old, new in mapping.items()]
    for place, axis in zip(moved.subscripts, axes, strict=True):
        tests.append(algebra.graph.make("equal", algebra.add(axis, place, -1), algebra.zero))
    return replace(
        moved,
        subscripts=tuple(axes),
        loops=tuple(axes),
        guard=algebra.all_of([moved.guard, *tests]),
    )


def _merged(algebra: Algebra, statements: Sequence[Statement]) -> list[Statement]:
    """An array's sums that cover it become one definition, which the others then add to."""

    def covers(own: Statement) -> bool:
        sizes = tuple(variable.args[1] for variable in own.loops)
        return own.in_any_order and own.subscripts == own.loops and sizes == own.target.sizes

    result: list[Statement] = []
    for statement in statements:
        sums = [s for s in statements if s.target is statement.target and s.in_any_order]
        if statement not in sums:
            result.append(statement)
        elif statement is sums[-1]:
            if any(map(covers, sums)):
                sums = [_spread(algebra, own) if own.is_injective else own for own in sums]
            if whole := list(filter(covers, sums)):
                value, *others = (algebra.or_zero(own.guard, own.value) for own in whole)
                for other in others:
                    value = algebra.graph.make("add", value, other)
                result.append(
                    Statement(statement.target, whole[0].loops, value, whole[0].loops, algebra.true)
                )
            result += (own for own in sums if not covers(own))
    return result
