"""What the catalogue says about a case: its family, what bounds it, and what it reads."""

import functools

from codegen.catalogue.model import Catalogue, Op
from codegen.kernel.backward import backward_program
from codegen.kernel.facts import of_scalars
from codegen.kernel.functions import COSTLY, SCANS
from codegen.kernel.graph import Level, in_order
from codegen.kernel.program import Program, forward_program
from codegen.lower.backward import backward_signature
from codegen.rules.compositions import ops_reached

from .case import Case

FAMILIES = ("map", "move", "reduce", "index", "row", "scan", "native")


@functools.cache
def _program(op: Op, catalogue: Catalogue, backward: bool) -> Program:
    home = catalogue.home_of(op)
    if backward and None in op.gradients.values():
        return backward_program(op, backward_signature(op), home)
    return forward_program(op, home)


def _parts(case: Case) -> list[Op]:
    """The op itself, or the ops that it is composed of."""
    if case.op.body_kind != "compose":
        return [case.op]
    reached = ops_reached(case.op, case.catalogue.home_of(case.op))
    return [op for op in reached if op.body_kind != "compose"]


def _own_family(op: Op, catalogue: Catalogue) -> str:
    if op.body_kind == "native":
        return "native"
    if op.body_kind == "move":
        return "index" if op.body.calls("gather", "scatter") else "move"
    if op.over is None:
        return "map"
    if op.body.calls(*SCANS):
        return "scan"
    return "reduce" if _program(op, catalogue, False).reduced >= set(op.outputs) else "row"


def family(case: Case) -> str:
    """A composed op has that of its part which comes last in FAMILIES."""
    families = (_own_family(op, case.catalogue) for op in _parts(case))
    return max(families, key=FAMILIES.index, default="map")


def _is_costly(program: Program, catalogue: Catalogue) -> bool:
    once = set(in_order(of_scalars(program.op, catalogue, program.roots)))
    nodes = (node for node in in_order(program.results.values()) if node not in once)
    return any(node.op in COSTLY and node.level == Level.FULL for node in nodes)


def is_math_bound(case: Case) -> bool:
    """Whether it runs a native routine, or calls a costly function for each element."""
    parts = _parts(case)
    backward = case.backward and parts == [case.op]  # Not every part has a share in a gradient.
    kernels = (_program(op, case.catalogue, backward) for op in parts if op.body_kind == "kernel")
    return any(op.body_kind == "native" for op in parts) or any(
        _is_costly(k, case.catalogue) for k in kernels
    )


def is_random(case: Case) -> bool:
    return any(op.body_kind == "kernel" and op.body.calls("uniform") for op in _parts(case))


def inputs_read(case: Case) -> set[str]:
    """Without those that give only their shape, as x does to `ones_like`."""
    op = case.op
    if op.body_kind == "kernel":
        return {arg.name for arg in _program(op, case.catalogue, case.backward).reads()}
    unread = set(op.updates.values())
    if case.backward and family(case) in ("move", "index"):
        unread |= set(op.gradients)
    return {arg.name for arg in op.inputs if arg not in unread}
