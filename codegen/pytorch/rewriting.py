"""
An entry's expressions as Python's.

They keep their syntax, which has been typed by now and so holds nothing but the language. Their
functions come from the table `f`, and their variables have a prefix, so no name can reach Python's.
"""

import ast
from collections.abc import Mapping
from typing import Any

from ..catalogue.dtypes import DType
from ..catalogue.model import Attr, Catalogue, Op
from ..catalogue.source import Code

OpCalls = Mapping[ast.AST, tuple[Op, dict[str, ast.expr]]]  # With their arguments.


def arguments(op: Op) -> str:
    return ", ".join(f"v_{name}" for name in op.parameters)


def opening(op: Op) -> list[str]:
    """Gives the parameters the forms that expressions expect, and names the sizes of `dims`."""
    lines = [f"v_{arg.name} = f['operand'](v_{arg.name})" for arg in op.inputs]
    for attr in (attr for attr in op.attrs if attr.type in ("ints", "axes", "floats")):
        value = f"f['listed'](v_{attr.name})"
        if attr.length:
            otherwise = f", v_{attr.otherwise.name}" if attr.otherwise else ""
            value = f"f['sized'](v_{attr.name}, {attr.length}{otherwise})"
        lines.append(f"v_{attr.name} = {value}")
    for name in op.dim_names:
        sizes = (
            f"v_{a.name}.shape[{k}] if v_{a.name} is not None else " for a, k in op.dim_axes[name]
        )
        lines.append(f"v_{name} = {''.join(sizes)}0")
    return lines


def returning(results: list[str]) -> str:
    """As a call in a composition has them: one output, or a list of several."""
    return f"return {results[0]}" if len(results) == 1 else f"return [{', '.join(results)}]"


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class Rewriter:
    """A call of an op becomes one of its shape rule, or with `traces` one of its axis rule."""

    def __init__(
        self,
        op: Op,
        catalogue: Catalogue,
        code: Code,
        op_calls: OpCalls | None = None,
        *,
        traces: bool = False,
    ) -> None:
        names = (node for node in code.nodes() if isinstance(node, ast.Name))
        self.variables = {
            *op.parameters,
            *op.dim_names,
            *(arg.name for arg in op.outputs if traces),
            *(n.id for n in names if isinstance(n.ctx, ast.Store)),
        }
        self.catalogue = catalogue
        self.op_calls = op_calls or {}
        self.traces = traces

    def text(self, node: ast.AST) -> str:
        return ast.unparse(self.rewrite(node))

    def rewrite(self, node: Any) -> Any:
        """A copy, as the catalogue keeps the original."""
        match node:
            case list():
                return [self.rewrite(item) for item in node]
            case ast.AST() if node in self.op_calls:
                return self._op_call(*self.op_calls[node])
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                return ast.Call(_parsed(f"f[{name!r}]"), self.rewrite(args), self.rewrite(keywords))
            case ast.Attribute(ast.Name("grad"), output):
                return ast.Name(f"grad_{output}")
            case ast.Name(id=name):
                return self._name(name)
            case ast.Tuple(elts=items):
                return ast.List(self.rewrite(items))
            case ast.GeneratorExp(elt=item, generators=loops):
                return ast.ListComp(self.rewrite(item), self.rewrite(loops))
            case ast.AST():
                fields = {name: self.rewrite(value) for name, value in ast.iter_fields(node)}
                return ast.copy_location(type(node)(**fields), node)
        return node

    def _name(self, name: str) -> ast.expr:
        if name in self.variables:
            return ast.Name(f"v_{name}")
        # A dtype goes by its name. A type variable's is not followed, and equals none of them.
        return _parsed(f"float({name!r})" if name in ("inf", "nan") else repr(name))

    def _op_call(self, callee: Op, bound: Mapping[str, ast.expr]) -> ast.expr:
        defaults = {attr.name: _default(attr) for attr in callee.attrs}
        arguments = [
            self.rewrite(bound[name]) if name in bound else defaults.get(name, ast.Constant(None))
            for name in callee.parameters
        ]
        home = "" if callee.namespace == self.catalogue.namespace else "built_in."
        if self.traces:
            return ast.Call(_parsed(f"{home}axes_{callee.name}"), [ast.Name("f"), *arguments], [])
        return ast.Call(_parsed(f"{home}shapes_{callee.name}"), arguments, [])


def _default(attr: Attr) -> ast.expr:
    return ast.Constant(attr.default.name if isinstance(attr.default, DType) else attr.default)
