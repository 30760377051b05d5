"""Writes terms as the statements of a composition again."""

import ast
import copy
from collections.abc import Iterable, Mapping

from ..catalogue.model import Op
from ..catalogue.source import Code
from .terms import Role, Term, call, name


class Aliases:
    """A name for each op that is called. Its own may mean another op in this catalogue."""

    def __init__(self) -> None:
        self.ops: dict[str, Op] = {}

    def of(self, op: Op) -> str:
        alias = f"{op.namespace}__{op.name}"
        self.ops[alias] = op
        return alias


def spelled(
    term: Term, tensors: Mapping[str, ast.expr], values: Mapping[str, ast.expr], aliases: Aliases
) -> ast.expr:
    """The term's own call or choice, with these arguments."""
    if term.op is None:
        if "test" in values:
            return ast.IfExp(values["test"], tensors["yes"], tensors["no"])
        return call("cast", tensors["x"], values["dtype"])
    arguments = {**tensors, **values}
    if term.role == Role.GATHER and term.lift is not None:
        lift, tensor, axis = term.lift
        (_, index), (own_axis,) = tensors, values
        arguments[index] = call(
            aliases.of(lift), **{tensor: tensors[index], axis: copy.deepcopy(values[own_axis])}
        )
    return call(aliases.of(term.op), **arguments)


def located(statements: Iterable[tuple[str | list[str], ast.expr]], like: Code) -> Code:
    """As a body. Any error in it points at the start of `like`."""

    def target(names: str | list[str]) -> ast.expr:
        return (
            name(names)
            if isinstance(names, str)
            else ast.Tuple(list(map(name, names)), ast.Store())
        )

    body = [ast.Assign([target(names)], copy.deepcopy(value)) for names, value in statements]
    for node in (node for statement in body for node in ast.walk(statement)):
        node.lineno, node.col_offset = 1, 0  # type: ignore[attr-defined]
    return Code(like.text, like.at, tuple(body))
