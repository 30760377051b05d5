"""Orders the work of a row region in steps."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from ..catalogue.model import Catalogue, TensorArg
from .facts import SLOW, all_of, chained_math, needed_only_if, scalar_inputs
from .functions import ESCAPING
from .graph import Level, Node
from .regions import Region, RowPlan, Step, Write
from .simplify import lies_in_row


def planned(region: Region, catalogue: Catalogue) -> Region:
    region = _with_picks(region)
    inner = [node for node in region.nodes if not region.is_leaf(node)]
    per_row = _per_row(region, catalogue)
    ready: defaultdict[Node, int] = defaultdict(int)  # The first step in which each is known.
    for node in inner:
        ready[node] = max(ready[arg] for arg in node.args) + node.is_total
    totals = [node for node in inner if node.is_total]
    count = max((ready[total] for total in totals), default=0) + 1
    stored = [write.node for write in region.writes if not is_per_row(region, write)]
    # Nothing is loaded after the stores, so an output may overwrite an input.
    stores = max([count - 2, *(ready[node] for node in stored)]) if stored else -1
    needs = needed_only_if(region.roots)
    steps = []
    for step in range(count):
        own = tuple(total for total in totals if ready[total] == step + 1)
        shared = frozenset.intersection(*(needs[t] for t in own)) if own else frozenset()
        steps.append(Step(own, None if step == stores else all_of(region.program.graph, shared)))
    loops = [[arg for total in step.totals for arg in total.args] for step in steps]
    loops[stores] += stored
    kept, users = _kept(region, loops, per_row)
    return replace(region, rows=RowPlan(tuple(steps), stores, per_row, kept, users))


def is_per_row(region: Region, write: Write) -> bool:
    if isinstance(write.target, TensorArg):
        return write.target in region.program.reduced
    return write.node.level != Level.FULL


def needs_pass(node: Node) -> bool:
    """Whether it may use the CPU's way round a scalar loop: see the runtime's math/pass.h."""
    return node.op == "philox" or node.op in ESCAPING


def _with_picks(region: Region) -> Region:
    """One element from each row is the total of a row in which only that one counts."""
    graph = region.program.graph

    def as_total(node: Node) -> Node:
        if not node.is_pick:
            return node
        values, index = node.args
        is_it = graph.make("equal", graph.place("coord", value=node.value), index)
        total = graph.place("pick", values, is_it, level=Level.REDUCED)
        return graph.make("where", lies_in_row(graph, index), total, graph.literal(False))

    new = graph.rewritten(region.roots, as_total, region.is_leaf)
    writes = tuple(replace(write, node=new[write.node]) for write in region.writes)
    return replace(region, writes=writes, checks=tuple((new[a], new[b]) for a, b in region.checks))


def _per_row(region: Region, catalogue: Catalogue) -> frozenset[Node]:
    scalars = scalar_inputs(region.program.op, catalogue)
    found: set[Node] = set()
    for node in region.nodes:
        source = node.args[0] if node.op == "cast" else node
        if region.is_operand(node):
            is_constant = source.op == "input" and source.value in scalars
        else:
            is_constant = found.issuperset(node.args)
        if node.level != Level.FULL or is_constant:
            found.add(node)
    return frozenset(found)


def _kept(
    region: Region, loops: list[list[Node]], per_row: Collection[Node]
) -> tuple[frozenset[Node], dict[Node, frozenset[int]]]:
    """
    A slow value that two loops need is computed once. So is a choice that has one on a side. Each
    function of a chain is kept too, which gives it a loop of its own.
    """
    varying = [node for node in region.nodes if node not in per_row]
    slow: set[Node] = set()
    reaches_slow: set[Node] = set()
    for node in (node for node in varying if not region.is_leaf(node)):
        is_choice = node.op == "where" and node.args[0].is_uniform
        if node.op in SLOW or (is_choice and not reaches_slow.isdisjoint(node.args)):
            slow.add(node)
        if node in slow or not reaches_slow.isdisjoint(node.args):
            reaches_slow.add(node)
    users: defaultdict[Node, frozenset[int]] = defaultdict(frozenset)
    computed_in: defaultdict[Node, set[object]] = defaultdict(set)
    for step, roots in enumerate(loops):
        for root in roots:
            users[root] |= {step}
            computed_in[root].add(step)
    kept = chained_math([node for node in varying if not region.is_leaf(node)])
    for node in reversed(varying):
        if region.is_leaf(node):
            continue
        if needs_pass(node) or (node in slow and len(computed_in[node]) > 1):
            kept.add(node)
        for arg in node.args:
            users[arg] |= users[node]
            computed_in[arg] |= {node} if node in kept else computed_in[node]
    return frozenset(kept), {node: users[node] for node in varying}
