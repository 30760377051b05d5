"""Dtypes and the rules that relate them. runtime/opforge/core/dtype.cc has the same rules."""

from dataclasses import dataclass, field

KINDS = ("bool", "int", "uint", "float")


@dataclass(frozen=True)
class FloatLayout:
    exponent: int
    mantissa: int
    bias: int
    specials: str = "ieee"
    overflow: str = "inf"

    @property
    def eps(self) -> float:
        return 2.0**-self.mantissa

    @property
    def smallest(self) -> float:
        return 2.0 ** (1 - self.bias - self.mantissa)

    @property
    def max(self) -> float:
        top = 2**self.exponent - (2 if self.specials == "ieee" else 1)
        significand = 2 - self.eps * (2 if self.specials == "nan" else 1)
        return float(significand * 2.0 ** (top - self.bias))


@dataclass(frozen=True)
class DType:
    name: str
    kind: str
    bits: int
    layout: FloatLayout | None = None
    widens_to: "DType | None" = None
    namespace: str = field(default="opforge", compare=False)  # Of the catalogue that declares it.

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_narrow(self) -> bool:
        return self.widens_to is not None

    @property
    def compute(self) -> "DType":
        return self.widens_to or self

    @property
    def floats(self) -> FloatLayout:
        assert self.layout is not None
        return self.layout

    @property
    def range(self) -> tuple[int, int]:
        """The lowest and the highest value of a bool or an integer."""
        if self.kind == "int":
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return 0, 1 if self.kind == "bool" else 2**self.bits - 1

    @property
    def representation(self) -> str:
        """The runtime's Repr."""
        if not self.is_narrow:
            return self.name
        hardware = {FloatLayout(5, 10, 15): "float16", FloatLayout(8, 7, 127): "bfloat16"}
        return hardware.get(self.floats, f"narrow{self.bits}")


BOOL = DType("bool", "bool", 8)
FLOAT32 = DType("float32", "float", 32, FloatLayout(8, 23, 127))
FLOAT64 = DType("float64", "float", 64, FloatLayout(11, 52, 1023))
_INTEGERS = [DType(f"{kind}{bits}", kind, bits) for kind in KINDS[1:3] for bits in (8, 16, 32, 64)]

# The dtypes that are C++ types, the commonest first: dispatch searches in this order.
MACHINE = {dtype.name: dtype for dtype in (FLOAT32, FLOAT64, BOOL, *_INTEGERS)}
INT64 = MACHINE["int64"]


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`, for two floats or two other dtypes."""
    if not wide.is_float:
        return wide.range[0] <= narrow.range[0] and narrow.range[1] <= wide.range[1]
    w, n = wide.floats, narrow.floats
    keeps_specials = w.specials in ("ieee", n.specials) or n.specials == "fnuz"
    return w.max >= n.max and w.eps <= n.eps and w.smallest <= n.smallest and keeps_specials


def result_type(a: DType, b: DType) -> DType:
    if a.is_float != b.is_float:
        return a if a.is_float else b
    wider = [] if a.is_float else _INTEGERS[1:4]
    common = (dtype for dtype in (a, b, *wider) if holds(dtype, a) and holds(dtype, b))
    return next(common, FLOAT32 if a.is_float else FLOAT64)


def sum_type(dtype: DType) -> DType:
    if dtype.is_float:
        return dtype
    return MACHINE["uint64"] if dtype.kind == "uint" else INT64


def compared_type(own: DType, other: DType) -> DType:
    """The narrowest that holds both. Where none does, the widest of its own kind."""

    def is_exact(wide: DType, narrow: DType) -> bool:
        if wide.is_float == narrow.is_float:
            return holds(wide, narrow)
        return wide.is_float and narrow.range[1] < min(wide.floats.max, 2 / wide.floats.eps)

    candidates = (result_type(own, other), FLOAT32, FLOAT64)
    common = (dtype for dtype in candidates if is_exact(dtype, own) and is_exact(dtype, other))
    return next(common, FLOAT64 if own.is_float else sum_type(own))


def compute_type(dtype: DType) -> DType:
    return dtype.compute


def float_type(dtype: DType) -> DType:
    return dtype if dtype.is_float else FLOAT64


def gradient_type(dtype: DType) -> DType:
    return dtype.compute if dtype.is_float else FLOAT32
