"""A catalogue's sources, as text."""

import re

from .catalogue.dtypes import MACHINE
from .catalogue.load import ROOT
from .check import Checked
from .limits import room_to_recurse
from .lower import python, reference, shards
from .lower.shape_rules import shape_rule
from .output import render

_DEVICE_HEADERS = ("cuda/map.cuh", "cuda/reduce.cuh", "cuda/row.cuh", "math.h")


def device_headers() -> dict[str, str]:
    """By name, all that a kernel may include when it is compiled at its first use."""
    found: dict[str, str] = {}
    pending = [f"opforge/kernels/{name}" for name in _DEVICE_HEADERS]
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = (ROOT / "runtime" / name).read_text("utf-8")
            pending += re.findall(r'^#include "(.*)"', found[name], re.MULTILINE)
    return dict(sorted(found.items()))


@room_to_recurse()
def generate(checked: Checked) -> dict[str, str]:
    """By path."""
    catalogue, ops, namespace = checked.catalogue, checked.ops, checked.catalogue.namespace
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
    for op in (op for op in ops if op.all_tables):
        add(f"functors/{op.name}.h", "functors.h.j2", op=op)
    for name, members in shards.shards(ops).items():
        add(f"host/{name}.cc", "host.cc.j2", ops=members, is_unit=False)
    for name, members in shards.cpu_shards(ops).items():
        add(f"cpu/{name}.cc", "cpu.cc.j2", ops=members)
    for name, members in shards.cuda_shards(ops).items():
        add(f"cuda/{name}.cu", "cuda.cu.j2", ops=members)
    add("ops.md", "ops.md.j2", entries=[reference.entry(op) for op in ops])
    stubs = [python.stub(op.op, op.apis[0].doc) for op in ops]
    names = [entry.name for entry in catalogue.own_dtypes] + [stub.name for stub in stubs]
    add("ops.pyi", "ops.pyi.j2", stubs=stubs, names=names)
    add("shape_rules.py", "shape_rules.py.j2", rules=[shape_rule(o.op, catalogue) for o in ops])
    folders = {
        folder: sorted(p for p in files if p.startswith(f"{folder}/"))
        for folder in ("host", "cpu", "cuda")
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
