"""Random inputs, whose memory all libraries share, and their results as PyTorch's tensors."""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np
import opforge as of
import torch

from codegen.cases.draws import Range
from codegen.cases.workloads import usual_types
from codegen.catalogue.model import TensorArg

from .case import Case

Inputs = dict[str, Any]  # By name: a tensor, a list of them, or None.

_MOST_DRAWN = 2**25  # Elements. A larger tensor repeats them.
_PLAIN_DTYPES = ("float16", "bfloat16", "float32", "float64")


def aligned_bytes(count: int) -> torch.Tensor:
    """NumPy's memory, which has huge pages, aligned as PyTorch's and opforge's is."""
    block = np.empty(count + 64, np.uint8)
    start = -block.ctypes.data % 64
    return torch.from_numpy(block[start : start + count])


@functools.lru_cache(16)
def _drawn(count: int, dtype: torch.dtype, bounds: Range, seed: int) -> torch.Tensor:
    random, (low, high) = np.random.default_rng(seed), bounds
    if dtype.is_floating_point:
        unit = torch.from_numpy(random.random(min(count, _MOST_DRAWN), np.float32))
        values = unit.mul_(high - low).add_(low)
    else:
        drawn = random.integers(int(low), int(high), min(count, _MOST_DRAWN), endpoint=True)
        values = torch.from_numpy(drawn)
    pool = aligned_bytes(count * dtype.itemsize).view(dtype)
    pool.view(-1, len(values)).copy_(values)
    return pool


def random_tensor(shape: list[int], dtype: torch.dtype, bounds: Range, seed: int) -> torch.Tensor:
    """Tensors of about one size share their values, as drawing takes longer than timing."""
    count = math.prod(shape)
    step = min(1 << max(count - 1, 0).bit_length(), _MOST_DRAWN)
    return _drawn(max(-(-count // step), 1) * step, dtype, bounds, seed)[:count].view(shape)


def draw_inputs(case: Case, domain: Range, device: str) -> Inputs:
    """`domain` is for the floats that have no range of their own."""
    types = usual_types(case.op, case.catalogue, case.call, case.dtype)

    def tensor(arg: TensorArg, shape: list[int], seed: int) -> torch.Tensor:
        dtype = getattr(torch, case.types.get(arg.name, types[arg.type].name))
        sample = case.call.samples.get(arg.name)
        usual = domain if dtype.is_floating_point else (0, 1 if dtype == torch.bool else 15)
        bounds = case.ranges.get(arg.name) or (sample and sample.range) or usual
        if arg.name in case.transposed:
            return random_tensor(shape[::-1], dtype, bounds, seed).to(device).mT
        values = random_tensor(shape, dtype, bounds, seed).to(device)
        return values.sort().values if sample and sample.is_sorted else values

    inputs = {}
    for place, arg in enumerate(case.op.inputs):
        shapes = enumerate(case.call.shapes[arg.name], place)
        listed = [tensor(arg, shape, seed) for seed, shape in shapes]
        inputs[arg.name] = listed if arg.is_list else next(iter(listed), None)
    return inputs


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        return leaves(list(tree.values()))
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def converted(inputs: Inputs, convert: Any) -> Inputs:
    def each(value: Any) -> Any:
        return list(map(convert, value)) if isinstance(value, list) else convert(value)

    return {name: None if value is None else each(value) for name, value in inputs.items()}


def to_numpy(x: torch.Tensor) -> Any:
    if x.dtype == torch.bfloat16:
        return x.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return x.numpy()


def to_torch(x: Any) -> torch.Tensor:
    """A float that PyTorch cannot compute with is widened."""
    if isinstance(x, torch.Tensor):
        return x.detach()
    tensor = x if isinstance(x, of.Tensor) else of.asarray(np.asarray(x))
    if tensor.dtype.kind == "float" and tensor.dtype.name not in _PLAIN_DTYPES:
        tensor = of.astype(tensor, of.ops.float32)
    return torch.from_dlpack(tensor)


def byte_count(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in leaves(tree))
