"""An op's schema, and the way from PyTorch's arguments to the descriptor's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from opforge._core import AttrSpec, Descriptor, TensorSpec

_LISTS = ("ints", "pairs", "floats")
_ATTR_TYPES = {
    "bool": "bool",
    "int": "SymInt",
    "float": "float",
    "scalar": "Scalar",
    "ints": "SymInt[]",
    "pairs": "SymInt[]",
    "floats": "float[]",
    "dtype": "ScalarType",
    "word": "str",
    "device": "Device",
}
# A schema has no unions, so a word in place of integers passes as a number from here on.
FIRST_WORD = -(2**61)


@dataclass(frozen=True)
class _Parameter:
    name: str
    type: str
    default: str | None = None  # As a schema spells it.

    def __str__(self) -> str:
        return f"{self.type} {self.name}" + (f"={self.default}" if self.default else "")


def _flat(value: Any, name: str, attr: AttrSpec) -> Any:
    """A bare number, a list of pairs or a word, as a list of numbers."""
    if isinstance(value, str) and attr.words:
        if value not in attr.words:
            raise ValueError(
                f"{name}: {attr.name} is '{value}'; it must be one of {', '.join(attr.words)}"
            )
        return [FIRST_WORD + attr.words.index(value)]
    if not isinstance(value, list | tuple):
        return None if value is None else [value]
    if not any(isinstance(item, list | tuple) for item in value):
        return value
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value):
        raise ValueError(f"{name}: expected pairs of integers, not {value}")
    return [number for pair in value for number in pair]


def _spelt(value: object) -> str | None:
    """None for what a schema cannot hold."""
    if isinstance(value, str):
        return f'"{value}"' if value.isascii() and value.isidentifier() else None
    if isinstance(value, int | float):
        return repr(value) if math.isfinite(value) and abs(value) < 2**63 else None
    return repr(value) if isinstance(value, list | None) else None


def _default(attr: AttrSpec) -> Any:
    return _flat(attr.default, attr.name, attr) if attr.type in _LISTS else attr.default


def _attr_parameter(attr: AttrSpec) -> _Parameter:
    """None stands for a default that cannot be spelt, unless None has a meaning of its own."""
    kind = _ATTR_TYPES[attr.type]
    default = _spelt(_default(attr)) if attr.has_default else None
    if attr.has_default and default is None and not attr.is_optional:
        return _Parameter(attr.name, f"{kind}?", "None")
    return _Parameter(attr.name, kind + "?" * attr.is_optional, default)


def _tensor_type(spec: TensorSpec, mark: str = "") -> str:
    return f"Tensor{mark}{'[]' * spec.is_list}{'?' * spec.is_optional}"


class Signature:
    """A backward op takes all by position, and last a flag for each gradient that it is to give."""

    def __init__(self, op: Descriptor, *, is_backward: bool) -> None:
        self.op = op
        self.updated = [spec.updates for spec in op.outputs if spec.updates >= 0]
        # A composition's, which it does not return. They do not keep it from having a gradient.
        self.silently_updated = [spec.updates for spec in op.inputs if spec.updates >= 0]
        self.written = written = self.updated + self.silently_updated
        self.outputs = [spec for spec in op.outputs if spec.updates < 0]
        parameters = [
            _Parameter(
                spec.name.replace(" ", "__"),  # Only a name of opforge's own has a space.
                _tensor_type(spec, f"(a{slot}!)" * (slot in written)),
                "None" if spec.is_optional else None,
            )
            for slot, spec in enumerate(op.inputs)
        ]
        parameters += map(_attr_parameter, op.attrs)
        self._defaults = [None] * len(op.inputs) + [_default(attr) for attr in op.attrs]
        if is_backward:
            parameters.append(_Parameter("wanted_", "bool[]"))
            self._defaults.append(None)
        # An Ellipsis stands for one that must be given.
        self.defaults = [
            ... if parameter.default is None else default
            for parameter, default in zip(parameters, self._defaults, strict=True)
        ]
        self.types = [parameter.type for parameter in parameters]
        self.slots = {parameter.name: slot for slot, parameter in enumerate(parameters)}
        # PyTorch's tools expect every tensor to be positional.
        leading = range(len(parameters)) if is_backward else op.positional
        self.positional = list(dict.fromkeys([*leading, *range(len(op.inputs))]))
        is_in_order = self.positional == list(range(len(parameters)))
        self._count_in_order = len(parameters) if is_in_order else None
        self.lists = {attr.name: attr for attr in op.attrs if attr.type in _LISTS}
        self._list_places = {
            i: self.lists[parameters[slot].name]
            for i, slot in enumerate(self.positional)
            if parameters[slot].name in self.lists
        }
        self.number_names = {attr.name for attr in op.attrs if attr.type in ("float", "scalar")}
        self._positional_names = [parameters[slot].name for slot in self.positional]
        results = "Tensor[]" if is_backward else ", ".join(map(_tensor_type, self.outputs))
        self.schema = f"({self._listed(parameters, len(leading))}) -> ({results})"

    def _listed(self, parameters: Sequence[_Parameter], leading: int) -> str:
        first = [parameters[slot] for slot in self.positional]
        for i, parameter in enumerate(first):
            if parameter.default is not None:
                is_last = all(later.default for later in first[i:leading])
                first[i] = parameter if is_last else replace(parameter, default=None)
            elif i >= max(leading, 1) and first[i - 1].default:  # A keyword that must be given.
                first[i] = _Parameter(parameter.name, f"{parameter.type}?", "None")
        keywords = [p for slot, p in enumerate(parameters) if slot not in self.positional]
        return ", ".join(map(str, [*first, *["*"] * bool(keywords), *keywords]))

    def refuse_lost_gradients(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        for name, x in (*zip(self._positional_names, arguments, strict=False), *keywords.items()):
            is_tensor = name in self.number_names and isinstance(x, torch.Tensor)
            if is_tensor and x.requires_grad and torch.is_grad_enabled():
                raise TypeError(
                    f"{self.op.name}: {name} is an attribute, so no gradient can reach this "
                    f"tensor; pass {name}.detach() if that is what you want"
                )

    def with_flat_lists(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        name, places, names = self.op.name, self._list_places, self.lists
        return (
            tuple(_flat(x, name, places[i]) if i in places else x for i, x in enumerate(arguments)),
            {key: _flat(x, name, names[key]) if key in names else x for key, x in keywords.items()},
        )

    def call(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        keywords = {
            name: values[slot] for name, slot in self.slots.items() if slot not in self.positional
        }
        return function(*(values[slot] for slot in self.positional), **keywords)

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """In the descriptor's order. PyTorch leaves out the arguments that equal their defaults."""
        if len(arguments) == self._count_in_order:
            return list(arguments)
        values = self._defaults.copy()
        for slot, value in zip(self.positional, arguments, strict=False):
            values[slot] = value
        for name, value in keywords.items():
            values[self.slots[name]] = value
        return values
