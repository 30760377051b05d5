"""Finds the call of a composition that can write straight into the caller's memory."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ..catalogue.model import Catalogue, Op
from ..rules.compositions import Composition, depends_on_data
from ..rules.moves import only_reshapes, returns_views


def last_calls(body: Composition, op: Op, catalogue: Catalogue) -> dict[ast.AST, list[int]]:
    """
    For each such call, the output that each of its results is, or -1. Only views follow it, so no
    later call can fail with the output half written. Its shapes have been checked by then.
    """
    statements = body.assignments()
    working = [
        k
        for k, (_, value) in enumerate(statements)
        if any(_works(body, n) for n in ast.walk(value))
    ]
    if op.shapes or op.silent_updates or not working or any(arg.is_list for arg in op.outputs):
        return {}

    def sources(node: ast.expr, before: int) -> Iterator[tuple[ast.AST, int]]:
        callee, bound = body.op_calls.get(node, (None, {}))
        if isinstance(node, ast.Name):
            place = next((k for k in reversed(range(before)) if statements[k][0].id == node.id), -1)
            yield from sources(statements[place][1], place) if place >= working[-1] else ()
        elif isinstance(node, ast.IfExp) and len(op.outputs) == 1:
            yield from (
                found for side in (node.body, node.orelse) for found in sources(side, before)
            )
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            yield from (
                (found, int(str(node.slice.value))) for found, _ in sources(node.value, before)
            )
        elif callee and only_reshapes(callee):
            yield from sources(bound[callee.inputs[0].name], before)
        elif callee and _can_write(callee, catalogue):
            yield node, 0

    found: defaultdict[ast.AST, dict[int, int]] = defaultdict(dict)
    for k, arg in enumerate(op.outputs):
        for node, result in sources(ast.Name(arg.name), len(statements)):
            found[node].setdefault(result, k)
    return {
        node: [outputs.get(result, -1) for result in range(len(body.op_calls[node][0].outputs))]
        for node, outputs in found.items()
    }


def _works(body: Composition, node: ast.AST) -> bool:
    return node in body.op_calls and not returns_views(body.op_calls[node][0])


def _can_write(callee: Op, catalogue: Catalogue) -> bool:
    is_fused = callee.name not in catalogue.ops and callee.name not in catalogue.built_in.ops
    has_list = any(arg.is_list for arg in callee.outputs)
    return (
        not has_list
        and not returns_views(callee)
        and (is_fused or not depends_on_data(callee, catalogue))
    )
