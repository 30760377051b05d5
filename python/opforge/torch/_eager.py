"""What a call of a registered op runs first. python/src/torch_eager.cc has the short way itself."""

import functools
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from opforge import _core
from opforge.torch import _autocast
from opforge.torch._autograd import Derivative
from opforge.torch._kernels import Kernel

_is_included = torch._C._dispatch_tls_is_dispatch_key_included
_is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded

# What makes a call the dispatcher's, each with its answer while there is none. They are all written
# in C, since every call asks them.
_USUAL: list[tuple[Callable[[], object], object]] = [
    (functools.partial(torch.overrides.has_torch_function_unary, None), False),  # A function mode.
    (torch._C._len_torch_dispatch_stack, 0),
    # A mode that traces before autograd is on neither stack.
    (functools.partial(_is_included, torch.DispatchKey.PreDispatch), False),
    (torch._C._are_functorch_transforms_active, False),
    (functools.partial(operator.getitem, vars(forward_ad), "_current_level"), -1),
    (torch.autograd._profiler_enabled, False),
]
_USUAL_FOR_RECORDING = [
    # As within a subclass's or a mode's own __torch_dispatch__.
    (functools.partial(_is_excluded, torch.DispatchKey.AutogradFunctionality), False),
    (torch._C._dynamo.eval_frame.get_eval_frame_callback, None),  # It would compile our Python.
]
_WITHOUT_AUTOCAST = [
    (functools.partial(torch.is_autocast_enabled, kind), False) for kind in _autocast.DEVICE_TYPES
]


class Recording(NamedTuple):
    """How a call that needs a gradient is made. Without any of these, it is made like any other."""

    record: Callable[[list[Any]], Any] | None = None  # It takes the call's values.
    # For an op with one tensor in each place, these two spare even that call of Python.
    history: Callable[..., Any] | None = None
    derivative: Derivative | None = None


def set_call(overload: Any, kernel: Kernel, recording: Recording, *, is_short: bool) -> None:
    """`opcheck` refuses a function around the op, so the op itself gets a subclass."""
    signature = kernel.signature

    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        """A schema takes no pairs, nor a bare symbol for a list. It reads a tensor as a number."""
        if signature.number_names:
            signature.refuse_lost_gradients(arguments, keywords)
        if signature.lists:
            arguments, keywords = signature.with_flat_lists(arguments, keywords)
        return torch._ops.OpOverload.__call__(overload, *arguments, **keywords)

    casts = kernel.entry.traits["autocast"] and not kernel.is_backward
    parts = SimpleNamespace(
        kernel=kernel.native,
        usual=_USUAL + (_WITHOUT_AUTOCAST if casts else []),
        usual_for_recording=_USUAL_FOR_RECORDING,
        positional=signature.positional,
        slots=signature.slots,
        defaults=tuple(signature.defaults),
        tensor_types=(torch.Tensor, torch.nn.Parameter),
        dtype_type=torch.dtype,
        **recording._asdict(),
        dispatch=dispatch,
    )
    call = _core.eager_call(parts) if is_short else staticmethod(dispatch)
    overload.__class__ = type("OpOverload", (torch._ops.OpOverload,), {"__call__": call})
