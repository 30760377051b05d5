"""Shapes and dtypes without data."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, SupportsIndex

from opforge import _core
from opforge._core import Device, DType, Tensor
from opforge._interchange.sizes import known_sizes
from opforge._transforms import trees


@dataclass(frozen=True, init=False, repr=False)
class Spec:
    """A tensor's shape and dtype. A size of None is not known yet."""

    shape: tuple[int | None, ...]
    dtype: DType

    def __init__(self, shape: Iterable[SupportsIndex | None], dtype: DType) -> None:
        if not isinstance(dtype, DType):
            raise TypeError(f"Spec: dtype must be a dtype such as opforge.float32, not {dtype!r}")
        sizes = tuple(None if size is None else operator.index(size) for size in known_sizes(shape))
        if any(size is not None and size < 0 for size in sizes):
            raise ValueError(f"Spec: the shape {sizes} has a negative size; an unknown one is None")
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", dtype)

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype})"


def shape_only(spec: Spec, device: Device | str) -> Tensor:
    return _core.shape_only(spec.shape, spec.dtype, device)


def infer(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """
    What an op, or any function of ops, would give, with a Spec for each tensor. No kernel runs.

    Arguments may be specs, tensors or anything else. A size is None where it depends on an unknown
    one, or on data. Specs are on the device of the tensors among the arguments, or else on the CPU.
    """
    leaves, form = trees.flatten((arguments, keywords))
    device = next((leaf.device for leaf in leaves if isinstance(leaf, Tensor)), Device("cpu"))
    leaves = [shape_only(leaf, device) if isinstance(leaf, Spec) else leaf for leaf in leaves]
    tensors, template = trees.split(trees.unflatten(form, leaves))
    flat = trees.FlatFunction(lambda given: function(*given[0], **given[1]), template)
    results = _core.infer(flat, tensors)
    return flat.result.fill([Spec(result.shape, result.dtype) for result in results])
