"""A catalogue's sources, as text."""

import hashlib

from .catalogue.dtypes import MACHINE
from .catalogue.load import ROOT
from .check import Checked
from .limits import room_to_recurse
from .lower import python, reference, shards
from .lower.shape_rules import shape_rule
from .output import render


def abi_hash() -> str:
    """Of the runtime's headers, which are all that a catalogue's library shares with it."""
    headers = sorted((ROOT / "runtime/opforge").rglob("*.*h"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in headers)).hexdigest()[:16]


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
    add("host/catalogue.cc", "catalogue.cc.j2", ops=ops, narrow=narrow, abi=abi_hash())
    for op in (op for op in ops if op.tables):
        add(f"functors/{op.name}.h", "functors.h.j2", op=op)
    for name, members in shards.shards(ops).items():
        add(f"host/{name}.cc", "host.cc.j2", ops=members)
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
