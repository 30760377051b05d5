"""Writes a typed graph as C++ statements."""

import copy
import itertools
import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from .. import cxx
from .functions import COSTLY, ESCAPING
from .graph import Node
from .typer import Typed

_LONGEST_INLINE = 64  # A longer expression gets a line of its own.
# What generated kernels use besides their values. Types start with a capital or end in _t.
_TAKEN = (
    "i row pass math convert term constants prepare constant\\d.* choice\\d+ format\\d+ once\\d+"
)


class Names:
    """Hands out identifiers: the entry's own where C++ allows, and never the same one twice."""

    def __init__(self, written: Mapping[Node, str], prefix: str = "v") -> None:
        self._written = written
        self._prefix = prefix
        self._hidden: Node | None = None
        self._taken: set[str] = set()
        self._numbers = itertools.count()

    def is_written(self, typed: Typed) -> bool:
        node = typed.node
        return node in self._written and node is not self._hidden and typed.op == node.op

    def without(self, node: Node) -> "Names":
        """For the statements that compute a value whose name is given outside them."""
        inner = copy.copy(self)
        inner._hidden = node
        return inner

    def of(self, node: Node, otherwise: str = "v") -> str:
        return self.fresh(self._written.get(node) or f"{otherwise}{next(self._numbers)}")

    def of_typed(self, typed: Typed, otherwise: str = "") -> str:
        written = self.is_written(typed)
        numbered = f"{otherwise or self._prefix}{next(self._numbers)}" if not written else ""
        return self.of(typed.node) if written else self.fresh(numbered)

    def fresh(self, wanted: str) -> str:
        is_free = re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", wanted) and not wanted.endswith("_t")
        base = cxx.identifier(wanted) if is_free else "value"
        base += "_" * bool(re.fullmatch(_TAKEN.replace(" ", "|"), base))
        names = itertools.chain([base], (f"{base.rstrip('_')}_{n}" for n in itertools.count(2)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name


@dataclass(frozen=True)
class Surroundings:
    """
    What a functor offers its statements. `format_of` names a cast's FloatFormat, if it needs one.
    `choice_of` names the Choice of a uniform condition. `member_for` names a value of the given
    type and text that is computed before the loop.
    """

    format_of: Callable[[Typed], str | None]
    choice_of: Callable[[Typed], str]
    member_for: Callable[[str, str], str]


class Emitter:
    """
    `outside` names the leaves, and any other value that is computed elsewhere. It is asked only
    about those for which `is_outside` holds. With `has_pass`, the statements may use `pass`, which
    runtime/opforge/kernels/math/pass.h explains. `is_fixed` says whether a `where` has the same
    condition throughout the loop.
    """

    def __init__(
        self,
        outside: Callable[[Typed], str],
        names: Names | None = None,
        functor: Surroundings | None = None,
        is_outside: Callable[[Typed], bool] = lambda _: False,
        *,
        has_pass: bool = False,
        is_fixed: Callable[[Typed], bool] = lambda where: where.node.args[0].is_uniform,
    ) -> None:
        self.outside = outside
        self.names = names or Names({})
        self.functor = functor
        self.is_outside = is_outside
        self.has_pass = has_pass
        self.is_fixed = is_fixed
        self.uses_pass = False
        self.draws = 0
        self.lines: list[str] = []
        self._known: ChainMap[Typed, str] = ChainMap()
        self._uses: Counter[Typed] = Counter()

    def values(self, roots: Iterable[Typed]) -> list[str]:
        """As `value`, but what is short and is used once gets no name."""
        wanted = list(roots)
        self._count_uses(wanted)
        return list(map(self.value, wanted))

    def _count_uses(self, roots: Iterable[Typed]) -> None:
        pending = list(roots)
        while pending:
            self._uses[part := pending.pop()] += 1
            pending += self._args(part) if self._uses[part] == 1 else ()

    def named(self, root: Typed) -> str:
        """As `values`, but the root gets a name, unless it is only a conversion."""
        self._uses[root] += root.op != "convert"
        self._count_uses(root.args if root.op != "convert" else ())
        return self.values([root])[0]

    def _is_choice(self, typed: Typed) -> bool:
        return typed.op == "where" and typed.args[0].op != "literal" and self.is_fixed(typed)

    def value(self, typed: Typed) -> str:
        """Emits what it takes to compute the value, and returns an expression for it."""
        kind = cxx.machine_type(typed.type.name)
        if typed.op == "literal":
            return f"convert<{kind}>({cxx.number(typed.node.value)})"
        if typed.op == "leaf" or self.is_outside(typed):
            return self.outside(typed)
        if typed not in self._known:
            is_branch = self._is_choice(typed) and any(map(self._is_costly, typed.args[1:]))
            self._known[typed] = (
                self._branch(typed, kind) if is_branch else self._compute(typed, kind)
            )
        return self._known[typed]

    def _args(self, typed: Typed) -> tuple[Typed, ...]:
        return () if self.is_outside(typed) else typed.args

    def _parts(self, roots: Iterable[Typed], stops: Callable[[Typed], bool]) -> dict[Typed, None]:
        """Those that are computed here, but for what lies beyond a stop."""
        pending, seen = list(roots), dict[Typed, None]()
        while pending:
            if (part := pending.pop()) not in seen and not self.is_outside(part):
                seen[part] = None
                pending += () if stops(part) else part.args
        return seen

    def _is_costly(self, typed: Typed) -> bool:
        """Whether it needs a math function that has not been emitted yet."""
        parts = self._parts([typed], self._known.__contains__)
        return any(part.op in COSTLY and part not in self._known for part in parts)

    def _can_draw_ahead(self, typed: Typed) -> bool:
        """Whether the draw always happens, with arguments that need no pass themselves."""
        return len(self._known.maps) == 1 and not any(
            part.op == "philox" or (part.op in ESCAPING and part.type.is_float)
            for part in self._parts(typed.args, lambda _: False)
        )

    def _compute(self, typed: Typed, kind: str) -> str:
        function, operands = f"math::{typed.op}", typed.args
        if self.functor and self._is_choice(typed):
            function, operands = self.functor.choice_of(operands[0]), operands[1:]
        args = [self.value(arg) for arg in operands]
        if typed.op in ("convert", "cast"):
            function = f"convert<{kind}>"
            if typed.op == "cast" and self.functor and (rounding := self.functor.format_of(typed)):
                args.append(rounding)
                if operands[0].node.is_uniform:
                    return self.functor.member_for(kind, f"{function}({', '.join(args)})")
        elif self.has_pass and typed.op in ESCAPING and typed.type.is_float:
            args.append("pass")
            self.uses_pass = True
        elif self.has_pass and typed.op == "philox" and self._can_draw_ahead(typed):
            function, args = "pass.draw", [str(self.draws), *args]
            self.draws += 1
            self.uses_pass = True
        text = f"{function}({', '.join(args)})"
        is_short = len(text) <= _LONGEST_INLINE and not self.names.is_written(typed)
        if self._uses[typed] == 1 and is_short:
            return text
        name = self.names.of_typed(typed)
        self.lines.append(f"const {kind} {name} = {text};")
        return name

    def _branch(self, typed: Typed, kind: str) -> str:
        """Only one side is computed. The compiler lifts the branch out by copying the loop."""
        condition, yes, no = typed.args
        # What both sides need comes first: it is written once, and its draws can be made ahead.
        needed = self._parts([yes], self._is_choice)
        for part in filter(needed.__contains__, self._parts([no], self._is_choice)):
            self.value(part)
        test, name = self.value(condition), self.names.of_typed(typed)
        self.lines.append(f"{kind} {name};")
        for opening, side in ((f"if ({test}) {{", yes), ("} else {", no)):
            self.lines.append(opening)
            self._known = self._known.new_child()
            self.lines.append(f"{name} = {self.value(side)};")
            self._known = self._known.parents
        self.lines.append("}")
        return name
