"""A first derivative that reads what the forward kernel saved, in eager calls."""

from collections.abc import Callable
from typing import Any

import torch

from opforge import _core
from opforge.torch._derivatives import FirstDerivative, Tensors, as_arguments
from opforge.torch._kernels import Kernel, Results


class SavingDerivative(FirstDerivative):
    """`from_saved` takes the op's inputs, then its output, its saved values, or both."""

    def __init__(
        self,
        kernel: Kernel,
        backward_op: Callable[..., Tensors],
        from_saved_op: Callable[..., Tensors],
        catalogue: _core.Catalogue,
    ) -> None:
        super().__init__(kernel, backward_op)
        op = kernel.op
        assert op.from_saved is not None
        self._kernel = Kernel(op.saving, catalogue, is_backward=False) if op.saving else kernel
        self._saves_values = op.saving is not None
        self._reads_output = op.from_saved.inputs[kernel.input_count].is_optional
        self._from_saved_op = from_saved_op
        self._takes_lists = [spec.is_list for spec in op.from_saved.inputs]

    def forward(self, ctx: Any, values: list[Any], tensors: list[Any]) -> Results:
        outputs = self._kernel.compute(values, tensors)
        ctx.pending = [outputs.pop()] if self._saves_values else []
        return outputs

    def more_to_keep(self, ctx: Any, outputs: Results) -> Results:
        saved: Results = vars(ctx).pop("pending")
        if not self._reads_output:
            return saved
        # Autograd would refuse a saved tensor that has been written, so it gets an alias that does
        # not count writes. The probe counts them, and holds no memory.
        output = outputs[0][0]
        ctx.probe, ctx.version = output.detach(), output._version
        ctx.probe.data = output.new_empty(0)
        return [[output.data], *saved]

    def call_backward(self, ctx: Any, kept: Results, arriving: Results, rest: list[Any]) -> Tensors:
        count = self._kernel.input_count
        if torch.is_grad_enabled():  # A higher derivative must follow the inputs alone.
            return super().call_backward(ctx, kept[:count], arriving, rest)
        if self._reads_output and ctx.probe._version != ctx.version:
            kept[count] = []
        return self._from_saved_op(*as_arguments(kept + arriving, self._takes_lists), *rest)
