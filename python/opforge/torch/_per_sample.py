"""
An op for each sample of a batch, which is the first axis of every tensor. `vmap` calls this where
the op itself cannot take the batch, as when each sample has its own gradient of a weight.
"""

from collections.abc import Sequence
from typing import Any

import torch

import opforge as of
from opforge import _core
from opforge.torch import _batches, _tensors
from opforge.torch._calls import Call
from opforge.torch._kernels import BackwardKernel, Kernel, Values
from opforge.torch._tensors import leaves, mapped


class PerSampleKernel:
    def __init__(self, forward: Kernel, kernel: Kernel) -> None:
        self.forward = forward
        self.kernel = kernel

    def fake(self, values: Values) -> Any:
        tensors = self.kernel.tensors_in(values)
        samples = self.kernel.with_tensors(values, (x.new_empty(x.shape[1:]) for x in tensors))
        return mapped(
            lambda y: y.new_empty([tensors[0].shape[0], *y.shape]), self.kernel.fake(samples)
        )

    def compute(self, values: list[Any]) -> Any:
        kernel, tensors = self.kernel, self.kernel.tensors_in(values)
        size, slots = tensors[0].shape[0], kernel.slots_of(values)
        outputs = self._new_outputs(values, size)
        written = [slot in kernel.signature.written for slot in slots]
        if updated := [values[slot] for slot in kernel.signature.updated]:
            torch.autograd.graph.increment_version(updated)
        if size > 0:
            with _tensors.working_on([x[0] for x in tensors]):
                inputs = list(map(self._borrowed, tensors, written))
                targets = [mapped(lambda y: self._borrowed(y, True), items) for items in outputs]
                for spec, items in zip(kernel.op.outputs, targets, strict=True):
                    if spec.updates >= 0:
                        items.append(inputs[slots.index(spec.updates)])
                self._run(values, inputs, targets)
        return leaves(outputs) if kernel.is_backward else kernel.packed(outputs)

    def _borrowed(self, x: torch.Tensor, is_written: bool) -> of.Tensor:
        own = _core.borrow_from_torch(x, self.kernel.entry.catalogue, is_written)
        # Every sample would write to the same memory.
        return _core.read_only(own) if is_written and _is_shared(own) and own.size else own

    def _new_outputs(self, values: Values, size: int) -> list[list[Any]]:
        """For each output its list. That of an update is empty."""
        kernel, tensors = self.kernel, self.kernel.tensors_in(values)
        device = _tensors.device_of([x for x in tensors if x.ndim > 1 or not x.is_cpu])
        if isinstance(kernel, BackwardKernel):
            wanted = {i: tensors[i] for i in kernel.wanted_in(values)}
            return kernel.targets(
                values, {i: x.new_empty(x.shape, device=device) for i, x in wanted.items()}
            )
        specs = kernel.infer(values, [x.shape[1:] for x in tensors])
        return [
            [
                torch.empty(size, *y.shape, dtype=kernel.dtypes.theirs(y.dtype), device=device)
                for y in items
                if spec.updates < 0
            ]
            for spec, items in zip(kernel.op.outputs, specs, strict=True)
        ]

    def _run(self, values: Values, inputs: list[of.Tensor], targets: list[list[Any]]) -> None:
        size = inputs[0].shape[0]
        call = Call(self.forward, self.kernel, values, [x.shape[1:] for x in inputs])
        # A CPU tensor may meet a GPU's only as a scalar.
        is_together = len({x.device for x in inputs}) == 1
        batched = tuple(
            not _is_shared(x) or slot in self.kernel.signature.written
            for x, slot in zip(inputs, self.kernel.slots_of(values), strict=True)
        )
        plan = _batches.for_its_kernel(call, batched, size) if is_together else None
        if plan is None:
            for i in range(size):
                self._call(
                    values,
                    [x[i] for x in inputs],
                    mapped(lambda y, i=i: y[i], targets),
                    is_widened=False,
                )
            return
        pairs = zip(inputs, plan.arguments, strict=True)
        wide = [of.reshape(x, own[1]) if own else x[0] for x, own in pairs]
        if self.kernel.is_backward:
            places = iter(call.wanted)
            targets = mapped(lambda y: of.reshape(y, wide[next(places)].shape), targets)
        self._call(self.kernel.with_attrs(values, plan.attrs), wide, targets, is_widened=True)

    def _call(
        self,
        values: Values,
        inputs: Sequence[of.Tensor],
        targets: list[list[Any]],
        *,
        is_widened: bool,
    ) -> None:
        kernel = self.kernel
        own = kernel.own_attrs(kernel.with_tensors(values, inputs))
        _core.call_into(kernel.op, own[: len(own) - kernel.is_backward], targets, is_widened)


def _is_shared(x: of.Tensor) -> bool:
    return x.shape[0] > 1 and (x.strides or (1,))[0] == 0
