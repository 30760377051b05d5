"""One case of the matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..catalogue.dtypes import DType
from .calls import THREADED
from .expected import Bounds
from .numbers import Array

_MIDDLING = 5000  # Elements: enough for several blocks.


@dataclass(frozen=True)
class Input:
    dtype: DType
    values: Array


@dataclass(frozen=True)
class Case:
    """An output that is None is not asked for."""

    name: str
    inputs: Sequence[Sequence[Input]]
    attrs: Mapping[str, object]
    outputs: Sequence[Sequence[Bounds] | None] = ()
    raises: str | None = None
    message: str = ""  # Part of the error's text.
    only: Sequence[str] = ()  # The layouts, where the case does not take all that suit it.

    def layouts(self) -> list[str]:
        """How the driver lays the case out in memory: matrix/layouts.h has the meanings."""
        if self.raises:
            return ["refused"]
        if self.only:
            return list(self.only)
        inputs = [tensor for listed in self.inputs for tensor in listed]
        outputs = [bounds for listed in self.outputs for bounds in listed or ()]
        layouts = [
            "fresh",
            "contiguous",
            "misaligned",
            "strided",
            "reversed",
            "transposed",
            "inferred",
        ]
        if any(0 in tensor.values.strides and tensor.values.size > 1 for tensor in inputs):
            return ["broadcast"]
        if any(
            (i.dtype, i.values.shape) == (o.dtype, o.low.shape) for i in inputs for o in outputs
        ):
            layouts.append("in_place")
        return [*layouts, *_hard_layouts(inputs, outputs)]


def _hard_layouts(inputs: Sequence[Input], outputs: Sequence[Bounds]) -> Iterator[str]:
    if not outputs:
        return
    size = max([sum(tensor.values.size for tensor in inputs), outputs[0].low.size])
    can_overlap = any(i.dtype == outputs[0].dtype and i.values.size > 1 for i in inputs)
    if can_overlap and outputs[0].low.size > 1 and size <= _MIDDLING:
        yield "overlapping"
    if outputs[-1].low.size > 0 and size <= _MIDDLING:
        yield "unwritable"
    if size >= THREADED:
        yield "threads"
