"""
Runs a kernel's text with NumPy. It shares no code with the generator.

Each value comes with a bound on how far a right kernel may be from it. The bound is 0 until
something is rounded in a way that the manual leaves open, and infinite where such a difference
could change a decision.
"""

import ast
import functools
import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from numpy_functions import EXACT, INLINED, OF_FLOATS, ROUNDED, converted

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.Invert: "invert",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Not: "logical_not",
    ast.Eq: "equal",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.And: "logical_and",
    ast.Or: "logical_or",
}
_ULPS = 8  # The kernel's worst function, and NumPy's own error.
_LOOSEST = 1e-3  # Beyond it, the ends of an interval say too little about what lies between.


@dataclass(frozen=True)
class Number:
    value: np.ndarray
    error: np.ndarray | float = 0.0
    is_weak: bool = False  # It takes the type of what it meets.

    @property
    def is_float(self):
        return self.value.dtype.kind == "f"


def dtype_named(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def compute_type(dtype):
    return np.dtype(np.float32) if dtype.name in ("float16", "bfloat16") else dtype


def distance(a, b):
    """Between equal infinities, and between NaNs, it is 0."""
    is_same = (a == b) | ((a != a) & (b != b))
    if a.dtype.kind != "f":
        return np.where(is_same, 0.0, np.inf)
    apart = np.abs(a.astype(np.float64) - b)
    return np.where(is_same, 0.0, np.where(np.isnan(apart), np.inf, apart))


def _last_place(values):
    if values.dtype.kind != "f":
        return 0.0
    limits = np.finfo(values.dtype)
    place = np.abs(values.astype(np.float64)) * float(limits.eps) + float(limits.smallest_normal)
    return np.where(np.isfinite(values), place, 0.0)


def _points(number):
    """Its value, and the ends of its interval."""
    if not number.is_float or not np.any(number.error):
        return [number.value]
    reach = number.error + _last_place(number.value)
    ends = (np.where(number.error > 0, number.value + s * reach, number.value) for s in (-1, 1))
    return [number.value, *(end.astype(number.value.dtype) for end in ends)]


def _bounded(function, args, ulps=0):
    value, *others = (np.asarray(function(*p)) for p in itertools.product(*map(_points, args)))
    error = functools.reduce(np.maximum, (distance(value, o) for o in others), np.zeros(()))
    carried = sum(arg.error for arg in args)
    error = error + np.where(error > 0, ulps + 1, ulps) * _last_place(value)
    is_lost = np.isinf(carried) | (error > _LOOSEST * np.fmax(1, np.abs(value.astype(float))))
    return Number(value, np.where(is_lost, np.inf, error))


def cast(number, dtype):
    if number.value.dtype == dtype:
        return Number(number.value, number.error)
    found = _bounded(lambda a: converted(a, dtype).astype(compute_type(dtype)), [number])
    is_unsure = is_near(number, Number(np.zeros(()))) if dtype.kind == "b" else False
    return Number(found.value, np.where(is_unsure, np.inf, found.error))


def is_near(a, b):
    """Whether rounding may decide if they are equal."""
    room = a.error + b.error
    return (room > 0) & (distance(a.value, b.value) <= 2 * room)


def _either_zero(number):
    error = np.where(number.value == 0, _last_place(number.value), 0.0)
    return Number(number.value, number.error + error)


class Kernel:
    """`axes` are those of `over`."""

    def __init__(self, text, inputs, attrs, axes):
        self.dtype = inputs["x"].dtype
        self.compute = compute_type(self.dtype)
        self.shape = np.broadcast_shapes(*(array.shape for array in inputs.values()))
        self.axes = tuple(sorted(axis % len(self.shape) for axis in axes))
        self.facts = attrs | {"x": inputs["x"], "pi": np.pi, "inf": np.inf, "nan": np.nan}
        self.names = {name: Number(a.astype(compute_type(a.dtype))) for name, a in inputs.items()}
        with np.errstate(all="ignore"):
            for statement in ast.parse(text).body:
                self.names[statement.targets[0].id] = self.evaluate(statement.value)

    def evaluate(self, node):
        match node:
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Name() | ast.Constant() | ast.Attribute() | ast.Subscript():
                fact = self._fact(node)
                return Number(np.asarray(fact), is_weak=not isinstance(fact, bool))
            case ast.IfExp(test=test, body=yes, orelse=no):
                return self.evaluate(yes if self._fact(test) else no)
            case ast.UnaryOp(op=sign, operand=a):
                return self.step(_OPERATORS[type(sign)], self.evaluate(a))
            case ast.BinOp(left=a, op=sign, right=b) | ast.BoolOp(op=sign, values=[a, b]):
                return self.step(_OPERATORS[type(sign)], self.evaluate(a), self.evaluate(b))
            case ast.Compare(left=first, ops=signs, comparators=others):
                pairs = itertools.pairwise(map(self.evaluate, [first, *others]))
                tests = [
                    self.step(_OPERATORS[type(s)], *p) for s, p in zip(signs, pairs, strict=True)
                ]
                return functools.reduce(functools.partial(self.step, "logical_and"), tests)
            case ast.Call(func=ast.Name(id="cast"), args=[a, ast.Name(id=name)]):
                dtype = self.dtype if name == "T" else dtype_named(name)
                return self.step("cast", self.evaluate(a), dtype)
            case ast.Call(func=ast.Name(id=name), args=args) if name in INLINED:
                self.names |= dict(zip("pq", [self.evaluate(a) for a in args], strict=False))
                return self.evaluate(ast.parse(INLINED[name], mode="eval").body)
        return self.step(node.func.id, *map(self.evaluate, node.args))

    def _fact(self, node):
        return eval(ast.unparse(node), {}, self.facts)

    def step(self, name, *args):
        if name in EXACT or name in ROUNDED:
            return self._element_wise(name, args)
        if name in ("sum", "prod", "mean", "cumsum", "reversed_cumsum", "cumprod"):
            return self._accumulated(name, self.spread(args[0]))
        if name in ("max", "min", "any", "all", "argmax", "argmin"):
            return self._selected(name, self.spread(args[0]))
        return cast(*args) if name == "cast" else getattr(self, f"_{name}")(*args)

    def spread(self, number):
        return Number(*(np.broadcast_to(a, self.shape) for a in (number.value, number.error)))

    def promoted(self, args, *, to_float=False):
        """With whether the result is weak."""
        typed = [a.value.dtype for a in args if not a.is_weak and a.value.dtype != bool]
        is_uniform = all(a.is_weak and a.value.ndim == 0 for a in args)
        if to_float or any(a.is_float for a in args):
            floats = [dtype for dtype in typed if dtype.kind == "f"]
            dtype = np.result_type(*floats or [np.float64 if is_uniform else self.compute])
        elif typed:
            dtype = np.result_type(*typed)
            fits = all(np.all(a.value == a.value.astype(dtype)) for a in args if a.is_weak)
            dtype = dtype if fits else np.dtype(np.int64)
        else:
            dtype = np.result_type(*(a.value.dtype for a in args))
        return [cast(a, dtype) for a in args], is_uniform or (not typed and dtype.kind == "i")

    def _element_wise(self, name, args):
        if name.startswith("logical"):
            return _bounded(EXACT[name], [cast(a, np.dtype(bool)) for a in args])
        args, is_weak = self.promoted(args, to_float=name in OF_FLOATS)
        dtype = args[0].value.dtype
        if name in EXACT or dtype.kind != "f":
            found = _bounded(EXACT.get(name, np.pow), args)
        else:
            found = _bounded(
                lambda *p: ROUNDED[name](*(a.astype(float) for a in p)).astype(dtype), args, _ULPS
            )
        error = found.error
        if name in ("equal", "not_equal"):
            error = np.where(is_near(*args), np.inf, error)
        elif name in ("signbit", "copysign"):  # The manual leaves a NaN's sign open.
            error = np.where(np.isnan(args[-1].value), np.inf, error)
        elif name in ("maximum", "minimum"):
            error = error + np.where(args[0].value == args[1].value, _either_zero(found).error, 0)
        elif name in ("logaddexp", "fma") and dtype.kind == "f":  # They cancel.
            error = error + _ULPS * _last_place(np.ones((), dtype))
        return Number(found.value, error, is_weak and found.value.dtype != bool)

    def _where(self, condition, yes, no):
        (yes, no), is_weak = self.promoted([yes, no])
        value = np.where(condition.value, yes.value, no.value)
        error = np.where(condition.value, yes.error, no.error) + condition.error
        return Number(value, error, is_weak)

    def _count(self):
        return Number(np.asarray(np.prod([self.shape[a] for a in self.axes])), is_weak=True)

    def _coord(self, axis=None):
        axes = self.axes if axis is None else [int(axis.value)]
        places = np.indices(self.shape)
        return Number(
            np.ravel_multi_index([places[a] for a in axes], [self.shape[a] for a in axes])
        )

    def _at(self, number, axis, index):
        number, axis = self.spread(number), int(axis.value)
        is_inside = (index.value >= 0) & (index.value < self.shape[axis])
        places = np.where(is_inside, index.value, 0)
        value, error = (
            np.where(is_inside, np.take_along_axis(array, places, axis), 0)
            for array in (number.value, number.error)
        )
        return Number(value, error + index.error)

    def fold(self, name, array):
        if "cum" not in name:
            return getattr(np, name)(array, axis=self.axes, keepdims=True)
        turn = functools.partial(np.flip, axis=self.axes if "reversed" in name else ())
        return turn(getattr(np, name.removeprefix("reversed_"))(turn(array), self.axes[0]))

    def _accumulated(self, name, number):
        total = functools.partial(self.fold, name.replace("prod", "sum"))
        if not number.is_float:
            return Number(self.fold(name, number.value), total(number.error))
        dtype, terms = number.value.dtype, number.value.astype(np.longdouble)
        value, count = self.fold(name, terms).astype(dtype), int(self._count().value)
        eps = float(np.finfo(dtype).eps)
        if "prod" in name:
            error = np.abs(value) * (total(number.error / np.abs(terms)) + count * eps)
        else:  # The order is the kernel's own, but it sums in blocks.
            sizes = total(np.where(np.isfinite(terms), np.abs(terms), 0))
            error = total(number.error) + min(count + 1, 64) * eps * sizes
            error = np.where(sizes * count > np.finfo(dtype).max, np.inf, error)
        error = np.where(np.isnan(error), np.inf, error).astype(float)
        return _bounded(np.asarray, [_either_zero(Number(value, error))])

    def _selected(self, name, number):
        value = self.fold(name.removeprefix("arg"), number.value)
        found = Number(value, self.fold("max", number.error))
        if not name.startswith("arg"):
            return _either_zero(found)
        is_extreme = distance(number.value, value) == 0
        first = self.fold("min", np.where(is_extreme, self._coord().value, 2**62))
        is_unsure = self.fold("sum", is_near(number, found)) > 1
        return Number(first, np.where(is_unsure | np.isinf(found.error), np.inf, 0.0))
