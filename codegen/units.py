"""
A catalogue as opforge.load takes it: plain data, with an outline of each op and the text of its
unit, which is compiled at the op's first call. python/src/outlines.cc reads it.
"""

from dataclasses import replace
from typing import Any

from .catalogue.dtypes import DType
from .catalogue.model import Attr, Catalogue, Signature, TypeVariable
from .check import Checked
from .limits import room_to_recurse
from .lower.descriptor import Descriptor, allowed_text, runtime_type, variable_bits
from .lower.ops import NEXT_DERIVATIVE, LoweredOp, lower_derivative
from .lower.python import parameters
from .output import render
from .pytorch.module import torch_rules

Data = dict[str, Any]


@room_to_recurse()
def units(checked: Checked) -> Data:
    catalogue = checked.catalogue
    return {
        "name": catalogue.namespace,
        "dtypes": [_dtype(dtype, catalogue) for dtype in catalogue.dtypes.values()],
        "ops": [_unit(op, catalogue) for op in checked.ops],
        "torch_rules": torch_rules([op.op for op in checked.ops], catalogue),
    }


@room_to_recurse()
def derivative_unit(catalogue: Catalogue, name: str, order: int) -> Data:
    """Of a kernel with subscripts. It is made when a tape first needs it."""
    return _unit(lower_derivative(catalogue.ops[name], order, catalogue), catalogue)


def _dtype(dtype: DType, catalogue: Catalogue) -> Data:
    """A built-in one has only its name."""
    if dtype.namespace != catalogue.namespace:
        return {"name": dtype.name}
    storage = {"bits": dtype.bits, "repr": dtype.representation, "compute": dtype.compute.name}
    return {"name": dtype.name, **storage, **vars(dtype.floats)}


def _unit(op: LoweredOp, catalogue: Catalogue) -> Data:
    """Its kernels' texts stand apart, so that most edits of a kernel leave the unit as it is."""
    if op.has_next_derivative:
        op = replace(
            op, functions={**op.functions, NEXT_DERIVATIVE: ["return linker_.next_derivative();"]}
        )
    kernels = dict.fromkeys(loop.text for table in op.all_tables for loop in table.loops)
    context = {"namespace": catalogue.namespace, "is_unit": True}
    text = render(
        "host.cc.j2",
        ops=[op],
        linked_dtypes=catalogue.own_dtypes if catalogue.base else [],
        texts={kernel: index for index, kernel in enumerate(kernels)},
        **context,
    )
    expand = op.descriptors[-1].expand
    ends = ["", ""]
    if expand and not op.has_next_derivative:
        ends = [render("expansion.cc.j2", op=op, statements=s, **context) for s in ([], expand)]
    outlines = {part.role: _outline(part, catalogue) for part in op.descriptors + op.variants}
    outlines["forward"] |= {
        "parameters": parameters(op.op),
        "positional": [op.op.parameters.index(name) for name in op.op.positional],
    }
    return {
        "text": text,
        "ends": ends,
        "kernels": list(kernels),
        "outlines": outlines,
    }


def _outline(descriptor: Descriptor, catalogue: Catalogue) -> Data:
    op = descriptor.signature
    return {
        "name": op.name,
        "doc": descriptor.doc,
        "family": descriptor.family,
        "channel_axis": int(descriptor.fields.get("channel_axis", 0)),
        "flags": [name for name, value in descriptor.fields.items() if value == "true"],
        "inputs": list(map(tuple, descriptor.inputs)),
        "outputs": list(map(tuple, descriptor.outputs)),
        "attrs": [_attr(attr, catalogue) for attr in op.attrs],
        "types": [_variable(variable, op, catalogue) for variable in op.types],
    }


def _place(dtype: DType, catalogue: Catalogue) -> int:
    return list(catalogue.dtypes).index(dtype.name)


def _attr(attr: Attr, catalogue: Catalogue) -> Data:
    data: Data = {"name": attr.name, "type": runtime_type(attr), "optional": attr.optional}
    data["words"] = list(attr.words)
    if attr.has_default:
        value = attr.default
        data["default"] = _place(value, catalogue) if isinstance(value, DType) else value
    return data


def _variable(variable: TypeVariable, op: Signature, catalogue: Catalogue) -> Data:
    kinds, same_as = variable_bits(variable, op)
    return {
        "name": variable.name,
        "kinds": kinds,
        "dtypes": [_place(dtype, catalogue) for dtype in variable.allowed.dtypes],
        "same_as": same_as,
        "allowed": allowed_text(variable, op),
    }
