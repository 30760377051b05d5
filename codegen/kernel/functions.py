"""The functions of the kernel language. runtime/opforge/kernels/math.h has their code."""

import ast
from dataclasses import dataclass


@dataclass(frozen=True)
class Function:
    """
    `takes` is any, number (not bool), float (others are converted), bits (not float), integer,
    bool (others are compared with zero), or index (int64, for a float32 result).
    `derivatives` has one formula per argument a, b, c,
    in the kernel language, with g for the arriving gradient and y for the result; None is zero.
    `ulps` bounds a float result's error on every backend, in units of the last place.
    """

    takes: str
    derivatives: tuple[str | None, ...]
    ulps: float = 0
    is_predicate: bool = False
    ulps_of_at_least: float = 0  # For a result that cancels: errors count as if it were this large.

    @property
    def arity(self) -> int:
        return len(self.derivatives)


def _predicate(takes: str, arity: int) -> Function:
    return Function(takes, (None,) * arity, is_predicate=True)


def _winner(own: str, sign: str, other: str) -> str:
    return f"where(a == b, g * 0.5, where({own} {sign} {other} or isnan({own}), g, 0))"


def _share(own: str, other: str) -> str:
    """Of logaddexp. A sum of two impossible events is masked, and has no gradient."""
    return f"where(a == -inf and b == -inf, 0, g * sigmoid(gap_between({own}, {other})))"


def _angle_slope(gradient: str, across: str) -> str:
    return f"where(isinf(hypot(a, b)), 0, {gradient} * ({across} / hypot(a, b)) / hypot(a, b))"


def _direction(own: str) -> str:
    return f"g * where(isinf({own}), sign({own}), {own} / y)"


_ROUNDED = 0.5
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

FUNCTIONS: dict[str, Function] = {
    "add": Function("any", ("g", "g"), _ROUNDED),
    "subtract": Function("number", ("g", "-g"), _ROUNDED),
    "gap_between": Function("float", ("g", "-g"), _ROUNDED),
    "multiply": Function("any", ("g * b", "g * a"), _ROUNDED),
    "divide": Function("float", ("g / b", "-g * y / b"), _ROUNDED),
    "floor_divide": Function("number", (None, None), 2),
    "remainder": Function("number", ("g", "-g * (a // b)"), _ROUNDED),
    "fmod": Function("number", ("g", "-g * trunc(a / b)")),
    "fma": Function("float", ("g * b", "g * a", "g"), _ROUNDED),
    "negative": Function("number", ("-g",)),
    "abs": Function("number", ("g * sign(a)",)),
    "sign": Function("number", (None,)),
    "square": Function("number", ("g * 2 * a",), _ROUNDED),
    "reciprocal": Function("float", ("-g * y * y",), _ROUNDED),
    "maximum": Function("any", (_winner("a", ">", "b"), _winner("b", ">", "a"))),
    "minimum": Function("any", (_winner("a", "<", "b"), _winner("b", "<", "a"))),
    "copysign": Function("float", ("g * sign(a) * copysign(1, b)", None)),
    "scale_for_squares": Function("float", (None,)),
    "nextafter": Function("float", (None, None)),
    "philox": Function("index", (None, None, None)),
    "stop_gradient": Function("any", (None,)),
    **{name: Function("number", (None,)) for name in ("floor", "ceil", "trunc", "round")},
    **{name: _predicate("any", 2) for name in COMPARISONS},
    **{name: _predicate("any", 1) for name in ("isnan", "isinf", "isfinite")},
    "signbit": _predicate("float", 1),
    **{f"logical_{name}": _predicate("bool", 2) for name in ("and", "or", "xor")},
    "logical_not": _predicate("bool", 1),
    **{f"bitwise_{name}": Function("bits", (None, None)) for name in ("and", "or", "xor")},
    "bitwise_invert": Function("bits", (None,)),
    "bitwise_left_shift": Function("integer", (None, None)),
    "bitwise_right_shift": Function("integer", (None, None)),
    "sqrt": Function("float", ("g * 0.5 / y",), _ROUNDED),
    "rsqrt": Function("float", ("g * -0.5 * y / a",), 1.5),
    "pow": Function(
        "number",
        (
            "where(b == 0 or (isinf(b) and y == 0), 0, g * b * a ** (b - 1))",
            "where((a == 0 and b >= 0) or (isinf(a) and b < 0), 0, g * y * log(a))",
        ),
        4,
    ),
    "exp": Function("float", ("g * y",), 2),
    "expm1": Function("float", ("g * exp(a)",), 1),
    "log": Function("float", ("g / a",), 1),
    "log1p": Function("float", ("g / (1 + a)",), 1),
    "log2": Function("float", ("g / a * (1 / log(2))",), 1),
    "log10": Function("float", ("g / a * (1 / log(10))",), 2),
    "logaddexp": Function("float", (_share("a", "b"), _share("b", "a")), 4, ulps_of_at_least=1),
    "sin": Function("float", ("g * cos(a)",), 2),
    "cos": Function("float", ("-g * sin(a)",), 2),
    "tan": Function("float", ("g * (1 + y * y)",), 4),
    "asin": Function("float", ("g * rsqrt((1 - a) * (1 + a))",), 2),
    "acos": Function("float", ("-g * rsqrt((1 - a) * (1 + a))",), 2),
    "atan": Function("float", ("g / (1 + a * a)",), 2),
    "atan2": Function("float", (_angle_slope("g", "b"), _angle_slope("-g", "a")), 3),
    "hypot": Function("float", (_direction("a"), _direction("b")), 3),
    "sinh": Function("float", ("g * cosh(a)",), 3),
    "cosh": Function("float", ("g * sinh(a)",), 2),
    # Not 1 - y * y, which cancels to zero for large a.
    "tanh": Function("float", ("g * 4 * sigmoid(2 * a) * sigmoid(-2 * a)",), 2),
    "asinh": Function("float", ("g / hypot(a, 1)",), 3),
    "acosh": Function("float", ("g * rsqrt(a - 1) * rsqrt(a + 1)",), 4),
    "atanh": Function("float", ("g / ((1 - a) * (1 + a))",), 3),
    "erf": Function("float", ("g * (2 / sqrt(pi)) * exp(-a * a)",), 2),
    "erfc": Function("float", ("g * (-2 / sqrt(pi)) * exp(-a * a)",), 5),
    # Not y * (1 - y), which cancels to zero for large a.
    "sigmoid": Function("float", ("g * y * sigmoid(-a)",), 4),
    "softplus": Function("float", ("g * sigmoid(a)",), 4),
}

# The function that each operator stands for.
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.USub: "negative",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.Invert: "bitwise_invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}

# Those that take far more than one instruction.
COSTLY = {name for name, function in FUNCTIONS.items() if function.ulps >= 1} | {"philox"}

# For floats, these leave rare arguments to libm, through the functor's pass.
ESCAPING = {"sin", "cos", "tan", "fmod", "remainder"}

_TIE = "where(a == y or isnan(a), g / sum(a == y or isnan(a)), 0)"

# linear_scan(factor, start, term) gives each element the state that reaches it along `over`, and
# the element moves that on to factor * state + term. Products are differentiated by it, because
# dividing by an element fails at zeros and on underflow.
LINEAR_SCANS = ("linear_scan", "reversed_linear_scan")
# Functions that format 1 lacks, so a user's op may have their name. Other catalogues than the
# built-in one reach them through its ops, which their own can hide.
PRIVATE = ("gap_between", "scale_for_squares", *LINEAR_SCANS)
_WIDE = "cast(a, float64)"
_BEFORE = f"linear_scan({_WIDE}, 1, 0.0)"  # The product of the earlier elements.

# The primitive reductions, with their derivatives.
REDUCTIONS = {
    "sum": "g",
    "prod": f"g * ({_BEFORE} * reversed_linear_scan({_WIDE}, 1, 0.0))",
    "max": _TIE,
    "min": _TIE,
}


@dataclass(frozen=True)
class Mixer:
    """
    A function whose elements depend on other elements. Its derivative sees m, the mask of the
    gradients that count, and `reach` gives the elements of a that one of those reaches.
    """

    derivative: str
    reach: str


# Where no gradient arrives, an infinite element makes no NaN.
_ONWARD = f"where(m and (g != 0 or isfinite(a)), g * {_WIDE}, 0)"

# `at` and `add_at` see their index as b.
MIXERS = {
    "cumsum": Mixer("reversed_cumsum(where(m, g, 0))", "reversed_cumsum(m) > 0"),
    "reversed_cumsum": Mixer("cumsum(where(m, g, 0))", "cumsum(m) > 0"),
    "cumprod": Mixer(
        f"{_BEFORE} * (where(m, g, 0) + reversed_linear_scan({_WIDE}, 0, {_ONWARD}))",
        "reversed_cumsum(m) > 0",
    ),
    "at": Mixer("add_at(where(m, g, 0), axis, b)", "add_at(cast(m, float32), axis, b) > 0"),
    "add_at": Mixer("at(where(m, g, 0), axis, b)", "at(m, axis, b)"),
}
SCANS = {"cumsum": "sum", "reversed_cumsum": "sum", "cumprod": "prod"}  # With their combiners.

# Where a derivative above is a constant 0 at a special point, its own derivative there is lost.
# These have the same values and keep it, at a cost that a first derivative need not pay.
FOR_HIGHER_ORDERS: dict[str, tuple[str | None, ...]] = {
    "pow": (
        "where((b == 0 and not isfinite(1 / a)) or (isinf(b) and y == 0), 0, g * b * a ** (b - 1))",
        FUNCTIONS["pow"].derivatives[1],
    ),
}
