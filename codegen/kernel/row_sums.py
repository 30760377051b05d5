"""Cheaper forms of a derived gradient's sums and quotients. What an author wrote stays as it is."""

import functools
from collections.abc import Callable, Collection

from .facts import Floats, has_safe_reciprocal
from .graph import COUNT, Graph, Level, Node, in_order

Finish = Callable[[Node], Node]  # Applies the factors that were taken out of a sum.


class RowSums:
    def __init__(self, graph: Graph, written: Collection[Node], floats: Floats) -> None:
        self.graph = graph
        self.written = written
        self.floats = floats
        self.sum = functools.cache(self._sum)
        self._split = functools.cache(self._split_once)

    def _sum(self, terms: Node) -> Node:
        """What is constant along the row comes out, so that the sum need not wait for it."""
        if terms.level != Level.FULL:
            return self.graph.make("multiply", terms, self.graph.make("host", value=COUNT))
        core, finish = self._split(terms)
        if core.op == "add" and self._waits(core) and all(map(self.floats.__contains__, core.args)):
            return finish(self.graph.make("add", *map(self.sum, core.args)))
        return finish(self.graph.make("sum", core))

    def _waits(self, node: Node) -> bool:
        """For a sum of the gradient's own."""
        nodes = in_order([node], self.written.__contains__)
        return any(part.is_reduction and part not in self.written for part in nodes)

    def _split_once(self, node: Node) -> tuple[Node, Finish]:
        make = self.graph.make
        if node in self.written or node.op not in ("negative", "multiply", "divide"):
            return node, lambda total: total
        varying = [arg for arg in node.args if arg.level == Level.FULL]
        is_divisor = node.op == "divide" and node.args[1] in varying
        if is_divisor or not all(map(self.floats.__contains__, varying)):
            return node, lambda total: total
        if len(varying) == 2:
            (a, finish_a), (b, finish_b) = map(self._split, varying)
            return make("multiply", a, b), lambda total: finish_a(finish_b(total))
        core, finish = self._split(varying[0])
        factors = [arg for arg in node.args if arg.level != Level.FULL]
        return core, lambda total: make(node.op, finish(total), *factors)

    def with_reciprocal(self, node: Node) -> Node:
        """One division for the row, in place of one for each element."""
        if node.op != "divide" or node.level != Level.FULL or node in self.written:
            return node
        values, divisor = node.args
        if values not in self.floats or not has_safe_reciprocal(divisor):
            return node
        return self.graph.make(
            "multiply", values, self.graph.make("divide", self.graph.literal(1.0), divisor)
        )
