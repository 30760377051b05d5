"""
An op's shape rule as a Python function, for sizes that are symbols and cannot pass through C++.

It is the rule's own syntax, which has been typed by now and so holds nothing but the language. Its
functions come from the table `f`, and its variables have a prefix, so no name can reach Python's.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..catalogue.dtypes import DType
from ..catalogue.model import Attr, Catalogue, Op
from ..catalogue.source import Code
from ..rules.compositions import Composition


@dataclass(frozen=True)
class ShapeRule:
    name: str
    parameters: list[str]
    statements: list[str]


def shape_rule(op: Op, catalogue: Catalogue) -> ShapeRule:
    """It gives what a call in a composition would: one output, or a list of several."""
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
    if op.shapes:
        results = []
        for arg in op.outputs:
            code = op.shapes[arg.name]
            shape = ast.unparse(_Rewriter(op, catalogue, code, {}).rewrite(code.expression))
            results.append(f"f['{'tensors' if arg.is_list else 'tensor'}']({shape})")
    else:
        calls = Composition(op, catalogue).op_calls if op.body_kind == "compose" else {}
        rewriter = _Rewriter(op, catalogue, op.body, calls)
        lines += [ast.unparse(rewriter.rewrite(statement)) for statement in op.body.statements]
        results = [f"v_{arg.name}" for arg in op.outputs]
    lines.append(f"return {results[0]}" if len(results) == 1 else f"return [{', '.join(results)}]")
    return ShapeRule(op.name, [f"v_{name}" for name in op.parameters], lines)


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class _Rewriter:
    def __init__(
        self,
        op: Op,
        catalogue: Catalogue,
        code: Code,
        op_calls: Mapping[ast.AST, tuple[Op, dict[str, ast.expr]]],
    ) -> None:
        names = (node for node in code.nodes() if isinstance(node, ast.Name))
        self.variables = {
            *op.parameters,
            *op.dim_names,
            *(n.id for n in names if isinstance(n.ctx, ast.Store)),
        }
        self.catalogue = catalogue
        self.op_calls = op_calls

    def rewrite(self, node: Any) -> Any:
        """A copy, as the catalogue keeps the original."""
        match node:
            case list():
                return [self.rewrite(item) for item in node]
            case ast.AST() if node in self.op_calls:
                return self._op_call(*self.op_calls[node])
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                return ast.Call(_parsed(f"f[{name!r}]"), self.rewrite(args), self.rewrite(keywords))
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
        return ast.Call(_parsed(f"{home}op_{callee.name}"), arguments, [])


def _default(attr: Attr) -> ast.expr:
    return ast.Constant(attr.default.name if isinstance(attr.default, DType) else attr.default)
