"""
An op's axis rule: a Python function that tells a trace how each axis of the inputs reaches the
outputs. `vmap` and DTensor learn from it along which axes a call can be cut or widened.
python/opforge/torch/_axes.py has the trace, and the functions of its table `f`.
"""

import ast
from collections.abc import Iterable

from ..catalogue.model import Attr, Catalogue, Op, TensorArg, TypeCall
from ..kernel.facts import scalar_inputs
from ..kernel.graph import COUNT, Node, in_order
from ..kernel.lineups import new_axes
from ..kernel.program import Program, forward_program
from ..kernel.subscripts import has_subscripts
from ..lower.backward import backward_signature
from ..rules.compositions import Composition
from ..rules.gradients import GradientTranslator
from ..rules.scope import Scope
from .index_groups import index_groups
from .rewriting import Rewriter, arguments, opening, returning


def axis_rule(op: Op, catalogue: Catalogue) -> list[str]:
    outputs = [f"v_{arg.name}" for arg in op.outputs]
    shapes = [f"{', '.join(outputs)} = shapes_{op.name}({arguments(op)})"] * bool(op.shapes)
    write = _subscripts if has_subscripts(op) else _BODIES[op.body_kind]
    body, gradients = write(op, catalogue), _written_gradients(op, catalogue)
    return [*shapes, *opening(op), *body, *gradients, returning(outputs)]


def _listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def _tensors(args: Iterable[TensorArg]) -> str:
    return _listed(f"v_{arg.name}" for arg in args)


def _assigned(op: Op, function: str, /, **parts: object) -> str:
    given = ", ".join(f"{name}={text}" for name, text in parts.items())
    tensors = f"{op.name!r}, {_tensors(op.inputs)}, {_tensors(op.outputs)}"
    return f"{_tensors(op.outputs)} = f[{function!r}]({tensors}, {given})"


def _facts(op: Op, catalogue: Catalogue, values: Iterable[ast.expr]) -> str:
    """Each is computed apart, as a condition in the body may guard it."""
    rewriter = Rewriter(op, catalogue, op.body)
    return _listed(dict.fromkeys(f"lambda: {rewriter.text(value)}" for value in values))


def _holds_sums(op: Op, catalogue: Catalogue) -> str:
    """For each output, whether its dtype takes a sum as it is, so that parts of it add up."""

    def holds(arg: TensorArg) -> object:
        widens = isinstance(arg.type.formula, TypeCall) and arg.type.formula.function == "sum_type"
        if catalogue.is_always_float(arg.type) or not widens:
            return catalogue.is_always_float(arg.type)
        return f"v_{arg.type.attr.name} is None" if arg.type.attr else True

    return _listed(map(holds, op.outputs))


def _kernel(op: Op, catalogue: Catalogue) -> list[str]:
    program, rewriter = forward_program(op, catalogue), Rewriter(op, catalogue, op.body)
    nodes = in_order(program.roots)
    named = [node.value for node in nodes if node.op in ("coord", "at", "add_at")]
    starts = [node.value for node in nodes if isinstance(node.value, Node)]
    hosts = [n for n in in_order([*nodes, *(s for s in starts if s not in named)]) if _varies(n)]
    uses_all = any(node.op == "position" and node.value for node in nodes)
    if uses_all or not all(axis.op == "literal" or _varies(axis) for axis in named):
        return ["f['refuse']()"]
    lined, scalars = new_axes(op), scalar_inputs(op, catalogue)
    call = _assigned(
        op,
        "elements",
        lined=_listed(rewriter.text(lined[arg]) if arg in lined else None for arg in op.inputs),
        scalars=_listed(arg in scalars for arg in op.inputs),
        over=_over(op),
        named=_listed(
            axis.value if not _varies(axis) else rewriter.text(_python(axis)) for axis in named
        ),
        reduced=_listed(arg in program.reduced for arg in op.outputs),
        sums=_holds_sums(op, catalogue) if _only_sums(program) else None,
        facts=_facts(op, catalogue, map(_python, hosts)),
    )
    return [call]


def _varies(node: Node) -> bool:
    """Whether it is an expression of the entry's over shapes and attributes."""
    return node.op == "host" and not node.value.python.startswith("__")


def _python(host: Node) -> ast.expr:
    return ast.parse(str(host.value.python), mode="eval").body


def _over(op: Op) -> str:
    if isinstance(op.over, Attr):
        return f"v_{op.over.name}"
    return "False" if op.over is None else "None" if op.over == "all" else str(op.over)


def _only_sums(program: Program) -> bool:
    """Whether `over` serves only sums that are outputs, and that nothing else uses."""
    nodes, sums = in_order(program.roots), set(program.results.values())
    reduced = [node for arg, node in program.results.items() if arg in program.reduced]
    passes = [
        node for node in nodes if node.is_pass or node.op == "position" or node.value == COUNT
    ]
    is_used = any(arg.is_pass for node in nodes for arg in node.args)
    return not is_used and all(n.op == "sum" and n in sums for n in (*passes, *reduced))


def _subscripts(op: Op, catalogue: Catalogue) -> list[str]:
    found = index_groups(op)
    call = _assigned(
        op,
        "subscripts",
        groups=[(group.axes, group.sums) for group in found.groups],
        leading=found.leading,
        sums=_holds_sums(op, catalogue),
        facts=_facts(op, catalogue, found.sizes),
    )
    return [call]


def _move(op: Op, catalogue: Catalogue) -> list[str]:
    body = map(Rewriter(op, catalogue, op.body, traces=True).text, op.body.statements)
    return [*body, *(f"f['overwrite'](v_{x.name}, v_{y.name})" for y, x in op.updates.items())]


def _compose(op: Op, catalogue: Catalogue) -> list[str]:
    if _tests_dtypes(op, op.body.nodes()):
        return ["f['refuse']()"]
    calls = Composition(op, catalogue).op_calls
    body = map(Rewriter(op, catalogue, op.body, calls, traces=True).text, op.body.statements)
    updates = {y.name: x for y, x in op.updates.items()} | dict(op.silent_updates)
    return [
        *body,
        *(f"f['overwrite'](v_{x.name}, v_{name})" for name, x in updates.items()),
        *(f"v_{y.name} = f['converted'](v_{y.name})" for y in op.outputs),
    ]


def _tests_dtypes(op: Op, nodes: Iterable[ast.AST]) -> bool:
    """A trace knows the dtype only of an input that is not promoted."""
    types = {variable.name for variable in op.types}
    alone = {a.name for a in op.inputs if sum(b.type is a.type for b in op.inputs) == 1}
    for part in (p for node in nodes if isinstance(node, ast.Compare) for p in ast.walk(node)):
        match part:
            case ast.Name(name) if name in types:
                return True
            case ast.Attribute(tensor, "dtype") if ast.unparse(tensor) not in alone:
                return True
    return False


def _native(op: Op, _: Catalogue) -> list[str]:
    attrs = ", ".join(f"{attr.name!r}: v_{attr.name}" for attr in op.attrs)
    return [_assigned(op, "native", function=repr(op.body.text), attrs=f"{{{attrs}}}")]


_BODIES = {"kernel": _kernel, "move": _move, "compose": _compose, "native": _native}


def _written_gradients(op: Op, catalogue: Catalogue) -> list[str]:
    """They may use an axis in any way. Those of native ops are true gradients, and so do not."""
    written = {arg: code for arg, code in op.gradients.items() if code}
    if not written or op.body_kind == "native":
        return []
    if any(_tests_dtypes(op, code.nodes()) for code in written.values()):
        return ["if f['is_backward']: f['refuse']()"]
    lines = [f"grad_{y.name} = f['arriving'](v_{y.name})" for y in op.outputs]
    for arg, code in written.items():
        translator = GradientTranslator(code, Scope(backward_signature(op)), op, catalogue)
        translator.statements(arg, 0)
        rewriter = Rewriter(op, catalogue, code, translator.op_calls, traces=True)
        lines.append(f"f['gradient'](v_{arg.name}, {rewriter.text(code.expression)})")
    # The ops in a gradient are not differentiated in turn.
    lines = ["f['is_backward'] = False", *lines, "f['is_backward'] = True"]
    return ["if f['is_backward']:", *(f"    {line}" for line in lines)]
