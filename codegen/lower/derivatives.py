"""
The higher derivatives of a kernel with subscripts. Its backward op is such a kernel too, so that
has a backward op in turn, and so on. These ops have no name in any API: only a tape calls them.
"""

from dataclasses import replace

from ..catalogue.model import Catalogue, Op, Signature, TensorArg
from ..nests.gradients import derived
from ..nests.program import NestProgram, nest_program
from .backward import backward_signature


def derivative(op: Op, order: int, catalogue: Catalogue) -> NestProgram:
    program = derived(nest_program(op, catalogue), backward_signature(op), again=True)
    while program.order < order:
        program = derived(program, _next_signature(program, catalogue), again=True)
    return program


def _next_signature(program: NestProgram, catalogue: Catalogue) -> Signature:
    """A gradient arrives in the dtype of what it belongs to, so no further type is needed."""
    own, order, reads = program.signature, program.order + 1, program.reads()
    arriving = (
        TensorArg(f"{arg.name}__{order}", arg.type, is_optional=True) for arg in own.outputs
    )
    floats = [
        a for a in own.inputs if a in reads and any(d.is_float for d in catalogue.dtypes_of(a.type))
    ]
    outputs = (
        TensorArg(f"grad{order}__{a.name}", a.type, gradient_of=a)
        for a in floats or own.inputs[-1:]
    )
    name = f"{program.op.name}__{order}"
    return replace(own, name=name, inputs=(*own.inputs, *arriving), outputs=tuple(outputs))


def as_op(program: NestProgram) -> Op:
    own = replace(program.op, **vars(program.signature))
    return replace(
        own, positional=(), require=(), shapes={}, updates={}, gradients={}, channel_axis=0
    )
