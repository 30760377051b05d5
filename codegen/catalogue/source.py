"""YAML values that remember where they were written."""

import ast
import functools
import itertools
import keyword
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from ..diagnostics import CatalogueError, Location, Report, nearest, unknown
from ..limits import (
    MAX_EXPRESSION_DEPTH,
    MAX_FILE_BYTES,
    MAX_YAML_CHARACTERS,
    MAX_YAML_DEPTH,
    MAX_YAML_VALUES,
)

_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"the expression is nested more than {MAX_EXPRESSION_DEPTH} deep"
_YAML_TOO_DEEP = f"lists and mappings are nested more than {MAX_YAML_DEPTH} deep"
_MOST_BITS = 1024  # Python refuses to print a far longer integer, even in a message.


@dataclass(frozen=True, eq=False)
class Value:
    """`data` is a scalar, a list of Values, or a dict from each key to (key, value) Values."""

    data: Any
    at: Location

    def error(self, cause: str) -> CatalogueError:
        return CatalogueError(self.at, cause)

    def expected(self, what: str) -> CatalogueError:
        nested = {dict: "a mapping", list: "a list", type(None): "nothing"}
        return self.error(f"expected {what}, not {nested.get(type(self.data), repr(self.data))}")

    def plain(self) -> Any:
        if isinstance(self.data, dict):
            return {key: value.plain() for key, (_, value) in self.data.items()}
        return [item.plain() for item in self.data] if isinstance(self.data, list) else self.data

    def items(self) -> list[tuple["Value", "Value"]]:
        if self.data is None:
            return []
        if not isinstance(self.data, dict):
            raise self.expected("a mapping")
        return list(self.data.values())

    def fields(
        self, allowed: Collection[str], required: Collection[str] = ()
    ) -> dict[str, "Value"]:
        report = Report()
        found = self.fields_or_guesses(allowed, report)
        missing = (name for name in required if name not in found)
        report.add(self.error(f"the key '{name}' is missing") for name in missing)
        report.stop_on_mistake()
        return found

    def fields_or_guesses(self, allowed: Collection[str], report: Report) -> dict[str, "Value"]:
        """Reports a misspelt key and reads it as the nearest, so that its value is checked too."""
        found = {key.data: value for key, value in self.items() if key.data in allowed}
        for key, value in self.items():
            if key.data not in allowed:
                report.add([key.error(unknown("key", str(key.data), allowed))])
                if guess := nearest(str(key.data), allowed):
                    found.setdefault(guess, value)
        return found

    def sequence(self) -> list["Value"]:
        if not isinstance(self.data, list):
            raise self.expected("a list")
        return self.data

    def string(self) -> str:
        if not isinstance(self.data, str):
            raise self.expected("text")
        return self.data

    def integer(self) -> int:
        if type(self.data) is not int:
            raise self.expected("an integer")
        return self.data

    def boolean(self) -> bool:
        if not isinstance(self.data, bool):
            raise self.expected("true or false")
        return self.data

    def word(self, what: str, words: Collection[str]) -> str:
        if self.string() not in words:
            raise self.error(f"{unknown(what, self.data, words)} (one of {', '.join(words)})")
        return self.string()

    def name(self) -> str:
        if not is_name(self.data):
            raise self.error(
                f"{self.plain()!r} is not a valid name: use letters, digits and single "
                "underscores, start with a letter, and avoid Python's keywords"
            )
        return self.string()


def is_name(text: object) -> bool:
    pattern = r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*"
    return (
        isinstance(text, str) and bool(re.fullmatch(pattern, text)) and not keyword.iskeyword(text)
    )


@dataclass(frozen=True, eq=False)
class Code:
    """A piece of Python syntax in a catalogue."""

    text: str
    at: Location
    statements: tuple[ast.stmt, ...]

    @staticmethod
    def parse(value: Value) -> "Code":
        if not isinstance(value.data, str):
            raise value.expected("an expression (in quotes, if it starts with [ or is a number)")
        text = value.data.strip()
        try:
            with warnings.catch_warnings(action="ignore"):
                code = Code(text, value.at, tuple(ast.parse(text).body))
        except SyntaxError as error:
            lines = text.split("\n")[: error.lineno or 1]
            before = "".join(lines[:-1]) + lines[-1][: (error.offset or 1) - 1]
            raise CatalogueError(_after(value.at, before), f"syntax: {error.msg}") from None
        except (RecursionError, MemoryError):  # The second is the parser's own stack.
            raise value.error(_TOO_DEEP) from None
        except ValueError:
            raise value.error("the expression cannot be parsed") from None
        code._check_limits()
        return code

    def _check_limits(self) -> None:
        pending: list[tuple[ast.AST, int]] = [(statement, 0) for statement in self.statements]
        while pending:
            node, depth = pending.pop()
            depth += _levels(node)
            if depth > MAX_EXPRESSION_DEPTH:
                raise CatalogueError(self.at, _TOO_DEEP)
            if isinstance(node, ast.Constant) and _is_too_long(node.value):
                raise self.error(node, "this integer does not fit 64 bits")
            pending += ((child, depth) for child in ast.iter_child_nodes(node))

    @property
    def expression(self) -> ast.expr:
        if len(self.statements) != 1 or not isinstance(self.statements[0], ast.Expr):
            raise CatalogueError(self.at, "expected one expression")
        return self.statements[0].value

    def nodes(self) -> list[ast.AST]:
        return [node for statement in self.statements for node in ast.walk(statement)]

    def calls(self, *names: str) -> list[ast.Call]:
        """Those of these functions."""
        calls = (node for node in self.nodes() if isinstance(node, ast.Call))
        return [call for call in calls if isinstance(call.func, ast.Name) and call.func.id in names]

    def assignments(self) -> list[tuple[ast.Name, ast.expr]]:
        pairs = []
        for statement in self.statements:
            match statement:
                case ast.Assign(targets=[ast.Name() as target], value=value):
                    pairs.append((target, value))
                case _:
                    raise self.error(statement, "expected an assignment: name = expression")
        return pairs

    def locate(self, node: ast.expr | ast.stmt) -> Location:
        return Location(self.at.path, self.at.text, self._places[node.lineno - 1][node.col_offset])

    @functools.cached_property
    def _places(self) -> list[list[int]]:
        """For each byte of each line, its index in the file."""
        printed, lines = _printed(self.at), []
        for line in re.split(r"\r\n?|\n", self.text):
            places: list[int] = []
            for letter in line:
                index = self.at.index if letter.isspace() else next(printed, self.at.index)
                places += [index] * len(letter.encode())
            lines.append([*places, self.at.index])
        return lines

    def error(self, node: ast.expr | ast.stmt, cause: str) -> CatalogueError:
        return CatalogueError(self.locate(node), cause)


def _levels(node: ast.AST) -> int:
    """A chain such as `a and b and c` is compiled as pairs within pairs."""
    if isinstance(node, ast.BoolOp):
        return len(node.values) - 1
    return len(node.ops) if isinstance(node, ast.Compare) else int(isinstance(node, ast.expr))


def _is_too_long(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() > _MOST_BITS


def _printed(scalar: Location) -> Iterator[int]:
    """Where a scalar's letters are in the file. YAML folds and indents only white space."""
    opening = re.compile(r"(&\S+\s+)?([|>].*\n|[\"'])?").match(scalar.text, scalar.index)
    letters = re.compile(r"\S").finditer(scalar.text, opening.end() if opening else scalar.index)
    return (found.start() for found in letters)


def _after(scalar: Location, before: str) -> Location:
    """Where a scalar's text continues after `before`."""
    rest = itertools.islice(_printed(scalar), len("".join(before.split())), None)
    return Location(scalar.path, scalar.text, next(rest, scalar.index))


@dataclass
class _Extent:
    """Of a value, with its aliases expanded."""

    values: int = 1
    characters: int = 0
    depth: int = 1

    def add(self, part: "_Extent", at: Location, *, is_key: bool) -> None:
        self.values += 0 if is_key else part.values
        self.characters += part.characters
        self.depth = max(self.depth, part.depth + 1)
        if self.values > MAX_YAML_VALUES:
            raise CatalogueError(at, f"with its aliases, this exceeds {MAX_YAML_VALUES} values")
        if self.characters > MAX_YAML_CHARACTERS:
            cause = f"with its aliases, this exceeds {MAX_YAML_CHARACTERS} characters"
            raise CatalogueError(at, cause)
        if self.depth > MAX_YAML_DEPTH:
            raise CatalogueError(at, f"with its aliases, {_YAML_TOO_DEEP}")


class _Converter:
    def __init__(self, path: str, yaml: YAML) -> None:
        self.path = path
        self.yaml = yaml
        self.done: dict[int, Value | None] = {}
        self.extents: dict[int, _Extent] = {}

    def convert(self, node: Node) -> Value:
        at = Location(self.path, node.start_mark.buffer, node.start_mark.pointer)
        if id(node) not in self.done:
            self.done[id(node)] = None
            self.done[id(node)] = self._fresh(node, at)
        value = self.done[id(node)]
        if value is None:
            raise CatalogueError(at, "an alias refers to the value that holds it")
        return value

    def _fresh(self, node: Node, at: Location) -> Value:
        if isinstance(node, ScalarNode):
            self.extents[id(node)] = _Extent(characters=len(node.value))
            return Value(self._scalar(node, at), at)
        extent = self.extents[id(node)] = _Extent()
        is_mapping = isinstance(node, MappingNode)
        for i, part in enumerate(itertools.chain(*node.value) if is_mapping else node.value):
            self.convert(part)
            extent.add(self.extents[id(part)], at, is_key=is_mapping and i % 2 == 0)
        if isinstance(node, MappingNode):
            return Value(self._mapping(node), at)
        return Value([self.convert(item) for item in node.value], at)

    def _scalar(self, node: ScalarNode, at: Location) -> Any:
        if node.tag not in {_TAG + name for name in ("bool", "int", "float", "null")}:
            return node.value
        try:
            value = self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            raise CatalogueError(at, f"cannot read {node.value!r}") from None
        if _is_too_long(value):
            raise CatalogueError(at, "this integer does not fit 64 bits")
        return value

    def _mapping(self, node: MappingNode) -> dict[Any, tuple[Value, Value]]:
        merged: dict[Any, tuple[Value, Value]] = {}
        own: dict[Any, tuple[Value, Value]] = {}
        for key_node, value_node in node.value:
            key, value = self.convert(key_node), self.convert(value_node)
            if key_node.tag == _TAG + "merge":
                for part in value.data if isinstance(value.data, list) else [value]:
                    for entry in part.items():
                        merged.setdefault(entry[0].data, entry)
            elif isinstance(key.data, dict | list):
                raise key.expected("a name")
            elif key.data in own:
                raise key.error(f"the key '{key.data}' appears twice")
            else:
                own[key.data] = (key, value)
        return merged | own


def read_yaml(path: Path, content: bytes | None = None) -> Value:
    """`content` is the file's, for a caller that has read it."""
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_YAML_DEPTH
    start = Location(str(path))
    try:
        if content is None:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise CatalogueError(start, f"the file exceeds {MAX_FILE_BYTES} bytes; split it")
        with warnings.catch_warnings(action="ignore"):  # Of an anchor that is used again.
            root = yaml.compose(content)
        return Value(None, start) if root is None else _Converter(str(path), yaml).convert(root)
    except OSError as error:
        raise CatalogueError(start, f"cannot read the file: {error.strerror}") from None
    except ReaderError as error:
        cause = f"the file is not valid UTF-8 text: {error.reason} at offset {error.position}"
        raise CatalogueError(start, cause) from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        at = Location(str(path), mark.buffer, mark.pointer)
        is_deep = isinstance(error, MaxDepthExceededError)
        raise CatalogueError(at, _YAML_TOO_DEEP if is_deep else f"YAML: {cause}") from None
    except (ValueError, OverflowError, KeyError, AssertionError) as error:
        cause = f"YAML: an escape, a tag or the %YAML version is not valid: {error}"
        raise CatalogueError(start, cause) from None
