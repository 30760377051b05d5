"""
./dev bench calls: what a tiny op costs from Python beside NumPy, a graph beside C++, and an op
that is registered with PyTorch beside one made with torch.library.custom_op.

The two sides of a case take turns, so each lap's ratio compares them under one load.
"""

import ctypes
import statistics
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import opforge as of
import opforge.torch
import torch
from opforge import ops

ELEMENTS = 16
CHAIN = 100  # Ops.
PARAMETERS = 300  # Tensors.
LAPS = 101

# As each library spells it, with `xp` for the library.
CALLS = [
    "xp.add(a, b)",
    "xp.add(a, b, out=c)",
    "a * b",
    "a + 1.5",
    "a < b",
    "xp.exp(a)",
    "xp.isnan(a)",
    "xp.where(m, a, b)",
    "xp.ones_like(a)",
    "xp.sum(a)",
    "xp.pad(a, [(1, 1)])",
    "xp.stack([a, b])",
    "xp.reshape(a, (4, 4))",
    "a[1:]",
]


@dataclass(frozen=True)
class Case:
    label: str
    peer: str
    ours: Callable[[], float]  # Each gives the seconds of one call.
    theirs: Callable[[], float]


def timer(statement: str, names: dict[str, object], count: int) -> Callable[[], float]:
    compiled = timeit.Timer(statement, globals=names)
    return lambda: compiled.timeit(count) / count


def call_case(statement: str) -> Case:
    values = np.linspace(-1, 1, ELEMENTS, dtype=np.float32)
    arrays = {"a": values, "b": values + 1, "c": values * 0, "m": values > 0}
    theirs: dict[str, object] = {"xp": np, **arrays}
    ours: dict[str, object] = {"xp": of} | {
        name: of.asarray(a, copy=True) for name, a in arrays.items()
    }
    np.testing.assert_allclose(eval(statement, ours), eval(statement, theirs), atol=1e-6)
    return Case(statement, "NumPy", timer(statement, ours, 500), timer(statement, theirs, 500))


def graph_case(library: ctypes.CDLL, *, reuses_memory: bool) -> Case:
    def chain(ones: of.Tensor) -> of.Tensor:
        x = ones
        for _ in range(CHAIN // 2):
            x = (x + ones) * ones
        return x

    graph, ones, repeats = of.graph(chain), of.ones(ELEMENTS, dtype=ops.float32), 100
    library.run_chain.restype = ctypes.c_double
    assert graph(ones)[0].item() == library.run_chain(ELEMENTS, CHAIN, 1, reuses_memory)
    assert len(graph.ops) == CHAIN
    in_cxx = timer(
        f"run({ELEMENTS}, {CHAIN}, {repeats}, {reuses_memory})", {"run": library.run_chain}, 1
    )
    return Case(
        f"a graph of {CHAIN} ops",
        "C++, given outputs" if reuses_memory else "C++",
        timer("graph(ones)", {"graph": graph, "ones": ones}, repeats),
        lambda: in_cxx() / repeats,
    )


def swiglu_through_dlpack(gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """The same kernel, as one would wrap it by hand."""
    y = torch.empty_like(gate)
    ops.swiglu(*(of.from_dlpack(x.detach()) for x in (gate, value)), out=of.from_dlpack(y))
    return y


def swiglu_in_torch(gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.silu(gate) * value


def torch_cases(body: Callable[..., torch.Tensor], peer: str) -> list[Case]:
    theirs = torch.library.custom_op(f"bench::{body.__name__}", body, mutates_args=())
    # It saves what its gradient would need. Only the forward call is timed.
    theirs.register_autograd(
        lambda ctx, gradient: (None, None),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    ours, cases = opforge.torch.register().swiglu, []
    for label, requires_grad in (("PyTorch swiglu", False), ("the same, recorded", True)):
        x = torch.linspace(-1, 1, ELEMENTS, requires_grad=requires_grad)
        torch.testing.assert_close(ours(x, x), theirs(x, x))
        own, other = (timer("op(x, x)", {"op": op, "x": x}, 100) for op in (ours, theirs))
        cases.append(Case(label, f"custom_op, {peer}", own, other))
    return cases


def optimizer_case() -> Case:
    """A small model's parameters. Each side updates its own copies."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(64, 64), (64,), (256, 16)] * (PARAMETERS // 3)
    p, g = ([torch.randn(shape, generator=generator) for shape in shapes] for _ in range(2))
    m, v = (list(map(torch.zeros_like, p)) for _ in range(2))
    own = [[of.from_dlpack(x.clone()) for x in tensors] for tensors in (p, g, m, v)]
    for parameter, gradient in zip(p, g, strict=True):
        parameter.grad = gradient
    optimizer = torch.optim.AdamW(p, lr=1e-3, fused=True)
    optimizer.step()
    ops.adamw(*own, 1e-3, 1)
    torch.testing.assert_close(list(map(torch.from_dlpack, own[0])), p)
    ours = timer("adamw(*own, 1e-3, 2)", {"adamw": ops.adamw, "own": own}, 3)
    theirs = timer("step()", {"step": optimizer.step}, 3)
    return Case(f"adamw, {PARAMETERS} tensors", "PyTorch's fused AdamW", ours, theirs)


def main(chain_library: str) -> None:
    library = ctypes.CDLL(chain_library)
    cases = [*map(call_case, CALLS), *(graph_case(library, reuses_memory=r) for r in (False, True))]
    cases += torch_cases(swiglu_through_dlpack, "the same kernel")
    cases += torch_cases(swiglu_in_torch, "PyTorch's kernels")
    cases.append(optimizer_case())
    print(f"{ELEMENTS} float32 elements; the target is a ratio of 1 or more.")
    print(f"{'call':24}{'opforge ns':>11}{'peer ns':>10}{'ratio':>7}  peer")
    missed = []
    for case in cases:
        laps = [(case.ours(), case.theirs()) for _ in range(LAPS)]
        ours, theirs = (statistics.median(side) * 1e9 for side in zip(*laps, strict=True))
        ratio = statistics.median(peer / own for own, peer in laps)
        print(f"{case.label:24}{ours:11.0f}{theirs:10.0f}{ratio:7.2f}  {case.peer}")
        missed += [case.label] * (ratio < 1)
    print(f"Targets: {len(cases) - len(missed)} met, {len(missed)} missed", *missed, sep="\n  ")


if __name__ == "__main__":
    main(sys.argv[1])
