"""Shares the ops out among source files, so that editing one op recompiles little."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

from .ops import LoweredOp

_OPS_PER_SHARD = 4
_MOST_SHARED_LAUNCHERS = 14  # An op with more CUDA kernels gets a file of its own.


def _shard_count(ops: int) -> int:
    """A power of two, so that adding an op seldom moves the others."""
    return 1 << ((max(ops, 1) - 1) // _OPS_PER_SHARD).bit_length()


def shards(ops: Sequence[LoweredOp]) -> dict[str, list[LoweredOp]]:
    result = defaultdict(list)
    for op in ops:
        result[f"shard{zlib.crc32(op.name.encode()) % _shard_count(len(ops))}"].append(op)
    return result


def cpu_shards(ops: Sequence[LoweredOp]) -> dict[str, list[LoweredOp]]:
    return shards([op for op in ops if op.hot_parts])


def cuda_shards(ops: Sequence[LoweredOp]) -> dict[str, list[LoweredOp]]:
    costs = {op.name: sum(len(table.launchers) for table in op.all_tables) for op in ops}
    cheap = [op for op in ops if 0 < costs[op.name] <= _MOST_SHARED_LAUNCHERS]
    return shards(cheap) | {
        f"op_{op.name}": [op] for op in ops if costs[op.name] > _MOST_SHARED_LAUNCHERS
    }
