"""The sizes of a kernel's axes, as nodes that the host computes. Equal ones are the same node."""

import ast
import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..catalogue.model import LEADING, Op, TensorArg
from ..catalogue.source import Code, Value
from ..kernel.graph import Node
from ..kernel.parser import Parser
from ..rules.scope import Scope
from .algebra import Algebra

_SIGNS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


@dataclass(frozen=True)
class Rank:
    """How a tensor is subscripted."""

    named: int
    is_batched: bool  # After `...`.


@dataclass(frozen=True)
class Axes:
    """The last axes of a shape, as expressions. If it is open, any others may come before them."""

    last: tuple[str, ...]
    is_open: bool

    def admits(self, rank: Rank) -> bool:
        too_few = len(self.last) < rank.named and not self.is_open
        return not too_few and (rank.is_batched or len(self.last) <= rank.named)

    def __str__(self) -> str:
        count = len(self.last)
        return f"{count} {'axis' if count == 1 else 'axes'}{' or more' * self.is_open}"


_UNKNOWN = Axes((), True)


class Sizes:
    def __init__(self, algebra: Algebra, op: Op, scope: Scope, ranks: Mapping[str, Rank]) -> None:
        self.algebra = algebra
        self.op = op
        self.scope = scope
        self.ranks = ranks
        self.batch = self._size(algebra.batch)
        self._inputs = {arg.name: arg for arg in op.inputs}
        self._lengths = {attr.name: attr.length for attr in op.attrs if attr.length}
        for name in op.dim_names:
            self._size(self._number(name))
        for name, floor in _floors(op):
            known = self._number(name)
            algebra.floors[known] = max(floor, algebra.floors.get(known, floor))
        algebra.multiples.update((self._number(name), factor) for name, factor in _multiples(op))

    def _number(self, text: str) -> Node:
        code = Code.parse(Value(text, self.op.body.at))
        graph, catalogue = self.algebra.graph, self.algebra.catalogue
        return Parser(graph, self.op, catalogue, code, {}, self.scope).parse(code.expression)

    def _size(self, node: Node) -> Node:
        if node.op == "host":
            self.algebra.floors.setdefault(node, 0)
            self.algebra.sizes.add(node)
        return node

    def named(self, expression: ast.expr) -> Node | None:
        """The size that an expression such as `x.shape[-1]` gives."""
        match expression:
            case ast.Subscript(value=ast.Attribute(value=ast.Name(id=name), attr="shape")):
                axis, axes = _literal(expression.slice), self._axes_of(expression.value)
                if name in self._inputs and axis is not None and _has_axis(axes, axis):
                    return self._size(self._number(axes.last[axis]))
        return None

    def axes(self, arg: TensorArg) -> Axes:
        """All that is known of them apart from the tensor's own subscripts."""
        if arg in self.op.outputs:
            return self._axes_of(self.op.shapes[arg.name].expression)
        dims = self.op.dims.get(arg)
        if dims is None:
            return _UNKNOWN
        return Axes(tuple(str(dim) for dim in dims if dim != LEADING), LEADING in dims)

    def of(self, arg: TensorArg) -> tuple[Node, ...]:
        rank = self.ranks[arg.name]
        if arg in self.op.outputs:
            whole = f"({ast.unparse(self.op.shapes[arg.name].expression)})[{{}}]"
            texts = _padded(self.axes(arg), rank.named, whole)
        else:
            texts = self._input_axes(arg).last[::-1][: rank.named][::-1]
        return (self.batch,) * rank.is_batched + tuple(map(self._evaluated, texts))

    def _evaluated(self, text: str) -> Node:
        def translated(node: ast.expr) -> Node:
            if isinstance(node, ast.BinOp) and isinstance(node.op, _SIGNS):
                formula = ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b")))
                return parser.formula(
                    formula, {"a": translated(node.left), "b": translated(node.right)}
                )
            is_item = isinstance(node, ast.Subscript) and ast.unparse(node.value) in self._lengths
            is_plain = is_item or isinstance(node, ast.Name) or _literal(node) is not None
            # A list makes it an expression of the rules' language, whatever functions it calls.
            own = ast.unparse(node) if is_plain else f"[{ast.unparse(node)}][0]"
            return self.named(node) or self._number(own)

        algebra = self.algebra
        parser = Parser(algebra.graph, self.op, algebra.catalogue, self.op.body, {})
        return self._size(algebra.normal(translated(ast.parse(text, mode="eval").body)))

    def _input_axes(self, arg: TensorArg) -> Axes:
        own, rank = self.axes(arg), self.ranks.get(arg.name, Rank(0, True))
        size = f"{arg.name}.shape[{{}}]"
        size = f"[0 if {arg.name} is None else {size}][0]" if arg.is_optional else size
        count = max(rank.named, len(own.last))
        return Axes(_padded(own, count, size), own.is_open and rank.is_batched)

    def _axes_of(self, shape: ast.expr) -> Axes:
        match shape:
            case ast.Name(id=name) if name in self._lengths:
                return Axes(tuple(f"{name}[{k}]" for k in range(self._lengths[name])), False)
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id=name), attr="shape"):
                return self._input_axes(self._inputs[name]) if name in self._inputs else _UNKNOWN
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return _joined([self._item(item) for item in items])
            case ast.BinOp(left, ast.Add(), right):
                return _joined([self._axes_of(left), self._axes_of(right)])
            case ast.Subscript(value=whole, slice=ast.Slice(lower, upper, None)):
                return _sliced(self._axes_of(whole), *map(self._with_lengths, (lower, upper)))
            case ast.ListComp(
                item, [ast.comprehension(ast.Tuple(names), ast.Call(ast.Name("zip"), lists), [])]
            ):
                return _zipped(item, names, list(map(self._axes_of, lists)))
            case ast.Call(func=ast.Name(id="replaced"), args=[whole, place, size]):
                return _spliced(self._axes_of(whole), _literal(place), (ast.unparse(size),))
            case ast.Call(func=ast.Name(id="removed"), args=[whole, place]):
                return _spliced(self._axes_of(whole), _literal(place), ())
        return _UNKNOWN

    def _with_lengths(self, bound: ast.expr | None) -> ast.expr | None:
        lengths = {f"len({name})": str(length) for name, length in self._lengths.items()}
        return bound and _substituted(bound, lengths)

    def _item(self, item: ast.expr) -> Axes:
        if isinstance(item, ast.Starred):
            return self._axes_of(item.value)
        return Axes((ast.unparse(item),), False)


def _literal(node: ast.expr | None) -> int | None:
    match node:
        case ast.Constant(value=int() as number):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as number)):
            return -number
        case ast.BinOp(left, ast.Sub(), ast.Constant(value=int() as number)):
            return None if (first := _literal(left)) is None else first - number
    return None


def _substituted(node: ast.expr, texts: Mapping[str, str]) -> ast.expr:
    class Substitution(ast.NodeTransformer):
        def visit(self, part: ast.AST) -> ast.AST:
            text = texts.get(ast.unparse(part)) if isinstance(part, ast.Name | ast.Call) else None
            return ast.parse(text, mode="eval").body if text else self.generic_visit(part)

    result = Substitution().visit(copy.deepcopy(node))
    assert isinstance(result, ast.expr)
    return result


def _zipped(item: ast.expr, names: list[ast.expr], lists: list[Axes]) -> Axes:
    """A comprehension over lists whose items are all known, written out."""
    has_loop = any(isinstance(node, ast.comprehension) for node in ast.walk(item))
    is_plain = len(names) == len(lists) and all(isinstance(name, ast.Name) for name in names)
    if has_loop or not is_plain or any(own.is_open for own in lists):
        return _UNKNOWN
    rows = (
        dict(zip(map(ast.unparse, names), row, strict=True))
        for row in zip(*(own.last for own in lists), strict=False)
    )
    return Axes(tuple(ast.unparse(_substituted(item, row)) for row in rows), False)


def _has_axis(axes: Axes, axis: int) -> bool:
    return -len(axes.last) <= axis < (0 if axes.is_open else len(axes.last))


def _padded(axes: Axes, count: int, size: str) -> tuple[str, ...]:
    places = range(-count, 0)
    return tuple(axes.last[k] if _has_axis(axes, k) else size.format(k) for k in places)


def _joined(parts: list[Axes]) -> Axes:
    start = max((k for k, part in enumerate(parts) if part.is_open), default=0)
    last = tuple(size for part in parts[start:] for size in part.last)
    return Axes(last, any(part.is_open for part in parts))


def _sliced(axes: Axes, lower: ast.expr | None, upper: ast.expr | None) -> Axes:
    ends = [_literal(end) for end in (lower, upper)]
    for written, end in zip((lower, upper), ends, strict=True):
        if written and (end is None or (axes.is_open and not _has_axis(axes, end))):
            return _UNKNOWN
    return Axes(axes.last[ends[0] : ends[1]], axes.is_open and lower is None)


def _spliced(axes: Axes, axis: int | None, added: tuple[str, ...]) -> Axes:
    if axis is None or not _has_axis(axes, axis):
        return _UNKNOWN
    place = axis % len(axes.last)
    return Axes(axes.last[:place] + added + axes.last[place + 1 :], axes.is_open)


def _comparisons(op: Op) -> Iterator[ast.Compare]:
    """Those that every call meets."""
    conditions = [code.expression for code in op.require]
    for condition in conditions:
        if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
            conditions += condition.values
        if isinstance(condition, ast.Compare):
            yield condition


def _multiples(op: Op) -> Iterator[tuple[str, int]]:
    """From conditions such as `D % 2 == 0` and `D == 2 * E`."""
    for condition in _comparisons(op):
        match (condition.left, *condition.ops, *condition.comparators):
            case (ast.BinOp(ast.Name(name), ast.Mod(), factor), ast.Eq(), ast.Constant(0)) | (
                ast.Name(name),
                ast.Eq(),
                ast.BinOp(ast.Constant() as factor, ast.Mult(), ast.Name()),
            ) if name in op.dim_names and (number := _literal(factor)):
                yield name, number


def _floors(op: Op) -> Iterator[tuple[str, int]]:
    """From conditions such as `stride > 0`, and `min(strides) > 0`."""
    plain = {*op.dim_names, *(a.name for a in op.attrs if a.type == "int" and not a.optional)}
    names = {name: [name] for name in plain}
    for attr in (attr for attr in op.attrs if attr.length):
        names[f"min({attr.name})"] = [f"{attr.name}[{k}]" for k in range(attr.length or 0)]
    for condition in _comparisons(op):
        sides = [condition.left, *condition.comparators]
        for left, sign, right in zip(sides, condition.ops, sides[1:], strict=False):
            larger, smaller = (left, right) if isinstance(sign, ast.Gt | ast.GtE) else (right, left)
            is_order = isinstance(sign, ast.Gt | ast.GtE | ast.Lt | ast.LtE)
            if is_order and (n := _literal(smaller)) is not None:
                floor = n + isinstance(sign, ast.Gt | ast.Lt)
                yield from ((name, floor) for name in names.get(ast.unparse(larger), ()))
