"""All cases of a catalogue: the sweep's, and a workload for each op that it leaves out."""

import math
from collections.abc import Iterator
from typing import Any

from codegen.cases.calls import Call, primary_type
from codegen.cases.workloads import timed_calls, usual_dtype
from codegen.catalogue.dtypes import FLOAT32, DType
from codegen.catalogue.model import Catalogue, Op

from . import sweep
from .case import SIZES, Case, matrix
from .forms import TORCH

_OPTIONS = ("backward", "transposed", "ranges", "types", "copied")


def has_peer(op: Op, catalogue: Catalogue) -> bool:
    is_built_in = op.namespace == catalogue.built_in.namespace
    return op.reference is not None or (is_built_in and op.name in TORCH)


def all_cases(catalogue: Catalogue) -> list[Case]:
    """Those of one size and dtype are together, so that they share their random values."""
    built_in = catalogue.built_in
    cases = list(_swept(built_in))
    swept = {case.op for case in cases if not case.backward and case.dtype.name != "int32"}
    for op in built_in.ops.values():
        if op not in swept and has_peer(op, built_in):
            cases += _workload(op, built_in, "cache")
    for op in catalogue.own_ops if catalogue.base else ():
        if has_peer(op, catalogue):
            cases += (case for size in SIZES for case in _workload(op, catalogue, size))
    return sorted(cases, key=lambda case: (SIZES.index(case.size), case.dtype.name))


def _workload(op: Op, catalogue: Catalogue, size: str) -> list[Case]:
    dtype = usual_dtype(op, catalogue, FLOAT32)
    call = next(timed_calls(op, catalogue, dtype, math.prod(matrix(size, dtype))), None)
    return [Case(op, catalogue, dtype, size, call)] if call else []


def _swept(catalogue: Catalogue) -> Iterator[Case]:
    for size, name in sweep.POINTS:
        dtype = catalogue.dtypes[name]
        for entries in sweep.SWEEPS:
            for op, points, arguments in entries(*matrix(size, dtype)):
                if (size, name) in points:
                    is_main = points >= sweep.ALL_SIZES and (size, name) in sweep.CACHE
                    compiled = size == "memory" or (is_main and "backward" not in arguments)
                    yield swept_case(catalogue, op, dtype, size, arguments, compiled=compiled)


def swept_case(
    catalogue: Catalogue,
    name: str,
    dtype: DType,
    size: str,
    arguments: dict[str, Any],
    *,
    compiled: bool = False,
) -> Case:
    op = catalogue.ops[name]
    shapes: dict[str, Any] = {arg.name: [] for arg in op.inputs} | {
        arg.name: arguments[arg.name] if arg.is_list else [arguments[arg.name]]
        for arg in op.inputs
        if arg.name in arguments
    }
    attrs = {attr.name: arguments.get(attr.name, attr.default) for attr in op.attrs}
    for attr in (attr for attr in op.attrs if attr.type == "dtype"):
        if attr.name in arguments:
            attrs[attr.name] = catalogue.dtypes[arguments[attr.name]]
        elif attr is primary_type(op).attr:
            attrs[attr.name] = dtype
    # Which inputs must be sorted is the catalogue's to say.
    samples = op.samples[0].inputs if op.samples else {}
    call = Call(shapes, attrs, {name: s for name, s in samples.items() if s.is_sorted})
    options = {key: arguments[key] for key in _OPTIONS if key in arguments}
    return Case(op, catalogue, dtype, size, call, compiled=compiled, **options)
