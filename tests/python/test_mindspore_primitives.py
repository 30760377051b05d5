"""Each of the MindSpore adapter's primitives against NumPy, in both modes."""

from typing import Any, NamedTuple

import numpy as np
import opforge.mindspore as ms
import pytest
from opforge import cuda_device_count
from opforge._transforms import trees
from opforge.mindspore import context
from opforge.mindspore.ops import GradOperation
from opforge.mindspore.ops import operations as P
from scipy import special
from test_mindspore import Apply, mode  # noqa: F401

random = np.random.default_rng(0)
X = random.uniform(-4, 7, (2, 3, 4))
ROW = random.uniform(0.5, 3, 4)
UNIT = random.uniform(0.1, 0.9, (2, 3))
TIES = np.array([[-2.5, -0.5, 0.5], [1.5, 2.5, 2.6]])
WHOLE = np.array([[7, -7, 6], [-6, 0, 100]], np.int8)
DIVISORS = np.array([2, -2, 4], np.int8)
FLAGS = np.array([[True, False, True], [True, False, False]])
SPECIAL = np.array([np.nan, -np.inf, 1])


class Case(NamedTuple):
    primitive: Any
    inputs: tuple
    expected: Any  # A function of the inputs.


def cases(inputs, **expected):
    return [Case(getattr(P, name)(), inputs, function) for name, function in expected.items()]


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def running(function, x, axis, exclusive, reverse):
    """Each total from its own range of elements."""
    size = x.shape[axis]
    ranges = [
        range(i + exclusive, size) if reverse else range(i + 1 - exclusive) for i in range(size)
    ]
    return np.stack([function(x.take(r, axis), axis, x.dtype) for r in ranges], axis)


def scans(kind, function):
    return [
        Case(kind(e, r), (x, -2), lambda x, axis, e=e, r=r: running(function, x, axis, e, r))
        for x in (X, WHOLE)
        for e in (False, True)
        for r in (False, True)
    ]


def reductions(kind, function, x):
    def expect(axis, keepdims=False):
        return lambda x, *_: np.asarray(function(x, axis=axis, keepdims=keepdims)).astype(x.dtype)

    return [
        Case(kind(), (x,), expect(None)),
        Case(kind(True), (x, ()), expect(None, True)),
        Case(kind(), (x, -1), expect(-1)),
        Case(kind(keep_dims=True), (x, [0, -1, 0, x.ndim - 1]), expect((0, -1), True)),
        Case(kind(), (np.asarray(x.flat[0]), 0), expect(None)),
    ]


def strided(key, *ranges, **masks):
    return Case(P.StridedSlice(**masks), (X, *ranges), lambda x, *_: x[key])


def gather(x, indices, axis):
    size = x.shape[axis]
    with_zeros = np.insert(x, size, 0, axis)
    return with_zeros.take(np.where((indices < 0) | (indices >= size), size, indices), axis)


def truncated(x, y):
    return np.trunc(x / y).astype(x.dtype)


SMOOTH = [
    *cases((X,), Abs=np.abs, Asinh=np.asinh, Atan=np.atan, Cos=np.cos, Cosh=np.cosh, Exp=np.exp),
    *cases((X,), Expm1=np.expm1, Neg=np.negative, Sin=np.sin, Sinh=np.sinh, Square=np.square),
    *cases((X,), Tanh=np.tanh, Erf=special.erf, Sigmoid=special.expit),
    *cases((X,), Identity=np.copy, GpuConvertToDynamicShape=np.copy),
    *cases((X,), OnesLike=np.ones_like, ZerosLike=np.zeros_like),
    *cases((X,), Ceil=np.ceil, Floor=np.floor, Sign=np.sign),
    *cases((UNIT,), ACos=np.acos, Asin=np.asin, Atanh=np.atanh, Log=np.log, Log1p=np.log1p),
    *cases((UNIT,), Reciprocal=np.reciprocal, Rsqrt=lambda x: x**-0.5, Sqrt=np.sqrt, Tan=np.tan),
    *cases((UNIT,), Erfc=special.erfc),
    *cases((UNIT + 1,), Acosh=np.acosh),
    *cases((X / 3,), GeLU=gelu),
    *cases(
        (X,),
        ReLU=lambda x: np.maximum(x, 0),
        ReLU6=lambda x: np.clip(x, 0, 6),
        Elu=lambda x: np.where(x > 0, x, np.expm1(x)),
        Softplus=lambda x: np.logaddexp(x, 0),
        HSigmoid=lambda x: np.clip(x + 3, 0, 6) / 6,
        HSwish=lambda x: x * np.clip(x + 3, 0, 6) / 6,
        Softmax=lambda x: special.softmax(x, -1),
        LogSoftmax=lambda x: special.log_softmax(x, -1),
        Flatten=lambda x: x.reshape(2, 12),
    ),
    Case(P.Softmax((1,)), (X,), lambda x: special.softmax(x, 1)),
    Case(P.Softmax((0, -1)), (X,), lambda x: special.softmax(x, (0, 2))),
    Case(P.LogSoftmax(0), (X,), lambda x: special.log_softmax(x, 0)),
    *cases((X, ROW), Add=np.add, Sub=np.subtract, Mul=np.multiply, Div=np.divide, Mod=np.fmod),
    *cases((X, ROW), RealDiv=np.divide, DivNoNan=np.divide, Atan2=np.atan2),
    *cases((X, ROW), FloorDiv=np.floor_divide, FloorMod=np.remainder),
    *cases((X, ROW), Maximum=np.maximum, Minimum=np.minimum),
    *cases((X, ROW), SquaredDifference=lambda x, y: (x - y) ** 2),
    *cases((ROW, X), Pow=np.pow),
    *cases((2, X), Pow=np.pow, Sub=np.subtract, Div=np.divide, Maximum=np.maximum),
    *cases(((X, X * X, X),), AddN=sum, Concat=np.concat, Stack=np.stack),
    *cases(([ROW],), AddN=sum),
    *cases((X, ROW[:3]), BiasAdd=lambda x, bias: x + bias[:, None]),
    Case(P.BiasAdd("NHWC"), (X, ROW), np.add),
    *cases((FLAGS, UNIT, TIES), Select=np.where),
    *cases((UNIT, X[0]), MatMul=np.matmul),
    Case(P.MatMul(True), (UNIT, TIES), lambda x, y: x.T @ y),
    Case(P.MatMul(transpose_b=True), (UNIT, TIES), lambda x, y: x @ y.T),
    *cases((X, X.mT), BatchMatMul=np.matmul),
    Case(P.BatchMatMul(True, True), (X, X.mT * 2), lambda x, y: x.mT @ y.mT),
    *reductions(P.ReduceSum, np.sum, X),
    *reductions(P.ReduceMean, np.mean, X),
    *reductions(P.ReduceMax, np.max, X),
    *reductions(P.ReduceMin, np.min, X),
    *reductions(P.ReduceProd, np.prod, UNIT),
    *scans(P.CumSum, np.sum),
    *scans(P.CumProd, np.prod),
    *cases((X, (4, -1)), Reshape=np.reshape),
    *cases((X, -2), ExpandDims=np.expand_dims),
    *cases((ROW,), Flatten=lambda x: x[:, None]),
    *cases((X, (2, 0, -2)), Transpose=np.transpose),
    *cases((UNIT, (2, 1, 3)), Tile=np.tile),
    Case(P.Squeeze(1), (X[:1, :1],), lambda x: x[:, 0]),
    Case(P.BroadcastTo((2, 3, 4)), (ROW,), lambda x: np.tile(x, (2, 3, 1))),
    Case(P.BroadcastTo((2, -1, 3, -1)), (X[:, :1],), lambda x: np.tile(x, (2, 1, 3, 1))),
    Case(P.Concat(-1), ([X, X[..., :1]],), lambda xs: np.concat(xs, -1)),
    *cases((X,), Split=lambda x: (x,)),
    Case(P.Split(-1, 2), (X,), lambda x: tuple(np.split(x, 2, -1))),
    *cases((X, (1, 0, 1), (1, -1, 2)), Slice=lambda x, *_: x[1:2, :, 1:3]),
    strided(np.s_[1:2, -1:0:-1], (1, -1), (2, 0), (1, -1)),
    strided(np.s_[:1, 1:, 9::-2], (1, 1, 9), (1, 1, 1), (1, 1, -2), begin_mask=1, end_mask=6),
    strided(np.s_[..., 1:3], (0, 1), (0, 3), (1, 1), ellipsis_mask=1),
    strided(
        np.s_[-1, None, 0:2], (-1, 0, 0), (0, 0, 2), (1,) * 3, new_axis_mask=2, shrink_axis_mask=1
    ),
    Case(P.ReverseV2([0, -1]), (X,), lambda x: x[::-1, :, ::-1]),
    Case(P.ReverseV2(()), (X,), np.copy),
    *cases((X, np.array([[2, 0], [2, 1]], np.int32), 1), Gather=np.take),
    *cases((X, np.array([3, -1, 2, 4000]), -2), Gather=gather),
    *cases(
        (UNIT, 1, np.array([[2, 2], [0, -1]])), GatherD=lambda x, d, i: np.take_along_axis(x, i, d)
    ),
    Case(P.Pad(((1, 0), (0, 2))), (UNIT,), lambda x: np.pad(x, ((1, 0), (0, 2)))),
]

# They need a size to be known.
STATIC = [
    *cases((X[:1, :, :1],), Squeeze=np.squeeze),
    *cases((X,), Unstack=np.unstack),
    Case(P.Unstack(-1), (X,), lambda x: np.unstack(x, axis=-1)),
]

# They have no derivative at these inputs, or none that a difference can show.
STEPPED = [
    *cases((TIES,), Rint=np.rint, Round=np.round),
    *cases((SPECIAL,), IsNan=np.isnan, IsInf=np.isinf, IsFinite=np.isfinite),
    *cases((SPECIAL,), FloatStatus=lambda _: np.ones(1, np.float32)),
    *cases((UNIT, FLAGS), DropoutGrad=lambda dy, mask: dy * mask * 2),
    *cases((TIES, TIES[0]), Equal=np.equal, NotEqual=np.not_equal, Less=np.less),
    *cases((TIES, 0.5), LessEqual=np.less_equal, Greater=np.greater, GreaterEqual=np.greater_equal),
    *cases((FLAGS, FLAGS[1]), LogicalAnd=np.logical_and, LogicalOr=np.logical_or),
    *cases((FLAGS,), LogicalNot=np.logical_not),
    *cases((ROW, np.zeros(1)), DivNoNan=lambda x, _: x * 0),
    *reductions(P.ReduceAll, np.all, FLAGS),
    *reductions(P.ReduceAny, np.any, FLAGS),
    *cases((X,), Argmax=lambda x: x.argmax(-1).astype(np.int32)),
    Case(P.Argmax(0, ms.int64), (X,), lambda x: x.argmax(0)),
    *cases((X, ms.int16), Cast=lambda x, _: x.astype(np.int16)),
    *cases((0.1, ms.float64), Cast=lambda x, _: np.array(x)),
    # Integers and bools keep their dtype.
    *cases((WHOLE, DIVISORS), Div=truncated, RealDiv=truncated, Mod=np.fmod),
    *cases((WHOLE, DIVISORS), FloorDiv=np.floor_divide, FloorMod=np.remainder, Mul=np.multiply),
    *cases((np.array([-(2**62) - 3]), 2), Div=lambda *_: np.array([-(2**61) - 1])),
    *cases((abs(WHOLE),), Sqrt=lambda x: np.sqrt(x).astype(x.dtype), ReLU=np.copy),
    *reductions(P.ReduceSum, np.sum, WHOLE),
    *reductions(P.ReduceMean, np.mean, WHOLE),
    *reductions(P.ReduceProd, np.prod, WHOLE),
    *cases((FLAGS, np.array([1, 5]), 0), Gather=gather),
    *cases((WHOLE, np.array(1), 1), Gather=gather),
]


def over(listed):
    names = [case.primitive.name for case in listed]
    return pytest.mark.parametrize("case", listed, ids=names)


def map_arrays(function, tree):
    return trees.map_leaves(lambda x: function(x) if isinstance(x, np.ndarray) else x, tree)


def with_floats_as(dtype, inputs):
    return map_arrays(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, inputs)


def arrays_of(tree):
    return [np.asarray(leaf) for leaf in trees.flatten(tree)[0]]


def check(cell, case, inputs):
    found, expected = cell(*map_arrays(ms.Tensor, inputs)), case.expected(*inputs)
    assert isinstance(found, tuple if isinstance(expected, tuple) else ms.Tensor)
    for y, wanted in zip(arrays_of(found), arrays_of(expected), strict=True):
        if wanted.dtype.kind == "f":
            eps = np.finfo(wanted.dtype).eps
            np.testing.assert_allclose(y, wanted, rtol=16 * eps, atol=16 * eps, strict=True)
        else:
            np.testing.assert_array_equal(y, wanted, strict=True)


def test_every_primitive_has_a_case():
    tested = {case.primitive.name for case in SMOOTH + STATIC + STEPPED}
    assert set(P.__all__) - tested == {"DType", "Rank", "Shape"}
    x = ms.Tensor(X)
    assert (P.DType()(x), P.Rank()(x), P.Shape()(x)) == (ms.float64, 3, (2, 3, 4))


@over(SMOOTH + STATIC + STEPPED)
@pytest.mark.parametrize("target", ["CPU", "GPU"] if cuda_device_count() else ["CPU"])
def test_values_and_dtypes(case, target):
    context.set_context(device_target=target)
    cell = Apply(case.primitive)
    for dtype in (np.float32, np.float64):
        check(cell, case, with_floats_as(dtype, case.inputs))


@over(SMOOTH + STEPPED)
def test_unknown_sizes(case):
    cell = Apply(case.primitive)
    cell.set_inputs(*map_arrays(unknown_like, case.inputs))
    check(cell, case, case.inputs)


def unknown_like(x):
    return ms.Tensor(shape=[None] * x.ndim, dtype=ms.pytype_to_dtype(x.dtype))


def has_floats(case):
    return any(
        isinstance(x, np.ndarray) and x.dtype.kind == "f" for x in trees.flatten(case.inputs)[0]
    )


@over([case for case in SMOOTH + STATIC if has_floats(case)])
def test_gradients_agree_with_differences(case):
    """Along one random direction of all the inputs."""
    draw = np.random.default_rng(1).standard_normal
    sens = trees.map_leaves(lambda y: draw(np.shape(y)), case.expected(*case.inputs))
    leaves, form = trees.flatten(case.inputs)
    places = [i for i, x in enumerate(leaves) if isinstance(x, np.ndarray)]
    directions = {i: draw(leaves[i].shape) for i in places if leaves[i].dtype.kind == "f"}

    def loss(step):
        moved = [x + step * directions[i] if i in directions else x for i, x in enumerate(leaves)]
        ys = arrays_of(case.expected(*trees.unflatten(form, moved)))
        return sum(np.sum(y * weights) for y, weights in zip(ys, arrays_of(sens), strict=True))

    gradient = GradOperation(get_all=True, sens_param=True)(Apply(case.primitive))
    found = arrays_of(gradient(*map_arrays(ms.Tensor, (*case.inputs, sens))))
    by_place = dict(zip(places, found, strict=True))
    slope = sum(np.sum(by_place[i] * direction) for i, direction in directions.items())
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("dtype", [np.bool, np.int8, np.uint64])
def test_integers_and_bools_have_gradients_too(dtype):
    cell = Apply(lambda x: P.StridedSlice()(x, (3,), (0,), (-2,)))
    x, sens = ms.Tensor(np.ones(4, dtype)), ms.Tensor(np.array([5, 0], dtype))
    np.testing.assert_array_equal(
        GradOperation()(cell)(x), np.array([0, 1, 0, 1], dtype), strict=True
    )
    found = GradOperation(sens_param=True)(cell)(x, sens)
    np.testing.assert_array_equal(found, np.array([0, 0, 0, 5], dtype), strict=True)


def test_an_index_of_the_dtype_that_is_differentiated_is_refused():
    gradient = GradOperation()(lambda x, indices: P.Gather()(x, indices, 0))
    x = ms.Tensor([4, 5, 6], ms.int32)
    assert gradient(x, ms.Tensor([2, 2, 0], ms.int64)).asnumpy().tolist() == [1, 0, 2]
    with pytest.raises(
        TypeError, match="float64 stands in for each input of int32, and then Gather"
    ):
        gradient(x, ms.Tensor([0], ms.int32))


def test_float16_is_rounded_after_each_step():
    x, y = np.random.default_rng(2).uniform(0.1, 1.9, (2, 5, 9)).astype(np.float16)
    cell = Apply(lambda x, y: (P.CumSum()(x, 1), P.CumProd()(x, 1), P.SquaredDifference()(x, y)))
    expected = [np.cumsum(x, 1), np.cumprod(x, 1), (x - y) * (x - y)]
    np.testing.assert_array_equal(
        arrays_of(cell(ms.Tensor(x), ms.Tensor(y))), expected, strict=True
    )


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (ms.int32, ms.float16, ms.float16),
        (ms.bool_, ms.float32, ms.float32),
        (ms.uint8, ms.int8, ms.int16),
        (ms.float16, ms.float64, ms.float64),
        (ms.int32, 1.5, ms.float32),
        (ms.int8, np.int64(1), ms.int8),
        (ms.float16, 1.5, ms.float16),
    ],
)
def test_implicit_conversion(left, right, expected):
    other = right if np.isscalar(right) else ms.Tensor([1], right)
    cell = Apply(lambda x, y: [kind()(x, y) for kind in (P.Add, P.Div, P.Maximum)])
    assert [y.dtype for y in cell(ms.Tensor([1], left), other)] == [expected] * 3


@pytest.mark.parametrize(
    ("name", "attributes", "inputs", "error", "words"),
    [
        ("Abs", (1,), (X,), TypeError, r"it takes \(\), not \(1\)"),
        ("Abs", (), (1.0,), TypeError, "x must be a tensor, not 1.0"),
        ("Add", (), (X,), TypeError, r"it takes \(x, y\), not \(float64\(2, 3, 4\)\)"),
        ("Add", (), (X, UNIT), ValueError, r"\(2, 3, 4\) and \(2, 3\)"),
        ("AddN", (), ((X, ROW),), ValueError, "one shape"),
        ("AddN", (), ((),), ValueError, "a tensor at least"),
        ("Argmax", (0, ms.float32), (X,), ValueError, "int32 or int64, not float32"),
        ("BiasAdd", (), (X, ROW), ValueError, "one element for each channel"),
        ("BiasAdd", ("CHW",), (X, ROW), ValueError, "not 'CHW'"),
        ("BroadcastTo", ((-1, 4),), (ROW,), ValueError, r"\(-1, 4\)"),
        ("BroadcastTo", ((-1, 1),), (UNIT,), ValueError, r"\(2, 1\)"),
        ("Cast", (), (X, np.float32), TypeError, "type must be a dtype"),
        ("Concat", (), ((UNIT, WHOLE),), TypeError, r"one dtype, not \(float64.*int8"),
        ("CumSum", (1,), (X, 0), TypeError, "exclusive must be a bool, not 1"),
        ("CumSum", (), (X, 3), ValueError, "axis 3 is out of range"),
        ("Erf", (), (WHOLE,), TypeError, "floats, not int8"),
        ("Flatten", (), (np.array(1),), ValueError, "first axis"),
        ("Gather", (), (X, ROW, 0), TypeError, "indices must be a tensor of integers"),
        ("GatherD", (), (X, 0, WHOLE), ValueError, "must have the shape of"),
        ("GatherD", (), (UNIT, 0, WHOLE), IndexError, "out of range"),
        ("LogicalAnd", (), (FLAGS, UNIT), TypeError, "y must be a bool"),
        ("MatMul", (), (X, X), ValueError, "x must have two axes"),
        ("MatMul", (), (UNIT, WHOLE.T), TypeError, "one dtype"),
        ("ReduceAll", (), (X,), TypeError, "bools, not float64"),
        ("ReduceSum", (), (X, (0, -4)), ValueError, "axis -4 is out of range"),
        ("ReduceSum", (), (X, 1.0), TypeError, "not 1.0"),
        ("Reshape", (), (X, (5, -1)), ValueError, r"\(5, -1\)"),
        ("ReverseV2", ((2, -1),), (X,), ValueError, "twice"),
        ("Select", (), (FLAGS, UNIT, UNIT[0]), ValueError, "one shape"),
        ("Slice", (), (ROW, (2,), (3,)), ValueError, "do not lie within"),
        ("Slice", (), (X, (0,), (1,)), ValueError, "do not lie within"),
        ("Softmax", ((),), (X,), ValueError, "must name an axis"),
        ("Split", (0.1, 3), (X,), TypeError, "axis must be an integer, not 0.1"),
        ("Split", (0, -3), (X,), ValueError, "must be positive, not -3"),
        ("Split", (1, 2), (X,), ValueError, "2 equal parts"),
        ("Squeeze", (0,), (X,), ValueError, r"\(2, 3, 4\)"),
        ("StridedSlice", (0, 0, 3), (X, (0,), (1,), (1,)), ValueError, "one bit at most"),
        ("StridedSlice", (), (X, (0,), (1,), (0,)), ValueError, "other than 0"),
        ("StridedSlice", (), (X, (0,), (1, 1), (1,)), ValueError, "one length"),
        ("Tile", (), (X, (2,)), ValueError, "one for each axis"),
    ],
)
def test_an_error_names_the_primitive_and_the_values(name, attributes, inputs, error, words):
    with pytest.raises(error, match=f"^{name}: .*{words}"):
        getattr(P, name)(*attributes)(*map_arrays(ms.Tensor, inputs))


@pytest.mark.parametrize(
    ("function", "fitting", "unfitting"),
    [
        (lambda x: P.Slice()(x, (0, 1), (-1, 3)), (2, 4), (2, 3)),
        (lambda x: P.Split(1, 2)(x)[0], (2, 6), (2, 5)),
        (P.BroadcastTo((-1, 1)), (2, 1), (2, 3)),
    ],
)
def test_a_replay_checks_the_sizes_that_were_unknown(function, fitting, unfitting):
    context.set_context(mode=ms.GRAPH_MODE)
    cell = Apply(function)
    cell.set_inputs(unknown_like(UNIT))
    assert cell(ms.Tensor(np.ones(fitting))).shape == function(ms.Tensor(np.ones(fitting))).shape
    with pytest.raises(ValueError):
        cell(ms.Tensor(np.ones(unfitting)))


def test_squeeze_does_not_guess_at_an_unknown_size():
    context.set_context(mode=ms.GRAPH_MODE)
    cell = Apply(P.Squeeze())
    cell.set_inputs(unknown_like(ROW))
    with pytest.raises(ValueError, match="Squeeze: it needs an axis"):
        cell(ms.Tensor(ROW))


@over([case for case in SMOOTH + STATIC if isinstance(case.inputs[0], np.ndarray)])
def test_a_result_does_not_change_with_its_input(case):
    weight = ms.Parameter(case.inputs[0])
    found = case.primitive(weight, *map_arrays(ms.Tensor, case.inputs[1:]))
    assert not any(np.shares_memory(y, weight.asnumpy()) for y in arrays_of(found))
