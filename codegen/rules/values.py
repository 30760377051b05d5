"""The types of rule expressions, and their C++ forms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .. import cxx
from ..catalogue.dtypes import DType
from ..catalogue.model import Attr


@dataclass(frozen=True)
class Type:
    name: str
    cxx: str
    item: "Type | None" = None
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.name} or None" if self.optional else self.name

    def or_none(self) -> "Type":
        return replace(self, optional=True)

    def required(self) -> "Type":
        return replace(self, optional=False)


INT = Type("an integer", "Int")
FLOAT = Type("a number", "double")
SCALAR = Type("a scalar", "Scalar")
BOOL = Type("a condition", "Truth")
WORD = Type("a word", "std::string_view")
DTYPE = Type("a dtype", "DType")
NONE = Type("None", "std::nullopt_t")
PAIR = Type("a pair", "Pair")
TENSOR = Type("a tensor", "Tensor")
MOVED = Type("a tensor", "moves::Value")  # A tensor within a move.
INDICES = Type("a tensor of indices", "moves::Value")
DEVICE = Type("a device", "Device")
SPEC = Type("a tensor of which only the shape is known here", "Tensor")


def list_of(item: Type) -> Type:
    small = {INT: "Ints", PAIR: "Pairs"}
    return Type(f"a list (each {item})", small.get(item, f"std::vector<{item.cxx}>"), item)


INTS = list_of(INT)
PAIRS = list_of(PAIR)
FLOATS = list_of(FLOAT)
SHAPED = (TENSOR, MOVED, INDICES, SPEC)


@dataclass(frozen=True)
class Expression:
    cxx: str
    type: Type
    words: tuple[str, ...] = ()  # What a word attribute can be.
    raw: str | None = None  # The Attr of integers that may be a word.

    @property
    def stored(self) -> str:
        """As an item of a list: Ints holds plain numbers."""
        return f"{self.cxx}.value" if self.type == INT else self.cxx


def as_tensors(value: Expression) -> str:
    """A tensor or a list of them, as a vector."""
    function = "concatenate" if value.type.item else "single"
    return f"rule::{function}<{list_of(TENSOR).cxx}>({value.cxx})"


def loaded(code: str, item: Type) -> Expression:
    """An item of a list, or an optional's value, as an expression."""
    return Expression(f"{item.cxx}({code})" if item in (INT, BOOL) else code, item)


_ATTR_TYPES = {
    "bool": (BOOL, "bool"),
    "int": (INT, "int64_t"),
    "float": (FLOAT, "double"),
    "scalar": (SCALAR, "Scalar"),
    "ints": (INTS, "Ints"),
    "axes": (INTS, "Ints"),
    "floats": (FLOATS, "Floats"),
    "pairs": (PAIRS, "Pairs"),
    "dtype": (DTYPE, "DType"),
    "word": (WORD, "std::string_view"),
    "device": (DEVICE, "Device"),
}


def attr_type(attr: Attr) -> Type:
    return _ATTR_TYPES[attr.type][0]


def read_attr(attr: Attr, attrs: Sequence[Attr]) -> Expression:
    (kind, storage), index = _ATTR_TYPES[attr.type], attrs.index(attr)
    if attr.length:
        otherwise = f", {attrs.index(attr.otherwise)}" if attr.otherwise else ""
        sized = f"rule::sized_attr(call, {index}, {attr.length}{otherwise})"
        return Expression(sized, kind, attr.words, f"call.attrs[{index}]" if attr.words else None)
    if attr.optional:
        return Expression(f"call.optional_attr<{storage}>({index})", kind.or_none())
    return replace(loaded(f"call.attr<{storage}>({index})", kind), words=attr.words)


def dtype_constant(dtype: DType) -> str:
    return f"::{dtype.namespace}::{cxx.identifier(dtype.name)}"


def default_attr(attr: Attr) -> str:
    """The attribute's default, as an Attr."""
    return "Attr()" if attr.default is None else f"to_attr({attr_literal(attr, attr.default)})"


def attr_literal(attr: Attr, value: object) -> str:
    """A value of the attribute, for the C++ API's parameter or for `to_attr`."""
    if value is None:
        return "std::nullopt"
    if isinstance(value, DType):
        return dtype_constant(value)
    if isinstance(value, str):
        return f"std::string_view({cxx.string(value)})"
    if isinstance(value, list) and attr.type == "floats":
        return f"::opforge::Floats{cxx.braces(map(cxx.number, value))}"
    if isinstance(value, list):
        items = (cxx.braces(map(str, v)) if isinstance(v, list) else str(v) for v in value)
        return f"::opforge::{attr_type(attr).cxx}{cxx.braces(items)}"
    assert isinstance(value, int | float)
    return str(value) if type(value) is int and abs(value) < 2**31 else cxx.number(value)
