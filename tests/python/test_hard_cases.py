"""
Small inputs on which tensor libraries tend to give wrong results or to crash. The matrix has each
kind for every op. Fork and reuse across streams are in tests/runtime, and offsets past 32 bits in
tests/large.
"""

import functools

import numpy as np
import opforge as of
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from opforge import _matrix

INT32_MIN = -(2**31)


@pytest.fixture(params=_matrix.backends)
def tensor(request):
    """Makes tensors for one instruction set or for CUDA, in float32 unless told otherwise."""
    before = of.instruction_set()
    if reason := _matrix.select_backend(request.param):
        pytest.skip(reason)
    device = "cuda" if request.param == "cuda" else "cpu"
    yield functools.partial(of.asarray, dtype=of.float32, device=device, copy=True)
    _matrix.select_backend(before)
    of.set_num_threads(0)


def host(x):
    return np.asarray(x.to_device("cpu"))


def slope(function, x):
    return of.grad(lambda x: of.sum(function(x)))(x)


def test_a_negative_width_is_refused_by_its_value(tensor):
    with pytest.raises(ValueError, match=r"^pad: .*-1"):
        of.pad(tensor([1, 2, 3, 4]), [(-1, 2)])


def test_an_empty_axis_cannot_be_mirrored_but_its_neighbour_can(tensor):
    x = tensor(np.zeros((0, 2)))
    with pytest.raises(ValueError, match=r"^pad: "):
        of.pad(x, [(1, 0), (0, 0)], mode="reflect")
    assert of.pad(x, [(0, 0), (1, 1)], mode="reflect").shape == (0, 4)


def test_a_long_scalar_does_not_pass_through_a_double(tensor):
    y = of.pad(tensor([5], dtype=of.int64), [(1, 0)], value=2**60 + 1)
    assert y.tolist() == [1152921504606846977, 5]


def test_a_size_that_overflows_is_a_value_error_and_not_a_failed_allocation(tensor):
    with pytest.raises(ValueError, match=r"^pad: "):
        of.pad(tensor([1]), [(2**62, 2**62)])


def test_more_rows_than_a_grid_has_blocks(tensor):
    x = np.array([1, 2, 3]) + 3 * np.arange(70_000)[:, None]
    y = of.pad(tensor(x), [(0, 0), (1, 1)], mode="reflect")
    assert_array_equal(host(y), x[:, [1, 0, 1, 2, 1]])
    order = np.random.default_rng(0).permutation(70_000)
    assert_array_equal(host(of.take(tensor(x), tensor(order, dtype=of.int64), axis=0)), x[order])


def test_empty_tensors_among_the_inputs(tensor):
    assert of.concat([tensor([]), tensor([3, 4])]).tolist() == [3, 4]
    assert of.concat([tensor([]), tensor([])]).shape == (0,)


@pytest.mark.parametrize("dtype", [of.float32, of.float16], ids=str)
def test_the_optimiser_keeps_the_float_checks(tensor, dtype):
    x = tensor([nan, inf, -inf, 65504], dtype=dtype)
    assert of.isnan(x).tolist() == [1, 0, 0, 0]
    assert of.isinf(x).tolist() == [0, 1, 1, 0]
    assert of.isfinite(x).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(("p", "expected"), [(1, [0, 0]), (0, [3, -4])])
def test_dropout_of_everything_or_nothing(tensor, p, expected):
    assert of.dropout(tensor([3, -4]), p, seed=1)[0].tolist() == expected


def test_a_dropped_infinity_has_a_gradient_of_nan(tensor):
    dx = of.dropout_grad(tensor([inf, inf, 2]), tensor([0, 1, 0]), 0.5)
    assert_array_equal(host(dx), [nan, inf, 0])


def test_dropout_of_a_permuted_and_stepped_view(tensor):
    stored = np.arange(1, 97).reshape(2, 2, 8, 3)
    view = of.permute_dims(tensor(stored), (0, 3, 1, 2))[..., ::2]
    values = np.ascontiguousarray(stored.transpose(0, 3, 1, 2)[..., ::2])
    y, mask = of.dropout(view, 0.5, seed=7)
    assert mask.tolist() == of.dropout(tensor(values), 0.5, seed=7)[1].tolist()
    assert 0 < host(mask).sum() < mask.size
    assert_array_equal(host(y), 2 * values * host(mask))


def test_a_misaligned_input_joins_at_a_misaligned_place(tensor):
    y = of.concat([tensor([1, 1, 1]), tensor(np.arange(1025))[1:]])
    assert y.tolist() == [1, 1, 1, *range(1, 1025)]


@pytest.mark.parametrize("side", [2, 100])
def test_an_output_may_overlap_its_input(tensor, side):
    values = np.arange(1, side * side + 1).reshape(side, side)
    x = tensor(values)
    x += x.T
    assert_array_equal(host(x), values + values.T)


def test_a_broadcast_output_is_refused_and_not_written(tensor):
    memory = tensor([9])
    with pytest.raises(ValueError, match=r"^add: "):
        of.add(tensor([1, 2]), tensor([3, 4]), out=of.broadcast_to(memory, (2,)))
    assert memory.tolist() == [9]


def test_a_read_only_output_is_refused_and_not_written():
    memory = np.full(2, 9.0)
    memory.flags.writeable = False
    with pytest.raises(ValueError, match=r"^add: .*read-only"):
        of.add(of.ones(2), of.ones(2), out=of.asarray(memory))
    assert memory.tolist() == [9, 9]


def test_a_mean_of_halves_does_not_overflow_inside(tensor):
    assert of.mean(tensor([100] * 1000, dtype=of.float16)).item() == 100


def test_nan_wins_every_comparison(tensor):
    assert_array_equal(host(of.maximum(tensor([nan, 2]), tensor([2, nan]))), [nan, nan])
    x = tensor([2, nan, 9])
    assert (of.argmax(x).item(), of.argmin(x).item()) == (1, 1)


def test_integer_division_never_traps(tensor):
    a, b = tensor([7, INT32_MIN], dtype=of.int32), tensor([0, -1], dtype=of.int32)
    assert (a % b).tolist() == [0, 0]
    assert (a // b).tolist() == [0, INT32_MIN]


def test_a_float_saturates_to_an_integer(tensor):
    assert of.astype(tensor([-5, 300, nan]), of.uint8).tolist() == [0, 255, 0]


def test_a_double_is_rounded_once(tensor):
    x = tensor([1 + 2**-8 + 2**-40], dtype=of.float64)
    assert of.astype(x, of.bfloat16).tolist() == [1 + 2**-7]


def test_shifts_by_the_width_or_more(tensor):
    assert (tensor([5, -5], dtype=of.int32) >> 32).tolist() == [0, -1]
    assert (tensor([5], dtype=of.int32) << 33).tolist() == [0]


def test_a_cancelling_sum_has_the_same_bits_on_any_number_of_threads(tensor):
    count = 1_310_722
    x = tensor(np.arange(count) - (count - 1) / 2)
    sums = set()
    for threads in (1, 2, 3):
        of.set_num_threads(threads)
        sums.add(host(of.sum(x)).tobytes())
    assert len(sums) == 1


def test_gradients_at_a_kink(tensor):
    functions = (of.relu, lambda x: of.maximum(x, 0), of.abs)
    assert [slope(function, tensor([0])).item() for function in functions] == [0, 0.5, 0]


@pytest.mark.parametrize(
    ("function", "at_minus_100"),
    [
        pytest.param(lambda x: of.swiglu(x, of.ones_like(x)), -99 * np.exp(-100), id="swiglu"),
        pytest.param(of.silu, -99 * np.exp(-100), id="silu"),
        pytest.param(of.softplus, np.exp(-100), id="softplus"),
        pytest.param(of.logsumexp, 0, id="logsumexp"),  # exp(-200) is below every float32.
    ],
)
def test_gradients_far_out_are_finite_and_keep_their_sign(tensor, function, at_minus_100):
    # exp(-100) is a denormal of five bits.
    assert_allclose(host(slope(function, tensor([-100, 100]))), [at_minus_100, 1], rtol=0.05)


def test_repeated_indices_add_their_gradients_in_a_fixed_order(tensor):
    indices = tensor([1, 1, -1], dtype=of.int64)
    assert slope(lambda x: of.take(x, indices), tensor([5, 6])).tolist() == [0, 3]

    random = np.random.default_rng(0)
    many = tensor(random.integers(-2, 2, 200_000), dtype=of.int64)
    _, pull = of.vjp(lambda x: of.take(x, many), tensor([5, 6]))
    arriving, gradients = tensor(random.normal(size=200_000)), set()
    for threads in (1, 2, 3):
        of.set_num_threads(threads)
        gradients.add(host(pull(arriving)[0]).tobytes())
    assert len(gradients) == 1
