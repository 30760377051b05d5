"""
python -m bench.accuracy [FUNCTION ...]: the worst error found in each math function, in ULP.

It measures the instruction set in use, which OPFORGE_ISA caps. docs/accuracy.md has the method.
"""

import argparse
import ctypes
import ctypes.util
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import opforge as of
import scipy
from numpy.typing import NDArray

from codegen.kernel.functions import FUNCTIONS

Array: TypeAlias = NDArray[Any]
Float: TypeAlias = type[np.floating[Any]]

DTYPES: tuple[Float, ...] = (np.float32, np.float64)
NAMES = [
    name
    for name, function in FUNCTIONS.items()
    if function.takes in ("any", "number", "float")
    and not function.is_predicate
    # They have no real value to be near.
    and name not in ("stop_gradient", "nextafter", "scale_for_squares")
]
SAMPLES = 1 << 20

# Where results overflow, underflow or level off, in float32 and in float64.
_INTERVALS: dict[str, list[tuple[float, float]]] = {
    "exp expm1 sigmoid softplus": [(-2, 2), (-20, 20), (-105, 90), (-746, 711)],
    "logaddexp": [(-1, 0), (0, 1), (-2, 2), (-20, 20), (-746, 711)],
    "log log2 log10": [(0.5, 2), (0.85, 1.15), (0, 20)],
    "sin cos tan": [(-4, 4), (-100, 100), (-1e6, 1e6)],
    "sinh cosh": [(-0.3, 0.3), (-2, 2), (-23, 23), (-90, 90), (-711, 711)],
    "tanh asinh": [(-0.3, 0.3), (-2, 2), (-23, 23)],
    "asin acos atanh": [(-1, 1)],
    "log1p": [(-1, 2)],
    "acosh": [(1, 1.2), (1, 4)],
    "erf erfc": [(-2, 2), (-6, 11), (0, 28)],
}

# Where glibc's double forms do worse than a search of minutes finds. They are from Paul Zimmermann,
# "Accuracy of Mathematical Functions in Single, Double, Extended Double and Quadruple Precision".
_KNOWN_HARD = {
    "acosh": "0x1.0001ff6afc4bap+0",
    "asinh": "-0x1.02657ff36d5f3p-2",
    "cosh": "-0x1.633c654fee2bap+9",
    "erf": "0x1.c332bde7ca515p-5",
    "erfc": "0x1.3ff2d63705b29p+0",
    "log10": "0x1.de02157073b31p-1",
    "log1p": "-0x1.2bf183e0344b2p-2",
    "sinh": "-0x1.633c654fee2bap+9",
}


# --- References, in a wider type ---


class _LongDouble(ctypes.c_longdouble):
    """ctypes rounds a result of its own class to a Python float, but not one of a subclass."""


def _special(name: str) -> Callable[[Array], Array]:
    """SciPy stops at float64, so long doubles go to libm one by one."""

    def evaluate(x: Array) -> Array:
        if x.dtype == np.float64:
            return np.asarray(getattr(scipy.special, name)(x))
        function = ctypes.CDLL(ctypes.util.find_library("m"))[f"{name}l"]
        function.argtypes, function.restype = [ctypes.c_longdouble], _LongDouble
        results = map(function, x.astype(np.float64).tolist())
        return np.frombuffer(b"".join(map(bytes, results)), np.longdouble)

    return evaluate


def _halves(x: Array) -> tuple[Array, Array]:
    spread = x * (2**32 + 1)
    high = spread - (spread - x)
    return high, x - high


def _fma(a: Array, b: Array, c: Array) -> Array:
    """A product of doubles does not fit a long double, so what each step loses is added back."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    product_loss = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    part = total - product
    total_loss = (product - (total - part)) + (c - part)
    return np.asarray(total + (product_loss + total_loss))


# The others are NumPy's functions of the same name.
_REFERENCES: dict[str, Callable[..., Array]] = {
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "fma": _fma,
    "gap_between": lambda a, b: np.where(a == b, 0, a - b),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}


def reference(name: str, arguments: Array) -> Array:
    """`arguments` has a row for each argument, and a column for each call."""
    return np.asarray((_REFERENCES.get(name) or getattr(np, name))(*arguments))


def computed(name: str, arguments: Array, device: str = "cpu") -> Array:
    result = getattr(of, name)(*(of.asarray(row, device=device) for row in arguments))
    return np.asarray(result.to_device("cpu"))


def ulps_apart(got: Array, exact: Array, at_least: float = 0) -> Array:
    """In units of the spacing of `got`'s dtype at `exact`. A wrong NaN is infinitely far."""
    info = np.finfo(got.dtype)
    overflow = np.ldexp(exact.dtype.type(1), info.maxexp)  # Infinity counts as the next float.
    distance = np.abs(np.clip(got, -overflow, overflow) - np.clip(exact, -overflow, overflow))
    size = np.clip(np.abs(exact), max(at_least, info.smallest_normal), info.max)
    ulps = np.ldexp(distance, info.nmant + 1 - np.frexp(size)[1]).astype(np.float64)
    ulps[np.isnan(ulps)] = np.inf
    ulps[np.isnan(got) & np.isnan(exact)] = 0
    return np.asarray(ulps)


def errors(name: str, arguments: Array, device: str = "cpu") -> Array:
    exact = reference(name, arguments.astype(np.longdouble))
    return ulps_apart(computed(name, arguments, device), exact, FUNCTIONS[name].ulps_of_at_least)


# --- Samples ---


@dataclass(frozen=True)
class Sampler:
    """Each kind of sample has a row for each argument, and about `count` columns."""

    name: str
    dtype: Float
    count: int
    random: np.random.Generator

    @property
    def shape(self) -> tuple[int, int]:
        return FUNCTIONS[self.name].arity, self.count

    def signs(self) -> Array:
        return self.random.choice([-1.0, 1.0], self.count)

    def powers_of_two(self, low: float, high: float) -> Array:
        return np.exp2(self.random.uniform(low, high, self.count))

    def patterns(self) -> Array:
        """One bit pattern from each of `count` equal parts of the finite ones, in random order."""
        unsigned = np.dtype(f"u{np.dtype(self.dtype).itemsize}")
        part = int(np.array(np.inf, self.dtype).view(unsigned)) // self.count
        codes = np.arange(self.count) * part + self.random.integers(part, size=self.shape)
        sizes = self.random.permuted(codes, axis=1).astype(unsigned).view(self.dtype)
        return np.stack([row * self.signs() for row in sizes])

    def ends(self) -> Array:
        info = np.finfo(self.dtype)
        sizes = np.array([0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, info.max])
        grid = np.meshgrid(*[np.concatenate([sizes, -sizes])] * self.shape[0])
        return np.stack([axis.ravel() for axis in grid])

    def intervals(self) -> Array:
        own = (spans for names, spans in _INTERVALS.items() if self.name in names.split())
        low, high = self.random.choice(next(own, [(-10, 10)]), self.count).T
        return self.random.uniform(low, high, self.shape)

    def landmarks(self) -> Array:
        """At every distance from where results cancel: -1, 0 and 1, or the multiples of pi / 2."""
        if self.name in ("sin", "cos", "tan"):
            centres = np.floor(self.powers_of_two(-1, 24)) * self.signs() * (np.pi / 2)
        else:
            centres = self.random.integers(-1, 2, self.count).astype(np.float64)
        distances = self.powers_of_two(-np.finfo(self.dtype).nmant - 1, 0)
        return np.stack([centres + distances * self.signs()])

    def related(self) -> Array:
        """Two random patterns are mostly so far apart that one of them decides the result."""
        *others, _ = self.patterns()
        digits = np.finfo(self.dtype).nmant + 2
        ratios = self.powers_of_two(-digits, digits)
        ratios[::2] = 1 + self.powers_of_two(-digits, 0)[::2]
        return np.stack([*others, np.prod(others, axis=0) * ratios * self.signs()])

    def powers(self) -> Array:
        """Bases of any size or near 1, with exponents that spread the results over the range."""
        info = np.finfo(self.dtype)
        bases = self.patterns()[0]
        bases[::2] = (self.signs() + self.powers_of_two(-info.nmant, 0) * self.signs())[::2]
        bases = bases.astype(self.dtype)
        logarithms = self.random.uniform(info.minexp - info.nmant - 1, info.maxexp + 1, self.count)
        exponents = logarithms / np.log2(np.abs(bases))
        return np.stack([bases, np.where(bases < 0, np.round(exponents), exponents)])

    def around(self, centres: Array, radius: float) -> Array:
        picks = centres[:, self.random.integers(centres.shape[1], size=self.count)]
        return np.asarray(picks * self.random.uniform(1 - radius, 1 + radius, self.shape))

    def survey(self) -> Iterator[Array]:
        is_unary = self.shape[0] == 1
        special = (
            self.landmarks if is_unary else self.powers if self.name == "pow" else self.related
        )
        yield self.ends()
        if self.name in _KNOWN_HARD:
            yield np.array([[float.fromhex(_KNOWN_HARD[self.name])]])
        for draw in [self.patterns] * 4 + [self.intervals] * 6 + [special] * 2:
            yield draw()


# --- The search ---

_BATCHES = 16  # The survey's twelve, and one for each radius.
_RADII = (2**-4, 2**-6, 2**-9, 2**-12)
_LEADERS = 32
_BLOCK = 1 << 15


@dataclass(frozen=True, order=True)
class Worst:
    ulps: float
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.ulps:.3f} at {', '.join(map(repr, self.arguments))}"


def measure(name: str, dtype: Float, samples: int = SAMPLES, device: str = "cpu") -> Worst:
    """Surveys the whole range, then closes in on the arguments that did worst."""
    sampler = Sampler(name, dtype, samples // _BATCHES, np.random.default_rng(0))
    leaders, ulps = np.empty((sampler.shape[0], 0), dtype), np.empty(0)

    def batches() -> Iterator[Array]:
        yield from sampler.survey()
        yield from (sampler.around(leaders, radius) for radius in _RADII)

    with np.errstate(all="ignore"):
        for batch in batches():
            arguments = np.nan_to_num(batch.astype(dtype))
            ulps = np.concatenate([ulps, errors(name, arguments, device)])
            kept = np.argsort(-ulps, kind="stable")[:_LEADERS]
            leaders, ulps = np.concatenate([leaders, arguments], axis=1)[:, kept], ulps[kept]
    return Worst(float(ulps[0]), tuple(leaders[:, 0].tolist()))


def exhaust(name: str, device: str = "cpu") -> Worst:
    """Tries every finite float32. A correctly rounded result counts as 0, which saves most work."""
    worst = Worst(0, ())
    steps = np.arange(_BLOCK, dtype=np.uint32)
    finite = range(0, int(np.float32(np.inf).view(np.uint32)), _BLOCK)
    with np.errstate(all="ignore"):
        for sign, start in itertools.product((0, 1 << 31), finite):
            x = (steps + (sign + start)).view(np.float32)[None]
            got, exact = computed(name, x, device), reference(name, x.astype(np.float64))
            wrong = (got != exact.astype(np.float32)) & ~(np.isnan(got) & np.isnan(exact))
            if wrong.any():
                ulps = ulps_apart(got[wrong], exact[wrong])
                worst = max(worst, Worst(float(ulps.max()), (float(x[0, wrong][ulps.argmax()]),)))
    return worst


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FUNCTION", default=NAMES)
    parser.add_argument("--samples", type=int, default=SAMPLES, help="per function and dtype")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--every-float32", action="store_true", help="about a minute per function")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no math function {', '.join(sorted(unknown))}")
    if options.every_float32 and any(FUNCTIONS[name].arity > 1 for name in options.names):
        parser.error("--every-float32 takes functions of one argument")
    if np.finfo(np.longdouble).nmant < 63:
        parser.error("long double is no wider than float64 on this machine")
    return options


def main() -> None:
    options = _parse_options()
    backend = of.instruction_set() if options.device == "cpu" else options.device
    extent = "every float32" if options.every_float32 else f"{options.samples:,} samples a line"
    print(f"{backend}, {extent}.")
    print(f"{'function':14}{'dtype':9}{'stated':8}worst ULP")
    for name in options.names:
        for dtype in DTYPES[:1] if options.every_float32 else DTYPES:
            worst = (
                exhaust(name, options.device)
                if options.every_float32
                else measure(name, dtype, options.samples, options.device)
            )
            print(f"{name:14}{dtype.__name__:9}{FUNCTIONS[name].ulps:<8}{worst}", flush=True)


if __name__ == "__main__":
    main()
