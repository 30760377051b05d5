"""Parses the expressions of a kernel with subscripts."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..catalogue.model import Op
from ..kernel.functions import SCANS
from ..kernel.graph import Node
from ..kernel.parser import Parser
from ..rules.scope import Scope
from .algebra import Algebra, conjuncts
from .checks import Check, Refusal, overflow_refusal, seen_from, tightened
from .model import Array, Fault, is_box, reads_in
from .narrowing import count, exists
from .sizes import Sizes

REDUCTIONS = (
    *("sum", "prod", "mean", "max", "min", "any", "all"),
    *("argmax", "argmin", "first_max", "first_min"),
)
_ALONG_AXES = (*SCANS, "count", "coord", "at", "add_at", "uniform", "expand_dims")


def parts_of(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def is_ellipsis(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


@dataclass
class Tensor:
    """What a name that can be subscripted stands for."""

    array: Array
    is_data: bool = True  # It depends on an input's elements.
    # An intermediate is evaluated only where it is read, so its checks are its readers'.
    variables: tuple[Node, ...] = ()
    checks: Sequence[Check] = ()


@dataclass
class _Term:
    """The innermost reduction that is being parsed."""

    mask: list[Node] = field(default_factory=list)
    branch: list[Node] = field(default_factory=list)  # The guards within the term so far.


class ExpressionParser(Parser):
    def __init__(self, algebra: Algebra, op: Op, scope: Scope, sizes: Sizes) -> None:
        super().__init__(algebra.graph, op, algebra.catalogue, op.body, {}, scope)
        self.algebra = algebra
        self.sizes = sizes
        self.tensors: dict[str, Tensor] = {}
        self.loops: list[Node] = []
        self.reached: list[
            Node
        ] = []  # Python would evaluate the next expression only if these hold.
        self.checks: list[Check] = []
        self.refusals: list[Refusal] = []
        self._term: _Term | None = None
        self._faults: dict[tuple[str, str], Fault] = {}

    def is_data(self, node: Node) -> bool:
        of_data = {tensor.array for tensor in self.tensors.values() if tensor.is_data}
        return any(read.value in of_data or read.value.arg for read in reads_in([node]))

    def _is_for_host(self, node: ast.expr) -> bool:
        return not self._is_read(node) and super()._is_for_host(node)

    def _is_read(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Subscript) or not isinstance(node.value, ast.Name):
            return False
        return all(attr.name != node.value.id for attr in self.op.attrs)

    def _host(self, node: ast.expr) -> Node:
        return self.sizes.named(node) or super()._host(node)

    def _parse(self, node: ast.expr) -> Node:
        match node:
            case ast.Subscript(value=ast.Name(id=name)):
                return self._read(node, name, parts_of(node))
            case ast.Name(id=name) if name not in self.names and name in self.tensors:
                return self._read(node, name, [])
            case ast.BoolOp(op=connective, values=operands):
                return self._in_turn(node, operands, is_and=isinstance(connective, ast.And))
            case ast.Call(func=ast.Name(id=name)) if name in (*REDUCTIONS, *_ALONG_AXES):
                return self._own_call(node, name)
        return super()._parse(node)

    # ---- Guards.

    @contextmanager
    def under(self, condition: Node) -> Iterator[None]:
        """What a term's reads have ruled out meanwhile stays ruled out."""
        lists = [self.reached, *([self._term.branch] if self._term else [])]
        for own in lists:
            own.append(condition)
        places = [len(own) - 1 for own in lists]
        yield
        for own, place in zip(lists, places, strict=True):
            del own[place]

    def _side(self, node: ast.expr, condition: Node, *, holds: bool) -> Node:
        truth = self.algebra.truth(condition)
        with self.under(truth if holds else self.algebra.negated(truth)):
            return self.parse(node)

    def _in_turn(self, node: ast.expr, operands: Sequence[ast.expr], *, is_and: bool) -> Node:
        total = self.parse(operands[0])
        for operand in operands[1:]:
            with self.guarding(operands[0]):
                other = self._side(operand, total, holds=is_and)
            total = self.make(node, "logical_and" if is_and else "logical_or", total, other)
        return total

    # ---- Reads.

    def _read(self, node: ast.expr, name: str, parts: Sequence[ast.expr]) -> Node:
        if name in self.names or name not in self.tensors:
            self._bare_name(node, name)
            raise self.code.error(node, f"{name} is a number, so it has no subscripts")
        tensor, algebra = self.tensors[name], self.algebra
        arg = tensor.array.arg
        if arg and arg.is_optional and name not in self.guarded:
            raise self.code.error(node, f"{name} may be None; use it under 'if {name} is None'")
        subscripts, inside = self.place(node, tensor.array, parts)
        if self._term is not None:
            self._leave_out_unless(inside)
        reached = algebra.all_of([*self.reached, inside])
        place = dict(zip(tensor.variables, subscripts, strict=False))
        self.checks += (seen_from(algebra, c, place, self.loops, reached) for c in tensor.checks)
        self.checks = list(dict.fromkeys(self.checks))
        self.graph.terms += len(tensor.checks)
        self.graph.at = self.code.locate(node)
        return algebra.read(tensor.array, subscripts)

    def _leave_out_unless(self, inside: Node) -> None:
        assert self._term is not None
        algebra = self.algebra
        if self._term.branch and inside is not algebra.true:
            skipped = algebra.negated(algebra.all_of(self._term.branch))
            inside = algebra.any_of([skipped, inside])
        self._term.mask.append(inside)
        self.reached.append(inside)

    def place(
        self, node: ast.expr, array: Array, parts: Sequence[ast.expr]
    ) -> tuple[list[Node], Node]:
        """The subscripts, and whether the regular ones lie inside. The others get checks."""
        algebra = self.algebra
        if len(parts) != len(array.sizes):
            axes = f"{len(array.sizes)} subscript{'s' * (len(array.sizes) != 1)}"
            raise self.code.error(node, f"{array.name} has {axes} elsewhere, and {len(parts)} here")
        subscripts, regular = [self._subscript(part) for part in parts], []
        for part, index, size in zip(parts, subscripts, array.sizes, strict=True):
            if is_ellipsis(part) != (size is self.sizes.batch):
                raise self.code.error(part, f"{array.name} must have '...' everywhere or nowhere")
            text = f"in {ast.unparse(node)}, {ast.unparse(part)}"
            if size is algebra.endless:
                continue
            if self.is_data(index):
                self._check(part, "data", text, index, size)
            elif isinstance(part, ast.Name) and not index.is_uniform:
                self._check(part, "bare", text, index, size)
            else:
                regular.append(algebra.within(index, size))
            self.refusals += filter(None, [overflow_refusal(algebra, index, ast.unparse(part))])
        return subscripts, algebra.all_of(regular)

    def _subscript(self, part: ast.expr) -> Node:
        if isinstance(part, ast.Slice):
            raise self.code.error(part, "a subscript is one integer; give the slice an index")
        return self.names["..."] if is_ellipsis(part) else self._integer(part)

    def _integer(self, node: ast.expr) -> Node:
        value = self.parse(node)
        self.graph.at = self.code.locate(node)
        return self.algebra.normal(self.algebra.widened(value))

    def _check(self, at: ast.expr, kind: str, text: str, index: Node, size: Node) -> None:
        algebra = self.algebra
        if algebra.within(index, size) is not algebra.true:
            fault = self._faults.setdefault((kind, text), Fault(text, (), index, kind=kind))
            reached, place = algebra.all_of(self.reached), self.code.locate(at)
            self.checks.append(Check(fault, index, size, tuple(self.loops), reached, place))

    # ---- Reductions.

    def _own_call(self, call: ast.Call, name: str) -> Node:
        match call:
            case ast.Call(args=[ast.GeneratorExp() as terms], keywords=[]) if name in REDUCTIONS:
                return self._reduction(call, name, terms)
            case ast.Call(args=[_, _, *_] as args, keywords=[]) if name in ("max", "min"):
                return self._fold(call, f"{name}imum", [self.parse(arg) for arg in args])
        if name in REDUCTIONS:
            cause = f"in a kernel with subscripts, write {name}(... for i in range(...))"
            raise self.code.error(call, cause)
        raise self.code.error(call, f"a kernel with subscripts cannot use {name}()")

    def _reduction(self, call: ast.Call, name: str, terms: ast.GeneratorExp) -> Node:
        if name.startswith("arg") and len(terms.generators) > 1:
            raise self.code.error(terms.generators[1].target, f"{name} takes one 'for'")
        bounds = self._bounds(terms.generators[0])
        outer, depth = (self._term, dict(self.names), list(self.loops)), len(self.reached)
        self._term = term = _Term()
        values = [
            self._open(loop, self._bounds(loop) if place else bounds)
            for place, loop in enumerate(terms.generators)
        ]
        reached, known = self.algebra.all_of(self.reached), len(self.checks)
        value, variables = self.parse(terms.elt), self.loops[len(outer[2]) :]
        certain = [check for check in self.checks[known:] if check.reached is reached]
        if not is_box(variables[-1]):  # A bad bound must not keep a GPU busy for ever.
            term.mask += tightened(self.algebra, variables[-1], certain).ensured
        self._term, self.names, self.loops = outer
        del self.reached[depth:]
        self.graph.at = self.code.locate(call)
        mask = self.algebra.all_of(term.mask)
        if name.startswith("arg"):
            return self._search(call, variables[0], mask, value, values[0])
        return self._reduced(name, variables, mask, value)

    def _bounds(self, loop: ast.comprehension) -> list[Node]:
        match loop.iter:
            case ast.Call(func=ast.Name(id="range"), args=args, keywords=[]) if 1 <= len(args) <= 3:
                ends = list(map(self._integer, args))
                whole = [self.algebra.zero, *ends] if len(ends) == 1 else ends
                return [*whole, self.algebra.one][:3]
        raise self.code.error(loop.iter, "a reduction's 'for' runs over range(...)")

    def _open(self, loop: ast.comprehension, bounds: Sequence[Node]) -> Node:
        """Enters one loop. Gives the value of its name."""
        assert self._term is not None
        if not isinstance(loop.target, ast.Name):
            raise self.code.error(loop.target, "a reduction's 'for' takes one name")
        algebra, (start, stop, step) = self.algebra, bounds
        if step is algebra.one:
            value, conditions = self._counter(loop.target.id, start, stop)
        else:
            turn, conditions = self._counter(
                loop.target.id, algebra.zero, self._turns(loop, bounds)
            )
            value = algebra.add(start, algebra.apply("multiply", step, turn))
        self.names[loop.target.id] = value
        tests: list[Node | ast.expr] = [*conditions, *loop.ifs]
        for test in tests:
            condition = test if isinstance(test, Node) else self.parse(test)
            self._term.mask.append(condition)
            self.reached.append(condition)
        return value

    def _turns(self, loop: ast.comprehension, bounds: Sequence[Node]) -> Node:
        algebra, (start, stop, step) = self.algebra, bounds
        if step is algebra.zero:
            raise self.code.error(loop.iter, "the step of a range cannot be 0")
        if step.is_uniform:
            is_zero = algebra.all_of([self.graph.make("equal", step, algebra.zero)])
            self.refusals.append(Refusal(is_zero, (f"the step of {ast.unparse(loop.iter)} is 0",)))
        span = algebra.add(start, stop, -1)
        return algebra.add(algebra.zero, algebra.apply("floor_divide", span, step), -1)

    def _counter(self, name: str, start: Node, stop: Node) -> tuple[Node, list[Node]]:
        """A box variable where one can stand in, with the conditions that keep it to the range."""
        algebra = self.algebra
        width, base = algebra.add(stop, start, -1), start
        low, high = algebra.bound(start, False), algebra.bound(stop, True)
        if not width.is_uniform:
            if low is None or high is None or self.is_data(start) or self.is_data(stop):
                self.loops.append(algebra.variable(start, stop, self.loops, name))
                return self.loops[-1], []
            base = algebra.zero if algebra.is_natural(start) else low
            width = algebra.add(high, base, -1)
        self.loops.append(algebra.variable(algebra.zero, width, self.loops, name))
        algebra.windows.add(width)
        value = algebra.add(base, self.loops[-1])
        return value, [algebra.at_most(start, value), algebra.less(value, stop)]

    def _reduced(self, name: str, variables: Sequence[Node], mask: Node, term: Node) -> Node:
        algebra = self.algebra
        own = algebra.free_in([*variables, mask, term]) - set(variables)
        # So that a reduction on the side of a choice that is not taken has no terms.
        guards = conjuncts(algebra.all_of(self.reached))
        skips = [g for g in guards if algebra.free(g) <= own and not algebra.counts(g)]
        taken = algebra.all_of([mask, *skips])
        if name in ("any", "all"):
            return algebra.fold(
                {"any": "max"}.get(name, "min"), variables, taken, algebra.as_bool(term)
            )
        total = algebra.fold(name.replace("mean", "sum"), variables, taken, term)
        if name != "mean":
            return total
        return self.graph.make("divide", total, count(algebra, variables, mask))

    def _search(self, call: ast.Call, variable: Node, mask: Node, term: Node, value: Node) -> Node:
        algebra, name = self.algebra, ast.unparse(call.func)
        with self.under(algebra.negated(exists(algebra, [variable], mask))):
            self._check(call, "empty", ast.unparse(call), algebra.zero, algebra.zero)
        found = algebra.fold(name, [variable], mask, term, variable)
        return algebra.normal(algebra.substituted(value, {variable: found}))
