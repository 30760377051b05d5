"""The layers against torch.nn.functional, on random arguments, with their gradients."""

import random

import opforge as of
import pytest
import torch
from layer_calls import CALLS, tensor
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

# Of a result's largest element. PyTorch's side is always in float64.
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.bfloat16: 2**-7}
TRIALS = {"cpu": 60, "cuda": 6}
MOST_EMULATED_ELEMENTS = 1500


def ours(x, dtype, device):
    if not isinstance(x, torch.Tensor):
        return x
    own = torch.empty_strided(
        x.shape, x.stride(), dtype=dtype if x.is_floating_point() else x.dtype
    )
    return of.asarray(of.from_dlpack(own.copy_(x)), device=device)


def assert_close(got, wanted, dtype, context):
    assert got.dtype.name == str(dtype).removeprefix("torch."), context
    assert got.shape == wanted.shape, context
    values = torch.from_dlpack(of.asarray(got, device="cpu")).double()
    size = max(wanted.detach().nan_to_num(0, 0, 0).abs().max().item(), 1)
    assert torch.allclose(values, wanted, rtol=0, atol=TOLERANCES[dtype] * size), context


def evaluate(function, arguments, places, *varied):
    """`arguments` has those by position under their numbers."""
    given = arguments | dict(zip(places, varied, strict=True))
    by_name = {key: value for key, value in given.items() if isinstance(key, str)}
    return function(*(value for key, value in given.items() if key not in by_name), **by_name)


def compare(name, arguments, draw, dtype, device):
    """Gives whether the call is valid."""
    floats = [k for k, x in arguments.items() if torch.is_tensor(x) and x.is_floating_point()]
    updated = [k for k in floats if name == "batch_norm" and k in (1, 2)]
    places = [k for k in floats if k not in updated]
    own = {key: ours(value, dtype, device) for key, value in arguments.items()}
    shown = {k: (x.shape, x.stride()) if torch.is_tensor(x) else x for k, x in arguments.items()}
    context = f"{name}({shown}) in {dtype}"
    varied = [arguments[k].detach().requires_grad_() for k in places]
    try:
        wanted = evaluate(getattr(functional, name), arguments, places, *varied)
    except (RuntimeError, ValueError):
        return False
    y, pull_back = of.vjp(
        lambda *xs: evaluate(getattr(of, name), own, places, *xs), *(own[k] for k in places)
    )
    assert_close(y, wanted, dtype, context)
    for k in updated:
        assert_close(own[k], arguments[k], dtype, f"input {k} of {context}")
    if (
        wanted.isinf().any()
    ):  # A window of padding alone, whose gradient PyTorch puts out of bounds.
        return False
    arriving = tensor(draw, *wanted.shape)
    gradients = pull_back(ours(arriving, dtype, device))
    expected = torch.autograd.grad(wanted, varied, arriving)
    for k, got, slope in zip(places, gradients, expected, strict=True):
        assert_close(got, slope, dtype, f"the gradient of {k} in {context}")
    return True


@pytest.mark.parametrize("name", CALLS)
def test_random_calls(name, device):
    draw, valid = random.Random(f"{name} on {device}"), 0
    while valid < TRIALS[device]:
        by_position, by_name = CALLS[name](draw)
        if (
            device == "cuda"
            and sum(x.numel() for x in by_position if torch.is_tensor(x)) > MOST_EMULATED_ELEMENTS
        ):
            continue
        dtype = list(TOLERANCES)[valid % len(TOLERANCES)]
        valid += compare(name, dict(enumerate(by_position)) | by_name, draw, dtype, device)


def channels_last(*shape):
    return of.moveaxis(of.ones((shape[0], *shape[2:], shape[1]), dtype=of.float32), -1, 1)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: of.conv2d(x, of.ones((6, 2, 3, 3), dtype=x.dtype), groups=2),
        lambda x: of.conv_transpose2d(x, of.ones((4, 3, 2, 2), dtype=x.dtype), stride=2),
        lambda x: of.max_pool2d(x, 2),
        lambda x: of.avg_pool2d(x, 2),
        lambda x: of.adaptive_avg_pool2d(x, 3),
        lambda x: of.interpolate(x, scale_factor=2),
        lambda x: of.interpolate(x, size=7, mode="bilinear"),
        lambda x: of.batch_norm(x, None, None, training=True),
        lambda x: of.batch_norm(x, *[of.ones(4, dtype=x.dtype)] * 2),
        lambda x: of.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]),
        lambda x: of.concat([x, x], axis=1),
    ],
)
def test_channels_stay_last(layer):
    x = channels_last(2, 4, 6, 5)
    for y in (layer(x), of.graph(layer)(x)):
        assert torch.from_dlpack(y).is_contiguous(memory_format=torch.channels_last)
    assert torch.from_dlpack(layer(of.ones(x.shape, dtype=x.dtype))).is_contiguous()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: of.max_pool2d(x, 2, return_indices=True), "max_pool2d: .*return_indices"),
        (lambda x: of.interpolate(x, 4, antialias=True), "interpolate: .*antialias"),
        (lambda x: of.interpolate(x, 4, mode="bicubic"), "interpolate: .*mode.*bicubic"),
        (lambda x: of.scaled_dot_product_attention(x, x, x, dropout_p=0.1), "dropout_p.*0.1"),
        (lambda x: of.conv2d(x, x, stride=2, padding="same"), "conv2d: .*same.*stride"),
        (lambda x: of.conv2d(x, x, padding="full"), "conv2d: .*padding.*full"),
        (lambda x: of.avg_pool2d(x, (1, 2, 3)), "avg_pool2d: .*kernel_size"),
    ],
)
def test_a_refusal_names_the_argument(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(of.ones((1, 2, 3, 3)))


def test_running_statistics_move_once_for_each_call():
    x, peer = torch.randn(4, 3, 5), torch.nn.BatchNorm1d(3, affine=False)
    running = [of.from_dlpack(x.clone()) for x in (peer.running_mean, peer.running_var)]
    step = of.grad(lambda x: of.sum(of.batch_norm(x, *running, training=True) ** 3))
    replayed = of.graph(step)
    for run in (step, replayed, replayed):
        run(of.from_dlpack(x))
        peer(x)
        torch.testing.assert_close(
            list(map(torch.from_dlpack, running)), [peer.running_mean, peer.running_var]
        )


@pytest.mark.parametrize("length", [3, 40])
def test_attention_has_second_derivatives(length):
    """They read the stored scores by rows and by columns. At 40, those come from products."""
    torch.manual_seed(0)
    inputs = [torch.randn(2, n, 8, dtype=torch.float64) for n in (length, length + 1, length + 1)]

    def curvature(library, attend, *xs):
        def first(*ys):
            return library.sum(library.sin(attend(*ys)))

        grad = of.grad if library is of else torch.func.grad

        def second(*ys):
            return sum(library.sum(library.sin(g)) for g in grad(first, (0, 1, 2))(*ys))

        return grad(second, (0, 1, 2))(*xs)

    wanted = curvature(torch, lambda q, k, v: (q @ k.mT / 8**0.5).softmax(-1) @ v, *inputs)
    got = curvature(of, of.scaled_dot_product_attention, *map(of.from_dlpack, inputs))
    torch.testing.assert_close(tuple(map(torch.from_dlpack, got)), wanted)
