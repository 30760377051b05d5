"""Parses the statements of a kernel with subscripts, and reports the mistakes among them."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..catalogue.model import Op, TensorArg
from ..diagnostics import CatalogueError
from ..kernel.graph import Node
from ..kernel.parser import KERNEL_CONSTANTS
from ..kernel.subscripts import kernel_nodes, tensor_names
from ..limits import MAX_RANK
from ..rules.scope import Scope
from .algebra import Algebra
from .checks import Check, Refusal
from .expressions import ExpressionParser, Tensor, is_ellipsis, parts_of
from .model import Array, Statement, reads_in
from .sizes import Rank, Sizes

_FORMS = "name = ..., name[i] = ..., name[i] += ..., or one of them under 'if'"


@dataclass(frozen=True)
class _Written:
    """One assignment, with the tests of the `if`s around it."""

    tests: tuple[ast.expr, ...]
    target: ast.Name | ast.Subscript
    value: ast.expr
    adds: bool

    @property
    def name(self) -> str:
        return ast.unparse(getattr(self.target, "value", self.target))

    @property
    def parts(self) -> list[ast.expr]:
        return parts_of(self.target) if isinstance(self.target, ast.Subscript) else []

    @property
    def trees(self) -> list[ast.expr]:
        return [self.target, *self.tests, self.value]


def _assignments(
    op: Op, body: Sequence[ast.stmt], tests: tuple[ast.expr, ...]
) -> Iterator[_Written]:
    for statement in body:
        match statement:
            case ast.If(test, inner, []):
                yield from _assignments(op, inner, (*tests, test))
            case ast.If():
                raise op.body.error(statement, "an 'if' cannot have 'else'; write a if c else b")
            case ast.Assign([ast.Name() | ast.Subscript(value=ast.Name()) as target], value):
                yield _Written(tests, target, value, False)
            case ast.AugAssign(ast.Name() | ast.Subscript(ast.Name()) as target, ast.Add(), value):
                yield _Written(tests, target, value, True)
            case _:
                raise op.body.error(statement, f"expected {_FORMS}")


class StatementParser:
    """`statements`, `checks` and `arrays`, which has those of the signature, are its results."""

    def __init__(self, algebra: Algebra, op: Op, scope: Scope) -> None:
        self.algebra = algebra
        self.op = op
        self.written = list(_assignments(op, op.body.statements, ()))
        self.statements: list[Statement] = []
        self.checks: list[Check] = []
        self.arrays: dict[TensorArg, Array] = {}
        self._tensor_names = tensor_names(op)
        self._outputs = {arg.name: arg for arg in op.outputs}
        scalars = {w.name for w in self.written if isinstance(w.target, ast.Name)}
        self._values = {*op.parameters, *op.dim_names, *scalars, *KERNEL_CONSTANTS}
        self._defined: set[str] = set()
        self.ranks = self._ranks()
        self.sizes = Sizes(algebra, op, scope, self.ranks)
        self.parser = ExpressionParser(algebra, op, scope, self.sizes)
        self._declare_arguments()
        self._indices = self._find_indices()
        for written in self.written:
            self._statement(written)
        for name in self._outputs.keys() - self._defined:
            raise CatalogueError(op.body.at, f"the body never assigns the output '{name}'")

    # ---- What the whole body says of its tensors and indices.

    def _nodes(self, written: _Written) -> Iterator[ast.AST]:
        return (node for tree in written.trees for node in kernel_nodes(tree, self._tensor_names))

    def _uses(self, name: str) -> Iterator[tuple[_Written, ast.Subscript]]:
        for written in self.written:
            for node in self._nodes(written):
                if isinstance(node, ast.Subscript) and ast.unparse(node.value) == name:
                    yield written, node

    def _ranks(self) -> dict[str, Rank]:
        """A tensor that is used without subscripts has no axes. An unused one has no rank."""
        ranks: dict[str, Rank] = {}
        nodes = [node for written in self.written for node in self._nodes(written)]
        for node in (node for node in nodes if isinstance(node, ast.Subscript)):
            parts = parts_of(node)
            for part in filter(is_ellipsis, parts[1:]):
                raise self.op.body.error(part, "'...' can only be the first subscript")
            if len(parts) > MAX_RANK:
                raise self.op.body.error(node, f"a tensor has {MAX_RANK} axes at most")
            is_batched = any(map(is_ellipsis, parts))
            ranks.setdefault(ast.unparse(node.value), Rank(len(parts) - is_batched, is_batched))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        compared = {n.left for n in nodes if isinstance(n, ast.Compare) and _tests_none(n)}
        loops = {
            n.target.id
            for n in nodes
            if isinstance(n, ast.comprehension) and isinstance(n.target, ast.Name)
        }
        for name in (n.id for n in nodes if isinstance(n, ast.Name) and n not in called | compared):
            if name in self._tensor_names - loops:
                ranks.setdefault(name, Rank(0, False))
        return ranks

    def _declare_arguments(self) -> None:
        graph = self.algebra.graph
        for arg in (arg for arg in self.op.inputs + self.op.outputs if arg.name in self.ranks):
            self._check_rank(arg)
            is_input = arg in self.op.inputs
            zero = graph.make("cast", self.algebra.zero, value=arg.type)
            like, is_batched = (
                graph.input(arg) if is_input else zero,
                self.ranks[arg.name].is_batched,
            )
            self.arrays[arg] = Array(arg.name, self.sizes.of(arg), like, arg, is_batched)
            if is_input:
                self.parser.tensors[arg.name] = Tensor(self.arrays[arg])
        for output, source in self.op.updates.items():
            if output in self.arrays and source in self.arrays:
                self._check_same_rank(output, source)

    def _check_rank(self, arg: TensorArg) -> None:
        rank, axes = self.ranks[arg.name], self.sizes.axes(arg)
        if not axes.admits(rank):
            key = "shape" if arg in self.op.outputs else "dims"
            count = f"{rank.named} subscript{'s' * (rank.named != 1)}"
            count += " after ..." * rank.is_batched
            cause = f"{arg.name} has {count}, but '{key}' gives it {axes}"
            raise self.op.body.error(self._first_use(arg.name), cause)

    def _check_same_rank(self, output: TensorArg, source: TensorArg) -> None:
        if self.ranks[output.name] != self.ranks[source.name]:
            cause = f"{output.name} overwrites {source.name}, so it needs as many subscripts"
            raise self.op.body.error(self._first_use(output.name), cause)

    def _first_use(self, name: str) -> ast.expr:
        nodes = (node for written in self.written for node in self._nodes(written))
        return next(node for node in nodes if isinstance(node, ast.Name) and node.id == name)

    def _find_indices(self) -> dict[str, Node]:
        algebra, ranges = self.algebra, {"...": self.sizes.batch}
        for arg in self.op.outputs + tuple(sorted(self.op.inputs, key=lambda a: a.is_optional)):
            for written, node in self._uses(arg.name):
                free = self._free_names(written)
                for part, size in zip(parts_of(node), self.arrays[arg].sizes, strict=False):
                    if isinstance(part, ast.Name) and part in free:
                        ranges.setdefault(part.id, size)
        indices: dict[str, Node] = {}
        for written in self.written:
            free = self._free_names(written)
            subscripts = (n.slice for n in self._nodes(written) if isinstance(n, ast.Subscript))
            used = (name for part in subscripts for name in ast.walk(part) if name in free)
            for name in ("...", *(ast.unparse(name) for name in used)):
                start = (
                    algebra.zero
                    if name in ranges
                    else algebra.add(algebra.zero, algebra.endless, -1)
                )
                stop = ranges.get(name, algebra.endless)
                label = name.replace("...", "item")
                if name not in indices:
                    indices[name] = algebra.variable(start, stop, indices.values(), label)
        return indices

    def _free_names(self, written: _Written) -> list[ast.expr]:
        """The uses of `...`, and of names that can only be indices."""
        nodes = list(self._nodes(written))
        bound: set[ast.AST] = {node.func for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "cast",
                "highest",
                "is_float",
            ):
                bound.update(node.args[-1:])
            if isinstance(node, ast.GeneratorExp):
                bound.update(_bound_in(node))
        known = self._values | self._tensor_names
        names = (n for n in nodes if isinstance(n, ast.Name | ast.Constant) and n not in bound)
        return [
            n for n in names if is_ellipsis(n) or (isinstance(n, ast.Name) and n.id not in known)
        ]

    # ---- One statement.

    def _statement(self, written: _Written) -> None:
        parser, name = self.parser, written.name
        is_scalar = isinstance(written.target, ast.Name) and name not in self._outputs
        self._check_target(written, is_scalar=is_scalar)
        loops = self._loops(written)
        parser.names |= self._indices
        parser.loops, parser.reached, parser.checks = list(loops), [], []
        if is_scalar:
            self._scalar(written)
        elif self._is_definition(written):
            self._definition(written, loops)
        else:
            self._scatter(written, loops)
        self._defined.add(name)

    def _check_target(self, written: _Written, *, is_scalar: bool) -> None:
        name, error = written.name, self.op.body.error
        if name in self._defined and (not is_scalar or name not in self.parser.names):
            raise error(written.target, f"{name} is defined twice")
        if name in (*self.op.parameters, *self.op.dim_names) and not is_scalar:
            outputs = [new.name for new, old in self.op.updates.items() if old.name == name]
            hint = f"; write to {outputs[0]}, which updates it" if outputs else ""
            raise error(written.target, f"{name} is an argument, so it cannot be written{hint}")
        if name not in self._outputs and (written.adds or not self._is_definition(written)):
            cause = f"{name} is no output, so it needs '=' and a distinct index for each subscript"
            raise error(written.target, cause)

    def _is_definition(self, written: _Written) -> bool:
        names = [ast.unparse(part) for part in written.parts]
        is_bare = all(name in self._indices for name in names) and len(set(names)) == len(names)
        return is_bare and not written.adds

    def _loops(self, written: _Written) -> tuple[Node, ...]:
        """In the order in which the target, and then the rest, names them."""
        free = [n for n in self._free_names(written) if ast.unparse(n) in self._indices]
        in_target = [n for part in written.parts for n in ast.walk(part) if n in free]
        names = list(dict.fromkeys(map(ast.unparse, in_target)))
        for node in free:
            index = ast.unparse(node)
            if index not in names and not written.adds:
                hint = "reduce over it, or add it to the target"
                cause = f"{written.name} lacks the index {index}; {hint}"
                raise self.op.body.error(node, cause)
            if (
                written.name in self._outputs
                and self._indices[index].args[1] is self.algebra.endless
            ):
                hint = "it must stand alone on an axis of an input or an output"
                cause = f"the index {index} has no range; {hint}"
                raise self.op.body.error(node, cause)
        return tuple(
            self._indices[name] for name in dict.fromkeys([*names, *map(ast.unparse, free)])
        )

    def _guard(self, written: _Written) -> Node:
        parser = self.parser
        for test in written.tests:
            parser.reached.append(parser.parse(test))
            parser.guarded = parser.guarded | parser.tested_for_none(test)
        return self.algebra.all_of(parser.reached)

    def _value(self, written: _Written) -> Node:
        value = self.parser.assigned(written.value, written.name)
        self.parser.guarded = set()
        return value

    def _scalar(self, written: _Written) -> None:
        """Python evaluates it once, whoever uses it."""
        parser, guard = self.parser, self._guard(written)
        before = parser.names.get(written.name, self.algebra.false)
        value = self._value(written)
        parser.names[written.name] = self.algebra.graph.make("where", guard, value, before)
        self.checks += parser.checks

    def _definition(self, written: _Written, loops: tuple[Node, ...]) -> None:
        algebra, parser = self.algebra, self.parser
        array = Array(written.name, tuple(v.args[1] for v in loops), algebra.false)
        parser.tensors[written.name] = Tensor(array, is_data=self._names_data(written))
        guard, output = self._guard(written), self._outputs.get(written.name)
        value = algebra.graph.make("where", guard, self._value(written), self._start(output, loops))
        own = dict.fromkeys(reads_in([value], array), algebra.false)
        array.like = algebra.replacer(dict.fromkeys(own, algebra.zero))(value)
        if own:
            self._check_recurrence(written, loops, list(own))
            parser.checks = [replace(check, is_of_recurrence=True) for check in parser.checks]
        self.statements.append(Statement(array, loops, value, loops, algebra.true))
        tensor = parser.tensors[written.name]
        tensor.variables, tensor.checks = loops, tuple(parser.checks)
        if output is not None:
            self._write(
                written,
                algebra.read(array, loops),
                guard if output in self.op.updates else algebra.true,
            )
            if self.arrays[output].sizes == array.sizes:
                parser.tensors[written.name] = Tensor(array, tensor.is_data)

    def _names_data(self, written: _Written) -> bool:
        names = {node.id for node in self._nodes(written) if isinstance(node, ast.Name)}
        parser = self.parser
        in_tensors = any(parser.tensors[name].is_data for name in names & parser.tensors.keys())
        return in_tensors or any(
            parser.is_data(parser.names[n]) for n in names & parser.names.keys()
        )

    def _start(self, output: TensorArg | None, loops: tuple[Node, ...]) -> Node:
        source = self.op.updates.get(output) if output else None
        if source is None or output is None:
            return self.algebra.false
        own = self.arrays[output]
        old = Array(
            source.name, own.sizes, self.algebra.graph.input(source), source, own.is_batched
        )
        return self.algebra.read(self.arrays.setdefault(source, old), loops)

    def _scatter(self, written: _Written, loops: tuple[Node, ...]) -> None:
        for node in (node for tree in written.trees[1:] for node in ast.walk(tree)):
            if isinstance(node, ast.Name) and node.id == written.name:
                cause = (
                    f"{written.name} reads itself, so it needs '=' and an index for each subscript"
                )
                raise self.op.body.error(node, cause)
        self._write(written, None, self._guard(written))

    def _write(self, written: _Written, value: Node | None, guard: Node) -> None:
        parser, array = self.parser, self.arrays[self._outputs[written.name]]
        subscripts, inside = parser.place(written.target, array, written.parts)
        parser.reached.append(inside)
        value = value or self._value(written)
        loops = tuple(parser.loops)
        self.statements.append(
            Statement(array, tuple(subscripts), value, loops, guard, written.adds)
        )
        self.checks += parser.checks
        parser.tensors[written.name] = Tensor(array)

    def _check_recurrence(
        self, written: _Written, loops: Sequence[Node], reads: list[Node]
    ) -> None:
        algebra, found = self.algebra, set()
        for read in reads:
            gaps = {v: algebra.add(v, own, -1) for v, own in zip(loops, read.args, strict=True)}
            moved = [(v, gap) for v, gap in gaps.items() if gap is not algebra.zero]
            signs = {n > 0 for _, gap in moved for n in algebra.polynomial(gap).values()}
            found |= {(v, sign) for v, _ in moved for sign in signs}
            if len(moved) != 1 or not moved[0][1].is_uniform or len(found) != 1:
                form = "only at t - k, or only at t + k, for one index t and a constant k"
                cause = f"{written.name} may read itself {form}"
                raise CatalogueError(read.at, cause)
            ((variable, gap),) = moved
            if variable.args[1] is algebra.endless:
                raise CatalogueError(read.at, "the index of a recurrence needs a range")
            lag = gap if True in signs else algebra.add(algebra.zero, gap, -1)
            message = (f"{written.name} reads itself ", lag, " steps back, which must be 1 or more")
            self.parser.refusals.append(Refusal(algebra.at_most(lag, algebra.zero), message))


def _tests_none(node: ast.Compare) -> bool:
    return isinstance(node.ops[0], ast.Is | ast.IsNot)


def _bound_in(terms: ast.GeneratorExp) -> Iterator[ast.AST]:
    """The uses of its loops' names."""
    for place, loop in enumerate(terms.generators):
        within = [loop.target, *loop.ifs, *terms.generators[place + 1 :], terms.elt]
        names = (node for tree in within for node in ast.walk(tree) if isinstance(node, ast.Name))
        yield from (node for node in names if node.id == ast.unparse(loop.target))
