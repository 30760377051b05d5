"""Rewrites a composition, with one call of a fused op in place of each group of its calls."""

import ast
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..catalogue.model import Catalogue, Op
from ..rules.compositions import Rewritten
from .reading import Reading
from .splice import Fused, Splicer
from .static_types import Unfusable
from .terms import Frame, Role, Term, all_hold, call, name, names_in, renamed
from .writing import Aliases, located, spelled


@dataclass(frozen=True)
class Fusion:
    body: Rewritten
    parts: tuple[Fused, ...]


def fuse(op: Op, catalogue: Catalogue) -> Fusion | None:
    """None if no two calls can be one kernel."""
    # A fused part would not know the inputs that its sizes come from, nor what the op updates.
    if op.dims or op.has_sized_attrs or op.silent_updates:
        return None
    try:
        fusion = _Writer(Reading(op, catalogue)).fusion()
    except Unfusable:
        return None
    return fusion if fusion.parts else None


def _work(members: Sequence[Term]) -> int:
    """The passes over memory that these would take."""
    return sum(term.role not in (Role.CHOICE, Role.SQUEEZE) for term in members)


def _is_worth_fusing(root: Term) -> bool:
    """A choice that may give its argument back would, as a kernel, copy that."""
    if root.role == Role.CHOICE and len(root.absorbed) < len(root.tensors):
        return False
    return root.is_fusable and _work(root.members()) > 1


class _Writer:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.aliases = Aliases()
        self.parts: list[Fused] = []
        self._statements: list[tuple[str | list[str], ast.expr]] = []
        self._written: set[Term] = set()
        self._reads = functools.cache(self._reads_once)
        self._cast_from_memory()
        self._groups = self._grouped(self._in_memory())

    def fusion(self) -> Fusion:
        outputs = zip(self.reading.op.outputs, self.reading.outputs, strict=True)
        results = [(arg.name, self._value(term)) for arg, term in outputs]
        code = located([*self._statements, *results], self.reading.op.body)
        return Fusion(Rewritten(code, self.aliases.ops, self.reading.type_names), tuple(self.parts))

    # ---- Which tensors exist, and which of them one kernel gives.

    def _named(self, term: Term) -> Iterator[Term]:
        expressions = [*term.values.values(), *filter(None, [term.expression])]
        found = (self.reading.terms.get(n) for value in expressions for n in names_in(value))
        return filter(None, found)

    def _reads_once(self, term: Term) -> list[Term]:
        """The tensors in memory from which it is computed."""
        if not _is_worth_fusing(term):
            return [*term.tensors.values(), *self._named(term)]
        members = term.members()
        leaves = [arg for t in members for key, arg in t.tensors.items() if key not in t.absorbed]
        return [*leaves, *(named for member in members for named in self._named(member))]

    def _upstream(self, terms: Sequence[Term]) -> set[Term]:
        found, pending = set(), list(terms)
        while pending:
            if (term := pending.pop()) not in found:
                found.add(term)
                pending += self._reads(term)
        return found

    def _in_memory(self) -> list[Term]:
        needed = self._upstream(self.reading.outputs)
        return [term for term in self.reading.terms.values() if term in needed]

    def _cast_from_memory(self) -> None:
        """A last cast within a choice would compute again what an earlier kernel has written."""
        in_memory, terms = self._in_memory(), self.reading.terms.values()
        absorbed = {term.tensors[key] for term in terms for key in term.absorbed}
        for term in (t for t in in_memory if t.role == Role.CAST and t not in absorbed):
            if term.tensors["x"] in in_memory and len(term.guard) > len(term.tensors["x"].guard):
                term.absorbed.clear()
        self._reads.cache_clear()

    def _grouped(self, in_memory: Sequence[Term]) -> dict[Term, list[Term]]:
        """Roots that share work get one kernel, unless one waits for a call that reads another."""
        groups: dict[Term, list[Term]] = {}
        roots = [term for term in in_memory if term.is_fusable and not term.guard]
        for root in roots:
            if root.role == Role.CHOICE and not _is_worth_fusing(root):
                continue
            others = (group for group in groups.values() if self._can_join(root, group, groups))
            group = next(others, [])
            group.append(root)
            groups[root] = group
        return groups

    def _can_join(self, root: Term, group: Sequence[Term], groups: dict[Term, list[Term]]) -> bool:
        members = {member for other in group for member in other.members()}
        axes = {term.axes_text for term in (*group, root) if term.frame != Frame.FREE}
        if members.isdisjoint(root.members()) or len(axes) > 1:
            return False
        waited_for: set[Term] = set()
        pending = [read for term in (*group, root) for read in self._reads(term)]
        while pending:
            if (term := pending.pop()) not in waited_for:
                waited_for.add(term)
                pending += (read for part in groups.get(term, [term]) for read in self._reads(part))
        return waited_for.isdisjoint([*group, root])

    # ---- The statements.

    def _expression(self, value: ast.expr) -> ast.expr:
        terms = self.reading.terms
        return renamed(value, lambda own: self._value(terms[own]) if own in terms else None)

    def _value(self, term: Term) -> ast.expr:
        """A term within a choice is computed where it stands, and any other by a statement."""
        if term.role == Role.INPUT or term in self._written:
            return name(term.name)
        group = self._groups.get(term, [term])
        is_fused = len(group) > 1 or _is_worth_fusing(term)
        found = self._fused_call(group) if is_fused else self._own_call(term)
        if term.guard:
            return found
        self._statements.append(([t.name for t in group] if len(group) > 1 else term.name, found))
        self._written.update(group)
        return name(term.name)

    def _own_call(self, term: Term) -> ast.expr:
        if term.expression is not None:
            return self._expression(term.expression)
        tensors = {key: self._value(arg) for key, arg in term.tensors.items()}
        values = {key: self._expression(value) for key, value in term.values.items()}
        return spelled(term, tensors, values, self.aliases)

    def _fused_call(self, roots: Sequence[Term]) -> ast.expr:
        index = len(self.parts)
        part = Splicer(self.reading, roots, index).fused()
        self.parts.append(part)
        arguments = {key: self._expression(value) for key, value in part.attrs.items()}
        for key, leaf in part.leaves.items():
            arguments[key] = self._value(leaf)
            if within := leaf.guard[len(roots[0].guard) :]:
                test = self._expression(all_hold(within))
                arguments[key] = ast.IfExp(test, arguments[key], ast.Constant(None))
        return call(self.aliases.of(part.op), **arguments)
