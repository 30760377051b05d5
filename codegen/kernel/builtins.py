"""The calls in a kernel that are not plain functions of their arguments' elements."""

import ast
from collections.abc import Callable

from ..catalogue.dtypes import INT64
from ..catalogue.model import TypeVariable
from ..diagnostics import unknown
from ..rules.types import type_variable_cxx
from .functions import REDUCTIONS, SCANS
from .graph import AS_BOOL, AS_INDEX, COUNT, Host, Level, Node
from .lineups import is_over
from .reader import Reader
from .typer import Typer, Weak

Builtin = Callable[[Reader, ast.Call], Node]

_FINFO = ("max", "min", "eps", "smallest_normal")


def _name(call: ast.Call) -> str:
    return ast.unparse(call.func)


def _type(parser: Reader, node: ast.expr) -> TypeVariable:
    name, dtypes = ast.unparse(node), parser.catalogue.dtypes
    if name in parser.types:
        parser.refuse_inlined(node)
        return parser.types[name]
    if name not in dtypes:
        known = [*parser.types, *dtypes]
        raise parser.code.error(node, unknown("type variable or dtype", name, known))
    return TypeVariable(name, formula=dtypes[name])


def _cast(parser: Reader, call: ast.Call) -> Node:
    value, dtype = parser.arguments(call, 2)
    return parser.make(call, "cast", parser.parse(value), value=_type(parser, dtype))


def type_fact(parser: Reader, variable: TypeVariable, fact: str) -> Host:
    dtype = type_variable_cxx(variable, parser.op)
    forms = {"is_float": f"{dtype}.is_float()", "highest": f"body::highest({dtype})"}
    return Host(
        "bool" if fact == "is_float" else "float",
        forms.get(fact, f"finfo({dtype}).{fact}"),
        f"__type_fact__({variable.name!r}, {fact!r})",
        f"{fact}({variable.name})" if fact in forms else f"finfo({variable.name}).{fact}",
    )


def finfo(parser: Reader, node: ast.expr, dtype: ast.expr, field: str) -> Node:
    if field not in _FINFO:
        raise parser.code.error(node, unknown("property", field, _FINFO))
    return parser.make(node, "host", value=type_fact(parser, _type(parser, dtype), field))


def _of_type(parser: Reader, call: ast.Call) -> Node:
    variable = _type(parser, parser.arguments(call, 1)[0])
    return parser.make(call, "host", value=type_fact(parser, variable, _name(call)))


def _along_over(parser: Reader, call: ast.Call, count: int = 1) -> list[Node]:
    hint = "; for two values, use maximum or minimum" if _name(call) in ("max", "min") else ""
    nodes = parser.arguments(call, count, hint)
    if parser.op.over is None:
        raise parser.code.error(call, f"{_name(call)}() needs the key 'over', to name its axes")
    return [parser.parse(node) for node in nodes]


def _reduction(parser: Reader, call: ast.Call) -> Node:
    return parser.make(call, _name(call), *_along_over(parser, call))


def _scan(parser: Reader, call: ast.Call) -> Node:
    return parser.graph.place(_name(call), *_along_over(parser, call))


def linear_scan(parser: Reader, call: ast.Call) -> Node:
    factor, start, term = _along_over(parser, call, 3)
    return parser.graph.place(_name(call), factor, term, value=start)


def _count(parser: Reader, call: ast.Call) -> Node:
    _along_over(parser, call, 0)
    return parser.make(call, "host", value=COUNT)


def _mean(parser: Reader, call: ast.Call) -> Node:
    total = parser.make(call, "sum", *_along_over(parser, call))
    return parser.make(call, "divide", total, parser.make(call, "host", value=COUNT))


def _quantifier(parser: Reader, call: ast.Call) -> Node:
    truth = parser.make(call, "cast", *_along_over(parser, call), value=AS_BOOL)
    return parser.make(call, "max" if _name(call) == "any" else "min", truth)


def _search(parser: Reader, call: ast.Call) -> Node:
    """The first position that holds the extreme. That is NaN if there is one."""
    extreme = _name(call).removeprefix("arg")
    formula = f"min(where(a == {extreme}(a) or isnan(a), coord(), {INT64.range[1]}))"
    values = _along_over(parser, call)[0]
    found = parser.formula(formula, {"a": values})
    parser.graph.searches[found] = (extreme, values)
    return found


def _axis(parser: Reader, node: ast.expr) -> Node:
    axis = parser.parse(node)
    if not axis.is_uniform or Typer({}, lambda _: False).infer(axis) != Weak.INT:
        raise parser.code.error(node, "an axis is an integer that follows from the attributes")
    return axis


def _index(parser: Reader, node: ast.expr) -> Node:
    index = parser.parse(node)
    is_one = index.op == "cast" and index.value.fixed == INT64
    return (
        index if is_one or index.is_position else parser.make(node, "cast", index, value=AS_INDEX)
    )


def _coord(parser: Reader, call: ast.Call) -> Node:
    parser.refuse_inlined(call)
    if call.args or call.keywords:
        return parser.graph.place("coord", value=_axis(parser, parser.arguments(call, 1)[0]))
    _along_over(parser, call, 0)
    return parser.graph.place("position", value=False)


def _at(parser: Reader, call: ast.Call) -> Node:
    parser.refuse_inlined(call)
    nodes = parser.arguments(call, 3)
    values, axis, index = parser.parse(nodes[0]), _axis(parser, nodes[1]), _index(parser, nodes[2])
    text = axis.value.python if axis.op == "host" else repr(axis.value)
    # One element from each row is a reduction of the row.
    picks = _name(call) == "at" and index.level != Level.FULL and is_over(parser.op, text)
    level = Level.REDUCED if picks else Level.FULL
    return parser.graph.place(_name(call), values, index, value=axis, level=level)


def _uniform(parser: Reader, call: ast.Call) -> Node:
    parser.refuse_inlined(call)
    bound = parser.bind(call, ["seed", "offset"], ["seed"])
    offset = _index(parser, bound["offset"]) if "offset" in bound else parser.graph.literal(0)
    position = parser.graph.place("position", value=True)
    return parser.make(call, "philox", position, _index(parser, bound["seed"]), offset)


def _expand_dims(parser: Reader, call: ast.Call) -> Node:
    """The program has lined the input up already."""
    parser.refuse_inlined(call)
    return parser.lined_up(call.args[0])


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(SCANS, _scan),
    **dict.fromkeys(("any", "all"), _quantifier),
    **dict.fromkeys(("argmax", "argmin"), _search),
    **dict.fromkeys(("at", "add_at"), _at),
    **dict.fromkeys(("is_float", "highest"), _of_type),
    "cast": _cast,
    "count": _count,
    "mean": _mean,
    "coord": _coord,
    "uniform": _uniform,
    "expand_dims": _expand_dims,
}
