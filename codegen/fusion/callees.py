"""What an op's entry says about how a call of it can become part of a kernel."""

import ast
import functools

from ..catalogue.model import Attr, Catalogue, Op
from ..kernel.graph import COUNT, in_order
from ..kernel.lineups import is_over, new_axes
from ..kernel.program import Program, forward_program
from ..kernel.subscripts import has_subscripts

Roles = tuple[str, ...]  # The names of some of an op's parameters.


@functools.lru_cache(256)
def spliceable(op: Op, catalogue: Catalogue) -> Program | None:
    """
    Its program, if that means the same among other elements than its own. So it must not use its
    inputs' shapes, or positions beyond its rows, and its gradient must be derived.
    """
    is_derived = op.declares_gradient and not any(op.gradients.values())
    if op.body_kind != "kernel" or len(op.outputs) > 1 or not op.inputs or not is_derived:
        return None
    if op.dims or op.has_sized_attrs or has_subscripts(op):
        return None
    if not all(is_over(op, ast.unparse(axis)) for axis in new_axes(op).values()):
        return None
    inputs = {arg.name for arg in op.inputs}
    for node in op.body.nodes():
        measured = node.value if isinstance(node, ast.Attribute | ast.Subscript) else None
        if isinstance(measured, ast.Name) and measured.id in inputs:
            return None
    program = forward_program(op, catalogue.home_of(op))
    for part in in_order(program.roots):
        is_position = part.op == "coord" or (part.op == "position" and part.value)
        if is_position or (part.is_pass and not part.is_total):
            return None
        if part.op == "host" and part.value != COUNT and _measures(part.value.python, inputs):
            return None
    return program


def _measures(text: str, inputs: set[str]) -> bool:
    """Whether a rule expression uses an input in any way but to ask whether it is None."""
    expression = ast.parse(text, mode="eval").body
    names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
    is_test = isinstance(expression, ast.Compare) and isinstance(
        expression.ops[0], ast.Is | ast.IsNot
    )
    return not is_test and not names.isdisjoint(inputs)


def _only_primitive(op: Op, name: str) -> Roles | None:
    """The names that it passes to the primitive, if its whole body is that one call."""
    if op.body_kind != "move" or op.updates or op.dims or len(op.body.statements) != 1:
        return None
    match op.body.statements[0]:
        case ast.Assign(value=ast.Call(func=ast.Name(id=called), args=args, keywords=[])):
            if called == name and all(isinstance(arg, ast.Name) for arg in args):
                return tuple(map(ast.unparse, args))
    return None


def as_gather(op: Op) -> Roles | None:
    """Its table, its axis and its index."""
    is_plain = not op.require and not op.shapes and op.gradients and not any(op.gradients.values())
    return _only_primitive(op, "gather") if is_plain else None


def as_expand_dims(op: Op) -> Roles | None:
    """Its tensor and its axis."""
    return _only_primitive(op, "expand_dims") if op.gradients else None


def as_squeeze(op: Op) -> Roles | None:
    """Its tensor and its axes."""
    roles = _only_primitive(op, "reshape")
    if roles is None or not op.shapes or roles[1] != op.outputs[0].name or not op.gradients:
        return None
    match op.shapes[roles[1]].expression:
        case ast.Call(
            func=ast.Name(id="reduced" | "removed"),
            args=[ast.Name(id=x), ast.Name(id=axis)],
            keywords=[],
        ):
            return (x, axis) if x == roles[0] else None
    return None


def keeps_axes(op: Op, given: dict[str, ast.expr]) -> bool:
    """Whether a reduced output seems to have its axes at size 1. A call checks that."""
    match op.shapes[op.outputs[0].name].expression:
        case ast.Call(func=ast.Name(id="reduced"), args=[_, _, flag]):
            flag = given.get(flag.id, flag) if isinstance(flag, ast.Name) else flag
            return isinstance(flag, ast.Constant) and flag.value is True
        case ast.Call(func=ast.Name(id="replaced")):
            return True
    return False


def over_name(op: Op) -> str | None:
    return op.over.name if isinstance(op.over, Attr) else None
