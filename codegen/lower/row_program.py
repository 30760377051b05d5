"""Writes a row region as one function over the interface of runtime/opforge/kernels/row.h."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..catalogue.dtypes import BOOL, DType
from ..catalogue.model import Catalogue, TensorArg
from ..kernel.emit import Emitter
from ..kernel.graph import Node
from ..kernel.regions import Region
from ..kernel.row_plan import is_per_row, needs_pass
from ..kernel.typer import Typed
from ..kernel.variants import Variant
from .functors import Functor, machine_types, members_of, names_of, operand_name, output_name


def combiner_of(total: Node) -> str:
    """A picked element is the largest of a row that has no other."""
    return "max" if total.op == "pick" else total.op


def may_add_bits(region: Region) -> int:
    """Of the gradients that may well be sums over the rows: all but the first."""
    others = list(region.program.op.gradients)[1:]
    return sum(
        1 << index
        for index, write in enumerate(region.writes, len(region.operands))
        if isinstance(write.target, TensorArg)
        and write.target.gradient_of in others
        and not is_per_row(region, write)
    )


def per_row_bits(region: Region) -> int:
    """A bit for each operand that has one value for each row."""
    assert region.rows is not None
    flags = [node in region.rows.per_row for node in region.operands]
    flags += [is_per_row(region, write) for write in region.writes]
    return sum(flag << index for index, flag in enumerate(flags))


def _steps(users: Iterable[int]) -> str:
    return f"Steps({', '.join(map(str, sorted(users)))})"


def _lambda(opening: str, body: Sequence[str], closing: str, more: str = "") -> list[str]:
    if len(body) == 1:
        return [
            f"{opening}[&](auto{' i' * ('i' in _words(body[0]))}{more}) {{ {body[0]} }}{closing}"
        ]
    return [f"{opening}[&]([[maybe_unused]] auto i{more}) {{", *body, f"}}{closing}"]


def _words(text: str) -> set[str]:
    return set("".join(c if c.isalnum() or c == "_" else " " for c in text).split())


class RowProgram:
    def __init__(self, region: Region, variant: Variant, catalogue: Catalogue) -> None:
        assert region.rows is not None
        self.region = region
        self.plan = region.rows
        self.variant = variant
        self.typer = variant.typer
        self.names = names_of(region)
        self.members = members_of(region, catalogue)
        self._uses = Counter([*region.roots, *(a for node in region.nodes for a in node.args)])
        self._lines: list[str] = []
        self._leaves: dict[Node, str] = {}
        self._declared: dict[tuple[Node, str, DType], str] = {}
        self._keeps = 0

    def functor(self, name: str) -> Functor:
        region, plan = self.region, self.plan
        self._inputs()
        outputs = self._outputs()
        for index in range(len(plan.steps)):
            self._step(index, outputs if index == plan.stores else {})
        self._row_results()
        totals = machine_types([self.typer.natural(total).type for total in region.totals])
        loops = sum(
            (bool(step.totals) or index == plan.stores) and not step.condition
            for index, step in enumerate(plan.steps)
        )
        facts = [
            f"using Totals = Types<{', '.join(totals)}>;",
            self.members.counts,
            f"static constexpr int kSteps = {len(plan.steps)}, kStores = {plan.stores}, "
            f"kLoops = {loops};",
            f"static constexpr uint32_t kPerRow = {per_row_bits(region):#b}, "
            f"kMayAdd = {may_add_bits(region):#b};",
        ]
        return Functor(
            name,
            machine_types(self.variant.operands),
            machine_types([typed.type for typed in self.variant.results]),
            self.members.all,
            self._lines,
            facts=facts,
            keeps=self._keeps,
        )

    def _inputs(self) -> None:
        for index, node in enumerate(self.region.operands):
            name = self._leaves[node] = operand_name(node, self.names)
            if node in self.plan.per_row:
                self._lines.append(f"const auto {name} = row.row_input(Nth<{index}>());")
            else:
                users = _steps(self.plan.users[node])
                self._lines.append(f"const auto {name} = row.input(Nth<{index}>(), {users});")

    def _outputs(self) -> dict[str, Typed]:
        """Those with a value for each element, by name."""
        found = {}
        for index, write in enumerate(self.region.writes):
            if not is_per_row(self.region, write):
                name = output_name(write, self.names)
                found[name] = self.variant.results[index]
                self._lines.append(f"auto {name} = row.output(Nth<{index}>());")
        return found

    def _step(self, index: int, outputs: dict[str, Typed]) -> None:
        step = self.plan.steps[index]
        actions = [self._total(total) for total in step.totals]
        actions += [(name, "set", [typed]) for name, typed in outputs.items()]
        if not actions:
            return
        emitter = self._emitter()
        values = iter(emitter.values(typed for *_, arguments in actions for typed in arguments))
        body = emitter.lines + [
            f"{name}.{method}(i, {', '.join(next(values) for _ in arguments)});"
            for name, method, arguments in actions
        ]
        for total in step.totals:
            slot, how = self.region.totals.index(total), combiner_of(total).capitalize()
            self._lines.append(f"auto {self._leaves[total]} = row.total(Nth<{slot}>(), {how}());")
        lines = _lambda(f"row.step({index}, ", body, f", {', '.join(a[0] for a in actions)});")
        if step.condition:
            test = self.members.constant(self.typer.lower(step.condition, BOOL))
            lines = [f"if ({test}) {{", *lines, "}"]
        self._lines += lines

    def _total(self, total: Node) -> tuple[str, str, list[Typed]]:
        """Its name, the method that takes an element in, and that method's arguments."""
        name = self._leaves[total] = self.names.of(total, total.op)
        term = self.typer.lower(total.args[0], self.typer.natural(total).type)
        if total.op == "pick":
            return name, "take_if", [self.typer.lower(total.args[1], BOOL), term]
        return name, "take", [term]

    def _row_results(self) -> None:
        for index, write in enumerate(self.region.writes):
            if is_per_row(self.region, write):
                body = self._returning(self.variant.results[index])
                self._lines += _lambda(f"row.row_output(Nth<{index}>(), ", body, ");")
        for index_node, is_used in self.region.checks:
            place = self._returning(self.typer.natural(index_node))
            counts = self._returning(self.typer.lower(is_used, BOOL))
            *first, joint = _lambda("row.check_index(", place, ", ")
            self._lines += [*first, *_lambda(joint, counts, ");")]

    def _emitter(self, own: Node | None = None, *, has_pass: bool = False) -> Emitter:
        """For a step's loop, or else for the body that computes `own`."""
        in_loop = own is None or own not in self.plan.per_row

        def is_outside(typed: Typed) -> bool:
            node = typed.node
            if node is own or node.is_uniform or typed.op == "leaf":
                return False
            if node not in self.plan.per_row:
                return node in self.plan.kept and typed.op != "convert"
            is_shared = self._uses[node] > 1 or self.names.is_written(typed)
            return in_loop or (is_shared and typed.op != "convert")

        surroundings = self.members.surroundings
        return Emitter(self._outside, self.names, surroundings, is_outside, has_pass=has_pass)

    def _returning(self, typed: Typed) -> list[str]:
        emitter = self._emitter(typed.node)
        if typed.op != "convert" and (
            known := self._declared.get((typed.node, typed.op, typed.type))
        ):
            return [f"return {known}[i];"]
        (value,) = emitter.values([typed])
        return [*emitter.lines, f"return {value};"]

    def _outside(self, typed: Typed) -> str:
        if typed.op == "leaf":
            own = self._leaves.get(typed.node)
            return f"{own}[i]" if own else self.members.constant(typed)
        key = (typed.node, typed.op, typed.type)
        if key not in self._declared:
            self._declared[key] = self._declare(typed)
        return f"{self._declared[key]}[i]"

    def _declare(self, typed: Typed) -> str:
        node = typed.node
        is_kept = node not in self.plan.per_row
        emitter = self._emitter(node, has_pass=is_kept and needs_pass(node))
        emitter.names = self.names.without(node)
        (value,) = emitter.values([typed])
        name, body = (
            self.names.of_typed(typed, "each" if is_kept else "whole"),
            [*emitter.lines, f"return {value};"],
        )
        opening = f"const auto {name} = row.once("
        if is_kept:
            users = _steps(self.plan.users[node])
            opening = f"const auto {name} = row.keep(Nth<{self._keeps}>(), {users}, "
            opening += f"Nth<{emitter.draws}>(), " * emitter.uses_pass
            self._keeps += 1
        self._lines += _lambda(opening, body, ");", ", auto&& pass" * emitter.uses_pass)
        return name
