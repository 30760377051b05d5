"""The host code of a kernel: it runs each region of the schedule on the call's tensors."""

from .. import cxx
from ..catalogue.dtypes import INT64
from ..catalogue.model import Catalogue, TensorArg
from ..kernel.facts import all_of, needed_only_if
from ..kernel.functions import LINEAR_SCANS, SCANS
from ..kernel.graph import Level, Node, in_order
from ..kernel.program import Program
from ..kernel.regions import Kind, Region, Write
from ..kernel.saving import SAVED
from ..kernel.schedule import schedule
from ..kernel.show import body_text, schedule_text
from ..rules.types import type_variable_cxx
from .elements import bound_kernel, call_name, element_statements, host_values, width_choice
from .tables import KernelTable, kernel_table

_RESULT_TYPE = "machine_dtype(kernel.types()[sources.size()])"


def _combiner(name: str) -> str:
    return f"Combiner::{cxx.enumerator(name)}"


class KernelBody:
    def __init__(self, role: str, program: Program, catalogue: Catalogue) -> None:
        """`role` starts the names of its tables."""
        self.role = role
        self.program = program
        self.catalogue = catalogue
        self.regions = schedule(program, catalogue)
        self.tables: list[KernelTable] = []
        self._call = call_name(program.op)
        self._lines = element_statements(program, program.scope)
        self._tensors: dict[Node, str] = {}  # The variables that hold scratch and positions.
        self._write()
        self.statements = program.scope.declarations() + self._lines

    def body_text(self) -> list[str]:
        return body_text({arg.name: node for arg, node in self.program.results.items()})

    def schedule_text(self) -> list[str]:
        return list(schedule_text(self.regions))

    def _write(self) -> None:
        program = self.program
        nodes = in_order(program.roots)
        if program.op.over is None and (
            program.is_backward or any(n.is_pass or n.is_position for n in nodes)
        ):
            like = "call.inputs.back()[0]" if program.is_backward else "call.output(0)"
            self._lines.append(f"const Shape& elements = {like}.shape();")
        self._lines += width_choice(program, self.catalogue)
        self._try_search()
        writers = {
            Kind.MAP: self._map,
            Kind.REDUCE: self._reduce,
            Kind.ROW: self._rows,
            Kind.MIX: self._mix,
        }
        for region in self.regions:
            for node in region.operands:
                if node.is_position and node not in self._tensors:
                    self._position(node)
            scratch = (
                self._declare(region.writes[0].node) if region.writes[0].target is None else ""
            )
            self._lines.append(self._opening(region))
            self._lines += self._sources(region)
            self._lines += [] if region.is_plain else self._bind(region)
            self._lines += [*writers[region.kind](region, scratch), "}"]

    def _try_search(self) -> None:
        """The runtime has a single pass for an op that is just argmax or argmin of its input."""
        program = self.program
        (target, root), *others = program.results.items()
        extreme, values = program.graph.searches.get(root, ("", root))
        is_plain = not others and len(program.op.inputs) == 1 and values.op == "input"
        if extreme and is_plain and target.type.fixed == INT64 and not values.value.is_optional:
            arguments = f"{_combiner(extreme)}, source({self._input(values.value)})"
            self._lines.append(
                f"if (kernels::try_search({arguments}, {self._sink(target)})) return;"
            )

    def _declare(self, node: Node) -> str:
        self._tensors[node] = f"{node.op}{len(self._lines)}"
        self._lines.append(f"Tensor {self._tensors[node]};")
        return self._tensors[node]

    def _position(self, node: Node) -> None:
        result = self._declare(node)
        lines, axis = host_values([node.value] if node.op == "coord" else [])
        axes = f"Ints{{{axis[0]}}}" if axis else "std::nullopt" if node.value else "axes"
        listed = f"{result} = body::positions(elements, {axes}, call.device);"
        self._lines += ["{", *lines, listed, "}"]

    def _opening(self, region: Region) -> str:
        target = region.writes[0].target
        if not region.sums_gradient or not isinstance(target, TensorArg):
            return "{"
        return f"if (body::is_summed({self._sink(target)}, {self._extent(target)})) {{"

    # ---- A region's statements. `scratch` names the tensor to allocate, if it writes no output.

    def _map(self, region: Region, scratch: str) -> list[str]:
        if region.is_plain:
            return [f"kernels::copy({self._result(region, scratch)}, *sources[0].tensor);"]
        allocation = f"{scratch} = allocate(body::shape_of(sources), {_RESULT_TYPE}, call.device);"
        sinks = self._sinks(region, scratch)
        return [allocation] * bool(scratch) + [*sinks, "kernels::map(kernel, sources, sinks);"]

    def _rows(self, region: Region, scratch: str) -> list[str]:
        shape = "elements" if region.writes[0].node.level == Level.FULL else "kept"
        allocation = f"{scratch} = allocate({shape}, {_RESULT_TYPE}, call.device);"
        run = "kernels::rows(kernel, sources, sinks, elements, kept, call.device);"
        return [allocation] * bool(scratch) + [*self._sinks(region, scratch), run]

    def _reduce(self, region: Region, scratch: str) -> list[str]:
        assert region.combiner is not None
        how, target = _combiner(region.combiner), region.writes[0].target
        values, dtype = "kernel, sources", _RESULT_TYPE
        if region.is_plain:
            values, dtype = "sources[0]", f"kernels::accumulator_type({how}, sources[0].as)"
        is_of_rows = region.sums_gradient and target in self.program.reduced
        arguments = f"{how}, {values}, {'kept' if is_of_rows else 'elements'}"
        allocation = f"{scratch} = allocate(kept, {dtype}, call.device);"
        run = f"kernels::reduce({arguments}, {self._result(region, scratch)});"
        return [allocation] * bool(scratch) + [run]

    def _mix(self, region: Region, scratch: str) -> list[str]:
        node = region.writes[0].node
        first, *second = (f"body::stored(sources[{region.operands.index(a)}])" for a in node.args)
        backwards = cxx.boolean(node.op.startswith("reversed"))
        if node.op in SCANS:
            axis = "body::only_axis(elements, axes)"
            how = f"{_combiner(SCANS[node.op])}, {first}, {axis}, {backwards}"
            stored = f"kernels::scan({how}, {self._result(region, scratch)});"
            return [f"{scratch} = body::scanned({how}, elements);" if scratch else stored]
        lines, (value,) = host_values([node.value])
        if node.op in LINEAR_SCANS:
            how = f"linear_scan({first}, {second[0]}, {value}, {backwards}, elements, axes)"
            return [*lines, f"{scratch} = body::{how};"]
        return [*lines, f"{scratch} = body::{node.op}({first}, {value}, {second[0]}, elements);"]

    # ---- Tensors.

    def _extent(self, arg: TensorArg) -> str:
        return "kept" if arg in self.program.reduced else "elements"

    def _result(self, region: Region, scratch: str) -> str:
        target = region.writes[0].target
        return self._sink(target) if isinstance(target, TensorArg) else scratch

    def _sink(self, target: TensorArg) -> str:
        index = self.program.signature.outputs.index(target)
        if self.program.is_backward:
            return f"{self._call}.output({index})"
        output = f"call.output({index})"
        return output if self.program.op.over is None else self._lined_up(target, output)

    def _lined_up(self, arg: TensorArg, tensor: str) -> str:
        return f"body::lined_up({tensor}, {self._extent(arg)})"

    def _sinks(self, region: Region, scratch: str) -> list[str]:
        def pointer(write: Write) -> str:
            arg = write.target
            if not isinstance(arg, TensorArg):
                return f"&{scratch}" if arg is None else f"body::place_to_save(call, {arg})"
            if not self.program.is_backward:
                return f"&out_{arg.name}"
            if region.kind == Kind.ROW:  # It sums what it must.
                return f"body::if_wanted(out_{arg.name})"
            return f"body::unless_summed(out_{arg.name}, {self._extent(arg)})"

        targets = (write.target for write in region.writes if isinstance(write.target, TensorArg))
        return [
            *(f"const Tensor& out_{arg.name} = {self._sink(arg)};" for arg in targets),
            f"const Tensor* const sinks[] = {cxx.braces(map(pointer, region.writes))};",
        ]

    def _sources(self, region: Region) -> list[str]:
        needs = needed_only_if(region.roots)
        inputs = [
            node for node in region.operands if node.op != "saved" and node not in self._tensors
        ]
        tests = {n: test for n in inputs if (test := all_of(self.program.graph, needs[n]))}
        lines, values = host_values(list(tests.values()), "is_read")
        conditions = dict(zip(tests, values, strict=True))
        sources = []
        for index, node in enumerate(region.operands):
            if node in inputs:
                tensor, dtype = self._loaded(node, conditions.get(node))
                lines.append(f"const Tensor& input{index} = {tensor};")
                sources.append(f"Source{{&input{index}, {dtype}}}")
            else:
                sources.append(self._held(node))
        return [
            *lines,
            f"const std::array<Source, {len(sources)}> sources = {cxx.braces(sources)};",
        ]

    def _held(self, node: Node) -> str:
        if node.op == "saved":
            inputs, saves = self.program.signature.inputs, self.program.saves
            place = f"{inputs.index(SAVED)}, {saves.index(node.value)}"
            return f"source(body::saved_value(call, {place}, kept))"
        return f"{'body::position_' * node.is_position}source({self._tensors[node]})"

    def _loaded(self, node: Node, condition: str | None) -> tuple[str, str]:
        """An input's tensor, and the dtype that it is read as."""
        leaf = node.value if node.op == "input" else node.args[0].value
        dtype = type_variable_cxx(leaf.type if node.op == "input" else node.value, self.program.op)
        tensor = self._input(leaf)
        if condition or self.program.arguments[leaf].is_optional:
            tensor = f"body::or_absent({tensor}, {dtype}, call.device, {condition or 'true'})"
        return tensor, dtype

    def _input(self, leaf: TensorArg) -> str:
        arg, signature = self.program.arguments[leaf], self.program.signature
        tensor = f"{self._call}.input({signature.inputs.index(arg)})"
        if arg is leaf or self.program.op.over is None:
            return tensor
        lined_up = self._lined_up(arg, tensor)
        return f"({tensor}.defined() ? {lined_up} : Tensor())" if arg.is_optional else lined_up

    def _bind(self, region: Region) -> list[str]:
        """Computes the region's constants, and picks its variant."""
        table = kernel_table(f"{self.role}{len(self.tables)}", region, self.catalogue)
        self.tables.append(table)
        return bound_kernel(table.name, table.key, table.casts, region.constants, self.program.op)
