"""A `move` body, as the statements that build its tree of primitives."""

import ast
from collections.abc import Mapping

from ..catalogue.model import Op, TensorArg
from ..diagnostics import CatalogueError
from .functions import AXES, RULE_FUNCTIONS, SHAPE, argument, bind_with_defaults, plain
from .scope import Scope
from .translator import Function, Translator
from .values import BOOL, INDICES, INT, INTS, MOVED, SCALAR, SPEC, WORD, Expression, Type, list_of


def _of_one(name: str, parameters: Mapping[str, Type], **defaults: str) -> Function:
    """A primitive of one tensor `x`, which may hold indices, and then so does its result."""

    def translate(translator: Translator, call: ast.Call) -> Expression:
        bound = bind_with_defaults(translator, call, ["x", *parameters], defaults)
        x = translator.value(bound["x"])
        x = x if x.type == INDICES else translator.convert(bound["x"], x, MOVED)
        others = (
            argument(translator, bound[key], kind) if key in bound else defaults[key]
            for key, kind in parameters.items()
        )
        # The scope drops the fill value from the op's transpose, but indices keep theirs.
        owner = "scope." if "fill" in parameters and x.type == MOVED else "moves::"
        return Expression(f"{owner}{name}({', '.join([x.cxx, *others])})", x.type)

    return translate


def _indexed(name: str, more: Mapping[str, Type], **defaults: str) -> Function:
    parameters = {"x": MOVED, "axis": INT, "index": INDICES, **more}
    return plain(f"moves::{name}", MOVED, parameters, **defaults)


_VIEWS: dict[str, Function] = {
    "reshape": _of_one("reshape", {"shape": SHAPE}),
    "permute": _of_one("permute", {"axes": INTS}),
    "expand_dims": _of_one("expand_dims", {"axis": INT}),
    "broadcast_to": _of_one("broadcast_to", {"shape": SHAPE}),
    "slice": _of_one(
        "slice",
        {"axis": INT, "start": INT.or_none(), "stop": INT.or_none(), "step": INT},
        start="std::nullopt",
        stop="std::nullopt",
        step="1",
    ),
    "flip": _of_one("flip", {"axis": AXES}, axis="std::nullopt"),
    "unfold": _of_one("unfold", {"axis": INT, "size": INT, "step": INT}, step="1"),
}
_COPIES: dict[str, Function] = {
    "copy": _of_one("copy", {}),
    "window": _of_one(
        "window",
        {"start": INTS, "size": INTS, "outside": WORD, "fill": SCALAR},
        outside='"constant"',
        fill="0",
    ),
    "join": plain("moves::join", MOVED, {"xs": list_of(MOVED), "axis": INT}),
    "gather": _indexed("gather", {}),
    "scatter": _indexed(
        "scatter",
        {"values": MOVED, "combine": WORD, "corner": BOOL},
        combine='"replace"',
        corner="false",
    ),
}
MOVE_FUNCTIONS = _VIEWS | _COPIES


def returns_views(op: Op) -> bool:
    return op.body_kind == "move" and not op.updates and not op.body.calls(*_COPIES)


def has_constant_terms(op: Op) -> bool:
    return bool(op.body.calls("window"))


def _named_whole(op: Op) -> set[TensorArg]:
    nodes = op.body.nodes()
    measured = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    named = {node.id for node in nodes if isinstance(node, ast.Name) and node not in measured}
    return {arg for arg in op.inputs if arg.name in named}


def index_inputs(op: Op) -> set[TensorArg]:
    others = {arg for arg in _named_whole(op) if arg.type is not op.outputs[0].type}
    return others if op.body.calls("gather", "scatter") else set()


def only_measured(op: Op) -> set[TensorArg]:
    """The inputs whose elements the body does not read."""
    moved = {arg for arg in _named_whole(op) if arg.type is op.outputs[0].type}
    return set(op.inputs) - moved - index_inputs(op)


def _move_scope(op: Op) -> Scope:
    def one_or_list(arg: TensorArg, kind: Type, single: str, several: str) -> Expression:
        return Expression(several, list_of(kind)) if arg.is_list else Expression(single, kind)

    scope = Scope(op)
    for i, arg in enumerate(op.inputs):
        if arg.type is op.outputs[0].type or arg in index_inputs(op):
            kind = INDICES if arg in index_inputs(op) else MOVED
            found = one_or_list(arg, kind, f"scope.input({i})", f"scope.inputs({i})")
        else:
            found = one_or_list(arg, SPEC, f"call.input({i})", f"call.inputs[{i}]")
        scope.arguments[arg.name] = found
    for k, arg in enumerate(op.outputs if op.shapes else ()):
        scope.arguments[arg.name] = one_or_list(
            arg, SPEC, f"scope.output({k})", f"scope.outputs({k})"
        )
    return scope


def move_statements(op: Op) -> list[str]:
    moved = op.outputs[0].type
    if any(a.type is not moved for a in op.outputs) or all(a.type is not moved for a in op.inputs):
        raise CatalogueError(op.body.at, "a move's inputs and outputs must share one type variable")
    scope = _move_scope(op)
    translator = Translator(op.body, scope, RULE_FUNCTIONS | MOVE_FUNCTIONS)
    lines, results = translator.assign(
        {arg.name: list_of(MOVED) if arg.is_list else MOVED for arg in op.outputs}
    )
    return scope.declarations() + lines + [f"scope.add_result({r.cxx});" for r in results]


def only_reshapes(op: Op) -> bool:
    """Whether its one output has the elements of its first input, in their order."""
    if (
        not returns_views(op)
        or len(op.outputs) > 1
        or op.outputs[0].is_list
        or op.inputs[0].is_list
    ):
        return False
    calls = op.body.calls(*MOVE_FUNCTIONS)
    is_alone = all(arg.type is not op.outputs[0].type for arg in op.inputs[1:])
    return is_alone and all(ast.unparse(call.func) in ("reshape", "expand_dims") for call in calls)


def scattered_in_place(op: Op) -> list[TensorArg]:
    """The output, if it is the input that it updates with some values scattered into it."""
    names = [node.id for node in op.body.nodes() if isinstance(node, ast.Name)]
    match op.body.statements[-1], list(op.updates.items()):
        case ast.Assign([ast.Name(result)], ast.Call(ast.Name("scatter"), [ast.Name(table), *_])), [
            (new, old)
        ] if (result, table) == (new.name, old.name) and names.count(table) == 1:
            return [new] if len(op.outputs) == 1 else []
    return []
