"""A composition as a graph of its tensors, which says for each call what it can take in."""

import ast
import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from ..catalogue.dtypes import DType
from ..catalogue.model import Attr, Op, TypeVariable

ALL_AXES = "None"

# The tests of the choices around a term, each with whether it holds there.
Guard = tuple[tuple[ast.expr, bool], ...]


class Frame(Enum):
    """How a tensor lines up with the elements of a kernel that has rows."""

    FREE = auto()  # In whatever way its user needs: no reduction has gone into it.
    FULL = auto()
    KEPT = auto()  # One value for each row, with the axes of the rows at size 1.
    SQUEEZED = auto()  # The same without those axes.


class Role(Enum):
    INPUT = auto()
    OTHER = auto()  # Any call or expression that no kernel can hold.
    KERNEL = auto()
    CAST = auto()
    CHOICE = auto()
    GATHER = auto()  # Of one element from each row.
    SQUEEZE = auto()


@dataclass(eq=False)
class Term:
    """In `expression` and `values`, other terms stand as their names."""

    name: str
    role: Role
    type: TypeVariable | None
    guard: Guard = ()
    expression: ast.expr | None = None  # Of an INPUT or an OTHER without `op`.
    op: Op | None = None
    tensors: dict[str, "Term"] = field(default_factory=dict)  # By parameter.
    values: dict[str, ast.expr] = field(default_factory=dict)  # The other arguments.
    types: Mapping[TypeVariable, TypeVariable] = field(default_factory=dict)  # The callee's.
    numbers: dict[str, str] = field(default_factory=dict)  # For tensors: their attribute types.
    absorbed: set[str] = field(default_factory=set)  # The tensors that it computes itself.
    frame: Frame = Frame.FREE
    axes: ast.expr | None = None  # Of its rows, unless it is FREE.
    is_optional: bool = False
    lift: tuple[Op, str, str] | None = (
        None  # The op that lines a GATHER's index up, and its parameters.
    )
    label: str | None = None  # The body's name for it.

    @property
    def is_fusable(self) -> bool:
        return self.role not in (Role.INPUT, Role.OTHER)

    @property
    def axes_text(self) -> str | None:
        return ast.unparse(self.axes) if self.axes is not None else None

    def members(self) -> list["Term"]:
        """Itself, after all that it has absorbed."""
        found: dict[Term, None] = {}

        def visit(term: Term) -> None:
            if term not in found:
                for parameter in sorted(term.absorbed):
                    visit(term.tensors[parameter])
                found[term] = None

        visit(self)
        return list(found)


def name(text: str) -> ast.Name:
    return ast.Name(text, ast.Load())


def call(function: str, *args: ast.expr, **keywords: ast.expr) -> ast.Call:
    return ast.Call(name(function), list(args), [ast.keyword(k, v) for k, v in keywords.items()])


def names_in(expression: ast.expr) -> Iterator[str]:
    return (node.id for node in ast.walk(expression) if isinstance(node, ast.Name))


def renamed(expression: ast.expr, new: Callable[[str], ast.expr | None]) -> ast.expr:
    """A copy in which `new` replaces the names of values. A comprehension keeps its own."""

    def visit(node: ast.AST, own: frozenset[str]) -> ast.AST:
        if isinstance(node, ast.Name):
            found = None if node.id in own else new(node.id)
            return copy.deepcopy(found or node)
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            own |= {n for generator in node.generators for n in names_in(generator.target)}
        result = copy.copy(node)
        for key, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(result, key, [visit(item, own) for item in value])
            elif isinstance(value, ast.AST) and not (isinstance(node, ast.Call) and key == "func"):
                setattr(result, key, visit(value, own))
        return result

    found = visit(expression, frozenset())
    assert isinstance(found, ast.expr)
    return found


def default_of(attr: Attr) -> ast.expr:
    is_dtype = isinstance(attr.default, DType)
    text = attr.default.name if is_dtype else repr(attr.default)
    return ast.parse(text, mode="eval").body


def all_hold(guard: Guard) -> ast.expr:
    tests = [test if holds else ast.UnaryOp(ast.Not(), test) for test, holds in guard]
    return copy.deepcopy(tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests))
