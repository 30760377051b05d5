"""
One op of PyTorch's that runs any of the functions of _functions.py, which it knows by a number.

As an op, it gets from the dispatcher what a torch.autograd.Function would not: torch.func's
transforms in any order, and tensors that are not what their memory says.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from opforge import _core
from opforge.torch import _autograd, _loops, _tensors
from opforge.torch._autograd import Optionals
from opforge.torch._functions import Function, Looped
from opforge.torch._kernels import Values

_functions: dict[int, Function] = {}  # Each only while it is being called.
_numbers = itertools.count()


def apply(function: Function, tensors: Sequence[Any]) -> list[torch.Tensor]:
    _functions[number := next(_numbers)] = function
    try:
        results: list[torch.Tensor] = _op(list(tensors), number)
    finally:
        del _functions[number]
    return results


class DerivativeOfFunction:
    """Of `ctx.function`."""

    def setup(self, ctx: Any, values: Values, outputs: Any) -> Optionals:
        tensors: Optionals = values[0]
        ctx.function = _functions[values[1]]
        return tensors

    def gradients(
        self, ctx: Any, saved: Optionals, arriving: Optionals, needed: Sequence[bool]
    ) -> Optionals:
        varied = [place for place, flag in enumerate(needed) if flag]
        reached = [place for place, gradient in enumerate(arriving) if gradient is not None]
        pulled = ctx.function.pulled(len(saved), varied, reached)
        found = dict(
            zip(varied, apply(pulled, [*saved, *(arriving[i] for i in reached)]), strict=True)
        )
        return [found.get(place) for place in range(len(saved))]

    def tangents(self, ctx: Any, saved: Optionals, tangents: Optionals) -> Optionals:
        varied = [place for place, tangent in enumerate(tangents) if tangent is not None]
        return apply(
            ctx.function.pushed(len(saved), varied), [*saved, *(tangents[i] for i in varied)]
        )


def _function_for(number: int) -> Function:
    if number not in _functions:
        raise NotImplementedError(_ONLY_EAGER)
    return _functions[number]


def _run(tensors: list[torch.Tensor], number: int) -> list[torch.Tensor]:
    function = _function_for(number)
    with _tensors.working_on(tensors):
        borrowed = [_core.borrow_from_torch(x, function.catalogue, False) for x in tensors]
        return list(map(_core.copy_to_torch, function(borrowed)))


_ONLY_EAGER = "opforge's forward mode and higher derivatives run only eagerly, and cannot be traced"


def _fake(*_: Any) -> list[torch.Tensor]:
    raise NotImplementedError(_ONLY_EAGER)


def _with_history(keys: Any, tensors: list[torch.Tensor], number: int) -> Any:
    outputs = _autograd.below_autograd(_op, keys, (tensors, number), {})
    moves = _autograd.has_tangents(tensors)
    if not moves and not _autograd.needs_gradient(tensors):
        return outputs
    call = (DerivativeOfFunction(), (tensors, number), outputs, moves)
    return _autograd.with_history(_history, call, tensors)


def _over_a_batch(
    info: Any, axes: Any, tensors: list[torch.Tensor], number: int
) -> tuple[Any, Any]:
    batched = (
        _loops.batch_first(x, axis, info.batch_size)
        for x, axis in zip(tensors, axes[0], strict=True)
    )
    results = apply(Looped(_function_for(number)), list(batched))
    return results, [0] * len(results)


_library = torch.library.Library("opforge_adapter", "DEF")
_library.define("derivative(Tensor[] tensors, int function) -> Tensor[]")
_op = torch.ops.opforge_adapter.derivative.default
_history = _autograd.history_for("higher_derivative")
torch.library.register_kernel(_op, None, _run, lib=_library)
torch.library.register_fake(_op, _fake, lib=_library)
torch.library.register_vmap(_op, _over_a_batch, lib=_library)
_library.impl("derivative", torch.compiler.disable(_with_history), "Autograd", with_keyset=True)
_library.impl("derivative", _loops.over_older_batches(_op), "Batched")
