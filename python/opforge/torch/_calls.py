"""A call of an op or of its backward op, as `vmap` and DTensor see it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from opforge._core import Tensor
from opforge.torch._axes import Flow, Label, Refused, Trace
from opforge.torch._axes_of_moves import new_trace
from opforge.torch._kernels import BackwardKernel, Kernel, Values
from opforge.torch._tensors import leaves

Shapes = Sequence[Sequence[int]]


class Traced(NamedTuple):
    """A *role* is a place among the forward op's tensors: its inputs, and then its outputs."""

    trace: Trace
    flows: list[Flow]  # By role.
    outputs: list[list[Tensor]]  # Shapes and dtypes, for each output of the forward op.

    def axes(self, label: Label) -> list[int | None]:
        return [x.axis_of(label) for x in self.flows]


@dataclass(frozen=True)
class _Argument:
    dtype: torch.dtype


class Call:
    """It holds no tensor, and equals another call that is like it, so plans for it can be kept."""

    def __init__(self, forward: Kernel, kernel: Kernel, values: Values, shapes: Shapes) -> None:
        """`shapes` stand for those of the call's tensors."""
        tensors, slots = kernel.tensors_in(values), kernel.slots_of(values)
        self.forward = forward
        self.kernel = kernel
        self.count = sum(
            slot < forward.input_count for slot in slots
        )  # Of the forward op's inputs.
        self.shapes = [list(map(int, shape)) for shape in shapes[: self.count]]
        self.slots = slots[: self.count]
        attrs = values[kernel.input_count :][: len(forward.op.attrs)]
        own = [*values[: forward.input_count], *attrs]
        self.values = forward.with_tensors(own, (_Argument(x.dtype) for x in tensors))
        self.wanted = kernel.wanted_in(values) if isinstance(kernel, BackwardKernel) else []
        self._later = [kernel.op.inputs[slot].name for slot in slots[self.count :]]
        self._key: Hashable = (kernel, repr((self.values, self.shapes, self.wanted)))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self._key == other._key

    def roles(self, outputs: list[list[Tensor]]) -> tuple[list[int], list[int]]:
        """Of the call's tensors, and of its results. A gradient has that of what it belongs to."""
        specs = [
            y for y, items in zip(self.forward.op.outputs, outputs, strict=True) for _ in items
        ]
        every = list(enumerate(specs, self.count))
        if not self.kernel.is_backward:
            return list(range(self.count)), [role for role, y in every if y.updates < 0]
        kept = [role for role, y in every if y.name in self._later]
        return [*range(self.count), *kept, *(role for role, _ in every)], self.wanted

    def infer(
        self, shapes: Shapes, attrs: Mapping[str, Any] | None = None
    ) -> list[list[Tensor]] | None:
        """None if the op refuses those shapes. `attrs` replaces some of the values."""
        try:
            return self.forward.infer(self._with(attrs), shapes)
        except (ValueError, IndexError):
            return None

    def traced(
        self,
        shapes: Shapes,
        attrs: Mapping[str, Any] | None = None,
        *,
        outputs: list[list[Tensor]] | None = None,
    ) -> Traced | None:
        """None if the rule cannot tell, or if the op refuses. With `outputs`, it is not asked."""
        outputs = outputs or self.infer(shapes, attrs)
        if outputs is None or self.forward.op.is_data_dependent:
            return None
        trace, forward = new_trace(is_backward=self.kernel.is_backward), self.forward
        names = (forward.dtypes.own(x.dtype).name for x in self._arguments())
        inputs = [trace.new(shape, dtype=name) for shape, name in zip(shapes, names, strict=True)]
        try:
            results = forward.entry.axis_rule(
                trace.table, *forward.for_rules(self._with(attrs), inputs)
            )
        except Refused:
            return None
        return Traced(trace, inputs + leaves(results), outputs)

    def _arguments(self) -> list[Any]:
        return self.forward.tensors_in(self.values)

    def _with(self, attrs: Mapping[str, Any] | None) -> list[Any]:
        return self.forward.with_attrs(self.values, attrs or {})

    def is_divisible(self, whole: Traced, sizes: Mapping[Label, int]) -> bool:
        """Whether the op gives a part of the whole, given these sizes along some labels."""
        shapes = [
            [
                sizes.get(own.leader, size) if own else size
                for size, own in zip(x.shape, x.labels, strict=True)
            ]
            for x in whole.flows
        ]
        part = self.traced(shapes[: self.count])
        if part is None or [list(y.shape) for y in leaves(part.outputs)] != shapes[self.count :]:
            return False
        return whole.trace.is_whole_of(part.trace, sizes)
