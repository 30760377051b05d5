"""Types an op's expressions, and gathers all that is generated for it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from .. import cxx
from ..catalogue.dtypes import BOOL
from ..catalogue.model import Catalogue, Op, Signature, TensorArg, TypeVariable
from ..diagnostics import CatalogueError, Report, each
from ..fusion.fuse import fuse
from ..fusion.last_calls import last_calls
from ..fusion.splice import Fused
from ..kernel.assignments import check_indices
from ..kernel.backward import backward_program
from ..kernel.program import Program, forward_program
from ..kernel.regions import Kind
from ..kernel.saving import SAVED
from ..kernel.schedule import may_be_summed, schedule
from ..kernel.subscripts import has_subscripts
from ..nests.aligned import names_only_axes, without_subscripts
from ..nests.gradients import derived
from ..nests.program import NestProgram, nest_program
from ..rules.checks import dims_statements, require_statements, shape_statements
from ..rules.compositions import Composition, Rewritten, calls_of, depends_on_data, is_inlined
from ..rules.gradients import GradientTranslator
from ..rules.moves import (
    has_constant_terms,
    index_inputs,
    move_statements,
    only_measured,
    only_reshapes,
    returns_views,
    scattered_in_place,
)
from ..rules.op_calls import descriptor
from ..rules.scope import Scope
from ..rules.stored import stored_attrs
from ..rules.types import type_variable_cxx
from .api import Api, api_of
from .backward import backward_signature
from .derivatives import as_op, derivative
from .descriptor import Descriptor, describe, inner_name
from .elements import axes_cxx, element_statements, is_fused, output_checks, squeezed_inputs
from .expansion import Expansion
from .kernel_body import KernelBody
from .nest_body import NestBody, nest_body, rank_checks
from .programs import Programs, programs_of
from .tables import Table

NEXT_DERIVATIVE = "const Op& next_derivative()"
_PRODUCT = "matrix_product"  # A function of the runtime.
_COMPOSED = "Results composed(const Call& call)"


@dataclass
class LoweredOp:
    op: Op
    descriptors: list[Descriptor] = field(default_factory=list)  # Forward, then any backward one.
    apis: list[Api] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    functions: dict[str, list[str]] = field(
        default_factory=dict
    )  # By heading: what its bodies call.
    callees: dict[Op, None] = field(default_factory=dict)
    expansion_callees: list[Op] = field(default_factory=list)  # Those of no other function.
    has_linear_part: bool = False  # A move whose transpose is not the op itself.
    variants: list[Descriptor] = field(default_factory=list)  # Its `saving` and its `from_saved`.
    kernels: dict[str, KernelBody | NestBody] = field(
        default_factory=dict
    )  # By the descriptor's role.
    fused: list["LoweredOp"] = field(default_factory=list)  # The ops that a composition calls.
    has_next_derivative: bool = False  # Its expansion needs the function of that name.
    # A second derivative that is compiled ahead. Few programs call one, and it is large, so it has
    # loops for the baseline instruction set only, and its CUDA kernels wait for their first use.
    is_cold: bool = False
    may_align: bool = False  # Aligned subscripts are to become maps and rows.

    @property
    def parts(self) -> list["LoweredOp"]:
        return [*self.fused, self]

    @property
    def hot_parts(self) -> list["LoweredOp"]:
        """Those with kernels for every backend."""
        return [part for part in self.parts if part.tables and not part.is_cold]

    @property
    def all_tables(self) -> list[Table]:
        return [table for part in self.parts for table in part.tables]

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def headers(self) -> list[str]:
        """Those that only some ops' host code includes."""
        native = ["native/native.h"] * (self.op.body_kind == "native")
        return native + ["bodies/subscripts.h"] * has_subscripts(self.op)


def lower_op(op: Op, catalogue: Catalogue) -> LoweredOp:
    if has_subscripts(op) and names_only_axes(op):
        with suppress(CatalogueError):  # Loop nests have wider limits, and find a mistake again.
            return _lower(LoweredOp(op, may_align=True), catalogue)
    return _lower(LoweredOp(op), catalogue)


def _lower(lowered: LoweredOp, catalogue: Catalogue) -> LoweredOp:
    op, report, programs = lowered.op, Report(), None
    with report.within():
        programs = _lower_forward(lowered, catalogue)
    backward = _backward_of(op, programs)
    with report.within():
        written = _written_gradients(lowered, backward, catalogue) if backward else None
    report.stop_on_mistake()
    lowered.apis.append(api_of(op, lowered.descriptors[0].doc))
    if backward and written:
        _lower_backward(lowered, backward, written, programs, catalogue)
        note = " It may return views of those." if any(op.gradients.values()) else ""
        lowered.apis.append(api_of(backward, backward.doc + note))
    for described in (lowered.descriptors + lowered.variants) if op.channel_axis else ():
        described.fields["channel_axis"] = str(op.channel_axis)
    return lowered


def _backward_of(op: Op, programs: Programs | None) -> Signature | None:
    """Arguments compare by identity, so all must use the signature that a program has made."""
    if programs and programs.backward:
        return programs.backward.signature
    return backward_signature(op) if op.gradients else None


@dataclass
class _Body:
    """What a body adds to its descriptor."""

    family: str
    reads: set[TensorArg]
    run: list[str]
    rule: list[str] = field(default_factory=list)
    expand: list[str] = field(default_factory=list)
    in_place: Collection[TensorArg] = ()
    programs: Programs | None = None


def _conditions(op: Op, scope: Scope) -> list[str]:
    checks = each(lambda code: require_statements(code, scope), op.require)
    return [line for lines in checks for line in lines]


def _lower_forward(lowered: LoweredOp, catalogue: Catalogue) -> Programs | None:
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
    rule = dims_statements(op) + scope.declarations() + conditions + stored + shapes + body.rule
    unread = set(op.inputs) - body.reads
    described = describe(
        "forward",
        op,
        family=body.family,
        unread=unread,
        rule=rule,
        run=body.run,
        in_place=body.in_place,
    )
    if is_inlined(op, catalogue):
        described.fields["inlined"] = inner_name(op, "inlined")
    flags = {
        "returns_views": returns_views(op),
        "data_dependent": depends_on_data(op, catalogue),
        "gradient_undeclared": not op.declares_gradient,
        "only_reshapes": only_reshapes(op) and op.gradients == {op.inputs[0]: None},
        "is_predicate": op.outputs[0].type.fixed == BOOL,
        "is_element_wise": body.family == "kMap" and bool(op.inputs),
    }
    described.fields.update({name: "true" for name, is_set in flags.items() if is_set})
    lowered.descriptors.append(described)
    return body.programs


def _forward_kernel(lowered: LoweredOp, scope: Scope, catalogue: Catalogue) -> _Body:
    if has_subscripts(lowered.op):
        return _forward_subscripts(lowered, scope, catalogue)
    return _forward_elements(lowered, forward_program(lowered.op, catalogue), scope, catalogue)


def _forward_elements(
    lowered: LoweredOp, program: Program, scope: Scope, catalogue: Catalogue
) -> _Body:
    check_indices(program, catalogue)
    body = _kernel_body(lowered, program, catalogue)
    body.rule = output_checks(program, scope)
    return body


def _forward_subscripts(lowered: LoweredOp, scope: Scope, catalogue: Catalogue) -> _Body:
    op, program = lowered.op, nest_program(lowered.op, catalogue)
    check_indices(program, catalogue)
    built_in = catalogue.built_in.ops.values()
    # The runtime of nests is built along with that of products.
    lowered.callees |= {
        o: None for o in built_in if o.body.text == _PRODUCT and o.body_kind == "native"
    }
    aligned = without_subscripts(program, catalogue) if lowered.may_align else None
    if aligned:
        body = _forward_elements(lowered, aligned, scope, catalogue)
        # It takes no lists, and its outputs are C-contiguous, like those of any loop nests.
        in_place = op.outputs if body.family == "kMap" else body.in_place
        rule = rank_checks(program) + body.rule
        return replace(body, family="kReduce", rule=rule, in_place=in_place)
    backward = derived(program, backward_signature(op)) if None in op.gradients.values() else None
    run, programs = _statements(lowered, "forward", program, catalogue), Programs(program, backward)
    return _Body("kReduce", program.reads(), run, rank_checks(program), [], op.updates, programs)


def _kernel_body(lowered: LoweredOp, program: Program, catalogue: Catalogue) -> _Body:
    op, programs = program.op, programs_of(program, catalogue)
    run = _statements(lowered, "forward", programs.forward, catalogue)
    # A single row region stores its outputs last, after it has read all that they may overwrite.
    is_one_pass = [r.kind for r in schedule(programs.forward, catalogue)] == [Kind.ROW]
    in_place = set(op.outputs) - program.reduced if is_one_pass else set()
    family = "kMap" if op.over is None else "kReduce"
    return _Body(family, program.reads(), run, in_place=in_place, programs=programs)


def _statements(lowered: LoweredOp, role: str, program: Program, catalogue: Catalogue) -> list[str]:
    body = (
        nest_body(role, program, catalogue)
        if isinstance(program, NestProgram)
        else KernelBody(role, program, catalogue)
    )
    lowered.tables += body.tables
    lowered.kernels[role] = body
    return body.statements


def _forward_move(lowered: LoweredOp, _scope: Scope, _catalogue: Catalogue) -> _Body:
    op = lowered.op
    heading = "void build_values([[maybe_unused]] const Call& call, moves::Scope& scope)"
    lowered.functions[heading] = move_statements(op)
    rule = (
        []
        if op.shapes
        else [f"moves::infer_shapes(call, {_descriptor(op)}, build_values, shapes);"]
    )
    reads, run = set(op.inputs) - only_measured(op), ["moves::run(call, build_values);"]
    return _Body("kMove", reads, run, rule, in_place=scattered_in_place(op))


def _forward_composed(lowered: LoweredOp, _scope: Scope, catalogue: Catalogue) -> _Body:
    op, composition = lowered.op, Composition(lowered.op, catalogue)
    calls_of(op, catalogue)  # Refuses a circle of calls.
    lowered.callees |= composition.callees
    lowered.fused, made = _fused_parts(op, catalogue)
    for part in lowered.fused:
        lowered.callees |= part.callees
    made = made or Rewritten(op.body)
    typed = Composition(op, catalogue, made)
    statements = Composition(
        op, catalogue, replace(made, last_calls=last_calls(typed, op, catalogue))
    ).statements
    lowered.functions[_COMPOSED] = statements
    if is_inlined(op, catalogue):
        scope = Scope(op)
        conditions = _conditions(op, scope)
        lowered.functions["Results inlined(const Call& call)"] = [
            *dims_statements(op),
            *scope.declarations(),
            *conditions,
            *(["composition::trace_conditions(call);"] if conditions or op.dims else []),
            "return composition::evaluate(call, call.op, composed);",
        ]
    rule = (
        []
        if op.shapes
        else [f"composition::infer_shapes(call, {_descriptor(op)}, composed, shapes);"]
    )
    return _Body("kCompose", set(op.inputs), ["composition::run(call, composed);"], rule)


def _fused_parts(op: Op, catalogue: Catalogue) -> tuple[list[LoweredOp], Rewritten | None]:
    """A valid composition stays valid: if its kernels would pass a limit, it has none."""
    try:
        fusion = fuse(op, catalogue)
        if fusion is None:
            return [], None
        Composition(op, catalogue, fusion.body)
        return [_lower_fused(part, catalogue) for part in fusion.parts], fusion.body
    except CatalogueError:
        return [], None


def _lower_fused(part: Fused, catalogue: Catalogue) -> LoweredOp:
    op, lowered = part.op, LoweredOp(part.op)
    composition = Composition(op, catalogue, part.body)
    lowered.callees |= composition.callees
    lowered.functions[_COMPOSED] = composition.statements
    body = _kernel_body(lowered, part.program, catalogue)
    rule = [f"composition::infer_shapes(call, {_descriptor(op)}, composed, shapes);"]
    forward = describe("forward", op, family=body.family, unread=(), rule=rule, run=body.run)
    if part.program.checks:
        forward.fields["checks_indices"] = "true"
    lowered.descriptors.append(forward)
    if backward := _backward_of(op, body.programs):
        _lower_backward(
            lowered, backward, _Body("kMove", set(backward.inputs), []), body.programs, catalogue
        )
    return lowered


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
    lowered: LoweredOp,
    backward: Signature,
    body: _Body,
    programs: Programs | None,
    catalogue: Catalogue,
) -> None:
    op = lowered.op
    automatic = [a for a in backward.outputs if a.gradient_of and not op.gradients[a.gradient_of]]
    if automatic and op.body_kind == "native":
        raise CatalogueError(op.at, "the gradient of a native op must be written out")
    if programs and programs.backward:
        _derive_kernel(lowered, programs.backward, body, catalogue)
    elif automatic:
        (_derive_move if op.body_kind == "move" else _derive_composed)(lowered, backward, body)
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
    if programs and programs.from_saved:
        _lower_variants(lowered, programs.forward, programs.from_saved, catalogue)


def _lower_variants(
    lowered: LoweredOp, forward: Program, from_saved: Program, catalogue: Catalogue
) -> None:
    op, (plain, backward) = lowered.op, lowered.descriptors
    variants = {
        "from_saved": (
            backward,
            describe(
                "from_saved",
                from_saved.signature,
                family=backward.family,
                unread=backward.unread,
                rule=backward.rule,
                run=_statements(lowered, "from_saved", from_saved, catalogue),
            ),
        )
    }
    if forward.saves:
        made = replace(SAVED, type=TypeVariable(SAVED.type.name, formula=SAVED.type.fixed))
        signature = replace(op, outputs=(*op.outputs, made), types=(*op.types, made.type))
        saves = describe(
            "saving",
            signature,
            family=plain.family,
            unread=plain.unread,
            rule=_saving_rule(forward),
            run=["forward_run(call);"],
        )
        variants["saving"] = plain, saves
    for role, (original, variant) in variants.items():
        plain.fields[role] = f"&{inner_name(op, role)}"
        variant.fields["plain"] = f"&{descriptor(op.namespace, original.signature.name)}"
        lowered.variants.append(variant)


def _saving_rule(forward: Program) -> list[str]:
    op, scope = forward.op, Scope(forward.op)
    if is_fused(op):
        arguments = f"call, {len(op.inputs)}, {axes_cxx(op)}, {squeezed_inputs(forward)}"
        lines = [f"const Shape kept = composition::fused_kept_shape({arguments});"]
    else:
        lines = element_statements(forward, scope)
    saved = f"shapes.emplace_back({len(forward.saves)}, kept);"
    return ["forward_rule(call, shapes);", *scope.declarations(), *lines, saved]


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


def _derive_kernel(lowered: LoweredOp, program: Program, body: _Body, catalogue: Catalogue) -> None:
    op, backward = program.op, program.signature
    # Only a single pass may write in place: a later one would read what it overwrote.
    is_summed = any(may_be_summed(op, arg) for arg in op.gradients)
    is_map = not (body.run or op.over is not None or is_summed or has_subscripts(lowered.op))
    body.family = "kMap" if is_map else "kReduce"
    body.run += _statements(lowered, "backward", program, catalogue)
    body.reads |= program.reads()
    if isinstance(program, NestProgram):
        body.expand += _followed(lowered, program)
        return
    if is_fused(op):
        body.expand.append(_by_calls(op, "expansion"))
        return
    expansion = Expansion(backward_program(op, backward, catalogue, again=True), catalogue)
    body.expand += expansion.statements()
    lowered.expansion_callees = [op for op in expansion.callees if op not in lowered.callees]
    lowered.callees |= dict.fromkeys(expansion.callees)


def _followed(lowered: LoweredOp, program: NestProgram) -> list[str]:
    """Calls the op again, as one that has a backward op. Whoever renders it says where that is."""
    lowered.has_next_derivative = True
    outputs = program.signature.outputs
    own = (str(k) for k, arg in enumerate(outputs) if program.is_derived(arg))
    return [
        "const Op& next = next_derivative();",
        "static const Op followed = expansion::followed_by(call.op, next);",
        f"expansion::run_followed(call, followed, {cxx.braces(own)});",
    ]


def lower_derivative(op: Op, order: int, catalogue: Catalogue) -> LoweredOp:
    """Of a kernel with subscripts, from the second on."""
    program = derivative(op, order, catalogue)
    lowered = LoweredOp(as_op(program))
    run = _statements(lowered, "forward", program, catalogue)
    unread, rule = (
        set(lowered.op.inputs) - program.reads(),
        ["rule::gradient_shapes(call, shapes);"],
    )
    described = describe("forward", lowered.op, family="kReduce", unread=unread, rule=rule, run=run)
    described.expand.extend(_followed(lowered, program))
    lowered.descriptors.append(described)
    return lowered


def _derive_move(lowered: LoweredOp, backward: Signature, body: _Body) -> None:
    op = lowered.op
    body.run.append(f"moves::run_backward(call, {_descriptor(op)}, build_values);")
    body.expand += ["expansion::run_adjoints(call);"] if body.expand else []
    body.reads |= set(backward.inputs[-len(op.outputs) :]) | index_inputs(op)
    lowered.has_linear_part = has_constant_terms(op)


def _derive_composed(lowered: LoweredOp, backward: Signature, body: _Body) -> None:
    op = lowered.op
    body.run.append(_by_calls(op, "body"))
    body.expand.append(_by_calls(op, "expansion"))
    body.reads |= {*op.inputs, *backward.inputs[-len(op.outputs) :]}


def _by_calls(op: Op, deliverer: str) -> str:
    """Runs the body again under a tape."""
    automatic = cxx.braces(str(k) for k, code in enumerate(op.gradients.values()) if code is None)
    arguments = f"call, {_descriptor(op)}, composed, {automatic}, {deliverer}::deliver"
    return f"composition::run_backward({arguments});"
