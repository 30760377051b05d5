"""A network's ops and their gradients against PyTorch's, on seeded calls and at the edges."""

import functools

import ml_dtypes
import numpy as np
import opforge as of
import pytest
import torch
from torch.nn import functional
from torch_reference import (
    FLOATS,
    assert_agrees,
    assert_close,
    random_axis,
    random_shape,
    some,
    to_opforge,
    to_torch,
    trials,
)

INF, NAN = np.inf, np.nan
REDUCTIONS = ["mean", "sum", "none"]
PLAIN = "relu relu6 selu silu mish sigmoid logsigmoid softsign hardsigmoid hardswish erf erfc"
ACTIVATIONS = [
    *[(name, {}) for name in [*PLAIN.split(), "leaky_relu", "elu", "gelu", "softplus"]],
    ("leaky_relu", {"negative_slope": -1.5}),
    ("elu", {"alpha": 0.3}),
    ("gelu", {"approximate": "none"}),
    ("gelu", {"approximate": "tanh"}),
    ("softplus", {"beta": 2, "threshold": 6}),
    ("softplus", {"beta": -0.5}),
]
each_activation = pytest.mark.parametrize(("name", "options"), ACTIVATIONS, ids=str)


@pytest.fixture(params=FLOATS)
def dtype(request):
    return request.param


def torch_op(name):
    if name == "hardsigmoid":  # PyTorch's own has float32's 1 / 6 in its float64 gradient.
        return lambda x: (functional.hardtanh(x, -3, 3) + 3) / 6
    if name == "softplus":  # Its own threshold is too low for float64.
        return functools.partial(functional.softplus, threshold=40)
    return getattr(functional, name, None) or getattr(torch, name)


def check(name, dtype, /, *arguments, **options):
    assert_agrees(getattr(of, name), torch_op(name), dtype, *arguments, **options)


def normal(random, shape, spread=3):
    """Half of the arrays are in column-major order."""
    return np.array(random.normal(0, spread, shape), order=random.choice(["C", "F"]))


# --- Element by element ---


@each_activation
def test_activations(name, options, dtype):
    for random in trials(6):
        check(name, dtype, normal(random, random_shape(random, 0)), at_least=1, **options)


@each_activation
def test_activations_at_and_beside_their_kinks(name, options, dtype):
    kinks = np.array([-3, -0.0, 0, 3, 6, 20])
    step = float(ml_dtypes.finfo(dtype).eps)
    x = np.concatenate([kinks, kinks * (1 - step), kinks * (1 + step), [-step, step]])
    check(name, dtype, x, at_least=1, **options)


@each_activation
def test_activations_far_out(name, options, dtype):
    check(name, dtype, np.array([-30000, -800, -100, 100, 800, 30000.0]), at_least=1, **options)


@each_activation
def test_activations_of_nan_and_infinities(name, options, dtype):
    x = np.array([NAN, INF, -INF])
    exact = torch_op(name)(to_torch(x, dtype), **options)
    # The limits. PyTorch multiplies an infinity by 0, or divides it by another.
    if name in ("hardswish", "silu", "mish", "gelu"):
        exact[1:] = torch.tensor([INF, 0])
    if name == "softsign":
        exact[1:] = torch.tensor([1, -1])
    assert_close(getattr(of, name)(to_opforge(x, dtype), **options), exact, dtype)


@pytest.mark.parametrize(
    "name", ["sigmoid", "logsigmoid", "softplus", "silu", "mish", "elu", "erf"]
)
def test_tiny_activations_keep_their_relative_accuracy(name, dtype):
    x = np.concatenate([np.linspace(-80, 80, 161), -np.logspace(-30, 0, 31)])
    exact = torch_op(name)(to_torch(x, dtype))
    assert_close(getattr(of, name)(to_opforge(x, dtype)), exact, dtype, at_least=0)


def test_rsqrt(dtype):
    for random in trials():
        check("rsqrt", dtype, np.exp(random.uniform(-4, 8, random_shape(random))), at_least=0)
    check("rsqrt", dtype, np.array([0, -1, INF]))


def test_rsqrt_falls_at_both_zeros(dtype):
    """At -0 PyTorch's gradient has the other sign, which it takes from the result."""
    zeros = np.array([0, -0.0])
    y, pull = of.vjp(of.rsqrt, to_opforge(zeros, dtype))
    assert_close(y, torch.rsqrt(to_torch(zeros, dtype)), dtype)
    assert pull(of.ones_like(y))[0].tolist() == [-INF, -INF]


def test_hardsigmoid_against_pytorchs_own():
    x = np.linspace(-4, 4, 65)
    assert_agrees(of.hardsigmoid, functional.hardsigmoid, "float32", x)


def test_fmod(dtype):
    for random in trials():
        shape = random_shape(random)
        divisors = random.uniform(0.5, 4, shape[-1:]) * random.choice([-1, 1], shape[-1:])
        check("fmod", dtype, normal(random, shape, 10), divisors)
    check("fmod", dtype, np.array([6, -6, 0, 5.0]), np.array([3, 3, -2, INF]))


def test_fmod_of_integers():
    x, divisors = np.arange(-20, 21), np.array([[-7], [-1], [1], [3]])
    exact = torch.fmod(torch.from_numpy(x), torch.from_numpy(divisors))
    assert_close(of.fmod(x, divisors), exact, "int64")


@pytest.mark.parametrize("options", [{}, {"approximate": "tanh"}], ids=str)
def test_geglu(options, dtype):
    def geglu(gate, value, **options):
        return functional.gelu(gate, **options) * value

    for random in trials():
        shape = random_shape(random)
        gate, value = normal(random, shape), normal(random, shape[random.integers(2) :])
        assert_agrees(of.geglu, geglu, dtype, gate, value, **options)


# --- Rows ---

each_of_scores = pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])


@each_of_scores
def test_scores_along_any_axis(name, dtype):
    for random in trials():
        shape = random_shape(random)
        check(name, dtype, normal(random, shape), axis=random_axis(random, shape))


@each_of_scores
@pytest.mark.parametrize("shape", [(2, 70001), (5000, 3), (0, 4)], ids=str)
def test_scores_in_long_many_or_no_rows(name, shape, dtype):
    x = normal(np.random.default_rng(0), shape, 1)
    check(name, dtype, x, axis=1)
    check(name, dtype, x.T, axis=0)


@each_of_scores
def test_scores_that_are_masked_or_huge(name, dtype):
    rows = [[1, -INF, 2], [-INF, 0, -INF], [1, NAN, 2], [-100, 100, 0], [-3e4, 3e4, 0]]
    check(name, dtype, np.array(rows), axis=-1, at_least=1)


@pytest.mark.parametrize(
    ("name", "values", "slopes"),
    [
        ("softmax", [[0, 1, 0], [0.5, 0, 0.5], [NAN] * 3], [[0] * 3] * 3),
        (
            "log_softmax",
            [[-INF, 0, -INF], [-np.log(2), -INF, -np.log(2)], [NAN] * 3],
            [[1, -2, 1], [-0.5, 1, -0.5], [0] * 3],
        ),
        ("logsumexp", [INF, INF, -INF], [[0, 1, 0], [0.5, 0, 0.5], [0] * 3]),
    ],
)
def test_scores_at_their_limits(name, values, slopes, dtype, device):
    """PyTorch has NaN for most of these."""
    x = to_opforge(np.array([[1, INF, 2], [INF, -INF, INF], [-INF] * 3]), dtype, device)
    y, pull = of.vjp(lambda x: getattr(of, name)(x, axis=-1), x)
    assert_close(y, torch.tensor(values, dtype=torch.float64), dtype)
    assert_close(pull(of.ones_like(y))[0], torch.tensor(slopes, dtype=torch.float64), dtype)


def test_logsumexp_over_several_axes_or_an_empty_one(dtype):
    def logsumexp(x, dim, keepdims=False):
        return torch.logsumexp(x, dim, keepdims)

    for random in trials():
        shape = random_shape(random, 2)
        axes = tuple(random.permutation(len(shape))[:2].tolist())
        options = some(random, keepdims=True)
        assert_agrees(of.logsumexp, logsumexp, dtype, normal(random, shape), axis=axes, **options)
    check("logsumexp", dtype, np.zeros((2, 0)), axis=1)


def layer_norm(x, weight=None, bias=None, dim=(-1,), **options):
    return functional.layer_norm(x, x.shape[dim[0] :], weight, bias, **options)


def rms_norm(x, weight=None, eps=1e-6):
    """PyTorch's own default is the dtype's epsilon."""
    return functional.rms_norm(x, x.shape[-1:], weight, eps)


def affine(random, shape, most=2):
    """No parameters, a weight, or a weight and a bias."""
    return [normal(random, shape, 1) for _ in range(random.integers(most + 1))]


def test_layer_norm(dtype):
    for random in trials(24):
        shape = (*random_shape(random), int(random.choice([5, 16, 67])))
        options = some(random, eps=0.1, axis=(-2, -1))
        parameters = affine(random, shape[-2:] if "axis" in options else shape[-1:])
        x = normal(random, shape) + 2
        assert_agrees(of.layer_norm, layer_norm, dtype, x, *parameters, **options)


def test_layer_norm_with_a_bias_alone(dtype):
    random = np.random.default_rng(0)
    x, bias = normal(random, (3, 9)), normal(random, 9)
    assert_agrees(of.layer_norm, layer_norm, dtype, x, None, bias)


def test_layer_norm_refuses_a_weight_with_axes_that_it_does_not_normalize():
    """Code written for PyTorch would expect both of the weight's axes to be normalized."""
    with pytest.raises(ValueError, match="layer_norm"):
        of.layer_norm(np.ones((2, 3, 4)), np.ones((3, 4)))


def test_rms_norm(dtype):
    for random in trials():
        shape = (*random_shape(random, 0), int(random.choice([5, 16, 67])))
        x, parameters = normal(random, shape), affine(random, shape[-1:], 1)
        assert_agrees(of.rms_norm, rms_norm, dtype, x, *parameters, **some(random, eps=0.1))


def test_group_norm(dtype):
    for random in trials(24):
        groups, width = random.integers(1, 4), random.integers(4, 7)
        shape = (2, groups * width, *random_shape(random, 0)[:3])
        x, parameters = normal(random, shape) + 2, affine(random, shape[1])
        check("group_norm", dtype, x, int(groups), *parameters, **some(random, eps=0.1))


@pytest.mark.parametrize("row", [[0.0] * 4, [3e-3, -1e-3, 0, 2e-3], [3e4, -2e4, 0, 1e3]], ids=str)
def test_norms_where_eps_decides_or_squares_pass_float16(row, dtype):
    x = np.array([row])
    assert_agrees(of.layer_norm, layer_norm, dtype, x)
    assert_agrees(of.rms_norm, rms_norm, dtype, x)
    check("group_norm", dtype, x, 1)


def test_layer_norm_does_not_cancel_around_a_large_mean():
    x = np.array([[4096.5, 4095.75, 4096, 4095.75]])
    assert_agrees(of.layer_norm, layer_norm, "float32", x)


def test_rope(dtype):
    def rope(x, cos, sin):
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    for random in trials():
        shape = (*random_shape(random), 2 * int(random.choice([1, 4, 33])))
        angles = random.uniform(0, 7, shape[-2:])
        assert_agrees(of.rope, rope, dtype, normal(random, shape), np.cos(angles), np.sin(angles))


# --- Losses ---


def test_mse_loss(dtype):
    for random in trials():
        x, target = (normal(random, shape) for shape in [random_shape(random, 0)] * 2)
        check(
            "mse_loss", dtype, x, target, **some(random, reduction=str(random.choice(REDUCTIONS)))
        )


def test_smooth_l1_loss(dtype):
    for random in trials(24):
        x, target = (normal(random, shape) for shape in [random_shape(random, 0)] * 2)
        options = some(random, reduction=str(random.choice(REDUCTIONS)), beta=random.uniform(0, 4))
        check("smooth_l1_loss", dtype, x, target, **options)


@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_smooth_l1_loss_at_its_kinks(beta, dtype):
    x = np.array([-1, -0.5, 0, 0.5, 1])
    check("smooth_l1_loss", dtype, x + 2, np.full(5, 2.0), reduction="none", beta=beta)


def test_binary_cross_entropy_with_logits(dtype):
    for random in trials(24):
        shape = random_shape(random)
        options = some(
            random,
            reduction=str(random.choice(REDUCTIONS)),
            weight=random.uniform(0, 2, shape),
            pos_weight=random.uniform(0, 3, shape[-1:]),
        )
        x, target = normal(random, shape), random.random(shape)
        check("binary_cross_entropy_with_logits", dtype, x, target, **options)


def test_binary_cross_entropy_with_certain_logits(dtype):
    x, target = np.repeat([-1000, -100, 0, 100, 1000.0], 2), np.tile([0, 1.0], 5)
    check("binary_cross_entropy_with_logits", dtype, x, target, reduction="none", at_least=1)


@pytest.mark.parametrize("name", ["mse_loss", "smooth_l1_loss", "binary_cross_entropy_with_logits"])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_losses_of_nothing(name, reduction, dtype):
    check(name, dtype, np.zeros((0, 3)), np.zeros((0, 3)), reduction=reduction)


def test_a_float16_loss_whose_terms_or_sum_pass_float16():
    check("mse_loss", "float16", np.array([300.0, 0, 0, 0]), np.zeros(4))
    check("smooth_l1_loss", "float16", np.full(1000, 100.0), np.zeros(1000))


@pytest.mark.parametrize("reduction", [{}, *({"reduction": word} for word in REDUCTIONS)], ids=str)
def test_cross_entropy(reduction, dtype):
    for random in trials(24):
        places, classes = random_shape(random, 0), int(random.choice([2, 5, 40]))
        options = some(
            random,
            weight=random.uniform(0.5, 2, classes),
            ignore_index=int(random.choice([-1, 0, 1, 255])),
            label_smoothing=float(random.choice([0.1, 1])),
        )
        ignored = random.random(places) < 0.3
        target = np.where(
            ignored, options.get("ignore_index", -100), random.choice(classes, places)
        )
        x = normal(random, (*places[:1], classes, *places[1:]))
        check("cross_entropy", dtype, x, target, **options, **reduction)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("options", [{}, {"weight": np.ones(3)}, {"label_smoothing": 0.2}], ids=str)
@pytest.mark.parametrize("rows", [0, 4])
def test_cross_entropy_where_nothing_counts(rows, options, reduction, dtype):
    x = normal(np.random.default_rng(0), (rows, 3))
    check("cross_entropy", dtype, x, np.full(rows, -100), reduction=reduction, **options)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("target", [[1, 2], [1, 1], [-100, 0]], ids=str)
def test_cross_entropy_with_masked_classes(target, reduction, dtype):
    x = np.array([[-INF, 1, 2], [1000, -INF, -1000]])
    check("cross_entropy", dtype, x, np.array(target), reduction=reduction)


@pytest.mark.parametrize("index_dtype", ["uint8", "int8", "int32", "uint64"])
@pytest.mark.parametrize("options", [{}, {"ignore_index": 2}, {"ignore_index": 257}], ids=str)
def test_cross_entropy_with_targets_of_any_integer_dtype(index_dtype, options):
    x = normal(np.random.default_rng(0), (4, 200))
    target = np.array([1, 2, 127, 156 if index_dtype != "int8" else 0], index_dtype)
    check("cross_entropy", "float32", x, target, **options)  # As a byte, -100 is 156.


# --- Indexing ---


def test_embedding(dtype):
    for random in trials():
        rows = int(random.integers(1, 9))
        indices = random.integers(rows, size=random_shape(random, 0))
        options = some(random, padding_idx=int(random.integers(-rows, rows)))
        check("embedding", dtype, indices, normal(random, (rows, 5)), **options)


def test_one_hot():
    for random in trials():
        classes = int(random.integers(1, 40))
        x = random.integers(classes, size=random_shape(random, 0))
        for options in ({}, {"num_classes": classes}):
            exact = functional.one_hot(torch.from_numpy(x), **options)
            assert_close(of.one_hot(x, **options), exact, "int64")


def test_scatter_add(dtype):
    for random in trials(24):
        shape = random_shape(random)
        axis = random_axis(random, shape)
        places = random.integers(1, np.add(shape, 1))
        places[axis] = random.integers(0, 20)
        index = random.integers(shape[axis], size=places)
        check("scatter_add", dtype, normal(random, shape), axis, index, normal(random, places))


def test_scatter_add_leaves_out_the_part_of_src_beyond_the_index():
    x, index, src = np.ones((3, 4), int), np.array([[2, 2], [0, 2]]), np.arange(15).reshape(3, 5)
    exact = torch.scatter_add(torch.tensor(x), 0, torch.tensor(index), torch.tensor(src))
    assert_close(of.scatter_add(x, 0, index, src), exact, "int64")


def test_split(dtype):
    for random in trials():
        shape = random_shape(random)
        options = some(random, axis=random_axis(random, shape))
        length = shape[options.get("axis", 0)]
        sections = random.multinomial(length, [0.5, 0.3, 0.2]).tolist()
        for sizes in (int(random.integers(max(length // 4, 1), length + 2)), sections):
            check("split", dtype, normal(random, shape), split_size_or_sections=sizes, **options)


def test_topk(dtype):
    for random in trials(24):
        shape = random_shape(random)
        options = some(random, axis=random_axis(random, shape), largest=False, sorted=True)
        axis = options.get("axis", -1)
        x = random.random(shape).argsort(axis) - 9.0  # PyTorch leaves the order of ties open.
        check("topk", dtype, x, k=int(random.integers(shape[axis] + 1)), **options)


@pytest.mark.parametrize("largest", [True, False])
def test_topk_takes_nan_for_the_largest(largest, dtype):
    check("topk", dtype, np.array([1, NAN, -INF, INF, 0]), k=4, largest=largest)


@pytest.mark.parametrize(
    "call",
    [
        lambda ops, x, index: ops("embedding")(index, x),
        lambda ops, x, index: ops("one_hot")(index, 2),
        lambda ops, x, index: ops("cross_entropy")(x, index),
        lambda ops, x, index: ops("scatter_add")(x[0], 0, index, x[1]),
    ],
)
def test_an_index_past_the_end_is_refused(call):
    x, index = np.ones((2, 2)), np.array([0, 2])
    with pytest.raises((IndexError, RuntimeError)):
        call(torch_op, torch.tensor(x), torch.tensor(index))
    with pytest.raises(IndexError):
        call(functools.partial(getattr, of), of.asarray(x), of.asarray(index))


# --- Together ---


def attention_block(ops, layer_norm, x, weight, bias, target):
    unit = layer_norm(x, weight, bias)
    mixed = ops("softmax")(unit @ unit.mT, -1) @ ops("gelu")(unit)
    return ops("cross_entropy")(ops("silu")(mixed) + x, target)


def test_the_second_derivative_of_a_small_network():
    random = np.random.default_rng(0)
    x, weight, bias = normal(random, (6, 5), 1), normal(random, 5, 1), normal(random, 5, 1)
    target = np.array([0, 4, -100, 2, 2, 1])

    def ours(x, weight, bias, target):
        loss = functools.partial(attention_block, functools.partial(getattr, of), of.layer_norm)
        return of.grad(loss, (0, 1, 2))(x, weight, bias, target)

    def theirs(x, weight, bias, target):
        loss = attention_block(torch_op, layer_norm, x, weight, bias, target)
        return torch.autograd.grad(loss, (x, weight, bias), create_graph=True)

    assert_agrees(ours, theirs, "float64", x, weight, bias, target)
