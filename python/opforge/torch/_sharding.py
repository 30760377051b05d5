"""
An op on DTensors. Along each dimension of the mesh it runs on the shards if they are cut along a
free axis, and otherwise on the whole tensors.

torch.distributed.tensor.experimental.register_sharding would keep one decision for calls whose axes
differ, and would write an update to a copy.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from opforge.torch._axes import Label
from opforge.torch._calls import Call, Traced
from opforge.torch._kernels import Kernel, Values
from opforge.torch._tensors import leaves, refilled

Placements = tuple[Placement, ...]  # One for each dimension of the mesh.


class _Plan(NamedTuple):
    arguments: list[Placements]
    results: list[tuple[Placements, list[int]]]  # With their whole shapes.


def _part_sizes(size: int, counts: Sequence[int]) -> set[int]:
    """Of all ranks' shards, as torch.chunk cuts them. Every rank must come to one decision."""
    sizes = {size}
    for count in counts:
        steps = ((whole, -(-whole // count)) for whole in sizes)
        sizes = {min(step, max(whole - k * step, 0)) for whole, step in steps for k in range(count)}
    return sizes


def _can_cut(
    call: Call, whole: Traced, labels: Sequence[Label | None], mesh: Sequence[int]
) -> bool:
    sizes = {}
    for label in filter(None, labels):
        size = next(x.shape[axis] for x in whole.flows if (axis := x.axis_of(label)) is not None)
        sizes[label] = _part_sizes(
            size, [n for n, own in zip(mesh, labels, strict=False) if own is label]
        )
    parts = (dict(zip(sizes, own, strict=True)) for own in itertools.product(*sizes.values()))
    return all(call.is_divisible(whole, part) for part in parts)


def _suits_outputs(call: Call, whole: Traced, label: Label) -> bool:
    specs = [
        y for y, items in zip(call.forward.op.outputs, whole.outputs, strict=True) for _ in items
    ]
    for spec, y, flow in zip(specs, leaves(whole.outputs), whole.flows[call.count :], strict=True):
        if flow.is_sum_along(label):
            adds_up = y.dtype.itemsize > 1 if y.dtype.kind == "float" else flow.holds_sums
            if spec.updates >= 0 or not adds_up:
                return False
        # Every rank would add the gradient that arrives at a result which all of them have.
        elif flow.axis_of(label) is None and call.kernel.is_backward:
            return False
    return True


def _labels(
    call: Call, whole: Traced, given: Sequence[Placements], mesh: Sequence[int]
) -> list[Label | None]:
    """For each dimension of the mesh. The largest tensors cost most to move, so they decide."""
    roles, free = call.roles(whole.outputs)[0], whole.trace.free_labels()
    by_size = sorted(zip(roles, given, strict=True), key=lambda pair: -whole.flows[pair[0]].size)
    chosen: list[Label | None] = []
    for dimension in range(len(mesh)):
        cuts = ((role, own[dimension]) for role, own in by_size)
        labels = (whole.flows[role].labels[cut.dim] for role, cut in cuts if type(cut) is Shard)
        candidates = dict.fromkeys(own.leader for own in labels if own and own.leader in free)
        fits = (
            own
            for own in candidates
            if _suits_outputs(call, whole, own) and _can_cut(call, whole, [*chosen, own], mesh)
        )
        chosen.append(next(fits, None))
    return chosen


@functools.lru_cache(1024)
def _plan(call: Call, given: tuple[Placements, ...], mesh: tuple[int, ...]) -> _Plan | None:
    """None if all run on the whole tensors."""
    whole = call.traced(call.shapes)
    labels = _labels(call, whole, given, mesh) if whole else []
    if not whole or not any(labels):
        return None

    def placement(role: int, label: Label | None, *, is_result: bool) -> Placement:
        flow = whole.flows[role]
        if label and (axis := flow.axis_of(label)) is not None:
            return Shard(axis)
        is_part = label and is_result and (call.kernel.is_backward or flow.is_sum_along(label))
        return Partial() if is_part else Replicate()

    arguments, results = call.roles(whole.outputs)
    return _Plan(
        [tuple(placement(role, own, is_result=False) for own in labels) for role in arguments],
        [
            (tuple(placement(role, own, is_result=True) for own in labels), whole.flows[role].shape)
            for role in results
        ],
    )


def _distributed(kernel: Kernel, x: torch.Tensor, slot: int, mesh: Any) -> DTensor:
    if isinstance(x, DTensor):
        if x.device_mesh != mesh:
            raise ValueError(f"{kernel.op.name}: its DTensors lie on different meshes")
        return x
    # A backward op also gets stand-ins for what it does not read, and zeros where nothing arrived.
    if x.ndim > 0 and not (kernel.is_backward and not any(x.stride())):
        raise TypeError(
            f"{kernel.op.name}: {kernel.op.inputs[slot].name} is a plain tensor beside DTensors; "
            "make it one, or give it rank 0"
        )
    return DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim, run_check=False)


def _from_part(y: torch.Tensor, mesh: Any, placements: Placements, shape: Sequence[int]) -> DTensor:
    """The whole has the order of axes that the part has. Those of an empty part are row-major."""
    order = y.dim_order() if y.numel() else range(y.ndim)
    strides = torch.empty_permuted(shape, list(order), device="meta").stride()
    return DTensor.from_local(
        y, mesh, placements, run_check=False, shape=torch.Size(shape), stride=strides
    )


def _run_on_shards(
    forward: Kernel | None, kernel: Kernel, overload: Callable[..., Any], values: Values
) -> Any:
    """Without `forward`, the call has no rule."""
    given, slots = kernel.tensors_in(values), kernel.slots_of(values)
    mesh = next(x.device_mesh for x in given if isinstance(x, DTensor))
    whole = (Replicate(),) * mesh.ndim
    with torch.no_grad():
        tensors = [
            _distributed(kernel, x, slot, mesh) for x, slot in zip(given, slots, strict=True)
        ]
        call = forward and Call(forward, kernel, values, [x.shape for x in tensors])
        plan = call and _plan(call, tuple(tuple(x.placements) for x in tensors), tuple(mesh.shape))
        placed = [
            x.redistribute(placements=plan.arguments[i] if plan else whole)
            for i, x in enumerate(tensors)
        ]
        # A scalar stays where it is: one on the CPU may meet a GPU's tensors.
        parts = [
            x if x.ndim == 0 and not isinstance(x, DTensor) else own.to_local()
            for x, own in zip(given, placed, strict=True)
        ]
        results = kernel.signature.call(overload, kernel.with_tensors(values, parts))
        for x, own, slot in zip(tensors, placed, slots, strict=True):
            if slot in kernel.signature.written and own.placements != x.placements:
                x.to_local().copy_(own.redistribute(placements=x.placements).to_local())
        layouts = plan.results if plan else [(whole, list(y.shape)) for y in leaves(results)]
        pairs = zip(leaves(results), layouts, strict=True)
        return refilled(results, (_from_part(y, mesh, *layout) for y, layout in pairs))


def _rule(
    forward: Kernel | None,
    kernel: Kernel,
    _kind: Any,
    overload: Any,
    _types: Any,
    arguments: Any,
    keywords: Any,
) -> Any:
    return _run_on_shards(forward, kernel, overload, kernel.signature.bind(arguments, keywords))


def register(
    library: torch.library.Library, forward: Kernel | None, kernel: Kernel, overload: Any
) -> None:
    rule = functools.partial(_rule, forward, kernel)
    torch.library.register_torch_dispatch(overload, DTensor, rule, lib=library)
