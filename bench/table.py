"""Checks some cases against their peers, times all sides in turn, and prints a table of ratios."""

import argparse
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import opforge as of
import torch

from .figures import Figures, add_publish_flag
from .peers.sides import Side
from .peers.timing import settle_malloc, time_in_turn


class Row(NamedTuple):
    """The first side is opforge's. They are made when their turn comes, as they hold memory."""

    name: str
    sides: Callable[[], Sequence[Side]]


def _tensors(result: Any) -> list[torch.Tensor]:
    if isinstance(result, tuple | list):
        return [x for item in result for x in _tensors(item)]
    if isinstance(result, of.Tensor):
        return [torch.from_dlpack(result)]
    return [] if result is None else [torch.as_tensor(result).detach()]


def check(name: str, sides: Sequence[Side]) -> None:
    """To a share of each output's size, since the peers round at other places."""
    ours, *others = (_tensors(side.run()) for side in sides)
    for theirs in others:
        for got, wanted in zip(ours, theirs, strict=True):
            error = (got.double() - wanted.double()).abs().max() / wanted.double().abs().max()
            if got.shape != wanted.shape or not error <= (0.05 if got.itemsize < 4 else 1e-4):
                raise SystemExit(f"{name}: opforge and a peer differ by {error:.2g}")


def main(command: str, rows: Iterable[Row]) -> None:
    parser = argparse.ArgumentParser(prog=f"./dev bench {command}", description=__doc__)
    parser.add_argument("--filter", type=re.compile, default="", metavar="REGEX", help="by name")
    add_publish_flag(parser)
    flags = parser.parse_args()
    wanted = flags.filter
    settle_malloc()
    ratios = []
    figures = Figures(command, "case", "opforge, us", "the fastest peer", "ratio")
    for row in (row for row in rows if wanted.search(row.name)):
        sides = row.sides()
        check(row.name, sides)
        has_blas = any(side.name == "numpy" and "@" in side.statement for side in sides)
        seconds = time_in_turn(sides, "cpu", has_blas=has_blas)
        own = seconds.pop("opforge")
        peer = min(seconds, key=seconds.__getitem__)
        ratios.append(seconds[peer] / own)
        figures.add(row.name, f"{own * 1e6:.1f}", peer, f"{ratios[-1]:.2f}")
    if not ratios:
        parser.error(f"no case matches '{wanted.pattern}'")
    figures.add("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}")
    figures.add("worst", "", "", f"{min(ratios):.2f}")
    figures.save(publish=flags.publish)
