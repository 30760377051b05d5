"""A catalogue's sources, as text."""

import re
from dataclasses import replace

from . import cxx
from .catalogue.dtypes import MACHINE
from .catalogue.load import ROOT
from .catalogue.model import Catalogue
from .check import Checked
from .diagnostics import CatalogueError
from .limits import room_to_recurse
from .lower import python, reference, shards
from .lower.ops import NEXT_DERIVATIVE, LoweredOp, lower_derivative
from .output import render
from .pytorch.module import torch_rules
from .rules.op_calls import descriptor

_DEVICE_HEADERS = ("cuda/map.cuh", "cuda/nest.cuh", "cuda/reduce.cuh", "cuda/row.cuh", "math.h")


def device_headers() -> dict[str, str]:
    """By name, all that a kernel may include when it is compiled at its first use."""
    found: dict[str, str] = {}
    pending = [f"opforge/kernels/{name}" for name in _DEVICE_HEADERS]
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = (ROOT / "runtime" / name).read_text("utf-8")
            pending += re.findall(r'^#include "(.*)"', found[name], re.MULTILINE)
    return dict(sorted(found.items()))


def _with_second_derivative(lowered: LoweredOp, catalogue: Catalogue) -> LoweredOp:
    """A library cannot generate more when it is asked for a higher one, as opforge.load does."""

    def with_next(own: LoweredOp, statement: str) -> LoweredOp:
        return replace(own, functions={**own.functions, NEXT_DERIVATIVE: [statement]})

    def refusing(own: LoweredOp, cause: str) -> LoweredOp:
        return with_next(own, f"fail<TypeError>({cxx.string(cause)});")

    if not lowered.has_next_derivative:
        return lowered
    try:
        second = lower_derivative(lowered.op, 2, catalogue)
    except CatalogueError as error:
        return refusing(lowered, f"it has no second derivative: {error.cause}")
    limit = f"{lowered.name} was compiled ahead with two derivatives; opforge.load gives any number"
    own = with_next(lowered, f"return {descriptor(catalogue.namespace, second.name)};")
    third = f"return expansion::third_derivative({cxx.string(lowered.name)});"
    second = refusing(second, limit) if catalogue.base else with_next(second, third)
    tables = [replace(table, launchers=[]) for table in second.tables]
    return replace(own, fused=[replace(second, tables=tables, is_cold=True)])


def type_stubs(checked: Checked) -> str:
    stubs = [python.stub(op.op, op.apis[0].doc) for op in checked.ops]
    names = [entry.name for entry in checked.catalogue.own_dtypes] + [stub.name for stub in stubs]
    return render("ops.pyi.j2", catalogue=checked.catalogue, stubs=stubs, names=names)


@room_to_recurse()
def generate(checked: Checked) -> dict[str, str]:
    """By path."""
    catalogue, namespace = checked.catalogue, checked.catalogue.namespace
    ops = [_with_second_derivative(op, catalogue) for op in checked.ops]
    files: dict[str, str] = {}

    def add(path: str, template: str, **context: object) -> None:
        files[path] = render(template, catalogue=catalogue, namespace=namespace, **context)

    machine = [dtype for dtype in catalogue.own_dtypes if dtype.name in MACHINE]
    narrow = [dtype for dtype in catalogue.own_dtypes if dtype.is_narrow]
    add(f"include/{namespace}/dtypes.h", "dtypes.h.j2", machine=machine, narrow=narrow)
    add(f"include/{namespace}/ops.h", "ops.h.j2", ops=ops)
    add("host/catalogue.cc", "catalogue.cc.j2", ops=ops, narrow=narrow)
    if catalogue.base is None:
        add("host/device_headers.cc", "device_headers.cc.j2", headers=device_headers())
        add("include/opforge/operators.h", "operators.h.j2", ops=ops)
    for op in (op for op in ops if op.hot_parts):
        add(f"functors/{op.name}.h", "functors.h.j2", op=op)
    for part in (part for op in ops for part in op.parts if part.is_cold and part.tables):
        add(f"cold/{part.name}.cc", "cold.cc.j2", part=part)
    for name, members in shards.shards(ops).items():
        add(f"host/{name}.cc", "host.cc.j2", ops=members, is_unit=False)
    for name, members in shards.cpu_shards(ops).items():
        add(f"cpu/{name}.cc", "cpu.cc.j2", ops=members)
    for name, members in shards.cuda_shards(ops).items():
        add(f"cuda/{name}.cu", "cuda.cu.j2", ops=members)
    add("ops.md", "ops.md.j2", entries=[reference.entry(op) for op in ops])
    files["ops.pyi"] = type_stubs(checked)
    files["torch_rules.py"] = torch_rules([op.op for op in ops], catalogue)
    folders = {
        folder: sorted(p for p in files if p.startswith(f"{folder}/"))
        for folder in ("host", "cpu", "cold", "cuda")
    }
    has_native_ops = any(op.op.body_kind == "native" for op in ops)
    add(
        "sources.cmake",
        "sources.cmake.j2",
        folders=folders,
        ops=ops,
        checked=checked,
        has_native=has_native_ops,
    )
    return files
