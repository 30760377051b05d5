"""DTensor: every op on shards within one process, and training in two."""

import opforge.torch
import pytest
import torch
from opforge.torch import _sharding
from opforge.torch._calls import Call
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.utils._python_dispatch import TorchDispatchMode
from torch_trials import EXAMPLE_OPS, torch_calls
from trials import OPS, each, leaves

RANKS = 2


class OnShards(TorchDispatchMode):
    """Makes each call once more for each axis of each tensor, cut along it, and compares."""

    def __init__(self):
        super().__init__()
        self.plans = {}

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        if op.namespace != "aten":
            rule = torch._library.simple_registry.singleton.find(
                op.name()
            ).torch_dispatch_rules.find(DTensor)
            self.compare(op, *rule.args, arguments, keywords or {})
        return op(*arguments, **keywords or {})

    def compare(self, op, forward, kernel, arguments, keywords):
        values = kernel.signature.bind(arguments, keywords)
        tensors = kernel.tensors_in(values)
        call = Call(forward, kernel, values, [x.shape for x in tensors])

        def run(given):
            own = [x.clone() for x in given]
            return leaves(kernel.signature.call(op, kernel.with_tensors(values, own))), own

        whole, updated = run(tensors)
        for place, x in enumerate(tensors):
            for axis in range(x.ndim):
                given = tuple(
                    (Shard(axis) if i == place else Replicate(),) for i in range(len(tensors))
                )
                plan = _sharding._plan(call, given, (RANKS,))
                self.plans[op.__name__.split(".")[0], place, axis] = plan and [
                    own for (own,), _ in plan.results
                ]
                if plan:
                    cut = (parts(y, *own) for y, own in zip(tensors, plan.arguments, strict=True))
                    results, written = zip(*map(run, zip(*cut, strict=True)), strict=True)
                    assert_joined(results, [own for own, _ in plan.results], whole)
                    assert_joined(written, plan.arguments, updated)


def parts(x, placement):
    if not placement.is_shard():
        return [x] * RANKS
    step = -(-x.shape[placement.dim] // RANKS)
    return x.tensor_split([step * k for k in range(1, RANKS)], placement.dim)


def assert_joined(by_rank, placements, expected):
    for own, (placement,), whole in zip(
        zip(*by_rank, strict=True), placements, expected, strict=True
    ):
        wide = [y.float() if y.itemsize == 1 else y for y in (*own, whole)]
        joined = [torch.cat(wide[:-1], placement.dim)] if placement.is_shard() else wide[:-1]
        for y in [sum(joined)] if placement.is_partial() else joined:
            torch.testing.assert_close(y, wide[-1], equal_nan=True)


@each([op for op in OPS + EXAMPLE_OPS if op.inputs])
def test_shards_give_the_whole(op):
    for call in torch_calls(op, 5):
        function, varied = call.of_varied(
            [x.detach().requires_grad_(i in call.varied) for i, x in enumerate(call.tensors)]
        )
        with OnShards():
            results = [y for y in function(*varied) if y.requires_grad]
            if results:
                torch.autograd.grad(
                    results, varied, list(map(torch.randn_like, results)), allow_unused=True
                )


S0, S1, P = Shard(0), Shard(1), Partial()


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "forward", "backward"),
    [
        ("multiply", [(4, 6), (6,)], {}, [[S0], [S1]], [[S0, P], [S1, S0]]),
        ("rms_norm", [(4, 6), (6,)], {}, [[S0], None], [[S0, P], None]),
        ("sum", [(4, 6)], {"axis": 0}, [[P], [S0]], [[S0], [S1]]),
        ("mean", [(4, 6)], {"axis": 0}, [None, [S0]], [None, [S1]]),
        ("tril", [(4, 6)], {}, [None, None], [None, None]),
        ("pad", [(4, 6)], {"paddings": [(0, 0), (1, 1)]}, [[S0], None], [[S0], None]),
        ("matmul", [(4, 6), (6, 2)], {}, [[S0], [P]], [[S0, P], [S1, S0]]),
        ("linear", [(4, 6), (2, 6)], {}, [[S0], None], [[S0, P], None]),
        ("group_norm", [(4, 6)], {"num_groups": 2}, [[S0], None], [[S0], None]),
        ("conv1d", [(4, 2, 5), (3, 2, 2)], {}, [[S0], None, None], [[S0, P], None, None]),
        (
            "scaled_dot_product_attention",
            [(4, 3, 2)] * 3,
            {},
            [[S0], None, None],
            [[S0] * 3, None, None],
        ),
    ],
)
def test_the_axes_of_the_first_input_that_stay_sharded(name, shapes, attrs, forward, backward):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    with OnShards() as mode:
        y = getattr(opforge.torch.register(), name)(*inputs, **attrs)
        torch.autograd.grad(y, inputs, torch.randn_like(y))
    for own, expected in ((name, forward), (f"{name}_backward", backward)):
        assert [mode.plans[own, 0, axis] for axis in range(len(shapes[0]))] == expected


def test_two_processes(python, root, tmp_path):
    result = python(root / "tests/python/sharded_training.py", tmp_path, timeout=600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split() == ["agreed"] * 2
