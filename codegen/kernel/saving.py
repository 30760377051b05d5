"""Decides what a forward kernel saves, and rewrites its gradient to read that."""

from dataclasses import dataclass, replace

from ..catalogue.dtypes import FLOAT64
from ..catalogue.model import Catalogue, TensorArg, TypeSet, TypeVariable
from ..limits import MAX_TYPE_VARIABLES
from .assignments import compute_assignments
from .facts import Floats, has_safe_reciprocal, needed_only_if
from .functions import COSTLY
from .graph import Host, Level, Node, in_order
from .program import Program
from .typer import Typer

# float64 holds a value of any compute type. No catalogue can have a name with a space.
SAVED = TensorArg("saved values", TypeVariable("saved", TypeSet(dtypes=(FLOAT64,))), is_list=True)


@dataclass(frozen=True)
class Saving:
    forward: Program  # With its `saves`.
    backward: Program


def saving(forward: Program, backward: Program, catalogue: Catalogue) -> Saving | None:
    """None if nothing is worth saving. Both programs have one graph."""
    op, graph, floats = forward.op, forward.graph, Floats(catalogue)
    if any(op.gradients.values()) or len(backward.signature.types) + 2 > MAX_TYPE_VARIABLES:
        return None
    totals = {n for n in in_order(forward.results.values()) if n.is_total and n in floats}
    if any(node.is_pass and not node.is_total for node in in_order(forward.roots)):
        totals = set()
    output, from_output = _from_output(forward, backward, totals, catalogue)
    replaced = {node: graph.place("saved", value=node, level=Level.REDUCED) for node in totals}
    for node, (is_missing, *ways) in from_output.items():
        sides = graph.substituted(ways, replaced)
        replaced[node] = graph.make("where", is_missing, *sides)
    roots = graph.substituted(backward.roots, replaced)
    saves = tuple(node.value for node in in_order(roots) if node.op == "saved")
    added = [*([output] if output else []), *([SAVED] if saves else [])]
    if not added:
        return None
    plain, count = backward.signature, len(op.inputs)
    signature = replace(
        plain,
        inputs=(*plain.inputs[:count], *added, *plain.inputs[count:]),
        types=(*plain.types, *(arg.type for arg in added)),
    )
    leaves = {n.value for n in in_order(roots) if n.op == "input"} - backward.arguments.keys()
    return Saving(
        replace(forward, saves=saves),
        replace(
            backward,
            signature=signature,
            results=dict(zip(backward.results, roots, strict=True)),
            arguments={**backward.arguments, **dict.fromkeys(leaves, added[0])},
            saves=saves,
        ),
    )


def _from_output(
    forward: Program, backward: Program, totals: set[Node], catalogue: Catalogue
) -> tuple[TensorArg | None, dict[Node, tuple[Node, Node, Node]]]:
    """
    The output as an optional input, if that spares a math function and no more is loaded for it.
    Also the node that it gives, with whether the output is missing, and the ways to that node
    without the output and with it. Both round alike, so the gradient's bits do not tell them apart.
    """
    op, graph = forward.op, forward.graph
    if len(op.outputs) > 1 or op.outputs[0] in forward.reduced:
        return None, {}
    (output,) = op.outputs
    y = graph.input(TensorArg(output.name, output.type))
    result = _varying_side(forward.results[output])
    node, recovered = _inverse(forward, result, y)
    before = _work(backward.roots, totals)
    after = _work(backward.roots, totals | {node})
    is_better = after[0] < before[0] and after[1] < before[1]
    if not is_better or not _is_stored_exactly(forward, node, output, catalogue):
        return None, {}
    given = TypeVariable(f"dtype of {output.name}", TypeSet(frozenset(["float"])))
    is_missing = Host("bool", f"!call.input({len(op.inputs)}).defined()", f"{output.name} is None")
    (recomputed,) = graph.substituted([recovered], {y: result})
    found = {node: (graph.make("host", value=is_missing), recomputed, recovered)}
    return TensorArg(output.name, given, is_optional=True), found


def _varying_side(root: Node) -> Node:
    """Of choices for whole rows. Where one gives a constant, it masks the gradient too."""
    while root.op == "where" and root.args[0].level != Level.FULL:
        varying = [side for side in root.args[1:] if not side.is_uniform]
        if len(varying) != 1:
            break
        root = varying[0]
    return root


def _inverse(forward: Program, root: Node, y: Node) -> tuple[Node, Node]:
    """A node from which the output follows, and that node from the output. Nothing cancels."""
    graph = forward.graph
    if root.op == "divide" and has_safe_reciprocal(root.args[1]):
        return root.args[0], graph.make("multiply", y, root.args[1])
    for values, factor in (root.args, root.args[::-1]) if root.op == "multiply" else ():
        is_reciprocal = factor.op == "divide" and factor.args[0].op == "literal"
        if is_reciprocal and factor.args[0].value == 1 and has_safe_reciprocal(factor.args[1]):
            return values, graph.make("multiply", y, factor.args[1])
    return root, y


def _work(roots: list[Node], known: set[Node]) -> tuple[int, int]:
    """The math functions and the loads for each element, beyond the known nodes."""
    nodes = [n for n in in_order(roots, known.__contains__) if n.level == Level.FULL]
    nodes = [node for node in nodes if node not in known]
    return sum(n.op in COSTLY for n in nodes), sum(n.op == "input" for n in nodes)


def _is_stored_exactly(
    forward: Program, node: Node, output: TensorArg, catalogue: Catalogue
) -> bool:
    """But for a narrow dtype, which the runtime does not save. No choice may decide on the node."""
    if needed_only_if(forward.roots).get(node):
        return False
    typers = (Typer(types, lambda _: False) for types in compute_assignments(forward, catalogue))
    return catalogue.is_always_float(output.type) and all(
        typer.infer(node)
        == typer.infer(forward.results[output])
        == typer.dtype(output.type).compute
        for typer in typers
    )
