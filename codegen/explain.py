"""What the generator makes of one op, as text for a terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

from . import cxx
from .catalogue.model import Catalogue, Op
from .kernel.functions import SCANS
from .kernel.graph import in_order
from .kernel.program import backward_program, forward_program
from .kernel.show import body_text
from .limits import room_to_recurse
from .lower.ops import LoweredOp, lower_op
from .lower.python import parameters
from .lower.reference import derivation_text
from .output import render
from .rules.moves import returns_views


@room_to_recurse()
def explain(op: Op, catalogue: Catalogue) -> str:
    lowered = lower_op(op, catalogue)
    shapes = [f"{name}: {code.text}" for name, code in op.shapes.items()]
    sections = {
        "Dtypes": list(_dtypes(op, catalogue)),
        "Requires": [code.text for code in op.require],
        "Shape rule": shapes or ["follows from the body"],
        f"Body ({op.body_kind})": [op.body.text],
        "Skeleton": [_skeleton(op, catalogue)],
        "Gradient": list(_gradient(lowered, catalogue)),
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


def _skeleton(op: Op, catalogue: Catalogue) -> str:
    if op.body_kind == "move":
        return "move: views, where the strides allow" if returns_views(op) else "move: copies"
    if op.body_kind != "kernel":
        return "compose: other ops' calls" if op.body_kind == "compose" else "native: hand-written"
    program = forward_program(op, catalogue)
    passes = [node.op for node in in_order(program.results.values()) if node.is_pass]
    if not passes:
        return "map: one pass over the elements"
    is_reduced = all(arg in program.reduced for arg in op.outputs)
    family = "map" if op.over is None else "reduce" if is_reduced else "rows"
    return f"{'scan' if SCANS.keys() & passes else family}: a pass for each of {', '.join(passes)}"


def _gradient(lowered: LoweredOp, catalogue: Catalogue) -> Iterator[str]:
    op = lowered.op
    if not op.gradients:
        yield "none: the outputs are constants" if op.declares_gradient else "not declared"
    yield from (f"grad_{arg.name} = {code.text}" for arg, code in op.gradients.items() if code)
    derived = ", ".join(arg.name for arg, code in op.gradients.items() if code is None)
    if derived and op.body_kind == "kernel":
        program = backward_program(op, lowered.descriptors[1].signature, catalogue)
        yield from body_text({arg.name: node for arg, node in program.results.items()})
    elif derived:
        way = (
            "the move, run backwards" if op.body_kind == "move" else "through the ops that it calls"
        )
        yield f"{derived}: {way}"


def _code(lowered: LoweredOp) -> Iterator[str]:
    """Each kernel's first variant, and the host's code. `opforge generate` writes the rest."""
    tables = [replace(table, functors=table.functors[:1]) for table in lowered.tables]
    if tables:
        op = replace(lowered, tables=tables)
        yield render("functors.h.j2", op=op, namespace=op.op.namespace)
    runs = {f"void {d.role}_run(const Call& call)": d.run for d in lowered.descriptors}
    for heading, statements in (lowered.functions | runs).items():
        yield cxx.indented([f"{heading} {{", *statements, "}"], 0)
