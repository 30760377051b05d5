"""The schedule of a kernel with subscripts: launches of loop nests, and sums of products."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..catalogue.model import TensorArg, TypeCall, TypeExpression, evaluate_type
from ..diagnostics import CatalogueError
from ..kernel.assignments import compute_assignments
from ..kernel.graph import Host, Node
from ..kernel.typer import Typer, settled
from ..limits import MAX_NEST_OPERANDS, MAX_RANK, NESTS_IN_A_LAUNCH, TASK_AXES_IN_A_LAUNCH
from ..rules.types import type_variable_cxx
from .chains import chained
from .grouping import Grouping, operand_count
from .holding import Holding
from .inlining import inlined, without_dead
from .model import Array, Layout, Nest, Product, Statement, Step
from .ordering import with_ordered_sums
from .products import Products
from .program import NestProgram
from .storing import with_stores
from .sums import with_scatters
from .tiles import Tiles, tiled
from .transposes import transposed
from .unrolling import Unrolling
from .updates import with_late_writes, with_wide_sums


@dataclass(frozen=True, eq=False)
class Launch:
    """Nests that do not depend on each other. On CUDA they are one launch."""

    program: NestProgram
    layout: Layout
    nests: tuple[Nest, ...]

    @property
    def statements(self) -> list[Statement]:
        return [statement for nest in self.nests for statement in nest.statements]


@dataclass(frozen=True)
class NestSchedule:
    program: NestProgram  # With tiles, its outputs are the parts that lie in one.
    regions: tuple[Launch | Product, ...]
    tiles: Tiles | None = None


def schedule(program: NestProgram) -> NestSchedule:
    return _Scheduler(program).schedule()


class _Scheduler:
    def __init__(self, program: NestProgram) -> None:
        self.program = program
        self.algebra = program.algebra
        pairs = () if program.is_backward else program.op.updates.items()
        arrays = program.arrays
        self.updates = {arrays[new]: arrays.get(old, arrays[new]) for new, old in pairs}
        assignments = compute_assignments(program, self.algebra.catalogue)
        self.typers = [Typer(assignment, lambda _: False) for assignment in assignments]
        self.products = Products(self.algebra, self._float_type)
        self.unrolling = Unrolling(
            self.algebra, lambda a, b: all(t.infer(a) == t.infer(b) for t in self.typers)
        )

    def _float_type(self, value: Node) -> TypeExpression | None:
        """One whose compute type the value has, if that is always a float."""
        types, own = [settled(typer.infer(value)) for typer in self.typers], self.program.op.types
        joined = (TypeCall("result_type", pair) for pair in itertools.combinations(own, 2))
        options: list[TypeExpression] = [types[0], *own, *joined]
        for option in options if all(t.is_float for t in types) else ():
            if [evaluate_type(option, typer.assignment).compute for typer in self.typers] == types:
                return option
        return None

    def schedule(self) -> NestSchedule:
        algebra, outputs = self.algebra, self.program.outputs
        statements = with_ordered_sums(
            algebra,
            list(with_scatters(algebra, self.program.statements, set(outputs) - set(self.updates))),
        )
        # A gradient's scatter of products stays one: the runtime does those with any stride.
        kept = self.products.of_targets(statements, self.updates)
        statements = transposed(
            algebra,
            [replace(s, in_any_order=False) if s in kept else s for s in statements],
            self._is_small,
        )
        statements = without_dead(inlined(algebra, statements), set(outputs))
        chain = None if self.updates else chained(self.products, statements, outputs)
        if chain and (found := tiled(algebra, chain, outputs, self._is_large)):
            return self._in_tiles(*found)
        whole = self.products.of_targets(statements, self.updates)
        zeroed_if = {
            s.target: self._leaves_gaps(s)
            for s in reversed(statements)
            if not s.is_check and s not in whole
        }
        stored = with_stores(
            algebra, self._with_updates(statements), self._is_small, self._is_product, whole
        )
        steps = [step for s in stored for step in whole.get(s) or self.products.steps(s)]
        return NestSchedule(self.program, self._regions(steps, zeroed_if))

    def _in_tiles(self, steps: Sequence[Step], tiles: Tiles) -> NestSchedule:
        parts = {whole: part for whole, (part, _) in tiles.parts.items()}
        arrays = {arg: parts.get(array, array) for arg, array in self.program.arrays.items()}
        self.program = replace(self.program, arrays=arrays)
        zeroed_if = {s.target: self._leaves_gaps(s) for s in steps if isinstance(s, Statement)}
        return NestSchedule(self.program, self._regions(steps, zeroed_if), tiles)

    def _regions(
        self, steps: Sequence[Step], zeroed_if: Mapping[Array, Node]
    ) -> tuple[Launch | Product, ...]:
        algebra = self.algebra
        grouping = Grouping(algebra, self.updates)
        holding = Holding(algebra, grouping.storage)
        nests = [
            n if isinstance(n, Product) else holding.with_held_values(n)
            for n in grouping.nests(self._if_needed(steps))
        ]
        zeroed_if = {
            a: c for a, c in zeroed_if.items() if c is not algebra.false and a not in self.updates
        }
        holding.fold_storage(nests, {*self.program.outputs, *zeroed_if})
        nests = [n if isinstance(n, Product) else self.unrolling.of_nest(n) for n in nests]
        return tuple(self._launches(nests, grouping, Layout(grouping.storage, zeroed_if)))

    def _leaves_gaps(self, first: Statement) -> Node:
        """Whether an array's first statement may leave some elements as they are."""
        algebra = self.algebra
        if not first.is_definition or first.guard is not algebra.true:
            return algebra.true
        pairs = zip(first.loops, first.target.sizes, strict=True)
        return algebra.any_of(algebra.less(variable.args[1], size) for variable, size in pairs)

    def _with_updates(self, statements: Sequence[Statement]) -> list[Statement]:
        algebra, found = self.algebra, []
        for statement in with_late_writes(algebra, statements, self.updates):
            arg = statement.target.arg
            may_round = (
                arg
                and statement.target in self.updates
                and algebra.catalogue.may_be_narrow(arg.type)
            )
            if arg and may_round and statement.adds and not statement.is_injective:
                found += with_wide_sums(
                    algebra, statement, type_variable_cxx(arg.type, self.program.op)
                )
            else:
                found.append(statement)
        return found

    def _is_small(self, fold: Node) -> bool:
        """Whether its values are no more than those of one of the op's tensors."""
        return self._fits(
            [variable.args[1] for variable in self.algebra.free(fold)], self.program.arrays.values()
        )

    def _is_large(self, array: Array) -> bool:
        """An optional tensor, such as a mask, is no measure: it may be absent, or broadcast."""
        sure = (
            a for arg, a in self.program.arrays.items() if not (arg.gradient_of or arg).is_optional
        )
        return array not in self.program.outputs and not self._fits(array.sizes, sure)

    def _fits(self, sizes: Sequence[Node], tensors: Iterable[Array]) -> bool:
        return any(all(sizes.count(n) <= array.sizes.count(n) for n in sizes) for array in tensors)

    def _is_product(self, fold: Node) -> bool:
        return self.products.match(fold) is not None

    def _if_needed(self, steps: Sequence[Step]) -> list[Step]:
        """Each runs only under the conditions on the host of those that read its target."""
        algebra, kept = self.algebra, []
        needs: dict[Array, list[Node]] = {
            array: [self._is_wanted(arg)]
            for arg, array in self.program.arrays.items()
            if array in self.program.outputs
        }
        for step in reversed(steps):
            is_check = isinstance(step, Statement) and step.is_check
            need = algebra.true if is_check else algebra.any_of(needs.get(step.target, ()))
            guard = algebra.all_of([step.guard, need])
            # One that never runs still makes its target start as zeros.
            if (guard if is_check else need) is not algebra.false:
                kept.append(replace(step, guard=guard))
                for source in step.sources:
                    needs.setdefault(source, []).append(algebra.uniform_part(guard))
        return kept[::-1]

    def _is_wanted(self, output: TensorArg) -> Node:
        if not self.program.is_backward:
            return self.algebra.true
        index = self.program.signature.outputs.index(output)
        wanted = Host("bool", f"call.output({index}).defined()", f"is_wanted({output.name})")
        return self.algebra.graph.make("host", value=wanted)

    def _launches(
        self, nests: Sequence[Nest | Product], grouping: Grouping, layout: Layout
    ) -> Iterator[Launch | Product]:
        launch = functools.partial(Launch, self.program, layout)
        open_nests: list[Nest] = []
        for nest in nests:
            if open_nests and (
                isinstance(nest, Product) or not self._can_share(open_nests, nest, grouping)
            ):
                yield launch(tuple(open_nests))
                open_nests = []
            if isinstance(nest, Product):
                yield nest
            else:
                self._check_limits(nest, layout)
                open_nests = sorted(
                    [*open_nests, nest], key=lambda own: not own.statements[0].is_check
                )
        if open_nests:
            yield launch(tuple(open_nests))

    def _can_share(self, others: Sequence[Nest], nest: Nest, grouping: Grouping) -> bool:
        earlier = [statement for other in others for statement in other.statements]
        axes = sum(len(own.shared) + 1 for own in (*others, nest))
        fits = len(others) < NESTS_IN_A_LAUNCH and axes <= TASK_AXES_IN_A_LAUNCH
        fits = fits and operand_count([*earlier, *nest.statements]) <= MAX_NEST_OPERANDS
        return fits and not any(grouping.conflicts(a, b) for a in earlier for b in nest.statements)

    def _check_limits(self, nest: Nest, layout: Layout) -> None:
        at = self.program.op.body.at
        if operand_count(nest.statements) > MAX_NEST_OPERANDS:
            raise CatalogueError(
                at, f"one statement can read and write {MAX_NEST_OPERANDS} tensors at most"
            )
        if any(max(len(s.loops), len(s.target.sizes)) > 2 * MAX_RANK for s in nest.statements):
            raise CatalogueError(at, f"one statement can have {2 * MAX_RANK} indices at most")
        for array in (statement.target for statement in nest.statements):
            is_held = array in layout.storage and layout.storage[array].is_held
            if len(array.sizes) > MAX_RANK and not is_held and not array.arg:
                raise CatalogueError(
                    at, f"{array.name} is stored, so it can have {MAX_RANK} axes at most"
                )
