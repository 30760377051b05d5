"""The signature of the op that computes another op's gradients."""

import ast

from ..catalogue.model import Op, Signature, TensorArg, TypeSet, TypeVariable
from ..diagnostics import CatalogueError
from ..limits import MAX_TYPE_VARIABLES
from ..rules.gradients import gradient_name


def backward_signature(op: Op) -> Signature:
    """
    Its inputs and type variables start with the forward op's, so that the forward op's generated
    functions can run on its calls.
    """
    nodes = [node for code in op.gradients.values() if code for node in ast.walk(code.expression)]
    named = {node.id for node in nodes if isinstance(node, ast.Name)}
    extra = [
        (arg.name, arg, ("bool", "int", "uint", "float")) for arg in op.outputs if arg.name in named
    ]
    added = [
        TensorArg(name, TypeVariable(f"dtype of {name}", TypeSet(frozenset(kinds))), arg.is_list)
        for name, arg, kinds in [
            *extra,
            *((gradient_name(arg), arg, ("float",)) for arg in op.outputs),
        ]
    ]
    outputs = tuple(
        TensorArg(gradient_name(arg), arg.type, arg.is_list, arg) for arg in op.gradients
    )
    for name in map(gradient_name, (*op.outputs, *op.gradients)):
        if name in op.parameters or any(arg.name == name for arg in op.outputs):
            raise CatalogueError(op.at, f"the backward op needs the name '{name}'; rename it")
    types = (*op.types, *(arg.type for arg in added))
    if len(types) > MAX_TYPE_VARIABLES:
        raise CatalogueError(op.at, f"its backward op needs more than {MAX_TYPE_VARIABLES} types")
    doc = f"The gradients of {op.name}, from those that arrive at its outputs."
    inputs = (*op.inputs, *added)
    return Signature(
        f"{op.name}_backward", op.namespace, doc, inputs, op.attrs, outputs, types, dims=op.dims
    )
