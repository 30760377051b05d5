"""Writes a typed graph as C++ statements."""

import itertools
from collections import ChainMap
from collections.abc import Callable

from .. import cxx
from .functions import COSTLY, ESCAPING
from .typer import Typed


def _is_choice(typed: Typed) -> bool:
    return typed.op == "where" and typed.node.args[0].is_uniform and typed.args[0].op != "literal"


def _always_needed(root: Typed) -> dict[Typed, None]:
    """The parts that it is computed from, whichever way its own branches go."""
    pending, seen = [root], dict[Typed, None]()
    while pending:
        if (part := pending.pop()) not in seen:
            seen[part] = None
            pending += () if _is_choice(part) else part.args
    return seen


class Emitter:
    """
    `leaf` names an outside value. In a functor, `format_of` names a cast's FloatFormat, if it needs
    one, `choice_of` names the Choice of a uniform condition, and `member_for` names a value of the
    given type and text that is computed before the loop. With `has_pass`, the statements may use
    `pass`, which runtime/opforge/kernels/math/pass.h explains.
    """

    def __init__(
        self,
        leaf: Callable[[Typed], str],
        format_of: Callable[[Typed], str | None] = lambda _: None,
        choice_of: Callable[[Typed], str] | None = None,
        member_for: Callable[[str, str], str] | None = None,
        has_pass: bool = False,
    ) -> None:
        self.leaf = leaf
        self.format_of = format_of
        self.choice_of = choice_of
        self.member_for = member_for
        self.has_pass = has_pass
        self.uses_pass = False
        self.draws = 0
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
            is_branch = _is_choice(typed) and any(map(self._is_costly, typed.args[1:]))
            self._names[typed] = (
                self._branch(typed, kind) if is_branch else self._compute(typed, kind)
            )
        return self._names[typed]

    def _is_costly(self, typed: Typed) -> bool:
        """Whether it needs a math function that has not been emitted yet."""
        pending, seen = [typed], set(self._names)
        while pending:
            if (part := pending.pop()) not in seen:
                if part.op in COSTLY:
                    return True
                seen.add(part)
                pending += part.args
        return False

    def _can_draw_ahead(self, typed: Typed) -> bool:
        """Whether the draw always happens, with arguments that need no pass themselves."""
        pending, seen = list(typed.args), set()
        while pending:
            if (part := pending.pop()) not in seen:
                if part.op == "philox" or (part.op in ESCAPING and part.type.is_float):
                    return False
                seen.add(part)
                pending += part.args
        return len(self._names.maps) == 1

    def _compute(self, typed: Typed, kind: str) -> str:
        function, operands = f"math::{typed.op}", typed.args
        if self.choice_of and _is_choice(typed):
            function, operands = self.choice_of(operands[0]), operands[1:]
        args = [self.value(arg) for arg in operands]
        if typed.op in ("convert", "cast"):
            function = f"convert<{kind}>"
            if typed.op == "cast" and (rounding := self.format_of(typed)):
                args.append(rounding)
                if self.member_for and operands[0].node.is_uniform:
                    return self.member_for(kind, f"{function}({', '.join(args)})")
        elif self.has_pass and typed.op in ESCAPING and typed.type.is_float:
            args.append("pass")
            self.uses_pass = True
        elif self.has_pass and typed.op == "philox" and self._can_draw_ahead(typed):
            function, args = "pass.draw", [str(self.draws), *args]
            self.draws += 1
            self.uses_pass = True
        name = f"v{next(self._numbers)}"
        self.lines.append(f"const {kind} {name} = {function}({', '.join(args)});")
        return name

    def _branch(self, typed: Typed, kind: str) -> str:
        """Only one side is computed. The compiler lifts the branch out by copying the loop."""
        condition, yes, no = typed.args
        # What both sides need comes first: it is written once, and its draws can be made ahead.
        for part in filter(_always_needed(yes).__contains__, _always_needed(no)):
            self.value(part)
        test, name = self.value(condition), f"v{next(self._numbers)}"
        self.lines.append(f"{kind} {name};")
        for opening, side in ((f"if ({test}) {{", yes), ("} else {", no)):
            self.lines.append(opening)
            self._names = self._names.new_child()
            self.lines.append(f"{name} = {self.value(side)};")
            self._names = self._names.parents
        self.lines.append("}")
        return name
