"""Values for the integer inputs that a kernel's subscripts and loops depend on: valid, and bad."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..catalogue.model import SampleInput
from ..kernel.graph import Node, in_order
from ..nests.model import Array as Stored
from ..nests.model import reads_in
from ..nests.program import NestProgram
from .calls import Call
from .numbers import Array

# Whether a call passes its checks with these values for some inputs.
Passes = Callable[[Call, Mapping[str, Array]], bool]


@dataclass(frozen=True)
class Role:
    starts_loops: bool  # Offsets: they ascend.
    stops_loops: bool  # Lengths: a reference may not take 0.


def index_roles(program: NestProgram) -> dict[str, Role]:
    def inputs_in(roots: list[Node]) -> set[Stored]:
        found = {read.value for read in reads_in(roots)}
        for statement in reversed(program.statements):
            found |= set(statement.sources) if statement.target in found else set()
        return found

    ragged = [node for node in in_order(program.roots) if node.op == "index"]
    starts, stops = (inputs_in([variable.args[end] for variable in ragged]) for end in (0, 1))
    checked = inputs_in([place for s in program.statements if s.is_check for place in s.subscripts])
    catalogue, roles = program.algebra.catalogue, {}
    for arg in program.op.inputs:
        array = program.arrays.get(arg)
        if array in starts | stops | checked and all(
            d.kind in ("int", "uint") for d in catalogue.dtypes_of(arg.type)
        ):
            roles[arg.name] = Role(array in starts, array in stops)
    return roles


def with_ranges(call: Call, roles: Mapping[str, Role], passes: Passes) -> Call | None:
    """Each of those inputs that has no `range` gets about the widest that is valid."""
    given = {name: own.range for name, own in call.samples.items() if own.range and name in roles}
    free = [name for name in roles if name not in given and call.shapes[name]]
    # While a loop is empty, any index within it would pass.
    free.sort(key=lambda name: not (roles[name].starts_loops or roles[name].stops_loops))

    def is_valid(ranges: Mapping[str, tuple[float, float]]) -> bool:
        trials = zip(
            *(_trials(call.shapes[name][0], *ranges[name]) for name in ranges if call.shapes[name]),
            strict=True,
        )
        names = [name for name in ranges if call.shapes[name]]
        return all(passes(call, dict(zip(names, values, strict=True))) for values in trials)

    options = (given | dict.fromkeys(free, (least, least)) for least in (0, 1))
    ranges = next(filter(is_valid, options), None) if free else given
    if ranges is None:
        return None
    sizes = {size for shapes in call.shapes.values() for shape in shapes for size in shape}
    spans = sizes | {a * b for a, b in itertools.product(sizes, sizes)}
    tops = sorted({n - less for n in spans for less in (0, 1) if less < n <= max(call.size, 1)})
    samples = dict(call.samples)
    for name in free:
        low, role = ranges[name][0], roles[name]
        count = bisect.bisect(
            tops, False, key=lambda top: not is_valid({**ranges, name: (low, max(top, low))})
        )
        high = max([low, *tops[:count]])
        wider = (min(1, high) if not role.starts_loops else low) if role.stops_loops else -1
        ranges[name] = (wider, high) if is_valid({**ranges, name: (wider, high)}) else (low, high)
        own = samples.get(name, SampleInput((), None))
        samples[name] = replace(
            own, range=ranges[name], is_sorted=own.is_sorted or role.starts_loops
        )
    return replace(call, samples=samples)


def _trials(shape: list[int], low: float, high: float) -> Iterator[Array]:
    """The extremes, and both of them side by side."""
    in_turn = np.where(np.arange(math.prod(shape)) % 2 == 0, low, high).reshape(shape)
    return (
        np.broadcast_to(np.asarray(v, np.int64), shape)
        for v in (low, high, in_turn, low + high - in_turn)
    )


def spoilt(values: Array, limit: int) -> Iterator[Array]:
    """Each with one element that may be a bad index."""
    for place, bad in itertools.product((0, -1), (-1, limit)) if values.size else ():
        changed = np.array(values)
        changed.flat[place] = np.clip(
            bad, np.iinfo(values.dtype).min, min(np.iinfo(values.dtype).max, 2**62)
        )
        yield changed
