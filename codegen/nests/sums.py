"""A sum of products in a normal form: some variables, their conditions, and linear subscripts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..kernel.graph import Node
from ..limits import MAX_RANK
from .algebra import Algebra, Change, conjuncts
from .lanes import Access
from .model import Array, Fold, Statement, is_box
from .narrowing import literal_factor
from .storing import parted
from .transposes import groups_in


@dataclass(frozen=True)
class Sum:
    """Wherever `mask` holds, `term` is added to the element with these subscripts."""

    subscripts: tuple[Node, ...]
    term: Node
    mask: Node
    variables: tuple[Node, ...]

    def mapped(self, change: Change) -> "Sum":
        return Sum(
            tuple(map(change, self.subscripts)),
            change(self.term),
            change(self.mask),
            self.variables,
        )


def is_plain_sum(node: Node) -> bool:
    return node.op == "fold" and node.value.kind == "sum" and not node.value.is_ordered


def unmasked(algebra: Algebra, value: Node) -> tuple[Node, Node]:
    """A condition, and the value that it has there. Elsewhere it is zero."""
    conditions = []
    while value.op == "where" and any(map(_is_zero, value.args[1:])):
        test, yes, no = value.args
        conditions.append(test if _is_zero(no) else algebra.negated(algebra.truth(test)))
        value = yes if _is_zero(no) else no
    return algebra.all_of(conditions), value


def _is_zero(node: Node) -> bool:
    return node.op == "literal" and node.value == 0


def sum_of(algebra: Algebra, statement: Statement, value: Node) -> Sum | None:
    """For a part of the statement's value. It sums over the loops that do not move the target."""
    condition, term = unmasked(algebra, value)
    variables, conditions = statement.loops, [statement.guard, condition]
    while is_plain_sum(term):
        fold = Fold.of(term)
        new = algebra.rebound(fold.variables, {}, variables)
        mask, inner = (algebra.substituted(part, new) for part in fold.body)
        condition, term = unmasked(algebra, inner)
        variables, conditions = (*variables, *new.values()), [*conditions, mask, condition]
    if not all(map(is_box, variables)) or len(variables) > 2 * MAX_RANK:
        return None
    return Sum(statement.subscripts, term, algebra.all_of(conditions), variables)


def factors_of(term: Node) -> list[Node]:
    pending = [term]
    found: list[Node] = []
    while pending and len(found) + len(pending) <= MAX_RANK:
        node = pending.pop()
        if node.op == "multiply" and not node.is_uniform:
            pending += reversed(node.args)
        else:
            found.append(node)
    return found + pending


def linear_terms(algebra: Algebra, subscript: Node) -> dict[Node | None, Node] | None:
    """Each variable's factor, and under None the offset. The host knows them all."""
    grouped = algebra.by_varying_part(algebra.polynomial(subscript))
    if not all(
        len(atoms) < 2 and all(a.op == "index" and is_box(a) for a in atoms) for atoms in grouped
    ):
        return None
    return {next(iter(atoms), None): algebra.node(factor) for atoms, factor in grouped.items()}


def is_linear_read(algebra: Algebra, node: Node) -> bool:
    return node.op == "read" and all(linear_terms(algebra, arg) is not None for arg in node.args)


def _replaced(
    algebra: Algebra, own: Sum, mapping: Mapping[Node, Node], added: Sequence[Node]
) -> Sum:
    """The old variables' ranges become conditions."""
    moved = own.mapped(lambda node: algebra.substituted(node, mapping))
    ranges = (algebra.within(value, old.args[1]) for old, value in mapping.items())
    return Sum(
        tuple(map(algebra.normal, moved.subscripts)),
        moved.term,
        algebra.all_of([moved.mask, *ranges]),
        (*(v for v in own.variables if v not in mapping), *added),
    )


def groupings(algebra: Algebra, own: Sum) -> Iterator[Sum]:
    """For each `v // k`, the sum with the quotient and the remainder as variables."""
    for group, size in groups_in(algebra, [*own.subscripts, own.term]):
        variable, divisor = group.args
        if variable not in own.variables or variable.args[1] is algebra.batch:
            continue
        whole, rest, value = parted(algebra, variable, size, own.variables)
        parts = {"floor_divide": whole, "remainder": rest}
        known = algebra.replacer(
            {algebra.graph.make(op, variable, divisor): part for op, part in parts.items()}
        )
        yield _replaced(algebra, own.mapped(known), {variable: value}, [whole, rest])


def without_addend(algebra: Algebra, statement: Statement) -> tuple[Node, Node | None, Node]:
    """Takes `sum(...) + bias[o]` apart. A condition on the host may put 0 in the addend's place."""
    value = statement.value
    for total, other in (
        (value.args, value.args[::-1]) if value.op == "add" and not statement.adds else ()
    ):
        condition, read = unmasked(algebra, other)
        if is_plain_sum(total) and condition.is_uniform and is_linear_read(algebra, read):
            return total, read, condition
    return value, None, algebra.true


def _without_equalities(algebra: Algebra, own: Sum) -> Sum:
    for test in (part for part in conjuncts(own.mask) if part.op == "equal"):
        gap = test.args[0]
        is_linear = (
            test.args[1] is algebra.zero and algebra.is_wide(gap) and linear_terms(algebra, gap)
        )
        for variable in (v for v in own.variables if is_linear and v in own.subscripts):
            if sign := {1: 1, -1: -1}.get(literal_factor(algebra, variable, gap) or 0):
                value = algebra.add(variable, gap, -sign)
                return _without_equalities(algebra, _replaced(algebra, own, {variable: value}, []))
    return own


def with_scatters(
    algebra: Algebra, statements: Sequence[Statement], outputs: Collection[Array]
) -> Iterator[Statement]:
    """
    `y[h] = sum(x[i] * w[p] for i ... for p ... if h == 2 * i + p)` would search for its terms. As
    `y[2 * i + p] += x[i] * w[p]` it needs no search, and its gradient is a plain sum of products.
    """
    for statement in statements:
        value, addend, has_addend = without_addend(algebra, statement)
        is_plain = (
            statement.target in outputs
            and statement.is_definition
            and statement.guard is algebra.true
        )
        found = sum_of(algebra, statement, value) if is_plain and is_plain_sum(value) else None
        is_product = (
            found and found.term.op == "multiply" and all(a.op == "read" for a in found.term.args)
        )
        own = _without_equalities(algebra, found) if found and is_product else None
        if own is None or own is found or statement.is_recurrence:
            yield statement
            continue
        if addend:
            yield replace(statement, value=algebra.or_zero(has_addend, addend))
        yield Statement(
            statement.target, own.subscripts, own.term, own.variables, own.mask, adds=True
        )


def unexplained(algebra: Algebra, own: Sum, accesses: Collection[Access]) -> list[Node]:
    """The conditions that say more than that the host runs it, and that these lie inside."""
    inside = {c for array, places in accesses for c in conjuncts(algebra.inside(array, places))}
    return [c for c in conjuncts(own.mask) if not c.is_uniform and c not in inside]
