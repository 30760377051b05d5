"""What a primitive's inputs and attributes may be, and how they are read."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opforge import DType, Tensor
from opforge._interchange.sizes import known_sizes

_REQUIRED = object()


@dataclasses.dataclass(frozen=True)
class Argument:
    wanted: str
    has_type: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value
    rule: str = ""
    obeys: Callable[[Any], bool] = lambda _: True
    default: Any = _REQUIRED

    def optional(self, default: Any) -> "Argument":
        return dataclasses.replace(self, default=default)

    def limited(self, rule: str, obeys: Callable[[Any], bool]) -> "Argument":
        return dataclasses.replace(self, rule=rule, obeys=obeys)

    def read(self, name: str, given: Any) -> Any:
        given = given.item() if isinstance(given, np.generic) else given
        if not self.has_type(given):
            raise TypeError(f"{name} must be {self.wanted}, not {describe(given)}")
        value = self.convert(given)
        if not self.obeys(value):
            raise ValueError(f"{name} must {self.rule}, not {describe(given)}")
        return value


def bind(
    arguments: Mapping[str, Argument], values: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """Every argument's value, in order, from those given by position and by name."""
    given = dict(zip(arguments, values, strict=False))
    defaults = {name: a.default for name, a in arguments.items() if a.default is not _REQUIRED}
    found = {**defaults, **given, **named}
    if len(values) > len(arguments) or given.keys() & named or found.keys() != arguments.keys():
        texts = [*map(describe, values), *(f"{name}={describe(v)}" for name, v in named.items())]
        raise TypeError(f"it takes ({', '.join(arguments)}), not ({', '.join(texts)})")
    return {name: argument.read(name, found[name]) for name, argument in arguments.items()}


def describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype}{known_sizes(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(describe, value))})"
    return "a NumPy array" if isinstance(value, np.ndarray) else repr(value)


def _tensor_of(*kinds: str) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, Tensor) and x.dtype.kind in kinds


_is_bools, _is_floats, _is_indices = (
    _tensor_of("bool"),
    _tensor_of("float"),
    _tensor_of("int", "uint"),
)


def _is_integer(value: Any) -> bool:
    is_plain = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_plain or (_is_indices(value) and value.ndim == 0)


def _is_integers(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_integer, value))
    return _is_indices(value) and value.ndim == 1


def _integers(value: Any) -> tuple[int, ...]:
    return (int(value),) if _is_integer(value) else tuple(map(int, value))


def _is_tensors(xs: Any) -> bool:
    if not isinstance(xs, tuple | list) or not all(isinstance(x, Tensor) for x in xs):
        return False
    return len({x.dtype for x in xs}) <= 1


TENSOR = Argument("a tensor", lambda x: isinstance(x, Tensor))
BOOLS = Argument("a tensor of bools", _is_bools)
FLOATS = Argument("a tensor of floats", _is_floats)
INDICES = Argument("a tensor of integers", _is_indices)
TENSORS = Argument("a tuple or list of tensors of one dtype", _is_tensors).limited(
    "hold a tensor at least", bool
)

OPERAND = Argument("a tensor or a number", lambda x: isinstance(x, Tensor | int | float))
BOOL_OPERAND = Argument("a bool or a tensor of them", lambda x: isinstance(x, bool) or _is_bools(x))
FLOAT_OPERAND = Argument(
    "a number or a tensor of floats", lambda x: isinstance(x, int | float) or _is_floats(x)
)

FLAG = Argument("a bool", lambda value: isinstance(value, bool))
NUMBER = Argument("a number", lambda value: isinstance(value, int | float))
INTEGER = Argument("an integer", _is_integer, int)
INTEGERS = Argument("a tuple or list of integers", _is_integers, _integers)
AXES = Argument(
    "an integer, or a tuple or list of them",
    lambda value: _is_integer(value) or _is_integers(value),
    _integers,
)
PAIRS = Argument("a tuple of pairs", lambda value: isinstance(value, tuple | list))
WORD = Argument("a str", lambda value: isinstance(value, str))
DTYPE = Argument("a dtype such as mindspore.float32", lambda value: isinstance(value, DType))


def position_of(axis: int, x: Tensor) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"the axis {axis} is out of range for {describe(x)}")
    return axis % x.ndim


def may_be_equal(*shapes: Sequence[int | None]) -> bool:
    """An unknown size may be any."""
    if len({len(shape) for shape in shapes}) > 1:
        return False
    return all(len(set(known_sizes(sizes)) - {None}) <= 1 for sizes in zip(*shapes, strict=True))


def require_one_shape(*xs: Tensor) -> None:
    if not may_be_equal(*(x.shape for x in xs)):
        raise ValueError(f"its tensors must have one shape, not {describe(xs)}")


def require_one_dtype(*xs: Tensor) -> None:
    if not _is_tensors(xs):
        raise TypeError(f"its tensors must have one dtype, not {describe(xs)}")
