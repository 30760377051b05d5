"""The hard inputs of the accuracy audit."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..catalogue.dtypes import DType
from ..catalogue.model import Catalogue, Op
from ..kernel.subscripts import has_subscripts
from .calls import Call
from .expected import Arrays, Types
from .numbers import Array, cast
from .suites import ONE_SIZE, ForwardSuite, spread

_MOST_CALLS = 4  # With different attributes.
_FEW = 12  # Elements, where a gradient takes finite differences.
_CONSTANTS = (0.7, 123.4, 3001.7, 54321.9)  # Whether a sum of one is exact is a matter of luck.
_TAILS = (4, 120)  # To beyond where exp overflows float32.

Change = Callable[[Array], Array]


@dataclass(frozen=True)
class Probe:
    kind: str  # One of HARD_KINDS.
    call: Call
    types: Types
    arrays: Arrays
    without_offset: Arrays | None = None

    @property
    def headroom(self) -> float:
        """The scale of the arriving gradient, which would itself make a huge input overflow."""
        return 2.0**-12 if self.kind == "overflow" else 1


def is_map(op: Op) -> bool:
    """Whether each result depends on one element of each input."""
    return op.body_kind == "kernel" and op.over is None and not has_subscripts(op)


def is_derived(op: Op) -> bool:
    """Whether it is a kernel without a gradient that is written by hand."""
    return op.body_kind == "kernel" and not any(op.gradients.values())


def probes(op: Op, catalogue: Catalogue, dtype: DType) -> Iterator[Probe]:
    """Each float input takes its turn, then all together. One with a `range` stays within it."""
    suite = ForwardSuite(op, catalogue, ONE_SIZE[:1] if is_derived(op) else (_FEW,))
    # The largest call for each choice of attributes.
    calls = {repr(c.attrs): c for c in sorted(suite.calls, key=lambda c: c.size) if c.size}
    chosen = spread(list(calls.values()), _MOST_CALLS)
    for call, _, types in (t for c in chosen for t in suite.typed([(c, "plain")], dtype)):
        plain = Probe("plain", call, types, suite.draw(call, "plain", types))
        yield plain
        free = [
            arg.name
            for arg in op.inputs
            if types[arg.type] == dtype and plain.arrays[arg.name] and _is_free(call, arg.name)
        ]
        for names in [[name] for name in free] + [free] * (len(free) > 1):
            yield from _Hardener(op, plain, names, dtype).probes()


def _is_free(call: Call, name: str) -> bool:
    sample = call.samples.get(name)
    return sample is None or (sample.range is None and not sample.is_sorted)


class _Hardener:
    """Puts hard values into some inputs of a plain call."""

    def __init__(self, op: Op, plain: Probe, names: Sequence[str], dtype: DType) -> None:
        self.op = op
        self.plain = plain
        self.names = names
        self.dtype = dtype
        self.random = np.random.default_rng(zlib.crc32(" ".join(names).encode()))

    def probes(self) -> Iterator[Probe]:
        layout = self.dtype.floats
        least = layout.smallest / layout.eps
        for value in _CONSTANTS:
            yield self._shifted("constant", np.zeros_like, value)
        # On this grid, adding the offset rounds nothing.
        offset = 2.0 ** (layout.mantissa * 2 // 3)
        grid = 2 * offset * layout.eps
        for sign in (1, -1):
            yield self._shifted("offset", lambda x: np.rint(x / grid) * grid, sign * offset)
        yield self._sized("tails", *_TAILS)
        yield self._sized("overflow", layout.max**0.5, layout.max)
        yield self._sized("underflow", least, least**0.5)
        if len(self.names) == 1:  # Two infinities may have no common limit.
            yield from map(self._infinite, (np.inf, -np.inf))

    def _changed(self, change: Change) -> Arrays:
        changed = {
            n: [cast(change(x), self.dtype) for x in self.plain.arrays[n]] for n in self.names
        }
        return {**self.plain.arrays, **changed}

    def _shifted(self, kind: str, base: Change, offset: float) -> Probe:
        arrays = self._changed(lambda x: base(x) + offset)
        return replace(self.plain, kind=kind, arrays=arrays, without_offset=self._changed(base))

    def _sized(self, kind: str, low: float, high: float) -> Probe:
        def change(x: Array) -> Array:
            return np.asarray(np.copysign(low * (high / low) ** self.random.random(x.shape), x))

        return replace(self.plain, kind=kind, arrays=self._changed(change))

    def _infinite(self, value: float) -> Probe:
        """Unless the op is a map, only one element is."""
        (name,) = self.names
        first, *others = self.plain.arrays[name]
        changed = np.array(first)
        changed.flat[: None if is_map(self.op) else 1] = value
        return replace(
            self.plain, kind="infinity", arrays={**self.plain.arrays, name: [changed, *others]}
        )
