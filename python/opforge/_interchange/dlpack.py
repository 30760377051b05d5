"""The DLPack protocol, in both directions."""

from typing import Any

from opforge import _core
from opforge._core import Device, Event, Stream, Tensor, current_stream

_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13  # DLPack's device types.
_NO_SYNCHRONIZATION = -1
_LEGACY_STREAM = 1  # CUDA's default stream. As handles, these two mean the same to CUDA.
_PER_THREAD_STREAM = 2


def dlpack_device(x: Tensor) -> tuple[int, int]:
    return _CUDA if x.device.type == "cuda" else _CPU, x.device.index


def require_exportable(x: Tensor) -> None:
    _core.require_elements(x)
    if _core.is_taped(x):
        raise ValueError(
            "a tensor that is being differentiated cannot leave opforge, as its gradient would be "
            "lost; pass stop_gradient(x) if that is what you want"
        )


def export(
    x: Tensor,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule. `stream` is the consumer's, which is made to wait for this thread's."""
    require_exportable(x)
    target = x.device if dl_device is None else _device_of(dl_device)
    _check_stream(stream, target)
    is_versioned = max_version is not None and max_version[0] >= 1
    reason = _reason_to_copy(x, target, is_versioned)
    if reason and copy is False:
        raise BufferError(f"__dlpack__: copy=False, but {reason}")
    is_copied = bool(reason or copy)
    if is_copied:
        x = _core.clone(x, target)
    takes_stream = target.type == "cuda" and stream != _NO_SYNCHRONIZATION
    consumer = _order_consumer(stream or _LEGACY_STREAM, target) if takes_stream else None
    return _core.to_capsule(x, is_versioned, is_copied, consumer)


def _order_consumer(handle: int, device: Device) -> Stream:
    """Makes it wait for this thread's stream. Gives the stream whose work the memory outlives."""
    Stream.borrow(handle, device).wait(Event(current_stream(device)))
    # Another thread may free the capsule. The default stream waits for every per-thread one.
    return Stream.borrow(_LEGACY_STREAM if handle == _PER_THREAD_STREAM else handle, device)


def _device_of(dl_device: tuple[int, int]) -> Device:
    kind, index = dl_device
    if kind not in (_CPU, _CUDA):
        raise BufferError(f"__dlpack__: the device type {kind} is neither the CPU nor CUDA")
    return Device("cpu" if kind == _CPU else f"cuda:{index}")


def _check_stream(stream: int | None, device: Device) -> None:
    if stream is None or stream == _NO_SYNCHRONIZATION:
        return
    if not isinstance(stream, int):
        raise TypeError(f"__dlpack__: stream must be an int or None, not {stream!r}")
    if device.type == "cpu":
        raise ValueError(f"__dlpack__: stream must be None on the CPU, not {stream}")
    if stream <= 0:
        raise ValueError(f"__dlpack__: stream is {stream}; CUDA's default stream is 1")


def _reason_to_copy(x: Tensor, target: Device, is_versioned: bool) -> str | None:
    if target != x.device:
        return f"the tensor is on {x.device}, not on {target}"
    if min(x.strides or (0,)) < 0:
        return f"not every library can take the negative strides {x.strides}"
    if x.read_only and not is_versioned:
        return "DLPack before 1.0 cannot mark a tensor as read-only"
    return None


def from_dlpack(
    x: Any, /, *, device: Device | str | None = None, copy: bool | None = None
) -> Tensor:
    """
    A tensor that shares the memory of another library's, and keeps it alive. On CUDA, this thread's
    current stream waits for the work that the other library has queued.
    """
    tensor = x if isinstance(x, Tensor) else _core.from_capsule(_capsule_of(x))
    target = tensor.device if device is None else Device(device)
    if copy is False and target != tensor.device:
        raise ValueError(f"from_dlpack: copy=False, but it is on {tensor.device}, not on {target}")
    return _core.clone(tensor, target) if copy or target != tensor.device else tensor


def _capsule_of(x: Any) -> Any:
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__; try asarray")
    kind, index = x.__dlpack_device__()
    stream = None
    if kind in (_CUDA, _CUDA_MANAGED):
        stream = current_stream(f"cuda:{index}").handle or _LEGACY_STREAM
    try:
        return x.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # The protocol's way of finding a producer from before 1.0.
        return x.__dlpack__(stream=stream)
