"""Seeded input values."""

import zlib
from collections.abc import Sequence

import numpy as np

from ..catalogue.dtypes import DType
from .numbers import Array, cast

Range = tuple[float, float]


def draw(style: str, shape: Sequence[int], dtype: DType, bounds: Range | None, seed: str) -> Array:
    """
    Styles: `plain` values are small; `wide` ones cover the dtype's range; `special` ones are its
    edge cases; `first`, `middle` and `last` are plain, but for one special value at that place;
    `distinct` ones are plain, and without ties as far as the dtype allows; `large` ones overflow a
    narrow sum; `near ties` have 64 bits, and show a conversion that rounds twice.
    """
    random = np.random.default_rng(zlib.crc32(f"{seed} {style} {list(shape)}".encode()))
    if dtype.kind == "bool":
        return np.asarray(random.random(shape) < 0.5)
    if bounds is not None:
        return _within(random, shape, dtype, bounds)
    if style == "special":
        return np.asarray(random.choice(_specials(dtype), shape))
    if style == "wide":
        return _wide(random, shape, dtype)
    if style == "large":
        return _within(random, shape, dtype, (90, 100))
    if style == "near ties" and dtype.bits == 64:
        return _near_ties(random, shape, dtype)
    values = _within(random, shape, dtype, (-4, 4) if dtype.is_float else (-9, 9))
    if style == "distinct":
        pool = list(dict.fromkeys(_within(random, [100 * values.size], dtype, (-4, 4)).tolist()))
        values.flat[: len(pool)] = pool[: values.size]
    places = {"first": 0, "middle": values.size // 2, "last": -1}
    if style in places and values.size > 0:
        values.flat[places[style]] = _specials(dtype)[list(places).index(style)]
    return values


def _within(
    random: np.random.Generator, shape: Sequence[int], dtype: DType, bounds: Range
) -> Array:
    if dtype.is_float:
        values = cast(random.uniform(*bounds, shape), dtype)
        inside = values[(values >= bounds[0]) & (values <= bounds[1])]  # Rounding may step outside.
        return np.array(np.clip(values, inside.min(), inside.max())) if inside.size else values
    low, high = (min(max(int(end), dtype.range[0]), dtype.range[1]) for end in bounds)
    return np.array(random.integers(low, high, shape, dtype=np.dtype(dtype.name), endpoint=True))


def _wide(random: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    if not dtype.is_float:
        return _within(random, shape, dtype, dtype.range)
    anywhere = random.uniform(
        np.log2(dtype.floats.smallest), np.log2(dtype.floats.max) - 1e-9, shape
    )
    exponents = np.where(random.random(shape) < 0.5, anywhere, random.uniform(-8, 10, shape))
    return cast(np.exp2(exponents) * random.choice([-1, 1], shape), dtype)


def _near_ties(random: np.random.Generator, shape: Sequence[int], dtype: DType) -> Array:
    """Just above halfway from a power of two to the next float, for every length of mantissa."""
    whole = 2**50 + 2 ** random.integers(26, 50, shape) + 1
    return np.asarray(whole / 2**50 if dtype.is_float else cast((whole - 1) * 2**10 + 1, dtype))


def _specials(dtype: DType) -> Array:
    if not dtype.is_float:
        low, high = dtype.range
        small = np.array([0, 1, -1, 2, 7, -7, dtype.bits - 1, dtype.bits, dtype.bits + 1])
        return np.concatenate([np.array([low, high, low + 1], dtype.name), cast(small, dtype)])
    layout = dtype.floats
    sizes = [
        0,
        layout.smallest,
        layout.smallest / layout.eps,
        layout.eps,
        0.5,
        1,
        2,
        2.5,
        100,
        layout.max,
    ]
    return cast([np.nan, np.inf, -np.inf, *sizes, *(-float(size) for size in sizes)], dtype)
