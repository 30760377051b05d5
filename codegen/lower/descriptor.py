"""An op's constant descriptor."""

import ast
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import cxx
from ..catalogue.dtypes import KINDS
from ..catalogue.model import Attr, Op, Signature, TensorArg, TypeVariable
from ..kernel.lineups import new_axes
from ..rules.moves import returns_views
from ..rules.types import derivation_cxx
from ..rules.values import default_attr, dtype_constant
from .python import parameters

# C++ wants them in the order of their declaration.
_FIELDS = (
    *("parameters", "positional", "inlined", "returns_views", "data_dependent"),
    *("gradient_undeclared", "only_reshapes", "is_predicate", "is_element_wise", "checks_indices"),
    *("channel_axis", "saving", "from_saved", "plain"),
)


class TensorSpec(NamedTuple):
    name: str
    type: int
    is_list: bool
    is_shape_only: bool
    gradient_of: int
    updates: int
    is_adjoint: bool
    is_optional: bool
    is_in_place: bool

    def __str__(self) -> str:
        return cxx.braces([cxx.string(self.name), *(str(value).lower() for value in self[1:])])


@dataclass(frozen=True)
class Descriptor:
    role: str  # forward, backward, saving or from_saved: the prefix of its tables and functions.
    signature: Signature
    family: str
    arrays: list[str]
    inputs: list[TensorSpec]
    attrs: list[str]
    outputs: list[TensorSpec]
    types: list[str]
    rule: list[str]
    run: list[str]
    has_adjoints: bool
    unread: Collection[TensorArg]
    expand: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)  # Those of Op that have defaults.

    @property
    def ordered_fields(self) -> list[tuple[str, str]]:
        return sorted(self.fields.items(), key=lambda pair: _FIELDS.index(pair[0]))

    @property
    def doc(self) -> str:
        gives_views = isinstance(self.signature, Op) and returns_views(self.signature)
        note = " Returns views of its input where the strides allow."
        return self.signature.doc + (note if gives_views else "")

    @property
    def keeps_shape(self) -> bool:
        """Whether it is a map whose rule only broadcasts the inputs."""
        op = self.signature
        if not isinstance(op, Op) or self.family != "kMap":
            return False
        if (
            op.require
            or op.dims
            or op.updates
            or len(op.outputs) > 1
            or new_axes(op)
            or not op.shapes
        ):
            return False
        names = [arg.name for arg in op.inputs]
        rule = ast.unparse(op.shapes[op.outputs[0].name].expression)
        return rule in (f"broadcast({', '.join(names)})", f"{', '.join(names)}.shape")


def describe(
    role: str,
    op: Signature,
    *,
    family: str,
    unread: Collection[TensorArg],
    rule: list[str],
    run: list[str],
    adjoints: Collection[TensorArg] = (),
    in_place: Collection[TensorArg] = (),
) -> Descriptor:
    arrays: list[str] = []

    def array(kind: str, items: list[str]) -> str:
        if not items:
            return "{}"
        arrays.append(f"{kind} {role}_list{len(arrays)}[] = {cxx.braces(items)};")
        return f"{role}_list{len(arrays) - 1}"

    def attr_spec(attr: Attr) -> str:
        kind = cxx.enumerator(runtime_type(attr)).replace("Dtype", "DType")
        words = array("std::string_view", [cxx.string(word) for word in attr.words])
        default = (
            f"[](const AttrSpec&) {{ return {default_attr(attr)}; }}"
            if attr.has_default
            else "nullptr"
        )
        optional = cxx.boolean(attr.optional)
        return cxx.braces([cxx.string(attr.name), f"AttrType::{kind}", optional, words, default])

    def tensor_spec(arg: TensorArg) -> TensorSpec:
        silent = {own: own for own in op.silent_updates.values()} if isinstance(op, Op) else {}
        updated = (op.updates if isinstance(op, Op) else {}).get(arg) or silent.get(arg)
        source, target = (op.inputs.index(a) if a else -1 for a in (arg.gradient_of, updated))
        flags = arg in adjoints, arg.is_optional, arg in in_place
        own = op.types.index(arg.type)
        return TensorSpec(arg.name, own, arg.is_list, arg in unread, source, target, *flags)

    def type_spec(variable: TypeVariable) -> str:
        kinds, same_as = variable_bits(variable, op)
        listed = array(
            "DTypeInfo const*", [f"{dtype_constant(d)}.info()" for d in variable.allowed.dtypes]
        )
        derive = "nullptr"
        if variable.is_derived:
            body = f"return {derivation_cxx(variable, op)};"
            derive = f"[]([[maybe_unused]] const Call& call) {{ {body} }}"
        allowed = cxx.string(allowed_text(variable, op))
        return cxx.braces(
            [cxx.string(variable.name), f"{kinds:#06b}", listed, bin(same_as), allowed, derive]
        )

    described = Descriptor(
        role,
        op,
        family,
        arrays,
        inputs=list(map(tensor_spec, op.inputs)),
        attrs=list(map(attr_spec, op.attrs)),
        outputs=list(map(tensor_spec, op.outputs)),
        types=list(map(type_spec, op.types)),
        rule=rule,
        run=run,
        has_adjoints=bool(adjoints),
        unread=unread,
    )
    if isinstance(op, Op) and role == "forward":
        places = array("int", [str(op.parameters.index(name)) for name in op.positional])
        described.fields["parameters"] = cxx.string(parameters(op))
        described.fields["positional"] = inner_name(op, places) if op.positional else "{}"
    return described


def runtime_type(attr: Attr) -> str:
    return "ints" if attr.type == "axes" else attr.type


def variable_bits(variable: TypeVariable, op: Signature) -> tuple[int, int]:
    """Of the kinds that it allows, and of the variables whose dtypes it allows."""
    kinds = sum(1 << KINDS.index(kind) for kind in variable.allowed.kinds)
    return kinds, sum(1 << op.types.index(other) for other in variable.same_as)


def inner_name(op: Op, name: str) -> str:
    """Of something in the op's own namespace."""
    return f"::opforge::generated::{op.namespace}_ops::op_{op.name}::{name}"


def allowed_text(variable: TypeVariable, op: Signature) -> str:
    """The dtypes that a variable allows, in words."""
    if variable.allowed.kinds == set(KINDS):
        return "any dtype"
    nouns = {
        "bool": "bool",
        "int": "a signed integer",
        "uint": "an unsigned integer",
        "float": "a float",
    }
    parts = [
        f"that of {next(a.name for a in op.inputs if a.type is other)}"
        for other in variable.same_as
    ]
    parts += [nouns[kind] for kind in KINDS if kind in variable.allowed.kinds]
    return " or ".join(parts + [dtype.name for dtype in variable.allowed.dtypes])
