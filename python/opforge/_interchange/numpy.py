"""NumPy's arrays and dtypes, and ml_dtypes', as opforge's and back."""

import functools
from collections.abc import Iterable
from typing import Any

import ml_dtypes  # noqa: F401 (It gives NumPy the narrow floats.)
import numpy as np
from numpy.typing import NDArray

from opforge import _core
from opforge._core import DType, Tensor, numpy_name

_DTYPES = {name: entry for name, entry in _core.built_in.items() if isinstance(entry, DType)}


def add_dtypes(dtypes: Iterable[DType]) -> None:
    """NumPy's arrays of these layouts get these dtypes, unless a built-in one has the layout."""
    for dtype in dtypes:
        if (name := numpy_name(dtype)) and name not in _core.built_in:
            _DTYPES[name] = dtype
    _counterpart.cache_clear()


def named_dtype(name: str) -> DType | None:
    return _DTYPES.get(name)


def dtype_of(array: NDArray[Any]) -> DType:
    return _counterpart(array.dtype)


@functools.cache  # NumPy works a dtype's name out anew each time, in microseconds.
def _counterpart(dtype: np.dtype[Any]) -> DType:
    if dtype.name not in _DTYPES:
        raise TypeError(f"asarray: opforge has no dtype for {dtype}; it has {', '.join(_DTYPES)}")
    return _DTYPES[dtype.name]


def can_share(array: NDArray[Any]) -> bool:
    """Tensors count strides in elements, and kernels load whole, native ones."""
    in_elements = all(stride % array.itemsize == 0 for stride in array.strides)
    return in_elements and array.flags.aligned and array.dtype.isnative


class _Lender:
    """The base of an array that views a tensor."""

    def __init__(self, x: Tensor) -> None:
        size = x.dtype.itemsize
        self.tensor = x
        self.__array_interface__ = {
            "version": 3,
            "data": (_core.lend_address(x), x.read_only),
            "typestr": f"=u{size}",  # As bits, because the interface has no narrow floats.
            "shape": x.shape,
            "strides": tuple(stride * size for stride in x.strides or ()),
        }


def share(array: NDArray[Any]) -> Tensor:
    """As bits, because NumPy's DLPack does not know the narrow floats."""
    dtype = dtype_of(array)
    bits = array.view(f"uint{8 * array.itemsize}")
    x = _core.reinterpret(_core.from_capsule(bits.__dlpack__(max_version=(1, 0))), dtype)
    base = array.base
    while isinstance(base, np.ndarray):
        base = base.base
    # Memory that comes back needs no new owner, which would keep all earlier ones alive.
    return _core.with_storage_of(x, base.tensor) if isinstance(base, _Lender) else x


def view_of(x: Tensor) -> NDArray[Any]:
    """Of a tensor on the CPU. The array shares its memory."""
    name = numpy_name(x.dtype)
    if name is None:
        raise TypeError(f"NumPy has no dtype like {x.dtype}; convert it with astype")
    # A tensor of its own, as an in-place operator may make x stand for other memory.
    return np.asarray(_Lender(_core.reinterpret(x, x.dtype))).view(name)
