"""The methods of Tensor that need no speed."""

import functools
import operator
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opforge import _core, ops
from opforge._array_api import ufuncs
from opforge._array_api.inspection import VERSIONS
from opforge._core import Device, Stream, Tensor
from opforge._interchange import dlpack
from opforge._interchange import numpy as _numpy
from opforge._interchange.arrays import asarray
from opforge._interchange.sizes import UnknownSizeError, known, known_sizes


def to_device(self: Tensor, device: Device | str, /, *, stream: Stream | None = None) -> Tensor:
    """The tensor itself if it is on that device, and else a copy, queued on `stream` if given."""
    if stream is None:
        return asarray(self, device=device)
    if not isinstance(stream, Stream):
        raise TypeError(f"to_device: stream must be an opforge.Stream, not {stream!r}")
    with stream:
        return asarray(self, device=device)


def _namespace(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """The module with the Array API's functions, which is opforge."""
    if api_version is not None and api_version not in VERSIONS:
        raise ValueError(
            f"__array_namespace__: api_version is {api_version!r}; it must be one of {VERSIONS}"
        )
    return sys.modules["opforge"]


def _host_values(x: Tensor) -> NDArray[Any]:
    """For reading. NumPy may not know a narrow float, so those are widened."""
    _core.require_elements(x)
    x = ops.stop_gradient(x).to_device("cpu")
    is_narrow = x.dtype.kind == "float" and x.dtype.itemsize < 4
    return _numpy.view_of(ops.astype(x, ops.float32) if is_narrow else x)


def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return _host_values(self).tolist()


def _to_array(
    self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    dlpack.require_exportable(self)
    if self.device.type != "cpu":
        raise TypeError(f"NumPy cannot view a tensor on {self.device}; call to_device('cpu')")
    return np.array(_numpy.view_of(self), dtype, copy=copy)


def _repr(self: Tensor) -> str:
    notes = [f"dtype={self.dtype}"] + [f"device='{self.device}'"] * (self.device.type != "cpu")
    if self.strides is None or _core.is_tracing():
        return f"Tensor(<traced>, shape={known_sizes(self.shape)}, {', '.join(notes)})"
    values = _host_values(self)
    if values.size == 0 or values.size > np.get_printoptions()["threshold"]:
        notes.insert(0, f"shape={self.shape}")
    if self.dtype is ops.float16:
        values = values.astype(np.float16)  # Prints no more digits than it has.
    return (
        f"Tensor({np.array2string(values, separator=', ', prefix='Tensor(')}, {', '.join(notes)})"
    )


def _format(self: Tensor, specification: str) -> str:
    return format(self.item(), specification) if specification else repr(self)


def _length(self: Tensor) -> int:
    if self.ndim == 0:
        raise TypeError("a tensor of rank 0 has no length")
    if known(self.shape[0]) is None:
        raise UnknownSizeError(f"the length of {self!r} is not known while it is traced")
    return int(self.shape[0])


def _iterate(self: Tensor) -> Iterator[Tensor]:
    # A gradient passes through one unstack at once, but through each x[i] at the cost of all of x.
    rows = range(len(self))
    return iter(ops.unstack(self) if _core.is_recording() else map(self.__getitem__, rows))


def _contains(self: Tensor, value: float) -> bool:
    return bool(ops.any(self == value))


def _index(self: Tensor) -> int:
    if self.dtype.kind not in ("int", "uint") or self.ndim != 0:
        raise TypeError(f"only an integer of rank 0 is an index, not {self.dtype}{self.shape}")
    return operator.index(self.item())


def _transpose(self: Tensor) -> Tensor:
    """The transpose of a matrix, as a view."""
    if self.ndim != 2:
        raise ValueError(f"T is for a matrix, not the shape {self.shape}; use mT or permute_dims")
    return self.mT


def _transpose_matrices(self: Tensor) -> Tensor:
    """A view with the last two axes swapped."""
    if self.ndim < 2:
        raise ValueError(f"mT needs two axes at least, not the shape {self.shape}")
    view: Tensor = ops.matrix_transpose(self)
    return view


def _copy(self: Tensor, _memo: object = None) -> Tensor:
    return asarray(self, copy=True)


def _reduce(self: Tensor) -> tuple[Any, ...]:
    rebuild = functools.partial(asarray, device=str(self.device), copy=True)
    return rebuild, (np.asarray(self.to_device("cpu")),)


_METHODS = {
    "to_device": to_device,
    "tolist": tolist,
    "T": property(_transpose),
    "mT": property(_transpose_matrices),
    "__array__": _to_array,
    "__array_namespace__": _namespace,
    "__array_ufunc__": ufuncs.apply,
    "__dlpack__": dlpack.export,
    "__dlpack_device__": dlpack.dlpack_device,
    "__repr__": _repr,
    "__format__": _format,
    "__len__": _length,
    "__iter__": _iterate,
    "__contains__": _contains,
    "__bool__": lambda self: bool(self.item()),
    "__int__": lambda self: int(self.item()),
    "__float__": lambda self: float(self.item()),
    "__complex__": lambda self: complex(self.item()),
    "__index__": _index,
    "__copy__": _copy,
    "__deepcopy__": _copy,
    "__reduce__": _reduce,
}


def add_to(tensor_class: type) -> None:
    for name, method in _METHODS.items():
        setattr(tensor_class, name, method)
