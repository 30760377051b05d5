"""
Evaluates a kernel's graph with NumPy, in float64. Beside each value runs a bound on how far a
right kernel can be from it, given the compute types and each function's stated error. So a
tolerance follows from the body: tight for `a + b`, and wide only where the body is ill-conditioned.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from numpy.lib.array_utils import normalize_axis_index

from ..catalogue.dtypes import BOOL, FLOAT64, INT64, DType
from ..catalogue.model import Assignment, TensorArg, TypeVariable
from ..kernel.functions import COMPARISONS, FUNCTIONS, LINEAR_SCANS, SCANS
from ..kernel.graph import Node
from ..kernel.typer import WIDENED, Typed, Typer, Weak, whole_exponents
from . import passes
from .estimates import Estimate, Purpose, converted, exact, finite_sizes, propagated
from .numbers import Array, carrier, distance
from .philox import philox
from .python_rules import evaluate


def _power(a: Array, b: Array) -> Any:
    if (
        a.dtype.kind == "f"
    ):  # NumPy takes an exponent of 0.5 as a square root, which differs at -inf.
        return np.float_power(a, b)
    return np.where((b >= 0) | (np.abs(a) == 1), np.power(a, np.where(b >= 0, b, b & 1)), 0)


def _fma(a: Array, b: Array, c: Array) -> Any:
    """The factors are split so that each partial product is exact in a long double."""
    a1, b1 = ((x.view(np.uint64) >> 21 << 21).view(float).astype(np.longdouble) for x in (a, b))
    a2, b2 = a - a1, b - b1
    plain = a.astype(np.longdouble) * b + c
    is_ordinary = np.isfinite(plain) & (a * b != 0)
    return np.where(is_ordinary, (a1 * b1 + c) + (a1 * b2 + a2 * b1) + a2 * b2, plain)


def _scale_for_squares(size: Array) -> Any:
    """`size` has the kernel's own type, whose normal range bounds the result."""
    limit = np.finfo(size.dtype).maxexp - 2
    exponent = np.frexp(size)[1] - 1
    is_extreme = np.isfinite(size) & (size != 0) & ((exponent < -30) | (exponent >= 30))
    return np.where(is_extreme, np.ldexp(1.0, -np.clip(exponent, -limit, limit)), 1)


_NOT_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "pow": _power,
    # The Array API takes the plain quotient beside an infinity, where NumPy gives NaN or -1.
    "floor_divide": lambda a, b: (
        np.where(np.isinf(a) | np.isinf(b), a / b, a // b) if a.dtype.kind == "f" else a // b
    ),
    "round": lambda a: np.rint(a) if a.dtype.kind == "f" else a,
    "fma": _fma,
    "gap_between": lambda a, b: np.where(a == b, 0, a - b),
    "scale_for_squares": _scale_for_squares,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "erf": scipy.special.erf,
    "erfc": np.vectorize(math.erfc, otypes=[float]),  # SciPy's loses digits in the tail.
    "sigmoid": lambda a: scipy.special.expit(a.astype(np.longdouble)).astype(np.float64),
    "softplus": lambda a: np.logaddexp(a, 0),
    "stop_gradient": lambda a: a,
    "philox": philox,
}


@functools.lru_cache(64)
def _typer(types: tuple[tuple[TypeVariable, DType], ...]) -> Typer:
    return Typer(dict(types), lambda node: node.op == "host")


class Oracle:
    def __init__(
        self,
        types: Assignment,
        inputs: Mapping[TensorArg, Estimate],
        names: Mapping[str, Any],
        elements: list[int],
        axes: tuple[int, ...],
        purpose: Purpose,
    ) -> None:
        self.inputs = inputs
        self.names = names
        self.elements = elements
        self.axes = axes
        self.purpose = purpose
        self.typer = _typer(tuple(types.items()))
        self._estimate = functools.cache(self._estimate_once)

    def result(self, node: Node, dtype: DType) -> tuple[Estimate, DType]:
        """The estimate, and the type in which the kernel computes it."""
        typed = self.typer.natural(node, dtype.compute)
        return self._estimate(typed), typed.type

    def _estimate_once(self, typed: Typed) -> Estimate:
        node = typed.node
        if typed.op == "leaf" and node.is_position:
            return exact(self._positions(node))
        if typed.op in ("literal", "leaf") and node.op != "input":
            value = node.value if node.op == "literal" else evaluate(node.value.python, self.names)
            return self._converted(exact(value), typed.type)
        if typed.op == "leaf":
            return self._converted(self.inputs[node.value], typed.type)
        is_whole = typed.op == "convert" and not typed.args[0].type.is_float
        if is_whole and node.is_uniform and self._has_negative_power(node):
            real = Typer({}, lambda part: part.op == "host", real_powers=True)
            return self._converted(self._estimate(real.natural(node)), typed.type)
        args = [self._operand(arg) for arg in typed.args]
        if typed.op == "convert":
            return self._converted(args[0], typed.type)
        if typed.op == "cast" and self._keeps_number(node):
            return self._converted(args[0], typed.type)
        if typed.op == "cast":
            return self._converted(args[0], self.typer.dtype(node.value))
        if typed.op == "where":
            return _where(*args)
        if node.is_pass:
            return self._mixed(typed, args[0].spread(self.elements), *args[1:])
        if self.purpose is Purpose.VALUES:
            return exact(_computed(typed, *(arg.value for arg in args)))
        found = _applied(typed, args)
        if (
            self.purpose is Purpose.REFERENCE
            and typed.type.is_float
            and FUNCTIONS[typed.op].ulps >= 1
        ):
            return Estimate(found.value, found.error + np.finfo(np.float64).smallest_normal)
        return found

    def widen_for(self, numbers: Sequence[Node], variables: Sequence[TypeVariable]) -> None:
        """Picks the kernel's variant, by whether these uniform nodes fit these types."""
        integers = [d for d in map(self.typer.dtype, variables) if d.kind in ("int", "uint")]
        values = [self._estimate(self.typer.natural(number)).value for number in numbers]
        fits = all(d.bits == 64 or d.range[0] <= v <= d.range[1] for d in integers for v in values)
        self.typer = _typer((*self.typer.assignment.items(), (WIDENED, BOOL if fits else INT64)))

    def _has_negative_power(self, node: Node) -> bool:
        exponents = whole_exponents(node) if self.typer.infer(node) == Weak.INT else []
        return any(self._estimate(self.typer.natural(e)).value < 0 for e in exponents)

    def _keeps_number(self, cast: Node) -> bool:
        """A bare number is not rounded by the cast that makes a real function's argument."""
        (source,) = cast.args
        is_number = source.op == "input" and self.inputs[source.value].is_number
        return is_number and cast.value.float_of is source.value.type

    def _operand(self, typed: Typed) -> Estimate:
        """Nothing is known of what follows from a value that may overflow its compute type."""
        found = self._estimate(typed)
        if self.purpose is Purpose.VALUES:
            return exact(found.value)
        if not typed.type.is_float or not found.error.any():
            return found
        may_overflow = np.isfinite(found.value) & (found.error > 0)
        may_overflow &= np.abs(found.value) + found.error > typed.type.floats.max
        return Estimate(found.value, np.where(may_overflow, np.inf, found.error))

    def _converted(self, found: Estimate, dtype: DType) -> Estimate:
        return converted(found, dtype, self.purpose)

    def _axis(self, node: Node) -> int:
        axis = int(self._estimate(self.typer.natural(node.value)).value)
        return normalize_axis_index(axis, len(self.elements))

    def _positions(self, node: Node) -> Array:
        over = range(len(self.elements)) if node.value else self.axes
        axes = (self._axis(node),) if node.op == "coord" else over
        shape = [size if axis in axes else 1 for axis, size in enumerate(self.elements)]
        return np.arange(math.prod(shape)).reshape(shape)

    def _mixed(self, typed: Typed, values: Estimate, index: Estimate | None = None) -> Estimate:
        if index is not None and typed.op in LINEAR_SCANS:
            start = float(self._estimate(self.typer.natural(typed.node.value)).value)
            terms, reverse = index.spread(self.elements), typed.op.startswith("reversed")
            return passes.linear_scan(values, terms, start, self.axes, reverse=reverse)
        if index is not None:
            axis = self._axis(typed.node)
            index = index.spread(np.broadcast_shapes(index.value.shape, [1] * len(self.elements)))
            if typed.op == "at":
                return passes.read_at(values, axis, index)
            return passes.add_at(values, axis, index, typed.type)
        if typed.op in SCANS:
            (axis,) = self.axes
            reverse = typed.op.startswith("reversed")
            return passes.scan(SCANS[typed.op], values, axis, typed.type, reverse=reverse)
        return passes.reduction(typed.op, values, self.axes, typed.type)


def _where(condition: Estimate, yes: Estimate, no: Estimate) -> Estimate:
    error = np.where(condition.value, yes.error, no.error)
    if condition.error.any():
        either = distance(yes.value, no.value) + np.maximum(yes.error, no.error)
        error = np.where(condition.error > 0, either, error)
    return Estimate(np.where(condition.value, yes.value, no.value), error)


def _computed(typed: Typed, *values: Array) -> Array:
    if typed.op in ("nextafter", "scale_for_squares"):  # They go by the range of their own type.
        values = tuple(value.astype(typed.type.name) for value in values)
    if typed.op in COMPARISONS and typed.args[0].type != typed.args[1].type:
        values = tuple(value.astype(np.longdouble) for value in values)  # It holds both.
    function = _NOT_IN_NUMPY.get(typed.op) or getattr(np, typed.op)
    return np.asarray(function(*values), carrier(typed.type))


def _applied(typed: Typed, args: list[Estimate]) -> Estimate:
    function = functools.partial(_computed, typed)
    value = function(*(arg.value for arg in args))
    error = propagated(function, args, value)
    if typed.op in (
        "equal",
        "not_equal",
    ):  # The ends of the intervals may both miss a point within.
        close = distance(args[0].value, args[1].value) <= args[0].error + args[1].error
        error = np.where(close & (args[0].error + args[1].error > 0), np.inf, error)
    if typed.op in ("sin", "cos", "tan"):
        # The ends say nothing of an interval that holds a turn, or a pole.
        reach = args[0].error
        has_pole = (typed.op == "tan") & (np.abs(np.cos(args[0].value)) < reach)
        error = np.where((reach > 1) | has_pole, np.inf, error)
    if typed.op == "pow" and typed.type.is_float:
        # Of a negative base: NaN, but for the whole numbers within the interval.
        error = np.where((args[0].value < 0) & (args[1].error > 0), np.inf, error)
        # At -0, an odd number within it gives the other sign.
        whole = np.rint(args[1].value)
        is_within = (args[0].value == 0) & (np.abs(args[1].value - whole) < args[1].error)
        error = error + np.where(is_within, distance(function(args[0].value, whole), value), 0)
    ulps = FUNCTIONS[typed.op].ulps
    if not typed.type.is_float or ulps == 0:
        return Estimate(value, error)
    layout = typed.type.floats
    size = finite_sizes(value) + finite_sizes(error)
    size = np.maximum(size, FUNCTIONS[typed.op].ulps_of_at_least)
    # The second term is NumPy's own error.
    rounding = size * (ulps * layout.eps + max(ulps, 1) * FLOAT64.floats.eps / 2)
    is_exact_zero = (
        (size == 0) & (ulps < 1) & (typed.type != FLOAT64 or typed.op in ("add", "subtract"))
    )
    return Estimate(
        value, error + rounding + np.where(is_exact_zero, 0, np.ceil(ulps) * layout.smallest)
    )
