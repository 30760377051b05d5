"""A replay does what eager calls do, or is refused."""

import gc
import weakref

import numpy as np
import opforge as of
import pytest

VECTOR = of.Spec((None,), of.float64)
MATRIX = of.Spec((None, None), of.float64)

READERS_OF_A_SIZE = {
    "slice": lambda x: of.arange(9.0)[: x.shape[0]],
    "slice from": lambda x: of.arange(9.0)[x.size :],
    "index": lambda x: of.arange(9.0)[x.shape[0]],
    "arange": lambda x: of.arange(1, x.shape[0]),
    "eye": lambda x: of.eye(2, x.shape[0]),
    "clip": lambda x: of.clip(x, 0, x.shape[0]),
    "axis": lambda x: of.sum(of.ones((1, 2, 3, 4)), axis=x.shape[0]),
    "reshape": lambda x: of.reshape(x, (x.shape[0], 1)),
    "operand": lambda x: x / x.shape[0],
    "length": lambda x: x / len(x),
    "branch": lambda x: x if x.shape[0] == 1 else -x,
    "shapes": lambda x: x if x.shape == x[:1].shape else -x,
    "default": lambda x: x * (x.shape[0] or 7),
}


@pytest.mark.parametrize("function", READERS_OF_A_SIZE.values(), ids=READERS_OF_A_SIZE)
def test_a_function_that_reads_an_unknown_size_is_traced_for_each(function):
    graph = of.graph(function, VECTOR)
    for x in (of.full(n, 9.0) for n in (3, 1, 2, 3)):
        assert graph(x).tolist() == function(x).tolist()
    with pytest.raises(TypeError, match=r"unknown size|not known"):
        of.infer(function, VECTOR)


def test_an_unknown_size_is_refused_by_the_arguments_name():
    with pytest.raises(TypeError, match="eye: n_cols cannot be an unknown size"):
        of.infer(READERS_OF_A_SIZE["eye"], VECTOR)


def test_an_unknown_size_is_no_int_and_makes_a_spec():
    def inspect(x):
        assert [isinstance(size, int) for size in x.shape] == [False, True]
        assert of.Spec(x.shape, x.dtype) == spec
        return x

    spec = of.Spec((None, 2), of.float64)
    assert of.infer(inspect, spec).shape == (None, 2)


def test_a_buffer_that_each_call_makes_with_numpy_is_refused():
    def total(x):
        buffer = of.asarray(np.zeros(2))
        buffer += x
        return buffer

    with pytest.raises(ValueError, match="makes anew at each call"):
        of.graph(total)(of.ones(2))


def test_a_numpy_buffer_from_outside_is_state():
    array = np.zeros(2)

    def add(x):
        buffer = of.asarray(array)
        buffer += x

    graph = of.graph(add)
    for _ in range(3):
        graph(of.ones(2))
    assert array.tolist() == [3, 3]


def test_a_returned_numpy_constant_cannot_be_changed_for_later_calls():
    graph = of.graph(lambda: of.asarray(np.ones(2)))
    with pytest.raises(ValueError, match="read-only"):
        graph()[0] = 5
    assert graph().tolist() == [1, 1]


def made_lazily(state, x):
    state.setdefault("sum", of.zeros(1))
    state["sum"] += x
    return state["sum"] * 1


def rebound(state, x):
    state["sum"] = state["start"] + x if "sum" not in state else state["sum"] + x
    return state["sum"]


@pytest.mark.parametrize("step", [made_lazily, rebound])
def test_state_that_a_replay_cannot_keep_is_refused(step):
    state = {"start": of.zeros(1)}
    with pytest.raises(ValueError, match="trace"):
        of.graph(lambda x: step(state, x))(of.ones(1))


def in_place(x):
    y = x * 3
    y *= x
    y[0] = 7
    return of.sum(y)


@pytest.mark.parametrize("specs", [(), (VECTOR,)])
def test_a_graph_with_in_place_operators_has_a_gradient(specs):
    graph = of.graph(in_place, *specs)
    for slope in (of.grad(graph), of.graph(of.grad(graph), *specs)):
        assert graph(of.ones(3)).item() == 13
        assert slope(of.ones(3)).tolist() == [0, 6, 6]


def test_the_replay_checks_that_an_in_place_result_fits():
    def grow(x):
        first = x[:1] * 1
        first += x
        return of.sum(first)

    slope = of.graph(of.grad(grow), MATRIX)
    assert slope(of.ones((1, 3))).tolist() == [[2, 2, 2]]
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        slope(of.ones((2, 3)))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)])
def test_a_graph_assigns_through_an_empty_mask(shape):
    def clear(x):
        x[x < 0] = 0
        return x

    assert of.graph(clear)(of.zeros(shape)).shape == shape


class Layer:
    def __init__(self, scale):
        self.weight = np.full(4, scale)

    @of.graph
    def apply(self, x):
        return of.sum(x * self.weight)


def test_a_methods_graph_lets_go_of_an_instance_and_its_tensors():
    kept = Layer(7.0)
    for scale in (1.0, 2.0, 3.0):  # A new instance may have a dead one's address.
        layer = Layer(scale)
        assert kept.apply(of.ones(4)).item() == 28
        assert [layer.apply(of.ones(4)).item() for _ in range(2)] == [4 * scale] * 2
        remains = [weakref.ref(layer), weakref.ref(layer.weight)]
        del layer
        gc.collect()
        assert [ref() for ref in remains] == [None, None]
