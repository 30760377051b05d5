"""A kernel's graph as the text of a body."""

import ast
from collections import Counter
from collections.abc import Mapping

from ..rules.op_calls import OPERATORS
from .graph import Node, in_order

_SIGNS = {name: sign() for sign, name in OPERATORS.items()}


def body_text(results: Mapping[str, Node]) -> list[str]:
    """One assignment for each result, after one for each part that is used twice."""
    nodes = in_order(results.values())
    uses = Counter([*results.values(), *(arg for node in nodes for arg in node.args)])
    shown: dict[Node, ast.expr] = {}
    lines: list[str] = []
    for node in nodes:
        shown[node] = _expression(node, [shown[arg] for arg in node.args])
        if node.args and uses[node] > 1:
            lines.append(f"t{len(lines)} = {ast.unparse(shown[node])}")
            shown[node] = ast.Name(f"t{len(lines) - 1}")
    return lines + [f"{name} = {ast.unparse(shown[node])}" for name, node in results.items()]


def _expression(node: Node, args: list[ast.expr]) -> ast.expr:
    match _SIGNS.get(node.op):
        case ast.operator() as sign:
            return ast.BinOp(args[0], sign, args[1])
        case ast.unaryop() as sign:
            return ast.UnaryOp(sign, args[0])
        case ast.cmpop() as sign:
            return ast.Compare(args[0], [sign], args[1:])
    if node.op == "input":
        return ast.Name(node.value.name)
    if node.op == "literal":
        return ast.parse(repr(node.value), mode="eval").body
    if node.op == "host":
        return ast.parse(str(node.value.written or node.value.python), mode="eval").body
    if node.op == "cast":
        args = [*args, ast.Name(node.value.name)]
    elif isinstance(node.value, Node):  # An axis, or a start.
        args = [*args[:1], ast.Name(body_text({"": node.value})[-1][len(" = ") :]), *args[1:]]
    return ast.Call(ast.Name(node.op), args, [])
