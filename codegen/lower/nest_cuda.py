"""Loop nests on CUDA. A team of threads shares a task's outermost loops, and nothing deeper."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..kernel.graph import Node
from ..nests.model import Fold, Nest, Statement
from ..nests.narrowing import is_short
from .nest_sizes import width
from .nest_text import NestText, Scope, has_parts


class CudaText(NestText):
    _has_team = False

    def task(self, nest: Nest) -> None:
        self._has_team = width(self.lanes, nest) is not self.algebra.one
        self.bind_task(nest, nest.shared)
        self.body(nest)

    @contextmanager
    def _by_team(self, variable: Node, start: str, stop: str) -> Iterator[Scope]:
        # The team's threads start beyond `start`, which must not overflow.
        first = f"cuda::least({start}, {stop}) + task.lane()"
        with self.serially(variable, first, stop, "task.team()") as scope:
            scope.lanes = "task.team()"
            yield scope

    @property
    def _is_together(self) -> bool:
        """Whether the team's threads all come this way."""
        return self._has_team and not any(scope.lanes for scope in self.stack)

    def fold(self, node: Node) -> str:
        fold = Fold.of(node)
        last = self.lanes.of_fold(fold)
        if last is None or not self._is_together:
            return f"{self.running(node, fold.variables)}.value()"
        order = sorted(fold.variables, key=lambda variable: variable is last)
        return f"task.across({self.running(node, order, self._by_team)})"

    def statements(self, nest: Nest, group: Sequence[Statement], conditions: list[Node]) -> None:
        inner = nest.inner(group[0])
        is_shared = self._has_team and bool(inner) and not is_short(inner[-1])
        conditions = conditions + [self.is_own_part(nest)] * has_parts(nest)
        with self.loops(inner, conditions, self._by_team if is_shared else None):
            lines = self.writes(group)
            if self._has_team and not is_shared:
                # The others may still have to read what this overwrites.
                lines = ["task.wait();", "if (task.lane() == 0) {", *lines, "}"]
            self.stack[-1].lines += lines
        if self._has_team and (len(nest.statements) > len(group) or nest.sequence):
            self.line("task.wait();")
