"""
./dev bench calls: what a tiny op costs from Python beside NumPy, a graph beside C++, and an op
that is registered with PyTorch beside PyTorch's own.

The two sides of a case take turns, so each lap's ratio compares them under one load.
"""

import argparse
import ctypes
import functools
import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import opforge as of
import opforge.torch
import torch
from opforge import ops
from opforge.cli import laps

from .figures import Figures, add_publish_flag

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
    target: float = 1  # The least ratio of the peer's time to ours.


def timer(statement: str, names: dict[str, object], count: int) -> Callable[[], float]:
    return functools.partial(laps.seconds, timeit.Timer(statement, globals=names), count)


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


def torch_cases() -> list[Case]:
    """Only the forward call is timed."""
    ours, cases = opforge.torch.register().add, []
    for label, requires_grad in (("registered add", False), ("the same, recorded", True)):
        x = torch.linspace(-1, 1, ELEMENTS, requires_grad=requires_grad)
        torch.testing.assert_close(ours(x, x), x + x)
        own, other = (timer("op(x, x)", {"op": op, "x": x}, 200) for op in (ours, torch.add))
        cases.append(Case(label, "torch.add", own, other, 1 / 6 if requires_grad else 1 / 3))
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench calls", description=__doc__)
    parser.add_argument("library", help="that of chain.cc, which ./dev passes")
    add_publish_flag(parser)
    flags = parser.parse_args()
    library = ctypes.CDLL(flags.library)
    cases = [*map(call_case, CALLS), *(graph_case(library, reuses_memory=r) for r in (False, True))]
    cases += [*torch_cases(), optimizer_case()]
    print(f"{ELEMENTS} float32 elements. A ratio is the peer's time over opforge's.")
    figures = Figures("calls", "call", "peer", "opforge, ns", "peer, ns", "ratio")
    missed = []
    for case in cases:
        sides = {"ours": case.ours, "theirs": case.theirs}
        times = laps.in_turn(sides, LAPS)
        ours, theirs = (statistics.median(lap[side] for lap in times) * 1e9 for side in sides)
        ratio = statistics.median(lap["theirs"] / lap["ours"] for lap in times)
        figures.add(case.label, case.peer, f"{ours:.0f}", f"{theirs:.0f}", f"{ratio:.2f}")
        missed += [f"{case.label}, below {case.target:.2f}"] * (ratio < case.target)
    print(f"Targets: {len(cases) - len(missed)} met, {len(missed)} missed", *missed, sep="\n  ")
    figures.save(publish=flags.publish)


if __name__ == "__main__":
    main()
