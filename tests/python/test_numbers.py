"""No number passes through a type that cannot hold it."""

import itertools
import math
import operator
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import opforge as of
import pytest

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
RELATIONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: x * 65536.0, 2.0**-12, 16),
        (lambda x: x * 65536.0, 0, 0),
        (lambda x: x / 2**17, 2.0**15, 0.25),
        (lambda x: x * 2.0**-30, 2.0**14, 2.0**-16),
        (lambda x: 70000 - x, 60000, 10000),
        (of.graph(lambda x: x * 1e6), 2.0**-10, 976.5),
        (of.grad(lambda x: of.sum(x * 2.0**-10 * 2.0**17) / 4096), 1, 2.0**-5),
    ],
)
@pytest.mark.parametrize("shape", [(), (5000,)])
def test_a_number_beside_a_narrow_float_takes_the_compute_type(
    function, x, expected, shape, device
):
    y = function(of.full(shape, x, dtype=of.float16, device=device))
    assert y.dtype is of.float16
    assert set(np.ravel(y.tolist())) == {expected}


@pytest.mark.parametrize("name", FLOATS)
def test_a_number_rounds_to_a_float_that_it_is_compared_with_unless_it_is_beyond_it(name, device):
    x = of.asarray([0.1, math.inf, 0], dtype=getattr(of, name), device=device)
    assert (x == 0.1).tolist() == [True, False, False]
    assert (x > 1e300).tolist() == [False, True, False]
    assert (x < 1e-300).tolist() == [False, False, True]


def edges(name):
    whole = [
        s * 2**e + d for e in (0, 7, 8, 11, 24, 31, 53, 63, 64) for s in (1, -1) for d in (-1, 0, 1)
    ]
    if name in FLOATS:
        values = [*map(float, whole), 0.5, -0.5, 255.5, math.inf, -math.inf, math.nan]
        return of.asarray(values, dtype=getattr(of, name))
    limits = np.iinfo(name)
    return of.asarray([n for n in whole if limits.min <= n <= limits.max], dtype=getattr(of, name))


@pytest.mark.parametrize("left", INTEGERS)
def test_comparisons_are_exact_for_every_pair_of_dtypes(left, device):
    """Python compares its own ints and floats exactly."""
    for right, relation in itertools.product(INTEGERS + FLOATS, RELATIONS):
        for a, b in itertools.permutations([edges(left), edges(right)]):
            expected = [[relation(i, j) for j in b.tolist()] for i in a.tolist()]
            found = relation(a.to_device(device)[:, None], b.to_device(device))
            assert found.tolist() == expected, (a.dtype, b.dtype, relation)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_compare_exactly_with_any_number(name):
    x = edges(name)
    for number in (2**24 + 0.5, 2.0**53, 2**53 + 1, 2.0**63, 2**64 - 1, -1, 256, math.nan):
        for relation in RELATIONS:
            assert relation(x, number).tolist() == [relation(n, number) for n in x.tolist()]


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_floor_division_is_the_floor_of_the_exact_quotient(name, device):
    chance, digits = random.Random(5), np.finfo(name).nmant + 1
    b = np.array([0.7, *(chance.uniform(-9, 9) for _ in range(3000))], name)
    a = np.array(
        [x * chance.randrange(-(2**e), 2**e) for x, e in zip(b, itertools.cycle(range(digits)))],
        name,
    )
    expected = [Fraction(i) // Fraction(j) for i, j in zip(a.tolist(), b.tolist(), strict=True)]
    assert (of.asarray(a, device=device) // of.asarray(b, device=device)).tolist() == expected


@pytest.mark.parametrize(
    "store",
    [
        lambda x: of.pad(x, [(1, 0)], value=300),
        lambda x: of.pad(x, [(1, 0)], value=-1),
        lambda x: of.ops.full((2,), 300, dtype=x.dtype),
        of.graph(lambda x: of.pad(x, [(1, 0)], value=300)),
        lambda x: x + 300,
    ],
)
def test_an_integer_that_must_be_stored_must_fit(store):
    with pytest.raises(OverflowError, match="uint8"):
        store(of.ones(2, dtype=of.uint8))


def test_an_integer_attribute_that_does_not_fit_widens_a_kernel(language, device):
    x = of.asarray([0, 100, 255], dtype=of.uint8, device=device)
    for k in (-1, 100, 256, 356, 2**40):
        below, least = language.bounded(x, k)
        assert below.tolist() == [n < k for n in (0, 100, 255)]
        assert least.tolist() == [min(n, abs(k)) for n in (0, 100, 255)]


def test_a_negative_power_in_a_kernel_is_a_fraction(language):
    x = of.asarray(4e6, dtype=of.float32)
    assert [y.item() for y in language.in_units(x, -3)] == pytest.approx([4, 5e5])
    assert language.in_units(x, 3)[1].item() == 32e6


# By ml_dtypes' name: exponent and mantissa bits, and what else the dtype's entry says.
SMALL_FLOATS = {
    "float8_e3m4": (3, 4, {}),
    "float8_e4m3": (4, 3, {}),
    "float8_e4m3fn": (4, 3, {"specials": "nan", "overflow": "nan"}),
    "float8_e5m2fnuz": (5, 2, {"specials": "fnuz", "bias": 16, "overflow": "nan"}),
}


@pytest.mark.parametrize("name", SMALL_FLOATS)
@pytest.mark.parametrize("others", [[], [np.inf, np.nan]], ids=["finite", "among others"])
def test_a_declared_float_is_rounded_as_ml_dtypes_does(name, others, load_entries):
    exponent, mantissa, rest = SMALL_FLOATS[name]
    entry = {"kind": "float", "bits": 8, "exponent": exponent, "mantissa": mantissa} | rest
    small = load_entries({}, dtypes={"small": entry}).small
    upper = np.arange(2**16, dtype=np.uint32) << 16  # These have every tie.
    values = np.stack([upper, upper + 1, upper + 0xFFFF], 1).view(np.float32).ravel()
    values = values[np.isfinite(values)]
    values[::100] = np.resize(others or [0], values[::100].shape)
    got = of.astype(of.astype(values, small), of.float32)
    with np.errstate(all="ignore"):
        wanted = values.astype(getattr(ml_dtypes, name)).astype(np.float32)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got)[wanted == 0], np.signbit(wanted)[wanted == 0])
