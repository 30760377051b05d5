"""
An op's kernel for the dispatcher's Autograd key.

torch.library.register_autograd would pass through the dispatcher a second time on every call, which
costs more than a small op does. This does so only where a mode or a tensor subclass must see it.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch.autograd import forward_ad

from opforge.torch._kernels import Kernel, Results, as_list

_BACKENDS = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)
_BELOW_AUTOGRAD = torch._C._after_autograd_keyset


class Derivative(Protocol):
    def setup(self, ctx: Any, inputs: Results, attrs: list[Any], outputs: Results) -> None:
        """Saves what `gradients` needs."""

    def gradients(
        self, ctx: Any, arriving: list[list[Any]], needed: list[list[bool]]
    ) -> Mapping[int, Sequence[Any]]:
        """By the input's slot. The other two have a list for each output, and for each input."""


class Saving(Derivative, Protocol):
    """A derivative that runs the forward kernel itself, to keep what that has computed."""

    def forward(self, ctx: Any, values: list[Any], tensors: list[Any]) -> Results: ...


def flat(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(lists))


def grouped(items: Iterable[Any], counts: Iterable[int]) -> list[list[Any]]:
    rest = iter(items)
    return [list(itertools.islice(rest, count)) for count in counts]


class AutogradKernel:
    def __init__(
        self, kernel: Kernel, overload: Any, derivative: Derivative, saving: Saving | None
    ) -> None:
        self.saving = saving
        self.kernel = kernel
        self.overload = overload
        self.derivative = derivative
        # Its name shows in a tensor's grad_fn.
        self._recorded: Any = type(kernel.op.name.title().replace("_", ""), (_Recorded,), {})
        self._is_plain: dict[int, bool] = {}  # By set of dispatch keys.

    def run(self, keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        kernel = self.kernel
        values = kernel.signature.bind(arguments, keywords)
        tensors = kernel.tensors_in(values)
        if forward_ad._current_level >= 0:
            self._refuse_tangents(tensors)
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)):
            return kernel.packed(self.compute(keys, arguments, keywords, values, tensors))
        counts: list[int] = []
        call = (keys, arguments, keywords, values, tensors)
        outputs = self._recorded.apply((self, call, counts), *tensors)
        return kernel.packed([list(outputs)] if len(counts) == 1 else grouped(outputs, counts))

    def _refuse_tangents(self, tensors: Sequence[torch.Tensor]) -> None:
        """PyTorch would take the missing tangent of the output for zero."""
        if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
            raise NotImplementedError(f"{self.kernel.op.name}: it has no forward-mode derivative")

    def is_plain(self, keys: Any) -> bool:
        if (code := keys.raw_repr()) not in self._is_plain:
            self._is_plain[code] = (keys & _BELOW_AUTOGRAD).highestPriorityTypeId() in _BACKENDS
        return self._is_plain[code]

    def saving_for(self, keys: Any) -> Saving | None:
        """A mode must see the op itself, and a checkpoint must find the same tensors each time."""
        has_hooks = torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
        return self.saving if self.is_plain(keys) and not has_hooks else None

    def compute(
        self, keys: Any, arguments: Any, keywords: Any, values: list[Any], tensors: list[Any]
    ) -> Results:
        if self.is_plain(keys):
            return self.kernel.compute(values, tensors)
        with torch._C._AutoDispatchBelowAutograd():
            returned = self.overload.redispatch(keys & _BELOW_AUTOGRAD, *arguments, **keywords)
        return self.kernel.unpacked(returned)


class _Recorded(torch.autograd.Function):
    """Autograd follows only bare tensors, so lists are taken apart. `counts` gets their lengths."""

    @staticmethod
    def forward(
        ctx: Any, context: tuple[AutogradKernel, Any, list[int]], *_inputs: torch.Tensor
    ) -> Any:
        owner, call, counts = context
        keys, _, _, values, tensors = call
        saving = owner.saving and owner.saving_for(keys)
        outputs = saving.forward(ctx, values, tensors) if saving else owner.compute(*call)
        derivative = saving or owner.derivative
        counts += map(len, outputs)
        inputs = list(map(as_list, values[: owner.kernel.input_count]))
        ctx.call = derivative, list(map(len, inputs)), counts
        derivative.setup(ctx, inputs, values[len(inputs) :], outputs)
        return tuple(outputs[0] if len(outputs) == 1 else flat(outputs))

    @staticmethod
    def backward(ctx: Any, *arriving: torch.Tensor | None) -> Any:
        derivative, input_counts, output_counts = ctx.call
        needed = grouped(ctx.needs_input_grad[1:], input_counts)
        found = derivative.gradients(ctx, grouped(arriving, output_counts), needed)
        return None, *flat(found.get(slot, [None] * n) for slot, n in enumerate(input_counts))
