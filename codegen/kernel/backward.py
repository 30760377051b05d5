"""The program of a kernel's backward op."""

from dataclasses import replace

from ..catalogue.model import Catalogue, Op, Signature, TensorArg, TypeCall, TypeVariable
from .differentiate import Differentiator
from .graph import Level
from .program import Program, forward_program
from .simplify import simplified


def backward_program(
    op: Op, backward: Signature, catalogue: Catalogue, *, again: bool = False
) -> Program:
    """Covers the gradients that are `auto`. With `again`, they are to be differentiated in turn."""
    forward = forward_program(op, catalogue)
    return derived(
        forward if again else simplified(forward, catalogue), backward, catalogue, again=again
    )


def derived(
    forward: Program, backward: Signature, catalogue: Catalogue, *, again: bool = False
) -> Program:
    op, arguments, reduced, seeds = forward.op, dict(forward.arguments), set(), []
    for output, arriving in zip(op.outputs, backward.inputs[-len(op.outputs) :], strict=True):
        # Whatever float it arrives as, it is computed in the output's precision.
        computed = TypeVariable(arriving.name, formula=TypeCall("gradient_type", (output.type,)))
        leaf = TensorArg(arriving.name, computed)
        arguments[leaf] = arriving
        if output in forward.reduced:
            reduced.add(arriving)
        level = Level.REDUCED if output in forward.reduced else Level.FULL
        seeds.append((output, forward.results[output], forward.graph.input(leaf, level)))
    wanted = {
        arg: arg.gradient_of
        for arg in backward.outputs
        if arg.gradient_of and not op.gradients[arg.gradient_of]
    }
    reduced |= {arg for arg, source in wanted.items() if source in forward.reduced}
    differentiator = Differentiator(forward.graph, op, catalogue, again=again)
    values = differentiator.gradients(seeds, list(wanted.values()))
    return replace(
        forward,
        signature=backward,
        results=dict(zip(wanted, values, strict=True)),
        arguments=arguments,
        reduced=frozenset(reduced),
        checks=(),
    )
