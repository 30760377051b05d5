"""The host code of a `kernel` op: which stages run, in what order, and on which tensors."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from .. import cxx
from ..catalogue.dtypes import INT64
from ..catalogue.model import Catalogue, Op, TensorArg
from ..kernel.functions import LINEAR_SCANS, SCANS
from ..kernel.graph import Node, in_order
from ..kernel.hoisting import kept_nodes
from ..kernel.numbers import narrowed_numbers, types_met
from ..kernel.program import Program
from ..kernel.stages import Stage, compute_assignments
from ..kernel.typer import WIDENED
from ..rules.types import type_variable_cxx
from .elements import call_name, element_statements, host_values
from .functors import KernelTable, kernel_table

_TERM_TYPE = "machine_dtype(kernel.types()[sources.size()])"


def may_be_summed(op: Op, arg: TensorArg) -> bool:
    """Whether the input can be broadcast, so that its gradient is a sum."""
    if op.over is not None:
        return len(op.inputs) > 1
    return op.shapes[op.outputs[0].name].text != f"{arg.name}.shape"


def _is_chained(program: Program, nodes: Sequence[Node]) -> bool:
    """Whether it goes over its elements more than once, and can do so a few rows at a time."""
    passes = [node for node in nodes if node.is_pass]
    if program.op.over in (None, "all") or not all(node.is_reduction for node in passes):
        return False
    return len(passes) + any(arg not in program.reduced for arg in program.results) > 1


def _combiner(name: str) -> str:
    return f"Combiner::{cxx.enumerator(name)}"


def _map_into(name: str) -> list[str]:
    return [f"const Tensor* const sinks[] = {{&{name}}};", "kernels::map(kernel, sources, sinks);"]


class KernelBody:
    def __init__(self, program: Program, catalogue: Catalogue) -> None:
        self.program = program
        self.catalogue = catalogue
        self.tables: list[KernelTable] = []
        self._call = call_name(program.op)
        self._lines: list[str] = []
        self._pending = dict(program.results)  # The outputs that no stage has written yet.
        self._tensors: dict[Node, str] = {}  # The variables that hold passes and positions.
        self._kept: frozenset[Node] = frozenset()  # Those that a chain may hold by now.
        self._write()
        self.statements = program.scope.declarations() + self._lines

    def _write(self) -> None:
        program = self.program
        nodes = in_order(program.results.values())
        self._lines += element_statements(program, program.scope)
        if program.op.over is None and (
            program.is_backward or any(n.is_pass or n.is_position for n in nodes)
        ):
            like = "call.inputs.back()[0]" if program.is_backward else "call.output(0)"
            self._lines.append(f"const Shape& elements = {like}.shape();")
        self._choose_width()
        self._try_search()
        if _is_chained(program, nodes):
            self._write_chain(nodes)
            return
        self._passes(nodes)
        if program.is_backward:  # Before the maps, which may overwrite an input.
            self._sum_gradients()
        self._maps()

    def _choose_width(self) -> None:
        program = self.program
        if numbers := narrowed_numbers(program, compute_assignments(program, self.catalogue)):
            lines, values = host_values(numbers)
            dtypes = (type_variable_cxx(variable, program.op) for variable in types_met(program))
            choice = f"body::widening({cxx.braces(values)}, {cxx.braces(dtypes)})"
            self._lines += ["DType widened;", "{", *lines, f"widened = {choice};", "}"]

    def _try_search(self) -> None:
        """The runtime has a single pass for an op that is just argmax or argmin of its input."""
        program = self.program
        (target, root), *others = program.results.items()
        extreme, values = program.graph.searches.get(root, ("", root))
        is_plain = not others and len(program.op.inputs) == 1 and values.op == "input"
        if extreme and is_plain and target.type.fixed == INT64:
            arguments = f"{_combiner(extreme)}, source({self._input(values.value)})"
            self._lines.append(
                f"if (kernels::try_search({arguments}, {self._sink(target)})) return;"
            )

    def _write_chain(self, nodes: Sequence[Node]) -> None:
        program = self.program
        kept = kept_nodes(self.catalogue, program.results.values(), program.hoisted)
        self._lines.append("cpu::Chain chain(elements, kept, call.device);")
        if kept:
            signature = program.signature
            tensors = [f"&{self._call}.input({i})" for i in range(len(signature.inputs))]
            tensors += [f"&{self._call}.output({i})" for i in range(len(signature.outputs))]
            self._lines.append(f"const bool keeps = chain.can_keep({cxx.braces(tensors)});")
        self._passes(nodes, kept)
        self._maps()
        # The sums come last, where one that does not fit cannot split the chain. Kept values would
        # have to be written out for it, so they end before.
        self._lines += ["chain.run();"] * bool(kept)
        self._kept = frozenset()
        if program.is_backward:
            self._sum_gradients()
        self._lines += ["chain.run();"] * (not kept)

    def _passes(self, nodes: Sequence[Node], kept: frozenset[Node] = frozenset()) -> None:
        program = self.program
        uses = Counter([*program.results.values(), *(arg for node in nodes for arg in node.args)])
        for node in nodes:
            if node.is_position:
                self._position(node)
            elif node in program.hoisted:
                self._to_memory(node, f"once{len(self._tensors)}")
                self._tensors[node] = f"once{len(self._tensors)}"
            elif node in kept:
                self._keep(node)
            elif node.is_pass:
                self._pass(node, self._own_output(node) if uses[node] == 1 else None)

    def _maps(self) -> None:
        for is_reduced in (True, False):
            targets = [arg for arg in self._pending if (arg in self.program.reduced) == is_reduced]
            if targets:
                roots = tuple(self._pending[arg] for arg in targets)
                self._either_way(Stage(self.program, roots, tuple(targets)), self._map)

    def _keep(self, node: Node) -> None:
        stage = Stage(self.program, (node,), kept=self._kept)
        sources = self._sources(stage)
        name = self._declare(node)
        self._lines += ["if (keeps) {", *sources, *self._bind(stage)]
        self._lines += [f"{name} = chain.keep({_TERM_TYPE});", *_map_into(name), "}"]
        self._kept |= {node}

    def _either_way(self, stage: Stage, write: Callable[[Stage], None]) -> None:
        """A stage that needs kept values has a second form, which computes them again."""
        if self._kept.isdisjoint(stage.nodes):
            write(stage)
            return
        self._lines.append("if (keeps)")
        write(replace(stage, kept=self._kept))
        self._lines.append("else")
        write(stage)

    def _declare(self, node: Node) -> str:
        self._tensors[node] = f"{node.op}{len(self._tensors)}"
        self._lines.append(f"Tensor {self._tensors[node]};")
        return self._tensors[node]

    def _own_output(self, node: Node) -> str | None:
        """The output that a reduction or a scan can write itself."""
        if self.program.is_backward or not (node.is_reduction or node.op in SCANS):
            return None
        target = next((arg for arg, value in self._pending.items() if value is node), None)
        if target is None:
            return None
        del self._pending[target]
        return self._sink(target)

    def _position(self, node: Node) -> None:
        result = self._declare(node)
        lines, axis = host_values([node.value] if node.op == "coord" else [])
        axes = f"Ints{{{axis[0]}}}" if axis else "std::nullopt" if node.value else "axes"
        self._lines += [
            "{",
            *lines,
            f"{result} = body::positions(elements, {axes}, call.device);",
            "}",
        ]

    def _pass(self, node: Node, output: str | None) -> None:
        result = output or self._declare(node)
        if node.is_reduction:
            self._either_way(
                self._reduction_stage(node),
                lambda stage: self._reduce(stage, result, allocates=output is None),
            )
            return
        self._lines.append("{")
        self._to_memory(node.args[0], "terms")
        if node.op in SCANS:
            how = f"{_combiner(SCANS[node.op])}, terms, body::only_axis(elements, axes)"
            how += f", {cxx.boolean(node.op.startswith('reversed'))}"
            scanned = f"{result} = body::scanned({how}, elements);"
            self._lines.append(f"kernels::scan({how}, {output});" if output else scanned)
        elif node.op in LINEAR_SCANS:
            self._to_memory(node.args[1], "added")
            lines, (start,) = host_values([node.value])
            how = f"terms, added, {start}, {cxx.boolean(node.op.startswith('reversed'))}"
            self._lines += [*lines, f"{result} = body::linear_scan({how}, elements, axes);"]
        else:
            self._to_memory(node.args[1], "index")
            lines, axis = host_values([node.value])
            self._lines += [
                *lines,
                f"{result} = body::{node.op}(terms, {axis[0]}, index, elements);",
            ]
        self._lines.append("}")

    def _to_memory(self, node: Node, name: str) -> None:
        stage = Stage(self.program, (node,))
        self._lines += [f"Tensor {name};", "{", *self._sources(stage)]
        if stage.is_plain:
            self._lines += [f"{name} = body::stored(sources[0]);", "}"]
            return
        self._lines += [
            *self._bind(stage),
            f"{name} = allocate(body::shape_of(sources), {_TERM_TYPE}, call.device);",
            *_map_into(name),
            "}",
        ]

    def _reduction_stage(self, node: Node) -> Stage:
        """An output that the reduction's terms are made from is stored in the same pass."""
        alone = Stage(self.program, node.args, combiner=node.op)
        computed = (
            [] if self.program.is_backward else [n for n in alone.nodes if not alone.is_leaf(n)]
        )
        computed += [n for n in alone.operands if n.op == "cast" and computed]
        targets = [
            a
            for a, root in self._pending.items()
            if root in computed and a not in self.program.reduced
        ]
        roots = [self._pending.pop(arg) for arg in targets]
        return Stage(self.program, (*node.args, *roots), tuple(targets), node.op)

    def _sum_gradients(self) -> None:
        for target, node in self.program.results.items():
            if target.gradient_of and may_be_summed(self.program.op, target.gradient_of):
                output, terms = self._sink(target), self._extent(target)
                stage = Stage(self.program, (node,), combiner="sum")
                self._reduce(
                    stage, output, terms, opening=f"if (body::is_summed({output}, {terms})) {{"
                )

    def _extent(self, arg: TensorArg) -> str:
        return "kept" if arg in self.program.reduced else "elements"

    def _sink(self, target: TensorArg) -> str:
        index = self.program.signature.outputs.index(target)
        if self.program.is_backward:
            return f"{self._call}.output({index})"
        output = f"call.output({index})"
        return output if self.program.op.over is None else self._lined_up(target, output)

    def _lined_up(self, arg: TensorArg, tensor: str) -> str:
        return f"body::lined_up({tensor}, {self._extent(arg)})"

    def _sinks(self, targets: Sequence[TensorArg]) -> list[str]:
        def pointer(arg: TensorArg) -> str:
            unless_summed = f"body::unless_summed(out_{arg.name}, {self._extent(arg)})"
            return unless_summed if self.program.is_backward else f"&out_{arg.name}"

        return [
            *(f"const Tensor& out_{arg.name} = {self._sink(arg)};" for arg in targets),
            f"const Tensor* const sinks[] = {cxx.braces(map(pointer, targets))};",
        ]

    def _reduce(
        self,
        stage: Stage,
        result: str,
        terms: str = "elements",
        *,
        allocates: bool = False,
        opening: str = "{",
    ) -> None:
        assert stage.combiner is not None
        how = _combiner(stage.combiner)
        self._lines += [opening, *self._sources(stage)]
        if stage.is_plain:
            values, dtype = "sources[0]", f"kernels::accumulator_type({how}, sources[0].as)"
        else:
            self._lines += self._bind(stage)
            values, dtype = "kernel, sources", _TERM_TYPE
        if allocates:
            self._lines.append(f"{result} = allocate(kept, {dtype}, call.device);")
        arguments = [how, values, terms, result]
        if stage.targets:
            self._lines += self._sinks(stage.targets)
            arguments.append("sinks")
        self._lines += [f"kernels::reduce({', '.join(arguments)});", "}"]

    def _map(self, stage: Stage) -> None:
        targets = stage.targets
        self._lines += ["{", *self._sources(stage)]
        if stage.is_copy:
            self._lines += [f"kernels::copy({self._sink(targets[0])}, *sources[0].tensor);", "}"]
            return
        self._lines += [*self._bind(stage), *self._sinks(targets)]
        self._lines += ["kernels::map(kernel, sources, sinks);", "}"]

    def _sources(self, stage: Stage) -> list[str]:
        lines: dict[str, None] = {}
        sources = []
        for node in stage.operands:
            if node in self._tensors:
                form = "body::position_source({})" if node.is_position else "source({})"
                sources.append(form.format(self._tensors[node]))
                continue
            leaf = node.value if node.op == "input" else node.args[0].value
            lines[f"const Tensor& in_{leaf.name} = {self._input(leaf)};"] = None
            dtype = type_variable_cxx(
                leaf.type if node.op == "input" else node.value, self.program.op
            )
            sources.append(f"Source{{&in_{leaf.name}, {dtype}}}")
        return [
            *lines,
            f"const std::array<Source, {len(sources)}> sources = {cxx.braces(sources)};",
        ]

    def _input(self, leaf: TensorArg) -> str:
        arg = self.program.arguments[leaf]
        index = self.program.signature.inputs.index(arg)
        if arg.is_optional:
            return f"body::present_or_zero({self._call}, {index})"
        tensor = f"{self._call}.input({index})"
        arrives = arg is not leaf and self.program.op.over is not None
        return self._lined_up(arg, tensor) if arrives else tensor

    def _bind(self, stage: Stage) -> list[str]:
        """Computes the stage's constants, and picks its variant."""
        name = f"{'backward' if self.program.is_backward else 'forward'}{len(self.tables)}"
        table = kernel_table(name, stage, self.catalogue)
        self.tables.append(table)
        lines, values = host_values(stage.constants)
        casts = [type_variable_cxx(variable, self.program.op) for variable in stage.casts]
        lines += [f"const Scalar values[] = {cxx.braces(values)};"] if values else []
        lines += [f"const DType casts[] = {cxx.braces(casts)};"] if casts else []
        key = cxx.braces(
            "widened" if variable is WIDENED else type_variable_cxx(variable, self.program.op)
            for variable in table.key
        )
        constants = cxx.braces(["values" if values else "nullptr", "casts" if casts else "nullptr"])
        return [*lines, f"const BoundKernel kernel({name}_kernel, {key}, {constants});"]
