"""The functions of `require` and `shape`, which `move` and `grad` can use too."""

import ast
from collections.abc import Collection, Mapping

from .translator import Function, Translator
from .values import BOOL, FLOAT, INT, INTS, SCALAR, Expression, Type, list_of

SHAPE = Type("a tensor or a shape", "Shape")
AXES = Type("axes", "std::optional<Ints>")


def argument(translator: Translator, node: ast.expr, kind: Type) -> str:
    if kind == SHAPE:
        return translator.shape(node).cxx
    if kind != AXES:
        return translator.typed(node, kind).cxx
    found = translator.any(node)
    if found.type.required() == INT:
        return f"rule::one_axis({found.cxx})"
    return translator.typed(node, INTS.or_none()).cxx


def bind_with_defaults(
    translator: Translator, call: ast.Call, parameters: Collection[str], defaults: Collection[str]
) -> dict[str, ast.expr]:
    return translator.bind(call, list(parameters), [p for p in parameters if p not in defaults])


def plain(name: str, result: Type, parameters: Mapping[str, Type], **defaults: str) -> Function:
    """A function that is one C++ call. Parameters with defaults come last."""

    def translate(translator: Translator, call: ast.Call) -> Expression:
        bound = bind_with_defaults(translator, call, parameters, defaults)
        arguments = (
            argument(translator, bound[key], kind) if key in bound else defaults[key]
            for key, kind in parameters.items()
        )
        return Expression(f"{name}({', '.join(arguments)})", result)

    return translate


def _only_argument(translator: Translator, call: ast.Call) -> ast.expr:
    return translator.bind(call, ["items"], ["items"])["items"]


def _positional(translator: Translator, call: ast.Call, most: int) -> list[ast.expr]:
    return list(translator.bind(call, [f"x{i}" for i in range(most)], ["x0"]).values())


def _len(translator: Translator, call: ast.Call) -> Expression:
    return Expression(
        f"rule::len({translator.sequence(_only_argument(translator, call))[0].cxx})", INT
    )


def _list(translator: Translator, call: ast.Call) -> Expression:
    return translator.sequence(_only_argument(translator, call))[0]


def _reversed(translator: Translator, call: ast.Call) -> Expression:
    items = _list(translator, call)
    return Expression(f"rule::slice<{items.type.cxx}>({items.cxx}, {{}}, {{}}, -1)", items.type)


def _range(translator: Translator, call: ast.Call) -> Expression:
    ends = [translator.typed(node, INT).cxx for node in _positional(translator, call, 3)]
    full = ["0", *ends, "1"] if len(ends) == 1 else [*ends, "1"][:3]
    return Expression(f"rule::range({', '.join(full)})", INTS)


def _abs(translator: Translator, call: ast.Call) -> Expression:
    node = _only_argument(translator, call)
    found = translator.value(node)
    if found.type == INT:
        return Expression(f"rule::abs({found.cxx})", INT)
    return Expression(f"magnitude({translator.convert(node, found, FLOAT).cxx})", FLOAT)


def _broadcast(translator: Translator, call: ast.Call) -> Expression:
    shapes = (translator.shape(node).cxx for node in _positional(translator, call, 64))
    return Expression(f"rule::broadcast({', '.join(shapes)})", INTS)


def _extreme(name: str) -> Function:
    def translate(translator: Translator, call: ast.Call) -> Expression:
        nodes = _positional(translator, call, 64)
        items = nodes[0] if len(nodes) == 1 else ast.copy_location(ast.List(nodes), call)
        return Expression(f"rule::{name}({translator.typed(items, INTS).cxx})", INT)

    return translate


def _quantifier(name: str) -> Function:
    def translate(translator: Translator, call: ast.Call) -> Expression:
        conditions = translator.typed(_only_argument(translator, call), list_of(BOOL))
        return Expression(f"rule::{name}({conditions.cxx})", BOOL)

    return translate


RULE_FUNCTIONS: dict[str, Function] = {
    "len": _len,
    "list": _list,
    "tuple": _list,
    "reversed": _reversed,
    "range": _range,
    "abs": _abs,
    "min": _extreme("minimum"),
    "max": _extreme("maximum"),
    "all": _quantifier("all"),
    "any": _quantifier("any"),
    "sum": plain("rule::sum", INT, {"items": INTS}),
    "prod": plain("rule::prod", INT, {"items": INTS}),
    "broadcast": _broadcast,
    "reduced": plain(
        "rule::reduced", INTS, {"x": SHAPE, "axis": AXES, "keepdims": BOOL}, keepdims="false"
    ),
    "inserted": plain("rule::inserted", INTS, {"x": SHAPE, "axis": INT, "size": INT}),
    "removed": plain("rule::removed", INTS, {"x": SHAPE, "axis": INT}),
    "replaced": plain("rule::replaced", INTS, {"x": SHAPE, "axis": INT, "size": INT}),
    "steps": plain("rule::steps", INT, {"start": SCALAR, "stop": SCALAR, "step": SCALAR}),
    "scaled": plain("rule::scaled", INT, {"size": INT, "factor": FLOAT}),
    "normalize_axis": plain("rule::normalize_axis", INT, {"axis": INT, "ndim": INT}),
}
