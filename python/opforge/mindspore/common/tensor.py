"""MindSpore's Tensor, around opforge's. The ops package gives it its operators."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import opforge
from opforge._transforms import trees
from opforge.mindspore.context import current_device


class Tensor:
    """With `shape` and `dtype` in place of data, it describes an input for `Cell.set_inputs`."""

    __array_priority__ = 1000  # So that `array + tensor` is left to the tensor.

    def __init__(
        self,
        input_data: object = None,
        dtype: opforge.DType | None = None,
        shape: Sequence[int | None] | None = None,
    ) -> None:
        self._content: opforge.Tensor | opforge.Spec
        if input_data is None and shape is not None and dtype is not None:
            self._content = opforge.Spec([None if size == -1 else size for size in shape], dtype)
        elif input_data is None or shape is not None:
            raise TypeError("Tensor: give either its data, or a shape and a dtype")
        else:
            self._content = _copy_of(input_data, dtype)

    @staticmethod
    def from_numpy(array: NDArray[Any]) -> "Tensor":
        """On the CPU it shares the array's memory."""
        tensor: Tensor = wrap(opforge.asarray(array, device=current_device()))
        return tensor

    @property
    def value(self) -> opforge.Tensor:
        if isinstance(self._content, opforge.Spec):
            raise ValueError(f"{self!r} only describes an input, and has no elements")
        return self._content

    @value.setter
    def value(self, value: opforge.Tensor) -> None:
        self._content = value

    @property
    def spec(self) -> opforge.Spec:
        return opforge.Spec(self._content.shape, self.dtype)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self._content.shape

    @property
    def dtype(self) -> opforge.DType:
        return self._content.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return self.value.size

    def asnumpy(self) -> NDArray[Any]:
        return np.asarray(self.value.to_device("cpu"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.asnumpy(), dtype, copy=copy)

    def __repr__(self) -> str:
        return repr(self._content)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __len__(self) -> int:
        return len(self.value)


def _copy_of(data: object, dtype: opforge.DType | None) -> opforge.Tensor:
    source = data.value if isinstance(data, Tensor) else data
    x = opforge.asarray(source, dtype=dtype, device=current_device(), copy=True)
    # MindSpore reads Python's floats as float32.
    is_plain = (
        dtype is None and type(data) in (float, list, tuple) and x.dtype is opforge.ops.float64
    )
    return opforge.asarray(x, dtype=opforge.ops.float32) if is_plain else x


def _wrap_leaf(leaf: Any) -> Any:
    if not isinstance(leaf, opforge.Tensor):
        return leaf
    tensor = Tensor.__new__(Tensor)
    tensor.value = leaf
    return tensor


def wrap(tree: Any) -> Any:
    """From opforge's tensors to MindSpore's."""
    return trees.map_leaves(_wrap_leaf, tree)


def unwrap(tree: Any) -> Any:
    """From MindSpore's tensors to opforge's, on the context's device."""
    device = current_device()
    return trees.map_leaves(
        lambda leaf: leaf.value.to_device(device) if isinstance(leaf, Tensor) else leaf, tree
    )


def for_mindspore(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of opforge's tensors, as one of MindSpore's."""
    return lambda *arguments, **keywords: wrap(function(*unwrap(arguments), **unwrap(keywords)))


def for_opforge(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of MindSpore's tensors, as one of opforge's."""
    return lambda *arguments, **keywords: unwrap(function(*wrap(arguments), **wrap(keywords)))
