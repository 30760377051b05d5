"""One case of the matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..catalogue.dtypes import DType
from .expected import Bounds
from .numbers import Array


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

    def layouts(self) -> list[str]:
        """How the driver lays the case out in memory: tests/matrix/layouts.h has the meanings."""
        if self.raises:
            return ["refused"]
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
        return layouts
