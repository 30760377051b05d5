"""An op's derivatives, for PyTorch's autograd."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

import opforge as of
from opforge import _core
from opforge.torch import _batches, _tensors
from opforge.torch._autograd import flat, grouped
from opforge.torch._kernels import BackwardKernel, Kernel, Results

Tensors = Sequence[torch.Tensor]
Gradients = Mapping[int, Sequence[Any]]


def as_arguments(lists: Sequence[list[Any]], takes_lists: Sequence[bool]) -> list[Any]:
    pairs = zip(lists, takes_lists, strict=True)
    return [items if is_list else next(iter(items), None) for items, is_list in pairs]


class NoDerivative:
    """Of an op whose outputs are constants, or that does not declare its gradient."""

    def __init__(self, kernel: Kernel) -> None:
        self.op = kernel.op

    def setup(self, ctx: Any, inputs: Results, attrs: list[Any], outputs: Results) -> None:
        if not self.op.is_gradient_undeclared:
            ctx.mark_non_differentiable(*flat(outputs))

    def gradients(self, ctx: Any, arriving: list[list[Any]], needed: list[list[bool]]) -> Gradients:
        raise RuntimeError(f"{self.op.name}: it has no gradient; its entry needs the key 'grad'")


class FirstDerivative:
    """It is an op of PyTorch's too, so torch.compile can trace it."""

    def __init__(self, kernel: Kernel, backward_op: Callable[..., Tensors]) -> None:
        backward, names = kernel.op.backward, [spec.name for spec in kernel.op.outputs]
        assert backward is not None
        kept = backward.inputs[: -len(names)]
        self.backward_op = backward_op
        self.kept_outputs = [names.index(spec.name) for spec in kept[kernel.input_count :]]
        self.unread = [slot for slot, spec in enumerate(kept) if spec.is_shape_only]
        self.sources = [spec.gradient_of for spec in backward.outputs]
        self.takes_lists = [spec.is_list for spec in backward.inputs]

    def setup(self, ctx: Any, inputs: Results, attrs: list[Any], outputs: Results) -> None:
        kept = [*inputs, *map(outputs.__getitem__, self.kept_outputs)]
        for slot in self.unread:  # So that an input of which only the shape is read can be freed.
            kept[slot] = [x.new_empty_strided(x.shape, [0] * x.ndim) for x in kept[slot]]
        kept += self.more_to_keep(ctx, outputs)
        ctx.save_for_backward(*flat(kept))
        ctx.rest = list(map(len, kept)), attrs, [(y.shape, y.device) for y in flat(outputs)]
        ctx.set_materialize_grads(False)

    def gradients(self, ctx: Any, arriving: list[list[Any]], needed: list[list[bool]]) -> Gradients:
        wanted = flat(needed[slot] for slot in self.sources)
        if not any(wanted):
            return {}
        saved, (kept_counts, attrs, outputs) = ctx.saved_tensors, ctx.rest
        pairs = zip(flat(arriving), outputs, strict=True)
        filled = (_or_zeros(gradient, *output) for gradient, output in pairs)
        inputs = grouped(saved, kept_counts), grouped(filled, map(len, arriving))
        found = iter(self.call_backward(ctx, *inputs, [*attrs, wanted]))
        return {s: [next(found) if flag else None for flag in needed[s]] for s in self.sources}

    def more_to_keep(self, ctx: Any, outputs: Results) -> Results:
        return []

    def call_backward(self, ctx: Any, kept: Results, arriving: Results, rest: list[Any]) -> Tensors:
        return self.backward_op(*as_arguments(kept + arriving, self.takes_lists), *rest)


def _or_zeros(gradient: torch.Tensor | None, shape: Any, device: torch.device) -> torch.Tensor:
    """Nothing arrives at an output that is not used, or that is no float."""
    if gradient is not None and gradient.is_floating_point():
        return gradient
    return torch.zeros((), dtype=torch.float32, device=device).expand(shape)


class HigherDerivatives:
    """Of a backward op. They run through opforge's own tape, and so only eagerly."""

    def __init__(self, kernel: BackwardKernel) -> None:
        self.kernel = kernel
        self.takes_lists = [spec.is_list for spec in kernel.op.inputs]

    def setup(self, ctx: Any, inputs: Results, attrs: list[Any], outputs: Results) -> None:
        ctx.save_for_backward(*flat(inputs))
        *ctx.attrs, ctx.wanted = self.kernel.own_attrs([*inputs, *attrs])[len(inputs) :]

    def gradients(self, ctx: Any, arriving: list[list[Any]], needed: list[list[bool]]) -> Gradients:
        counts, attrs, wanted = list(map(len, needed)), ctx.attrs, ctx.wanted

        def first_order(*tensors: of.Tensor) -> list[of.Tensor]:
            inputs = as_arguments(grouped(tensors, counts), self.takes_lists)
            results = _core.call(self.kernel.op, [*inputs, *attrs])
            present = flat(
                items[: counts[slot]]
                for items, slot in zip(results, self.kernel.sources, strict=True)
            )
            return [x for x, flag in zip(present, wanted, strict=True) if flag]

        found = _pull_back(first_order, self.kernel.dtypes, ctx.saved_tensors, arriving[0])
        return dict(enumerate(grouped(found, counts)))


def _pull_back(
    function: Callable[..., Any], dtypes: _tensors.DTypes, tensors: Tensors, arriving: Tensors
) -> list[torch.Tensor | None]:
    floats = [i for i, x in enumerate(tensors) if x.is_floating_point()]
    count = len(tensors)

    def pulled(*both: of.Tensor) -> list[of.Tensor]:
        gradients = of.vjp(function, *both[:count])[1](list(both[count:]))
        return [gradients[i] for i in floats]

    follow = _batches.over_older_batches(_Followed.apply)
    found = dict(zip(floats, follow(pulled, dtypes, *tensors, *arriving), strict=True))
    return [found.get(i) for i in range(count)]


class _Followed(torch.autograd.Function):
    """Any function of opforge's tensors. Its gradient is such a function again."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.function, ctx.dtypes, *tensors = inputs
        ctx.save_for_backward(*tensors)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> tuple[Any, Any]:
        return _batches.vmap_rule(_Followed.apply)(info, in_dims, *arguments)

    @staticmethod
    def forward(function: Any, dtypes: _tensors.DTypes, *tensors: torch.Tensor) -> Any:
        with _tensors.working_on(_tensors.device_of(tensors)):
            return tuple(map(_tensors.copied, function(*map(dtypes.borrow, tensors))))

    @staticmethod
    def backward(ctx: Any, *arriving: torch.Tensor) -> Any:
        return None, None, *_pull_back(ctx.function, ctx.dtypes, ctx.saved_tensors, arriving)
