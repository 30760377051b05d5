"""Sizes that are not known while a function is traced."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn


class UnknownSizeError(TypeError):
    """The value of an unknown size was needed."""


class UnknownSize:
    """
    Stands in a shape for such a size, and refuses every use as a number.

    Each reading of a shape makes new ones, because tuples take one object to be equal to itself.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return "unknown"


def _refusal(use: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise UnknownSizeError(f"an unknown size cannot be {use}")

    return refuse


_OPERATORS = "add sub mul truediv floordiv mod divmod pow lshift rshift and or xor"
for _use, _methods in {
    "an index, a slice's bound or a count": ["index"],
    "a number": ["int", "float", "bool", "array", "hash", "neg", "pos", "abs", "invert", "round"],
    "compared": ["eq", "ne", "lt", "le", "gt", "ge"],
    "an operand": [side + name for name in _OPERATORS.split() for side in ("", "r")],
}.items():
    for _method in _methods:
        setattr(UnknownSize, f"__{_method}__", _refusal(_use))


def known(size: Any) -> Any:
    """The size, or None if it is unknown."""
    return None if isinstance(size, UnknownSize) else size


def known_sizes(shape: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(map(known, shape))


def differ(size: Any, other: Any) -> bool:
    """Whether two sizes are known to differ."""
    return len({known(size), known(other)} - {None}) > 1
