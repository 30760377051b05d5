"""In two processes: a transformer block trains as it does in one, and ops on DTensors agree."""

import copy
import os
import sys
from pathlib import Path

import opforge.torch
import torch
import torch.distributed
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, parallel
from torch.distributed.tensor.debug import CommDebugMode

WIDTH, HEAD = 8, 2
ops = opforge.torch.register()
mine = opforge.torch.register(
    opforge.load(Path(__file__).parents[1] / "catalogues/block.yaml", quiet=True)
)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(WIDTH) + 0.5)

    def forward(self, x):
        return mine.norm(x, self.weight)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x):
        heads = (f(x).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = ops.scaled_dot_product_attention(*heads, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.attention, self.second = Norm(), Attention(), Norm()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        x = x + self.attention(self.first(x))
        return x + self.down(mine.gate(self.up(self.second(x))))


def trained(model, part, scale):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, foreach=False)
    for step in range(3):
        x = torch.randn(4, 6, WIDTH, generator=torch.Generator().manual_seed(step))
        optimizer.zero_grad()
        (model(x[part]).sin().sum() * scale).backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def sequence_parallel(model, mesh):
    """The last two layers stay cut along the sequence, so the activation meets DTensors too."""
    plan = {
        "first": parallel.SequenceParallel(),
        "attention": parallel.PrepareModuleInput(
            input_layouts=Shard(1), desired_input_layouts=Replicate()
        ),
        **{f"attention.{name}": parallel.ColwiseParallel() for name in "qkv"},
        "attention.out": parallel.RowwiseParallel(output_layouts=Shard(1)),
        "second": parallel.SequenceParallel(),
        "up": parallel.ColwiseParallel(
            input_layouts=Shard(1), output_layouts=Shard(1), use_local_output=False
        ),
        "down": parallel.RowwiseParallel(input_layouts=Shard(1), output_layouts=Shard(1)),
    }
    return parallel.parallelize_module(model, mesh, plan)


def check_training(mesh, rank):
    model = Block()
    expected = trained(copy.deepcopy(model), slice(None), 1)
    sharded = fully_shard(copy.deepcopy(model), mesh=mesh)  # It averages the ranks' gradients.
    torch.testing.assert_close(trained(sharded, slice(rank, None, 2), 2), expected)
    own = (slice(None), slice(3 * rank, 3 * rank + 3))
    torch.testing.assert_close(trained(sequence_parallel(model, mesh), own, 1), expected)


def check_that_a_norm_gathers_nothing(mesh):
    x = distribute_tensor(torch.randn(2, 7, WIDTH), mesh, [Shard(1)]).requires_grad_()
    weight = distribute_tensor(torch.randn(WIDTH), mesh, [Replicate()]).requires_grad_()
    for function in (mine.norm, torch.compile(mine.norm, backend="aot_eager", fullgraph=True)):
        with CommDebugMode() as communication:
            y = mine.norm(x, weight)
            gradients = torch.autograd.grad(y, (x, weight), y)
        assert communication.get_total_counts() == 0
        assert [own.placements for own in (y, *gradients)] == [
            (Shard(1),),
            (Shard(1),),
            (Partial(),),
        ]
        torch.testing.assert_close(function(x, weight).full_tensor(), y.full_tensor())


def check_against_whole_tensors(mesh):
    functions = [
        *(mine.ramp, mine.share, mine.window, mine.composed_share, ops.softmax, ops.tril),
        lambda x: ops.dropout(x, seed=torch.tensor(3))[0],
        lambda x: ops.pad(x, [(1, 1), (0, 0)], "reflect"),
        lambda x: ops.stack([x, ops.sin(x)], axis=1),
        lambda x: ops.split(x, 2, 1)[1],
        *(lambda x, axis=axis: ops.sum(x * x, axis=axis) for axis in (0, 1, None)),
    ]
    whole = torch.randn(5, 4, requires_grad=True)
    for function in functions:
        y = function(whole)
        expected = y, *torch.autograd.grad(y.sin().sum(), whole)
        for axis in range(2):
            x = distribute_tensor(whole.detach(), mesh, [Shard(axis)]).requires_grad_()
            y = function(x).full_tensor()
            torch.testing.assert_close(
                (y, torch.autograd.grad(y.sin().sum(), x)[0].full_tensor()), expected
            )


def check_updates(mesh):
    """The last target is cut for the call, and must be written back."""
    for shape, axis in (((5, 4), 1), ((4,), 0)):
        x, value = torch.zeros(5, 4), torch.randn(shape)
        target = distribute_tensor(x, mesh, [Shard(0)])
        ops.assign(target, distribute_tensor(value, mesh, [Shard(axis)]))
        torch.testing.assert_close(target.full_tensor(), value.expand(5, 4))
    whole = distribute_tensor(torch.zeros(5, 4), mesh, [Replicate()])
    ops.assign(whole, target)
    torch.testing.assert_close(whole.to_local(), target.full_tensor())


def work(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{Path(sys.argv[1]) / 'store'}"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    check_that_a_norm_gathers_nothing(mesh)
    check_against_whole_tensors(mesh)
    check_updates(mesh)
    check_training(mesh, rank)
    print("agreed\n", end="", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
