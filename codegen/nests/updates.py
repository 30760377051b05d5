"""An updated input's name reads its old values, so the kernel reads them before it writes any."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..kernel.graph import Host, Node
from .algebra import Algebra
from .model import Array, Statement, folds_in, reads_in

Updates = Mapping[Array, Array]  # From an output to the input that it overwrites.


def with_late_writes(
    algebra: Algebra, statements: Sequence[Statement], updates: Updates
) -> list[Statement]:
    if any(array in updates for statement in statements for array in statement.sources):
        return _from_copies(algebra, statements, updates)
    early, late = [], []
    for statement in statements:
        if statement.target not in updates:
            early.append(statement)
        elif _is_in_place(statement, updates):
            late.append(statement)
        else:
            *values, write = _staged(algebra, statement, updates)
            early += values
            late.append(write)
    return early + late


def _is_in_place(statement: Statement, updates: Updates) -> bool:
    """Whether it reads no old value but the one that it replaces."""
    in_folds = reads_in(folds_in(statement.roots))
    old = (read for read in statement.reads() if read.value in updates.values())
    own = (updates[statement.target], statement.subscripts)
    return all(
        statement.is_injective and (r.value, r.args) == own and r not in in_folds for r in old
    )


def _staged(algebra: Algebra, statement: Statement, updates: Updates) -> list[Statement]:
    """Its parts that read old values go to scratch of the size of what it writes."""
    loops, early = statement.loops, []

    def is_old(node: Node) -> bool:
        return any(read.value in updates.values() for read in reads_in([node]))

    guard = algebra.true if is_old(statement.guard) else statement.guard

    def staged(node: Node) -> Node:
        if not is_old(node):
            return node
        array = Array(f"next_{statement.target.name}", tuple(v.args[1] for v in loops), node)
        early.append(Statement(array, loops, node, loops, guard))
        return algebra.read(array, loops)

    write = statement.mapped(staged)
    return [*early, write]


def _from_copies(
    algebra: Algebra, statements: Sequence[Statement], updates: Updates
) -> list[Statement]:
    """For a kernel that reads the new values too."""
    copies: dict[Array, Statement] = {}
    for old in (a for a in updates.values() if any(a in s.sources for s in statements)):
        loops = tuple(algebra.box_variables(old.sizes))
        copy = Array(f"old_{old.name}", old.sizes, old.like)
        copies[old] = Statement(copy, loops, algebra.read(old, loops), loops, algebra.true)

    def rule(node: Node) -> Node:
        is_old = node.op == "read" and node.value in copies
        return algebra.read(copies[node.value].target, node.args) if is_old else node

    change = algebra.rewriter(rule)
    return [*copies.values(), *(s.mapped(change) for s in statements)]


def with_wide_sums(algebra: Algebra, statement: Statement, dtype: str) -> list[Statement]:
    """A `+=` to a narrow float runs in scratch, of which it touches only the elements it writes."""
    target, places = statement.target, statement.subscripts
    is_narrow = algebra.graph.make("host", value=Host("bool", f"{dtype}.is_narrow()", "is_narrow"))
    wide = replace(statement, guard=algebra.all_of([statement.guard, is_narrow]), adds=False)
    sums = Array(f"sums_{target.name}", target.sizes, target.like)
    return [
        replace(statement, guard=algebra.all_of([statement.guard, algebra.negated(is_narrow)])),
        replace(wide, target=sums, value=algebra.read(target, places)),
        replace(wide, target=sums, adds=True),
        replace(wide, value=algebra.read(sums, places)),
    ]
