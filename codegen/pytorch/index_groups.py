"""
Finds the free axes of a kernel with subscripts: those along which each element of an output
depends only on the same place of the inputs, or on their sum.

Axes that one index runs along form a group, as do those that `dims` gives one size. A group is free
if its indices only ever stand alone in a subscript.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..catalogue.model import Op

Axis = tuple[str, int]  # An array's name, and its axis from the end.
Member = Axis | str  # Or the name of an index, or of a size of `dims`.


@dataclass(frozen=True)
class Group:
    axes: list[tuple[int, int]]  # Each tensor by its place among the inputs and then the outputs.
    sums: list[int]  # The outputs that are sums along it.


@dataclass(frozen=True)
class Groups:
    groups: list[Group]
    leading: list[int | None] | None  # How many axes follow each tensor's `...`, if that is free.
    sizes: list[ast.expr]  # Those that the body reads as numbers.


@dataclass(frozen=True)
class _Statement:
    target: ast.expr
    value: ast.expr
    adds: bool
    nodes: list[ast.AST]  # With those of the conditions around it.


def _statements(body: Sequence[ast.stmt], tests: Sequence[ast.expr] = ()) -> Iterator[_Statement]:
    for statement in body:
        nodes = [node for root in (*tests, statement) for node in ast.walk(root)]
        match statement:
            case ast.If(test, inner):
                yield from _statements(inner, [*tests, test])
            case ast.Assign([target], value):
                yield _Statement(target, value, False, nodes)
            case ast.AugAssign(target, _, value):
                yield _Statement(target, value, True, nodes)


def _name_of(target: ast.expr) -> str:
    return ast.unparse(target.value if isinstance(target, ast.Subscript) else target)


def _subscripts(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return []
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def _is_leading(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is Ellipsis


class _Finder:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.statements = list(_statements(op.body.statements))
        self.nodes = [node for statement in self.statements for node in statement.nodes]
        # An updated input and its output are one array.
        self.same = {y.name: x.name for y, x in op.updates.items()}
        self.tensors = [self.same.get(arg.name, arg.name) for arg in (*op.inputs, *op.outputs)]
        targets = [statement.target for statement in self.statements]
        arrays = {_name_of(t) for t in targets if isinstance(t, ast.Subscript)} | {*self.tensors}
        self.accesses = [
            n for n in self.nodes if isinstance(n, ast.Subscript) and _name_of(n) in arrays
        ]
        self.numbers = {*op.parameters, *op.dim_names, *map(_name_of, targets)}
        written = {t.value if isinstance(t, ast.Subscript) else t for t in targets}
        self.read = {n.id for n in self.nodes if isinstance(n, ast.Name) and n not in written}
        self.leaders: dict[Member, Member] = {}
        self.bound: set[Member] = set()  # Members of groups that are not free.
        self.harmless: set[ast.AST] = set()  # Names that are not used as numbers.
        self.join_subscripts()
        self.summed = {id(statement): self.join_sum(statement) for statement in self.statements}
        names = (n for n in self.nodes if isinstance(n, ast.Name) and n not in self.harmless)
        self.bound |= {name.id for name in names}

    def leader(self, member: Member) -> Member:
        while self.leaders.setdefault(member, member) != member:
            member = self.leaders[member]
        return member

    def join(self, first: Member, second: Member) -> None:
        self.leaders[self.leader(first)] = self.leader(second)

    def join_subscripts(self) -> None:
        for size, places in self.op.dim_axes.items():
            for arg, axis in places:
                self.join((arg.name, axis), size if isinstance(size, str) else (arg.name, axis))
        for access in self.accesses:
            name, items = _name_of(access), _subscripts(access)
            for axis, item in enumerate(items, -len(items)):
                place = self.same.get(name, name), axis
                if isinstance(item, ast.Name) and item.id not in self.numbers:
                    self.join(place, item.id)
                    self.harmless.add(item)
                elif not _is_leading(item):
                    self.bound.add(place)

    def join_sum(self, statement: _Statement) -> set[str]:
        """The indices that run over a whole axis, in a sum that is all of the statement's value."""
        match statement.value:
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp(_, loops)]):
                pass
            case _:
                return set()
        indices = set()
        for loop in loops:
            match loop.target, loop.iter:
                case ast.Name() as index, ast.Call(ast.Name("range"), [ast.Name() as size]):
                    if size.id in self.op.dim_names:
                        self.join(index.id, size.id)
                        self.harmless |= {index, size}
                        indices.add(index.id)
        return indices

    def sums_along(self, members: set[Member]) -> list[int] | None:
        """The outputs that are sums along the group, or None if a statement uses it otherwise."""
        verdicts = defaultdict(set)
        for statement in self.statements:
            names = (n for n in statement.nodes if isinstance(n, ast.Name) and n in self.harmless)
            indices = {name.id for name in names if name.id in members} - {*self.op.dim_names}
            kept = {ast.unparse(item) for item in _subscripts(statement.target)}
            is_sum = bool(indices - kept)
            can_add = statement.adds or indices <= self.summed[id(statement)]
            if len(indices) > 1 or (is_sum and not can_add):
                return None
            verdicts[_name_of(statement.target)].add(is_sum)
        sums = {name for name, own in verdicts.items() if True in own}
        outputs = [arg.name for arg in self.op.outputs]
        is_final = (n in outputs and n not in self.read and n not in self.same for n in sums)
        if not all(is_final) or any(len(own) > 1 for own in verdicts.values()):
            return None
        return sorted(map(outputs.index, sums))

    def groups(self) -> Iterator[Group]:
        by_leader = defaultdict(list)
        for member in list(self.leaders):
            by_leader[self.leader(member)].append(member)
        for members in by_leader.values():
            sums = self.sums_along(set(members)) if self.bound.isdisjoint(members) else None
            axes = [
                (place, member[1])
                for place, name in enumerate(self.tensors)
                for member in members
                if isinstance(member, tuple) and member[0] == name
            ]
            if sums is not None and axes:
                yield Group(axes, sums)

    def leading(self) -> list[int | None] | None:
        for statement in self.statements:
            keeps = any(map(_is_leading, _subscripts(statement.target)))
            if not keeps and any(map(_is_leading, statement.nodes)):
                return None
        counts = {arg.name: len(dims) - 1 for arg, dims in self.op.dims.items() if "..." in dims}
        for access in self.accesses:
            if any(map(_is_leading, items := _subscripts(access))):
                counts[self.same.get(_name_of(access), _name_of(access))] = len(items) - 1
        return [counts.get(name) for name in self.tensors]

    def sizes(self) -> list[ast.expr]:
        """With the attributes, which a caller may have computed from sizes."""
        indexed = {
            node.value: node
            for node in self.nodes
            if isinstance(node, ast.Subscript) and not self.has_names(node.slice)
        }
        measured = (n for n in self.nodes if isinstance(n, ast.Attribute))
        attrs = [ast.Name(attr.name, ast.Load()) for attr in self.op.attrs]
        own = [indexed.get(n, n) for n in measured if ast.unparse(n.value) in self.tensors]
        return [*own, *attrs]

    @staticmethod
    def has_names(node: ast.expr) -> bool:
        return any(isinstance(part, ast.Name) for part in ast.walk(node))


def index_groups(op: Op) -> Groups:
    finder = _Finder(op)
    return Groups(list(finder.groups()), finder.leading(), finder.sizes())
