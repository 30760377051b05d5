"""An op as Python sees it: its parameters, and their types for the stubs."""

import math
from dataclasses import dataclass

from ..catalogue.dtypes import DType
from ..catalogue.model import Attr, Op, Signature, TensorArg

_ATTR_TYPES = {
    "bool": "builtins.bool",  # A dtype has that name.
    "int": "SupportsIndex",
    "float": "float",
    "scalar": "float",
    "ints": "SupportsIndex | Sequence[SupportsIndex]",
    "axes": "SupportsIndex | Sequence[SupportsIndex]",
    "floats": "float | Sequence[float]",
    "pairs": "Sequence[Sequence[SupportsIndex]]",
    "dtype": "DType",
    "device": "Device | str",
}


@dataclass(frozen=True)
class Stub:
    name: str
    parameters: str
    result: str
    docstring: str


def parameters(op: Op, *, annotated: bool = False) -> str:
    kinds = {arg.name: _tensor_type(arg) for arg in op.inputs}
    kinds |= {attr.name: _attr_type(attr) for attr in op.attrs}
    kinds["out"] = f"{_result(op, 'Sequence[Tensor]')} | None"
    defaults = {arg.name: "None" for arg in op.inputs if arg.is_optional} | {"out": "None"}
    defaults |= {attr.name: _literal(attr.default) for attr in op.attrs if attr.has_default}
    for i, name in enumerate(op.positional):  # Python allows positional defaults only at the end.
        if any(later not in defaults for later in op.positional[i:]):
            defaults.pop(name, None)

    def parameter(name: str) -> str:
        declared, equals = (f"{name}: {kinds[name]}", " = ") if annotated else (name, "=")
        return declared + equals + defaults[name] if name in defaults else declared

    keywords = (name for name in kinds if name not in op.positional)
    return ", ".join([*map(parameter, op.positional), "*", *map(parameter, keywords)])


def stub(op: Op, doc: str) -> Stub:
    result = _result(op, "tuple[Tensor, ...]")
    return Stub(op.name, parameters(op, annotated=True), result, repr(doc))


def _tensor_type(arg: TensorArg) -> str:
    return "Sequence[Tensor]" if arg.is_list else "Operand" + " | None" * arg.is_optional


def _result(op: Signature, list_type: str) -> str:
    def kind(arg: TensorArg) -> str:
        return list_type if arg.is_list else "Tensor"

    return (
        kind(op.outputs[0])
        if len(op.outputs) == 1
        else f"tuple[{', '.join(map(kind, op.outputs))}]"
    )


def _attr_type(attr: Attr) -> str:
    kinds = [_ATTR_TYPES.get(attr.type), f"Literal{list(attr.words)}" * bool(attr.words)]
    return " | ".join([*filter(None, kinds), *["None"] * attr.optional])


def _literal(value: object) -> str:
    """A signature can hold literals only."""
    is_special = isinstance(value, float) and not math.isfinite(value)
    return "..." if is_special or isinstance(value, DType) else ascii(value)
