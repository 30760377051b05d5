"""opforge beside itself: a graph beside eager calls, and an op at ten times the elements."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import opforge as of
import torch

from codegen.catalogue.dtypes import FLOAT32
from codegen.catalogue.model import Catalogue

from .case import matrix
from .cases import swept_case
from .checks import WrongResult
from .sides import Side, opforge_spelling
from .tensors import draw_inputs, random_tensor, to_torch

GRAPH = "graph of relu(x * y + x) - y"
GROWTH = "growth of "
_ROWS, _COLUMNS = matrix("memory", FLOAT32)

# An op of each family, and its call for so many rows.
_GROWING: dict[str, Callable[[int], dict[str, Any]]] = {
    "relu": lambda r: {"x": [r, _COLUMNS]},
    "sum": lambda r: {"x": [r, _COLUMNS], "axis": 0},
    "softmax": lambda r: {"x": [r, _COLUMNS]},
    "cumsum": lambda r: {"x": [r, _COLUMNS]},
    "matrix_transpose": lambda r: {"x": [r, _COLUMNS], "copied": True},
    "take": lambda r: {
        "x": [r, _COLUMNS],
        "indices": [r],
        "axis": 0,
        "ranges": {"indices": (0, r - 1)},
    },
    "matmul": lambda r: {"x1": [r * _COLUMNS // 64, 64], "x2": [64, 64]},
}


def pairs(catalogue: Catalogue, device: str) -> dict[str, Callable[[], list[Side]]]:
    """By name, what makes the two sides. The figure is the first's time over the second's."""
    growing = {GROWTH + op: functools.partial(_growth, catalogue, op, device) for op in _GROWING}
    return {GRAPH: functools.partial(_graph, device), **growing}


def _chain(x: of.Tensor, y: of.Tensor) -> of.Tensor:
    result: of.Tensor = of.ops.relu(x * y + x) - y
    return result


def _graph(device: str) -> list[Side]:
    x, y = (
        of.from_dlpack(random_tensor([_ROWS, _COLUMNS], torch.float32, (-4, 4), seed).to(device))
        for seed in range(2)
    )
    eager, graph = (
        Side(name, "f(x, y)", {"f": function, "x": x, "y": y})
        for name, function in (("eager", _chain), ("graph", of.graph(_chain)))
    )
    graph.run()  # The first call makes the plan, and later ones replay it.
    if not torch.equal(*(to_torch(side.run()).view(torch.int32) for side in (eager, graph))):
        raise WrongResult("the graph's bits are not those of eager calls")
    return [eager, graph]


def _growth(catalogue: Catalogue, op: str, device: str) -> list[Side]:
    of.release_cached_memory(device)
    sides = []
    for name, rows in (("tenfold", 10 * _ROWS), ("once", _ROWS)):
        case = swept_case(catalogue, op, FLOAT32, "memory", _GROWING[op](rows))
        fresh, into = opforge_spelling(case, draw_inputs(case, (-4, 4), device), of, device)
        assert into is not None
        sides.append(replace(fresh.into(into, fresh.run()), name=name))
    return sides
