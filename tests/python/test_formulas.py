"""Ops whose plain formulas cancel, overflow or give NaN where the true result is ordinary."""

import itertools
import math
import random

import mpmath
import numpy as np
import opforge as of
import pytest

INF = math.inf


@pytest.fixture
def single(device):
    return lambda values: of.asarray(values, dtype=of.float32, device=device)


def slope(function):
    return of.grad(lambda x: of.sum(function(x)))


def precisely(function, x):
    with mpmath.workprec(400):
        return [float(function(mpmath.mpf(value))) for value in x.tolist()]


@pytest.mark.parametrize("length", [7, 768, 5000])
def test_a_constant_row_has_no_variance(single, length):
    x = single([[value] * length for value in (0.3, 77.7, 3001.7, 87654.3, -1e15)])
    for y in (of.layer_norm(x), of.var(x, axis=1), of.std(x, axis=1), slope(of.std)(x[2])):
        assert not of.any(y != 0)


@pytest.mark.parametrize("function", [of.layer_norm, of.var, of.std, of.softmax, of.log_softmax])
def test_a_common_offset_costs_nothing(single, function):
    x = single(np.random.default_rng(3).integers(-64, 64, 300) / 16)
    np.testing.assert_allclose(function(x + 500_000).tolist(), function(x).tolist(), 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("function", "true", "points"),
    [
        (of.gelu, lambda x: x * mpmath.ncdf(x), [-3, -4.5, -5.5, -8, -12]),
        (of.tanh, mpmath.tanh, [3, -5, 9, -15, 35]),
        (of.softsign, lambda x: x / (1 + abs(x)), [0.5, -3, 1e4, -1e9]),
    ],
)
def test_the_tails_keep_their_digits(single, function, true, points):
    x = single(points)
    np.testing.assert_allclose(function(x).tolist(), precisely(true, x), 5e-5)
    slopes = precisely(lambda at: mpmath.diff(true, at), x)
    np.testing.assert_allclose(slope(function)(x).tolist(), slopes, 5e-5)


@pytest.mark.parametrize("function", [of.silu, of.mish, of.gelu, of.hardswish, of.softplus])
def test_an_activation_has_its_limits(single, function):
    x = single([-INF, INF])
    assert function(x).tolist() == [0, INF]
    assert slope(function)(x).tolist() == [0, 1]


def test_softplus_is_exact_where_it_gives_x():
    x = of.linspace(15, 45, 31)
    true = precisely(lambda at: mpmath.log1p(mpmath.exp(at)), x)
    np.testing.assert_allclose(of.softplus(x).tolist(), true, 5e-16)


def test_a_certain_logit_costs_nothing_or_everything(single):
    x, target = single([INF, -INF, INF, -INF]), single([1, 0, 0, 1])

    def losses(x):
        return of.binary_cross_entropy_with_logits(x, target, reduction="none")

    assert losses(x).tolist() == [0, 0, INF, INF]
    assert slope(losses)(x).tolist() == [0, 0, 1, -1]


@pytest.mark.parametrize("ignored", [-INF, INF, math.nan])
def test_an_ignored_row_has_a_zero_gradient(single, device, ignored):
    target = of.asarray([-100, 0], device=device)
    loss = of.value_and_grad(lambda x: of.cross_entropy(x, target))
    value, gradient = loss(single([[ignored] * 4, [1] * 4]))
    assert value.item() == pytest.approx(math.log(4))
    np.testing.assert_allclose(gradient.tolist(), [[0] * 4, [-0.75, 0.25, 0.25, 0.25]], 1e-6)


@pytest.mark.parametrize(
    "by_row", [lambda x: of.logsumexp(x, axis=1), lambda x: of.logaddexp(x[:, 0], x[:, 1])]
)
def test_a_masked_row_has_a_zero_gradient(single, by_row):
    gradient = of.grad(lambda x: of.logsumexp(by_row(x)))(single([[2, 2], [-INF, -INF]]))
    np.testing.assert_allclose(gradient.tolist(), [[0.5, 0.5], [0, 0]], 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_running_sum_of_positive_terms_never_falls(single, seed):
    terms = np.random.default_rng(seed).lognormal(0, 4, (140_000, 2))
    for x in (single(terms), single(terms[:, 0].copy())):
        assert np.diff(np.asarray(of.cumsum(x, axis=0).to_device("cpu")), axis=0).min() >= 0


@pytest.mark.parametrize(("dtype", "zero"), [(of.int32, 2**31 - 9), (of.int64, -(2**50))])
def test_dequantize_subtracts_before_it_rounds(dtype, zero):
    x = of.asarray([zero + 5, zero - 1], dtype=dtype)
    scale = of.asarray(0.5, dtype=of.float32)
    assert of.dequantize(x, scale, of.asarray(zero, dtype=dtype)).tolist() == [2.5, -0.5]


@pytest.mark.parametrize("product", [of.prod, lambda x: of.cumprod(x)[-1]])
@pytest.mark.parametrize("seed", range(4))
def test_every_derivative_of_a_product_is_right_at_zeros(product, seed):
    """Along x + t, the derivative of order k is k! times a sum of products of the others."""
    chance = random.Random(seed)
    factors = [0.0] * seed + [chance.choice([-2.0, 0.5, 3.0]) for _ in range(4 - seed)]
    chance.shuffle(factors)

    def function(t):
        return product(of.asarray(factors) + t)

    for order in range(1, 5):
        function = of.grad(function)
        terms = map(math.prod, itertools.combinations(factors, 4 - order))
        assert function(0.0).item() == math.factorial(order) * sum(terms)


@pytest.mark.parametrize("product", [of.prod, lambda x: of.cumprod(x)[-1]])
def test_a_product_that_underflows_has_a_gradient(single, product):
    gradient = of.grad(product)(single([2.0**-100, 2.0**-100, 4]))
    assert gradient.tolist() == [2.0**-98, 2.0**-98, 0]
