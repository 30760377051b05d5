"""A `move` body, as the statements that build its plan."""

import ast

from ..catalogue.model import Op
from ..diagnostics import CatalogueError, unsupported
from .functions import RULE_FUNCTIONS, SHAPE, plain
from .scope import Scope
from .translator import Function, Translator
from .values import INT, INTS, PLAN, SCALAR, SPEC, WORD, Expression, list_of

_VIEWS: dict[str, Function] = {
    "reshape": plain("plan::reshape", PLAN, {"x": PLAN, "shape": SHAPE}),
    "permute": plain("plan::permute", PLAN, {"x": PLAN, "axes": INTS}),
    "expand_dims": plain("plan::expand_dims", PLAN, {"x": PLAN, "axis": INT}),
    "broadcast_to": plain("plan::broadcast_to", PLAN, {"x": PLAN, "shape": SHAPE}),
    "slice": plain(
        "plan::slice",
        PLAN,
        {"x": PLAN, "axis": INT, "start": INT.or_none(), "stop": INT.or_none(), "step": INT},
        start="std::nullopt",
        stop="std::nullopt",
        step="1",
    ),
}
_COPIES: dict[str, Function] = {
    "window": plain(
        "plan::window",
        PLAN,
        {"x": PLAN, "start": INTS, "size": INTS, "outside": WORD, "fill": SCALAR},
        outside='"constant"',
        fill="0",
    ),
    "join": plain("plan::join", PLAN, {"xs": list_of(PLAN), "axis": INT}),
}


def _not_yet(translator: Translator, call: ast.Call) -> Expression:
    raise unsupported(translator.code.locate(call), f"'{ast.unparse(call.func)}'")


_FUNCTIONS = (
    RULE_FUNCTIONS | _VIEWS | _COPIES | dict.fromkeys(("unfold", "gather", "scatter"), _not_yet)
)


def returns_views(op: Op) -> bool:
    nodes = (node for statement in op.body.statements for node in ast.walk(statement))
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    return op.body_kind == "move" and called.isdisjoint(_COPIES)


def move_statements(op: Op) -> list[str]:
    if len({arg.type for arg in op.inputs + op.outputs}) > 1:
        raise CatalogueError(op.body.at, "a move's inputs and outputs must share one type variable")
    scope = Scope(op)
    for accessor, args, kind in (
        ("input", op.inputs, PLAN),
        ("output", op.outputs if op.shapes else (), SPEC),
    ):
        for index, arg in enumerate(args):
            several = Expression(f"scope.{accessor}s({index})", list_of(kind))
            single = Expression(f"scope.{accessor}({index})", kind)
            scope.arguments[arg.name] = several if arg.is_list else single
    translator = Translator(op.body, scope, _FUNCTIONS)
    outputs = {arg.name: list_of(PLAN) if arg.is_list else PLAN for arg in op.outputs}
    lines = []
    for target, node in op.body.assignments():
        value = (
            translator.typed(node, outputs[target.id])
            if target.id in outputs
            else translator.item(node)
        )
        lines.append(scope.define(target.id, value))
    for name in outputs:
        if name not in scope.locals:
            raise CatalogueError(op.body.at, f"the body never assigns the output '{name}'")
        lines.append(f"scope.add_result({scope.locals[name].cxx});")
    return scope.declarations() + lines
