"""The host's side of a kernel's elements: their shape, their axes and their constants."""

from collections.abc import Sequence

from .. import cxx
from ..catalogue.model import Attr, Catalogue, Op, TypeVariable
from ..kernel.assignments import compute_assignments
from ..kernel.emit import Emitter, Names
from ..kernel.graph import Level, Node
from ..kernel.lineups import new_axes
from ..kernel.numbers import narrowed_numbers, types_met
from ..kernel.program import Program
from ..kernel.typer import WIDENED, Typer, whole_exponents
from ..rules.functions import RULE_FUNCTIONS
from ..rules.op_calls import descriptor
from ..rules.scope import Scope
from ..rules.translator import Translator
from ..rules.types import type_variable_cxx
from ..rules.values import INT


def axes_cxx(op: Op) -> str:
    """The axes that `over` names, or None for all."""
    if not isinstance(op.over, Attr):
        return "std::nullopt" if op.over == "all" else f"Ints{{{op.over}}}"
    index = op.attrs.index(op.over)
    single = f"rule::one_axis(call.optional_attr<int64_t>({index}))"
    return single if op.over.type == "int" else f"call.optional_attr<Ints>({index})"


def host_values(nodes: Sequence[Node], prefix: str = "v") -> tuple[list[str], list[str]]:
    """The statements that compute uniform nodes on the host, and an expression for each."""
    typer = Typer({}, lambda _: False)
    emitter = Emitter(lambda typed: _host_value(typed.node, typed.type.name), Names({}, prefix))
    real = Typer({}, lambda _: False, real_powers=True)

    def value_of(node: Node) -> str:
        if node.op == "host":
            return str(node.value.cxx)
        value = emitter.value(typer.natural(node))
        signs = [f"{emitter.value(typer.natural(e))} < 0" for e in whole_exponents(node)]
        if not signs:
            return value
        fraction = emitter.value(real.natural(node))
        return f"({' || '.join(signs)} ? Scalar({fraction}) : Scalar({value}))"

    values = list(map(value_of, nodes))
    return emitter.lines, values


def _host_value(node: Node, dtype: str) -> str:
    return f"Scalar({node.value.cxx}).as<{cxx.machine_type(dtype)}>()"


def width_choice(program: Program, catalogue: Catalogue) -> list[str]:
    """Declares `widened`, if an attribute may be too large for the integers that it meets."""
    numbers = narrowed_numbers(program, compute_assignments(program, catalogue))
    if not numbers:
        return []
    lines, values = host_values(numbers)
    dtypes = (type_variable_cxx(variable, program.op) for variable in types_met(program))
    choice = f"body::widening({cxx.braces(values)}, {cxx.braces(dtypes)})"
    return ["DType widened;", "{", *lines, f"widened = {choice};", "}"]


def bound_kernel(
    table: str,
    key: Sequence[TypeVariable],
    casts: Sequence[TypeVariable],
    constants: Sequence[Node],
    op: Op,
) -> list[str]:
    """Computes a region's constants, and picks its variant as `kernel`."""

    def dtypes(variables: Sequence[TypeVariable]) -> list[str]:
        return ["widened" if v is WIDENED else type_variable_cxx(v, op) for v in variables]

    lines, values = host_values(constants)
    formats = [f"{dtype}.info()->format" for dtype in dtypes(casts)]
    lines += [f"const Scalar values[] = {cxx.braces(values)};"] if values else []
    lines += [f"const FloatFormat formats[] = {cxx.braces(formats)};"] if formats else []
    given = cxx.braces(["values" if values else "nullptr", "formats" if formats else "nullptr"])
    return [
        *lines,
        f"const BoundKernel kernel({table}_kernel, {cxx.braces(dtypes(key))}, {given});",
    ]


def new_axes_cxx(program: Program, scope: Scope | None = None) -> str:
    op = program.op
    translator = Translator(op.body, scope or program.scope, RULE_FUNCTIONS)
    return cxx.braces(
        f"{{{op.inputs.index(arg)}, rule::known({translator.typed(axis, INT).cxx})}}"
        for arg, axis in new_axes(op).items()
    )


def is_fused(op: Op) -> bool:
    """For an op that has a program: whether that is made of a composition's calls."""
    return op.body_kind == "compose"


def call_name(op: Op) -> str:
    """The variable that holds the call, with its inputs lined up."""
    return "lined.call()" if new_axes(op) or (is_fused(op) and op.over is not None) else "call"


def element_statements(program: Program, scope: Scope) -> list[str]:
    """Lines the inputs up. With the key `over`, also declares `elements`, `axes` and `kept`."""
    op = program.op
    if is_fused(op):
        return _fused_statements(program)
    lines = (
        [f"const body::LinedUp lined(call, {new_axes_cxx(program, scope)});"]
        if new_axes(op)
        else []
    )
    if op.over is None:
        return lines
    return [
        *lines,
        f"const Shape elements = body::elements_of({call_name(op)}, {len(op.inputs)});",
        f"const std::optional<Ints> axes = {axes_cxx(op)};",
        "const Shape kept = rule::reduced(elements, axes, true);",
    ]


def squeezed_inputs(program: Program) -> str:
    """A bit for each input of a fused op that lacks the axes of the rows."""
    nodes = (program.graph.input(arg) for arg in program.op.inputs)
    return bin(sum((node.level == Level.REDUCED) << i for i, node in enumerate(nodes)))


def _fused_statements(program: Program) -> list[str]:
    """They make the calls one by one where the tensors do not line up as the kernel assumes."""
    op, own = program.op, descriptor(program.op.namespace, program.op.name)
    unfused = "composition::run(call, composed)"
    if program.is_backward:
        gradients = cxx.braces(map(str, range(len(op.gradients))))
        unfused = f"composition::run_backward(call, {own}, composed, {gradients}, body::deliver)"
    if op.over is None:
        return [f"if (!composition::is_one_map(call, {own})) return {unfused};"]
    ends = program.signature.inputs[-len(op.outputs) :] if program.is_backward else op.outputs
    results = (arg in program.reduced for arg in ends)
    masks = f"{squeezed_inputs(program)}, {sum(flag << k for k, flag in enumerate(results)):#b}"
    return [
        f"const std::optional<Ints> axes = {axes_cxx(op)};",
        f"const composition::FusedRows lined(call, {own}, composed, axes, {masks});",
        f"if (!lined.fits()) return {unfused};",
        "const Shape& elements = lined.elements();",
        "const Shape kept = rule::reduced(elements, axes, true);",
    ]


def output_checks(program: Program, scope: Scope) -> list[str]:
    """For the op's rule: its `shape` must be one that the kernel fills."""
    op, lines = program.op, element_statements(program, scope)
    if op.over is None:
        return [*lines, f"body::check_map({call_name(op)}, {len(op.inputs)}, shapes);"]
    for i, arg in enumerate(op.inputs):
        lines += [f"body::check_reduced({call_name(op)}, {i}, kept);"] * (arg in program.reduced)
    for k, arg in enumerate(op.outputs):
        own = "kept" if arg in program.reduced else "elements"
        lines.append(f'body::check_output("{arg.name}", shapes[{k}][0], {own});')
    return lines
