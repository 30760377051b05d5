"""Decorators for the functions that are written in Python, over ops."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from opforge import _core

Function = TypeVar("Function", bound=Callable[..., Any])


def extends(op: Callable[..., Any]) -> Callable[[Function], Function]:
    """For a function that adds keywords to an op. A call without them is the op's, at its speed."""

    def decorate(function: Function) -> Function:
        parameters = inspect.signature(function).parameters
        added = frozenset(parameters.keys() - inspect.signature(op).parameters.keys())
        # A built-in's signature cannot hold annotations.
        plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters.values()])
        doc = f"{function.__name__}{plain}\n--\n\n{inspect.getdoc(function)}"
        return cast(Function, _core.extend(op, named_in_errors(function), added, doc))

    return decorate


def named_in_errors(function: Function) -> Function:
    """Starts a refusal with the function's name, as the caller knows no op that it calls."""
    name = function.__name__

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            if not str(error).startswith((f"{name}:", f"{name}(")):
                error.args = (f"{name}: {error}",)
            raise

    return cast(Function, call)
