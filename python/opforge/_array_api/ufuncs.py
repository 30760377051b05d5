"""NumPy's universal functions of tensors, through which an array's operators pass as well."""

from typing import Any

import numpy as np

from opforge import _core
from opforge._core import Tensor
from opforge._interchange import numpy as _numpy

# The method by which a tensor on the right answers for each of an array's operators.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def apply(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """`array + tensor` is left to the tensor. NumPy does the rest, `array += tensor` included."""
    is_operator = method == "__call__" and ufunc in _REFLECTED and not options
    if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
        return getattr(self, _REFLECTED[ufunc])(inputs[0])
    targets = inputs[:1] if method == "at" else options.get("out", ())
    if any(isinstance(target, Tensor) for target in targets):
        return NotImplemented
    arrays = list(map(_as_array, inputs))
    for target in targets:
        has_dtype = isinstance(target, np.ndarray) and _numpy.named_dtype(target.dtype.name)
        if has_dtype and _numpy.can_share(target):  # Then a gradient may have saved it.
            _core.prepare_write(_numpy.share(target), f"{ufunc.__name__}: the array")
    return getattr(ufunc, method)(*arrays, **{k: _as_array(v) for k, v in options.items()})


def _as_array(value: object) -> object:
    return np.asarray(value) if isinstance(value, Tensor) else value
