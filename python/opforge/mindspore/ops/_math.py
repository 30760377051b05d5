"""The primitives that compute, where MindSpore's rules differ from those of one op."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from opforge import DType, Tensor, asarray, ops
from opforge._interchange.sizes import known
from opforge.mindspore.ops._arguments import (
    describe,
    may_be_equal,
    position_of,
    require_one_dtype,
    require_one_shape,
)
from opforge.mindspore.ops._moves import copy

Op = Callable[..., Any]


def keeping_dtype(op: Op) -> Op:
    """opforge widens integers in sums and real functions. MindSpore never does."""

    def run(x: Tensor, *values: Any, **named: Any) -> Any:
        y = op(x, *values, **named)
        return y if y.dtype is x.dtype else ops.astype(y, x.dtype)

    return run


def _has_floats(*operands: Any) -> bool:
    return any(
        x.dtype.kind == "float" if isinstance(x, Tensor) else isinstance(x, float) for x in operands
    )


def divide(x: Any, y: Any) -> Any:
    """Integers give an integer, rounded towards zero."""
    if _has_floats(x, y):
        return ops.divide(x, y)
    below = ops.floor_divide(x, y)
    return ops.add(below, ops.logical_and(ops.less(below, 0), ops.remainder(x, y)))


def divide_or_zero(x: Any, y: Any) -> Any:
    return ops.where(y == 0, 0, divide(x, y))


def truncated_remainder(x: Any, y: Any) -> Any:
    return ops.fmod(x, y) if _has_floats(x, y) else ops.subtract(x, ops.multiply(divide(x, y), y))


def squared_difference(x: Any, y: Any) -> Any:
    """Not the fused op: MindSpore rounds a float16 difference before it squares it."""
    return ops.square(ops.subtract(x, y))


def add_all(xs: Sequence[Tensor]) -> Any:
    require_one_shape(*xs)
    return functools.reduce(ops.add, xs) if len(xs) > 1 else copy(xs[0])


def add_bias(x: Tensor, bias: Tensor, data_format: str) -> Any:
    require_one_dtype(x, bias)
    axis = x.ndim - 1 if data_format == "NHWC" else 1
    if x.ndim < 2 or not may_be_equal(bias.shape, (x.shape[axis],)):
        raise ValueError(
            f"the bias {describe(bias)} must have one element for each channel of {describe(x)}, "
            f"which is in the format {data_format}"
        )
    return ops.add(x, ops.reshape(bias, (-1,) + (1,) * (x.ndim - 1 - axis)))


def select(condition: Tensor, x: Tensor, y: Tensor) -> Any:
    require_one_dtype(x, y)
    require_one_shape(condition, x, y)
    return ops.where(condition, x, y)


def cast(x: Any, dtype: DType) -> Any:
    if isinstance(x, Tensor):
        return ops.astype(x, dtype)
    # As a weak operand, a float would pass through float32.
    return ops.astype(asarray(x), dtype)


def softmax(x: Tensor, axis: Sequence[int]) -> Any:
    if len(axis) == 1:
        return ops.softmax(x, axis[0])
    wide = ops.astype(x, ops.float64)  # A difference of large logarithms would lose digits.
    return ops.astype(ops.exp(ops.subtract(wide, ops.logsumexp(wide, axis, True))), x.dtype)


def reduction(op: Op) -> Op:
    """No axes means all of them. An axis may repeat, and a scalar counts as having one."""

    def run(x: Tensor, axis: Sequence[int], keep_dims: bool) -> Any:
        named = () if x.ndim == 0 and set(axis) <= {0, -1} else axis
        axes = sorted({position_of(a, x) for a in named})
        return op(x, axis=axes or None, keepdims=keep_dims)

    return keeping_dtype(run)


def argmax(x: Tensor, axis: int, output_type: DType) -> Any:
    return ops.astype(ops.argmax(x, axis=axis), output_type)


def scan(op: Op, step: Op, initial: int) -> Op:
    """`op` scans with `step`, whose identity is `initial`."""

    def forwards(x: Tensor, axis: int, exclusive: bool) -> Any:
        if exclusive:
            paddings = [(int(i == axis), 0) for i in range(x.ndim)]
            x = ops.slice(ops.pad(x, paddings, value=initial), axis, 0, -1)
        # MindSpore rounds each running total to float16, where a scan carries it in float32.
        if x.dtype is ops.float16 and known(x.shape[axis]):
            return ops.stack(list(itertools.accumulate(ops.unstack(x, axis=axis), step)), axis=axis)
        return op(x, axis)

    def run(x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Any:
        axis = position_of(axis, x)
        if reverse:
            return ops.flip(forwards(ops.flip(x, axis=axis), axis, exclusive), axis=axis)
        return forwards(x, axis, exclusive)

    return keeping_dtype(run)


def batch_matmul(x: Tensor, y: Tensor, transpose_a: bool, transpose_b: bool) -> Any:
    require_one_dtype(x, y)
    return ops.matmul(
        ops.matrix_transpose(x) if transpose_a else x, ops.matrix_transpose(y) if transpose_b else y
    )
