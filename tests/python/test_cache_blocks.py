"""Work that the CPU cuts to fit its caches: fused graphs, chained rows, panels and searches."""

import numpy as np
import opforge as of
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from trials import bits

EPS = np.finfo(np.float32).eps


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.fixture(params=[1, 3])
def threads(request):
    of.set_num_threads(request.param)
    yield
    of.set_num_threads(0)


def escapes_and_views(x, y):
    first = x * y
    second = of.exp(first) - x
    return first, second + of.flip(first, axis=0), of.where(second > 0, second, y)


def writes_between(x, y):
    own = x + y
    before = own * 2
    own += 1
    return before - own


PROGRAMS = [
    lambda x, y: of.relu(x * y + x) - y,
    lambda x, y: of.astype(of.astype(x * y, of.int8) + 1, of.float64) * y[0],
    lambda x, y: (x - of.sum(x * y, axis=0) + y) * x,
    lambda x, y: of.tril(x + y) * of.dropout(x - y, 0.5, seed=1)[0],
    of.grad(lambda x, y: of.sum(of.tanh(x * y) * x)),
    escapes_and_views,
    writes_between,
]


@pytest.mark.parametrize("dtype", [of.float32, of.bfloat16])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_fused_graph_has_the_bits_of_eager_calls(program, is_transposed, dtype, threads):
    graph = of.graph(program)
    for seed in range(3):  # The first call makes the plan, and the others run it.
        x, y = (of.astype(of.asarray(normal(301, 333, seed=seed + k)), dtype) for k in (0, 9))
        x, y = (x.T, y.T) if is_transposed else (x, y)
        assert bits(graph(x, y)) == bits(program(x, y))


ROWS = [(2000, 17), (300, 257), (70, 1025), (7, 50257), (5, 40, 300)]


@pytest.mark.parametrize("shape", ROWS)
def test_softmax_and_its_gradient_in_chained_rows(shape, threads):
    x, g = normal(*shape), normal(*shape, seed=1)
    y, pull_back = of.vjp(of.softmax, of.asarray(x))
    exact = scipy.special.softmax(x.astype(float), -1)
    slope = exact * (g - (g * exact).sum(-1, keepdims=True))
    assert_allclose(y, exact, rtol=16 * EPS)
    assert_allclose(pull_back(of.asarray(g))[0], slope, rtol=32 * EPS, atol=EPS * abs(slope).max())


@pytest.mark.parametrize("dtype", [of.float32, of.float16, of.bfloat16])
@pytest.mark.parametrize("op", [of.softmax, of.log_softmax, of.layer_norm, of.rms_norm])
@pytest.mark.parametrize("shape", ROWS)
def test_a_chained_row_has_the_bits_that_it_has_alone(shape, op, dtype, threads):
    x, g = (of.astype(of.asarray(normal(*shape, seed=seed)), dtype) for seed in (0, 1))

    def both(x, g):
        y, pull_back = of.vjp(op, x)
        return y, pull_back(g)[0]

    whole = both(x, g)
    for row in (0, shape[0] // 2, shape[0] - 1):
        assert bits([y[row, ...] for y in whole]) == bits(list(both(x[row, ...], g[row, ...])))


@pytest.mark.parametrize("shape", [(2000, 33), (600, 1025)])
def test_a_weights_gradient_is_summed_across_chained_rows(shape, threads):
    x, g, weight = (
        normal(*shape, dtype=float),
        normal(*shape, dtype=float, seed=1),
        np.ones(shape[1]),
    )
    _, pull_back = of.vjp(of.layer_norm, *map(of.asarray, (x, weight, weight)))
    _, of_weight, of_bias = pull_back(of.asarray(g))
    unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    assert_allclose(of_weight, (g * unit).sum(0), atol=1e-11)
    assert_allclose(of_bias, g.sum(0), atol=1e-11)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((531, 397), (1, 0)),
        ((7, 5000), (1, 0)),
        ((3, 67, 19, 21), (0, 2, 3, 1)),
        ((40,) * 3, (2, 1, 0)),
    ],
)
def test_transposed_operands(shape, axes, dtype, threads):
    view = (normal(*shape) * 20).astype(np.int64).astype(dtype).transpose(axes)
    other = np.ascontiguousarray(view[::-1])
    assert_array_equal(of.add(of.asarray(view), of.asarray(other)), view + other, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((20_001, 3), (1, 0)),
        ((17_000, 33), (1, 0)),
        ((2, 150, 130, 9), (0, 3, 1, 2)),
        ((3, 17_001, 8), (2, 0, 1)),
    ],
)
def test_long_transposed_rows_go_in_strips(shape, axes, dtype, threads):
    view = (normal(*shape) * 20).astype(np.int64).astype(dtype).transpose(axes)
    x, own = of.asarray(view), of.ones(view.shape, dtype=getattr(of, dtype.__name__))
    own += x
    assert_array_equal(own, view + 1, strict=True)
    for other in (view[0], view[..., :1], view[::-1, ..., ::-1]):
        assert_array_equal(of.subtract(x, of.asarray(other), out=own), view - other, strict=True)
    assert_array_equal(of.assign(own, x), view, strict=True)
    assert_array_equal(of.triu(x, k=5000), np.triu(view, 5000), strict=True)
    assert_array_equal(of.triu(x, k=100), np.triu(view, 100), strict=True)


@pytest.mark.parametrize("widths", [[(0, 0), (0, 0), (1, 2)], [(3, 0), (0, 40), (2, 2)]])
def test_a_transposed_input_is_padded_and_its_gradient_cropped(widths, threads):
    x = normal(31, 17, 23).T
    y, pull_back = of.vjp(lambda x: of.pad(x, widths, value=7), of.asarray(x))
    assert_array_equal(y, np.pad(x, widths, constant_values=7), strict=True)
    g = normal(*y.shape[::-1], seed=1).T
    inside = tuple(slice(low, low + size) for (low, _), size in zip(widths, x.shape, strict=True))
    assert_array_equal(pull_back(of.asarray(g))[0], g[inside], strict=True)


@pytest.mark.parametrize("lengths", [(1, 2), (3, 0, 5, 31), (33, 63, 64, 65), (700, 9)])
def test_short_runs_are_joined_row_by_row(lengths, threads):
    chance = np.random.default_rng(0)
    parts = [chance.integers(256, size=(9001, length), dtype=np.uint8) for length in lengths]
    joined = of.concat([of.asarray(part) for part in parts], axis=1)
    assert_array_equal(joined, np.concatenate(parts, axis=1), strict=True)


@pytest.mark.parametrize("length", [3, 255, 256, 257, 319, 1025])
def test_a_broadcast_row_and_column_also_in_place(length, threads):
    x, row, column = normal(301, length), normal(length, seed=1), normal(301, 1, seed=2)
    for other in (row, column):
        own = of.asarray(x, copy=True)
        assert_array_equal(own + of.asarray(other), x + other)
        own += of.asarray(other)
        assert_array_equal(own, x + other)


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.uint64, np.float16, np.float32, np.float64]
)
@pytest.mark.parametrize("shape", [(1, 200_001), (2, 70_000), (50, 2049), (3000, 16), (9, 20, 64)])
def test_searches_find_the_first_of_many_ties_and_nans(shape, dtype, threads):
    x = (np.abs(normal(*shape)) * 1.5).astype(np.int64).astype(dtype)
    with_nans = np.where(normal(*shape, seed=1) > 3.5, np.nan, x).astype(np.float32)
    for values in (x, with_nans):
        for axis in (-1, None):
            assert_array_equal(of.argmax(of.asarray(values), axis=axis), values.argmax(axis))
            assert_array_equal(of.argmin(of.asarray(values), axis=axis), values.argmin(axis))


@pytest.mark.parametrize("dtype", [of.float16, of.bfloat16])
@pytest.mark.parametrize("length", [63, 64, 127, 1024, 1030, 1100, 40_000])
def test_a_sum_of_halves_is_that_of_their_floats(length, dtype):
    x = of.astype(of.asarray(normal(5, length)), dtype)
    wide = of.astype(x, of.float32)
    assert bits(of.sum(x, axis=1, dtype=of.float32)) == bits(of.sum(wide, axis=1))
