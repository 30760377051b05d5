"""Rewrites a forward kernel to one with the same values, and less work in it and its gradient."""

import functools
from collections import Counter
from dataclasses import replace

from ..catalogue.model import Catalogue
from .assignments import compute_assignments
from .facts import Floats
from .graph import COUNT, Graph, Level, Node, in_order
from .program import Program
from .typer import Typer

_NEUTRAL = {"multiply": 1.0, "add": -0.0}


def simplified(program: Program, catalogue: Catalogue) -> Program:
    rules = _Rules(program, catalogue)
    new = program.graph.rewritten(program.roots, rules.apply)
    uses = Counter(
        arg for node in in_order(new[root] for root in program.roots) for arg in node.args
    )

    def stored(root: Node, variable: object) -> Node:
        """The store rounds anyway."""
        is_spare = root.op == "cast" and root.value is variable and not uses[root]
        if is_spare and root in rules.floats and root.args[0] in rules.floats:
            return root.args[0] if root.args[0].op != "input" else root
        return root

    results = {arg: stored(new[root], arg.type) for arg, root in program.results.items()}
    checks = tuple((new[index], new[is_used]) for index, is_used in program.checks)
    return replace(program, results=results, checks=checks)


def lies_in_row(graph: Graph, index: Node) -> Node:
    is_below = graph.make("less", index, graph.make("host", value=COUNT))
    return graph.make("logical_and", graph.make("greater_equal", index, graph.literal(0)), is_below)


class _Rules:
    def __init__(self, program: Program, catalogue: Catalogue) -> None:
        self.program = program
        self.catalogue = catalogue
        self.graph = program.graph
        self.floats = Floats(catalogue)

    def apply(self, node: Node) -> Node:
        if node.op == "cast":
            return node.args[0] if self._changes_nothing(node) else node
        if node.op == "where" and node.args[0].is_uniform:
            return self._with_neutral_operand(node)
        return self._picked_early(node) if node.is_pick else node

    @functools.cached_property
    def _typers(self) -> list[Typer]:
        assignments = compute_assignments(self.program, self.catalogue)
        return [Typer(assignment, lambda _: False) for assignment in assignments]

    def _changes_nothing(self, cast: Node) -> bool:
        (value,) = cast.args
        if (
            value.op == "input"
            or value not in self.floats
            or self.catalogue.may_be_narrow(cast.value)
        ):
            return False
        return all(typer.infer(value) == typer.infer(cast) for typer in self._typers)

    def _with_neutral_operand(self, choice: Node) -> Node:
        """`a if c else a * b` is `a * (1 if c else b)`, whose gradient needs no masks."""
        condition, *sides = choice.args
        for place, (plain, changed) in enumerate((sides, sides[::-1])):
            if changed.op not in _NEUTRAL or plain not in changed.args or plain not in self.floats:
                continue
            other = changed.args[changed.args[0] is plain]
            if other in self.floats:
                options = [self.graph.literal(_NEUTRAL[changed.op]), other]
                operand = self.graph.make("where", condition, *options[:: -1 if place else 1])
                return self.graph.make(changed.op, plain, operand)
        return choice

    def _picked_early(self, pick: Node) -> Node:
        """One element of a value that waits for reductions follows from those of the inputs."""
        values, index = pick.args
        nodes = in_order([values], _is_source)
        if values not in self.floats or all(n.level == Level.FULL or n.is_uniform for n in nodes):
            return pick
        picked: dict[Node, Node] = {}
        for node in nodes:
            if node.level != Level.FULL:
                picked[node] = node
            elif _is_source(node):
                picked[node] = self.graph.with_args(pick, (node, index))
            else:
                picked[node] = self.graph.with_args(node, tuple(picked[arg] for arg in node.args))
        inside = lies_in_row(self.graph, index)
        return self.graph.make("where", inside, picked[values], self.graph.literal(0.0))


def _is_source(node: Node) -> bool:
    is_loaded = node.op == "cast" and node.args[0].op == "input"
    return node.level != Level.FULL or node.is_pass or is_loaded or not node.args
