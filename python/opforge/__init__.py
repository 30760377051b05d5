"""CPU and CUDA kernels, with gradients and graphs, generated from a YAML catalogue."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from opforge import _helpers, ops
from opforge._array_api import inspection as _inspection
from opforge._array_api import methods as _methods
from opforge._array_api.creation import (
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
from opforge._array_api.dtypes import astype, can_cast, finfo, iinfo, isdtype, result_type
from opforge._array_api.elements import clip, conj, diff, imag, real
from opforge._array_api.inspection import __array_namespace_info__
from opforge._array_api.manipulation import broadcast_arrays, meshgrid, repeat, reshape
from opforge._array_api.products import tensordot, vecdot
from opforge._array_api.searching import (
    one_hot,
    searchsorted,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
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
from opforge._interchange.arrays import asarray
from opforge._interchange.dlpack import from_dlpack
from opforge._loading import compiler as _compiler
from opforge._loading import cuda_libraries as _cuda_libraries
from opforge._loading.plugins import CatalogueError, Plugin, load
from opforge._transforms.gradients import grad, jvp, value_and_grad, vjp
from opforge._transforms.graphs import Graph, graph
from opforge._transforms.specs import Spec, infer

__array_api_version__ = _inspection.VERSIONS[-1]
__version__: str = _compiler.BUILD["version"]
newaxis = None
_source_hash = _compiler.source_hash  # Wheels of catalogues check it.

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
    "jvp",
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
_helpers.hand_to_core()
_cuda_libraries.prefer_pips_copies()
