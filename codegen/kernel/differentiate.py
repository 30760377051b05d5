"""Reverse-mode differentiation of a kernel's graph."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..catalogue.model import Catalogue, Op, TensorArg, TypeVariable
from .builtins import type_fact
from .facts import Floats
from .functions import FOR_HIGHER_ORDERS, FUNCTIONS, LINEAR_SCANS, MIXERS, REDUCTIONS
from .graph import Graph, Level, Node, in_order
from .parser import Parser
from .row_sums import RowSums

_LONGEST_CHAIN = 8


@dataclass(frozen=True)
class Term:
    """
    A contribution to a gradient, which counts only where `mask` holds. The mask travels down to
    the input and is applied last, so an untaken branch's NaN is dropped, not multiplied by zero.
    """

    value: Node
    mask: Node | None = None


def reach(parser: Parser, node: Node, mask: Node) -> Node:
    """The elements of a pass's first argument that go into the results where `mask` holds."""
    if mask.is_uniform and node.level == Level.FULL:
        return mask
    names = {"m": mask, "b": node.args[-1], "axis": node.value or node}
    if node.is_reduction or node.op in LINEAR_SCANS:
        return parser.formula("any(m)", names) if mask.level == Level.FULL else mask
    if node.level == Level.REDUCED:
        return parser.formula(
            "any(m) and coord(axis) == b" if mask.level == Level.FULL else "m and coord(axis) == b",
            names,
        )
    return parser.formula(MIXERS[node.op].reach, names)


class Differentiator:
    def __init__(self, graph: Graph, op: Op, catalogue: Catalogue, *, again: bool) -> None:
        """With `again`, the result is to be differentiated in turn."""
        self.overrides = FOR_HIGHER_ORDERS if again else {}
        self.again = again
        self.sums: RowSums | None = None
        self.graph = graph
        self.parser = Parser(graph, op, catalogue, op.body, {})
        self.catalogue = catalogue

    def gradients(
        self, seeds: Sequence[tuple[TensorArg, Node, Node]], inputs: Sequence[TensorArg]
    ) -> list[Node]:
        """Each seed is an output, its value, and the gradient that arrives at it."""
        order = in_order(value for _, value, _ in seeds)
        sources = [self.graph.input(arg) for arg in inputs]
        sums = RowSums(self.graph, set(order), Floats(self.catalogue))
        # An empty row's sum is 0, whatever factors its terms would have. Only an input with one
        # value for each row could show that.
        if not self.again and all(node.level == Level.FULL for node in sources):
            self.sums = sums
        arriving = [(y, t) for arg, y, g in seeds for t in self._if_float(arg.type, Term(g))]
        terms = self.propagated(arriving, sources)
        found = [
            self._total([self._given(t, arg) for t in terms[self.graph.input(arg)]])
            for arg in inputs
        ]
        new = self.graph.rewritten(
            found, (lambda node: node) if self.again else sums.with_reciprocal
        )
        return [new[node] for node in found]

    def propagated(
        self, seeds: Sequence[tuple[Node, Term]], sources: Sequence[Node]
    ) -> Mapping[Node, list[Term]]:
        """The terms of each node's gradient, as far as it lies between a source and a seed."""
        terms: defaultdict[Node, list[Term]] = defaultdict(list)
        for value, term in seeds:
            terms[value].append(term)
        order, varies = in_order(value for value, _ in seeds), set(sources)
        for node in order:
            if not varies.isdisjoint(node.args):
                varies.add(node)
        for node in reversed(order):
            if node.args and node in varies and terms[node]:
                self.graph.at = node.at
                for arg, term in self._pass_down(node, self._merge(terms[node]), varies):
                    terms[arg].append(self._to_level(term, node, arg))
        return terms

    def _given(self, term: Term, arg: TensorArg) -> Term:
        """An input that is None has no gradient, so its own needs no mask for that."""
        mask = term.mask
        is_negated = mask is not None and mask.op == "logical_not"
        test = mask.args[0] if mask is not None and is_negated else mask
        wanted = f"{arg.name} is {'' if is_negated else 'not '}None"
        is_spare = test is not None and test.op == "host" and test.value.python == wanted
        return Term(term.value) if is_spare and not self.again else term

    def _pass_down(self, node: Node, term: Term, varies: set[Node]) -> Iterator[tuple[Node, Term]]:
        if node.op == "where":
            condition, yes, no = node.args
            yield yes, self._masked(term, condition)
            yield no, self._masked(term, self.graph.make("logical_not", condition))
        elif node.op == "cast":
            yield from ((node.args[0], passed) for passed in self._if_float(node.value, term))
        elif node.op in MIXERS:
            yield from [(node.args[0], self._mixed(node, term))] if node.args[0] in varies else []
        else:
            formulas = self.overrides.get(node.op) or (
                (REDUCTIONS[node.op],) if node.is_reduction else FUNCTIONS[node.op].derivatives
            )
            names = {"g": term.value, "y": node} | dict(zip("abc", node.args, strict=False))
            for arg, formula in zip(node.args, formulas, strict=True):
                if formula is not None and arg in varies:
                    yield arg, Term(self.parser.formula(formula, names), term.mask)

    def _mixed(self, node: Node, term: Term) -> Term:
        """The mask is applied before the elements mix, and a new one says where they went."""
        mask = term.mask or self.graph.literal(True)
        if node.level == Level.REDUCED:
            return Term(term.value, reach(self.parser, node, mask))
        names = {"g": term.value, "y": node, "m": mask, "axis": node.value or node}
        formula = MIXERS[node.op].derivative
        value = self.parser.formula(formula, names | dict(zip("ab", node.args, strict=False)))
        needs_mask = term.mask is not None and node.args[0].op != "input"
        return Term(value, reach(self.parser, node, mask) if needs_mask else None)

    def _if_float(self, variable: TypeVariable, term: Term) -> list[Term]:
        """No gradient passes through a value that is not a float."""
        if self.catalogue.is_always_float(variable):
            return [term]
        if not any(dtype.is_float for dtype in self.catalogue.dtypes_of(variable)):
            return []
        flag = self.graph.make("host", value=type_fact(self.parser, variable, "is_float"))
        return [self._masked(term, flag)]

    def _to_level(self, term: Term, user: Node, arg: Node) -> Term:
        """A reduced value that every element uses gets the sum of their contributions."""
        if arg.level != Level.REDUCED or not (user.level == Level.FULL or user.is_pass):
            return term
        mask = term.mask
        if self.sums and (mask is None or mask.level != Level.FULL):
            return Term(self.sums.sum(term.value), mask)
        if mask is not None and mask.level == Level.FULL:
            mask = self.parser.formula("any(a)", {"a": mask})
        return Term(self.graph.make("sum", self._total([term])), mask)

    def _masked(self, term: Term, mask: Node) -> Term:
        if term.mask is None or term.mask is mask:
            return Term(term.value, mask)
        return Term(term.value, self.graph.make("logical_and", term.mask, mask))

    def _merge(self, terms: Sequence[Term]) -> Term:
        masks = list(dict.fromkeys(term.mask for term in terms))
        if len(masks) == 1:
            return Term(self._join("add", [term.value for term in terms]), masks[0])
        real = [mask for mask in masks if mask is not None]
        return Term(self._total(terms), self._either(real) if real == masks else None)

    def _either(self, masks: Sequence[Node]) -> Node:
        return self._join("logical_or", masks)

    def _total(self, terms: Sequence[Term]) -> Node:
        zero = self.graph.literal(0.0)
        values = [
            t.value if t.mask is None else self.graph.make("where", t.mask, t.value, zero)
            for t in terms
        ]
        return self._join("add", values) if values else zero

    def _join(self, op: str, nodes: Sequence[Node]) -> Node:
        if len(nodes) > _LONGEST_CHAIN:  # Else a wide kernel would have a deep derivative.
            half = len(nodes) // 2
            nodes = [self._join(op, nodes[:half]), self._join(op, nodes[half:])]
        return functools.reduce(lambda a, b: self.graph.make(op, a, b), nodes)
