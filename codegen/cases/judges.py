"""Whether a result is as close to the truth as its condition allows."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..catalogue.dtypes import DType
from .estimates import finite_sizes
from .expected import Arrays
from .numbers import Array, distance
from .probes import Probe
from .truths import Results

_MARGIN = 32  # Times the condition. A long formula rounds many times.
_SHAKES = 6  # Random directions in which the inputs are moved.
_NEARLY_INFINITE = (1e50, 1e100)  # Their squares are finite.

Truth = Callable[[Arrays], Results]
Verdict = tuple[Array, Array]  # Which elements are wrong, and the true values.


class _Point:
    """The truth at some inputs, and around them."""

    def __init__(self, truth: Truth, arrays: Arrays, eps: float) -> None:
        self.results = truth(arrays)
        self._unseen = map(truth, _shaken(arrays, eps))
        self._seen: list[Results] = []

    def neighbours(self) -> Iterator[Results]:
        """Each is evaluated when it is first needed. Most results are right without any."""
        yield from self._seen
        for results in self._unseen:
            self._seen.append(results)
            yield results


def _shaken(arrays: Arrays, eps: float) -> Iterator[Arrays]:
    """Floats are moved by a rounding: all at random, then those of each input up and down."""
    random = np.random.default_rng(0)
    floats = [name for name, listed in arrays.items() if listed and listed[0].dtype.kind == "f"]
    for _ in range(_SHAKES):
        yield {**arrays} | {
            name: [x * (1 + eps * random.uniform(-1, 1, x.shape)) for x in arrays[name]]
            for name in floats
        }
    for name in floats:
        for factor in (1 + eps, 1 - eps):
            yield {**arrays, name: [x * factor for x in arrays[name]]}


@dataclass
class Judge:
    truth: Truth
    probe: Probe
    arrays: Arrays  # The probe's, and the arriving gradients.
    dtype: DType  # Of the inputs.
    is_map: bool
    is_of_gradients: bool

    def verdict(self, name: str, got: Array, dtype: DType) -> Verdict:
        if self.probe.kind == "infinity":
            return self._beside_limit(name, got)
        return self._beside_value(name, got, dtype)

    def _beside_limit(self, name: str, got: Array) -> Verdict:
        """NaN is wrong where the function settles, and in an output where it grows without end."""
        if not np.isnan(got).any():
            return np.asarray(False), got
        near, far = (results[name].value.reshape(got.shape) for results in self._nearly_infinite)
        settles = np.abs(far - near) <= 1e-9 * np.maximum(np.abs(near), 1)
        grows = (np.abs(near) > 100) & (far / near > 1.5) & (not self.is_of_gradients)
        return np.isnan(got) & (settles | grows), np.where(grows, near * np.inf, np.round(far, 12))

    def _beside_value(self, name: str, got: Array, dtype: DType) -> Verdict:
        point, layout = self._without_idle_offset(name), dtype.floats
        value = point.results[name].value.reshape(got.shape)
        sizes = finite_sizes(value)
        if not self.is_map:  # What mixes elements is judged by its largest result.
            sizes = sizes.max(initial=self.probe.kind == "tails")
        allowed = _MARGIN * layout.eps * sizes + layout.smallest / layout.eps
        allowed = allowed + point.results[name].error
        scale = self.probe.headroom if self.is_of_gradients else 1
        is_ordinary = np.abs(value) < layout.max / _MARGIN * scale
        error = np.where(is_ordinary, distance(got, value), 0)
        neighbours = point.neighbours()
        while (error > allowed).any() and (results := next(neighbours, None)):
            moved = np.abs(results[name].value.reshape(got.shape) - value)
            allowed = np.maximum(allowed, _MARGIN * moved)  # A NaN allows anything.
            if self.is_map:  # Where a rounding leaves no digit, as in tan(1e20), nothing is wrong.
                allowed = np.where((4 * moved > sizes) & np.isfinite(got), np.inf, allowed)
        return error > allowed, value

    def _without_idle_offset(self, name: str) -> _Point:
        """An offset that does not change the true result is no excuse."""
        if self.probe.without_offset is None:
            return self._own
        own, plain = self._own.results[name], self._plain.results[name]
        slack = 1e-8 * finite_sizes(plain.value).max(initial=0) + 1e-12
        slack = slack + np.minimum(own.error + plain.error, 1e-4 * np.abs(plain.value))
        return self._plain if (np.abs(own.value - plain.value) <= slack).all() else self._own

    @functools.cached_property
    def _own(self) -> _Point:
        return _Point(self.truth, self.arrays, self.dtype.floats.eps)

    @functools.cached_property
    def _plain(self) -> _Point:
        arrays = {**self.arrays, **(self.probe.without_offset or {})}
        return _Point(self.truth, arrays, self.dtype.floats.eps)

    @functools.cached_property
    def _nearly_infinite(self) -> list[Results]:
        def clipped(size: float) -> Arrays:
            return {
                name: [np.clip(x, -size, size) if x.dtype.kind == "f" else x for x in listed]
                for name, listed in self.arrays.items()
            }

        return [self.truth(clipped(size)) for size in _NEARLY_INFINITE]
