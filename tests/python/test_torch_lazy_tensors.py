"""PyTorch's tensors that are not what their memory says: negated, zero and batched ones."""

import opforge as of
import opforge.torch
import pytest
import torch
from torch.autograd.functional import hessian, jacobian


@pytest.fixture(scope="module")
def ops():
    return opforge.torch.register(of)


def negated(values):
    """A view whose memory holds the other sign."""
    x = torch.tensor(values, dtype=torch.float64)
    return torch.complex(x, -x).conj().imag


def derivatives(function, x):
    y = function(x.requires_grad_())
    for _ in range(4):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        yield y


@pytest.mark.parametrize("outer", [torch.positive, torch.abs])  # abs sends back a zero tensor.
@pytest.mark.parametrize("make", [negated, lambda v: torch.tensor(v, dtype=torch.float64)])
def test_derivatives_of_every_order(ops, outer, make):
    own = derivatives(lambda x: outer(ops.sin(x)), make([0.5, -2.0]))
    theirs = derivatives(lambda x: outer(torch.sin(x)), make([0.5, -2.0]))
    torch.testing.assert_close(list(own), list(theirs))


def test_an_update_reaches_a_negated_view(ops):
    x = negated([1.0, 2.0])
    ops.sgd(x, negated([2.0, 2.0]), torch.zeros(2, dtype=torch.float64), negated(0.25))
    assert x.is_neg()
    assert x.tolist() == [0.5, 1.5]


def formula(library):
    return lambda x: library.sin(library.concat([x, x * x])) * library.exp(x[:1])


@pytest.mark.parametrize(
    "derive",
    [
        lambda f, x: jacobian(f, x, vectorize=True),
        lambda f, x: hessian(lambda x: f(x).sum(), x, vectorize=True),
        lambda f, x: jacobian(lambda x: jacobian(f, x, True, vectorize=True), x, vectorize=True),
        lambda f, x: torch.vmap(f)(torch.stack([x, 2 * x])),
    ],
    ids=["jacobian", "hessian", "jacobian of a jacobian", "vmap"],
)
def test_batched_tensors(ops, derive):
    x = torch.tensor([0.5, -1.0, 2.0], dtype=torch.float64)
    torch.testing.assert_close(derive(formula(ops), x), derive(formula(torch), x))


@pytest.mark.parametrize("order", [1, 2])
def test_vmap_of_autograds_gradient(ops, order):
    def rows(library):
        x = torch.tensor([0.5, -1.0], requires_grad=True)
        y = library.sin(x) if order == 1 else next(derivatives(library.sin, x))
        return torch.vmap(lambda v: torch.autograd.grad(y, x, v, retain_graph=True))(torch.eye(2))

    torch.testing.assert_close(rows(ops), rows(torch))


def test_an_attribute_refuses_a_tensor_whose_gradient_it_would_lose(ops):
    slope = torch.tensor(0.5, requires_grad=True)
    with pytest.raises(TypeError, match="negative_slope is an attribute"):
        ops.leaky_relu(-torch.ones(1), slope)
    assert ops.leaky_relu(-torch.ones(1), slope.detach()).item() == -0.5
