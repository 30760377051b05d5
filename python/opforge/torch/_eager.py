"""What a call of a registered op runs first. python/src/torch_eager.cc has the short way itself."""

import functools
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.autograd import forward_ad

from opforge import _core
from opforge.torch import _autocast
from opforge.torch._kernels import Kernel

# What makes a call the dispatcher's, each with its answer while there is none. They are all written
# in C, since every call asks them.
_USUAL: list[tuple[Callable[[], object], object]] = [
    (functools.partial(torch.overrides.has_torch_function_unary, None), False),  # A function mode.
    (torch._C._len_torch_dispatch_stack, 0),
    (torch._C._are_functorch_transforms_active, False),
    (functools.partial(operator.getitem, vars(forward_ad), "_current_level"), -1),
    (torch._C._is_tracing, False),
    (torch.autograd._profiler_enabled, False),
    (torch._C._dynamo.eval_frame.get_eval_frame_callback, None),
]
_WITHOUT_AUTOCAST = [
    (functools.partial(torch.is_autocast_enabled, kind), False) for kind in _autocast.DEVICE_TYPES
]


def set_call(
    overload: Any, kernel: Kernel, record: Callable[..., Any] | None, *, is_short: bool
) -> None:
    """
    `record(values)` makes a call that needs a gradient. `opcheck` refuses a function around the op,
    so the op itself gets a subclass.
    """
    signature = kernel.signature

    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        """A schema takes neither pairs nor a bare symbol for a list, and reads a tensor as a number."""
        if signature.number_names:
            signature.refuse_lost_gradients(arguments, keywords)
        if signature.lists:
            arguments, keywords = signature.with_flat_lists(arguments, keywords)
        return torch._ops.OpOverload.__call__(overload, *arguments, **keywords)

    casts = kernel.entry.traits["autocast"] and not kernel.is_backward
    parts = SimpleNamespace(
        kernel=kernel.native,
        usual=_USUAL + (_WITHOUT_AUTOCAST if casts else []),
        positional=signature.positional,
        slots=signature.slots,
        defaults=tuple(signature.defaults),
        tensor_types=(torch.Tensor, torch.nn.Parameter),
        dtype_type=torch.dtype,
        record=record,
        dispatch=dispatch,
    )
    call = _core.eager_call(parts) if is_short else staticmethod(dispatch)
    overload.__class__ = type("OpOverload", (torch._ops.OpOverload,), {"__call__": call})
