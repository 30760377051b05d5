"""
The sizes, dtypes, shapes and axes at which each family's representative ops are timed. It also has
the ops for which the catalogue's samples give no lifelike call, such as those with indices.
"""

from collections.abc import Callable, Iterator
from typing import Any

Point = tuple[str, str]  # A size and a dtype.


def _at(sizes: str, dtypes: str = "float32") -> frozenset[Point]:
    return frozenset((size, dtype) for size in sizes.split() for dtype in dtypes.split())


CACHE = _at("cache")
LARGE = _at("cache memory")
ALL_SIZES = _at("tiny cache memory")
HALVES = _at("cache", "float16 bfloat16")
FLOAT16 = _at("memory", "float16")
BFLOAT16 = _at("memory", "bfloat16")
INT32 = _at("cache", "int32")
LARGE_INT32 = _at("tiny cache memory", "int32")
BOOL = _at("cache", "bool")
INT64 = _at("cache", "int64")
EVERYWHERE = ALL_SIZES | HALVES | FLOAT16 | BFLOAT16
TRAINING = _at("cache memory", "float32 bfloat16")
POINTS = sorted(EVERYWHERE | LARGE_INT32 | BOOL | INT64)

# An op, where it is timed, and a call: inputs' shapes, attributes, and options of `Case`.
Entry = tuple[str, frozenset[Point], dict[str, Any]]
_NEAR_ONE = {"x": (0.999, 1.001)}  # A long product neither overflows nor turns subnormal.


def _call(op: str, points: frozenset[Point], /, **arguments: Any) -> Entry:
    return op, points, arguments


def _maps(r: int, c: int) -> Iterator[Entry]:
    m, odd = [r, c], [r - 1, c + 1]
    yield _call("add", EVERYWHERE | LARGE_INT32, x1=m, x2=m)
    yield _call("add", CACHE | HALVES, x1=odd, x2=odd)
    yield _call("add", ALL_SIZES | HALVES | INT32, x1=m, x2=[c])
    yield _call("add", CACHE | BFLOAT16, x1=odd, x2=odd[1:])
    yield _call("add", LARGE, x1=[r * c // 4, 3], x2=[3])
    yield _call("add", CACHE, x1=[r, 1], x2=[c])
    yield _call("add", LARGE | HALVES, x1=m, x2=m, transposed=("x2",))
    yield _call("add", CACHE, x1=m, x2=m, transposed=("x1", "x2"))
    yield _call("multiply", LARGE | HALVES, x1=m, x2=[r, 1])
    yield _call("multiply", CACHE | INT32, x1=m, x2=[])
    yield _call("relu", ALL_SIZES | HALVES | FLOAT16, x=m)
    yield _call("less", ALL_SIZES | HALVES | INT32, x1=m, x2=m)
    yield _call("where", ALL_SIZES | HALVES | INT32, condition=m, x1=m, x2=m)
    yield _call(
        "clip", CACHE | HALVES, x=m, min=[], max=[], ranges={"min": (-2, -1), "max": (1, 2)}
    )
    yield _call("isfinite", CACHE | HALVES | FLOAT16, x=m)
    yield _call("ones_like", ALL_SIZES, x=m)
    yield _call("astype", LARGE, x=m, dtype="bfloat16")
    yield _call("astype", HALVES | INT32, x=m, dtype="float32")
    yield _call("dropout_grad", CACHE | HALVES, dy=m, mask=m, types={"mask": "bool"})
    yield _call("floor_divide", INT32, x1=m, x2=m, ranges={"x1": (-999, 999), "x2": (1, 99)})
    yield _call("exp", ALL_SIZES | HALVES, x=m)
    yield _call("tanh", LARGE | HALVES, x=m)
    yield _call("gelu", ALL_SIZES | HALVES | BFLOAT16, x=m)
    yield _call("gelu", CACHE, x=m, approximate="tanh")
    yield _call("swiglu", ALL_SIZES | HALVES | BFLOAT16, gate=m, value=m)
    yield _call("relu", ALL_SIZES | HALVES, x=m, backward=True)
    yield _call("multiply", ALL_SIZES | HALVES, x1=m, x2=m, backward=True)
    yield _call("multiply", LARGE, x1=m, x2=[c], backward=True)
    yield _call("gelu", ALL_SIZES | HALVES, x=m, backward=True)
    yield _call("tanh", CACHE, x=odd, backward=True)
    yield _call("swiglu", CACHE | HALVES | BFLOAT16, gate=m, value=m, backward=True)


def _single_maps(r: int, c: int) -> Iterator[Entry]:
    m = [r, c]
    for op in ("logical_and", "logical_or", "logical_xor"):
        yield _call(op, BOOL, x1=m, x2=m)
    yield _call("logical_not", BOOL, x=m)
    yield _call("full", CACHE, shape=m, fill_value=1.5)
    yield _call("arange", INT64, start=0, stop=r * c)
    yield _call("linspace", CACHE, start=0.0, stop=1.0, num=r * c)
    yield _call("eye", CACHE, n_rows=r)
    yield _call("uniform", CACHE, seed=[], shape=m, types={"seed": "int64"})
    yield _call("normal", CACHE, seed=[], shape=m, types={"seed": "int64"})
    yield _call("dropout", CACHE, x=m, seed=[], p=0.1)
    yield _call("logistic_loss", CACHE, x=m, target=m, ranges={"target": (0, 1)})
    yield _call("quantize", CACHE, x=m, scale=[r, 1], ranges={"scale": (0.02, 0.04)})
    yield _call("dequantize", CACHE, x=m, scale=[r, 1], types={"x": "int8"})
    step = {"lr": (0.01, 0.01), "step": (3, 3), "v": (0.1, 1)}
    yield _call("sgd", CACHE, p=m, g=m, m=m, lr=[], momentum=0.9, ranges=step)
    yield _call("adamw", LARGE, p=m, g=m, m=m, v=m, lr=[], step=[], ranges=step)


def _reductions(r: int, c: int) -> Iterator[Entry]:
    m, odd, narrow, cube = [r, c], [r - 1, c + 1], [r * c // 8, 8], [r // 4, 64, c // 16]
    yield _call("sum", ALL_SIZES | HALVES | BFLOAT16 | INT32, x=m)
    yield _call("sum", ALL_SIZES | HALVES | BFLOAT16 | INT32, x=m, axis=0)
    yield _call("sum", ALL_SIZES | HALVES | FLOAT16 | LARGE_INT32, x=m, axis=1)
    for axis in (0, 1):
        yield _call("sum", CACHE, x=odd, axis=axis)
        yield _call("sum", LARGE, x=narrow, axis=axis)
        yield _call("sum", CACHE, x=m, axis=axis, transposed=("x",))
        yield _call("max", LARGE | HALVES | INT32, x=m, axis=axis)
        yield _call("argmax", LARGE | INT32, x=m, axis=axis)
        yield _call("var", LARGE, x=m, axis=axis)
        yield _call("mean", CACHE | HALVES, x=m, axis=axis)
    yield _call("sum", LARGE, x=cube, axis=1)
    yield _call("sum", CACHE, x=cube, axis=[0, 2])
    yield _call("prod", CACHE, x=m, axis=1, ranges=_NEAR_ONE)
    # With these values no library can stop early.
    yield _call("any", BOOL, x=m, ranges={"x": (0, 0)})
    yield _call("all", BOOL, x=m, ranges={"x": (1, 1)})
    yield _call("float_status", CACHE | HALVES | FLOAT16, x=m)
    yield _call("logsumexp", CACHE, x=m, axis=1)
    yield _call("mse_loss", LARGE, x=m, target=m)
    yield _call("binary_cross_entropy_with_logits", CACHE, x=m, target=m, ranges={"target": (0, 1)})
    yield _call("sum", ALL_SIZES | HALVES, x=m, axis=1, backward=True)
    yield _call("mean", CACHE, x=m, axis=0, backward=True)
    yield _call("max", CACHE, x=m, axis=1, backward=True)
    yield _call("var", CACHE, x=m, axis=1, backward=True)


def _norms_and_losses(r: int, c: int) -> Iterator[Entry]:
    """The row ops that people write kernels for."""
    m, more = [r, c], ALL_SIZES | HALVES
    grouped = {"x": [r // 64, 64, c], "weight": [64], "bias": [64], "num_groups": 8}
    for pass_ in ({}, {"backward": True}):
        yield _call("softmax", TRAINING | more, x=m, **pass_)
        yield _call("log_softmax", TRAINING, x=m, **pass_)
        yield _call("layer_norm", TRAINING | more, x=m, weight=[c], bias=[c], **pass_)
        yield _call("rms_norm", TRAINING | more, x=m, weight=[c], **pass_)
        yield _call("group_norm", TRAINING, **grouped, **pass_)
        yield _call(
            "cross_entropy", TRAINING, x=m, target=[r], ranges={"target": (0, c - 1)}, **pass_
        )


def _rows(r: int, c: int) -> Iterator[Entry]:
    m, odd, narrow = [r, c], [r - 1, c + 1], [r * c // 32, 32]
    yield _call("softmax", LARGE, x=m, axis=0)
    yield _call("softmax", CACHE, x=odd)
    yield _call("softmax", CACHE, x=narrow)
    yield _call("softmax", CACHE, x=m, transposed=("x",))
    yield _call("layer_norm", CACHE, x=odd, weight=odd[1:], bias=odd[1:])
    yield _call("layer_norm", CACHE, x=narrow, weight=[32], bias=[32])
    yield _call("rms_norm", FLOAT16, x=m, weight=[c])
    yield _call("rope", CACHE, x=[8, r, 128], cos=[r, 128], sin=[r, 128])
    yield _call("unscale", CACHE, g=m, scale=[], ranges={"scale": (1024, 1024)})


def _scans(r: int, c: int) -> Iterator[Entry]:
    m = [r, c]
    yield _call("cumsum", ALL_SIZES | HALVES | BFLOAT16 | INT32, x=m)
    yield _call("cumsum", LARGE | INT32, x=m, axis=0)
    yield _call("cumsum", LARGE, x=[r * c])
    yield _call("cumsum", CACHE, x=[r - 1, c + 1])
    yield _call("cumsum", CACHE, x=m, transposed=("x",))
    yield _call("cumprod", CACHE, x=m, ranges=_NEAR_ONE)
    yield _call("cumulative_sum", CACHE, x=m, axis=1)
    yield _call("cumulative_prod", CACHE, x=m, axis=1, ranges=_NEAR_ONE)
    yield _call("cumsum", ALL_SIZES, x=m, backward=True)


def _moves(r: int, c: int) -> Iterator[Entry]:
    m, odd, half, image = [r, c], [r - 1, c + 1], [r // 2, c], [r // 64, 64, c // 32, 32]
    yield _call("matrix_transpose", LARGE | HALVES | FLOAT16 | INT32, x=m, copied=True)
    yield _call("matrix_transpose", LARGE, x=odd, copied=True)
    yield _call("permute_dims", LARGE | HALVES, x=image, axes=[0, 2, 3, 1], copied=True)
    yield _call("permute_dims", CACHE, x=image, axes=[0, 2, 1, 3], copied=True)
    yield _call("flip", CACHE, x=m, axis=[1], copied=True)
    yield _call("slice", CACHE, x=m, axis=1, step=2, copied=True)
    yield _call("broadcast_to", CACHE, x=[c], shape=m, copied=True)
    for axis in (0, 1):
        yield _call("concat", ALL_SIZES | HALVES | INT32, xs=[half] * 2, axis=axis)
        yield _call("stack", CACHE, xs=[half] * 2, axis=axis)
        yield _call("roll", CACHE, x=m, shift=[3], axis=[axis])
        yield _call("repeat", CACHE, x=half, repeats=2, axis=axis)
    yield _call("concat", CACHE, xs=[[r // 2, c + 1], [r // 2, c - 3]], axis=1)
    yield _call("concat", CACHE, xs=[half] * 2, transposed=("xs",))
    yield _call("stack", ALL_SIZES | HALVES | FLOAT16 | LARGE_INT32, xs=[half] * 2, axis=2)
    yield _call("stack", CACHE, xs=[[r // 8, c]] * 8, axis=2)
    yield _call("tile", CACHE, x=[r // 2, c // 2], repetitions=[2, 2])
    yield _call("assign", CACHE, x=m, value=m)
    border = [[0, 0], [0, 0], [1, 1], [1, 1]]
    yield _call("pad", ALL_SIZES | INT32, x=m, paddings=border[2:])
    yield _call("pad", LARGE | HALVES | BFLOAT16, x=image, paddings=border)
    yield _call("pad", LARGE, x=image, paddings=border, mode="reflect")
    yield _call("pad", LARGE | HALVES, x=image, paddings=border, mode="reflect", backward=True)
    yield _call("slice", ALL_SIZES, x=m, axis=1, start=1, stop=-1, backward=True)


def _views(r: int, c: int) -> Iterator[Entry]:
    m = [r, c]
    yield _call("reshape", CACHE, x=m, shape=[r // 2, -1])
    yield _call("reshape_like", CACHE, x=m, like=[r // 2, 2 * c])
    yield _call("broadcast_like", CACHE, x=[c], like=m)
    yield _call("squeeze", CACHE, x=[r, 1, c], axis=1)
    yield _call("select", CACHE, x=m, axis=0, index=1)
    yield _call("moveaxis", CACHE, x=[8, r // 8, c], source=[0], destination=[2])
    yield _call("flatten", CACHE, x=m)
    yield _call("unflatten", CACHE, x=m, axis=1, sizes=[8, -1])
    yield _call("split", CACHE, x=m, split_size_or_sections=[r // 4] * 4)
    yield _call("unstack", CACHE, x=[4, r // 4, c])


def _indexing(r: int, c: int) -> Iterator[Entry]:
    m = [r, c]
    rows, columns = ({"indices": (0, n - 1), "index": (0, n - 1)} for n in m)
    yield _call(
        "take", ALL_SIZES | HALVES | BFLOAT16 | INT32, x=m, indices=[r], axis=0, ranges=rows
    )
    yield _call("take", LARGE | HALVES, x=m, indices=[c], axis=1, ranges=columns)
    yield _call("take", CACHE, x=[r - 1, c + 1], indices=[c], axis=1, ranges=columns)
    yield _call("take", CACHE, x=m, indices=[r], axis=0, ranges=rows, transposed=("x",))
    yield _call(
        "take", CACHE, x=[r * c], indices=[r * c], axis=0, ranges={"indices": (0, r * c - 1)}
    )
    yield _call("take_along_axis", ALL_SIZES | INT32, x=m, indices=m, ranges=columns)
    yield _call("take_along_axis", CACHE, x=m, indices=m, axis=0, ranges=rows)
    # With one value to a row, it does not matter which of two equal indices wins.
    yield _call("put_along_axis", CACHE, x=m, indices=m, values=[r, 1], ranges=columns)
    yield _call("scatter_add", LARGE | INT32, x=m, index=m, src=m, axis=1, ranges=columns)
    yield _call("scatter_add", CACHE, x=m, index=m, src=m, axis=0, ranges=rows)
    words = {"indices": (0, 8 * r - 1)}
    table = {"indices": [8, r], "weight": [8 * r, c // 8], "ranges": words}
    yield _call("embedding", CACHE | HALVES, **table)
    yield _call("embedding", ALL_SIZES, **table, backward=True)
    yield _call("take_along_axis", CACHE, x=m, indices=m, ranges=columns, backward=True)
    yield _call("one_hot", INT64, x=[r], num_classes=c, ranges={"x": (0, c - 1)})


def _natives(r: int, c: int) -> Iterator[Entry]:
    m, narrow = [r, c], [r * c // 64, 64]
    yield _call("matmul", _at("tiny cache") | HALVES, x1=[r // 2, c // 2], x2=[c // 2, r // 2])
    yield _call("matmul", _at("memory"), x1=narrow, x2=[64, 64])
    yield _call("matmul", CACHE, x1=[511, 513], x2=[513, 255], transposed=("x2",))
    yield _call("matmul", CACHE, x1=[r // 16, 128, 64], x2=[64, 128])
    yield _call("matmul", LARGE, x1=m, x2=[c])
    yield _call("matmul", CACHE, x1=[r // 2, c // 2], x2=[c // 2, r // 2], backward=True)
    wide = {"x": (-(10**9), 10**9)}
    yield _call("argsort", _at("tiny cache"), x=m)
    yield _call("sort", _at("tiny cache") | INT32, x=m, ranges=wide)
    yield _call("sort", CACHE, x=m, axis=0)
    yield _call("topk", CACHE, x=m, k=8)
    yield _call("searchsorted", CACHE, x1=[c], x2=[r // 4, c])
    yield _call("nonzero", BOOL, x=m)


SWEEPS: tuple[Callable[[int, int], Iterator[Entry]], ...] = (
    _maps,
    _single_maps,
    _reductions,
    _norms_and_losses,
    _rows,
    _scans,
    _moves,
    _views,
    _indexing,
    _natives,
)
