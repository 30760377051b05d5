"""Checks each op against PyTorch, then times all sides in turn. A ratio is their time over ours."""

import argparse
import re
import statistics
from pathlib import Path
from typing import Any

import opforge as of
import torch

from ..figures import Figures, add_publish_flag
from ..peers.sides import Side
from ..peers.timing import settle_malloc, time_in_turn
from .cases import Case, cases

CATALOGUE = Path(__file__).parents[2] / "examples/llm/ops.yaml"


def _flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench llm", description=__doc__)
    parser.add_argument("--filter", type=re.compile, default="", metavar="REGEX", help="by name")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--device", default="cpu", help="cpu (default) or cuda")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    add_publish_flag(parser)
    return parser.parse_args()


def _sides(case: Case, op: Any, flags: argparse.Namespace) -> list[Side]:
    """Each has inputs of its own, as some ops overwrite them."""

    def side(name: str, function: Any) -> Side:
        inputs = [x.to(flags.device, copy=True) for x in case.inputs]
        if function is op:
            names = {"inputs": list(map(of.from_dlpack, inputs)), "attrs": case.attrs}
            return Side(name, "f(*inputs, **attrs)", {"f": op, **names})
        return Side(name, "f(*inputs)", {"f": function, "inputs": inputs})

    sides = [side("opforge", op), *(side(f"eager {k}", f) for k, f in enumerate(case.spellings))]
    if not flags.no_compile:
        sides.append(side("compiled", torch.compile(case.spellings[0], dynamic=False)))
    return sides


def _check(case: Case, sides: list[Side]) -> None:
    """To a share of each output's size. PyTorch rounds between its calls, and a code may differ."""
    results = [side.run() for side in sides]
    ours, *others = (own if isinstance(own, tuple) else (own,) for own in results)
    for theirs in others:
        for got, wanted in zip(map(torch.from_dlpack, ours), theirs, strict=True):
            share = max(
                4 * torch.finfo(wanted.dtype).eps, 0.02 * (case.inputs[0].itemsize < 4), 1e-4
            )
            error = (got.float() - wanted.float()).abs().max() / wanted.float().abs().max()
            if not error <= share:
                raise SystemExit(f"{case.name}: opforge and PyTorch differ by {error:.2g}")


def main() -> None:
    flags, ops = _flags(), of.load(CATALOGUE, quiet=True)
    settle_malloc()
    ratios: dict[str, list[float]] = {"eager": [], "compiled": []}
    figures = Figures("llm", "op", "opforge, us", "ratio to PyTorch", "ratio to torch.compile")
    for case in (c for c in cases(getattr(torch, flags.dtype)) if flags.filter.search(c.name)):
        sides = _sides(case, getattr(ops, case.op), flags)
        _check(case, sides)
        seconds = time_in_turn(sides, flags.device)
        for peer, own in ratios.items():
            times = [time for name, time in seconds.items() if name.startswith(peer)]
            if times:
                own.append(min(times) / seconds["opforge"])
        cells = [f"{own[-1]:.2f}" if own else "" for own in ratios.values()]
        figures.add(case.name, f"{seconds['opforge'] * 1e6:.0f}", *cells)
    for name, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        cells = [f"{summary(own):.2f}" if own else "" for own in ratios.values()]
        figures.add(name, "", *cells)
    figures.save(publish=flags.publish)


if __name__ == "__main__":
    main()
