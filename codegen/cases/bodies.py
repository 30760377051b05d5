"""Estimates of an op's outputs, from its body."""

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..catalogue.dtypes import FLOAT64, DType
from ..catalogue.model import Assignment, Catalogue, Op, TensorArg
from ..kernel.assignments import compute_assignments
from ..kernel.graph import Node
from ..kernel.numbers import narrowed_numbers, types_met
from ..kernel.program import Program, forward_program
from ..kernel.subscripts import has_subscripts
from ..nests.program import NestProgram, nest_program
from ..rules.moves import index_inputs
from .calls import Call, elements_of, lined_up, names_of, over_axes
from .composed import Inputs, Interpreter, Outputs
from .estimates import Estimate, Purpose, exact, finite_sizes, sum_precision
from .nests import NestOracle
from .numbers import Array
from .oracle import Oracle
from .passes import serial_sum_error
from .python_rules import as_called, reduced, rule_shapes, run_move, run_reference

_program = functools.cache(forward_program)
nests_of = functools.cache(nest_program)
_index_inputs = functools.cache(index_inputs)


@functools.cache
def _narrowed_numbers(program: Program, catalogue: Catalogue) -> list[Node]:
    return narrowed_numbers(program, compute_assignments(program, catalogue))


def _type_fact(dtype: DType, fact: str) -> float:
    if fact == "is_float" or not dtype.is_float:
        return dtype.is_float if fact == "is_float" else float(dtype.range[1])
    layout = dtype.floats
    facts = {"min": -layout.max, "eps": layout.eps, "smallest_normal": layout.smallest / layout.eps}
    return facts.get(fact, layout.max)


def only_one(listed: Sequence[Estimate]) -> Estimate:
    """An absent input counts as a zero, in a branch that is not taken."""
    return listed[0] if listed else exact(0.0)


def kept_shape(op: Op, call: Call) -> list[int]:
    return reduced(elements_of(op, call), over_axes(op, call), keepdims=True)


def _batch(program: NestProgram, shapes: Mapping[str, list[list[int]]]) -> list[int]:
    """What `...` stands for."""
    leading: dict[TensorArg, list[int]] = {}
    for arg, array in program.arrays.items():
        for shape in shapes[arg.name]:
            extra = len(shape) - len(array.sizes) + array.is_batched
            if extra < 0 or (extra > 0 and not array.is_batched):
                raise ValueError(f"{arg.name} has the wrong rank")
            leading |= {arg: shape[:extra]} if array.is_batched else {}
    batch = list(np.broadcast_shapes(*leading.values()))
    if any(leading.get(arg, batch) != batch for arg in program.op.outputs):
        raise ValueError("an output lacks some axes of ...")
    return batch


@functools.cache
def _adds(op: Op) -> bool:
    words = (node.value for node in op.body.nodes() if isinstance(node, ast.Constant))
    return bool(op.body.calls("scatter")) and "add" in [
        *words,
        *(w for a in op.attrs for w in a.words),
    ]


@dataclass(frozen=True)
class Bodies:
    catalogue: Catalogue
    purpose: Purpose = Purpose.BODY
    # The dtype for which float64 stands in. A body that asks for `T.eps` gets that one's.
    widened: DType = FLOAT64

    def outputs(self, op: Op, call: Call, types: Assignment, inputs: Inputs) -> Outputs:
        if has_subscripts(op):
            return self._nests(op, call, types, inputs)
        if op.body_kind == "kernel":
            return self._kernel(op, call, types, inputs)
        if op.body_kind == "compose":
            interpreter = Interpreter(self.catalogue.home_of(op), self.outputs, self.purpose)
            return interpreter.outputs(op, call, types, inputs)
        found = (_move if op.body_kind == "move" else _native)(op, call, types, inputs)
        return [
            [(y, types[arg.type]) for y in listed]
            for arg, listed in zip(op.outputs, found, strict=True)
        ]

    def oracle(
        self, program: Program, call: Call, types: Assignment, inputs: Mapping[TensorArg, Estimate]
    ) -> Oracle:
        op = program.op
        elements, axes = elements_of(op, call), over_axes(op, call)
        along = normalize_axis_tuple(range(len(elements)) if axes is None else axes, len(elements))
        names = self._names(op, call, types)
        names["__count__"] = math.prod(elements[axis] for axis in along)
        shapes = {arg: s[0] for arg in op.inputs if (s := lined_up(op, call)[arg.name])}
        lined = {arg: x.reshaped(shapes.get(arg, x.value.shape)) for arg, x in inputs.items()}
        oracle = Oracle(types, lined, names, elements, along, self.purpose)
        self._widen(oracle, program)
        return oracle

    def _names(self, op: Op, call: Call, types: Assignment) -> dict[str, object]:
        dtypes = {**self.catalogue.dtypes, **{v.name: dtype for v, dtype in types.items()}}
        dtypes = {name: self.widened if d == FLOAT64 else d for name, d in dtypes.items()}
        facts = as_called({"__type_fact__": lambda name, fact: _type_fact(dtypes[name], fact)})
        return names_of(op, call, None, types) | facts

    def _widen(self, oracle: Oracle, program: Program) -> None:
        if numbers := _narrowed_numbers(program, self.catalogue.home_of(program.op)):
            oracle.widen_for(numbers, types_met(program))

    def nest_oracle(
        self,
        program: NestProgram,
        call: Call,
        types: Assignment,
        inputs: Mapping[TensorArg, Estimate],
    ) -> NestOracle:
        """Raises ValueError for shapes that the kernel cannot take."""
        op, names = program.op, self._names(program.op, call, types)
        batch = _batch(
            nests_of(op, self.catalogue.home_of(op)), {**call.shapes, **rule_shapes(op, names)}
        )
        oracle = NestOracle(program, types, inputs, names, batch, self.purpose)
        self._widen(oracle, program)
        oracle.refuse()
        return oracle

    def _nests(self, op: Op, call: Call, types: Assignment, inputs: Inputs) -> Outputs:
        program = nests_of(op, self.catalogue.home_of(op))
        oracle = self.nest_oracle(
            program, call, types, {a: only_one(inputs[a.name]) for a in op.inputs}
        )
        oracle.run(program.statements)
        return [[oracle.output(arg)] for arg in op.outputs]

    def _kernel(self, op: Op, call: Call, types: Assignment, inputs: Inputs) -> Outputs:
        program = _program(op, self.catalogue.home_of(op))
        oracle = self.oracle(
            program, call, types, {arg: only_one(inputs[arg.name]) for arg in op.inputs}
        )
        ruled = rule_shapes(op, oracle.names)
        results = []
        for arg, node in program.results.items():
            estimate, computed_in = oracle.result(node, types[arg.type])
            own = kept_shape(op, call) if arg in program.reduced else oracle.elements
            fits = op.over is not None and math.prod(ruled[arg.name][0]) == math.prod(own)
            results.append(
                [(estimate.spread(own).reshaped(ruled[arg.name][0] if fits else own), computed_in)]
            )
        return results


Part = Callable[[Estimate], Array]


def _names(op: Op, call: Call, types: Assignment, inputs: Inputs, part: Part) -> dict[str, object]:
    """With a part of each estimate as the tensor. Indices always stand for themselves."""
    indices = _index_inputs(op)
    arrays = {
        arg.name: [
            x.value if arg in indices else np.broadcast_to(part(x), x.value.shape)
            for x in inputs[arg.name]
        ]
        for arg in op.inputs
    }
    return names_of(op, call, arrays, types)


def _move(op: Op, call: Call, types: Assignment, inputs: Inputs) -> list[list[Estimate]]:
    def moved(part: Part) -> list[Array]:
        return [y for listed in run_move(op, _names(op, call, types, inputs, part)) for y in listed]

    def linear(part: Part) -> list[Array]:
        """Without the fill values."""
        pairs = zip(moved(part), moved(lambda _: np.zeros(())), strict=True)
        return [np.where(np.isfinite(fill), y - fill, 0) for y, fill in pairs]

    values = run_move(op, _names(op, call, types, inputs, lambda x: x.value))
    dtype, errors = types[op.outputs[0].type], [np.zeros(()) for listed in values for _ in listed]
    if any(x.error.any() for listed in inputs.values() for x in listed):
        doubt = max(
            (x.error.max(initial=0) for a in _index_inputs(op) for x in inputs[a.name]), default=0
        )
        errors = [error + doubt for error in linear(lambda x: x.error)]
    if dtype.is_float and _adds(op):
        sums = zip(
            errors,
            linear(lambda x: finite_sizes(x.value)),
            linear(lambda _: np.ones(())),
            strict=True,
        )
        errors = [
            error + serial_sum_error(reach, counts, dtype.compute) for error, reach, counts in sums
        ]
    each = iter(errors)
    return [[Estimate(y, next(each)) for y in listed] for listed in values]


def _native(op: Op, call: Call, types: Assignment, inputs: Inputs) -> list[list[Estimate]]:
    """Its `reference` is all that is known of it."""
    assert op.reference is not None
    values = run_reference(
        op, op.reference, _names(op, call, types, inputs, lambda x: x.value), False
    )
    dtype = types[op.outputs[0].type]
    if op.magnitude is None or not dtype.is_float:
        is_exact = not any(x.error.any() for listed in inputs.values() for x in listed)
        return [
            [Estimate(y, np.array(0 if is_exact else np.inf)) for y in listed] for listed in values
        ]
    parts: list[Part] = [lambda x: finite_sizes(x.value), lambda x: finite_sizes(x.value) + x.error]
    reach, most = (
        run_reference(op, op.magnitude, _names(op, call, types, inputs, p), False)[0][0]
        for p in parts
    )
    layout = dtype.compute.floats
    rounding = (
        most * (sum_precision(call.size, dtype.compute) + 2 * layout.eps)
        + call.size * layout.smallest
    )
    return [[Estimate(values[0][0], np.where(most <= layout.max, most - reach + rounding, np.inf))]]
