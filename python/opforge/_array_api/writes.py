"""Assignment, and the in-place operators while a gradient or a graph is being recorded."""

from typing import Any

from opforge import _core, ops
from opforge._core import Tensor
from opforge._interchange.arrays import asarray
from opforge._interchange.sizes import differ, known, known_sizes
from opforge._transforms.gradients import vjp


def set_item(x: Tensor, key: Any, value: object) -> None:
    """For a basic index."""
    source = trimmed(asarray(value, dtype=x.dtype, device=x.device), x[key].ndim)
    if needs_gradient(x, source):
        _replace(x, _with_items(x, key, source), "assign")
    else:
        ops.assign(x[key], source)


def needs_gradient(x: Tensor, value: Tensor) -> bool:
    """A tape sees nothing of a trace, but will follow its replay."""
    if _core.is_taped(x) or _core.is_taped(value):
        return True
    is_traced_float = x.strides is None and x.dtype.kind == "float"
    return is_traced_float and _core.is_traced_under_tape() and _core.is_sole_view(x)


def trimmed(value: Tensor, ndim: int) -> Tensor:
    """Without the leading axes of size 1 beyond `ndim`, which NumPy lets an assigned value have."""
    while value.ndim > ndim and known(value.shape[0]) == 1:
        value = value[0]
    return value


def _with_items(x: Tensor, key: Any, value: Tensor) -> Tensor:
    """What the assignment makes of x, as a new tensor. Indexing's gradient puts values in place."""
    part, place = vjp(lambda whole: whole[key], ops.stop_gradient(x))
    spread = ops.reshape_like(ops.broadcast_like(value, part), part)
    result: Tensor = ops.where(place(ops.ones_like(part))[0] != 0, place(spread)[0], x)
    return result


def overwrite(x: Tensor, value: Tensor, op: str) -> None:
    """Makes `value`, which `op` computed from x, the contents of x."""
    if value.dtype is not x.dtype:
        raise TypeError(f"{op}: it gives {value.dtype}, which cannot overwrite {x.dtype}")
    if needs_gradient(x, value):
        _replace(x, value, op)
    else:
        ops.assign(x, value)


def _replace(x: Tensor, value: Tensor, op: str) -> None:
    """
    A gradient cannot follow a write. But where nothing else views the memory, making the object x
    stand for new memory has the same effect.
    """
    if value.ndim != x.ndim or any(map(differ, value.shape, x.shape)):
        raise ValueError(
            f"{op}: it gives the shape {value.shape}, which cannot overwrite {x.shape}"
        )
    if not _core.is_sole_view(x):
        raise ValueError(
            f"{op}: a gradient cannot follow a write to an argument, or to a tensor that shares "
            "its memory; make a new tensor, as with x = x + y"
        )
    if None in known_sizes(x.shape + value.shape):  # The replay compares them.
        value = ops.reshape_like(value, x)
    _core.rebind(x, value)
