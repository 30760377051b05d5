"""Compares results: with a peer's to notice a wrong one, and with float64's for their error."""

from typing import Any

import opforge as of
import torch

from .tensors import leaves, to_torch

# Of an element's size plus the typical one. It lets a long sum be taken in any order.
_LEAST_TOLERANCE = 2**-12
_ROUNDINGS = 2  # A peer rounds each of its steps to the dtype.
_BLOCK = 2**18  # Elements, which are compared in the cache.
_MOMENT_TOLERANCE = 0.01


class WrongResult(Exception):
    pass


def _epsilon(x: Any) -> float:
    if isinstance(x, of.Tensor):
        return of.finfo(x.dtype).eps if x.dtype.kind == "float" else 0
    dtype = to_torch(x).dtype
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0


def check(label: str, result: Any, expected: Any, *, is_random: bool = False) -> None:
    """Random numbers must agree in their mean and their standard deviation."""
    got, wanted = leaves(result), leaves(expected)
    if len(got) != len(wanted):
        raise WrongResult(f"{label} gives {len(got)} tensors, and the peer {len(wanted)}")
    for x, y in zip(got, wanted, strict=True):
        a, b = to_torch(x), to_torch(y)
        if a.shape != b.shape:
            raise WrongResult(f"{label} has the shape {list(a.shape)}, not {list(b.shape)}")
        if is_random:
            a, b = (torch.stack(torch.std_mean(z.float())) for z in (a, b))
            _compare(label, a, b, _MOMENT_TOLERANCE)
        elif a.dtype != b.dtype or not torch.equal(a, b):
            epsilon = max(_epsilon(x), _epsilon(y))
            _compare(label, a, b, epsilon and max(_ROUNDINGS * epsilon, _LEAST_TOLERANCE))


def _compare(label: str, got: torch.Tensor, wanted: torch.Tensor, tolerance: float) -> None:
    wide = torch.float32 if tolerance else torch.int64
    for a, b in zip(*(x.flatten().split(_BLOCK) for x in (got, wanted)), strict=True):
        own, other = a.to(wide), b.to(wide)
        agrees = own == other
        if tolerance:
            sizes = other.abs().nan_to_num_(0, 0, 0)
            agrees |= (own - other).abs_() <= sizes.add_(sizes.mean()).mul_(tolerance)
        if not agrees.all():
            agrees |= own.isnan() & other.isnan()
        if not agrees.all():
            raise WrongResult(
                f"{label} gives {a[~agrees][0].item()} where the peer gives {b[~agrees][0].item()}"
            )


def worst_ulps(result: Any, exact: Any, *, may_cancel: bool) -> float:
    """
    Over the first million elements of each float result. A sum that cancels would make the figure a
    matter of luck, so then no element counts as smaller than the mean.
    """
    worst = 0.0
    for x, y in zip(leaves(result), leaves(exact), strict=True):
        got, wanted = (to_torch(z).flatten()[: 2**20] for z in (x, y))
        if got.dtype.is_floating_point:
            sizes = wanted.double().abs().clamp_min(torch.finfo(got.dtype).smallest_normal)
            sizes = sizes.clamp_min(sizes.mean()) if may_cancel else sizes
            spacing = sizes.log2().floor().exp2() * _epsilon(x)
            errors = ((got.double() - wanted) / spacing).abs().nan_to_num(0)
            worst = max(worst, errors.max().item())
    return worst
