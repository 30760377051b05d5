"""Times a catalogue's ops, each in turn with a copy of as many bytes."""

import functools
import itertools
import statistics
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import opforge as of
from opforge import _core, ops
from opforge._transforms import trees
from opforge.cli import laps
from opforge.codegen.cases.workloads import Workload, workloads
from opforge.codegen.catalogue.dtypes import DType
from opforge.codegen.catalogue.model import Op
from opforge.codegen.check import Checked

_LAPS = 7
_LAP_SECONDS = 0.002  # At least.

Action = Callable[[], object]


def run_benchmark(
    checked: Checked,
    catalogue: _core.Catalogue,
    dtypes: Sequence[DType],
    sizes: Sequence[int],
    device: of.Device,
) -> None:
    library = catalogue.contents(catalogue.name)
    of.synchronize(device)  # Without that GPU, this is the error.
    place = f"{device} ({_core.gpu_name(device.index)})" if device.type == "cuda" else device
    print(f"{place}, {of.instruction_set()}, {of.num_threads()} threads; medians of {_LAPS} laps.")
    width = max(len(f"{lowered.name} gradient") for lowered in checked.ops)
    print(
        f"{'op':{width}}  {'dtype':16}{'elements':>10}{'time, us':>12}{'GB/s':>8}{'of a copy':>11}"
    )
    for lowered, dtype, size in itertools.product(checked.ops, dtypes, sizes):
        refusal = "it has no valid call of this size; add 'samples'"
        for workload in workloads(lowered.op, checked.catalogue, dtype, size):
            try:
                timed = list(_actions(lowered.op, library, workload, device))
            except (ValueError, TypeError, IndexError) as error:
                refusal = str(error)
                continue
            for name, action, tensors in timed:
                figures = _figures(action, tensors)
                print(f"{name:{width}}  {workload.dtype.name:15} {figures}", flush=True)
            break
        else:
            print(f"{lowered.name:{width}}  not timed: {refusal}")


def _tensors_in(tree: object) -> list[of.Tensor]:
    return [leaf for leaf in trees.flatten(tree)[0] if isinstance(leaf, of.Tensor)]


def _actions(
    op: Op, library: Mapping[str, Any], workload: Workload, device: of.Device
) -> Iterator[tuple[str, Action, list[of.Tensor]]]:
    """The op and its gradient, each with the tensors that it takes and gives."""
    attrs = {
        k: library[v.name] if isinstance(v, DType) else v for k, v in workload.call.attrs.items()
    }
    attrs |= {"device": device} if "device" in attrs else {}
    inputs = {}
    for arg, listed in zip(op.inputs, workload.inputs, strict=True):
        tensors = [
            of.asarray(x.values, dtype=library[x.dtype.name], device=device, copy=True)
            for x in listed
        ]
        inputs[arg.name] = tensors if arg.is_list else next(iter(tensors), None)
    forward = functools.partial(library[op.name], **inputs, **attrs)
    outputs = forward()
    yield op.name, forward, _tensors_in([inputs, outputs])
    if op.gradients and workload.dtype.is_float:
        _, pull = of.vjp(lambda given: library[op.name](**given, **attrs), inputs)
        backward = functools.partial(pull, trees.map_leaves(_arriving, outputs))
        yield f"{op.name} gradient", backward, _tensors_in([inputs, outputs, backward()])


def _arriving(output: of.Tensor) -> of.Tensor | None:
    return of.ones_like(output) if output.dtype.kind == "float" else None


def _figures(action: Action, tensors: Sequence[of.Tensor]) -> str:
    device, sizes = tensors[-1].device, [x.size or 0 for x in tensors]
    moved = sum(size * x.dtype.itemsize for size, x in zip(sizes, tensors, strict=True))
    source, target = (of.ones(moved // 2, dtype=ops.uint8, device=device) for _ in range(2))
    sides = {"op": action, "copy": lambda: ops.assign(target, source)}
    times = laps.in_turn({name: _lap(own, device) for name, own in sides.items()}, _LAPS)
    seconds = statistics.median(lap["op"] for lap in times)
    share = statistics.median(lap["copy"] / lap["op"] for lap in times)
    return f"{max(sizes):10}{seconds * 1e6:12.2f}{moved / seconds / 1e9:8.1f}{share:11.0%}"


def _lap(action: Action, device: of.Device) -> laps.Lap:
    timer, wait = timeit.Timer(action), functools.partial(of.synchronize, device)
    action()  # Memory is touched for the first time.
    count = max(round(_LAP_SECONDS / laps.seconds(timer, 1, wait)), 1)
    return functools.partial(laps.seconds, timer, count, wait)
