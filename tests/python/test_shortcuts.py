"""Calls that take a shorter way than the general one must give its results."""

import numpy as np
import opforge as of
import pytest

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -3e38, 1.0, -1.0]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("exponent", [1, 2, 3, 0.5, -1, 2.5])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_exponent_gives_the_bits_of_many(dtype, exponent):
    x = np.concatenate([SPECIAL, np.random.default_rng(0).normal(0, 9, 700)]).astype(dtype)
    mixed = np.resize([exponent, 1.7], 2 * x.size).astype(dtype)
    once = np.asarray(of.asarray(x) ** exponent).astype(np.float64)
    among_others = np.asarray(of.pow(x.repeat(2), mixed))[::2].astype(np.float64)
    wanted = np.power(x.astype(np.float64), np.full(x.size, float(exponent)))
    np.testing.assert_array_equal(once, among_others)
    np.testing.assert_allclose(
        once, wanted.astype(dtype).astype(np.float64), 2 * of.finfo(getattr(of, dtype)).eps
    )
    assert np.array_equal(np.signbit(once[:4]), np.signbit(wanted[:4]))


def strided(draw):
    """A view with its axes in any order and direction, and the array that it views."""
    whole = draw.normal(size=draw.integers(2, 7, draw.integers(1, 5)))
    steps = tuple(slice(None, None, step) for step in draw.choice([1, 1, 2, -1], whole.ndim))
    order = draw.permutation(whole.ndim)
    return whole, lambda x: x[steps].transpose(order)


def test_tensors_of_indices_pick_and_put_as_in_numpy():
    draw = np.random.default_rng(0)
    for _ in range(300):
        whole, view = strided(draw)
        wanted, shape = whole.copy(), draw.integers(1, 5, draw.integers(3))
        x, kind = of.asarray(view(whole)), draw.choice(["int64", "int8"])
        key = tuple(
            draw.integers(-n, n, shape).astype(kind) for n in x.shape[: draw.integers(x.ndim) + 1]
        )
        own = tuple(map(of.asarray, key))
        np.testing.assert_array_equal(x[own], view(wanted)[key], strict=True)
        values = draw.normal(size=x[own].shape[draw.integers(2) :])
        x[own], view(wanted)[key] = of.asarray(values), values
        np.testing.assert_array_equal(whole, wanted)


def test_a_bad_index_or_a_read_only_tensor_is_refused_with_nothing_written():
    array, values = np.zeros((3, 2)), of.ones(2)
    with pytest.raises(IndexError, match="index 2 is out of range"):
        of.asarray(array)[of.asarray([0, 1]), of.asarray([0, 2])] = values
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        of.asarray(array)[of.asarray([0, 1])] = values
    assert not array.any()


def test_values_that_view_the_target_are_read_first():
    x = of.arange(5)
    x[of.asarray([1, 2, 3])] = x[:3]
    assert x.tolist() == [0, 0, 1, 2, 4]


def test_writing_some_rows_takes_no_copy_of_the_rest(device):
    cache = of.zeros((4, 1000, 8), dtype=of.float32, device=device)

    @of.graph
    def write(rows, values):
        cache[:, rows] = values

    for row in (3, -1):
        write(of.asarray([row], device=device), of.ones(8, dtype=of.float32, device=device))
    assert of.nonzero(cache[0, :, 0])[0].tolist() == [3, 999]
    assert write.planned_bytes < 1000
