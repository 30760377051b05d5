"""A view depends on all of its call: shape, strides, dtype and attributes."""

import itertools

import numpy as np
import opforge as of
import pytest

VIEWS = [
    (lambda x: of.reshape(x, (6, 4)), lambda x: x.reshape(6, 4)),
    (lambda x: of.reshape(x, (4, 6)), lambda x: x.reshape(4, 6)),
    (lambda x: of.reshape_like(x, of.zeros((3, 8))), lambda x: x.reshape(3, 8)),
    (lambda x: of.reshape_like(x, of.zeros((8, 3))), lambda x: x.reshape(8, 3)),
    (of.flip, np.flip),
    (lambda x: of.flip(x, axis=0), lambda x: x[::-1]),
    (lambda x: of.flip(x, axis=()), lambda x: x),
    (lambda x: of.slice(x, 1, 1, None), lambda x: x[:, 1:]),
    (lambda x: of.slice(x, 1, None, 1), lambda x: x[:, :1]),
    (lambda x: of.slice(x, 1, 1, 1), lambda x: x[:, 1:1]),
    (lambda x: of.select(x, 0, 1), lambda x: x[1]),
    (lambda x: of.expand_dims(x, axis=1), lambda x: x[:, None]),
    (lambda x: x.mT, lambda x: x.mT),
]


def arrays(dtype, start):
    """Of 24 elements. Some share a shape, some their strides, and some both."""
    values = np.arange(start, start + 96).astype(dtype)
    yield values[:24].reshape(2, 3, 4)
    yield values[5:29].reshape(2, 3, 4)
    yield values[:24].reshape(3, 2, 4)
    yield values[:24].reshape(4, 3, 2).T
    yield values[:48:2].reshape(2, 3, 4)
    yield values[23::-1].reshape(2, 3, 4)
    yield values.reshape(2, 3, 16)[..., :4]


def test_repeated_views_agree_with_numpy():
    for start, dtype in itertools.product([0, 20], [np.int8, np.float64]):
        for array, (ours, numpys) in itertools.product(arrays(dtype, start), VIEWS):
            result, expected = np.asarray(ours(of.asarray(array))), numpys(array)
            np.testing.assert_array_equal(result, expected, strict=True)
            assert np.shares_memory(result, array) == np.shares_memory(expected, array)


def test_each_of_many_views_has_its_own_start():
    x = of.arange(0, 2000)
    for start in [*range(2000)] * 2:
        assert of.slice(x, 0, start, start + 1).tolist() == [start]


def test_a_repeated_view_is_read_only_if_its_input_is():
    array = np.zeros((2, 3))
    for is_writable in [True, False, True]:
        array.flags.writeable = is_writable
        assert of.asarray(array).mT.read_only != is_writable


def test_a_repeated_view_is_still_followed_by_a_gradient_and_a_trace():
    x = of.asarray([1.0, 2.0, 3.0])

    def last(x):
        return of.select(of.flip(x), 0, 0)

    assert last(x).item() == 3
    assert of.grad(last)(x).tolist() == [0, 0, 1]
    assert of.graph(last)(x).item() == 3


def test_a_repeated_view_is_still_checked():
    of.reshape(of.zeros(6), (2, 3))
    with pytest.raises(ValueError, match=r"reshape: cannot reshape \(7,?\) to \(2, 3\)"):
        of.reshape(of.zeros(7), (2, 3))
