"""Turns the conditions on a loop's variable into its bounds."""

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..kernel.graph import Node
from .algebra import Algebra, conjuncts
from .integers import Polynomial, as_number, constant, plus
from .model import is_box


@dataclass(frozen=True)
class Narrowed:
    start: Node
    stop: Node
    ensured: tuple[Node, ...]  # The conditions that now hold throughout the loop.


@dataclass(frozen=True)
class _Limit:
    """The variable is at least `value`, or below it. That is known only if `holds`."""

    value: Node
    is_upper: bool
    holds: Node


def narrowed(
    algebra: Algebra, variable: Node, conditions: Iterable[Node], given: Collection[Node] = ()
) -> Narrowed:
    """`given` has conditions on the host's values that are known to hold."""
    ends, ensured = list(variable.args), []
    for condition in conditions:
        limits = _limits(algebra, variable, condition)
        needs = [algebra.all_of(c for c in conjuncts(x.holds) if c not in given) for x in limits]
        for limit, holds in zip(limits, needs, strict=True):
            old = ends[limit.is_upper]
            new = algebra.apply("minimum" if limit.is_upper else "maximum", old, limit.value)
            ends[limit.is_upper] = algebra.graph.make("where", holds, new, old)
        if set(needs) == {algebra.true}:
            ensured.append(condition)
    return Narrowed(ends[0], ends[1], tuple(ensured))


def narrows(algebra: Algebra, variable: Node, condition: Node) -> bool:
    return bool(_limits(algebra, variable, condition))


@functools.lru_cache(4096)
def _limits(algebra: Algebra, variable: Node, condition: Node) -> list[_Limit]:
    is_normal = condition.op in ("greater_equal", "equal") and condition.args[1] is algebra.zero
    if not is_normal or not algebra.is_wide(condition.args[0]):
        return []
    own = algebra.polynomial(condition.args[0])
    sides = [own] if condition.op == "greater_equal" else [own, plus({}, own, -1)]
    limits = [limit for side in sides if (limit := _solved(algebra, variable, side, algebra.true))]
    return limits if len(limits) == len(sides) else []


def linear_in(
    algebra: Algebra, variable: Node, polynomial: Polynomial
) -> tuple[Node, Node, Node] | None:
    """As `factor * atom + rest`, with the variable in the atom alone, and a host's `factor`."""
    grouped = algebra.by_varying_part(polynomial)
    own = [atoms for atoms in grouped if variable in algebra.free_in(atoms)]
    if len(own) != 1 or len(own[0]) != 1:
        return None
    factor = grouped[own[0]]
    rest = plus(polynomial, algebra.times(factor, {own[0]: 1}), -1)
    return algebra.node(factor), own[0][0], algebra.node(rest)


def _solved(algebra: Algebra, variable: Node, natural: Polynomial, holds: Node) -> _Limit | None:
    """What follows from `natural >= 0`."""
    parts = linear_in(algebra, variable, natural)
    if parts is None:
        return None
    factor, atom, rest = parts
    is_upper = not algebra.is_natural(factor)
    size = algebra.add(algebra.zero, factor, -1) if is_upper else factor
    is_plain = atom is variable and size is algebra.one
    # Data may be of any size, and only a plain difference of it is safe from overflow.
    if not algebra.is_natural(size) or not (is_plain or algebra.bound(rest, True)):
        return None
    holds = algebra.all_of([holds, algebra.less(algebra.zero, size)])
    whole = algebra.apply("floor_divide", rest, size)
    value = algebra.add(whole, 1) if is_upper else algebra.add(algebra.zero, whole, -1)
    if atom is variable:
        return _Limit(value, is_upper, holds)
    divisor = atom.args[-1]
    if atom.op != "floor_divide" or not divisor.is_uniform or not algebra.is_natural(divisor):
        return None
    edge = algebra.apply("multiply", value, divisor)
    above = algebra.polynomial(algebra.add(atom.args[0], edge, -1))
    inner = plus(constant(-1), above, -1) if is_upper else above
    is_positive = algebra.less(algebra.zero, divisor)
    return _solved(algebra, variable, inner, algebra.all_of([holds, is_positive]))


def _apart(
    algebra: Algebra, variables: Sequence[Node], mask: Node
) -> tuple[list[Narrowed], list[Node]] | None:
    """Each variable's own range, if the mask says no more than that; and its other conditions."""
    pending, ranges = conjuncts(mask), []
    for variable in variables:
        own = [part for part in pending if variable in algebra.free(part)]
        found = narrowed(algebra, variable, own)
        is_alone = algebra.free_in([found.start, found.stop]).isdisjoint(variables)
        if len(found.ensured) < len(own) or not is_alone:
            return None
        pending = [part for part in pending if part not in own]
        ranges.append(found)
    return ranges, pending


def exists(algebra: Algebra, variables: Sequence[Node], mask: Node) -> Node:
    """Whether the mask holds at any point."""
    if found := _apart(algebra, variables, mask):
        return algebra.all_of([*found[1], *(algebra.less(r.start, r.stop) for r in found[0])])
    return algebra.truth(algebra.fold("max", variables, mask, algebra.as_bool(algebra.true)))


def count(algebra: Algebra, variables: Sequence[Node], mask: Node) -> Node:
    found = _apart(algebra, variables, mask)
    if found is None:
        return algebra.fold("sum", variables, mask, algebra.one)
    total = algebra.one
    for own in found[0]:
        length = algebra.apply("maximum", algebra.add(own.stop, own.start, -1), algebra.zero)
        total = algebra.apply("multiply", total, length)
    return algebra.graph.make("where", algebra.all_of(found[1]), total, algebra.zero)


def is_short(variable: Node) -> bool:
    """Whether it is sure to have too few values to fill a vector."""
    stop = variable.args[1]
    return is_box(variable) and stop.op == "literal" and stop.value < 8


def literal_factor(algebra: Algebra, variable: Node, subscript: Node) -> int | None:
    """The variable's coefficient, if the subscript is linear in it and that is a number."""
    parts = linear_in(algebra, variable, algebra.polynomial(subscript))
    return as_number(algebra.polynomial(parts[0])) if parts and parts[1] is variable else None
