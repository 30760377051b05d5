"""Replaces the reads of intermediates by their definitions, unless that would repeat real work."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from ..diagnostics import CatalogueError
from ..kernel.graph import Node, in_order
from ..limits import MAX_KERNEL_DEPTH, MAX_KERNEL_TERMS
from .algebra import Algebra, Change
from .model import Statement, folds_in, is_box

_MOST_COPIES = 2  # Of a reduction, or of a large expression.
_LARGE = 200  # Nodes.


def without_dead(statements: Sequence[Statement], wanted: set[object]) -> list[Statement]:
    """`wanted` has the arrays of the outputs."""
    kept: list[Statement] = []
    needed = set(wanted)
    for statement in reversed(statements):
        if statement.is_check or statement.target in needed:
            kept.append(statement)
            needed.update(statement.sources)
    return kept[::-1]


def inlined(
    algebra: Algebra, statements: Sequence[Statement], *, keeps_folds: bool = False
) -> list[Statement]:
    """From the last statement back, so that each is judged by the reads that remain of it."""
    done: list[Statement] = []
    targets = [statement.target for statement in statements]
    for statement in reversed(statements):
        reads = list({read: 0 for later in done for read in later.reads(statement.target)})
        is_free = targets.count(statement.target) == 1 and not (
            keeps_folds and folds_in([statement.value])
        )
        if is_free and _is_worth_inlining(algebra, statement, reads):
            change = _inliner(algebra, statement)
            done = [_checked(algebra, later.mapped(change)) for later in done]
        else:
            done.insert(0, statement)
    return [_with_ranges(algebra, statement, done) for statement in done]


def _inliner(algebra: Algebra, definition: Statement) -> Change:
    def rule(node: Node) -> Node:
        if node.op != "read" or node.value is not definition.target:
            return node
        place = dict(zip(definition.loops, node.args, strict=True))
        value = algebra.substituted(algebra.or_zero(definition.guard, definition.value), place)
        return algebra.or_zero(algebra.inside(node.value, node.args), value)

    return algebra.rewriter(rule)


def _checked(algebra: Algebra, statement: Statement) -> Statement:
    nodes, depths = in_order(statement.roots), algebra.graph.depths
    if len(nodes) > MAX_KERNEL_TERMS or max(map(depths.__getitem__, nodes)) > MAX_KERNEL_DEPTH:
        limits = f"has more than {MAX_KERNEL_TERMS} terms, or more than {MAX_KERNEL_DEPTH} levels"
        cause = f"with its intermediates, the kernel {limits}; split it into ops, and compose them"
        raise CatalogueError(statement.value.at, cause)
    subscripts = tuple(map(algebra.normal, statement.subscripts))
    return replace(statement, subscripts=subscripts, guard=algebra.all_of([statement.guard]))


def _is_worth_inlining(algebra: Algebra, statement: Statement, reads: Sequence[Node]) -> bool:
    target = statement.target
    is_function = statement.subscripts == statement.loops and not statement.adds
    covers = target.sizes == tuple(v.args[1] for v in statement.loops)
    if target.arg or statement.is_check or not is_function or not covers or statement.reads(target):
        return False
    if not all(map(is_box, statement.loops)):
        return True
    is_repeated = len(reads) > _MOST_COPIES
    if folds_in([statement.value]):
        return not is_repeated and not any(_revisits(algebra, read) for read in reads)
    return not is_repeated or len(in_order([statement.value])) < _LARGE


def _revisits(algebra: Algebra, read: Node) -> bool:
    """Whether many points read the same element, in a way that no loop can be hoisted out of."""
    atoms = [[a for own in algebra.polynomial(index) for a in own] for index in read.args]
    variables = {atom for own in atoms for atom in own if atom.op == "index"}
    groups = any(
        atom.op == "floor_divide" and algebra.counts(atom) for own in atoms for atom in own
    )
    return groups or len(variables) > sum(not variables.isdisjoint(own) for own in atoms)


def _with_ranges(algebra: Algebra, statement: Statement, others: Sequence[Statement]) -> Statement:
    """A recurrence is stored, so along an index with no range it takes that of its reads."""
    array = statement.target
    mapping: dict[Node, Node] = {}
    for axis in (k for k, size in enumerate(array.sizes) if size is algebra.endless):
        readers = (other for other in others if other is not statement)
        places = [read.args[axis] for other in readers for read in other.reads(array)]
        ends = [end for place in places if (end := algebra.bound(place, True))]
        if len(ends) < len(places) or not all(map(algebra.is_natural, places)):
            cause = f"{array.name} is a recurrence, so each of its indices needs a range"
            raise CatalogueError(statement.value.at, cause)
        last = functools.reduce(functools.partial(algebra.apply, "maximum"), ends, algebra.zero)
        taken = [*statement.loops, *mapping.values()]
        (new,) = algebra.box_variables([algebra.add(last, 1)], taken)
        mapping[statement.loops[axis]] = new
    if not mapping:
        return statement
    ranged = statement.mapped(lambda node: algebra.substituted(node, mapping))
    array.sizes = tuple(variable.args[1] for variable in ranged.loops)
    return ranged
