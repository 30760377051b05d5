"""Ordinary calls that are easy to make slow, beside the faster of NumPy and PyTorch eager."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import opforge as of
import torch

from .peers.sides import Side
from .table import Row, main

Inputs = dict[str, torch.Tensor]
HALVES = (torch.bfloat16, torch.float16)


def _put(x: Any, rows: Any, values: Any) -> Any:
    x[rows] = values
    return x


def _row(
    name: str,
    inputs: Callable[[], Inputs],
    ours: str,
    theirs: str | None = None,
    numpy: str | None = None,
) -> Row:
    """PyTorch's statement is ours, unless it is given. Without one, NumPy is left out."""

    def sides() -> list[Side]:
        torch.manual_seed(0)
        tensors = inputs()
        common = {"of": of, "np": np, "torch": torch, "F": torch.nn.functional, "put": _put}

        def side(library: str, statement: str, convert: Callable[[torch.Tensor], Any]) -> Side:
            own = {key: convert(x.clone()) for key, x in tensors.items()}
            return Side(library, statement, common | own)

        found = [side("opforge", ours, of.from_dlpack), side("torch", theirs or ours, lambda x: x)]
        return [*found, side("numpy", numpy, torch.Tensor.numpy)] if numpy else found

    return Row(name, sides)


def _random(
    dtype: torch.dtype = torch.float32, /, **shapes: tuple[int, ...]
) -> Callable[[], Inputs]:
    return lambda: {name: torch.randn(shape).to(dtype) for name, shape in shapes.items()}


def _with(inputs: Callable[[], Inputs], **more: torch.Tensor) -> Callable[[], Inputs]:
    return lambda: inputs() | more


def _indexing() -> Iterator[Row]:
    rows, columns = torch.tensor([5, 8000, 77, 4000]), torch.tensor([1, 500, 3, 575])
    cache = _with(_random(x=(9000, 576), v=(4, 576)), i=rows, j=columns)
    yield _row("`cache[rows] = values`", cache, "put(x, i, v)", numpy="put(x, i, v)")
    yield _row("`a[i, j]`", cache, "x[i, j]", numpy="x[i, j]")
    yield _row("`a.T[j, i]`", cache, "x.T[j, i]", numpy="x.T[j, i]")
    tiny = _with(_random(x=(4, 8)), i=torch.tensor([3, 0, 0, 1]))
    yield _row(
        "tiny `take`",
        tiny,
        "of.take(x, i, axis=0)",
        "x.index_select(0, i)",
        "np.take(x, i, axis=0)",
    )
    words = torch.arange(8192) * 77 % 8192
    table = _with(_random(w=(8192, 128), y=(8192, 128)), i=words)
    yield _row(
        "`embedding`, `out=`",
        table,
        "of.embedding(i, w, out=y)",
        "torch.index_select(w, 0, i, out=y)",
        "w.take(i, 0, y, 'clip')",
    )
    hot = _with(_random(torch.int64, y=(1024, 1024)), i=words[:1024] % 1024)
    yield _row(
        "`one_hot`, `out=`",
        hot,
        "of.one_hot(i, 1024, out=y)",
        "y.zero_().scatter_(-1, i[:, None], 1)",
    )


def _products() -> Iterator[Row]:
    batch = _random(x=(256, 4, 512), w=(512, 512), g=(256, 4, 512))
    yield _row("3-D times a weight", batch, "x @ w", numpy="x @ w")
    yield _row(
        "3-D times a weight, with gradients",
        batch,
        "of.vjp(of.matmul, x, w)[1](g)",
        "torch.autograd.grad(x.requires_grad_() @ w.requires_grad_(), (x, w), g)",
    )
    for dtype in HALVES:
        for size in (1024, 4096):
            vector = _random(dtype, x=(size,), w=(size, size))
            name = f"{size} {str(dtype).removeprefix('torch.')}"
            yield _row(f"`x @ w`, {name}", vector, "x @ w")
            yield _row(f"`linear`, {name}", vector, "of.linear(x, w)", "F.linear(x, w)")


def _sorts() -> Iterator[Row]:
    for shape in ((1024, 1024), (32768, 32), (200, 5000)):
        yield _row(
            f"`sort`, {shape}", _random(x=shape), "of.sort(x)", "x.sort().values", "np.sort(x)"
        )
    numbers = _with(dict, x=torch.arange(2**20).mul(2654435761).int().view(1024, -1))
    yield _row("`sort`, int32", numbers, "of.sort(x)", "x.sort().values", "np.sort(x)")
    yield _row("`argsort`", numbers, "of.argsort(x)", "x.argsort(stable=True)", "np.argsort(x)")


def _moves() -> Iterator[Row]:
    def last() -> Inputs:
        return {name: torch.randn(8, 56, 56, 64).permute(0, 3, 1, 2) for name in "xy"}

    border = "[(0, 0), (0, 0), (1, 1), (1, 1)]"
    yield _row(
        "`pad`, channels last",
        last,
        f"of.pad(x, {border})",
        "F.pad(x, (1, 1, 1, 1))",
        f"np.pad(x, {border})",
    )
    yield _row(
        "`concat`, channels last",
        last,
        "of.concat([x, y], axis=1)",
        "torch.cat([x, y], 1)",
        "np.concatenate([x, y], 1)",
    )
    for shape in ((512, 1024), (8, 4, 256, 64)):
        yield _row(
            f"`repeat`, {shape}",
            _random(x=shape),
            "of.repeat(x, 3, axis=0)",
            "x.repeat_interleave(3, 0)",
            "x.repeat(3, 0)",
        )


def _maps() -> Iterator[Row]:
    shape = (1024, 1024)
    for power in ("2", "3", "0.5", "-1"):
        yield _row(
            f"`x ** {power}`",
            lambda: {"x": torch.rand(shape) + 0.5},
            f"x ** {power}",
            numpy=f"x ** {power}",
        )
    for dtype in (torch.float32, torch.bfloat16):
        name = str(dtype).removeprefix("torch.")
        yield _row(f"`gelu`, {name}", _random(dtype, x=shape), "of.gelu(x)", "F.gelu(x)")
    for dtype in HALVES:
        yield _row(
            f"`sum` backward, {str(dtype).removeprefix('torch.')}",
            _random(dtype, x=shape, g=shape[:1]),
            "of.vjp(lambda x: of.sum(x, axis=1), x)[1](g)",
            "torch.autograd.grad(x.requires_grad_().sum(1), x, g)[0].contiguous()",
        )


def rows() -> Iterator[Row]:
    for group in (_indexing, _products, _sorts, _moves, _maps):
        yield from group()


if __name__ == "__main__":
    main("cliffs", rows())
