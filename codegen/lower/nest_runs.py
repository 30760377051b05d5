"""One loop over the CPU's lanes. runtime/opforge/kernels/cpu/nest_runs.h explains its runs."""

import functools
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum

from ..catalogue.dtypes import INT64
from ..kernel.emit import Emitter
from ..kernel.functions import COMPARISONS
from ..kernel.graph import Node
from ..kernel.typer import Typed
from ..nests.algebra import is_by_small_literal
from ..nests.lanes import Access
from ..nests.model import Array
from ..nests.unrolling import MOST_COPIES
from .nest_prefetch import later_row
from .nest_text import NestText, converted, machine, plus, times


class Motion(IntEnum):
    """How a value changes from lane to lane within a run."""

    FIXED = 0
    AFFINE = 1
    ANY = 2


_LINEAR = ("add", "subtract", "negative", "convert", "cast", "minimum", "maximum", "abs")


class Motions:
    """Along one variable."""

    def __init__(self, text: NestText, variable: Node) -> None:
        self.text = text
        self.variable = variable
        self.of = functools.cache(self._of)
        self.leader = functools.cache(self._leader)

    def moves(self, node: Node) -> bool:
        return self.variable in self.text.algebra.free(node)

    def of_number(self, node: Node) -> Motion:
        return self.of(self.text.typer.lower(node, INT64))

    def _of(self, typed: Typed) -> Motion:
        node, op = typed.node, typed.op
        if not self.moves(node):
            return Motion.FIXED
        if op == "leaf":
            is_fixed = node.op == "read" and max(map(self.of_number, node.args)) == Motion.FIXED
            return (
                Motion.AFFINE if node is self.variable else Motion.FIXED if is_fixed else Motion.ANY
            )
        motions = [self.of(arg) for arg in typed.args]
        if max(motions) != Motion.AFFINE:
            return max(motions)
        if any(arg.type != INT64 for arg in typed.args[op == "where" :]):
            return Motion.ANY
        if op in COMPARISONS:
            return Motion.FIXED
        if op in ("floor_divide", "remainder") and motions[1] == Motion.FIXED:
            own = Motion.FIXED if op == "floor_divide" else Motion.AFFINE
            return Motion.ANY if is_by_small_literal(node, op) else own
        is_linear = op in _LINEAR or op == "where" or (op == "multiply" and Motion.FIXED in motions)
        return Motion.AFFINE if is_linear and typed.type == INT64 else Motion.ANY

    def stepped(self, read: Node) -> tuple[Node, Node, Node] | None:
        """For a read whose last subscript is `a // k`: that, `a` and `k`."""
        *others, last = read.args
        parts = self.text.algebra.as_quotient(last)
        if (
            parts is None
            or any(map(self.moves, others))
            or self.of_number(parts[0]) != Motion.AFFINE
        ):
            return None
        algebra = self.text.algebra
        return (last, *parts) if not self.moves(algebra.add(parts[0], self.variable, -1)) else None

    def pace(self, array: Array, subscripts: Sequence[Node]) -> int:
        """The number k, if the last subscript alone moves, as `k * variable` does. Else 1."""
        algebra, strided = self.text.algebra, dict(self.text.strided("", array, subscripts))
        if not strided or subscripts[-1] not in strided or any(map(self.moves, subscripts[:-1])):
            return 1
        pace = algebra.polynomial(subscripts[-1]).get((self.variable,), 0)
        is_steady = not self.moves(algebra.add(subscripts[-1], self.variable, -pace))
        return pace if is_steady and 1 < pace <= MOST_COPIES else 1

    def _leader(self, read: Node) -> tuple[Node, int] | None:
        """
        For a read at `k * variable + rest`: the read without `rest`, and `rest`. None unless all k
        neighbours are sure to lie inside, so that one pointer serves them.
        """
        algebra, (*others, last) = self.text.algebra, read.args
        pace, rest = self.pace(read.value, read.args), algebra.polynomial(last).get((), 0)
        if pace == 1:
            return None
        first = algebra.add(last, -(rest % pace))
        ends = (first, algebra.add(first, pace - 1))
        if any(algebra.within(end, read.value.sizes[-1]) is not algebra.true for end in ends):
            return None
        return algebra.read(read.value, [*others, first]), rest % pace

    def is_gather(self, node: Node) -> bool:
        is_scattered = node.op == "read" and Motion.ANY in map(self.of_number, node.args)
        return is_scattered and self.stepped(node) is None

    def ends_runs(self, typed: Typed) -> bool:
        """Whether its motion may hold for only some of the lanes."""
        return self.of(typed) != Motion.ANY and Motion.AFFINE in map(self.of, typed.args)

    def parts(self, roots: Iterable[Typed], skipped: Container[Typed] = ()) -> list[Typed]:
        """All that moves and that these need, with what their reads do."""
        pending = list(roots)
        found: dict[Typed, None] = {}
        for typed in pending:
            if typed not in found and typed not in skipped and self.moves(typed.node):
                found[typed], node = None, typed.node
                is_read = typed.op == "leaf" and node.op == "read"
                pending += self.text.of_access(node.value, node.args) if is_read else typed.args
        return list(found)


class Run:
    """Within the loop over runs. There a scalar value is that of the run's first lane."""

    def __init__(self, motions: Motions, blocks: dict[Typed, str], at: str, length: str) -> None:
        """`blocks` has the values that an earlier loop has left in memory for all lanes."""
        self.text = motions.text
        self.motions = motions
        self.blocks = blocks
        self.at = at
        self.length = length
        self._seen: set[str] = set()
        self._pointers: dict[Node, str] = {}
        self._later: list[str] = []  # What the next loop over lanes is to prefetch.
        self._choices: dict[Typed, str] = {}

    # ---- Its length.

    def cut(self, roots: Iterable[Typed], accesses: Iterable[Access]) -> None:
        """Shortens it until the motions of these values hold, and these accesses fit it."""
        for typed in self.motions.parts(roots, self.blocks):
            if typed.op == "leaf" and typed.node.op == "read":
                self._cut_access(typed.node.value, typed.node.args)
            if self.motions.ends_runs(typed):
                self._cut_at(typed)
        for access in accesses:
            self._cut_access(*access)

    def _cut_access(self, array: Array, subscripts: Sequence[Node]) -> None:
        pace = self.motions.pace(array, subscripts)
        if pace > 1:  # All that lies between must fit a Block.
            self._shorten(f"cpu::lanes_left(0, {self.length}, cpu::kNestLanes / {pace})")
        if self.text.operands.is_batched(array) and subscripts[0] is self.motions.variable:
            self._shorten(
                f"nests.until_batch_turns({self.length}, {self.text.number(subscripts[0])})"
            )

    def _cut_at(self, typed: Typed) -> None:
        value, op, (a, *_), b = self.text.value, typed.op, typed.args, typed.args[-1]
        if op in ("floor_divide", "remainder"):
            rest = f"math::remainder({value(a)}, {value(b)})"
            if self.text.is_prepared_division(typed):
                rest = self.text.prepared_division("remainder", a, b)
            self._shorten(f"cpu::until_multiple({self.length}, {rest}, {value(b)}, {self.step(a)})")
        if op == "abs":
            self._shorten(f"cpu::until_crossing({self.length}, {value(a)}, 0, {self.step(a)})")
        pairs = [(a, b)] * (
            op in ("less", "greater_equal", "equal", "not_equal", "minimum", "maximum")
        )
        pairs += [(b, a)] * (op in ("greater", "less_equal", "equal", "not_equal"))
        for left, right in pairs:
            step = plus([self.step(left), times("-1", self.step(right))])
            self._shorten(
                f"cpu::until_crossing({self.length}, {value(left)}, {value(right)}, {step})"
            )

    def _shorten(self, call: str) -> None:
        if call not in self._seen:
            self._seen.add(call)
            self.text.line(f"{self.length} = {call};")

    def step(self, typed: Typed) -> str:
        """How much a value that is not of any motion grows from lane to lane."""
        if self.motions.of(typed) == Motion.FIXED or typed.op == "leaf":
            return str(int(self.motions.of(typed)))
        value, op, args = self.text.value, typed.op, typed.args
        steps = [self.step(arg) for arg in args]
        if op in ("add", "subtract"):
            return plus([steps[0], times("1" if op == "add" else "-1", steps[1])])
        if op == "multiply":
            fixed = steps.index("0")
            return times(value(args[fixed]), steps[1 - fixed])
        if op in ("minimum", "maximum"):
            is_first = f"{value(args[0])} {'<' if op == 'minimum' else '>='} {value(args[1])}"
            return f"({is_first} ? {steps[0]} : {steps[1]})"
        if op == "where":
            return f"({value(args[0])} ? {steps[1]} : {steps[2]})"
        if op == "abs":
            return times(f"({value(args[0])} < 0 ? -1 : 1)", steps[0])
        return times("-1" if op == "negative" else "1", steps[0])

    # ---- Its values.

    def address(self, name: str, array: Array, subscripts: Sequence[Node]) -> tuple[str, str]:
        """The first lane's offset and the step, without the subscripts that are of any motion."""
        text = self.text
        strided = text.strided(name, array, subscripts)
        skipped = [place for place, _ in strided if self.motions.of_number(place) == Motion.ANY]
        steps = [
            times(self.step(text.typer.lower(p, INT64)), s) for p, s in strided if p not in skipped
        ]
        if text.operands.is_batched(array) and subscripts[0] is self.motions.variable:
            steps.append(f"{name}.batch_strides()[0]")
        offset = text.offset(name, array, subscripts, skipped)
        return text.define("int64_t", text.names.fresh(f"{name}_at"), offset), plus(steps)

    def room(self, kind: str) -> str:
        name = self.text.names.fresh("room")
        self.text.line(f"cpu::Block<{kind}> {name};")
        return name

    def _pointer(self, read: Node) -> str:
        if read not in self._pointers:
            with self.text.at_home(read):
                self.prefetch_after(read, self.text.array(read.value))
                self._pointers[read] = self._new_pointer(read)
        return self._pointers[read]

    def prefetch_after(self, read: Node, name: str) -> None:
        is_row = Motion.ANY not in map(self.motions.of_number, read.args)
        if is_row and (later := later_row(self.text, self.motions.variable, read)):
            place = ", ".join(self.address(name, read.value, later.args))
            label = self.text.names.fresh(f"{name}_later")
            self._later.append(self.text.define("auto", label, f"{name}.later({place})"))

    def _new_pointer(self, read: Node) -> str:
        text, array = self.text, read.value
        name, room = text.array(array), self.room(machine(text.type_of(read)))
        inside = text.holds(text.inside(array, read.args))
        offset, step = self.address(name, array, read.args)
        call, length = f"lanes({room}, {inside}, {offset}, {step}", self.length
        pace = self.motions.pace(array, read.args)
        if pace > 1:  # Vectors load what lies between, too.
            stride = dict(text.strided(name, array, read.args))[read.args[-1]]
            call = f"lanes({room}, {inside}, {offset}, {stride}"
            is_whole = self.motions.leader(read) is not None
            length = f"{pace} * {length}" if is_whole else f"{pace} * ({length} - 1) + 1"
        is_loose = Motion.ANY in map(self.motions.of_number, read.args)
        if is_loose and (stepped := self.motions.stepped(read)):
            place, top, divisor = stepped
            stride = dict(text.strided(name, array, read.args))[place]
            offset = plus([offset, times(text.number(place), stride)])
            where = f"{room}, {inside}, {offset}, {stride}, {text.number(top)}"
            call = f"repeated(Nth<{divisor.value}>(), {where}"
        return text.define("auto*", text.names.fresh(f"{name}_lanes"), f"{name}.{call}, {length})")

    def _element(self, read: Node) -> str:
        # Where a pointer's loads leave gaps, the compiler does the last vector's lanes one by one.
        first, rest = self.motions.leader(read) or (read, 0)
        pace = self.motions.pace(read.value, read.args)
        place = "lane" if pace == 1 else f"{pace} * lane + {rest}"
        return f"{self._pointer(first)}[{place}]"

    def _is_outside(self, typed: Typed) -> bool:
        return typed in self.blocks or self.motions.of(typed) != Motion.ANY

    def _outside(self, typed: Typed) -> str:
        if typed in self.blocks:
            return f"convert<{machine(typed.type)}>({self.blocks[typed]}[{self.at} + lane])"
        if self.motions.of(typed) == Motion.ANY:
            own = self.text.type_of(typed.node)
            element = self._element(typed.node)
            return converted(f"convert<{machine(own)}>({element})", own, typed.type)
        first, step = self.text.value(typed), self.step(typed)
        return plus([first, times(step, "lane")])

    def _is_choice(self, typed: Typed) -> bool:
        return self.motions.of(typed.args[0]) == Motion.FIXED

    def _choice(self, condition: Typed) -> str:
        text = self.text
        if condition.node.is_uniform:
            return text.members.surroundings.choice_of(condition)
        if condition not in self._choices:
            made = f"Choice({text.value(condition)})"
            self._choices[condition] = text.define("auto", text.names.fresh("pick"), made)
        return self._choices[condition]

    def values(
        self, roots: Sequence[Typed], *, has_pass: bool = False
    ) -> tuple[list[str], list[str]]:
        """The lines of the loop over lanes, and an expression for each root."""
        around = replace(self.text.members.surroundings, choice_of=self._choice)
        emitter = Emitter(
            self._outside,
            self.text.names,
            around,
            self._is_outside,
            is_fixed=self._is_choice,
            has_pass=has_pass,
        )
        values = emitter.values(roots)
        return emitter.lines, values

    def each_lane(self, lines: Sequence[str], *, has_pass: bool = False) -> None:
        """With a pass, the loop may run twice."""
        heading = f"for (int lane = 0; lane < {self.length}; ++lane) {{"
        loop = ["OPFORGE_INDEPENDENT", heading, *lines, "}"]
        if self._later:
            body = "[&](int lane) __attribute__((always_inline)) {"
            closing = f"}}, {', '.join(self._later)});"
            loop = [f"cpu::while_prefetching({self.length}, {body}", *lines, closing]
            self._later = []
        if has_pass:
            loop = [
                "cpu::with_pass([&](auto&& pass) __attribute__((always_inline)) {",
                *loop,
                "});",
            ]
        self.text.stack[-1].lines += loop
