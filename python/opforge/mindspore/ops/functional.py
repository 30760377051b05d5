"""The primitives as functions, which take a primitive's inputs and then its attributes."""

from typing import Any

from opforge import ops
from opforge._transforms import trees
from opforge.mindspore.common.tensor import for_mindspore
from opforge.mindspore.ops import operations
from opforge.mindspore.ops.composite import matmul, vmap

__all__ = ["depend", "matmul", "stop_gradient", "vmap"]

# Each is its primitive's name, but for case and underscores.
_NAMED_ALIKE = """
    abs acos acosh add addn asin asinh atan atan2 atanh bias_add broadcast_to cast ceil concat cos
    cosh cumprod cumsum div dtype elu equal erf erfc exp expand_dims expm1 flatten floor floor_div
    floor_mod floordiv floormod gather gather_d identity isfinite isinf isnan less less_equal log
    log1p log_softmax logical_and logical_not logical_or greater greater_equal maximum minimum mul
    neg not_equal ones_like pow rank reciprocal reduce_all reduce_any reduce_max reduce_mean
    reduce_min reduce_prod reduce_sum relu relu6 reshape round rsqrt select shape sigmoid sign sin
    sinh slice softmax split sqrt square squeeze stack strided_slice sub tan tanh tile transpose
    unstack zeros_like
"""
_BY_LOWER_CASE = {name.lower(): name for name in operations.__all__}
_PRIMITIVES = {name: _BY_LOWER_CASE[name.replace("_", "")] for name in _NAMED_ALIKE.split()} | {
    "absolute": "Abs",
    "bmm": "BatchMatMul",
    "gather_elements": "GatherD",
    "ge": "GreaterEqual",
    "gt": "Greater",
    "le": "LessEqual",
    "ne": "NotEqual",
    "neg_tensor": "Neg",
    "pows": "Pow",
    "reverse": "ReverseV2",
    "tensor_add": "Add",
    "tensor_div": "RealDiv",
    "tensor_exp": "Exp",
    "tensor_floordiv": "FloorDiv",
    "tensor_ge": "GreaterEqual",
    "tensor_gt": "Greater",
    "tensor_le": "LessEqual",
    "tensor_lt": "Less",
    "tensor_mod": "FloorMod",
    "tensor_mul": "Mul",
    "tensor_pow": "Pow",
    "tensor_slice": "Slice",
    "tensor_sub": "Sub",
}


def __getattr__(name: str) -> Any:
    """Not globals, as some of the names are those of Python's own functions."""
    if name not in _PRIMITIVES:
        raise AttributeError(f"opforge.mindspore has no function named '{name}'")
    primitive = getattr(operations, _PRIMITIVES[name])
    count = len(primitive.row.inputs)

    def function(*values: Any, **named: Any) -> Any:
        attributes = {key: named.pop(key) for key in primitive.row.attributes if key in named}
        return primitive(*values[count:], **attributes)(*values[:count], **named)

    return function


def stop_gradient(value: Any) -> Any:
    return trees.map_leaves(for_mindspore(ops.stop_gradient), value)


def depend(value: Any, expr: Any) -> Any:
    """Gives `value`. A graph keeps its writes in order by itself."""
    return value
