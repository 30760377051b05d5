"""opforge.torch.register: every op is one of PyTorch's."""

import weakref

import numpy as np
import opforge as of
import opforge.torch
import pytest
import torch
from opforge.torch._tensors import torch_dtype
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode
from torch_trials import EXAMPLE_OPS, differentiated, keywords_of, modules_of, small_trial
from trials import (
    CATALOGUE,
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
)

from codegen.cases.calls import primary_type

ALL_OPS = list(CATALOGUE.ops.values())


@pytest.fixture(scope="module")
def ops():
    return opforge.torch.register(of)


@pytest.fixture(scope="module")
def registered(ops, language):
    return vars(ops) | vars(opforge.torch.register(language))


def same_bits(theirs, own):
    """By layout, as dtypes' names differ."""
    got = bits([of.from_dlpack(x.detach()) for x in theirs])
    return [(torch_dtype(d), *rest) for d, *rest in got] == [
        (torch_dtype(d), *rest) for d, *rest in bits(own)
    ]


@each(ALL_OPS)
def test_values_and_gradients_have_the_bits_of_opforges(op, library, registered, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    compared = 0
    for turn, trial in enumerate(trials(op, library, device)):
        lay_out = column_major if turn % 2 else list
        own, lent = lay_out(trial.inputs(device)), lay_out(trial.inputs(device))
        keywords = keywords_of(op, trial, lent)
        if keywords is None:
            continue
        sources = differentiated(op, keywords)
        outputs = leaves(registered[op.name](**keywords))
        expected, pull = (
            vjp_of(op, trial.function, own) if sources else (trial.function(*own), None)
        )
        kept = (
            [y for arg, y in zip(op.outputs, expected, strict=True) if arg not in op.updates]
            if op.updates
            else expected
        )
        assert same_bits(outputs, kept)
        assert bits(lent) == bits(own)
        compared += 1
        arriving = [of.sin(y) if y.dtype.kind == "float" else None for y in expected]
        pairs = [
            (y, torch.from_dlpack(g))
            for y, g in zip(outputs, arriving, strict=False)
            if y.requires_grad
        ]
        # An input that is used twice has its gradients added in another precision by a tape.
        if pairs and all(x.dtype.itemsize >= 4 for x in sources):
            ys, gs = zip(*pairs, strict=True)
            slopes = pull(arriving)
            wanted = leaves([slopes[op.inputs.index(arg)] for arg in op.gradients])
            assert same_bits(torch.autograd.grad(ys, sources, gs), wanted)
    assert compared > 0


def overload_and_arguments(overload, keywords):
    positional = [a.name for a in overload._schema.arguments if not a.kwarg_only]
    return overload, tuple(keywords.pop(name) for name in positional), keywords


@each(ALL_OPS + EXAMPLE_OPS)
def test_opcheck(op):
    library, registered = modules_of(op)
    trial = small_trial(op, library)
    keywords = keywords_of(op, trial, column_major(trial.inputs()))
    differentiated(op, keywords)
    results = torch.library.opcheck(*overload_and_arguments(registered[op.name], keywords))
    assert set(results.values()) == {"SUCCESS"}


@each(OPS)
def test_a_shape_rule_on_symbols_gives_the_real_layout(op, library, registered):
    dtype = CATALOGUE.dtypes_of(primary_type(op))[0]
    for turn, call in enumerate(spread(calls_of(op), 6)):
        trial = make_trial(op, library, call, dtype)
        keywords = keywords_of(op, trial, (column_major if turn % 2 else list)(trial.inputs()))
        mode = torch._subclasses.FakeTensorMode(shape_env=ShapeEnv())
        symbolic = torch.utils._pytree.tree_map_only(torch.Tensor, mode.from_tensor, keywords)
        with mode:
            fakes = leaves(registered[op.name](**symbolic))
        reals = leaves(registered[op.name](**keywords))
        assert list(map(layout, fakes)) == list(map(layout, reals))


def layout(x):
    shape = list(map(int, x.shape))
    strides = [int(s) for s, n in zip(x.stride(), shape, strict=True) if n > 1 and 0 not in shape]
    return x.dtype, shape, strides


@pytest.mark.parametrize("name", ["swiglu", "softmax", "pad", "stack", "layer_norm", "matmul"])
def test_second_derivatives(name, library, registered):
    op = CATALOGUE.ops[name]
    trial = finite_trial(op, library, [call for call in calls_of(op) if call.size <= 30][-1])
    keywords = keywords_of(op, trial, trial.inputs())
    # gradgradcheck changes the tensors in place, so the call sees that.
    assert torch.autograd.gradgradcheck(
        lambda *_: registered[name](**keywords), differentiated(op, keywords)
    )


def test_one_compiled_graph_serves_every_size(ops, fused):
    mine = opforge.torch.register(fused)

    def loss(x, bias, target):
        padded = ops.pad(mine.bias_silu(x, bias), [(0, 0), (1, 2)], "reflect")
        joined = ops.concat([mine.unit_norm(padded), ops.slice(padded, 1, 1)], axis=1)
        twice = ops.reshape(ops.stack([joined, joined * 2], axis=2), [x.shape[0], -1])
        return ops.cross_entropy(twice, target) + ops.sum(ops.mean(x, axis=0))

    def expected_loss(x, bias, target):
        padded = torch.nn.functional.pad(torch.nn.functional.silu(x + bias), (1, 2), "reflect")
        joined = torch.cat([torch.nn.functional.normalize(padded), padded[:, 1:]], 1)
        twice = torch.stack([joined, joined * 2], 2).flatten(1)
        return torch.nn.functional.cross_entropy(twice, target) + x.mean(0).sum()

    compiled = torch.compile(loss, fullgraph=True, dynamic=True)
    torch.manual_seed(0)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows, columns in [(5, 7), (9, 4), (33, 130)]:
            x, bias = (
                torch.randn(shape, requires_grad=True) for shape in ((rows, columns), columns)
            )
            results = [f(x, bias, torch.arange(rows) % 3) for f in (compiled, expected_loss)]
            torch.testing.assert_close(*[(y, torch.autograd.grad(y, (x, bias))) for y in results])


def test_the_example(python, fused, fused_folder, fused_output):
    result = python(fused_folder / "from_torch.py")
    assert result.stdout == fused_output, result.stderr


def test_two_processes_get_the_gradients_of_one(python, root, fused_folder, tmp_path):
    program = root / "tests/python/distributed_step.py"
    result = python(program, fused_folder / "fused.yaml", tmp_path, timeout=300)
    assert result.returncode == 0, result.stderr
    whole = torch.load(tmp_path / "whole.pt")
    assert all(gradient.abs().min() > 0 for gradient in whole)
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), whole)


def test_registering_twice_gives_the_same_ops(ops, fused):
    assert opforge.torch.register() is opforge.torch.register(of.ops) is ops
    assert opforge.torch.register(fused) is opforge.torch.register(fused.__file__)
    assert ops.swiglu is torch.ops.opforge.swiglu.default


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_an_edited_catalogue_gets_ops_of_its_own_with_any_default(tmp_path):
    text = """
version: 1
ops:
  odd:
    inputs: {self: float32}
    attrs:
      limit: {type: float, default: .inf}
      mode: {type: ['a "b" \\', é], default: 'a "b" \\'}
    outputs: {y: float32}
    shape: self.shape
    kernel: y = minimum(self * %d, limit) if mode != "é" else -self
"""
    versions = []
    for factor in (2, 3):
        (tmp_path / "edited.yaml").write_text(text % factor)
        versions.append(opforge.torch.register(tmp_path / "edited.yaml"))
    x = torch.tensor(5.0, requires_grad=True)
    assert [(v.__name__, v.odd(x).item()) for v in versions] == [
        ("torch.ops.edited", 10),
        ("torch.ops.edited_2", 15),
    ]
    assert (versions[0].odd(x, 7).item(), versions[0].odd(x, mode="é").item()) == (7, -5)
    with pytest.raises(RuntimeError, match="odd: it has no gradient"):
        versions[0].odd(x).backward()
    with pytest.raises(RuntimeError, match="odd: it has no gradient"):
        torch.func.jvp(versions[0].odd, (x,), (x,))


def test_torch_compiles_disk_cache_forgets_an_edited_op(python, tmp_path):
    """The first gradient does not read x, so its compiled graph does not save it."""
    entry = "{inputs: {x: T}, outputs: {y: T}, types: {T: [float32]}, shape: x.shape, grad: auto"
    program = """
import concurrent.futures, opforge.torch, torch
op, x = opforge.torch.register("cached.yaml").op, torch.tensor([3.0, 4.0], requires_grad=True)
compiled = torch.compile(lambda x: op(x), fullgraph=True)
concurrent.futures.ThreadPoolExecutor().submit(compiled, x).result().sum().backward()
print(x.grad.tolist())
"""
    for body, slopes in [("x + x", "[2.0, 2.0]"), ("x * x", "[6.0, 8.0]")]:
        text = f"version: 1\nops:\n  op: {entry}, kernel: y = {body}}}"
        (tmp_path / "cached.yaml").write_text(text)
        result = python("-c", program, cwd=tmp_path)
        assert result.stdout.strip() == slopes, result.stderr


def test_outputs_are_pytorchs_memory_and_no_view(ops):
    x = torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last)
    y = ops.relu(x)
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert y.untyped_storage().resizable()  # Borrowed memory is not.
    assert ops.reshape(y, -1).data_ptr() != y.data_ptr()


def test_an_update_is_seen_by_autograd(ops):
    x, w = torch.ones(2), torch.ones(2, requires_grad=True)
    y = (x * w).sum()
    assert ops.assign(x, torch.zeros(2)) is None
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
    with pytest.raises(RuntimeError, match=r"assign: .*no_grad"):
        ops.assign(w, x)


def test_an_input_that_the_gradient_does_not_read_is_not_saved(ops):
    x = torch.ones(4, requires_grad=True) * 2
    y, storage = ops.pad(x, [(1, 1)]), weakref.ref(x)
    del x
    assert y.requires_grad
    assert storage() is None


def test_errors_name_the_op(ops):
    with pytest.raises(ValueError, match=r"add: shapes \(2,\) and \(3,\)"):
        ops.add(torch.ones(2), torch.ones(3))
    with pytest.raises(ValueError, match=r"add: shapes \(2,\) and \(3,\)"):
        ops.add(torch.ones(2, device="meta"), torch.ones(3, device="meta"))
    with pytest.raises(TypeError, match=r"exp: .*complex64"):
        ops.exp(torch.ones(2, dtype=torch.complex64))
    with pytest.raises(TypeError, match=r"dropout: seed"):
        ops.dropout(torch.ones(2))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_ops_run_on_pytorchs_current_stream(ops):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, device="cuda")
        torch.cuda._sleep(200_000_000)  # Any other stream would read x too early.
        assert ops.sum(x.fill_(1)).item() == 1 << 20


class Seen(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        self.last = op, op(*arguments, **keywords or {})
        assert not self.last[1].requires_grad
        return self.last[1]


def test_whatever_watches_the_dispatcher_sees_an_eager_call(ops):
    x = torch.ones(2, requires_grad=True)
    with Seen() as mode:
        assert ops.exp(x).requires_grad
    assert mode.last[0] is ops.exp
    with torch.profiler.profile() as profile:
        ops.exp(x)
    assert "opforge::exp" in [event.name for event in profile.events()]
    assert "opforge.exp" in make_fx(lambda x: ops.exp(x) * 2, pre_dispatch=True)(x).code
    assert "opforge.exp" in torch.fx.symbolic_trace(lambda x: ops.exp(x) * 2).code
    with torch.device("meta"):
        assert ops.exp(x).device.type == "cpu"


def test_a_plain_call_does_not_pass_through_the_dispatcher(ops, monkeypatch):
    monkeypatch.setattr(torch._ops.OpOverload, "__call__", None)
    x = torch.nn.Parameter(torch.ones(2, 2))
    ops.pad(ops.sum(x, axis=[0], dtype=torch.float64), [(1, 0)], mode="edge").sum().backward()
    assert x.grad.tolist() == [[2, 1], [2, 1]]


def test_a_gradient_does_not_see_later_changes_to_a_list(ops):
    x, axes = torch.ones(2, 2, requires_grad=True), [0]
    y = ops.sum(x, axis=axes)
    axes[0] = 1
    assert torch.autograd.grad(y, x, torch.tensor([1.0, 2.0]))[0].tolist() == [[1, 2], [1, 2]]


def test_an_eager_call_takes_and_refuses_what_the_schema_does(ops):
    x = torch.ones(2, 3)
    assert ops.sum(x, axis=np.int64(0), keepdims=1).shape == (1, 3)
    for call in (lambda: ops.add(x), lambda: ops.add(x, x, x1=x), lambda: ops.add(x, x, y=x)):
        with pytest.raises(RuntimeError, match="opforge::add"):
            call()
    with pytest.raises(torch.OutOfMemoryError):
        ops.broadcast_to(x, [2**55, 2, 3])
    with torch.inference_mode():
        assert ops.exp(x).is_inference()
