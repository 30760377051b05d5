"""Writes loop nests as C++. What is here is scalar code, which is the same on both backends."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from .. import cxx
from ..catalogue.dtypes import BOOL, INT64, DType
from ..catalogue.model import Assignment
from ..kernel.emit import Emitter, Names
from ..kernel.graph import Node
from ..kernel.typer import Typed, Typer, settled
from ..nests.algebra import conjuncts
from ..nests.lanes import Lanes
from ..nests.model import Array, Fault, Fold, Nest, Statement
from ..nests.narrowing import narrowed
from .functors import Members
from .nest_operands import Operands

# Opens a loop, given its variable, its start and its stop.
Opener = Callable[[Node, str, str], AbstractContextManager[object]]


@dataclass
class Scope:
    """A block of the text. It is a loop's if it has counters, and otherwise an `if`'s."""

    counters: dict[Node, str] = field(default_factory=dict)
    known: set[Node] = field(default_factory=set)  # The conditions that hold in it.
    lanes: str | None = None  # Lanes share its variable. On the CPU this names their number.
    lines: list[str] = field(default_factory=list)
    values: dict[Typed | Node, str] = field(default_factory=dict)


class NestText:
    """Each value is computed in the outermost scope that has all of its variables."""

    def __init__(self, operands: Operands, assignment: Assignment, members: Members) -> None:
        self.operands = operands
        self.members = members
        self.algebra = operands.launch.program.algebra
        self.storage = operands.launch.layout.storage
        self.lanes = Lanes(self.algebra, self.storage)
        self.typer = Typer(assignment, lambda node: node.is_uniform)
        self.names = Names(self.algebra.graph.names)
        for taken in ("nests", "task", "lane", "cpu", "cuda"):
            self.names.fresh(taken)
        self._arrays = {own: self.names.fresh(own.array.name.lower()) for own in operands.all}
        self.stack = [Scope()]

    def text(self) -> list[str]:
        for index, name in enumerate(self._arrays.values()):
            self.line(f"[[maybe_unused]] const auto {name} = nests.array(Nth<{index}>());")
        for index, nest in enumerate(self.operands.launch.nests):
            rank = len(nest.shared) + has_parts(nest)
            tasks = f"for (auto task = nests.tasks(Nth<{rank}>(), {index}); task.next();) {{"
            with self.block(f"if (nests.runs({index})) {{"), self.block(tasks):
                outer, self.stack = self.stack, self.stack[-1:]
                self.task(nest)
                self.stack = outer
        return self.stack[0].lines

    # ---- What each backend does its own way.

    def task(self, nest: Nest) -> None:
        raise NotImplementedError

    def statements(self, nest: Nest, group: Sequence[Statement], conditions: list[Node]) -> None:
        """They have the same loops and conditions."""
        raise NotImplementedError

    def fold(self, node: Node) -> str:
        raise NotImplementedError

    def is_prepared_division(self, typed: Typed) -> bool:
        """Whether `prepared_division` writes it."""
        del typed
        return False

    def prepared_division(self, op: str, a: Typed, b: Typed) -> str:
        raise NotImplementedError

    def is_scalar(self, variables: Iterable[Node]) -> bool:
        """Whether each has one value here, and not one for each of the CPU's lanes."""
        del variables
        return True

    # ---- Scopes.

    def line(self, text: str) -> None:
        self.stack[-1].lines.append(text)

    def define(self, kind: str, name: str, text: str) -> str:
        self.line(f"[[maybe_unused]] const {kind} {name} = {text};")
        return name

    @contextmanager
    def block(self, heading: str, scope: Scope | None = None) -> Iterator[Scope]:
        """It is attached at its end, so what is hoisted out of it meanwhile comes before it."""
        self.stack.append(scope or Scope())
        yield self.stack[-1]
        lines = self.stack.pop().lines
        self.stack[-1].lines += [heading, *lines, "}"]

    def binding(self, variable: Node) -> int:
        return max(k for k, scope in enumerate(self.stack) if variable in scope.counters)

    def _innermost(self, node: Node) -> int:
        return max(map(self.binding, self.algebra.free(node)), default=0)

    def home(self, node: Node) -> int:
        """The depth at which to compute it. It stays under the `if`s that directly follow."""
        depth = self._innermost(node)
        while depth + 1 < len(self.stack) and not self.stack[depth + 1].counters:
            depth += 1
        return depth

    @contextmanager
    def at_home(self, node: Node) -> Iterator[Scope]:
        whole, self.stack = self.stack, self.stack[: self.home(node) + 1]
        yield self.stack[-1]
        self.stack = whole

    def found(self, key: Typed | Node) -> str | None:
        scopes = self.stack[self._innermost(key if isinstance(key, Node) else key.node) :]
        return next((scope.values[key] for scope in scopes if key in scope.values), None)

    def is_known(self, condition: Node) -> bool:
        """Not if a variable that it names has been bound again since."""
        depths = [k for k, scope in enumerate(self.stack) if condition in scope.known]
        return bool(depths) and depths[-1] >= self._innermost(condition)

    # ---- Values.

    def type_of(self, node: Node) -> DType:
        return settled(self.typer.infer(node))

    def number(self, node: Node) -> str:
        return self.value(self.typer.lower(node, INT64))

    def holds(self, conditions: Iterable[Node]) -> str:
        tests = [self.value(self.typer.lower(c, BOOL)) for c in conditions if not self.is_known(c)]
        return " && ".join(tests) or "true"

    def value(self, typed: Typed) -> str:
        if typed.op == "literal":
            return Emitter(str).value(typed)
        if typed.op == "leaf" and typed.node.is_uniform:
            return self.members.constant(typed)
        if typed.op == "leaf":
            return converted(self._leaf(typed.node), self.type_of(typed.node), typed.type)
        if name := self.found(typed):
            return name
        with self.at_home(typed.node) as scope:
            scope.values[typed] = self._computed(typed)
        return scope.values[typed]

    def _computed(self, typed: Typed) -> str:
        if self.is_prepared_division(typed):
            text = self.prepared_division(typed.op, *typed.args)
            return self.define("int64_t", self.names.of(typed.node, "v"), text)
        outside = {part: self.value(part) for part in self._frontier(typed)}
        emitter = Emitter(
            outside.__getitem__, self.names, self.members.surroundings, outside.__contains__
        )
        name = emitter.named(typed)
        self.stack[-1].lines += emitter.lines
        return name

    def _frontier(self, root: Typed) -> list[Typed]:
        """The parts that are not to be computed along with it."""
        depth, pending, seen = len(self.stack) - 1, list(root.args), {}
        for part in pending:
            if part not in seen and part.op != "literal":
                is_apart = part.op == "leaf" or self.is_prepared_division(part)
                seen[part] = is_apart or bool(self.found(part)) or self.home(part.node) < depth
                pending += () if seen[part] else part.args
        return [part for part, is_outside in seen.items() if is_outside]

    def _leaf(self, node: Node) -> str:
        if node.op == "index":
            return self.stack[self.binding(node)].counters[node]
        if name := self.found(node):
            return name
        with self.at_home(node) as scope:
            text = self.fold(node) if node.op == "fold" else self._load(node)
            label = self.names.of(node, node.value.kind if node.op == "fold" else "v")
            scope.values[node] = self.define(machine(self.type_of(node)), label, text)
        return scope.values[node]

    # ---- Arrays.

    def array(self, array: Array, writer: Statement | None = None) -> str:
        return self._arrays[self.operands.of(array, writer)]

    def stored_type(self, statement: Statement) -> DType:
        return self.operands.of(statement.target, statement).type(self.typer)

    def inside(self, array: Array, subscripts: Sequence[Node]) -> list[Node]:
        return conjuncts(self.algebra.inside(array, subscripts))

    def of_access(self, array: Array, subscripts: Sequence[Node]) -> Iterator[Typed]:
        """Its subscripts, and the tests of those that are still open here."""
        yield from (self.typer.lower(place, INT64) for place in subscripts)
        tests = self.inside(array, subscripts)
        yield from (self.typer.lower(test, BOOL) for test in tests if not self.is_known(test))

    def strided(
        self, name: str, array: Array, subscripts: Sequence[Node]
    ) -> list[tuple[Node, str]]:
        """Each subscript that moves through memory, with its stride. That of `...` has none."""
        places, storage = list(subscripts), self.storage.get(array)
        if storage and storage.is_held:
            return [(places[axis], "1") for axis in storage.order]
        if storage and storage.ring:
            axis, length = storage.ring
            places[axis] = self.algebra.apply(
                "remainder", places[axis], self.algebra.graph.literal(length)
            )
        named = places[self.operands.is_batched(array) :]
        return [
            (p, f"{name}.stride({k})") for k, p in enumerate(named) if p is not self.algebra.zero
        ]

    def offset(
        self, name: str, array: Array, subscripts: Sequence[Node], skipped: Iterable[Node] = ()
    ) -> str:
        terms = []
        if self.operands.is_batched(array):
            terms.append(
                f"nests.batch_offset({name}.batch_strides(), {self.number(subscripts[0])})"
            )
        if array in self.storage and self.storage[array].is_held:
            terms.append(f"task.worker() * {name}.stride(0)")
        for place, stride in self.strided(name, array, subscripts):
            if place not in skipped:
                terms.append(times(self.number(place), stride, wraps=place.op != "index"))
        return plus(terms)

    def _load(self, read: Node) -> str:
        name, inside = self.array(read.value), self.holds(self.inside(read.value, read.args))
        return f"{name}.load({inside}, {self.offset(name, read.value, read.args)})"

    # ---- Loops.

    @contextmanager
    def serially(self, variable: Node, start: str, stop: str, step: str = "") -> Iterator[Scope]:
        name = self.names.of(variable, "j")
        advance = f"{name} += {step}" if step else f"++{name}"
        heading = f"for (int64_t {name} = {start}; {name} < {stop}; {advance}) {{"
        with self.block(heading, Scope({variable: name})) as scope:
            yield scope

    @contextmanager
    def loops(
        self, variables: Sequence[Node], conditions: Iterable[Node], last: Opener | None = None
    ) -> Iterator[list[Node]]:
        """Runs the body where the conditions hold, but for those that it is given to look after."""
        free = self.algebra.free
        with ExitStack() as stack:
            pending = list(conditions)
            for place, variable in enumerate(variables):
                pending = self._tested(stack, pending, variables[place:])
                usable = [
                    c
                    for c in pending
                    if free(c).isdisjoint(variables[place + 1 :])
                    and self.is_scalar(free(c) - {variable})
                ]
                found = narrowed(self.algebra, variable, usable)
                opener = last if last and variable is variables[-1] else self.serially
                stack.enter_context(
                    opener(variable, self.number(found.start), self.number(found.stop))
                )
                self.stack[-1].known.update(found.ensured)
            yield self._tested(stack, pending, ())

    def _tested(
        self, stack: ExitStack, conditions: list[Node], later: Sequence[Node]
    ) -> list[Node]:
        """Opens `if`s for those that can be decided here, cheap ones first. Gives the others."""
        free = self.algebra.free
        ready = [c for c in conditions if free(c).isdisjoint(later) and self.is_scalar(free(c))]
        settled_here = [c for c in conditions if free(c).isdisjoint(later) and self.is_known(c)]
        for is_from_data in (False, True):
            own = [
                c
                for c in ready
                if self.algebra.is_from_data(c) == is_from_data and c not in settled_here
            ]
            if own:
                stack.enter_context(self.block(f"if ({self.holds(own)}) {{", Scope(known=set(own))))
        return [c for c in conditions if c not in ready and c not in settled_here]

    def total_type(self, node: Node, plain: str, search: str) -> str:
        """Of a class that takes in a fold's terms."""
        fold = Fold.of(node)
        term = self.type_of(fold.term) if fold.how.is_search else self.type_of(node)
        in_blocks = fold.how.kind == "sum" and term.is_float and not fold.how.is_ordered
        arguments = (
            f"Combiner::{cxx.enumerator(fold.how.combiner)}, {machine(term)}{', true' * in_blocks}"
        )
        return f"{search if fold.how.is_search else plain}<{arguments}>"

    def terms(self, node: Node) -> list[Typed]:
        fold = Fold.of(node)
        if fold.key is None:
            return [self.typer.lower(fold.term, self.type_of(node))]
        return [self.typer.natural(fold.term), self.typer.lower(fold.key, INT64)]

    def running(self, node: Node, order: Sequence[Node], last: Opener | None = None) -> str:
        """Takes in a fold's terms one at a time. Gives the variable that has their total."""
        total = self.names.fresh("total")
        self.line(f"{self.total_type(node, 'Running', 'Search')} {total};")
        with self.loops(order, conjuncts(Fold.of(node).mask), last):
            self.line(f"{total}.take({', '.join(map(self.value, self.terms(node)))});")
        return total

    # ---- Statements.

    def bind_task(self, nest: Nest, variables: Sequence[Node]) -> None:
        counters = self.stack[0].counters
        if has_parts(nest):
            counters |= dict(zip(self.parts, ("task[0]", "(task.parts() - 1)"), strict=True))
        for place, variable in enumerate(variables, has_parts(nest)):
            counters[variable] = self.define(
                "int64_t", self.names.of(variable, "j"), f"task[{place}]"
            )

    @property
    def parts(self) -> list[Node]:
        """Two variables: the task's part, and the mask that gives an element's."""
        algebra = self.algebra
        return [algebra.variable(algebra.graph.literal(n), algebra.endless, ()) for n in (1, 2)]

    def is_own_part(self, nest: Nest, unusable: Node | None = None) -> Node:
        algebra, (part, mask) = self.algebra, self.parts
        key = algebra.zero
        for place in nest.statements[0].subscripts:
            if not algebra.free(place) <= set(nest.shared) and unusable not in algebra.free(place):
                key = algebra.add(key, place)
        return algebra.graph.make("equal", algebra.graph.make("bitwise_and", key, mask), part)

    def body(self, nest: Nest) -> None:
        sequence = nest.sequence
        early = [s for s in nest.statements if not sequence or sequence.variable not in s.loops]
        self._groups(nest, early)
        if sequence is None:
            return
        name, stop = self.names.of(sequence.variable, "t"), self.number(sequence.variable.args[1])
        forwards = f"for (int64_t {name} = 0; {name} < {stop}; ++{name}) {{"
        backwards = f"for (int64_t {name} = {stop} - 1; {name} >= 0; --{name}) {{"
        with self.block(
            backwards if sequence.is_reversed else forwards, Scope({sequence.variable: name})
        ):
            self._groups(
                nest, [statement for statement in nest.statements if statement not in early]
            )

    def _groups(self, nest: Nest, statements: Sequence[Statement]) -> None:
        """Neighbours share their loops, unless one reads what the other writes."""
        groups: list[tuple[list[Statement], list[Node]]] = []
        for statement in statements:
            inside = (
                [] if statement.is_check else self.inside(statement.target, statement.subscripts)
            )
            conditions = list(dict.fromkeys([*conjuncts(statement.guard), *inside]))
            group, known = groups[-1] if groups else ([], [])
            is_alike = (
                group
                and nest.inner(group[0]) == nest.inner(statement)
                and set(known) == set(conditions)
            )
            if is_alike and not any(own.target in statement.sources for own in group):
                group.append(statement)
            else:
                groups.append(([statement], conditions))
        for group, conditions in groups:
            self.statements(nest, group, conditions)

    def writes(self, group: Sequence[Statement]) -> list[str]:
        """Computes all the values, and gives the lines that then store them."""
        if group[0].is_check:
            (check,) = group
            assert isinstance(check.target, Fault)
            site = self.operands.faults.index(check.target)
            index, size = self.number(check.subscripts[0]), self.number(check.value)
            return [f"return nests.fail({site}, {index}, {size});"]
        lines = []
        for statement in group:
            name = self.array(statement.target, statement)
            value = self.value(self.typer.lower(statement.value, self.stored_type(statement)))
            offset = self.offset(name, statement.target, statement.subscripts)
            lines.append(f"{name}.{'add' if statement.adds else 'store'}({offset}, {value});")
        return lines


def has_parts(nest: Nest) -> bool:
    first = nest.statements[0]
    return nest.is_scatter and any(
        p not in nest.shared and not p.is_uniform for p in first.subscripts
    )


def machine(dtype: DType) -> str:
    return cxx.machine_type(dtype.name)


def converted(text: str, own: DType, wanted: DType) -> str:
    return text if own == wanted else f"convert<{machine(wanted)}>({text})"


def times(a: str, b: str, *, wraps: bool = True) -> str:
    """A subscript outside its axis may be of any size, and its offset must not overflow."""
    if "0" in (a, b) or "1" in (a, b):
        return "0" if "0" in (a, b) else b if a == "1" else a
    return f"math::multiply<int64_t>({a}, {b})" if wraps else f"{a} * {b}"


def plus(terms: Iterable[str]) -> str:
    total, *others = [term for term in terms if term != "0"] or ["0"]
    for term in others:
        is_plain = "math::" not in total + term
        total = f"({total} + {term})" if is_plain else f"math::add<int64_t>({total}, {term})"
    return total
