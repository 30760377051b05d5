"""
An op for each sample of a batch, which is the first axis of every tensor. `vmap` calls this where
the op itself cannot take the batch, as when each sample has its own gradient of a weight.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from opforge import _core
from opforge.torch import _batches, _tensors
from opforge.torch._calls import Call
from opforge.torch._kernels import BackwardKernel, Kernel, Values
from opforge.torch._tensors import leaves, mapped, refilled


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
        kernel = self.kernel
        outputs = self._new_outputs(values)
        updated = [values[slot] for slot in kernel.signature.updated]
        if any(map(_is_shared, updated)):
            raise ValueError(
                f"{kernel.op.name}: under vmap, an input that it updates must be batched"
            )
        torch.autograd.graph.increment_version(updated)
        pairs = zip(kernel.op.outputs, outputs, strict=True)
        targets = [[values[y.updates]] if y.updates >= 0 else items for y, items in pairs]
        if len(kernel.tensors_in(values)[0]) > 0:
            with torch.no_grad():
                self._run(values, targets)
        return leaves(outputs) if kernel.is_backward else kernel.packed(outputs)

    def _new_outputs(self, values: Values) -> list[list[Any]]:
        """For each output its list. That of an update is empty."""
        kernel, tensors = self.kernel, self.kernel.tensors_in(values)
        device = _tensors.device_of([x for x in tensors if x.ndim > 1 or not x.is_cpu])

        def new(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
            return torch.empty([len(tensors[0]), *shape], dtype=dtype, device=device)

        if isinstance(kernel, BackwardKernel):
            wanted = ((i, tensors[i]) for i in kernel.wanted_in(values))
            return kernel.targets(values, {i: new(x.shape[1:], x.dtype) for i, x in wanted})
        specs = kernel.infer(values, [x.shape[1:] for x in tensors])
        return [
            [new(y.shape, kernel.dtypes.theirs(y.dtype)) for y in items if spec.updates < 0]
            for spec, items in zip(kernel.op.outputs, specs, strict=True)
        ]

    def _run(self, values: Values, targets: list[list[Any]]) -> None:
        """In one pass if the op's kernel can take the batch, and else sample by sample."""
        kernel, tensors = self.kernel, self.kernel.tensors_in(values)
        size, is_shared = len(tensors[0]), list(map(_is_shared, tensors))
        written = [slot in kernel.signature.written for slot in kernel.slots_of(values)]
        call = Call(self.forward, kernel, values, [x.shape[1:] for x in tensors])
        # Every sample would write to a shared tensor, so a composition may not write to one.
        is_kept = list(map(operator.and_, is_shared, written))
        # A CPU tensor may meet a GPU's only as a scalar.
        is_together = len({x.device for x in tensors}) == 1 and not any(is_kept)
        batched = tuple(not flag for flag in is_shared)
        plan = _batches.for_its_kernel(call, batched, size) if is_together else None

        def run(own: Values, inputs: Sequence[torch.Tensor], outputs: list[list[Any]]) -> None:
            borrowed = map(self._borrowed, inputs, written)
            given = (
                _core.read_only(x) if kept else x for x, kept in zip(borrowed, is_kept, strict=True)
            )
            arguments = kernel.own_attrs(kernel.with_tensors(own, given))
            places = mapped(lambda y: self._borrowed(y, True), outputs)
            with _tensors.working_on(inputs):
                _core.call_into(
                    kernel.op,
                    arguments[: len(arguments) - kernel.is_backward],
                    places,
                    plan is not None,
                )

        if plan is None:
            rows = zip(*(y.unbind() for y in (*tensors, *leaves(targets))), strict=True)
            for row in rows:
                run(values, row[: len(tensors)], refilled(targets, iter(row[len(tensors) :])))
            return
        wide = [
            x.reshape(own[1]) if own else x[0]
            for x, own in zip(tensors, plan.arguments, strict=True)
        ]
        if kernel.is_backward:
            targets = refilled(
                targets,
                (y.view(wide[i].shape) for y, i in zip(leaves(targets), call.wanted, strict=True)),
            )
        run(kernel.with_attrs(values, plan.attrs), wide, targets)

    def _borrowed(self, x: torch.Tensor, is_written: bool) -> _core.Tensor:
        return _core.borrow_from_torch(x, self.kernel.entry.catalogue, is_written)


def _is_shared(x: torch.Tensor) -> bool:
    return len(x) > 1 and x.stride(0) == 0 and x.numel() > 0
