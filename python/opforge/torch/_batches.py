"""
How a call takes a whole batch at once. The batch joins an axis that the call has, or becomes a new
first axis of a kernel.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from opforge import _core
from opforge.torch._axes import Label
from opforge.torch._calls import Call, Traced
from opforge.torch._tensors import leaves

_PLANS_KEPT = 1024


class Batching(NamedTuple):
    """For each tensor of the call and each result, its shape for one sample and for the batch."""

    arguments: list[tuple[int, list[int]] | None]  # With the batch's axis. None is left as it is.
    results: list[tuple[int, list[int]]]  # The batch's axis, and one sample's shape.
    attrs: dict[str, Any]  # Some attributes' new values.

    def argument(self, place: int, x: torch.Tensor) -> torch.Tensor:
        """From one that has the batch first."""
        plan = self.arguments[place]
        assert plan is not None
        return x.movedim(0, plan[0]).reshape(plan[1])

    def result(self, place: int, y: torch.Tensor, size: int) -> tuple[torch.Tensor, int]:
        axis, shape = self.results[place]
        return y.reshape([*shape[:axis], size, *shape[axis:]]), axis


def _batching(
    call: Call,
    sample: list[list[Any]],
    axes: Sequence[int | None],
    shapes: Sequence[list[int]],
    attrs: dict[str, Any],
) -> Batching:
    """`axes` and `shapes` are by role."""
    arguments, results = call.roles(sample)
    alone = [*call.shapes, *(list(y.shape) for y in leaves(sample))]
    return Batching(
        [None if (axis := axes[role]) is None else (axis, shapes[role]) for role in arguments],
        [(axes[role] or 0, alone[role]) for role in results],
        attrs,
    )


def _needed(call: Call, batched: Sequence[bool]) -> set[int]:
    """The inputs that must have the batch. Each sample has its own gradient."""
    return {place for place in range(call.count) if batched[place]} | set(call.wanted)


def _free_label(call: Call, whole: Traced, place: int, axis: int) -> Label | None:
    """That of an input's axis, if every output has it."""
    own = whole.flows[place].labels[axis]
    if own is None or own.leader not in whole.trace.free_labels():
        return None
    return own.leader if None not in whole.axes(own.leader)[call.count :] else None


def along_a_new_axis(
    call: Call, batched: Sequence[bool], size: int, *, is_checked: bool
) -> Batching | None:
    """Unless `is_checked`, the op's `require` need not accept the wider call."""
    traits, needed = call.forward.entry.traits, _needed(call, batched)
    is_derived = not (call.kernel.is_backward and traits["has_written_gradient"])
    sample = (
        call.traced(call.shapes) if traits["is_kernel"] and (is_checked or is_derived) else None
    )
    if sample is None or not needed:
        return None
    padding = [sample.trace.padding[slot] for slot in call.slots]
    if any(padding[place] is None for place in needed):
        return None
    # All that can, since a kernel may rely on inputs whose shapes `require` makes equal.
    shapes = [
        shape
        if added is None or (place not in needed and added > 0)
        else [size, *[1] * added, *shape]
        for place, (shape, added) in enumerate(zip(call.shapes, padding, strict=True))
    ]
    attrs = _shifted_axes(call, padding)
    outputs = call.infer(shapes, attrs) if is_checked else sample.outputs
    whole = outputs and call.traced(shapes, attrs, outputs=outputs)
    label = whole and _free_label(call, whole, min(needed), 0)
    if not whole or not label or whole.trace.facts != sample.trace.facts:
        return None
    if max(x.ndim for x in whole.flows) > _core.max_rank():
        return None
    axes = whole.axes(label)
    for x, one, axis in zip(
        whole.flows[call.count :], sample.flows[call.count :], axes[call.count :], strict=True
    ):
        if axis != 0 or [n for n in x.shape[1:] if n != 1] != [n for n in one.shape if n != 1]:
            return None
    return _batching(call, sample.outputs, axes, [x.shape for x in whole.flows], attrs)


def _shifted_axes(call: Call, padding: Sequence[int | None]) -> dict[str, Any]:
    """The attribute that `over` names must leave the new axis out."""
    name = call.forward.entry.traits["over"]
    if name is None:
        return {}
    slot = call.forward.signature.slots[name]
    value, rank = (
        call.values[slot],
        max(len(s) + (n or 0) for s, n in zip(call.shapes, padding, strict=True)),
    )
    if value is None and call.forward.signature.types[slot].startswith("SymInt[]"):
        return {name: list(range(-rank, 0))}
    if isinstance(value, list | tuple):
        return {name: [axis + (axis >= 0) for axis in value]}
    return {name: value if value is None else value + (value >= 0)}


def _within_an_axis(call: Call, batched: Sequence[bool], size: int) -> Batching | None:
    needed, sample = _needed(call, batched), call.traced(call.shapes)
    if sample is None or not needed:
        return None
    # An axis of size 1 has no label, so the first one is tried in any case.
    first = [0 if place in needed and shape else None for place, shape in enumerate(call.shapes)]
    for axes in [
        *(sample.axes(label)[: call.count] for label in sample.trace.free_labels()),
        first,
    ]:
        if any(axes[place] is None for place in needed):
            continue
        pairs = zip(call.shapes, axes, strict=True)
        whole = call.traced(
            [[n * size if i == axis else n for i, n in enumerate(s)] for s, axis in pairs]
        )
        place = min(needed)
        label = whole and _free_label(call, whole, place, axes[place] or 0)
        if not whole or not label or whole.axes(label)[: call.count] != axes:
            continue
        if call.is_divisible(whole, {label: call.shapes[place][axes[place] or 0]}):
            return _batching(
                call, sample.outputs, whole.axes(label), [x.shape for x in whole.flows], {}
            )
    return None


@functools.lru_cache(_PLANS_KEPT)
def for_the_op_itself(call: Call, batched: tuple[bool, ...], size: int) -> Batching | None:
    return along_a_new_axis(call, batched, size, is_checked=True) or _within_an_axis(
        call, batched, size
    )


@functools.lru_cache(_PLANS_KEPT)
def for_its_kernel(call: Call, batched: tuple[bool, ...], size: int) -> Batching | None:
    return along_a_new_axis(call, batched, size, is_checked=False)
