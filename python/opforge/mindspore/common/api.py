"""Functions that run as graphs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import opforge
from opforge import _core
from opforge._transforms import trees
from opforge.mindspore.common.tensor import for_mindspore, for_opforge
from opforge.mindspore.context import current_device


class Compiled:
    """A function of MindSpore's tensors, with a graph for each device."""

    def __init__(
        self, function: Callable[..., Any], specs: Sequence[opforge.Spec | None] = ()
    ) -> None:
        self._function = function
        self._specs = specs
        self._graphs: dict[opforge.Device, opforge.Graph] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # Within another graph it is inlined. Within a gradient, its parameters stand for others.
        if _core.is_recording():
            return self._function(*arguments, **keywords)
        arguments, keywords = trees.map_leaves(_without_numpy, (arguments, keywords))
        device = current_device()
        if device not in self._graphs:
            self._graphs[device] = opforge.graph(for_opforge(self._function), *self._specs)
        return for_mindspore(self._graphs[device])(*arguments, **keywords)


def _without_numpy(leaf: Any) -> Any:
    """`graph` would make tensors of NumPy's values, which a primitive does not."""
    if isinstance(leaf, np.ndarray):
        raise TypeError(f"a graph takes a Tensor, not a NumPy array of {leaf.dtype}{leaf.shape}")
    return leaf.item() if isinstance(leaf, np.generic) else leaf


def ms_function(fn: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Makes a function or a method run as a graph, in either mode."""
    if fn is None:
        return ms_function
    compiled = Compiled(fn)

    @functools.wraps(fn)
    def run(*arguments: Any, **keywords: Any) -> Any:
        return compiled(*arguments, **keywords)

    return run


jit = ms_function  # Its name from MindSpore 2 on.
