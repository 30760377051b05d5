"""A composition's calls become one kernel, and still round and fail as the calls would."""

import numpy as np
import opforge as of
import pytest
import scipy.special

X = np.random.default_rng(0).standard_normal((64, 256)).astype(np.float32)


def test_each_call_still_rounds(row_ops, device):
    x = np.array([0.4, 1.5, 3.3], np.float16)
    expected = (x + np.float16(2048)) - np.float16(2048)
    assert row_ops.rounded_twice(of.asarray(x, device=device)).tolist() == expected.tolist()


def test_a_gather_counts_from_the_end_and_reports_a_bad_index(row_ops, device):
    x, index = of.asarray(X[:2], device=device), of.asarray([[-1], [3]], device=device)
    expected = scipy.special.softmax(X[:2].astype(float), -1)[[0, 1], [-1, 3]]
    np.testing.assert_allclose(row_ops.picked_score(x, index)[:, 0].tolist(), expected, rtol=1e-5)
    with pytest.raises(IndexError, match=r"picked_score: .*-257.*256"):
        row_ops.picked_score(x, index - 256).tolist()


def test_a_bad_class_leaves_out_as_it_was():
    out = of.full((64,), 7, dtype=of.float32)
    with pytest.raises(IndexError, match=r"cross_entropy: .*256"):
        of.cross_entropy(of.asarray(X), of.arange(193, 257), reduction="none", out=out)
    assert out.tolist() == [7] * 64


@pytest.mark.parametrize("shape", [(), (256,), (64, 1), (3, 64, 256), (3, 1, 1)], ids=str)
def test_shapes_that_do_not_line_up_with_the_kernel_get_the_calls(row_ops, shape, device):
    weight = np.random.default_rng(1).standard_normal(shape).astype(np.float32)
    inputs = [of.asarray(a, device=device) for a in (X, weight)]
    y, pull = of.vjp(row_ops.centred, *inputs)
    np.testing.assert_allclose(y.tolist(), (X - X.mean(axis=0)) * weight, atol=1e-5)
    spread = np.broadcast_to(weight, y.shape) * np.asarray(y.tolist())
    spread = spread.reshape(-1, *X.shape).sum(axis=0)
    np.testing.assert_allclose(pull(y)[0].tolist(), spread - spread.mean(axis=0), atol=1e-4)


def test_several_indices_for_each_row_get_the_calls(row_ops, device):
    index = np.arange(64 * 3).reshape(64, 3)
    y = row_ops.picked_score(of.asarray(X, device=device), of.asarray(index, device=device))
    expected = np.take_along_axis(scipy.special.softmax(X.astype(float), -1), index, -1)
    np.testing.assert_allclose(y.tolist(), expected, rtol=1e-5)


def test_a_loss_stores_nothing_of_its_inputs_size(counts_of):
    x, target = (of.asarray(a, device="cuda") for a in (X, X + 1))
    counts = counts_of(lambda: of.mse_loss(x, target))
    assert counts.launches <= 2
    assert counts.loaded < 2.1 * X.nbytes
    assert counts.stored < 0.1 * X.nbytes


def test_out_is_written_directly(counts_of):
    x = of.asarray(X.reshape(8, 8, 256), device="cuda")
    out = of.empty_like(x)
    counts = counts_of(lambda: of.group_norm(x, 4, out=out))
    assert (counts.launches, counts.loaded, counts.stored) == (1, X.nbytes, X.nbytes)
    assert out.tolist() == of.group_norm(x, 4).tolist()
