"""What must hold for every op of the built-in catalogue and of the language's."""

import functools

import numpy as np
import opforge as of
from trials import (
    CATALOGUE,
    DIFFERENTIABLE,
    OPS,
    bits,
    calls_of,
    column_major,
    each,
    finite_trial,
    leaves,
    make_trial,
    spread,
    trials,
    vjp_of,
    widest_float,
)

from codegen.cases.gradients import gradient_is_slope


def specs_of(inputs, *, hidden):
    def spec(x):
        return of.Spec([None if hidden(axis) else n for axis, n in enumerate(x.shape)], x.dtype)

    return [[spec(x) for x in listed] for listed in inputs]


def with_gradients(op, function):
    def both(*inputs):
        outputs, pull = vjp_of(op, function, inputs)
        return outputs, pull([of.sin(y) if y.dtype.kind == "float" else None for y in outputs])

    return both


def fits_or_says_so(action):
    """The length of a list cannot be unknown."""
    try:
        return action()
    except ValueError as error:
        assert "depends on an unknown dimension" in str(error)
        return None


@each(OPS)
def test_a_graph_has_the_bits_of_eager_calls(op, library, device, pytestconfig):
    # On a GPU, most dtypes need kernels of their own, and compiling them takes nearly all the time.
    is_quick = device == "cuda" and pytestconfig.getoption("--quick")
    for turn, trial in enumerate(trials(op, library, device, is_quick=is_quick)):
        function = with_gradients(op, trial.function) if op.gradients else trial.function

        def fresh(trial=trial, turn=turn):
            return column_major(trial.inputs(device)) if turn % 2 else trial.inputs(device)

        eager_inputs = fresh()
        expected = bits([function(*eager_inputs), eager_inputs])
        graphs = [of.graph(function), of.graph(function, *specs_of(fresh(), hidden=lambda _: True))]
        # The first call of a graph makes its plan, and the second runs that.
        for graph in (graphs[0], graphs[0], graphs[1], graphs[1]):
            inputs = fresh()
            outputs = fits_or_says_so(functools.partial(graph, *inputs))
            assert outputs is not None or graph is graphs[1]
            assert outputs is None or bits([outputs, inputs]) == expected


@each(OPS)
def test_infer_agrees_with_the_result(op, library):
    for trial in trials(op, library):
        inputs = trial.inputs()
        real = [of.Spec(y.shape, y.dtype) for y in trial.function(*inputs)]
        assert of.infer(trial.function, *specs_of(inputs, hidden=lambda _: False)) == real
        specs = specs_of(inputs, hidden=lambda axis: axis == 0)
        inferred = fits_or_says_so(functools.partial(of.infer, trial.function, *specs))
        for got, wanted in zip(inferred or real, real, strict=True):
            assert got.dtype is wanted.dtype
            assert all(a in (b, None) for a, b in zip(got.shape, wanted.shape, strict=True))


def weighted(tensors):
    """A sum in which each element has a weight of its own."""
    floats = [x for x in leaves(tensors) if x.dtype.kind == "float"]
    weights = [np.cos(np.arange(x.size) + i).reshape(x.shape) for i, x in enumerate(floats)]
    return sum((of.sum(x * w) for x, w in zip(floats, weights, strict=True)), of.asarray(0.0))


def slope_of(op, trial):
    """A function of the inputs that holds all of the op's first derivatives."""
    varied = [i for i, arg in enumerate(op.inputs) if arg in op.gradients]

    def slope(*inputs):
        # Through sin, so that the gradient that arrives at the op varies too.
        def value(*given):
            return weighted(
                [of.sin(y / 8) for y in trial.function(*given) if y.dtype.kind == "float"]
            )

        return weighted(of.grad(value, varied)(*inputs))

    return slope, varied


@each(DIFFERENTIABLE)
def test_a_second_derivative_agrees_with_finite_differences(op, library):
    small = [call for call in calls_of(op) if 0 < call.size <= 40]
    found = [finite_trial(op, library, call) for call in spread(small, 8)]
    assert any(found)
    # The error of a central difference is least at the cube root of the precision.
    step, tolerance = (1e-6, 1e-5) if widest_float(op).name == "float64" else (4e-3, 2e-2)
    is_slope = gradient_is_slope(op, CATALOGUE)
    for trial in filter(None, found):
        slope, varied = slope_of(op, trial)
        second = of.grad(slope, varied)(*trial.inputs())
        traced = of.graph(of.grad(slope, varied))
        assert bits(traced(*trial.inputs())) == bits(traced(*trial.inputs())) == bits(second)
        for position, gradients in zip(varied, second, strict=True):
            for item, gradient in enumerate(gradients if is_slope else ()):
                expected = differences(slope, trial, position, item, step)
                scale = tolerance * max(np.abs(expected).max(initial=0), 1e-2)
                np.testing.assert_allclose(np.asarray(gradient), expected, rtol=0, atol=scale)


def differences(slope, trial, position, item, step):
    array = trial.arrays[position][item]
    result = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        centre, ends = array[index].copy(), []
        for sign in (1, -1):
            array[index] = centre + sign * step
            ends.append(float(slope(*trial.inputs())))
        array[index] = centre
        result[index] = (ends[0] - ends[1]) / (2 * step)
    return result


@each(DIFFERENTIABLE)
def test_a_second_derivative_traces_with_unknown_dimensions(op, library):
    call = [call for call in calls_of(op) if call.size <= 200][-1]
    trial = make_trial(op, library, call, widest_float(op))
    varied = [i for i, arg in enumerate(op.inputs) if arg in op.gradients]

    def energy(function):
        def total(*inputs):
            floats = [y for y in leaves(function(*inputs)) if y.dtype.kind == "float"]
            return sum(of.sum(y * y) for y in floats)

        return of.grad(total, varied)

    second, inputs = energy(energy(trial.function)), trial.inputs()
    # A list's length must be known, and it may be any one size.
    hide = not any(arg.is_list for arg in op.outputs)
    graph = of.graph(second, *specs_of(inputs, hidden=lambda _: hide))
    assert bits(graph(*inputs)) == bits(graph(*inputs)) == bits(second(*inputs))
