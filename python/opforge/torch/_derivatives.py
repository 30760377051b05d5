"""The derivatives of an op and of its backward op, for PyTorch's autograd."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from opforge.torch import _higher
from opforge.torch._autograd import Optionals, is_forward_mode
from opforge.torch._functions import Function, Gradient, Looped, Tangent
from opforge.torch._kernels import BackwardKernel, Kernel, Values
from opforge.torch._tensors import leaves, mapped, refilled

# What is kept of a tensor whose elements no gradient reads, so that it can be freed.
_like = operator.attrgetter("shape", "dtype", "device")


def _stand_in(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty_strided(shape, [0] * len(shape), dtype=dtype, device=device)


def _zeros(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """As a gradient, which is a float whatever its output is."""
    kind = dtype if dtype.is_floating_point else torch.float32
    return torch.zeros((), dtype=kind, device=device).expand(shape)


class UndeclaredDerivative(NamedTuple):
    name: str

    def setup(self, ctx: Any, values: Values, outputs: Any) -> Optionals:
        return ()

    def gradients(self, *_: Any) -> Optionals:
        raise RuntimeError(f"{self.name}: it has no gradient; its entry needs the key 'grad'")

    def tangents(self, *_: Any) -> Optionals:
        return self.gradients()


def _gradient_function(kernel: BackwardKernel, values: Values, *, is_per_sample: bool) -> Function:
    gradient = Gradient(kernel, kernel.with_tensors(values, range(len(kernel.tensors_in(values)))))
    return Looped(gradient) if is_per_sample else gradient


class FirstDerivative:
    """It is an op of PyTorch's too, so torch.compile can trace it."""

    def __init__(
        self,
        kernel: BackwardKernel,
        backward_op: Callable[..., Any],
        *,
        is_per_sample: bool = False,
    ) -> None:
        op = kernel.entry.op
        names = [spec.name for spec in op.outputs]
        kept = kernel.op.inputs[: -len(names)]
        self._kernel = kernel
        self._backward_op = backward_op
        self._is_per_sample = is_per_sample
        self._count = len(op.inputs)
        self._has_one_output = len(names) == 1 and not op.outputs[0].is_list
        self._has_many_outputs = len(names) > 1
        self._kept_outputs = [names.index(spec.name) for spec in kept[self._count :]]
        self._unread = [slot for slot, spec in enumerate(kept) if spec.is_shape_only]
        self._has_lists = any(spec.is_list for spec in kept)

    def setup(self, ctx: Any, values: Values, outputs: Any) -> Optionals:
        """Every recorded call pays for this, so it does little for the usual ones."""
        kept, unread, form = [*values[: self._count]], self._unread, None
        by_output = outputs if self._has_many_outputs else (outputs,)
        for output in self._kept_outputs:
            kept.append(by_output[output])
        if self._has_lists:
            slots = (slot for slot, value in enumerate(kept) for _ in leaves(value))
            unread = [place for place, slot in enumerate(slots) if slot in unread]
            kept, form = leaves(kept), mapped(id, kept)
        likes = []
        for place in unread:
            if kept[place] is not None:
                likes.append((place, _like(kept[place])))
                kept[place] = None
        ctx.rest = form, likes, values[self._count :]
        if not self._has_one_output or ctx.moves:
            ctx.outputs = mapped(id, by_output), list(map(_like, leaves(by_output)))
        return kept

    def _values(
        self, ctx: Any, saved: Optionals, arriving: Optionals, moves: Sequence[bool]
    ) -> list[Any]:
        """The backward op's. `moves` says which of the op's tensors are differentiated."""
        (form, likes, attrs), kept = ctx.rest, list(saved)
        for place, like in likes:
            kept[place] = _stand_in(*like)
        kept = kept if form is None else refilled(form, iter(kept))
        if not self._has_one_output or ctx.moves:
            pairs = zip(arriving, ctx.outputs[1], strict=True)
            filled = (
                g if g is not None and g.is_floating_point() else _zeros(*y) for g, y in pairs
            )
            arriving = refilled(ctx.outputs[0], filled)
        slots = (slot for slot in range(self._count) for _ in leaves(kept[slot]))
        wanted = [
            flag for flag, slot in zip(moves, slots, strict=True) if slot in self._kernel.sources
        ]
        return [*kept, *arriving, *attrs, wanted]

    def gradients(
        self, ctx: Any, saved: Optionals, arriving: Optionals, needed: Sequence[bool]
    ) -> Optionals:
        return self._gradients(
            self._values(ctx, saved, arriving, needed), len(needed), self._backward_op
        )

    def _gradients(self, values: Values, count: int, backward_op: Callable[..., Any]) -> Optionals:
        places = self._kernel.wanted_in(values)
        found = dict(zip(places, backward_op(*values) if places else (), strict=True))
        return [found.get(place) for place in range(count)]

    def tangents(self, ctx: Any, saved: Optionals, tangents: Optionals) -> Optionals:
        outputs = [dtype for _, dtype, _ in ctx.outputs[1]]
        values = self._values(ctx, saved, [None] * len(outputs), [t is not None for t in tangents])
        moving = [tangents[place] for place in self._kernel.wanted_in(values)]
        tensors = self._kernel.tensors_in(values)
        changes = tensors[len(tensors) - len(outputs) :]  # Zeros.
        if moving:
            gradient = _gradient_function(self._kernel, values, is_per_sample=False)
            function: Function = Tangent(gradient, len(tensors), len(outputs))
            changes = _higher.apply(
                Looped(function) if self._is_per_sample else function, [*tensors, *moving]
            )
        return [
            t if own.is_floating_point else None for t, own in zip(changes, outputs, strict=True)
        ]


class SavingDerivative(FirstDerivative):
    """
    It reads what the forward kernel saved, in eager calls. The op `from_saved` takes the op's
    inputs, then its output, its saved values, or both.
    """

    def __init__(
        self,
        kernel: BackwardKernel,
        backward_op: Callable[..., Any],
        from_saved_op: Callable[..., Any],
    ) -> None:
        super().__init__(kernel, backward_op)
        entry = kernel.entry
        assert entry.op.from_saved is not None
        self._forward = Kernel(entry, entry.op.saving or entry.op)
        self._saves_values = entry.op.saving is not None
        self._reads_output = entry.op.from_saved.inputs[self._count].is_optional
        self._from_saved_op = from_saved_op

    def compute(self, values: list[Any]) -> tuple[Values, Any]:
        """The values for `setup`, which end with the saved ones, and the outputs."""
        outputs = self._forward.compute(values)
        if not self._saves_values:
            return [*values, []], outputs
        return [*values, outputs[-1]], outputs[:-1] if self._has_many_outputs else outputs[0]

    def setup(self, ctx: Any, values: Values, outputs: Any) -> Optionals:
        more = []
        if self._reads_output:
            # Autograd would refuse a saved tensor that has been written, so it gets an alias that
            # does not count writes. The probe counts them, and holds no memory.
            output = outputs[0] if self._has_many_outputs else outputs
            ctx.probe, ctx.version = output.detach(), output._version
            ctx.probe.data = output.new_empty(0)
            more.append(output.data)
        return [*super().setup(ctx, values[:-1], outputs), *more, *values[-1]]

    def gradients(
        self, ctx: Any, saved: Optionals, arriving: Optionals, needed: Sequence[bool]
    ) -> Optionals:
        count = self._count
        values = self._values(ctx, saved[:count], arriving, needed)
        # A higher derivative must follow the inputs alone, and only the backward op has rules.
        is_followed = (
            torch.is_grad_enabled()
            or is_forward_mode()
            or torch._C._are_functorch_transforms_active()
        )
        if is_followed or not all(g is None or type(g) is torch.Tensor for g in arriving):
            return self._gradients(values, len(needed), self._backward_op)
        more: list[Any] = []
        if self._reads_output:
            more.append(saved[count] if ctx.probe._version == ctx.version else None)
        if self._saves_values:
            more.append(list(saved[count + self._reads_output :]))
        return self._gradients(
            values, len(needed), lambda *own: self._from_saved_op(*own[:count], *more, *own[count:])
        )


class SecondDerivative(_higher.DerivativeOfFunction):
    """Of a backward op."""

    def __init__(self, kernel: BackwardKernel, *, is_per_sample: bool) -> None:
        self._kernel = kernel
        self._is_per_sample = is_per_sample

    def setup(self, ctx: Any, values: Values, outputs: Any) -> Optionals:
        ctx.function = _gradient_function(self._kernel, values, is_per_sample=self._is_per_sample)
        return self._kernel.tensors_in(values)
