"""
Each family on more than 2^31 elements. The inputs repeat with a prime period, so an offset that
has wrapped around lands on other values. No test holds more than 10 GB.
"""

import ml_dtypes
import numpy as np
import opforge as of
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from codegen.cases.philox import philox

ROWS, COLUMNS = 2**21 + 1, 1024
COUNT = ROWS * COLUMNS
PERIOD = 251
CYCLE = np.arange(PERIOD, dtype=np.uint8)
PIECE = PERIOD * 2**17  # Elements that are compared at a time.
END_ROWS = [0, ROWS // 2, ROWS - 2, ROWS - 1]  # The last starts at element 2^31.
FLOAT8 = ml_dtypes.float8_e4m3fn


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and of.cuda_device_count() == 0:
        pytest.skip("no GPU")
    yield request.param
    of.release_cached_memory(request.param)


@pytest.fixture
def tensor(device):
    return lambda array: of.asarray(array, device=device)


def host(x):
    return np.asarray(x.to_device("cpu"))


def repeating(cycle=CYCLE, count=COUNT):
    return np.tile(cycle, count // len(cycle) + 1)[:count]


def matrix(cycle=CYCLE):
    return repeating(cycle).reshape(ROWS, COLUMNS)


def untouched(shape, dtype):
    """Zeros, which take memory only where they are written. So a wide dtype fits too."""
    return np.zeros(shape, dtype)


def few_rows():
    x = untouched((ROWS, COLUMNS), np.float32)
    x[END_ROWS] = repeating(count=len(END_ROWS) * COLUMNS).reshape(-1, COLUMNS)
    return x


def assert_same(got, expected):
    """In pieces, as a whole comparison would take gigabytes of its own."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    step = max(PIECE // got[0].size, 1)
    for start in range(0, len(got), step):
        if not np.array_equal(got[start : start + step], expected[start : start + step]):
            pytest.fail(f"it is wrong in [{start}:{start + step}]")


def assert_repeats(got, cycle, count=COUNT):
    assert got.shape == (count,)
    piece = repeating(cycle, PIECE // len(cycle) * len(cycle))
    for start in range(0, count, len(piece)):
        assert np.array_equal(got[start : start + len(piece)], piece[: count - start]), start


def assert_rows_repeat(got, function, cycle=CYCLE):
    """For a function of each row of `matrix(cycle)`, whose rows repeat with the same period."""
    expected = function(repeating(cycle, PERIOD * COLUMNS).reshape(PERIOD, COLUMNS))
    assert got.shape == (ROWS, *expected.shape[1:])
    assert_repeats(got.reshape(-1), expected.reshape(-1), got.size)


# --- Maps ---


def test_a_map(tensor):
    x = tensor(repeating())
    assert_repeats(host(x * x), CYCLE * CYCLE)


def test_a_map_in_place_with_a_broadcast_input(tensor):
    x, row = tensor(matrix()), np.arange(COLUMNS).astype(np.uint8)
    x += tensor(row)
    assert_rows_repeat(host(x), lambda rows: rows + row)


def test_a_map_that_converts_a_reversed_view(tensor):
    y = of.astype(tensor(repeating())[::-1], of.float16)
    assert_repeats(host(y).view(np.uint16)[::-1], CYCLE.astype(np.float16).view(np.uint16))


def test_a_stride_past_32_bits(tensor):
    x = untouched((2, 2**32 + 3), np.uint8)
    x[:, :3] = [[1, 2, 3], [40, 50, 60]]
    corner = tensor(x)[:, :3]
    assert (corner + 1).tolist() == [[2, 3, 4], [41, 51, 61]]
    assert of.sum(corner, axis=0).tolist() == [41, 52, 63]
    assert of.cumsum(corner, 0).tolist() == [[1, 2, 3], [41, 52, 63]]
    assert of.concat([corner, corner], axis=1)[1].tolist() == [40, 50, 60] * 2
    assert of.take(corner, tensor([1, 0]), axis=0).tolist() == [[40, 50, 60], [1, 2, 3]]
    assert of.argsort(corner, axis=0, descending=True).tolist() == [[1, 1, 1], [0, 0, 0]]
    assert (corner.T @ tensor(np.ones(2, np.uint8))).tolist() == [41, 52, 63]


def test_positions(device):
    y = host(of.eye(1, COUNT, k=COUNT - 2, dtype=of.bool, device=device))
    assert np.flatnonzero(y).tolist() == [COUNT - 2]


def test_the_gradient_of_a_broadcast_input(tensor):
    cycle = (CYCLE % 100 == 0).astype(FLOAT8)  # No row's sum passes 16, so all are exact.
    x, ones = tensor(matrix(cycle)), tensor(np.ones((ROWS, 1), FLOAT8))
    _, pull = of.vjp(lambda scales: x * scales, ones)
    gradient = host(pull(of.broadcast_to(ones, x.shape))[0]).astype(int)
    assert_rows_repeat(gradient, lambda rows: rows.astype(int).sum(1, keepdims=True), cycle)


def test_random_numbers_go_on_counting(device):
    seed = of.asarray(5, device=device)
    y = host(of.uniform((COUNT,), seed=seed, dtype=of.float16))
    places = np.r_[:1000, 2**31 - 1000 : COUNT]
    expected = philox(places, np.array(5), np.array(0)).astype(np.float16)
    assert_array_equal(y[places], np.where(expected == 1, 0, expected))


# --- Reductions, rows and scans ---


def test_a_sum_of_everything(tensor):
    whole, rest = divmod(COUNT, PERIOD)
    assert of.sum(tensor(repeating())).item() == whole * sum(range(PERIOD)) + sum(range(rest))


def test_a_count_and_a_position_past_32_bits(tensor):
    x = np.ones(COUNT, np.uint8)
    x[-3] = 2
    assert of.count_nonzero(tensor(x)).item() == COUNT
    assert of.argmax(tensor(x)).item() == COUNT - 3


def test_sums_of_rows_and_of_columns(tensor):
    x = matrix()
    assert_rows_repeat(host(of.sum(tensor(x), axis=1)), lambda rows: rows.sum(1))
    whole, rest = divmod(ROWS, PERIOD)
    assert_array_equal(host(of.sum(tensor(x), axis=0)), whole * x[:PERIOD].sum(0) + x[:rest].sum(0))


def test_softmax_of_rows_past_four_gibibytes(tensor):
    x = matrix((CYCLE / 64).astype(np.float16))
    y = host(of.softmax(tensor(x)))
    weights = np.exp(x[END_ROWS].astype(np.float64))
    assert_allclose(y[END_ROWS], weights / weights.sum(1, keepdims=True), rtol=1e-3)
    codes = y.view(np.uint16)
    assert_repeats(codes.reshape(-1), codes[:PERIOD].reshape(-1))


def test_a_scan_along_one_long_axis(tensor):
    x, places = untouched(COUNT, np.float32), [7, 2**31 - 1, 2**31 + 5]
    x[places] = 1
    for total, part in enumerate(np.split(host(of.cumsum(tensor(x))), places)):
        assert part.min() == part.max() == total


def test_a_scan_of_each_row(tensor):
    x = few_rows()
    y = host(of.cumsum(tensor(x)))
    assert_array_equal(y[END_ROWS], x[END_ROWS].cumsum(1))
    assert np.flatnonzero(y[:, -1]).tolist() == END_ROWS


# --- Moves ---


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
def test_a_window_on_one_long_axis(tensor, mode):
    x = repeating()
    y = host(of.pad(tensor(x), [(3, 5)], mode=mode))
    assert_same(y[3:-5], x)
    assert_array_equal(np.r_[y[:13], y[-15:]], np.pad(np.r_[x[:10], x[-10:]], (3, 5), mode))


def test_a_window_on_each_row(tensor):
    y = host(of.pad(tensor(matrix()), [(0, 0), (1, 2)], mode="reflect"))
    assert_rows_repeat(y, lambda rows: np.pad(rows, [(0, 0), (1, 2)], "reflect"))


def test_a_roll_by_more_than_32_bits_hold(tensor):
    x, shift = repeating(), 2**31 + 7
    y = host(of.roll(tensor(x), shift))
    assert_same(y[shift:], x[:-shift])
    assert_same(y[:shift], x[-shift:])


def test_a_windows_gradient(tensor):
    arriving = tensor(repeating((CYCLE % 13).astype(FLOAT8), COUNT + 8))
    x = of.broadcast_to(arriving[0], (COUNT,))
    _, pull = of.vjp(lambda x: of.pad(x, [(3, 5)]), x)
    assert_same(host(pull(arriving)[0]).view(np.uint8), host(arriving).view(np.uint8)[3:-5])


def test_a_join_of_long_runs(tensor):
    x = repeating()
    y = host(of.concat([tensor(x[:3]), tensor(x), tensor(x[5:9])]))
    assert_same(y[3:-4], x)
    assert y[:3].tolist() + y[-4:].tolist() == [0, 1, 2, 5, 6, 7, 8]


def test_a_join_that_interleaves(tensor):
    x = repeating(count=COUNT // 2 + 1)
    y = host(of.stack([tensor(x[:-1]), tensor(x[1:])], axis=-1))
    assert_repeats(y.reshape(-1), np.stack([CYCLE, np.roll(CYCLE, -1)], -1).reshape(-1))


def test_a_stack_past_four_gibibytes_with_fewer_than_2_to_the_31_elements(tensor):
    x = repeating(CYCLE.astype(np.int32), 2**26 + 17)
    slices = [x[i : i + 2**26] for i in range(17)]
    whole = tensor(x)
    y = host(of.stack([whole[i : i + 2**26] for i in range(17)]))
    assert y.size < 2**31 < 2**32 < y.nbytes
    for got, expected in zip(y, slices, strict=True):
        assert_same(got, expected)


def test_a_copy_of_a_broadcast_view(tensor):
    times = COUNT // PERIOD + 1
    assert_repeats(host(of.tile(tensor(CYCLE), (times,))), CYCLE, times * PERIOD)


def test_a_copy_of_a_transposed_view(tensor):
    x = matrix()
    y = host(of.reshape(tensor(x).T, (-1,))).reshape(COLUMNS, ROWS)
    for column, got in enumerate(y):
        assert np.array_equal(got, repeating(x[:PERIOD, column], ROWS)), column


def test_views_start_past_32_bits(tensor):
    x = repeating()
    assert tensor(x)[2**31 + 3 :: 500].tolist() == x[2**31 + 3 :: 500].tolist()
    assert of.flip(tensor(x))[:3].tolist() == x[:-4:-1].tolist()
    assert of.split(tensor(x), 2**31)[1].tolist() == x[2**31 :].tolist()


# --- Indices ---


def test_indices_past_32_bits(tensor):
    x, places = repeating(), np.array([0, 2**31 - 1, 2**31, -1, -(2**31) - 1])
    assert of.take(tensor(x), tensor(places)).tolist() == x[places].tolist()
    y = host(of.put_along_axis(tensor(x), tensor(places), tensor(np.full(5, 255, np.uint8))))
    x[places] = 255
    assert_same(y, x)


def test_a_gather_of_many_elements(tensor):
    table = repeating(count=PERIOD * COLUMNS).reshape(PERIOD, COLUMNS)
    y = of.take(tensor(table), tensor(np.arange(ROWS) % PERIOD), axis=0)
    assert_repeats(host(y).reshape(-1), CYCLE)


def test_a_scatter_of_many_elements(tensor):
    x = matrix()
    y = host(of.put_along_axis(tensor(x), tensor(np.arange(ROWS)[::-1, None]), tensor(x), axis=0))
    assert_same(y, x[::-1])


def test_a_scatter_that_adds(tensor):
    x, places = repeating(), np.array([2**31 + 1, 4, 2**31 + 1])
    y = host(of.scatter_add(tensor(x), 0, tensor(places), tensor(np.array([1, 2, 3], np.uint8))))
    np.add.at(x, places, np.array([1, 2, 3], np.uint8))
    assert_same(y, x)


# --- Native ops. A sort's indices alone would take 16 GiB. ---


def test_nonzero(tensor):
    x, places = np.zeros(COUNT, bool), [3, 2**31 - 1, 2**31, COUNT - 1]
    x[places] = True
    assert of.nonzero(tensor(x))[0].tolist() == places


def test_searchsorted(tensor):
    x = np.zeros(COUNT, np.uint8)
    x[2**31 + 9 :] = 5
    wanted = tensor(np.array([0, 5, 6], np.uint8))
    assert of.searchsorted(tensor(x), wanted).tolist() == [0, 2**31 + 9, COUNT]


def test_a_product_of_integers_with_a_large_operand(tensor):
    vector = np.arange(COLUMNS).astype(np.uint8)
    assert_rows_repeat(host(tensor(matrix()) @ tensor(vector)), lambda rows: rows @ vector)


def test_a_product_of_floats_with_a_large_operand(tensor):
    x = few_rows()
    y = host(tensor(x) @ tensor(np.ones(COLUMNS, np.float32)))
    assert_array_equal(y[END_ROWS], x[END_ROWS].sum(1))
    assert np.flatnonzero(y).tolist() == END_ROWS


def test_a_product_with_a_large_result(tensor):
    column, row = repeating(count=ROWS)[:, None], np.arange(COLUMNS).astype(np.uint8)[None]
    y = host(tensor(column) @ tensor(row))
    assert_repeats(y.reshape(-1), (column[:PERIOD] * row).reshape(-1))
