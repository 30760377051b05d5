"""A kernel's graph as the text of a body, and its schedule in words."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..catalogue.model import TensorArg
from .functions import OPERATORS
from .graph import Node, in_order
from .regions import Kind, Region, RowPlan, Write

_SIGNS = {name: sign() for sign, name in OPERATORS.items()}


def body_text(results: Mapping[str, Node]) -> list[str]:
    """One assignment for each result, after one for each part that is used twice."""
    nodes = in_order(results.values())
    uses = Counter([*results.values(), *(arg for node in nodes for arg in node.args)])
    shown: dict[Node, ast.expr] = {}
    lines: list[str] = []
    for node in nodes:
        shown[node] = expression(node, [shown[arg] for arg in node.args])
        if node.args and uses[node] > 1:
            lines.append(f"t{len(lines)} = {ast.unparse(shown[node])}")
            shown[node] = ast.Name(f"t{len(lines) - 1}")
    return lines + [f"{name} = {ast.unparse(shown[node])}" for name, node in results.items()]


def expression(node: Node, args: list[ast.expr]) -> ast.expr:
    match _SIGNS.get(node.op):
        case ast.operator() as sign:
            return ast.BinOp(args[0], sign, args[1])
        case ast.unaryop() as sign:
            return ast.UnaryOp(sign, args[0])
        case ast.cmpop() as sign:
            return ast.Compare(args[0], [sign], args[1:])
    if node.op == "input":
        return ast.Name(node.value.name)
    if node.op == "saved":
        return ast.Call(ast.Name("saved"), [ast.Name(node.value.op)], [])
    if node.op == "literal":
        return ast.parse(repr(node.value), mode="eval").body
    if node.op == "host":
        return ast.parse(str(node.value.written or node.value.python), mode="eval").body
    if node.op == "cast":
        args = [*args, ast.Name(node.value.name)]
    elif isinstance(node.value, Node):  # An axis, or a start.
        args = [*args[:1], ast.Name(body_text({"": node.value})[-1][len(" = ") :]), *args[1:]]
    return ast.Call(ast.Name(node.op), args, [])


def schedule_text(regions: Sequence[Region]) -> Iterator[str]:
    """A line for each region, and one for each step of a row."""
    for region in regions:
        reads = ", ".join(dict.fromkeys(_label(region, node) for node in region.operands))
        writes = ", ".join(_target(region, write) for write in region.writes)
        kind = {Kind.MIX: region.writes[0].node.op, Kind.REDUCE: f"reduce by {region.combiner}"}
        note = ", if its input was broadcast" * region.sums_gradient
        name = kind.get(region.kind, region.kind)
        yield f"{name}: reads {reads or 'nothing'}; writes {writes}{note}"
        if region.rows:
            yield from _steps_text(region, region.rows)


def _steps_text(region: Region, plan: RowPlan) -> Iterator[str]:
    for index, step in enumerate(plan.steps):
        kept = (
            node for node in region.nodes if node in plan.kept and min(plan.users[node]) == index
        )
        parts = [f"keeps {_label(region, node)}" for node in kept]
        parts += [f"takes {', '.join(_label(region, t) for t in step.totals)}"] * bool(step.totals)
        parts += ["stores"] * (index == plan.stores)
        if parts:
            condition = ", if the attributes need it" if step.condition else ""
            yield f"  step {index}: {'; '.join(parts)}{condition}"


def _label(region: Region, node: Node) -> str:
    source = node.args[0] if node.op == "cast" and region.is_operand(node) else node
    if source.op == "input":
        return str(source.value.name).split("__")[0]
    if node.op == "saved":
        return f"saved {_label(region, node.value)}"
    return region.program.graph.names.get(node, node.op)


def _target(region: Region, write: Write) -> str:
    if isinstance(write.target, TensorArg):
        return re.sub(r"__\d+$", "", write.target.name)
    return f"{'scratch for' if write.target is None else 'saved'} {_label(region, write.node)}"
