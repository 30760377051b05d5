"""The element-wise functions of the kernel language, as the manual describes them, in NumPy."""

import numpy as np
import scipy.special


def _nonzero_divisor(function):
    def divide(a, b):
        if a.dtype.kind == "f":
            return function(a, b)
        return np.where(b == 0, 0, function(a, np.where(b == 0, 1, b))).astype(a.dtype)

    return divide


def _floor_divide(a, b):
    """With an infinity it is the Array API's, and not NumPy's."""
    if a.dtype.kind != "f":
        return np.floor_divide(a, b)
    return np.where(np.isinf(a) | np.isinf(b), np.floor(a / b), np.floor_divide(a, b))


def _fma(a, b, c):
    return a.astype(np.longdouble) * b + c


# They give the kernel's own bits, from the same arguments.
EXACT = {
    **{
        name: getattr(np, name)
        for name in """
            add subtract multiply divide negative positive square abs sign floor ceil trunc maximum
            minimum copysign nextafter sqrt reciprocal isnan isinf isfinite signbit equal not_equal
            less less_equal greater greater_equal logical_and logical_or logical_xor logical_not
            bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
        """.split()  # noqa: SIM905
    },
    "round": np.rint,
    "fmod": _nonzero_divisor(np.fmod),
    "remainder": _nonzero_divisor(np.remainder),
    "floor_divide": _nonzero_divisor(_floor_divide),
    "stop_gradient": np.asarray,
}
# They are taken in float64, and a kernel may be a few last places off.
ROUNDED = {
    **{
        name: getattr(np, name)
        for name in """
            exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh
            atanh atan2 hypot logaddexp pow
        """.split()  # noqa: SIM905
    },
    "fma": _fma,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "sigmoid": scipy.special.expit,
    "softplus": lambda a: np.logaddexp(a, 0),
}
OF_FLOATS = {"divide", "sqrt", "reciprocal", "copysign", "signbit", *ROUNDED} - {"pow"}
# Built-in ops that a kernel inlines.
INLINED = {
    "relu": "where(p <= 0, 0, p)",
    "silu": "p * sigmoid(p)",
    "swiglu": "p * sigmoid(p) * q",
}


def converted(values, dtype):
    """A float saturates in an integer, and NaN gives 0."""
    if values.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        wide = np.nan_to_num(values.astype(np.longdouble))
        return np.clip(wide, np.longdouble(limits.min), np.longdouble(limits.max)).astype(dtype)
    if np.dtype(dtype).name == "bfloat16" and values.dtype == np.float64:
        # ml_dtypes would round twice, through float32.
        place = np.maximum(np.frexp(values)[1] - 8, -133)
        values = np.ldexp(np.rint(np.ldexp(values, -place)), place)
    return values.astype(dtype)
