"""The attributes that an op stores in an output as they are, and that must therefore fit it."""

import ast
import functools
from collections.abc import Iterator

from ..catalogue.model import Attr, Catalogue, Op, TensorArg
from ..kernel.graph import Node
from ..kernel.program import forward_program
from ..kernel.subscripts import has_subscripts
from ..nests.program import nest_program

_FILL_POSITION = 4  # Among the arguments of `window`.


@functools.cache
def stored_attrs(op: Op, catalogue: Catalogue) -> list[tuple[Attr, TensorArg]]:
    numbers = {attr.name: attr for attr in op.attrs if attr.type in ("int", "scalar")}
    if not numbers or op.body_kind not in ("kernel", "move"):
        return []
    names = _in_kernel(op, catalogue) if op.body_kind == "kernel" else _in_move(op)
    return [(numbers[name], output) for name, output in dict.fromkeys(names) if name in numbers]


def _results(op: Op, catalogue: Catalogue) -> list[tuple[TensorArg, Node]]:
    if not has_subscripts(op):
        return list(forward_program(op, catalogue).results.items())
    statements = nest_program(op, catalogue).statements
    return [(s.target.arg, s.value) for s in statements if s.target.arg and not s.adds]


def _in_kernel(op: Op, catalogue: Catalogue) -> Iterator[tuple[str, TensorArg]]:
    """A `where` passes its sides on, unless its condition has the number to decide by."""
    for output, result in _results(op, catalogue):
        pending: list[Node] = [result]
        seen = set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if node.op == "host":
                yield node.value.python, output
            elif node.op == "where" and not node.args[0].is_uniform:
                pending += (side for side in node.args[1:] if side not in node.args[0].args)


def _in_move(op: Op) -> Iterator[tuple[str, TensorArg]]:
    for call in op.body.calls("window"):
        named = [keyword.value for keyword in call.keywords if keyword.arg == "fill"]
        for fill in [*call.args[_FILL_POSITION:], *named]:
            yield ast.unparse(fill), op.outputs[0]
