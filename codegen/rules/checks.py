"""An op's `require` conditions and `shape` rule, as C++ statements."""

import ast
from collections.abc import Sequence

from .. import cxx
from ..catalogue.model import LEADING, Op
from ..catalogue.source import Code
from .functions import RULE_FUNCTIONS
from .scope import Scope, dim_cxx
from .translator import Translator
from .values import BOOL, INT, INTS, Expression, list_of, read_attr


def condition_text(code: Code) -> str:
    return " ".join(code.text.split())


def dims_statements(op: Op) -> list[str]:
    """They come before any use of a size's name, and check the attributes' lengths too."""
    ranks = (
        f"{{{op.inputs.index(arg)}, {len(dims) - (LEADING in dims)}, "
        f"{cxx.boolean(LEADING in dims)}, {cxx.string(dims_text(dims))}}}"
        for arg, dims in op.dims.items()
    )
    shared = (dim for dim, axes in op.dim_axes.items() if len(axes) > 1 or isinstance(dim, int))
    checks = [f"rule::check_dims(call, {cxx.braces(ranks)});"] if op.dims else []
    checks += (f"{read_attr(attr, op.attrs).cxx};" for attr in op.attrs if attr.length)
    return checks + [f"{dim_cxx(op, dim)};" for dim in shared]


def dims_text(dims: Sequence[str | int]) -> str:
    return f"[{', '.join(map(str, dims))}]"


def require_statements(code: Code, scope: Scope) -> list[str]:
    """An outermost `all` becomes a loop, so that the error shows the item that failed."""
    translator = Translator(code, scope, RULE_FUNCTIONS)
    match code.expression:
        case ast.Call(func=ast.Name(id="all"), args=[ast.GeneratorExp() as each], keywords=[]):
            with translator.loops(each.generators) as lines:
                lines.extend(_check(translator, each.elt))
            return ["{", *lines, "}"]
    return _check(translator, code.expression)


def _check(translator: Translator, condition: ast.expr) -> list[str]:
    truth = translator.typed(condition, BOOL).cxx
    arguments = [cxx.string(condition_text(translator.code))]
    for label, value in _shown_values(translator, condition).items():
        arguments += [cxx.string(f"{', ' if len(arguments) > 1 else ''}{label} = "), value]
    return [f"if ({truth}.is_false()) {{", f"rule::violated({', '.join(arguments)});", "}"]


def _shown_values(translator: Translator, condition: ast.expr) -> dict[str, str]:
    """The arguments that the condition names, in a form that cannot fail to evaluate."""
    names = [node for node in ast.walk(translator.code.expression) if isinstance(node, ast.Name)]
    in_condition = {node.id for node in ast.walk(condition) if isinstance(node, ast.Name)}
    shown = {}
    for node in sorted(names, key=lambda name: (name.lineno, name.col_offset)):
        is_loop_variable = node.id in translator.scope.locals
        found = translator.scope.find(node.id)
        if found is not None and (node.id in in_condition or not is_loop_variable):
            word = f"rule::word_of({found.raw})"
            own = f"rule::shown({found.cxx})"
            shown[node.id] = f"({word}.empty() ? {own} : to_string({word}))" if found.raw else own
    return shown


def _is_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


class _NativeShape(Translator):
    """In the shape of a native op, None is a size that depends on the data."""

    def item(self, node: ast.expr) -> Expression:
        return Expression("Int(kUnknown)", INT) if _is_none(node) else super().item(node)


def has_open_size(op: Op) -> bool:
    nodes = (node for code in op.shapes.values() for node in ast.walk(code.expression))
    lists = (node for node in nodes if isinstance(node, ast.List | ast.Tuple))
    return op.body_kind == "native" and any(_is_none(item) for n in lists for item in n.elts)


def shape_statements(op: Op, scope: Scope) -> list[str]:
    lines = []
    translator = _NativeShape if op.body_kind == "native" else Translator
    for output in op.outputs:
        code = op.shapes[output.name]
        kind = list_of(INTS) if output.is_list else INTS
        shape = translator(code, scope, RULE_FUNCTIONS).typed(code.expression, kind)
        lines.append(f"rule::add_output(shapes, {shape.cxx});")
    return lines
