"""graph, Spec and infer."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opforge as of
import pytest

ROWS = of.Spec((None, 3), of.float64)


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, *arguments, **keywords):
        self.calls += 1
        return self.function(*arguments, **keywords)


def test_it_traces_once_for_each_shape_and_dtype(device):
    function = Counted(lambda x: x * 2 + 1)
    graph = of.graph(function)
    for values, dtype, calls in [
        ([1], of.int8, 1),
        ([2], of.int8, 1),
        ([1, 2], of.int8, 2),
        ([1], of.float16, 3),
        ([3], of.int8, 3),
    ]:
        y = graph(of.asarray(values, dtype=dtype, device=device))
        assert (y.tolist(), y.dtype, function.calls) == ([2 * v + 1 for v in values], dtype, calls)


def test_other_arguments_are_constants_of_the_trace():
    function = Counted(lambda tree, scale: {"y": [tree["x"] * scale], "note": tree["note"]})
    graph, x = of.graph(function), np.ones(1, np.int8)
    scales = [1, 1.0, True, 0.0, -0.0, float("nan")]
    for scale in scales * 2:
        result = graph({"x": x, "note": "text"}, scale=scale)
        assert (repr(result["y"]), result["note"]) == (repr([of.asarray(x) * scale]), "text")
    assert function.calls == len(scales)
    with pytest.raises(TypeError, match="must be hashable"):
        graph({"x": x, "note": set()}, 1)


def test_results_are_not_overwritten_by_later_replays():
    graph = of.graph(lambda x: (x + 1) * 2)
    assert [y.item() for y in [graph(of.asarray(n)) for n in range(4)]] == [2, 4, 6, 8]


def test_dead_ops_are_dropped():
    def function(x):
        unused = of.exp(x)
        of.pad(x, [(2**50, 0)])
        return of.reshape_like(x + 1, unused)

    graph = of.graph(function)
    assert graph(of.zeros(2)).tolist() == graph(of.zeros(2)).tolist() == [1, 1]
    assert graph.ops == ["add", "reshape_like"]


def test_buffers_are_shared_between_values():
    def chain(x):
        for _ in range(50):
            x = x + x
        return x

    graph = of.graph(chain)
    for _ in range(2):
        assert graph(of.ones(1000)).tolist() == [2.0**50] * 1000
    assert graph.planned_bytes == 3 * 8000


def test_it_sees_new_values_of_what_it_closes_over(device):
    weight = of.asarray([1.0, 2.0], device=device)
    graph = of.graph(lambda: weight[::-1] * 10)
    for first in (1, 3, 5):
        weight[0] = first
        assert graph().tolist() == [20, 10 * first]


def test_updates_are_kept_and_happen_once_a_call(device):
    counter, log = of.zeros((), device=device), of.zeros(2, device=device)

    def step(x):
        before = x * 1
        x[1:] += counter
        of.assign(counter, counter + 1)
        of.add(log, x, out=log)
        return before

    graph, x = of.graph(step), of.zeros(2, device=device)
    assert [graph(x).tolist() for _ in range(4)] == [[0, 0], [0, 0], [0, 1], [0, 3]]
    assert (counter.item(), x.tolist(), log.tolist()) == (4, [0, 6], [0, 10])


def test_a_tensor_made_within_starts_anew_at_each_replay():
    def function(x):
        total = of.asarray([1.0])
        total += x
        return total

    graph = of.graph(function)
    assert [graph(of.ones(1)).tolist() for _ in range(3)] == [[2]] * 3


def test_arguments_may_share_memory_in_one_call_and_not_the_next():
    def function(a, b):
        a[...] = b[::-1] + b
        return b[0]

    graph = of.graph(function)
    for is_shared in (True, False, True, False):
        a = of.asarray([1, 2, 4])
        b = a if is_shared else of.asarray([1, 2, 4])
        first = graph(a, b)
        assert (a.tolist(), first.item()) == ([5, 4, 5], 5 if is_shared else 1)


def test_a_replay_that_is_refused_writes_nothing():
    def function(a, b):
        a += 1
        b += a

    graph = of.graph(function, ROWS, ROWS)
    a, saved = of.zeros((2, 3)), of.zeros((2, 3))
    _, pull = of.vjp(of.sin, saved)
    locked = of.asarray(np.broadcast_to(np.zeros((2, 3)), (2, 3)))
    for b, message in [
        (of.zeros((5, 3)), "do not broadcast"),
        (locked, "read-only"),
        (saved, "saved"),
    ]:
        with pytest.raises(ValueError, match=message):
            graph(a, b)
    assert not of.any(a)
    assert pull(1 + a)[0].tolist() == [[1] * 3] * 2


def test_overwriting_a_saved_tensor_under_another_name_is_an_error():
    def function(w, other):
        _, pull = of.vjp(of.sin, w)
        other += 1
        return pull(of.ones_like(w))

    graph, w = of.graph(function), of.zeros(2)
    assert graph(w, of.zeros(2))[0].tolist() == [1, 1]
    with pytest.raises(ValueError, match="saved for a gradient"):
        graph(w, w)


CLOSED_OVER = of.asarray(1.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x > 0 else -x,
        lambda x: x * float(x),
        lambda x: x * float(CLOSED_OVER),
        lambda x: x.tolist(),
        np.asarray,
    ],
)
def test_reading_a_value_while_tracing_is_an_error(function):
    with pytest.raises(ValueError, match="cannot branch on a traced value"):
        of.graph(function)(of.asarray(2.0))


def test_traced_values_print_and_do_not_outlive_their_trace():
    leaked = []
    of.graph(lambda x: leaked.append(x + 1), ROWS)(of.ones((2, 3)))
    assert repr(leaked[0]) == "Tensor(<traced>, shape=(None, 3), dtype=float64)"
    for use in (of.exp, of.graph(of.exp), lambda x: of.graph(lambda: of.exp(x))()):
        with pytest.raises(ValueError, match="outside the trace that made it"):
            use(leaked[0])
    with pytest.raises(ValueError, match="add: the output y is traced"):
        of.graph(lambda x: of.add(x, x, out=x))(of.ones(2))


def test_it_composes_with_grad_either_way(device):
    function = Counted(lambda x: of.sum(of.pad(x, [(1, 1)], "edge") ** 3))
    graph, x = of.graph(function), of.asarray([1.0, 2.0], device=device)
    for gradient in (of.grad(graph), of.graph(of.grad(graph))):
        assert gradient(x).tolist() == gradient(x).tolist() == [6, 24]
    first = of.graph(of.grad(graph))
    assert of.grad(lambda t: of.sum(first(t)))(x).tolist() == [12, 24]
    assert function.calls == 1


def test_a_graph_may_close_over_what_is_being_differentiated_or_traced():
    state = {}
    graph = of.graph(lambda x: x * state["w"])

    def function(w):
        state["w"] = w * w
        return graph(of.asarray(2.0))

    for transformed in (of.grad(function), of.graph(of.grad(function))):
        assert [transformed(of.asarray(w)).item() for w in (1.0, 3.0)] == [4, 12]
    assert of.graph(function)(of.asarray(5.0)).item() == 50


def test_one_graph_serves_every_shape_that_fits(device):
    seen = []

    def function(x):
        seen.append([isinstance(size, int) for size in (*x.shape, x.size)])
        return of.mean(of.reshape(x[1:], (-1,)) ** 2)

    graph = of.graph(of.value_and_grad(function), ROWS)
    for rows in [*range(2, 50), 2, 49]:
        value, gradient = graph(of.ones((rows, 3), device=device))
        assert value.item() == 1
        np.testing.assert_allclose(
            gradient.tolist(), [[0] * 3] + [[2 / 3 / (rows - 1)] * 3] * (rows - 1)
        )
    assert seen == [[False, True, False]]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (
            np.ones((2, 4)),
            ValueError,
            r"argument 1 \(batch\)\['rows'\] does not have the size 3 on axis 1",
        ),
        (np.ones(3), ValueError, "argument 1 .* has 1 axes, but its spec has 2"),
        (
            np.ones((2, 3), np.float32),
            TypeError,
            r"argument 1 .* is float32\(2, 3\), but its spec is float64\(None, 3\)",
        ),
        (1.0, TypeError, "argument 1 .* is a float, but its spec is"),
    ],
)
def test_what_does_not_fit_is_refused_by_argument_and_axis(given, error, message):
    graph = of.graph(lambda scale, batch: batch["rows"] * scale, None, {"rows": ROWS})
    assert graph(2, batch={"rows": np.ones((1, 3))}).tolist() == [[2, 2, 2]]
    with pytest.raises(error, match=message):
        graph(2, {"rows": given})


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (of.unstack, ValueError, "unstack: .* depends on an unknown dimension"),
        (of.nonzero, ValueError, "nonzero: the size of its result depends on the data"),
    ],
)
def test_no_size_is_frozen_into_a_graph(function, error, message):
    with pytest.raises(error, match=message):
        of.graph(function, ROWS)(of.ones((2, 3)))


def test_a_condition_on_an_unknown_size_is_checked_at_the_replay():
    graph = of.graph(lambda x: x[2], ROWS)
    assert graph(of.ones((3, 3))).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="select: requires"):
        graph(of.ones((2, 3)))


def test_infer_runs_the_shape_rules():
    spec = of.Spec((1, 32, None), of.float32)
    assert repr(of.infer(of.isnan, spec)) == "Spec((1, 32, None), bool)"
    assert of.infer(of.pad, spec, [(1, 1)] * 3, mode="edge") == of.Spec((3, 34, None), of.float32)
    assert of.infer(of.add, spec, of.ones(5)) == of.Spec((1, 32, 5), of.float64)
    assert of.infer(of.stack, [spec, spec], axis=-1).shape == (1, 32, None, 2)
    assert of.infer(of.grad(lambda x: of.sum(x * x)), spec) == spec
    assert of.infer(of.nonzero, of.Spec((2, 2), of.bool)) == (of.Spec((None,), of.int64),) * 2
    with pytest.raises(ValueError, match=r"add: shapes \(1, 32, None\) and \(5, 1\)"):
        of.infer(of.add, spec, of.Spec((5, 1), of.float32))
    with pytest.raises(ValueError, match="negative size"):
        of.Spec((-1,), of.float32)


def test_a_method_can_be_a_graph():
    class Scaler:
        def __init__(self, scale):
            self.scale = of.asarray(scale)

        @of.graph
        def apply(self, x):
            return x * self.scale

    assert [Scaler(scale).apply(of.asarray(2)).item() for scale in (1, 5)] == [2, 10]


def test_many_threads_replay_one_graph():
    graph = of.graph(of.grad(lambda x: of.sum((x + 1) * x)), of.Spec((None,), of.float64))

    def work(n):
        return all(of.all(graph(of.full(20000 + n % 2, float(n))) == 2 * n + 1) for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(16)))


STEPS = [
    lambda a, b: a * 0.5 + b,
    lambda a, b: of.tanh(a) * b,
    lambda a, b: a.T,
    lambda a, b: a[::-1],
    lambda a, b: of.reshape(of.reshape(a, (-1,)), a.shape),
    lambda a, b: of.broadcast_to(of.mean(a, axis=0), a.shape),
    lambda a, b: of.pad(a, [(1, 0), (0, 0)], "reflect")[:-1],
    lambda a, b: of.stack(of.unstack(a, axis=1)[::-1]),
    lambda a, b: of.ones_like(a) * of.sum(b, axis=1) / 40,
    lambda a, b: of.grad(lambda t: of.sum(of.sin(of.stack([t, b]))))(a),
]


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_have_the_bits_of_eager_calls(seed, device):
    def program(*given):
        chance, values = random.Random(seed), list(given)
        writable = list(given)
        for _ in range(30):
            a, b = chance.choice(values), chance.choice(values)
            if chance.random() < 0.15:
                chance.choice(writable)[::2] = a[1::2]
            values.append(chance.choice(STEPS)(a, b))
            if chance.random() < 0.3:
                writable.append(values[-1] + 1)
                values.append(writable[-1].T)
        return [*chance.sample(values, 4), *given]

    def run(function):
        random_values = np.random.default_rng(seed).normal(size=(2, 40, 40)).astype(np.float32)
        results = function(*(of.asarray(array, device=device) for array in random_values))
        return [(y.strides, np.asarray(y.to_device("cpu")).tobytes()) for y in results]

    graph = of.graph(program)
    assert run(program) == run(graph) == run(graph) == run(graph)


def test_a_replay_checks_the_conditions_of_a_composed_op():
    spec = of.Spec((None,), of.float64)
    loss = of.graph(of.grad(of.binary_cross_entropy_with_logits), spec, spec)
    assert loss(of.zeros(2), of.ones(2)).tolist() == [-0.25, -0.25]
    with pytest.raises(ValueError, match=r"with_logits: requires x\.shape == target\.shape"):
        loss(of.zeros(2), of.ones(1))


def test_a_trace_that_is_in_constant_use_is_kept():
    """As in C++: tests/runtime/graph_test.cc has the same test."""
    traced = []
    graph = of.graph(lambda x: traced.append(x.shape[0]) or -x)
    for size in range(2, 600):
        graph(of.ones(1))
        graph(of.ones(size))
    graph(of.ones(2))
    assert (traced.count(1), traced.count(2)) == (1, 2)
