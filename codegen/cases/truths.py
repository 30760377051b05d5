"""What the accuracy audit takes for an op's true values and slopes."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from ..catalogue.dtypes import DType
from ..catalogue.model import Catalogue, Op, Signature
from .bodies import Bodies
from .estimates import Estimate, Purpose, exact
from .expected import Arrays, from_body, from_reference, widened
from .gradients import STEP, backward_of, derived_gradients, finite_differences
from .numbers import Array
from .probes import Probe

# An op's float outputs by name, or its gradients by their inputs' names. Lists are joined.
Results = Mapping[str, Estimate]


def joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate([[], *map(np.ravel, arrays)])


_backward_program = functools.cache(backward_of)


class Truths:
    """A probe's call in float64, as functions of its arrays."""

    def __init__(self, op: Op, catalogue: Catalogue, probe: Probe, dtype: DType) -> None:
        self.op = op
        self.probe = probe
        self.types = widened(probe.types)
        self.bodies = Bodies(catalogue, Purpose.VALUES, dtype)

    def outputs(self, arrays: Arrays) -> list[list[Array]]:
        found = from_body(self.op, self.bodies, self.probe.call, self.types, arrays)
        return [[y.value for y, _ in listed] for listed in found]

    def body(self, arrays: Arrays) -> Results:
        return self._named(self.outputs(arrays))

    def reference(self, arrays: Arrays) -> Results:
        found = from_reference(self.op, self.probe.call, self.types, arrays)
        return self._named(found or self.outputs(arrays))

    def _named(self, outputs: Sequence[Sequence[Array]]) -> Results:
        pairs = zip(self.op.outputs, outputs, strict=True)
        return {arg.name: exact(joined(y)) for arg, y in pairs if self.types[arg.type].is_float}

    def derived(self, backward: Signature, arrays: Arrays) -> Results:
        names = (arg.name for arg in self.op.outputs)
        saved = dict(zip(names, self.outputs(arrays), strict=True))
        program = _backward_program(self.op, backward, self.bodies.catalogue)
        found = derived_gradients(
            program, self.bodies, self.probe.call, self.types, {**saved, **arrays}
        )
        return {arg.name: exact(gradient.value) for arg, (gradient, _) in found.items()}

    def differenced(self, arrays: Arrays) -> Results:
        arriving = [arrays[f"grad_{arg.name}"] for arg in self.op.outputs]
        wanted = {
            a: 0.0 for a in self.op.gradients if self.types[a.type].is_float and arrays[a.name]
        }
        # The step is absolute, as a common offset says nothing of the scale on which an op bends.
        found = finite_differences(
            self.op,
            self.outputs,
            arrays,
            arriving,
            wanted,
            may_cancel=False,
            is_step_relative=False,
        )
        # A large output absorbs a small step without a trace.
        size = sum(np.abs(y).sum() for listed in self.outputs(arrays) for y in listed)
        return {
            arg.name: Estimate(
                joined([g.value for g in listed]),
                joined([g.error for g in listed]) + size * 1e-14 / STEP,
            )
            for arg, listed in found.items()
        }
