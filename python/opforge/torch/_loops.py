"""
Loops of calls over a batch.

PyTorch has two kinds of batched tensor: those of torch.vmap, and older ones, which autograd makes
for `is_grads_batched` and `vectorize`. For those it has a loop of its own, unless the op takes or
gives a list.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

_LEVELS = 64  # How deep the older kind can nest.


def _stacked(results: list[Any]) -> Any:
    return tree_map(lambda *items: torch.stack(items), *results)


def batch_first(x: torch.Tensor, axis: int | None, size: int) -> torch.Tensor:
    """A tensor that all samples share is repeated, without a copy."""
    return x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0)


def vmap_rule(function: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    def rule(info: Any, axes: Any, *arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        def item(index: int, value: Any, axis: Any) -> Any:
            if isinstance(axis, list | tuple):
                return list(map(functools.partial(item, index), value, axis))
            return value if axis is None else value.select(axis, index)

        batch = range(info.batch_size)
        results = _stacked([function(*item(i, arguments, axes), **keywords) for i in batch])
        return results, tree_map(lambda _: 0, results)

    return rule


def _innermost_batch(arguments: Any) -> tuple[int, int] | None:
    """Its level and size. Taking out a level that a tensor lacks gives the size that is passed."""
    tensors = (x for x in tree_leaves(arguments) if isinstance(x, torch.Tensor))
    batched = list(filter(torch._C._functorch.is_legacy_batchedtensor, tensors))
    for level in reversed(range(_LEVELS if batched else 0)):
        if size := max(torch._remove_batch_dim(x, level, 0, 0).shape[0] for x in batched):
            return level, size
    if batched:
        raise RuntimeError("opforge cannot loop over an empty batch")
    return None


def over_older_batches(function: Callable[..., Any]) -> Callable[..., Any]:
    def loop(*arguments: Any, **keywords: Any) -> Any:
        if (batch := _innermost_batch(arguments)) is None:
            return function(*arguments, **keywords)
        level, size = batch

        def item(index: int) -> Any:
            return tree_map_only(
                torch.Tensor, lambda x: torch._remove_batch_dim(x, level, size, 0)[index], arguments
            )

        results = _stacked([loop(*item(index), **keywords) for index in range(size)])
        return tree_map(lambda y: torch._add_batch_dim(y, 0, level), results)

    return loop
