"""vmap, forward mode and torch.func, for every op of the built-in and the example catalogues."""

import random

import opforge as of
import opforge.torch
import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
from torch.utils._python_dispatch import TorchDispatchMode
from torch_trials import EXAMPLE_OPS, modules_of, torch_calls
from trials import OPS, each, home_of

from codegen.cases.gradients import gradient_is_slope

pytestmark = [
    pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated"),
    pytest.mark.filterwarnings("error:.*performance drop.*"),
]
EVERY_OP = [op for op in OPS + EXAMPLE_OPS if op.inputs]
DIFFERENTIABLE = [op for op in EVERY_OP if op.gradients]
SAMPLES = 3


@pytest.fixture(scope="module")
def ops():
    return opforge.torch.register(of)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same(got, expected):
    widened = ([x.float() if x.itemsize == 1 else x for x in own] for own in (got, expected))
    torch.testing.assert_close(*widened, equal_nan=True)


def samples_of(x):
    """Each lies in the op's domain if x does."""
    if x.dtype not in (torch.float32, torch.float64):
        return [
            x.flip(0) if x.ndim == 2 and k == 1 and x.itemsize > 1 else x for k in range(SAMPLES)
        ]
    return [x * (1 - k / 64) for k in range(SAMPLES)]


def batches(call, generator):
    """All tensors batched, and then some. Each has its samples, and its axis or None."""
    for share in (1, 0.5, 0):
        count = len(call.tensors)
        chosen = {generator.randrange(count), *call.written}
        chosen |= {i for i in range(count) if generator.random() < share}
        axes = [
            generator.randint(0, x.ndim) if i in chosen else None
            for i, x in enumerate(call.tensors)
        ]
        yield (
            [samples_of(x) if i in chosen else [x] * SAMPLES for i, x in enumerate(call.tensors)],
            axes,
        )


def assert_vmap_is_the_loop(function, call):
    for samples, axes in batches(call, random.Random(call.op.name)):
        expected = zip(*map(function, *samples), strict=True)
        given = [
            own[0] if axis is None else torch.stack(own, axis)
            for own, axis in zip(samples, axes, strict=True)
        ]
        assert_same(vmap(function, tuple(axes))(*given), list(map(torch.stack, expected)))


@each(EVERY_OP)
def test_vmap_gives_what_a_loop_does(op):
    calls = [call for call in torch_calls(op, 5) if call.tensors]
    assert calls or not all(map(opforge.torch._tensors.torch_dtype, op_dtypes(op)))
    for call in calls:
        assert_vmap_is_the_loop(call, call)


def op_dtypes(op):
    fixed = filter(None, (variable.fixed for variable in op.types))
    return [modules_of(op)[0][dtype.name] for dtype in fixed]


def energy(function):
    """The gradient that arrives at the op varies too."""
    return lambda *xs: sum(torch.sin(y.double() / 4).sum() for y in function(*xs))


@each(DIFFERENTIABLE)
def test_each_samples_gradient_is_that_of_a_loop(op):
    calls = [call for call in torch_calls(op, 3) if call.varied]
    assert calls
    for call in calls:

        def gradients(*tensors, call=call):
            function, varied = call.of_varied(tensors)
            return list(grad(energy(function), tuple(range(len(varied))))(*varied))

        assert_vmap_is_the_loop(gradients, call)


def central_differences(function, xs, directions):
    step = 1e-6 if all(x.dtype == torch.float64 for x in xs) else 4e-3
    ends = [
        function(*(x + sign * step * d for x, d in zip(xs, directions, strict=True)))
        for sign in (1, -1)
    ]
    return [(high - low) / (2 * step) for high, low in zip(*ends, strict=True)]


def assert_near(got, expected, xs):
    tolerance = 1e-5 if all(x.dtype == torch.float64 for x in xs) else 2e-2
    for own, wanted in zip(got, expected, strict=True):
        scale = max(wanted.abs().max().item() if wanted.numel() else 0, 1e-2)
        torch.testing.assert_close(own, wanted, rtol=0, atol=tolerance * scale)


def dot(xs, ys):
    return sum((x.double() * y).sum() for x, y in zip(xs, ys, strict=True))


@each(DIFFERENTIABLE)
def test_forward_mode_and_its_mixtures_with_reverse_mode(op):
    calls = [call for call in torch_calls(op, 2, largest=60) if call.varied]
    assert calls
    for call in calls:
        function, xs = call.of_varied(call.tensors)
        ts, every = tuple(map(torch.randn_like, xs)), tuple(range(len(xs)))
        ys, changes = jvp(function, xs, ts)
        us = list(map(torch.randn_like, ys))
        assert_near([dot(changes, us)], [dot(vjp(function, *xs)[1](us), ts)], xs)
        with forward_ad.dual_level():
            duals = function(*map(forward_ad.make_dual, xs, ts))
            assert_same([forward_ad.unpack_dual(y).tangent for y in duals], changes)
        slope = grad(energy(function), every)
        forward_over_reverse = jvp(slope, xs, ts)[1]
        reverse_over_forward = grad(
            lambda *own, f=function, ts=ts: jvp(energy(f), own, ts)[1], every
        )(*xs)
        assert_near(
            reverse_over_forward,
            grad(lambda *own, s=slope, ts=ts: dot(s(*own), ts), every)(*xs),
            xs,
        )
        if gradient_is_slope(op, home_of(op)):
            assert_near(changes, central_differences(function, xs, ts), xs)
            assert_near(forward_over_reverse, central_differences(slope, xs, ts), xs)


def network(library):
    def run(x):
        hidden = library.layer_norm(library.linear(x, x * x), None, None)
        return (library.softmax(torch.sin(hidden), -1) * library.cumsum(x, 1)[:, :2]).sum()

    return run


class InPyTorch:
    linear, softmax, cumsum = torch.nn.functional.linear, torch.softmax, torch.cumsum

    @staticmethod
    def layer_norm(x, *_):
        centred = x - x.mean(-1, keepdim=True)
        return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)


@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize("inner", [jacfwd, jacrev, grad, hessian])
def test_transforms_nest_in_any_order(ops, outer, inner):
    x = torch.randn(2, 2, 3, dtype=torch.float64) / 4
    got, expected = (vmap(outer(inner(network(own))))(x) for own in (ops, InPyTorch))
    torch.testing.assert_close(got, expected)


def test_a_written_gradient_is_transposed_and_need_not_be_symmetric(tmp_path):
    (tmp_path / "skewed.yaml").write_text("""
version: 1
ops:
  skew: {inputs: {a: T, b: T}, outputs: {y: T}, types: {T: [float64]}, shape: a.shape,
         kernel: y = a + b, grad: {a: grad.y * b * 3, b: grad.y}}
""")
    skew, x = (
        opforge.torch.register(tmp_path / "skewed.yaml").skew,
        torch.tensor([2.0, 5.0]).double(),
    )
    assert jacfwd(lambda x: skew(*x))(x).tolist() == [15, 1]
    assert hessian(lambda x: skew(*x))(x).tolist() == [[0, 3], [0, 0]]


class OwnCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        self.names += [op.__name__.removesuffix(".default")] * (op.namespace != "aten")
        return op(*arguments, **keywords or {})


def rows_and(*shapes):
    return [torch.randn(5, 3, 8), *map(torch.randn, shapes)]


@pytest.mark.parametrize(
    ("name", "arguments", "attrs", "passes"),
    [
        ("multiply", lambda: rows_and(8), {}, 1),
        ("rms_norm", lambda: rows_and(8), {}, 1),
        ("layer_norm", lambda: rows_and(8, 8), {}, 1),
        ("linear", lambda: rows_and((4, 8)), {}, 5),
        ("conv1d", lambda: rows_and((4, 3, 2)), {"padding": "same"}, 5),
    ],
)
def test_a_batch_and_each_samples_gradient_of_a_weight_are_one_call(
    ops, name, arguments, attrs, passes, monkeypatch
):
    x, *weights = arguments()
    runs, call_into = [], of._core.call_into
    monkeypatch.setattr(of._core, "call_into", lambda *given: runs.append(call_into(*given)))

    def loss(weights, sample):
        return getattr(ops, name)(sample, *weights, **attrs).square().sum()

    with OwnCalls() as calls:
        vmap(grad(loss), (None, 0))(weights, x)
    assert [own.removesuffix("__per_sample") for own in calls.names] == [name, f"{name}_backward"]
    assert max(len(runs), 1) == passes


def test_vmap_within_vmap_with_a_gradient_around_both(ops):
    x, w = torch.randn(2, 3, 4, 8, dtype=torch.float64), torch.randn(3, 8, dtype=torch.float64)

    def total(norm):
        return lambda x, w: vmap(vmap(norm), (0, None))(x, w).sin().sum()

    theirs = total(lambda x, w: torch.nn.functional.rms_norm(x, [8], w, 1e-3))
    ours = total(lambda x, w: ops.rms_norm(x, w, eps=1e-3))
    torch.testing.assert_close(grad(ours, (0, 1))(x, w), grad(theirs, (0, 1))(x, w))
    torch.testing.assert_close(hessian(ours, 1)(x, w), hessian(theirs, 1)(x, w))


def test_vmap_of_an_empty_batch(ops):
    assert vmap(ops.rms_norm)(torch.ones(0, 3, 4), torch.ones(0, 4)).shape == (0, 3, 4)
    assert vmap(ops.exp)(torch.ones(0, 3)).shape == (0, 3)


def test_vmap_refuses_to_update_what_all_samples_share(ops):
    x, mean, variance = torch.randn(3, 4, 2), torch.zeros(2), torch.ones(2)
    torch.testing.assert_close(vmap(lambda x: ops.batch_norm(x, mean, variance, eps=0.0))(x), x)
    with pytest.raises(ValueError, match=r"batch_norm: .*read-only"):
        vmap(lambda x: ops.batch_norm(x, mean, variance, training=True))(x)
    with pytest.raises(ValueError, match="assign: under vmap, an input that it updates"):
        vmap(ops.assign, (None, 0))(mean, x[0])
    assert mean.tolist() == [0, 0]


def test_torch_compile_takes_each_samples_gradient(ops):
    x, w = rows_and(8)
    each_gradient = vmap(grad(lambda w, x: ops.rms_norm(x, w).sin().sum()), (None, 0))
    compiled = torch.compile(each_gradient, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(w, x), each_gradient(w, x))
