"""Random calls of the layers of torch.nn.functional. Not all of them are valid."""

import functools
import math

import torch

CHANNELS = (1, 1, 2, 3, 5, 16, 19, 40)
LENGTHS = {1: (1, 2, 5, 17, 40, 131), 2: (1, 2, 4, 7, 18, 35), 3: (1, 3, 4, 9)}


def tensor(draw, *shape):
    """Its values are exact in every dtype. A third of the layouts has the channels last."""
    generator = torch.Generator().manual_seed(draw.getrandbits(32))
    x = (torch.randn(shape, generator=generator, dtype=torch.float64) * 16).round() / 16
    layout = draw.random()
    if layout < 0.35 and x.ndim > 2:
        return x.movedim(1, -1).contiguous().movedim(-1, 1)
    return torch.stack([x, x], -1)[..., 0] if layout > 0.9 else x


def maybe(draw, value):
    return value if draw.random() < 0.6 else None


def sizes(draw, count, *choices):
    if draw.random() < 0.4:
        return draw.choice(choices)
    return tuple(draw.choice(choices) for _ in range(count))


def some(draw, **options):
    """The others keep their defaults."""
    return {name: value for name, value in options.items() if draw.random() < 0.6}


def image(draw, count, channels=None, *, needs_batch=False):
    batch = [draw.choice((1, 2, 3))] if needs_batch or draw.random() < 0.85 else []
    lengths = [draw.choice(LENGTHS[count]) for _ in range(count)]
    return tensor(draw, *batch, channels or draw.choice(CHANNELS), *lengths)


def linear(draw):
    batch = [draw.choice((1, 2, 9, 33)) for _ in range(draw.randrange(4))]
    width, height = draw.choice(CHANNELS), draw.choice((1, 7, 70))
    weight = tensor(draw, height, width) if draw.random() < 0.7 else tensor(draw, width, height).T
    return [tensor(draw, *batch, width), weight, maybe(draw, tensor(draw, height))], {}


def convolution(count, draw, *, is_transposed=False):
    groups = draw.choice((1, 1, 1, 2, 3, 18))
    ins, outs = (draw.choice(CHANNELS if groups == 1 else (1, 1, 2, 5)) for _ in range(2))
    window = [draw.choice((1, 2, 3, 3, 5)) for _ in range(count)]
    filters = (ins * groups, outs) if is_transposed else (outs * groups, ins)
    options = some(
        draw,
        stride=sizes(draw, count, 1, 1, 2, 3),
        padding=sizes(draw, count, 0, 1, 2, 7),
        dilation=sizes(draw, count, 1, 1, 2, 6),
    )
    if is_transposed:
        options |= some(draw, output_padding=sizes(draw, count, 0, 0, 1))
    elif draw.random() < 0.2:
        options["padding"] = draw.choice(("same", "valid"))
    inputs = [image(draw, count, ins * groups), tensor(draw, *filters, *window)]
    return [*inputs, maybe(draw, tensor(draw, outs * groups))], options | {"groups": groups}


def pooling(count, draw, **own):
    options = some(
        draw,
        stride=sizes(draw, count, 1, 2, 2, 3),
        padding=sizes(draw, count, 0, 0, 1),
        ceil_mode=draw.random() < 0.6,
        **own,
    )
    return [image(draw, count), sizes(draw, count, 1, 2, 3, 3, 4)], options


def max_pool(count, draw):
    return pooling(count, draw, dilation=sizes(draw, count, 1, 1, 2))


def avg_pool(count, draw):
    divisor = {"divisor_override": 3} if count > 1 and draw.random() < 0.2 else {}
    return pooling(count, draw, count_include_pad=draw.random() < 0.3, **divisor)


def adaptive_avg_pool2d(draw):
    return [image(draw, 2), sizes(draw, 2, 1, 1, 2, 7, 9)], {}


def interpolate(draw):
    mode = draw.choice(("nearest", "nearest", "linear", "bilinear", "bilinear"))
    count = {"linear": 1, "bilinear": 2}.get(mode) or draw.choice((1, 2, 3))
    options = {"size": sizes(draw, count, 1, 3, 8, 21)}
    if draw.random() < 0.6:
        options = {"scale_factor": sizes(draw, count, 2, 2.0, 0.5, 1.7, 3.0, 1.0)}
        options |= some(draw, recompute_scale_factor=draw.random() < 0.5)
    if mode != "nearest":
        options |= some(draw, align_corners=draw.random() < 0.6)
    return [image(draw, count, needs_batch=True)], options | {"mode": mode}


def batch_norm(draw):
    count = draw.randrange(4)
    x = image(draw, count, needs_batch=True) if count else tensor(draw, 9, 5)
    channels, training = x.shape[1], draw.random() < 0.6
    running = [tensor(draw, channels), tensor(draw, channels).abs() + 0.5]
    if training and draw.random() < 0.3:
        running = [None, None]
    learned = [maybe(draw, tensor(draw, channels)) for _ in range(2)]
    return [x, *running, *learned, training], some(draw, momentum=0.25, eps=0.01)


def attention(draw):
    batch, heads = draw.choice(([], [1], [2], [2, 1])), draw.choice((1, 3))
    queries, keys = (draw.choice((1, 2, 7, 33, 150)) for _ in range(2))
    width, group = draw.choice((1, 8, 20)), draw.choice((1, 1, 2))
    inputs = [
        tensor(draw, *batch, heads * group, queries, width),
        tensor(draw, *batch, heads, keys, width),
        tensor(draw, *batch, heads, keys, draw.choice((width, 5))),
    ]
    options = some(draw, scale=0.3, dropout_p=0.0) | {"enable_gqa": group > 1}
    leading = draw.choice(([queries], [1], [heads * group, queries], [*batch, 1, queries]))
    mask = tensor(draw, *leading, keys)
    masks = (mask, mask > -0.5, mask.masked_fill(mask < -1, -math.inf))
    extra = draw.choice(({}, {"is_causal": True}, {"attn_mask": draw.choice(masks)}))
    return inputs, options | extra


CALLS = {
    "linear": linear,
    "adaptive_avg_pool2d": adaptive_avg_pool2d,
    "interpolate": interpolate,
    "batch_norm": batch_norm,
    "scaled_dot_product_attention": attention,
} | {
    f"{name}{count}d": functools.partial(make, count)
    for name, make in {
        "conv": convolution,
        "conv_transpose": functools.partial(convolution, is_transposed=True),
        "max_pool": max_pool,
        "avg_pool": avg_pool,
    }.items()
    for count in (1, 2, 3)
}
