"""An op's typed C++ functions: `name`, which returns its outputs, and `name_into`."""

from dataclasses import dataclass

from .. import cxx
from ..catalogue.model import Attr, Signature, TensorArg
from ..rules.values import attr_literal

_PARAMETER_TYPES = {
    "bool": "bool",
    "int": "int64_t",
    "float": "double",
    "scalar": "::opforge::Scalar",
    "pairs": "::opforge::Pairs",
    "floats": "::opforge::Floats",
    "dtype": "::opforge::DType",
    "word": "std::string_view",
    "device": "::opforge::Device",
}


@dataclass(frozen=True)
class Parameter:
    type: str
    name: str
    local: str  # Its name in the definition, which cannot clash with anything.
    default: str | None
    argument: str  # As `call` takes it.


@dataclass(frozen=True)
class Api:
    name: str
    doc: str
    inputs: list[Parameter]
    attrs: list[Parameter]
    outputs: list[Parameter]
    result_types: list[str]

    @property
    def result_type(self) -> str:
        several = f"std::tuple<{', '.join(self.result_types)}>"
        return several if len(self.result_types) > 1 else self.result_types[0]


def api_of(op: Signature, doc: str) -> Api:
    # C++ allows defaults only at the end.
    last_required = max((i for i, attr in enumerate(op.attrs) if not attr.has_default), default=-1)
    first_default = op.required_inputs if last_required < 0 else len(op.inputs)
    return Api(
        name=op.name,
        doc=doc,
        inputs=[_tensor(arg, has_default=i >= first_default) for i, arg in enumerate(op.inputs)],
        attrs=[_attr(attr, has_default=i > last_required) for i, attr in enumerate(op.attrs)],
        outputs=[_tensor(arg) for arg in op.outputs],
        result_types=[
            "std::vector<::opforge::Tensor>" if a.is_list else "::opforge::Tensor"
            for a in op.outputs
        ],
    )


def _tensor(arg: TensorArg, *, has_default: bool = False) -> Parameter:
    local = f"arg_{arg.name}"
    if arg.is_list:
        return Parameter("::opforge::TensorList", cxx.identifier(arg.name), local, None, local)
    return Parameter(
        "const ::opforge::Tensor&",
        cxx.identifier(arg.name),
        local,
        "{}" if has_default else None,
        f"::opforge::one({local})",
    )


def _attr(attr: Attr, *, has_default: bool) -> Parameter:
    if attr.type in ("ints", "axes"):
        plain = "IntsOrWord" if attr.words else "IntsArgument"
        kind = f"const ::opforge::{'OptionalInts' if attr.optional else plain}&"
    else:
        kind = _PARAMETER_TYPES[attr.type]
        kind = f"std::optional<{kind}>" if attr.optional else kind
        kind = f"const {kind}&" if attr.type in ("pairs", "floats") else kind
    local = f"arg_{attr.name}"
    default = attr_literal(attr, attr.default) if has_default else None
    return Parameter(
        kind, cxx.identifier(attr.name), local, default, f"::opforge::to_attr({local})"
    )
