"""Writes a typed graph as C++ statements."""

import itertools
from collections import ChainMap
from collections.abc import Callable

from .. import cxx
from .typer import Typed


class Emitter:
    """`leaf` names an outside value; `format_of` names a cast's FloatFormat, if it needs one."""

    def __init__(
        self, leaf: Callable[[Typed], str], format_of: Callable[[Typed], str | None]
    ) -> None:
        self.leaf = leaf
        self.format_of = format_of
        self.lines: list[str] = []
        self._names: ChainMap[Typed, str] = ChainMap()
        self._numbers = itertools.count()

    def value(self, typed: Typed) -> str:
        """Emits what it takes to compute the value, and returns an expression for it."""
        kind = cxx.machine_type(typed.type.name)
        if typed.op == "leaf":
            return self.leaf(typed)
        if typed.op == "literal":
            return f"convert<{kind}>({cxx.number(typed.node.value)})"
        if typed not in self._names:
            is_branch = typed.op == "where" and typed.node.args[0].is_uniform
            self._names[typed] = (
                self._branch(typed, kind) if is_branch else self._compute(typed, kind)
            )
        return self._names[typed]

    def _compute(self, typed: Typed, kind: str) -> str:
        args = [self.value(arg) for arg in typed.args]
        function = f"math::{typed.op}"
        if typed.op in ("convert", "cast"):
            function = f"convert<{kind}>"
            if typed.op == "cast" and (rounding := self.format_of(typed)):
                args.append(rounding)
        name = f"v{next(self._numbers)}"
        self.lines.append(f"const {kind} {name} = {function}({', '.join(args)});")
        return name

    def _branch(self, typed: Typed, kind: str) -> str:
        """A real branch, which the compiler lifts out of the loop: only one side is computed."""
        condition, yes, no = typed.args
        test, name = self.value(condition), f"v{next(self._numbers)}"
        self.lines.append(f"{kind} {name};")
        for opening, side in ((f"if ({test}) {{", yes), ("} else {", no)):
            self.lines.append(opening)
            self._names = self._names.new_child()
            self.lines.append(f"{name} = {self.value(side)};")
            self._names = self._names.parents
        self.lines.append("}")
        return name
