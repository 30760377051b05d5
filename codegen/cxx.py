"""Spelling names, text and numbers in C++, so that nothing from a catalogue becomes code."""

import math
import re
import textwrap
from collections.abc import Iterable

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t
    while xor xor_eq
"""
_MACROS = "alloca assert errno linux offsetof setjmp stderr stdin stdout unix va_arg va_end"
_IN_THE_HEADER = "std opforge catalogue descriptors dtype_infos int64_t uint64_t"
_TAKEN = frozenset(f"{_KEYWORDS} {_MACROS} {_IN_THE_HEADER}".split())


def identifier(name: str) -> str:
    """The name in the C++ API. A keyword, or what may be a macro, gets an underscore."""
    may_be_macro = len(name) > 1 and name.isupper()
    return f"{name}_" if name in _TAKEN or may_be_macro else name


def string(text: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return '"' + "".join(escaped) + '"'


def comment(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    # A backslash at the end of a line, or its trigraph, would continue the comment.
    lines = [re.sub(r"(\\|\?\?/)$", r"\1.", line) for line in textwrap.wrap(printable, 96)]
    return "\n".join(f"// {line}" for line in lines)


def number(value: bool | int | float) -> str:
    """A literal of type bool, int64_t, uint64_t or double."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        if value == -(2**63):
            return "INT64_MIN"
        return f"int64_t{{{value}}}" if value < 2**63 else f"uint64_t{{{value}U}}"
    if math.isnan(value):
        return "::opforge::quiet_nan<double>()"
    if math.isinf(value):
        return f"{'-' if value < 0 else ''}::opforge::infinity<double>()"
    return repr(value)


def boolean(value: object) -> str:
    return "true" if value else "false"


def braces(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def enumerator(word: str) -> str:
    return f"k{word.capitalize()}"


def machine_type(name: str) -> str:
    """The C++ type of a dtype, as a kernel computes or stores it."""
    floats = {"float32": "float", "float64": "double", "float16": "Float16", "bfloat16": "Bfloat16"}
    return floats.get(name, name if name == "bool" else f"{name}_t")


def indented(statements: Iterable[str], depth: int) -> str:
    """Lays statements out by their braces."""
    lines = []
    for line in "\n".join(statements).split("\n"):
        depth -= line.startswith("}")
        lines.append("  " * depth + line)
        depth += line.endswith("{")
    return "\n".join(lines)
