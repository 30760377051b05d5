"""Types an op's expressions, and gathers all that is generated for it."""

from dataclasses import dataclass, field

from .. import cxx
from ..catalogue.dtypes import BOOL
from ..catalogue.model import Catalogue, Op, Signature, TensorArg
from ..diagnostics import CatalogueError, Report, each
from ..kernel.program import backward_program, forward_program
from ..kernel.stages import check_indices
from ..rules.checks import require_statements, shape_statements
from ..rules.compositions import Composition, calls_of, depends_on_data, is_inlined
from ..rules.gradients import GradientTranslator
from ..rules.moves import (
    has_constant_terms,
    index_inputs,
    move_statements,
    only_measured,
    returns_views,
)
from ..rules.op_calls import descriptor
from ..rules.scope import Scope
from ..rules.stored import stored_attrs
from ..rules.types import type_variable_cxx
from .api import Api, api_of
from .backward import backward_signature
from .descriptor import Descriptor, describe, inner_name
from .elements import output_checks
from .expansion import Expansion
from .functors import KernelTable
from .kernel_body import KernelBody, may_be_summed


@dataclass
class LoweredOp:
    op: Op
    descriptors: list[Descriptor] = field(default_factory=list)  # Forward, then any backward one.
    apis: list[Api] = field(default_factory=list)
    tables: list[KernelTable] = field(default_factory=list)
    functions: dict[str, list[str]] = field(
        default_factory=dict
    )  # By heading: what its bodies call.
    callees: dict[Op, None] = field(default_factory=dict)
    has_linear_part: bool = False  # A move whose transpose is not the op itself.

    @property
    def name(self) -> str:
        return self.op.name


def lower_op(op: Op, catalogue: Catalogue) -> LoweredOp:
    lowered = LoweredOp(op)
    report, backward = Report(), backward_signature(op) if op.gradients else None
    with report.within():
        _lower_forward(lowered, catalogue)
    with report.within():
        written = _written_gradients(lowered, backward, catalogue) if backward else None
    report.stop_on_mistake()
    lowered.apis.append(api_of(op, lowered.descriptors[0].doc))
    if backward and written:
        _lower_backward(lowered, backward, written, catalogue)
        note = " It may return views of those." if any(op.gradients.values()) else ""
        lowered.apis.append(api_of(backward, backward.doc + note))
    return lowered


@dataclass
class _Body:
    """What a body adds to its descriptor."""

    family: str
    reads: set[TensorArg]
    run: list[str]
    rule: list[str] = field(default_factory=list)
    expand: list[str] = field(default_factory=list)


def _conditions(op: Op, scope: Scope) -> list[str]:
    checks = each(lambda code: require_statements(code, scope), op.require)
    return [line for lines in checks for line in lines]


def _lower_forward(lowered: LoweredOp, catalogue: Catalogue) -> None:
    op, scope = lowered.op, Scope(lowered.op)
    report = Report()
    with report.within():
        conditions = _conditions(op, scope)
    with report.within():
        shapes = shape_statements(op, scope) if op.shapes else []
    with report.within():
        body = _FORWARD_BODIES[op.body_kind](lowered, scope, catalogue)
    report.stop_on_mistake()
    stored = [
        f"body::check_stored(call, {op.attrs.index(attr)}, {type_variable_cxx(output.type, op)});"
        for attr, output in stored_attrs(op, catalogue)
    ]
    rule = scope.declarations() + conditions + stored + shapes + body.rule
    unread = set(op.inputs) - body.reads
    described = describe("forward", op, family=body.family, unread=unread, rule=rule, run=body.run)
    if is_inlined(op, catalogue):
        described.fields["inlined"] = inner_name(op, "inlined")
    flags = {
        "returns_views": returns_views(op),
        "data_dependent": depends_on_data(op, catalogue),
        "gradient_undeclared": not op.declares_gradient,
        "is_predicate": op.outputs[0].type.fixed == BOOL,
    }
    described.fields.update({name: "true" for name, is_set in flags.items() if is_set})
    lowered.descriptors.append(described)


def _forward_kernel(lowered: LoweredOp, scope: Scope, catalogue: Catalogue) -> _Body:
    program = forward_program(lowered.op, catalogue)
    check_indices(program, catalogue)
    body = KernelBody(program, catalogue)
    lowered.tables += body.tables
    family = "kMap" if lowered.op.over is None else "kReduce"
    return _Body(family, program.reads(), body.statements, output_checks(program, scope))


def _forward_move(lowered: LoweredOp, _scope: Scope, _catalogue: Catalogue) -> _Body:
    op = lowered.op
    heading = "void build_plan([[maybe_unused]] const Call& call, plan::Scope& scope)"
    lowered.functions[heading] = move_statements(op)
    rule = (
        [] if op.shapes else [f"plan::infer_shapes(call, {_descriptor(op)}, build_plan, shapes);"]
    )
    return _Body(
        "kMove", set(op.inputs) - only_measured(op), ["plan::run(call, build_plan);"], rule
    )


def _forward_composed(lowered: LoweredOp, _scope: Scope, catalogue: Catalogue) -> _Body:
    op, composition = lowered.op, Composition(lowered.op, catalogue)
    calls_of(op, catalogue)  # Refuses a circle of calls.
    lowered.callees |= composition.callees
    lowered.functions["Results composed(const Call& call)"] = composition.statements
    if is_inlined(op, catalogue):
        scope = Scope(op)
        conditions = _conditions(op, scope)
        lowered.functions["Results inlined(const Call& call)"] = [
            *scope.declarations(),
            *conditions,
            *(["composition::trace_conditions(call);"] if conditions else []),
            "return composition::evaluate(call, call.op, composed);",
        ]
    rule = (
        []
        if op.shapes
        else [f"composition::infer_shapes(call, {_descriptor(op)}, composed, shapes);"]
    )
    return _Body("kCompose", set(op.inputs), ["composition::run(call, composed);"], rule)


def _forward_native(lowered: LoweredOp, _scope: Scope, _catalogue: Catalogue) -> _Body:
    return _Body("kNative", set(lowered.op.inputs), [f"native::{lowered.op.body.text}(call);"])


_FORWARD_BODIES = {
    "kernel": _forward_kernel,
    "move": _forward_move,
    "compose": _forward_composed,
    "native": _forward_native,
}


def _descriptor(op: Op) -> str:
    return descriptor(op.namespace, op.name)


def _lower_backward(
    lowered: LoweredOp, backward: Signature, body: _Body, catalogue: Catalogue
) -> None:
    op = lowered.op
    automatic = [a for a in backward.outputs if a.gradient_of and not op.gradients[a.gradient_of]]
    if automatic and op.body_kind == "native":
        raise CatalogueError(op.at, "the gradient of a native op must be written out")
    if automatic:
        _DERIVED_GRADIENTS[op.body_kind](lowered, backward, body, catalogue)
    described = describe(
        "backward",
        backward,
        family=body.family,
        unread=set(backward.inputs) - body.reads,
        rule=[f"rule::backward_rule(call, {_descriptor(op)}, shapes);"],
        run=body.run,
        adjoints=automatic if op.body_kind == "move" else [],
    )
    described.expand.extend(body.expand)
    lowered.descriptors.append(described)


def _written_gradients(lowered: LoweredOp, backward: Signature, catalogue: Catalogue) -> _Body:
    scope, lines = Scope(backward), []
    for index, (arg, code) in enumerate(lowered.op.gradients.items()):
        if code is not None:
            translator = GradientTranslator(code, scope, lowered.op, catalogue)
            lines += translator.statements(arg, index)
            lowered.callees |= translator.callees
    if not lines:
        return _Body("kMove", set(), [])
    heading = "void expressions(const Call& call, body::Delivery deliver)"
    lowered.functions[heading] = scope.declarations() + lines
    reads = {arg for arg in backward.inputs if arg.name in scope.used}
    run, expand = (f"expressions(call, {owner}::deliver);" for owner in ("body", "expansion"))
    return _Body("kMove", reads, [run], expand=[expand])


def _derive_kernel(
    lowered: LoweredOp, backward: Signature, body: _Body, catalogue: Catalogue
) -> None:
    op = lowered.op
    program = backward_program(op, backward, catalogue)
    kernels = KernelBody(program, catalogue)
    lowered.tables += kernels.tables
    # Only a single pass may write in place: a later one would read what it overwrote.
    is_summed = any(may_be_summed(op, arg) for arg in op.gradients)
    body.family = "kReduce" if body.run or op.over is not None or is_summed else "kMap"
    body.run += kernels.statements
    body.reads |= program.reads()
    expansion = Expansion(backward_program(op, backward, catalogue, again=True), catalogue)
    body.expand += expansion.statements()
    lowered.callees |= dict.fromkeys(expansion.callees)


def _derive_move(lowered: LoweredOp, backward: Signature, body: _Body, _: Catalogue) -> None:
    op = lowered.op
    body.run.append(f"plan::run_backward(call, {_descriptor(op)}, build_plan);")
    body.expand += ["expansion::run_adjoints(call);"] if body.expand else []
    body.reads |= set(backward.inputs[-len(op.outputs) :]) | index_inputs(op)
    lowered.has_linear_part = has_constant_terms(op)


def _derive_composed(lowered: LoweredOp, backward: Signature, body: _Body, _: Catalogue) -> None:
    op = lowered.op
    automatic = cxx.braces(str(k) for k, code in enumerate(op.gradients.values()) if code is None)
    for statements, owner in ((body.run, "body"), (body.expand, "expansion")):
        arguments = f"call, {_descriptor(op)}, composed, {automatic}, {owner}::deliver"
        statements.append(f"composition::run_backward({arguments});")
    body.reads |= {*op.inputs, *backward.inputs[-len(op.outputs) :]}


_DERIVED_GRADIENTS = {"kernel": _derive_kernel, "move": _derive_move, "compose": _derive_composed}
