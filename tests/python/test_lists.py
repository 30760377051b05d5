"""Element-wise ops over lists of tensors."""

import numpy as np
import opforge as of
import pytest
import torch

SHAPES = [(3,), (), (0, 2), (70, 3), (5000,), (2, 33)]


def drawn(seed, shapes=SHAPES):
    generator = np.random.default_rng(seed)
    return [np.asarray(generator.standard_normal(shape), np.float32) for shape in shapes]


def on(device, arrays):
    return [of.asarray(a, device=device, copy=True) for a in arrays]


def values(tensors):
    return [x.tolist() for x in tensors]


def test_lists_meet_lists_tensors_and_numbers(device):
    a, b = drawn(0), drawn(1)
    half = of.asarray(0.5, dtype=of.float32)
    assert values(of.add(on(device, a), tuple(on(device, b)))) == values(map(np.add, a, b))
    assert values(of.multiply(half, on(device, a))) == values(x / 2 for x in a)
    assert values(of.less(on(device, a), 0)) == values(x < 0 for x in a)
    assert of.exp([]) == []


def test_each_call_has_its_own_dtype_layout_and_device(device):
    matrix = np.arange(6).reshape(2, 3)
    tensors = [of.asarray(matrix, device=device).T, of.asarray([1.5], dtype=of.float16)]
    results = of.add(tensors, 1)
    assert values(results) == [(matrix.T + 1).tolist(), [2.5]]
    assert [(y.dtype, y.device) for y in results] == [(x.dtype, x.device) for x in tensors]


def test_calls_that_depend_on_each_other_run_in_order(device):
    a, b, c = on(device, [np.ones(5000, np.float32)] * 3)
    out = [b, c]
    assert of.add([a, b], 1, out=out) is out
    assert (b[-1].item(), c[-1].item()) == (2, 3)


def test_a_step_is_pytorchs(device):
    p, g = drawn(0), drawn(1)
    own, moments = on(device, p), [on(device, map(np.zeros_like, p)) for _ in range(2)]
    theirs = list(map(torch.tensor, p))
    optimizer = torch.optim.AdamW(theirs, lr=0.1)
    for step in (1, 2):
        for parameter, gradient in zip(theirs, g, strict=True):
            parameter.grad = torch.tensor(gradient)
        optimizer.step()
        of.adamw(own, on(device, g), *moments, 0.1, step)
    for got, expected in zip(own, theirs, strict=True):
        np.testing.assert_allclose(got.to_device("cpu"), expected, atol=1e-6)


def test_a_mistake_in_one_call_leaves_all_undone(device):
    p, m = (on(device, [np.ones(3, np.float32)] * 2) for _ in range(2))
    g = on(device, [np.ones(3, np.float32), np.ones(4, np.float32)])
    with pytest.raises(ValueError, match=r"sgd: .*\b4\b"):
        of.sgd(p, g, m, 0.5)
    assert values(p + m) == [[1, 1, 1]] * 4


def test_errors_name_the_op_and_the_argument():
    x = of.ones(2)
    with pytest.raises(ValueError, match="add: x1 has 2 tensors, but x2 has 1"):
        of.add([x, x], [x])
    with pytest.raises(ValueError, match="exp: y has 1 tensors, but 2 are needed"):
        of.exp([x, x], out=[x])
    with pytest.raises(TypeError, match=r"exp: x must be .* not a list with float"):
        of.exp([1.0, 2.0])
    with pytest.raises(TypeError, match="softmax: x must be a tensor or a number, not list"):
        of.softmax([x, x])


def test_gradients_and_graphs_follow_each_call():
    def loss(tensors):
        return sum(map(of.sum, of.multiply(tensors, tensors)))

    a = drawn(0)
    assert values(of.graph(of.grad(loss))(on("cpu", a))) == values(2 * x for x in a)


def test_many_tensors_take_few_launches(counts_of):
    arrays = drawn(0, [(100,), (8, 33)] * 150)
    p, g, m, v = (on("cuda", map(np.abs, arrays)) for _ in range(4))
    lr, step = on("cuda", np.float32([0.1, 1]))
    counts = counts_of(lambda: of.adamw(p, g, m, v, lr, step))
    assert counts.launches <= 8
    assert counts.stored == 3 * sum(a.nbytes for a in arrays)
