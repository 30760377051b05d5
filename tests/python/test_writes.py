"""A write reaches the caller's memory and is seen by the tape, or is refused."""

import operator

import numpy as np
import opforge as of
import pytest
import torch

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
BITS = ["and", "or", "xor", "lshift", "rshift"]
RELATIONS = ["lt", "le", "eq", "ne", "gt", "ge"]


def operands(name):
    dtype = np.int64 if name in BITS else np.float64
    return np.array([[7, 2], [5, 12]], dtype), np.array([[2, 2], [4, 1]], dtype)


@pytest.mark.parametrize("name", ARITHMETIC + BITS)
def test_an_in_place_operator_writes_to_the_array(name):
    array, other = operands(name)
    expected = getattr(operator, f"__{name}__")(array, other)
    assert getattr(operator, f"__i{name}__")(array, of.asarray(other)) is array
    assert array.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ARITHMETIC + BITS + RELATIONS)
def test_any_other_operator_of_an_array_and_a_tensor_gives_a_tensor(name):
    array, other = operands(name)
    apply = getattr(operator, f"__{name}__")
    for left in [array] + [array[0, 0]] * (name != "matmul"):
        found = apply(left, of.asarray(other))
        assert isinstance(found, of.Tensor)
        assert found.tolist() == apply(left, other).tolist()


def test_numpys_functions_read_tensors_and_do_not_write_them():
    x = of.asarray([1.0, 4.0])
    assert type(np.sqrt(x)) is type(np.add(x, x)) is np.ndarray
    assert np.add.reduce(x, where=x > 2) == 4
    with pytest.raises(TypeError):
        np.sqrt(x, out=x)


def test_an_array_cannot_swallow_a_gradient():
    def accumulate(x):
        total = np.zeros(())
        total += x
        return of.asarray(total)

    with pytest.raises(ValueError, match="its gradient would be lost"):
        of.grad(accumulate)(1.0)


def unshareable(kind):
    if kind == "swapped":
        return np.full(3, 2, np.dtype("f4").newbyteorder())
    return np.full(3, 2, [("flag", "i1"), ("weight", "f4")])["weight"]


@pytest.mark.parametrize("kind", ["swapped", "packed"])
@pytest.mark.parametrize(
    "write",
    [
        lambda p: of.sgd(p, np.ones(3, "f4"), np.zeros(3, "f4"), 0.5),
        lambda p: of.assign(p, 0.0),
        lambda p: of.assign(of.reshape(p, (3, 1)), 0.0),
        of.graph(lambda x: of.assign(x, 0.0)),
    ],
)
def test_the_copy_of_an_array_takes_no_write(kind, write):
    array = unshareable(kind)
    with pytest.raises(ValueError, match="read-only"):
        write(array)
    assert of.add(array, 1).tolist() == [3, 3, 3]
    array -= of.ones(3)
    assert array.tolist() == [1, 1, 1]


SECOND_NAMES = {
    "the array": lambda array: array,
    "a part": lambda array: array[1:],
    "through DLPack": of.from_dlpack,
    "through PyTorch": lambda array: of.from_dlpack(torch.from_numpy(array)),
}


@pytest.mark.parametrize("owner", ["numpy", "opforge"])
@pytest.mark.parametrize("second_name", SECOND_NAMES.values(), ids=SECOND_NAMES)
def test_saved_memory_is_guarded_under_every_name(owner, second_name):
    source = np.array([1.0, 5.0]) if owner == "numpy" else of.asarray([1.0, 5.0]) * 1
    array = np.asarray(source)
    _, pull = of.vjp(of.square, source)
    with pytest.raises(ValueError, match="saved"):
        of.assign(second_name(array), 0.0)
    with pytest.raises(ValueError, match="saved"):
        array -= of.ones(2)
    assert pull(of.ones(2))[0].tolist() == [2, 10]
    of.assign(second_name(array), 0.0)
    with pytest.raises(ValueError, match="since"):
        pull(of.ones(2))


def test_the_rows_beside_a_saved_one_may_be_written():
    array = np.ones((3, 4))
    _, pull = of.vjp(of.square, array[1])
    of.assign(array[0], 0.0)
    of.assign(array[2], 0.0)
    assert pull(of.ones(4))[0].tolist() == [2] * 4


@pytest.mark.parametrize("specs", [(), (of.Spec((None, None), of.float64),)])
def test_a_graph_checks_a_reshape_without_a_copy_at_each_replay(specs):
    def clear_first(x):
        of.reshape(x, (-1,), copy=False)[0] = 0

    graph = of.graph(clear_first, *specs)
    for _ in range(3):
        x = of.ones((2, 2))
        with pytest.raises(ValueError, match=r"copy=False: .* cannot be viewed as \(4,\)"):
            graph(x.T)
        graph(x)
        assert x.tolist() == [[0, 1], [1, 1]]


def test_a_checked_reshape_has_a_gradient():
    def total(x):
        return of.sum(of.reshape(x * x, (-1,), copy=False))

    for slope in (of.graph(of.grad(total)), of.grad(of.graph(total))):
        assert [slope(of.ones((1, 2))).tolist() for _ in range(2)] == [[[2, 2]]] * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda a: of.normal((2,), a, 1, seed=1),
        lambda a: of.leaky_relu(-of.ones(2), a),
        lambda a: of.linspace(0, a, 3),
        lambda a: of.arange(a, 4),
        lambda a: of.pad(of.ones(1), [(1, 1)], value=a),
    ],
)
def test_an_attribute_refuses_a_tensor_whose_gradient_it_would_lose(function):
    with pytest.raises(TypeError, match="is an attribute, so no gradient can reach"):
        of.grad(lambda a: of.sum(function(a)))(0.25)
    assert of.grad(lambda a: a + of.sum(function(of.stop_gradient(a))))(0.25).item() == 1
