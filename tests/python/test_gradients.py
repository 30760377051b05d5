"""vjp, grad and value_and_grad."""

import collections
import threading
import weakref

import numpy as np
import opforge as of
import pytest

Point = collections.namedtuple("Point", "x y")


def cube(x):
    return of.sum(x * x * x)


def test_vjp_gives_one_gradient_for_each_argument(device):
    a = of.asarray([[1, 2]], dtype=of.float16, device=device)
    b = of.asarray([[3], [4]], dtype=of.float32, device=device)
    y, pull = of.vjp(lambda a, b, n, word: a * b + n, a, b, of.asarray(1, device=device), "text")
    assert y.tolist() == [[4, 7], [5, 9]]
    for scale in (1, 2):
        of_a, of_b, of_n, of_word = pull(of.ones_like(y) * scale)
        assert (of_a.dtype, of_a.tolist()) == (of.float16, [[7 * scale] * 2])
        assert (of_b.dtype, of_b.tolist()) == (of.float32, [[3 * scale]] * 2)
        assert of_n is of_word is None


def test_gradients_have_the_form_of_the_arguments():
    model = {"layers": [Point(2.0, np.array([3.0]))], "unused": of.ones(2), "steps": 7}
    value, gradient = of.value_and_grad(lambda m: of.sum(m["layers"][0].x * m["layers"][0].y))(
        model
    )
    assert value.item() == 6
    assert (gradient["layers"][0].x.item(), gradient["layers"][0].y.tolist()) == (3, [2])
    assert (gradient["unused"].tolist(), gradient["steps"]) == ([0, 0], None)


def test_a_nested_result_takes_its_gradient_by_key():
    _, pull = of.vjp(lambda x: {"a": x * 2, "b": (x * 3, "note")}, of.asarray(1.0))
    assert pull({"b": (10.0, None), "a": 1.0})[0].item() == 32
    assert pull({"a": 1.0, "b": None})[0].item() == 2
    with pytest.raises(ValueError, match=r"must have the keys \['a', 'b'\]"):
        pull({"a": 1.0})
    with pytest.raises(
        ValueError, match=r"result 0 is float64\(\) .* its gradient is float64\(2,\)"
    ):
        pull({"a": of.ones(2), "b": None})


def test_argnums_keywords_and_aux():
    def loss(a, b, *, power):
        return a * b**power, {"b": b + 1}

    (of_b, of_a), aux = of.grad(loss, (1, 0), has_aux=True)(2.0, 3.0, power=2)
    assert (of_a.item(), of_b.item(), aux["b"].item()) == (9, 12, 4)


def test_one_tensor_as_two_arguments_and_as_a_constant():
    w = of.asarray(3.0)
    assert [g.item() for g in of.grad(lambda a, b: a * a * b * w, (0, 1))(w, w)] == [54, 27]


def test_derivatives_nest_to_any_order(device):
    function = of.sin
    for expected in (np.cos(0.5), -np.sin(0.5), -np.cos(0.5), np.sin(0.5)):
        function = of.grad(function)
        assert function(of.asarray(0.5, device=device)).item() == pytest.approx(expected, 1e-14)


def test_an_inner_gradient_does_not_confuse_the_outer_one():
    assert of.grad(lambda x: x * of.grad(lambda y: x + y)(x))(2.0).item() == 1
    assert of.grad(lambda x: x * of.grad(lambda y: x * y)(1.0))(3.0).item() == 6


def hessian(function, x):
    return [of.grad(lambda t, i=i: of.grad(function)(t)[i])(x).tolist() for i in range(len(x))]


def test_second_derivatives_at_special_points():
    assert hessian(of.prod, of.asarray([0.0, 2.0, 3.0])) == [[0, 3, 2], [3, 0, 0], [2, 0, 0]]
    assert hessian(of.prod, of.asarray([0.0, 0.0, 3.0])) == [[0, 3, 0], [3, 0, 0], [0, 0, 0]]
    assert hessian(lambda v: v[0] ** v[1], of.asarray([2.0, 0.0]))[0] == [0, 0.5]
    assert hessian(lambda v: of.sum(v**2), of.asarray([0.0, -1.0])) == [[2, 0], [0, 2]]

    def padded(v):
        return of.sum(of.exp(of.pad(v, [(1, 1)], value=-np.inf)))

    assert hessian(padded, of.zeros(2)) == [[1, 0], [0, 1]]


def test_kinks_and_constants():
    functions = [lambda x: of.maximum(x, 0), of.abs, of.stop_gradient, of.floor, of.ones_like]
    assert [of.grad(function)(0.0).item() for function in functions] == [0.5, 0, 0, 0, 0]


def test_python_control_flow_sees_values():
    def collatz(x):
        return x / 2 if x > 1 else 3 * x

    assert [of.grad(collatz)(x).item() for x in (4.0, 0.5)] == [0.5, 3]


def test_gradients_pass_through_copies_lists_and_iteration(device):
    def function(x):
        first, second = of.asarray(x, device=device, copy=True)
        return of.sum(of.asarray([first * 2, second * second], dtype=of.float32))

    assert of.grad(function)(of.asarray([5.0, 4.0])).tolist() == [2, 8]


@pytest.mark.parametrize(
    ("function", "argument", "error", "message"),
    [
        (of.exp, np.ones(2), ValueError, r"must give one element, not float64\(2,\)"),
        (of.sum, np.ones(2, int), TypeError, "only floats have gradients"),
        (of.any, np.ones(2), TypeError, r"must give a float, not bool\(\)"),
        (lambda x: (x, x), 1.0, TypeError, "has_aux"),
        (lambda x: of.asarray(np.asarray(x)), 1.0, ValueError, "its gradient would be lost"),
    ],
)
def test_what_has_no_gradient_is_refused(function, argument, error, message):
    with pytest.raises(error, match=message):
        of.grad(function)(argument)
    assert of.grad(cube)(2.0).item() == 12


@pytest.mark.parametrize(("op", "is_saved"), [(of.add, False), (of.multiply, True)])
def test_only_what_the_backward_kernel_reads_is_saved(op, is_saved):
    watched = []

    def function(x):
        memory = np.full(3, 2.0)
        watched.append(weakref.ref(memory))
        return op(x, memory)

    _, pull = of.vjp(function, of.ones(3))
    assert (watched[0]() is not None) == is_saved
    del pull
    assert watched[0]() is None


def test_a_saved_tensor_cannot_be_written_before_the_gradient_is_taken():
    x = of.asarray([1.0, 2.0])
    _, pull = of.vjp(cube, x)
    for write in (
        lambda: of.add(x, 1, out=x),
        lambda: x.__setitem__(0, 5),
        lambda: x[1:].__imul__(2),
    ):
        with pytest.raises(ValueError, match="is saved for a gradient"):
            write()
    assert pull(1.0)[0].tolist() == [3, 12]
    x += 1
    with pytest.raises(ValueError, match=r"multiply: x., .* has been written since"):
        pull(1.0)


def test_a_failed_or_dropped_gradient_lets_its_tensors_go():
    x = of.asarray([1.0, 2.0])
    of.vjp(cube, x)
    with pytest.raises(ZeroDivisionError):
        of.grad(lambda t: cube(t) + 1 / 0)(x)
    x -= of.grad(cube)(x)
    assert x.tolist() == [-2, -10]


def test_in_place_operators_work_where_nothing_else_views_the_memory():
    def function(x):
        total = of.zeros(2)
        same = total
        for _ in range(3):
            total += x
            total *= x
        return of.sum(same)

    x = of.asarray([1.0, 2.0])
    assert of.grad(function)(x).tolist() == of.graph(of.grad(function))(x).tolist() == [9, 48]


def writes_to_the_argument(x, _):
    x *= 2
    return of.sum(x)


def writes_under_a_view(x, _):
    y = x + 1
    view = y[:1]
    y *= x
    return of.sum(view)


def writes_through_a_constant(x, _):
    y = x + 1
    of.stop_gradient(y)[0] = 5
    return of.sum(y)


def writes_to_a_buffer(x, buffer):
    return of.sum(of.add(x, x, out=buffer))


def writes_to_a_saved_constant(x, buffer):
    y = of.sum(x * buffer)
    buffer[0] = 9
    return y


@pytest.mark.parametrize(
    "function",
    [
        writes_to_the_argument,
        writes_under_a_view,
        writes_through_a_constant,
        writes_to_a_buffer,
        writes_to_a_saved_constant,
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, of.graph], ids=["eager", "graph"])
def test_a_write_that_the_gradient_cannot_follow_is_an_error(function, wrap):
    x, buffer = of.ones(2), of.ones(2)
    with pytest.raises(ValueError, match=r"differentiated|gradient"):
        wrap(of.grad(function))(x, buffer)
    assert x.tolist() == buffer.tolist() == [1, 1]


def test_another_thread_cannot_use_what_is_being_differentiated():
    errors = []

    def use(x):
        try:
            x + x
        except ValueError as error:
            errors.append(str(error))

    def function(x):
        thread = threading.Thread(target=use, args=[x])
        thread.start()
        thread.join()
        return x

    of.grad(function)(1.0)
    assert errors == ["add: x1 belongs to a gradient or a trace that another thread is recording"]


def test_a_long_chain_needs_no_stack():
    def chain(x):
        for _ in range(100_000):
            x = -x
        return x

    assert of.grad(chain)(2.0).item() == 1


ROUNDED_SQUARE = """
version: 1
ops:
  rounded_square:
    doc: A third of a positive x, times x with the digits of a bfloat16.
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float64]}
    shape: x.shape
    kernel: |
      one = cast(x > 0, float16) * cast(cast(x > 0, int8), float16)
      y = x / 3 * cast(cast(x, bfloat16), T) * one
    grad: auto
"""


def test_a_kernels_narrow_cast_does_not_round_a_second_derivative(tmp_path):
    path = tmp_path / "rounded.yaml"
    path.write_text(ROUNDED_SQUARE)
    slope = of.grad(of.load(path, cuda=False).rounded_square)
    value, curvature = of.value_and_grad(slope)(of.asarray(1.001))
    assert value.item() == pytest.approx(2.001 / 3, rel=1e-15)
    assert curvature.item() == pytest.approx(2 / 3, rel=1e-15)
    assert of.value_and_grad(slope)(of.asarray(float("inf")))[0].item() == float("inf")


def test_forward_mode_follows_trees_and_holds_the_rest_constant():
    def function(model, x, power):
        return {"y": model["scale"] * x**power, "sign": x > 0}

    model, x = {"scale": of.asarray(3.0)}, of.asarray([-1.0, 2.0])
    # The power's own slope is NaN at a negative x, so it must not count as zero times that.
    result, change = of.jvp(function, (model, x, 2.0), ({"scale": 1.0}, [1, 0], None))
    assert result["y"].tolist() == [3, 12]
    assert (change["y"].tolist(), change["sign"]) == ([1 - 6, 4], None)


def test_forward_mode_nests_with_itself_with_gradients_and_with_graphs():
    def slope(function):
        return lambda x: of.jvp(function, (x,), (of.ones_like(x),))[1]

    def cube(x):
        return x * x * x

    x = of.asarray(2.0)
    orders = [slope(slope(cube)), slope(of.grad(cube)), of.grad(slope(cube))]
    assert [float(f(x)) for f in (*orders, of.graph(orders[0]))] == [12] * 4


def test_a_tangent_is_zero_on_the_side_of_a_choice_that_is_not_taken():
    x = of.asarray([-1.0, 0.0])
    assert of.jvp(of.relu, (x,), (of.asarray([of.inf, of.nan]),))[1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "tangents", "error", "message"),
    [
        ((1.0,), ([1.0, 2.0],), ValueError, r"jvp: tangents\[0\] must have .* \(\), not \(2,\)"),
        ((1.0,), (1.0, 1.0), ValueError, "jvp: tangents must have 1 items, not 2"),
        ((of.asarray(1),), (1,), TypeError, r"jvp: tangents\[0\] must be None"),
        ((1,), (1,), TypeError, r"jvp: tangents\[0\] must be None"),
        (1.0, 1.0, TypeError, "jvp: the arguments must be a tuple"),
    ],
)
def test_a_tangent_must_suit_its_argument(arguments, tangents, error, message):
    with pytest.raises(error, match=message):
        of.jvp(of.sin, arguments, tangents)
