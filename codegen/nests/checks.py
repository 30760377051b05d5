"""The subscripts that must lie inside their axes, as statements or as conditions on the host."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..diagnostics import CatalogueError, Location
from ..kernel.graph import OF_LOOPS, Node
from .algebra import Algebra, Change, conjuncts
from .model import Fault, Statement, is_box
from .narrowing import Narrowed, narrowed


@dataclass(frozen=True)
class Check:
    """Wherever `reached` holds within the loops, `index` must lie in range(size)."""

    fault: Fault
    index: Node
    size: Node
    loops: tuple[Node, ...]
    reached: Node
    at: Location
    is_of_recurrence: bool = False

    def mapped(self, change: Change) -> "Check":
        loops = tuple(map(change, self.loops))
        return replace(self, index=change(self.index), loops=loops, reached=change(self.reached))


@dataclass(frozen=True)
class Refusal:
    """If the condition holds, the call is a ValueError. Its message is text and numbers."""

    condition: Node
    message: tuple[str | Node, ...]


def seen_from(
    algebra: Algebra, check: Check, place: Mapping[Node, Node], loops: Sequence[Node], reached: Node
) -> Check:
    """An intermediate's check, for a read of it. `place` gives its variables their values there."""
    if check.is_of_recurrence:  # If it is read at all, all of its steps run.
        place, loops, reached = {}, list(filter(is_box, loops)), algebra.uniform_part(reached)
    own = [v for v in check.loops if v not in place]
    mapping = algebra.rebound(own, place, loops)
    moved = check.mapped(lambda node: algebra.substituted(node, mapping))
    return replace(
        moved,
        index=algebra.normal(moved.index),
        loops=(*loops, *(mapping[v] for v in own)),
        reached=algebra.all_of([reached, moved.reached]),
    )


def tightened(algebra: Algebra, variable: Node, checks: Iterable[Check]) -> Narrowed:
    """The range that it keeps to in any call that passes these checks, which each value reaches."""
    own = [c for c in checks if variable in c.loops[-1:] and c.fault.kind != "empty"]
    parts = (part for c in own for part in conjuncts(algebra.within(c.index, c.size)))
    usable = [part for part in parts if _has_only(algebra, part, variable)]
    return narrowed(algebra, variable, usable, [algebra.less(algebra.zero, c.size) for c in own])


def _has_only(algebra: Algebra, condition: Node, variable: Node) -> bool:
    if condition is variable or condition.is_uniform:
        return True
    is_leaf = condition.op in OF_LOOPS
    return not is_leaf and all(_has_only(algebra, arg, variable) for arg in condition.args)


def with_tight_ranges(algebra: Algebra, checks: Collection[Check]) -> Change:
    """Gives ragged loops bounds that the host knows, so that scratch can be sized for them."""
    certain = [c for c in checks if c.reached is algebra.true and all(map(is_box, c.loops[:-1]))]
    ragged = {v for check in certain for v in check.loops[-1:] if not is_box(v)}
    ranges = {v.args: tightened(algebra, v, certain) for v in ragged}

    def rule(node: Node) -> Node:
        if node.op != "index" or node.args not in ranges:
            return node
        return algebra.rebuilt(node, [ranges[node.args].start, ranges[node.args].stop])

    return algebra.rewriter(rule)


def lowered(algebra: Algebra, checks: Iterable[Check]) -> tuple[list[Statement], list[Refusal]]:
    statements: dict[object, Statement] = {}
    refusals: dict[Node, Refusal] = {}
    for check in checks:
        statement = _statement(algebra, check)
        if statement.guard is algebra.false:
            continue
        if refusal := _refusal(algebra, check):
            refusals.setdefault(refusal.condition, refusal)
        else:
            statements.setdefault((statement.loops, statement.guard), statement)
    return list(statements.values()), list(refusals.values())


def _statement(algebra: Algebra, check: Check) -> Statement:
    """It loops only over the variables that matter. Those of the index come first."""
    index, size = check.index, check.size
    conditions = [check.reached, algebra.negated(algebra.within(index, size))]
    low, high = (algebra.bound(index, is_upper) for is_upper in (False, True))
    if low and high:  # The host can often tell that no value is bad.
        fits = algebra.all_of([algebra.at_most(algebra.zero, low), algebra.less(high, size)])
        conditions.append(algebra.negated(fits))
    for variable in reversed(check.loops):
        if variable not in algebra.free_in([index, *conditions]):
            conditions.append(algebra.less(*variable.args))
    guard = algebra.all_of(conditions)
    first = algebra.free(index)
    loops = sorted(
        (v for v in check.loops if v in first | algebra.free(guard)),
        key=first.__contains__,
        reverse=True,
    )
    return Statement(check.fault, (index,), size, tuple(loops), guard)


def _refusal(algebra: Algebra, check: Check) -> Refusal | None:
    """For a bare index that is sure to take all of its values."""
    index, size = check.index, check.size
    is_plain = index.op == "index" and check.reached.is_uniform and all(map(is_box, check.loops))
    if check.fault.kind != "bare" or not is_plain:
        return None
    stop = index.args[1]
    outruns = algebra.less(size, stop)
    if outruns is algebra.true and check.reached is algebra.true:
        cause = f"{check.fault.name} always has more values than that axis; see 'shape' and 'dims'"
        raise CatalogueError(check.at, cause)
    runs = (algebra.less(*variable.args) for variable in check.loops)
    message = (f"{check.fault.name} has ", stop, " values, but that axis has the size ", size)
    return Refusal(algebra.all_of([outruns, check.reached, *runs]), message)


def overflow_refusal(algebra: Algebra, subscript: Node, text: str) -> Refusal | None:
    """Regular subscripts never wrap, and the kernels count on that."""
    make = algebra.graph.make

    def reach(node: Node) -> Node:
        if node.op == "index":
            return make("maximum", *map(reach, node.args))
        if node.op in ("add", "subtract", "multiply"):
            return make(node.op.replace("subtract", "add"), *map(reach, node.args))
        if node.is_uniform:
            is_bounded = node is algebra.endless
            return algebra.one if is_bounded else make("abs", make("add", node, real))
        if node.op in ("read", "fold", "cast"):
            return algebra.one
        return make("add", *map(reach, (node.args[0], node.args[-1])))

    atoms = [atom for atoms in algebra.polynomial(subscript) for atom in atoms]
    numbers = algebra.polynomial(subscript).values()
    is_small = all(atom.op == "index" or atom in algebra.sizes for atom in atoms)
    if is_small and all(abs(n) < 2**16 for n in numbers):
        return None
    real = algebra.graph.literal(0.0)
    condition = make("greater", reach(subscript), algebra.graph.literal(2.0**62))
    return Refusal(condition, (f"the subscript {text} may exceed 2^62",))
