"""Convolutions, pooling and attention at the sizes of real models, beside PyTorch eager."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import opforge as of
import torch
from torch.nn import functional

from .peers.sides import Side
from .table import Row, main


class Layer(NamedTuple):
    name: str
    op: str
    shapes: Sequence[Sequence[int]]
    attrs: dict[str, Any]


def _layer(name: str, op: str, *shapes: Sequence[int], **attrs: Any) -> Layer:
    return Layer(name, op, shapes, attrs)


_ATTENTION = "scaled_dot_product_attention"

LAYERS = [
    _layer("dense 3x3", "conv2d", (8, 64, 56, 56), (64, 64, 3, 3), padding=1),
    _layer("dense 3x3, deep", "conv2d", (8, 512, 7, 7), (512, 512, 3, 3), padding=1),
    _layer(
        "dense 3x3, stride 2", "conv2d", (8, 128, 28, 28), (256, 128, 3, 3), stride=2, padding=1
    ),
    _layer("dense 1x1", "conv2d", (8, 256, 28, 28), (128, 256, 1, 1), (128,)),
    _layer("stem", "conv2d", (8, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3),
    _layer("depthwise", "conv2d", (8, 144, 56, 56), (144, 1, 3, 3), padding=1, groups=144),
    _layer(
        "depthwise, stride 2",
        "conv2d",
        (8, 192, 28, 28),
        (192, 1, 5, 5),
        stride=2,
        padding=2,
        groups=192,
    ),
    _layer("dense 1-D", "conv1d", (8, 128, 1024), (128, 128, 5), (128,), padding=2),
    _layer("dense 3-D", "conv3d", (2, 16, 16, 32, 32), (32, 16, 3, 3, 3), padding=1),
    _layer(
        "transposed", "conv_transpose2d", (8, 128, 16, 16), (128, 64, 4, 4), stride=2, padding=1
    ),
    _layer("max pooling", "max_pool2d", (8, 64, 112, 112), kernel_size=3, stride=2, padding=1),
    _layer("average pooling", "avg_pool2d", (8, 128, 56, 56), kernel_size=2),
    _layer("global pooling", "adaptive_avg_pool2d", (32, 512, 7, 7), output_size=1),
    _layer("attention", _ATTENTION, *[(4, 12, 197, 64)] * 3),
    _layer("causal attention", _ATTENTION, *[(1, 8, 1024, 64)] * 3, is_causal=True),
    _layer(
        "attention of one query", _ATTENTION, (8, 9, 1, 64), *[(8, 3, 512, 64)] * 2, enable_gqa=True
    ),
]


def _sides(layer: Layer, layout: torch.memory_format, *, backward: bool) -> list[Side]:
    torch.manual_seed(0)
    inputs = [torch.randn(shape) for shape in layer.shapes]
    inputs = [x.contiguous(memory_format=layout) if x.ndim == 4 else x for x in inputs]
    own = [of.from_dlpack(x) for x in inputs]
    ours, theirs = (
        functools.partial(getattr(home, layer.op), **layer.attrs) for home in (of, functional)
    )
    if not backward:
        return [
            Side("opforge", "f(*xs)", {"f": ours, "xs": own}),
            Side("torch", "f(*xs)", {"f": theirs, "xs": inputs}),
        ]
    y = theirs(*(x.requires_grad_() for x in inputs))
    arriving = torch.randn_like(y)
    names = {"grad": torch.autograd.grad, "y": y, "xs": inputs, "g": arriving}
    return [
        Side("opforge", "pull(g)", {"pull": of.vjp(ours, *own)[1], "g": of.from_dlpack(arriving)}),
        Side("torch", "grad(y, xs, g, retain_graph=True)", names),
    ]


def rows() -> Iterator[Row]:
    for layer in LAYERS:
        layouts = {"": torch.contiguous_format}
        if layer.op.endswith("2d"):
            layouts[", channels last"] = torch.channels_last
        for note, layout in layouts.items():
            for backward in (False, True):
                name = layer.name + note + ", backward" * backward
                yield Row(name, functools.partial(_sides, layer, layout, backward=backward))


if __name__ == "__main__":
    main("layers", rows())
