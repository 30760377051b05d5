"""
An op's kernel for the dispatcher's Autograd key, which also serves forward mode and torch.func.

As with PyTorch's own ops, it first has the outputs computed, and then gives them their history.
torch.library.register_autograd has neither forward mode nor torch.func's transforms.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from opforge.torch._kernels import Values
from opforge.torch._tensors import leaves, mapped, refilled

_SEQUENCES = (list, tuple)
_BACKENDS = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)
_BELOW_AUTOGRAD = torch._C._after_autograd_keyset

Optionals = Sequence[torch.Tensor | None]


class Derivative(Protocol):
    """Its lists have an item for each tensor of the call, or of its results."""

    def setup(self, ctx: Any, values: Values, outputs: Any) -> Optionals:
        """Notes what the other two need, and gives the tensors that they get as `saved`.

        `ctx.moves` says whether the call has tangents."""

    def gradients(
        self, ctx: Any, saved: Optionals, arriving: Optionals, needed: Sequence[bool]
    ) -> Optionals: ...

    def tangents(self, ctx: Any, saved: Optionals, tangents: Optionals) -> Optionals: ...


def is_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def has_tangents(tensors: Sequence[torch.Tensor]) -> bool:
    return is_forward_mode() and any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def needs_gradient(tensors: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


class _History(torch.autograd.function._SingleLevelFunction):
    """It acts on one level of torch.func's transforms. The call itself has reached the others."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Derivative, Values, Any, bool], *_inputs: Any) -> Any:
        ctx.derivative, values, outputs, ctx.moves = call
        saved = ctx.derivative.setup(ctx, values, outputs)
        ctx.save_for_backward(*saved)
        if ctx.moves:
            ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        return tuple(leaves(outputs)) if isinstance(outputs, _SEQUENCES) else outputs

    @staticmethod
    def backward(ctx: Any, *arriving: torch.Tensor | None) -> Any:
        needed = ctx.needs_input_grad[1:]
        if all(gradient is None for gradient in arriving):
            return None, *[None] * len(needed)
        return None, *ctx.derivative.gradients(ctx, ctx.saved_tensors, arriving, needed)

    @staticmethod
    def jvp(ctx: Any, _call: None, *tangents: torch.Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would hide this from an outer `jvp`. With it
        # on, the saved tensors must lose the tangents of this level.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = mapped(lambda x: forward_ad.unpack_dual(x).primal, ctx.saved_tensors)
            return tuple(ctx.derivative.tangents(ctx, saved, tangents))


def history_for(name: str) -> Callable[..., Any]:
    """Takes (derivative, values, outputs, has tangents) and the tensors. grad_fn shows the name."""
    kind: Any = type(name.title().replace("_", ""), (_History,), {})
    apply: Callable[..., Any] = kind.apply
    return apply


def with_history(history: Callable[..., Any], call: tuple[Any, ...], tensors: Sequence[Any]) -> Any:
    outputs = call[2]
    if torch._C._are_functorch_transforms_active():
        with enable_single_level_autograd_function():
            results = history(call, *tensors)
    else:
        results = history(call, *tensors)
    return refilled(outputs, iter(results)) if isinstance(outputs, _SEQUENCES) else results


_plain_keys: dict[int, bool] = {}


def is_plain(keys: Any) -> bool:
    """Whether no mode, subclass or transform is left to see the call."""
    if (code := keys.raw_repr()) not in _plain_keys:
        _plain_keys[code] = (keys & _BELOW_AUTOGRAD).highestPriorityTypeId() in _BACKENDS
    return _plain_keys[code]


def below_autograd(overload: Any, keys: Any, arguments: Any, keywords: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return overload.redispatch(keys & _BELOW_AUTOGRAD, *arguments, **keywords)
