"""A kernel's graph, with its inputs and outputs."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass

from ..catalogue.model import Catalogue, Op, Signature, TensorArg
from ..diagnostics import CatalogueError
from ..rules.scope import Scope
from .graph import Graph, Level, Node, in_order
from .lineups import is_over, new_axes
from .parser import Parser


@dataclass(frozen=True, eq=False)
class Program:
    op: Op
    signature: Signature  # The op's own, or its backward op's.
    graph: Graph
    scope: Scope  # Declares what the graph's host values use.
    results: Mapping[TensorArg, Node]
    arguments: Mapping[
        TensorArg, TensorArg
    ]  # From each input node's value to the signature's input.
    reduced: frozenset[TensorArg]  # The signature's tensors that lack the reduced axes.
    saves: tuple[Node, ...] = ()  # The totals that the forward kernel saves for the backward one.
    # Indices that must lie within the row, each with the condition under which it is used.
    checks: tuple[tuple[Node, Node], ...] = ()

    @property
    def roots(self) -> list[Node]:
        return [*self.results.values(), *(node for pair in self.checks for node in pair)]

    @property
    def is_backward(self) -> bool:
        return self.signature is not self.op

    def reads(self) -> set[TensorArg]:
        nodes = in_order(self.roots)
        return {self.arguments[node.value] for node in nodes if node.op == "input"}


def forward_program(op: Op, catalogue: Catalogue) -> Program:
    if any(arg.is_list for arg in op.inputs + op.outputs):
        raise CatalogueError(op.body.at, "a kernel's inputs and outputs cannot be lists")
    graph, scope = Graph(op.body.at), Scope(op)
    per_row = {arg for arg, axis in new_axes(op).items() if is_over(op, ast.unparse(axis))}
    names = {
        arg.name: graph.input(arg, Level.REDUCED if arg in per_row else Level.FULL)
        for arg in op.inputs
    }
    values = Parser(graph, op, catalogue, op.body, names, scope).outputs()
    results = dict(zip(op.outputs, values, strict=True))
    reduces = op.over is not None
    reduced = frozenset(
        arg for arg, node in results.items() if reduces and node.level != Level.FULL
    )
    arguments = {arg: arg for arg in op.inputs}
    return Program(op, op, graph, scope, results, arguments, reduced | per_row)
