"""Loop nests on the CPU, where one variable at a time runs in the lanes of vectors."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from .. import cxx
from ..catalogue.dtypes import BOOL, INT64
from ..kernel.facts import SLOW
from ..kernel.functions import ESCAPING
from ..kernel.graph import Node, in_order
from ..kernel.typer import Typed
from ..nests.algebra import conjuncts
from ..nests.lanes import Access
from ..nests.model import Fold, Nest, Statement, folds_in
from ..nests.narrowing import is_short
from .nest_runs import Motion, Motions, Run
from .nest_text import NestText, Scope, has_parts, machine, plus, times

# The variable of the tasks that share each run, with its start and its stop.
Rows = tuple[Node, str, str]


class CpuText(NestText):
    """In a block's scope, the variable's counter is its first value, and `values` names Blocks."""

    _rows: Rows | None = None
    _divisors: dict[str, str]  # The name of each size's.

    def text(self) -> list[str]:
        self._divisors = {}
        lines = super().text()
        made = (f"const cpu::SizeDivisor {name}({size});" for size, name in self._divisors.items())
        return [*made, *lines]

    def is_prepared_division(self, typed: Typed) -> bool:
        if typed.op not in ("floor_divide", "remainder") or typed.type != INT64:
            return False
        return typed.args[1].op == "leaf" and typed.args[1].node.is_uniform

    def prepared_division(self, op: str, a: Typed, b: Typed) -> str:
        size = self.value(b)
        if size not in self._divisors:
            self._divisors[size] = self.names.fresh("by")
        return f"{self._divisors[size]}.{op}({self.value(a)})"

    def task(self, nest: Nest) -> None:
        self._rows = None
        self.bind_task(nest, nest.shared[: len(nest.shared) - nest.has_lanes])
        if not nest.has_lanes:
            return self.body(nest)
        variable, place = nest.shared[-1], len(nest.shared) - 1 + has_parts(nest)
        first = self.define("int64_t", self.names.fresh("first"), f"task[{place}] * task.lanes()")
        left = f"cpu::lanes_left({first}, {self.number(variable.args[1])}, task.lanes())"
        scope = Scope({variable: first}, lanes=self.define("int", self.names.fresh("count"), left))
        if self._has_rows_alike(nest):
            row = nest.shared[-2]
            scope.counters[row] = self.stack[0].counters[row]
            stop = self.define("int64_t", self.names.fresh("stop"), "task.join_rows()")
            self._rows = (row, scope.counters[row], stop)
        with self.block("{", scope):
            return self.body(nest)

    def _has_rows_alike(self, nest: Nest) -> bool:
        """Whether neighbouring tasks are cut into the same runs, and need no loops but those."""
        statements = nest.statements
        if len(nest.shared) < 2 or nest.sequence or statements[0].is_check:
            return False
        motions, row = Motions(self, nest.shared[-1]), nest.shared[-2]
        inner = [variable for own in statements for variable in nest.inner(own)]
        if (inner and not nest.is_scatter) or row in self.algebra.free_in(inner):
            return False
        if any(folds_in(own.roots) for own in statements):
            return False
        return not any(
            motions.ends_runs(part) or _needs_pass(part) or _is_fold_or_gather(motions, part)
            for part in motions.parts(root for own in statements for root in self._roots(own))
            if row in self.algebra.free(part.node)
        )

    def _roots(self, statement: Statement) -> Iterator[Typed]:
        yield from (self.typer.lower(test, BOOL) for test in conjuncts(statement.guard))
        yield from self.of_access(statement.target, statement.subscripts)
        yield self.typer.lower(statement.value, self.stored_type(statement))

    def is_scalar(self, variables: Iterable[Node]) -> bool:
        return not any(self.stack[self.binding(variable)].lanes for variable in variables)

    @contextmanager
    def _in_blocks(self, variable: Node, start: str, stop: str) -> Iterator[Scope]:
        first, count = self.names.fresh("first"), self.names.fresh("count")
        heading = (
            f"for (int64_t {first} = {start}; {first} < {stop}; {first} += cpu::kNestLanes) {{"
        )
        with self.block(heading, Scope({variable: first}, lanes=count)) as scope:
            self.define("int", count, f"cpu::lanes_left({first}, {stop})")
            yield scope

    def _block_of(self, variable: Node) -> tuple[str, str]:
        scope = self.stack[self.binding(variable)]
        assert scope.lanes is not None
        return scope.counters[variable], scope.lanes

    def _one_lane(self, variable: Node) -> Scope:
        """A scope in which it is a scalar again, and what is known of its block still holds."""
        scopes = self.stack[self.binding(variable) :]
        known = {c for scope in scopes for c in scope.known if self.is_known(c)}
        return Scope({variable: self.names.of(variable, "j")}, known)

    @contextmanager
    def _lane_by_lane(self, variable: Node) -> Iterator[str]:
        (first, count), at, scope = (
            self._block_of(variable),
            self.names.fresh("at"),
            self._one_lane(variable),
        )
        with self.block(f"for (int {at} = 0; {at} < {count}; ++{at}) {{", scope):
            self.define("int64_t", scope.counters[variable], f"{first} + {at}")
            yield at

    # ---- Loops over lanes.

    @contextmanager
    def _runs(
        self,
        variable: Node,
        roots: Sequence[Typed],
        conditions: Sequence[Node],
        writes: Sequence[Access] = (),
        filled: Typed | None = None,
        rows: Rows | None = None,
    ) -> Iterator[tuple[Run, Typed | None]]:
        """With the conditions that differ from lane to lane, as a mask. It may fill a Block."""
        motions, (first, count) = Motions(self, variable), self._block_of(variable)
        tests = {c: self.typer.lower(c, BOOL) for c in conditions}
        fixed = [c for c, typed in tests.items() if motions.of(typed) == Motion.FIXED]
        loose = self.algebra.all_of(c for c in conditions if c not in fixed)
        mask = None if loose is self.algebra.true else self.typer.lower(loose, BOOL)
        places = [
            self.typer.lower(place, INT64) for _, subscripts in writes for place in subscripts
        ]
        needed = [*roots, *places, *filter(None, [mask])]
        blocks = {part: self._block(motions, part) for part in self._ahead(motions, needed, filled)}
        run, scope = (
            Run(motions, blocks, self.names.fresh("at"), self.names.fresh("run")),
            self._one_lane(variable),
        )
        heading = (
            f"for (int {run.at} = 0, {run.length}; {run.at} < {count}; {run.at} += {run.length}) {{"
        )
        with self.block(heading, scope):
            self.line(f"{run.length} = {count} - {run.at};")
            self.define("int64_t", scope.counters[variable], f"{first} + {run.at}")
            run.cut([*(tests[c] for c in fixed), *needed], writes)
            with self.serially(*rows) if rows else nullcontext(), self.loops((), fixed):
                yield run, mask

    def _ahead(self, motions: Motions, roots: Sequence[Typed], filled: Typed | None) -> list[Typed]:
        """The parts that need a loop of their own first, or that an outer scope computes once."""
        pending, seen = list(roots), {}
        for part in pending:
            if part not in seen and motions.of(part) == Motion.ANY:
                node = part.node
                is_early = self._is_early(node) and _is_worth_keeping(node)
                takes_pass = _needs_pass(part) and part is not filled
                seen[part] = is_early or takes_pass or _is_fold_or_gather(motions, part)
                pending += () if seen[part] else part.args
        return [part for part, is_ahead in seen.items() if is_ahead]

    def _is_early(self, node: Node) -> bool:
        """Whether it stays the same through the loops around the runs, and through joined rows."""
        is_of_one_row = self._rows is not None and self._rows[0] in self.algebra.free(node)
        return self.home(node) < len(self.stack) - 1 and not is_of_one_row

    def _block(self, motions: Motions, typed: Typed) -> str:
        node = typed.node
        is_special = _is_fold_or_gather(motions, typed)
        key = node if is_special else typed
        if name := self.found(key):
            return name
        with self.at_home(node) as scope:
            if is_special and node.op == "fold":
                scope.values[key] = self._fold_in_lanes(motions.variable, node)
                return scope.values[key]
            name = self.names.of(node, "v")
            self.line(
                f"cpu::Block<{machine(self.type_of(node) if is_special else typed.type)}> {name};"
            )
            if is_special:
                self._gather(motions, node, name)
            else:
                with self._runs(motions.variable, [typed], (), filled=typed) as (run, _):
                    has_pass = _needs_pass(typed)
                    lines, (value,) = run.values([typed], has_pass=has_pass)
                    lines.append(f"{name}[{run.at} + lane] = {value};")
                    run.each_lane(lines, has_pass=has_pass)
            scope.values[key] = name
        return name

    def _gather(self, motions: Motions, read: Node, block: str) -> None:
        inside = self.algebra.all_of(
            c for c in self.inside(read.value, read.args) if not self.is_known(c)
        )
        test, name = self.typer.lower(inside, BOOL), self.array(read.value)
        with self._runs(motions.variable, [test], (), [(read.value, read.args)]) as (run, _):
            offsets, lines, _ = self._offsets(run, name, (read.value, read.args), test)
            run.each_lane(lines)
            self.line(f"{name}.gather({block}.lanes + {run.at}, {offsets}, {run.length});")

    def _offsets(
        self, run: Run, name: str, access: Access, mask: Typed | None, value: Typed | None = None
    ) -> tuple[str, list[str], str]:
        """A Block for each lane's offset, the lines that fill it, and an expression for `value`."""
        first, step = run.address(name, *access)
        loose = [
            (p, s) for p, s in self.strided(name, *access) if run.motions.of_number(p) == Motion.ANY
        ]
        true = self.typer.lower(self.algebra.true, BOOL)
        places = (self.typer.lower(place, INT64) for place, _ in loose)
        lines, (counts, text, *indices) = run.values([mask or true, value or true, *places])
        terms = (times(index, stride) for index, (_, stride) in zip(indices, loose, strict=True))
        offset, block = plus([first, times(step, "lane"), *terms]), run.room("int64_t")
        return (
            block,
            [*lines, f"{block}[lane] = choose<int64_t>({counts}, {offset}, kNowhere);"],
            text,
        )

    # ---- Reductions.

    def fold(self, node: Node) -> str:
        fold = Fold.of(node)
        last = self.lanes.of_fold(fold)
        if last is None:
            return f"{self.running(node, fold.variables)}.value()"
        total = self._totals(node, "cpu::OneTotal", "cpu::OneSearch")
        order = sorted(fold.variables, key=lambda variable: variable is last)
        with self.loops(order, conjuncts(fold.mask), self._in_blocks) as conditions:
            self._take(total, node, last, conditions, is_one=True)
        return f"{total}.value()"

    def _totals(self, node: Node, plain: str, search: str) -> str:
        total = self.names.fresh("totals")
        self.line(f"{self.total_type(node, plain, search)} {total};")
        return total

    def _take(
        self, total: str, node: Node, variable: Node, conditions: Sequence[Node], *, is_one: bool
    ) -> None:
        """Into one total for all lanes, or into one for each."""
        terms = self.terms(node)
        with self._runs(variable, terms, conditions) as (run, mask):
            lines, values = run.values([mask or self.typer.lower(self.algebra.true, BOOL), *terms])
            first = run.at
            if is_one:
                first = self.define("int", self.names.fresh("place"), f"{total}.next_place()")
            run.each_lane([*lines, f"{total}.take({first} + lane, {', '.join(values)});"])
            if is_one:
                self.line(f"{total}.end_run({run.length});")

    def _fold_in_lanes(self, variable: Node, node: Node) -> str:
        fold, total = Fold.of(node), self._totals(node, "cpu::Totals", "cpu::Searches")
        is_own = self.lanes.prefers_own(fold, variable)
        if is_own is not self.algebra.false:
            with self.loops((), conjuncts(is_own)), self._lane_by_lane(variable) as at:
                self.line(f"{total}.values[{at}] = {self.value(self.typer.natural(node))};")
        if is_own is not self.algebra.true:
            with self.loops((), conjuncts(self.algebra.negated(is_own))):
                self.line(f"{total}.reach({self._block_of(variable)[1]});")
                with self.loops(fold.variables, conjuncts(fold.mask)) as conditions:
                    self._take(total, node, variable, conditions, is_one=False)
                    self.line(f"{total}.step();")
                self.line(f"{total}.finish();")
        return f"{total}.values"

    # ---- Statements.

    def statements(self, nest: Nest, group: Sequence[Statement], conditions: list[Node]) -> None:
        inner = nest.inner(group[0])
        lanes = nest.shared[-1] if nest.has_lanes else None
        if group[0].is_check and lanes:
            with self._lane_by_lane(lanes):
                return self._scalars(group, inner, conditions)
        if lanes is None and inner and not is_short(inner[-1]) and not group[0].is_check:
            lanes = inner[-1]
        conditions = conditions + [self.is_own_part(nest, lanes)] * has_parts(nest)
        if lanes is None:
            return self._scalars(group, inner, conditions)
        with self.loops(inner, conditions, None if nest.has_lanes else self._in_blocks) as rest:
            return self._store(lanes, group, rest)

    def _scalars(
        self, group: Sequence[Statement], inner: Sequence[Node], conditions: list[Node]
    ) -> None:
        with self.loops(inner, conditions):
            lines = self.writes(group)
            self.stack[-1].lines += lines

    def _store(
        self, variable: Node, group: Sequence[Statement], conditions: Sequence[Node]
    ) -> None:
        values = [self.typer.lower(own.value, self.stored_type(own)) for own in group]
        writes = [(own.target, own.subscripts) for own in group]
        with self._runs(variable, values, conditions, writes, rows=self._rows) as (run, mask):
            places = (place for own in group for place in own.subscripts)
            if mask is None and Motion.ANY not in map(run.motions.of_number, places):
                if self._are_interleaved(run, group):
                    return self._store_interleaved(run, group, values)
                return self._store_in_rows(run, group, values)
            for statement, value in zip(group, values, strict=True):
                self._scatter(run, statement, value, mask)
            return None

    def _store_in_rows(self, run: Run, group: Sequence[Statement], values: Sequence[Typed]) -> None:
        lines, texts = run.values(values)
        results, stores, closing = [], [], []
        for statement, typed, text in zip(group, values, texts, strict=True):
            name, room = self.array(statement.target, statement), run.room(machine(typed.type))
            place = ", ".join([room, *run.address(name, statement.target, statement.subscripts)])
            opened = f"{room}.lanes" if statement.adds else f"{name}.open({place})"
            pointer, result = self.names.fresh(f"{name}_lanes"), self.names.fresh("result")
            self.line(f"auto* const {pointer} = {opened};")
            run.prefetch_after(self.algebra.read(statement.target, statement.subscripts), name)
            results.append(f"const {machine(typed.type)} {result} = {text};")
            stores.append(f"{pointer}[lane] = {result};")
            closing.append(f"{name}.{'add' if statement.adds else 'close'}({place}, {run.length});")
        run.each_lane([*lines, *results, *stores])
        self.stack[-1].lines += closing

    def _are_interleaved(self, run: Run, group: Sequence[Statement]) -> bool:
        """Whether they write neighbours that leave no gaps, as the copies of an unrolled one do."""
        first, pace = group[0], run.motions.pace(group[0].target, group[0].subscripts)
        return 1 < pace == len(group) and all(
            (own.target, own.adds) == (first.target, False)
            and own.subscripts
            == (*first.subscripts[:-1], self.algebra.add(first.subscripts[-1], k))
            for k, own in enumerate(group)
        )

    def _store_interleaved(
        self, run: Run, group: Sequence[Statement], values: Sequence[Typed]
    ) -> None:
        first, pace = group[0], len(group)
        lines, texts = run.values(values)
        name, room = self.array(first.target, first), run.room(machine(values[0].type))
        offset, _ = run.address(name, first.target, first.subscripts)
        stride = dict(self.strided(name, first.target, first.subscripts))[first.subscripts[-1]]
        place = f"{room}, {offset}, {stride}"
        pointer = self.names.fresh(f"{name}_lanes")
        self.line(f"auto* const {pointer} = {name}.open({place});")
        # In one loop, g++ 12 would fuse alternating sums and differences with their products,
        # whatever -ffp-contract says.
        parts = [run.room(machine(typed.type)) for typed in values]
        run.each_lane([*lines, *map("{}[lane] = {};".format, parts, texts)])
        run.each_lane([f"{pointer}[{pace} * lane + {k}] = {p}[lane];" for k, p in enumerate(parts)])
        self.line(f"{name}.close({place}, {pace} * {run.length});")

    def _scatter(self, run: Run, statement: Statement, value: Typed, mask: Typed | None) -> None:
        name, room = self.array(statement.target, statement), run.room(machine(value.type))
        offsets, lines, text = self._offsets(
            run, name, (statement.target, statement.subscripts), mask, value
        )
        run.each_lane([*lines, f"{room}[lane] = {text};"])
        self.line(
            f"{name}.scatter({room}, {offsets}, {run.length}, {cxx.boolean(statement.adds)});"
        )


def _is_fold_or_gather(motions: Motions, typed: Typed) -> bool:
    return typed.op == "leaf" and (typed.node.op == "fold" or motions.is_gather(typed.node))


def _needs_pass(typed: Typed) -> bool:
    """Such a function is vectorised only in a loop of its own. That pass draws no numbers."""
    if typed.op not in ESCAPING or not typed.type.is_float:
        return False
    return all(part.op != "philox" for part in in_order([typed.node]))


@functools.lru_cache(4096)
def _is_worth_keeping(node: Node) -> bool:
    return any(part.op in SLOW or part.op in ("read", "fold") for part in in_order([node]))
