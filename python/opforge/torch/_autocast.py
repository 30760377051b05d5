"""Under torch.autocast, an op whose entry has the key `autocast` gets its float inputs cast."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from opforge.torch._kernels import Kernel
from opforge.torch._tensors import mapped

DEVICE_TYPES = ("cpu", "cuda")


def register(library: torch.library.Library, kernel: Kernel, overload: Callable[..., Any]) -> None:
    for device_type in DEVICE_TYPES:
        run = functools.partial(_run, device_type, kernel, overload)
        library.impl(kernel.name, run, f"Autocast{device_type.upper()}")


def _run(
    device_type: str,
    kernel: Kernel,
    overload: Callable[..., Any],
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    traits, values = kernel.entry.traits, kernel.signature.bind(arguments, keywords)
    dtype = (
        torch.get_autocast_dtype(device_type) if traits["autocast"] == "narrow" else torch.float32
    )

    def cast(x: torch.Tensor) -> torch.Tensor:
        """As in PyTorch, float64 is left alone."""
        takes_part = (
            x.is_floating_point() and x.dtype != torch.float64 and x.device.type == device_type
        )
        return x.to(dtype) if takes_part else x

    for slot in traits["cast_inputs"].get(str(dtype).removeprefix("torch."), ()):
        values[slot] = mapped(cast, values[slot])
    with torch.autocast(device_type, enabled=False):
        return kernel.signature.call(overload, values)
