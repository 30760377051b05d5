"""
Lets the adapter's CUDA path run where PyTorch sees no GPU. A tensor of PyTorch's gets a twin on the
GPU, and some functions of PyTorch's C interface are replaced, so that they describe the twin.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_int32, c_int64, c_void_p

import opforge as of
import torch
from opforge import _core
from opforge.torch import _tensors

CPU, CUDA = 0, 1
EMPTY = [c_int64, c_void_p, c_void_p, c_int32, c_int32, c_int32, POINTER(c_void_p)]


def real(name, *parameters):
    return ctypes.CFUNCTYPE(c_int32, *parameters)(_tensors.address_of(name))


class Twins:
    def __init__(self):
        self.stream = of.current_stream()
        self.allocated = []  # The dtype's code of each tensor that opforge has asked for.
        self.largest, self.limit = 0, 1 << 30  # Bytes of one such tensor.
        self._twins = {}  # By the address on the CPU.
        self._kept = []
        self._data = real("torch_get_const_data_ptr", c_void_p, POINTER(c_void_p))
        replaced = {
            "aoti_torch_get_device_type": (self._device_type, c_void_p, POINTER(c_int32)),
            "aoti_torch_get_device_index": (self._device_index, c_void_p, POINTER(c_int32)),
            "torch_get_const_data_ptr": (self._twins_data, c_void_p, POINTER(c_void_p)),
            "torch_get_mutable_data_ptr": (self._twins_data, c_void_p, POINTER(c_void_p)),
            "aoti_torch_empty_strided": (self._empty, *EMPTY),
            "aoti_torch_get_current_stream": (self._current_stream, c_int32, POINTER(c_void_p)),
            "torch_stream_native_handle": (self._native_stream, c_void_p, POINTER(c_void_p)),
            "aoti_torch_delete_stream": (lambda _: 0, c_void_p),
        }
        self._functions = {
            name: ctypes.CFUNCTYPE(c_int32, *parameters)(function)
            for name, (function, *parameters) in replaced.items()
        }

    def __enter__(self):
        def address_of(name):
            own = self._functions.get(name)
            return ctypes.cast(own, c_void_p).value if own else _tensors.address_of(name)

        _core.connect_torch(address_of, _tensors.torch_dtype, torch.OutOfMemoryError)
        return self

    def __exit__(self, *_):
        _core.connect_torch(_tensors.address_of, _tensors.torch_dtype, torch.OutOfMemoryError)

    def standing_for(self, x):
        """It does not keep the memory of `x` alive, and opforge does not see its uses."""
        theirs = torch.empty(x.shape, dtype=_tensors.torch_dtype(x.dtype))
        self._twins[theirs.data_ptr()] = _core.lend_address(x), None
        self._kept.append(theirs)
        return theirs

    def upload(self, values):
        x = of.asarray(torch.tensor(values), device="cuda")
        of.synchronize()
        self._kept.append(x)
        return self.standing_for(x)

    def download(self, y):
        with self.stream:
            data = self._twins[y.data_ptr()][1].to_device("cpu")
        return torch.from_dlpack(data).view(y.dtype).reshape(y.shape).tolist()

    def _address(self, tensor):
        self._data(tensor, address := c_void_p())
        return address.value

    def _device_type(self, tensor, result):
        result[0] = CUDA if self._address(tensor) in self._twins else CPU
        return 0

    def _device_index(self, tensor, result):
        result[0] = 0
        return 0

    def _twins_data(self, tensor, result):
        address = self._address(tensor)
        result[0] = self._twins.get(address, [address])[0]
        return 0

    def _empty(self, rank, sizes, strides, dtype, device_type, index, result):
        assert (device_type, index) == (CUDA, 0)
        real("aoti_torch_empty_strided", *EMPTY)(rank, sizes, strides, dtype, CPU, -1, result)
        real("aoti_torch_get_storage_size", c_void_p, POINTER(c_int64))(
            result[0], size := c_int64()
        )
        self.largest = max(self.largest, size.value)
        if size.value > self.limit:
            return 1
        # A second reference, so that no later tensor gets the address.
        real("aoti_torch_new_tensor_handle", c_void_p, POINTER(c_void_p))(result[0], c_void_p())
        # On a thread of its own, as the caller's may be allocating through this very function.
        with ThreadPoolExecutor(1) as pool:
            twin = pool.submit(self._new_twin, size.value).result()
        self._twins[self._address(result[0])] = _core.lend_address(twin), twin
        self.allocated.append(dtype)
        return 0

    def _new_twin(self, size):
        with self.stream:
            return of.empty(size, dtype=of.uint8, device="cuda")

    def _current_stream(self, index, result):
        result[0] = 1
        return 0

    def _native_stream(self, stream, result):
        result[0] = self.stream.handle
        return 0
