"""CPU and CUDA kernels, with gradients and graphs, generated from a YAML catalogue."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from opforge import _compiler, _cuda_libraries, _inspection, _methods, ops
from opforge._arrays import asarray
from opforge._core import (
    AxisError,
    CompilerError,
    Device,
    DeviceError,
    DType,
    Event,
    Stream,
    Tensor,
    cuda_device_count,
    current_stream,
    instruction_set,
    num_threads,
    release_cached_memory,
    set_num_threads,
    synchronize,
)
from opforge._creation import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from opforge._dlpack import from_dlpack
from opforge._dtypes import astype, can_cast, finfo, iinfo, isdtype, result_type
from opforge._elements import clip, conj, diff, imag, real
from opforge._gradients import grad, value_and_grad, vjp
from opforge._graphs import Graph, graph
from opforge._inspection import __array_namespace_info__
from opforge._manipulation import broadcast_arrays, meshgrid, repeat, reshape
from opforge._plugins import CatalogueError, Plugin, load
from opforge._products import tensordot, vecdot
from opforge._searching import (
    one_hot,
    searchsorted,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from opforge._specs import Spec, infer

__array_api_version__ = _inspection.VERSIONS[-1]
__version__: str = _compiler.BUILD["version"]
newaxis = None

__all__ = [
    "AxisError",
    "CatalogueError",
    "CompilerError",
    "DType",
    "Device",
    "DeviceError",
    "Event",
    "Graph",
    "Plugin",
    "Spec",
    "Stream",
    "Tensor",
    "__array_api_version__",
    "__array_namespace_info__",
    "arange",
    "asarray",
    "astype",
    "broadcast_arrays",
    "can_cast",
    "clip",
    "conj",
    "cuda_device_count",
    "current_stream",
    "diff",
    "e",
    "empty",
    "empty_like",
    "eye",
    "finfo",
    "from_dlpack",
    "full",
    "full_like",
    "grad",
    "graph",
    "iinfo",
    "imag",
    "inf",
    "infer",
    "instruction_set",
    "isdtype",
    "linspace",
    "load",
    "meshgrid",
    "nan",
    "newaxis",
    "num_threads",
    "one_hot",
    "ones",
    "ones_like",
    "pi",
    "real",
    "release_cached_memory",
    "repeat",
    "reshape",
    "result_type",
    "searchsorted",
    "set_num_threads",
    "synchronize",
    "tensordot",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "value_and_grad",
    "vecdot",
    "vjp",
    "zeros",
    "zeros_like",
]

# A function above takes the place of the op of its name, which stays in `ops`.
if TYPE_CHECKING:
    from opforge.ops import *  # noqa: F403

    __all__ += ops.__all__
else:
    globals().update({name: getattr(ops, name) for name in ops.__all__ if name not in __all__})
    __all__ += [name for name in ops.__all__ if name not in __all__]

_methods.add_to(Tensor)
_cuda_libraries.prefer_pips_copies()
