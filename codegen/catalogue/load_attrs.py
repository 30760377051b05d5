"""An op's `attrs`, and literal values for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..diagnostics import each, unknown
from ..limits import MAX_RANK
from .dtypes import DType
from .model import Attr
from .source import Value

ATTR_TYPES = ("bool", "int", "float", "scalar", "ints", "floats", "axes", "pairs", "dtype")


def load_attrs(
    entries: Sequence[tuple[Value, Value]], dtypes: Mapping[str, DType]
) -> tuple[Attr, ...]:
    loaded: dict[str, Attr] = {}

    def load(entry: tuple[Value, Value]) -> Attr:
        name = entry[0].data
        loaded[name] = _load_attr(name, entry[1], dtypes, loaded)
        return loaded[name]

    return each(load, entries)


def _load_attr(
    name: str, entry: Value, dtypes: Mapping[str, DType], earlier: Mapping[str, Attr]
) -> Attr:
    fields = entry.fields(
        ("type", "default", "keyword", "length", "words", "else"), required=("type",)
    )
    declared = fields["type"]
    if isinstance(declared.data, list):
        bare = Attr(name, "word", words=_words(declared))
    else:
        kind = declared.string().removesuffix("?")
        if kind not in ATTR_TYPES:
            raise declared.error(unknown("attribute type", kind, ATTR_TYPES))
        bare = Attr(name, kind, optional=declared.string().endswith("?"))
    if not fields.keys().isdisjoint(("length", "words", "else")):
        bare = _sized(bare, entry, fields, earlier)
    default = attr_value(bare, fields["default"], dtypes) if "default" in fields else None
    keyword = "keyword" in fields and fields["keyword"].boolean()
    return replace(bare, has_default="default" in fields, default=default, keyword=keyword)


def _words(listed: Value) -> tuple[str, ...]:
    words = tuple(word.string() for word in listed.sequence())
    if not words or len(set(words)) < len(words):
        raise listed.error("list each word once, and one at least")
    return words


def _sized(
    bare: Attr, entry: Value, fields: Mapping[str, Value], earlier: Mapping[str, Attr]
) -> Attr:
    if bare.type != "ints" or "length" not in fields:
        raise entry.error("'length', 'words' and 'else' need the type ints, and a 'length'")
    length = fields["length"].integer()
    if not 0 < length <= MAX_RANK:
        raise fields["length"].error(f"expected a length from 1 to {MAX_RANK}, not {length}")
    if bare.optional != ("else" in fields) or {"else", "words"} <= fields.keys():
        raise entry.error(
            "with a 'length', the type 'ints?' needs 'else', and 'ints' may have 'words'"
        )
    alike = {
        name: attr for name, attr in earlier.items() if attr.length == length and not attr.optional
    }
    otherwise = (
        alike[fields["else"].word("earlier attribute of this length", alike)]
        if bare.optional
        else None
    )
    words = _words(fields["words"]) if "words" in fields else ()
    return replace(bare, words=words, length=length, otherwise=otherwise)


def attr_value(attr: Attr, value: Value, dtypes: Mapping[str, DType]) -> Any:
    if value.data is None and attr.optional:
        return None
    items = value.sequence() if isinstance(value.data, list) else [value]
    match "word" if attr.words and isinstance(value.data, str) else attr.type:
        case "bool":
            return value.boolean()
        case "int":
            return _int64(value)
        case "float":
            return float(number(value))
        case "scalar":
            return number(value)
        case "ints" | "axes":
            return [_int64(item) for item in items]
        case "floats":
            return [float(number(item)) for item in items]
        case "pairs":
            return [_pair(item) for item in value.sequence()]
        case "dtype":
            return dtypes[value.word("dtype", dtypes)]
        case _:
            return value.word("word", attr.words)


def number(value: Value) -> int | float:
    if not isinstance(value.data, int | float):
        raise value.expected("a number")
    if isinstance(value.data, int) and not -(2**63) <= value.data < 2**64:
        raise value.error(f"{value.data} does not fit 64 bits")
    return value.data


def _int64(value: Value) -> int:
    if abs(value.integer()) >= 2**63:
        raise value.error(f"{value.data} does not fit 64 bits")
    return value.integer()


def _pair(value: Value) -> list[int]:
    if len(value.sequence()) != 2:
        raise value.error(f"expected a pair, not {len(value.data)} values")
    return [_int64(item) for item in value.sequence()]
