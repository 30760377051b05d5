"""
Subscripts are *aligned* if they only name whole axes, as in `y[b, i] = x[b, i] * w[i]`. Such a
kernel says nothing that broadcasting and `over` do not, so it becomes the same graph as that
spelling. Its regions choose their loops at each call, by the layout and the length of the rows.
"""

import ast
import copy
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..catalogue.model import Catalogue, Op, TensorArg
from ..kernel.functions import REDUCTIONS
from ..kernel.graph import Node, in_order
from ..kernel.parser import KERNEL_CONSTANTS
from ..kernel.program import Program, forward_program
from ..kernel.subscripts import kernel_nodes, tensor_names
from .expressions import is_ellipsis, parts_of
from .model import Array, Fold, Product, Statement, is_box
from .program import NestProgram
from .schedule import schedule

Axes = tuple[Node, ...]  # Each is known by its size, so no two may have the same.


def without_subscripts(program: NestProgram, catalogue: Catalogue) -> Program | None:
    """
    For a kernel that `names_only_axes`: the program of its other spelling, if it has one. A sum of
    products that the runtime computes keeps its subscripts.
    """
    op = program.op
    if op.channel_axis or not _covers_its_axes(program):
        return None
    axes = max((array.sizes for array in program.arrays.values()), key=len)
    reduced = _reduced_axes(program)
    if reduced is None or not _is_spanned(program, axes, reduced):
        return None
    over = _over(axes, reduced)
    lineups = {arg: _missing(program.arrays[arg].sizes, axes, reduced) for arg in op.inputs}
    if (reduced and over is None) or any(len(missing) > 1 for missing in lineups.values()):
        return None
    if reduced and any(isinstance(region, Product) for region in schedule(program).regions):
        return None
    module = ast.Module(list(copy.deepcopy(op.body.statements)), [])
    ast.fix_missing_locations(_Respelling(op, lineups).visit(module))
    body = replace(op.body, statements=tuple(module.body))
    found = forward_program(replace(op, body=body, over=over), catalogue)
    # Without subscripts, an output has only the axes along which its value varies.
    lack_axes = {arg for arg in op.outputs if program.arrays[arg].sizes != axes}
    return found if lack_axes == found.reduced.intersection(op.outputs) else None


# ---- What the text must be like.


def names_only_axes(op: Op) -> bool:
    """Whether it has plain assignments and reductions, and uses indices only as subscripts."""
    statements, tensors = op.body.statements, tensor_names(op)
    if not all(isinstance(statement, ast.Assign) for statement in statements):
        return False
    nodes = [node for statement in statements for node in kernel_nodes(statement, tensors)]
    loops = [node for node in nodes if isinstance(node, ast.comprehension)]
    places = [part for node in nodes if isinstance(node, ast.Subscript) for part in parts_of(node)]
    places = [part for part in (*places, *(loop.target for loop in loops)) if not is_ellipsis(part)]
    indices = {part.id if isinstance(part, ast.Name) else None for part in places}
    values = {node.id for node in nodes if isinstance(node, ast.Name) and node not in places}
    values |= {*op.parameters, *op.dim_names, *KERNEL_CONSTANTS}
    return indices.isdisjoint([None, *values]) and not any(loop.ifs for loop in loops)


class _Respelling(ast.NodeTransformer):
    def __init__(self, op: Op, lineups: Mapping[TensorArg, Sequence[int]]) -> None:
        self._tensors = tensor_names(op)
        self._new_axes = {arg.name: missing[0] for arg, missing in lineups.items() if missing}

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Subscript(value=ast.Name(id=name) as tensor) if name in self._tensors:
                if name not in self._new_axes:
                    return ast.copy_location(ast.Name(name, node.ctx), node)
                axis = ast.UnaryOp(ast.USub(), ast.Constant(-self._new_axes[name]))
                return _call("expand_dims", tensor, axis)
            case ast.GeneratorExp(elt=term):
                return self.visit(term)
            case ast.Call(func=ast.Name(id="max" | "min" as name), args=[_, _, *_] as args):
                return functools.reduce(
                    functools.partial(_call, f"{name}imum"), map(self.visit, args)
                )
        is_of_rules = node not in kernel_nodes(node, self._tensors)
        return node if is_of_rules else self.generic_visit(node)


def _call(function: str, *args: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(function, ast.Load()), list(args), []), args[0])


# ---- What the statements must be like.


def _covers_its_axes(program: NestProgram) -> bool:
    """Whether each index runs over the whole of each axis that it stands on, in every call."""

    def covers(array: Array, subscripts: Sequence[Node]) -> bool:
        stops = tuple(p.args[1] for p in subscripts if p.op == "index" and is_box(p))
        return stops == array.sizes and len(set(stops)) == len(stops)

    def is_aligned(statement: Statement) -> bool:
        accesses = [(read.value, read.args) for read in statement.reads()]
        accesses.append((statement.target, statement.subscripts))
        return statement.is_definition and all(covers(*access) for access in accesses)

    reads_all = program.reads() == set(program.op.inputs) <= program.arrays.keys()
    return reads_all and not program.refusals and all(map(is_aligned, program.statements))


def _reduced_axes(program: NestProgram) -> frozenset[Node] | None:
    """None unless all reductions are plain ones, along the same axes."""
    free, found = program.algebra.free, set()
    for node in (node for node in in_order(program.roots) if node.op == "fold"):
        fold = Fold.of(node)
        own = frozenset(variable.args[1] for variable in fold.variables)
        # In `sum(x[i] * x[j] for j in range(N))`, i and j are two axes of one size.
        is_apart = len(own) == fold.how.count and own.isdisjoint(v.args[1] for v in free(node))
        varies = free(fold.term).issuperset(fold.variables)
        if fold.how.kind not in REDUCTIONS or not is_apart or not varies:
            return None
        found.add(own)
    return None if len(found) > 1 else next(iter(found), frozenset())


def _is_spanned(program: NestProgram, axes: Axes, reduced: frozenset[Node]) -> bool:
    """Whether all tensors have some of these axes, in order, and the elements have them all."""
    op, arrays = program.op, program.arrays
    kept = tuple(axis for axis in axes if axis not in reduced)
    if any(tuple(a for a in axes if a in own.sizes) != own.sizes for own in arrays.values()):
        return False
    if any(arrays[arg].sizes not in (axes, kept) for arg in op.outputs):
        return False
    # With `over`, the inputs alone give the shape of the elements. No output may widen `...`.
    has_all = any(arrays[arg].sizes == axes and not arg.is_optional for arg in op.inputs)
    batched = (arg for arg in op.outputs if arrays[arg].is_batched)
    return not reduced or (has_all and all(_follows_an_input(op, arg) for arg in batched))


def _follows_an_input(op: Op, output: TensorArg) -> bool:
    rule = ast.unparse(op.shapes[output.name].expression)
    return bool(re.fullmatch(r"\w+\.shape(\[:-\d\])?|removed\(\w+, -\d\)", rule))


def _over(axes: Axes, reduced: frozenset[Node]) -> int | str | None:
    places = [k - len(axes) for k, axis in enumerate(axes) if axis in reduced]
    if len(places) == len(reduced) == 1:
        return places[0]
    return "all" if reduced and reduced == set(axes) else None


def _missing(own: Axes, axes: Axes, reduced: frozenset[Node]) -> list[int]:
    """The axes that an input needs to line up. One just before its own marks it as per row."""
    if not own:
        return []
    first = axes.index(own[0])
    first -= first > 0 and axes[first - 1] in reduced and axes[first:] == own
    return [k - len(axes) for k in range(first, len(axes)) if axes[k] not in own]
