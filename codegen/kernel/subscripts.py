"""Tells a kernel's subscripts of tensors from those of its rule expressions, such as x.shape[0]."""

import ast
import functools
from collections.abc import Collection, Iterator

from ..catalogue.model import Op


def tensor_names(op: Op) -> set[str]:
    names = (node for node in op.body.nodes() if isinstance(node, ast.Subscript))
    targets = (node.value for node in names if isinstance(node.ctx, ast.Store))
    return {arg.name for arg in op.inputs + op.outputs} | set(map(ast.unparse, targets))


def kernel_nodes(root: ast.AST, tensors: Collection[str]) -> Iterator[ast.AST]:
    """As ast.walk, but not into an expression of the rules' language."""
    pending = [root]
    for node in pending:
        match node:
            case ast.Subscript(value=value) if ast.unparse(value) not in tensors:
                continue
            case ast.Attribute() | ast.Call(func=ast.Name(id="len")):
                continue
            case ast.Compare(ops=signs) if any(isinstance(s, ast.In | ast.NotIn) for s in signs):
                continue
        yield node
        pending += ast.iter_child_nodes(node)


@functools.lru_cache(1024)
def has_subscripts(op: Op) -> bool:
    if op.body_kind != "kernel":
        return False
    tensors = tensor_names(op)
    nodes = (node for root in op.body.statements for node in kernel_nodes(root, tensors))
    return any(isinstance(node, ast.Subscript | ast.GeneratorExp) for node in nodes)
