"""What a backward op must give: by finite differences, and by evaluating the derived graph."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..catalogue.dtypes import DType
from ..catalogue.model import Catalogue, Op, Signature, TensorArg
from ..kernel.backward import backward_program
from ..kernel.graph import Node, in_order
from ..kernel.program import Program, forward_program
from ..kernel.subscripts import has_subscripts
from ..nests.gradients import derived
from ..nests.program import NestProgram
from .bodies import Bodies, kept_shape, nests_of, only_one
from .calls import Call, lined_up
from .estimates import Estimate, exact
from .expected import Arrays, Types
from .numbers import Array
from .passes import reduction

STEP = 1e-6  # Relative, but for values below 1.


@functools.cache
def _is_mean(node: Node, of: Node) -> bool:
    """Its terms may be scaled before they are summed, or after."""
    if node.op == "divide":
        return node.args[0].op == "sum" and node.args[0].args == (of,)
    return node.op == "sum" and node.args[0].op == "multiply" and node.args[0].args[0] is of


def gradient_is_slope(op: Op, catalogue: Catalogue) -> bool:
    """
    With stop_gradient it is meant not to be. But what is stopped in exp(x - shift) only guards
    against overflow, and in `z = x - shift; z - mean(z)` against rounding. Both cancel.
    """
    if op.body_kind != "kernel":
        return True
    nodes = in_order((nests_of if has_subscripts(op) else forward_program)(op, catalogue).roots)
    exponents = {node.args[0] for node in nodes if node.op == "exp"}
    differences = (node.args for node in nodes if node.op == "subtract")
    centred = {z for z, subtracted in differences if _is_mean(subtracted, z)}
    shifts = {n.args[1] for n in exponents | centred if n.op in ("subtract", "gap_between")}
    return all(node in shifts for node in nodes if node.op == "stop_gradient")


def derived_gradients(
    program: Program, bodies: Bodies, call: Call, types: Types, arrays: Arrays
) -> dict[TensorArg, tuple[Estimate, DType]]:
    """By forward input, with its compute type. `arrays` has the arriving gradients too."""
    if isinstance(program, NestProgram):
        return _of_nests(program, bodies, call, types, arrays)
    op, inputs = program.op, {}
    for leaf, arg in program.arguments.items():
        found = only_one([exact(array) for array in arrays[arg.name]])
        inputs[leaf] = (
            found.reshaped(kept_shape(op, call))
            if arg in program.reduced and arg is not leaf
            else found
        )
    oracle = bodies.oracle(program, call, types, inputs)
    gradients = {}
    for target, node in program.results.items():
        source, dtype = target.gradient_of, types[target.type]
        if source and dtype.is_float and call.shapes[source.name]:
            estimate, computed_in = oracle.result(node, dtype)
            terms = estimate.spread(
                kept_shape(op, call) if target in program.reduced else oracle.elements
            )
            total = _summed_to(terms, lined_up(op, call)[source.name][0], computed_in)
            gradients[source] = total.reshaped(call.shapes[source.name][0]), computed_in
    return gradients


def _of_nests(
    program: NestProgram, bodies: Bodies, call: Call, types: Types, arrays: Arrays
) -> dict[TensorArg, tuple[Estimate, DType]]:
    inputs = {a: only_one(list(map(exact, arrays[a.name]))) for a in program.signature.inputs}
    oracle, gradients = bodies.nest_oracle(program, call, types, inputs), {}
    oracle.run(program.statements)
    for target in filter(program.is_derived, program.signature.outputs):
        source, dtype = target.gradient_of, types[target.type]
        assert source is not None
        for shape in call.shapes[source.name] if dtype.is_float else ():
            terms = oracle.output(target)[0] if target in program.arrays else exact(np.zeros(shape))
            gradients[source] = (
                _summed_to(terms, shape, dtype.compute).reshaped(shape),
                dtype.compute,
            )
    return gradients


def backward_of(op: Op, signature: Signature, catalogue: Catalogue) -> Program:
    """The program of a kernel's derived gradients."""
    if has_subscripts(op):
        return derived(nests_of(op, catalogue), signature)
    return backward_program(op, signature, catalogue)


def _summed_to(terms: Estimate, shape: list[int], dtype: DType) -> Estimate:
    padded = [1] * (terms.value.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != terms.value.shape[axis])
    whole = Estimate(terms.value, np.broadcast_to(terms.error, terms.value.shape))
    return reduction("sum", whole, axes, dtype) if axes else terms


def finite_differences(
    op: Op,
    function: Callable[[Arrays], Sequence[Sequence[Array]]],
    arrays: Arrays,
    arriving: Sequence[Sequence[Array]],
    precision: Mapping[TensorArg, float],
    *,
    may_cancel: bool,
    is_step_relative: bool = True,
) -> dict[TensorArg, list[Estimate]]:
    """
    For the inputs in `precision`, which is the relative error allowed in each term of their sum.
    The interval spans each term's slopes from the left and from the right, so a kink admits both.
    With `may_cancel`, a term may be the small difference of two as large as an arriving gradient.
    """

    def flat(outputs: Sequence[Sequence[Array]]) -> Array:
        return np.concatenate([[], *(np.ravel(array) for listed in outputs for array in listed)])

    weights, centre = flat(arriving), flat(function(arrays))
    hidden = np.abs(weights).max(initial=0) if may_cancel else 0

    def slope(name: str, item: int, index: int, direction: int) -> tuple[Array, float]:
        moved = [np.array(array) for array in arrays[name]]
        before = moved[item].flat[index]
        moved[item].flat[index] += direction * STEP * max(abs(before) * is_step_relative, 1)
        step = moved[item].flat[index] - before
        change = flat(function({**arrays, name: moved})) - centre
        # A huge result of several elements may depend on this one, and yet absorb the step.
        absorbs = (np.abs(centre) * 1e-16 > abs(step)) & (op.over is not None or has_subscripts(op))
        noise = np.sum(np.abs(centre * weights)[(change != 0) | absorbs]) * 1e-15 / abs(step)
        return change / step * weights, noise

    def gradient(arg: TensorArg, item: int) -> Estimate:
        value, error = np.zeros((2, arrays[arg.name][item].size))
        for index in range(value.size):
            (left, _), (right, noise) = (
                slope(arg.name, item, index, direction) for direction in (-1, 1)
            )
            value[index] = (left.sum() + right.sum()) / 2
            error[index] = (
                np.abs(left - right).sum()
                + noise
                + (np.abs(right).sum() + hidden) * precision[arg]
                + 1e-8
            )
        shape = arrays[arg.name][item].shape
        return Estimate(
            value.reshape(shape), np.nan_to_num(error, nan=np.inf, posinf=np.inf).reshape(shape)
        )

    return {
        arg: [gradient(arg, i) for i in range(len(arrays[arg.name]))]
        for arg in op.inputs
        if arg in precision
    }
