"""The module itself: each op's two rules, and its traits."""

from collections.abc import Sequence

from ..catalogue.model import Catalogue, Op
from ..output import render
from ..rules.compositions import ops_reached
from .axis_rules import axis_rule
from .rewriting import arguments
from .shape_rules import shape_rule

_AUTOCAST_DTYPES = {"narrow": ("float16", "bfloat16"), "float32": ("float32",)}


def torch_rules(ops: Sequence[Op], catalogue: Catalogue) -> str:
    entries = [
        {
            "name": op.name,
            "parameters": arguments(op),
            "shapes": shape_rule(op, catalogue),
            "axes": axis_rule(op, catalogue),
            "traits": ascii(_traits(op, catalogue)),
        }
        for op in ops
    ]
    return render("torch_rules.py.j2", catalogue=catalogue, entries=entries)


def _traits(op: Op, catalogue: Catalogue) -> dict[str, object]:
    return {
        "autocast": op.autocast,
        "cast_inputs": _cast_inputs(op, catalogue),
        "over": getattr(op.over, "name", None),
        "is_kernel": op.body_kind == "kernel",
        "has_written_gradient": any(op.gradients.values()),
        "has_symmetric_hessian": _has_symmetric_hessian(op, catalogue),
    }


def _cast_inputs(op: Op, catalogue: Catalogue) -> dict[str, list[int]]:
    """By autocast's dtype, the inputs that can have it. A copy would lose an update."""
    written = {arg.type for arg in (*op.updates.values(), *op.silent_updates.values())}
    return {
        name: [
            slot
            for slot, arg in enumerate(op.inputs)
            if arg.type not in written
            and catalogue.built_in.dtypes[name] in catalogue.dtypes_of(arg.type)
        ]
        for name in _AUTOCAST_DTYPES.get(op.autocast or "", ())
    }


def _has_symmetric_hessian(op: Op, catalogue: Catalogue) -> bool:
    """
    Whether its backward op is the gradient of some function. A written gradient need not be, as a
    straight-through one shows. Nor need that of a call which leaves a float input out.
    """

    def is_true(callee: Op) -> bool:
        floats = (a for a in callee.inputs if any(d.is_float for d in catalogue.dtypes_of(a.type)))
        is_whole = callee.body_kind == "move" or all(arg in callee.gradients for arg in floats)
        is_derived = callee.body_kind == "native" or not any(callee.gradients.values())
        return not callee.gradients or (is_whole and is_derived)

    return not any(op.gradients.values()) and all(map(is_true, ops_reached(op, catalogue)[1:]))
