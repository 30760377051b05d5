"""Holds each math function to its bound, with a short run of the search in bench/accuracy.py."""

import os
import re

import mpmath
import numpy as np
import opforge as of
import pytest

from bench import accuracy
from codegen.kernel.functions import ESCAPING, FUNCTIONS

SAMPLES = 1 << 16
DEVICES = ["cpu", "cuda"] if of.cuda_device_count() else ["cpu"]
BEYOND_THE_ARRAY_API = {"erf", "erfc", "fma", "fmod", "rsqrt", "sigmoid", "softplus"}
POLYNOMIALS = [name for name in accuracy.NAMES if FUNCTIONS[name].ulps >= 1] + ["fmod", "remainder"]

MPMATH = {
    "log2": lambda x: mpmath.log(x, 2),
    "logaddexp": lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
    "pow": mpmath.power,
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "floor_divide": lambda a, b: mpmath.floor(a / b),
}


def bound(name, device):
    stated = FUNCTIONS[name].ulps
    if device == "cuda":  # NVIDIA counts from the correctly rounded result, not from the exact one.
        return stated + 0.5 if stated >= 1 else stated
    return stated if name in BEYOND_THE_ARRAY_API else min(stated, 2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", accuracy.DTYPES)
@pytest.mark.parametrize("name", accuracy.NAMES)
def test_the_worst_error_is_within_the_bound(name, dtype, device):
    worst = accuracy.measure(name, dtype, SAMPLES, device)
    assert worst.ulps <= bound(name, device), worst


def test_the_polynomials_are_within_their_bounds_without_fused_multiply_add(python, root):
    command = ["-m", "bench.accuracy", *POLYNOMIALS, "--samples", SAMPLES]
    result = python(*command, cwd=root, env={**os.environ, "OPFORGE_ISA": "baseline"})
    assert result.stdout.startswith("baseline"), result.stderr
    lines = [line.split() for line in result.stdout.splitlines()[2:]]
    assert len(lines) == 2 * len(POLYNOMIALS)
    assert [line for line in lines if float(line[3]) > bound(line[0], "cpu")] == []


@pytest.mark.parametrize("dtype", accuracy.DTYPES)
@pytest.mark.parametrize("name", sorted(ESCAPING))
def test_huge_arguments_among_ordinary_ones_change_no_neighbour_even_in_place(name, dtype):
    arguments = np.random.default_rng(0).uniform(1, 9, (FUNCTIONS[name].arity, 300)).astype(dtype)
    expected = accuracy.computed(name, arguments).copy()
    arguments[0, ::7] *= 1e30
    huge = arguments[:, ::7].copy()
    assert accuracy.errors(name, huge).max() <= bound(name, "cpu")
    expected[::7] = accuracy.computed(name, huge)
    tensors = [of.asarray(row) for row in arguments]
    getattr(of, name)(*tensors, out=tensors[0])
    assert np.asarray(tensors[0]).tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", [name for name in accuracy.NAMES if FUNCTIONS[name].ulps >= 1])
def test_the_reference_agrees_with_mpmath(name):
    """Some kernels call libm as the reference does, so a fault of libm's could hide in both."""
    sampler = accuracy.Sampler(name, np.float64, 400, np.random.default_rng(0))
    function = MPMATH.get(name) or getattr(mpmath, name)
    with np.errstate(all="ignore"):
        arguments = sampler.intervals()
        results = accuracy.reference(name, arguments.astype(np.longdouble))
    finite = np.isfinite(results)
    assert finite.sum() >= 150
    with mpmath.workprec(200):
        for call, result in zip(arguments.T[finite], results[finite], strict=True):
            exact = function(*map(mpmath.mpf, call))
            size = max(abs(exact), FUNCTIONS[name].ulps_of_at_least)
            assert abs(mpmath.fdiv(*result.as_integer_ratio()) - exact) <= size * 2**-60, call


@pytest.mark.parametrize(
    ("got", "exact", "ulps"),
    [
        (1 + 2**-22, 1, 2),
        (1, 1 - 2**-25, 0.5),  # The spacing is that of the exact value's side of a power of two.
        (0, 3 * 2**-149, 3),
        (np.inf, 1e300, 0),
        (np.inf, 2**128 - 2**104, 1),
        (np.nan, np.nan, 0),
        (np.nan, 1, np.inf),
        (1, np.nan, np.inf),
    ],
)
def test_how_ulps_are_counted(got, exact, ulps):
    assert accuracy.ulps_apart(np.float32([got]), np.longdouble([exact])).tolist() == [ulps]


def test_the_manual_has_each_inexact_function_with_its_stated_bound(root):
    rows = re.findall(
        r"^\| `(\w+)` \|.* ([\d.]+) \|$", (root / "docs/accuracy.md").read_text(), re.M
    )
    stated = {name: FUNCTIONS[name].ulps for name in accuracy.NAMES if FUNCTIONS[name].ulps >= 1}
    assert {name: float(ulps) for name, ulps in rows} == stated
