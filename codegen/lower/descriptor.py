"""An op's constant descriptor."""

import ast
from collections.abc import Collection
from dataclasses import dataclass

from .. import cxx
from ..catalogue.dtypes import KINDS
from ..catalogue.model import Attr, Op, Signature, TensorArg, TypeVariable
from ..rules.types import derivation_cxx
from ..rules.values import dtype_constant

_ATTR_TYPES = {"axes": "kInts", "dtype": "kDType"}


@dataclass(frozen=True)
class Descriptor:
    role: str  # forward or backward: the prefix of its tables and functions.
    signature: Signature
    family: str
    arrays: list[str]
    inputs: list[str]
    attrs: list[str]
    outputs: list[str]
    types: list[str]
    rule: list[str]
    run: list[str]

    @property
    def keeps_shape(self) -> bool:
        """Whether the rule has nothing to say of a map whose inputs all have one shape."""
        op = self.signature
        if not isinstance(op, Op) or self.family != "kMap" or op.require or len(op.outputs) > 1:
            return False
        names = [arg.name for arg in op.inputs]
        rule = ast.unparse(op.shapes[op.outputs[0].name].expression)
        return rule in (f"broadcast({', '.join(names)})", *(f"{name}.shape" for name in names))


def describe(
    role: str,
    op: Signature,
    *,
    family: str,
    unread: Collection[TensorArg],
    rule: list[str],
    run: list[str],
) -> Descriptor:
    arrays: list[str] = []

    def array(kind: str, items: list[str]) -> str:
        if not items:
            return "{}"
        arrays.append(f"constexpr {kind} {role}_list{len(arrays)}[] = {cxx.braces(items)};")
        return f"{role}_list{len(arrays) - 1}"

    def attr_spec(attr: Attr) -> str:
        kind = _ATTR_TYPES.get(attr.type, cxx.enumerator(attr.type))
        words = array("std::string_view", [cxx.string(word) for word in attr.words])
        return cxx.braces(
            [cxx.string(attr.name), f"AttrType::{kind}", cxx.boolean(attr.optional), words]
        )

    def tensor_spec(arg: TensorArg) -> str:
        source = op.inputs.index(arg.gradient_of) if arg.gradient_of else -1
        flags = map(cxx.boolean, (arg.is_list, arg in unread))
        return cxx.braces(
            [cxx.string(arg.name), str(op.types.index(arg.type)), *flags, str(source)]
        )

    def type_spec(variable: TypeVariable) -> str:
        kinds = sum(1 << KINDS.index(kind) for kind in variable.allowed.kinds)
        listed = array(
            "const DTypeInfo*", [f"{dtype_constant(d)}.info()" for d in variable.allowed.dtypes]
        )
        same_as = sum(1 << op.types.index(other) for other in variable.same_as)
        derive = "nullptr"
        if variable.is_derived:
            body = f"return {derivation_cxx(variable, op)};"
            derive = f"[]([[maybe_unused]] const Call& call) {{ {body} }}"
        allowed = cxx.string(allowed_text(variable, op))
        return cxx.braces(
            [cxx.string(variable.name), f"{kinds:#06b}", listed, bin(same_as), allowed, derive]
        )

    return Descriptor(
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
    )


def allowed_text(variable: TypeVariable, op: Signature) -> str:
    """The dtypes that an input-bound variable allows, in words."""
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
