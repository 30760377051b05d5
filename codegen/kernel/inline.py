"""The call of an element-wise op within a kernel, which takes that op's body in."""

import ast

from ..catalogue.model import Attr, Op
from ..diagnostics import CatalogueError
from ..limits import MAX_CALL_DEPTH
from .graph import Node
from .reader import CallSite, Reader
from .subscripts import has_subscripts


def call_site(parser: Reader, call: ast.Call, callee: Op) -> tuple[CallSite, dict[str, Node]]:
    """With the names that the callee's body sees."""
    callers = [parser.op, *(parser.site.callers() if parser.site else [])]
    if callee in callers:
        raise parser.code.error(call, f"{callee.name} calls itself")
    if len(callers) > MAX_CALL_DEPTH:
        cause = f"its calls of ops are nested more than {MAX_CALL_DEPTH} deep"
        raise CatalogueError(callers[-1].body.at, cause)
    is_map = callee.body_kind == "kernel" and callee.over is None and callee.inputs
    if not is_map or has_subscripts(callee) or len(callee.outputs) != 1:
        raise parser.code.error(call, f"{callee.name} is not an element-wise op with one output")
    bound = parser.bind(call, callee.call_order, callee.needed)
    words = {
        a.name: _word(parser, call, a, bound.pop(a.name, None))
        for a in callee.attrs
        if a.type == "word"
    }
    numbers = [attr for attr in callee.attrs if isinstance(attr.default, int | float)]
    names = {attr.name: parser.graph.literal(attr.default) for attr in numbers}
    names |= {arg.name: parser.graph.literal(0) for arg in callee.inputs if arg.is_optional}
    given = {name: node for name, node in bound.items() if ast.unparse(node) != "None"}
    names |= {name: parser.parse(node) for name, node in given.items()}
    return CallSite(parser, call, words, set(given)), names


def _word(parser: Reader, call: ast.Call, attr: Attr, given: ast.expr | None) -> ast.expr:
    """What the callee's word attribute stands for: a word, or such an attribute of the caller."""
    own = {other.name: other.words for other in parser.op.attrs}
    given = given or ast.Constant(attr.default)
    words = (given.value,) if isinstance(given, ast.Constant) else own.get(ast.unparse(given))
    if not words or not set(words) <= set(attr.words):
        raise parser.code.error(call, f"{attr.name} must be one of {', '.join(attr.words)}")
    return given
