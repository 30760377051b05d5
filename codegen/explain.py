"""What the generator makes of one op, as text for a terminal."""

import textwrap
from collections.abc import Iterator

from . import cxx
from .catalogue.model import Catalogue, Op
from .limits import room_to_recurse
from .lower.ops import LoweredOp, lower_op
from .lower.python import parameters
from .lower.reference import derivation_text
from .rules.checks import dims_text
from .rules.moves import returns_views


@room_to_recurse()
def explain(op: Op, catalogue: Catalogue) -> str:
    lowered = lower_op(op, catalogue)
    shapes = [f"{name}: {code.text}" for name, code in op.shapes.items()]
    sections = {
        "Dtypes": list(_dtypes(op, catalogue)),
        "Sizes": [f"{arg.name}: {dims_text(dims)}" for arg, dims in op.dims.items()],
        "Requires": [code.text for code in op.require],
        "Shape rule": shapes or ["follows from the body"],
        f"Body ({op.body_kind})": [op.body.text],
        "Schedule": list(_schedule(lowered, "forward")),
        "Gradient": list(_gradient(lowered)),
        "Schedule of the gradient": list(_schedule(lowered, "backward")),
        "Schedule of the gradient, from saved values": list(_schedule(lowered, "from_saved")),
        "Generated code": list(_code(lowered)),
    }
    parts = [f"{op.name}({parameters(op)})\n{textwrap.fill(lowered.apis[0].doc, 100)}".strip()]
    for title, lines in sections.items():
        parts += [f"{title}:\n" + textwrap.indent("\n".join(lines), "  ")] if lines else []
    return "\n\n".join(parts)


def _dtypes(op: Op, catalogue: Catalogue) -> Iterator[str]:
    for variable in op.types:
        users = [arg.name for arg in op.inputs + op.outputs if arg.type is variable]
        listed = ", ".join(dtype.name for dtype in catalogue.dtypes_of(variable))
        text = derivation_text(variable) if variable.is_derived else listed
        yield f"{', '.join(users) or variable.name}: {text}"


def _kind(op: Op) -> str:
    if op.body_kind == "move":
        return "move: views, where the strides allow" if returns_views(op) else "move: copies"
    return "compose: other ops' calls" if op.body_kind == "compose" else "native: hand-written"


def _schedule(lowered: LoweredOp, role: str) -> Iterator[str]:
    if not lowered.kernels and role == "forward":
        yield _kind(lowered.op)
    for number, part in enumerate(lowered.fused, 1):
        if role in part.kernels:
            called = ", ".join(callee.name for callee in part.callees)
            yield f"fused kernel {number}, of {called or 'casts'}:"
            yield from (f"  {line}" for line in part.kernels[role].schedule_text())
    yield from lowered.kernels[role].schedule_text() if role in lowered.kernels else ()


def _gradient(lowered: LoweredOp) -> Iterator[str]:
    op = lowered.op
    if not op.gradients:
        yield "none: the outputs are constants" if op.declares_gradient else "not declared"
    yield from (f"grad_{arg.name} = {code.text}" for arg, code in op.gradients.items() if code)
    derived = ", ".join(arg.name for arg, code in op.gradients.items() if code is None)
    if derived and op.body_kind == "kernel":
        yield from lowered.kernels["backward"].body_text()
    elif derived:
        way = (
            "the move, run backwards" if op.body_kind == "move" else "through the ops that it calls"
        )
        yield f"{derived}: {way}"


def _code(lowered: LoweredOp) -> Iterator[str]:
    """Each kernel's first variant, and the host's code. `opforge generate` writes the rest."""
    yield from (table.functors[0] + "\n" for table in lowered.all_tables)
    for part in lowered.parts:
        runs = {
            f"void {d.role}_run(const Call& call)": d.run for d in part.descriptors + part.variants
        }
        for heading, statements in (part.functions | runs).items():
            yield cxx.indented([f"{heading} {{", *statements, "}"], 0)
