"""The host code of a kernel with subscripts."""

from collections.abc import Iterable, Iterator

from .. import cxx
from ..catalogue.model import Catalogue, TensorArg
from ..kernel.graph import Node
from ..nests.lanes import Lanes
from ..nests.model import Array, Factor, Nest, Product, Statement, Storage
from ..nests.program import NestProgram
from ..nests.schedule import Launch, schedule
from ..nests.show import Shown, schedule_text
from ..rules.types import type_variable_cxx
from .elements import bound_kernel, host_values, width_choice
from .nest_sizes import is_uneven, width, work
from .nest_tables import NestTable, nest_table
from .nest_text import has_parts


def _uses(program: NestProgram, args: Iterable[TensorArg]) -> str:
    def use(arg: TensorArg) -> str:
        array, is_output = program.arrays[arg], arg in program.signature.outputs
        index = (program.signature.outputs if is_output else program.signature.inputs).index(arg)
        named = len(array.sizes) - array.is_batched
        return f"{{{cxx.boolean(is_output)}, {index}, {named}, {cxx.boolean(array.is_batched)}}}"

    return cxx.braces(use(arg) for arg in args if arg in program.arrays)


def rank_checks(program: NestProgram) -> list[str]:
    """For the op's rule."""
    op = program.op
    return [f"subscripts::check_ranks(call, shapes, {_uses(program, op.outputs + op.inputs)});"]


class _Host:
    """Collects the values that some lines need. The statements that compute them come first."""

    def __init__(self) -> None:
        self._nodes: dict[Node, int] = {}

    def __call__(self, node: Node, kind: str = "int64_t") -> str:
        if node.op == "literal":
            return cxx.number(bool(node.value) if kind == "bool" else node.value)
        return f"host[{self._nodes.setdefault(node, len(self._nodes))}].as<{kind}>()"

    def block(self, lines: list[str]) -> list[str]:
        before, values = host_values(list(self._nodes), "h")
        table = [f"const Scalar host[] = {cxx.braces(values)};"] if values else []
        return ["{", *before, *table, *lines, "}"]


class NestBody:
    def __init__(self, role: str, program: NestProgram, catalogue: Catalogue) -> None:
        """`role` starts the names of its tables."""
        self.role = role
        self.program = program
        self.catalogue = catalogue
        self.regions = schedule(program)
        self.tables: list[NestTable] = []
        self._steps = [
            s for r in self.regions for s in (r.statements if isinstance(r, Launch) else [r])
        ]
        self._names: dict[Array, str] = {}
        self._started: set[Array] = set()
        self._lines: list[str] = []
        self._write()
        self.statements = program.scope.declarations() + self._lines

    def body_text(self) -> list[str]:
        return Shown(self.program.algebra).statements(self.program.statements)

    def schedule_text(self) -> list[str]:
        return list(schedule_text(self.program.algebra, self.regions))

    def _write(self) -> None:
        program, signature = self.program, self.program.signature
        sized = signature.inputs + (() if program.is_backward else signature.outputs)
        batched = (arg for arg in sized if arg in program.arrays and program.arrays[arg].is_batched)
        self._lines.append(
            f"const Shape batch = subscripts::batch_of(call, {_uses(program, batched)});"
        )
        self._refuse()
        self._lines += width_choice(program, self.catalogue)
        self._declare()
        for region in self.regions:
            self._lines += (
                self._launch(region) if isinstance(region, Launch) else self._product(region)
            )
        for index, arg in enumerate(signature.outputs):
            self._lines += self._delivery(arg, f"call.output({index})")

    def _refuse(self) -> None:
        host, lines = _Host(), []
        for refusal in self.program.refusals:
            parts = (cxx.string(p) if isinstance(p, str) else host(p) for p in refusal.message)
            lines.append(
                f"if ({host(refusal.condition, 'bool')}) fail<ValueError>({', '.join(parts)});"
            )
        self._lines += host.block(lines) if lines else []

    def _declare(self) -> None:
        program, signature = self.program, self.program.signature
        used = dict.fromkeys(a for step in self._steps for a in (*step.sources, step.target))
        for arg, array in program.arrays.items():
            name = self._names[array] = f"tensor_{arg.name}"
            if arg in signature.inputs and array in used:
                dtype = type_variable_cxx((array.arg or arg).type, program.op)
                made = f"subscripts::input(call, {signature.inputs.index(arg)}, {dtype})"
                self._lines.append(f"const Tensor {name} = {made};")
            elif array in used:
                adds = any(
                    isinstance(s, Statement) and s.adds and s.target is array for s in self._steps
                )
                is_added_to = cxx.boolean(adds and arg not in program.op.updates)
                output = f"call.output({signature.outputs.index(arg)})"
                made = f"subscripts::working({output}, {is_added_to}, batch, {self._named(array)})"
                self._lines.append(f"const Tensor {name} = {made};")

    def _delivery(self, arg: TensorArg, output: str) -> list[str]:
        program, array = self.program, self.program.arrays.get(arg)
        if array in self._started:
            return [f"subscripts::deliver({output}, tensor_{arg.name});"]
        return [f"if ({output}.defined()) kernels::fill({output}, 0);"] * program.is_derived(arg)

    def _named(self, array: Array) -> int:
        is_batched = array.is_batched and array in self.program.arrays.values()
        return len(array.sizes) - 1 if is_batched else -1

    def _tensor(self, array: Array) -> str:
        """Scratch is declared at its first use."""
        if array not in self._names:
            self._names[array] = f"scratch{len(self._names)}"
            self._lines.append(f"Tensor {self._names[array]};")
        return self._names[array]

    # ---- Regions.

    def _launch(self, launch: Launch) -> list[str]:
        table = nest_table(f"{self.role}{len(self.tables)}", launch, self.catalogue)
        self.tables.append(table)
        host, lines = (
            _Host(),
            bound_kernel(table.name, table.key, table.casts, table.constants, self.program.op),
        )
        arrays = []
        for index, operand in enumerate(table.operands.all):
            lines += self._allocation(launch, operand.array, index, host)
            arrays.append(self._described(launch, operand.array, host))
        lanes = Lanes(self.program.algebra, launch.layout.storage)
        faults = [
            f"{{FaultSite::{cxx.enumerator(f.kind)}, {cxx.string(f.name)}}}"
            for f in table.operands.faults
        ]
        lines += [f"static constexpr FaultSite sites[] = {cxx.braces(faults)};"] if faults else []
        lines += [
            f"const std::array<NestArray, {len(arrays)}> arrays = {{",
            *(f"NestArray{row}," for row in arrays),
            "};",
        ]
        lines += [
            "const NestShape nests[] = {",
            *(f"{self._shape(lanes, n, host)}," for n in launch.nests),
            "};",
        ]
        sites = "sites" if faults else "nullptr"
        lines.append(f"kernels::nests({{kernel, arrays, nests, batch, {sites}, call.device}});")
        return host.block(lines)

    def _allocation(self, launch: Launch, array: Array, index: int, host: _Host) -> Iterator[str]:
        algebra = self.program.algebra
        storage = launch.layout.storage.get(array, Storage(tuple(range(len(array.sizes)))))
        if array in self._names or storage.is_held:
            return
        sizes = list(array.sizes)
        if storage.ring:
            sizes[storage.ring[0]] = algebra.graph.literal(storage.ring[1])
        users = (step for step in self._steps if array in (step.target, *step.sources))
        is_needed = host(algebra.any_of(algebra.uniform_part(step.guard) for step in users), "bool")
        shape, order = cxx.braces(map(host, sizes)), cxx.braces(map(str, storage.order))
        made = f"subscripts::scratch({shape}, {order}, kernel.types()[{index}], call.device)"
        yield f"if ({is_needed}) {self._tensor(array)} = {made};"

    def _described(self, launch: Launch, array: Array, host: _Host) -> str:
        storage = launch.layout.storage.get(array)
        if storage and storage.is_held:
            owner = next(
                k
                for k, n in enumerate(launch.nests)
                if any(s.target is array for s in n.statements)
            )
            length = host(array.sizes[storage.order[0]]) if storage.order else "1"
            return f"{{.held_by = {owner}, .held = {length}}}"
        fields = [f".tensor = &{self._tensor(array)}", f".named = {self._named(array)}"]
        if array not in self._started:
            self._started.add(array)
            old = (
                None
                if self.program.is_backward or not array.arg
                else self.program.op.updates.get(array.arg)
            )
            if condition := launch.layout.zeroed_if.get(array):
                fields.append(f".starts_as_zeros = {host(condition, 'bool')}")
            elif old:
                fields.append(f".starts_as = &call.input({self.program.op.inputs.index(old)})")
        return cxx.braces(fields)

    def _shape(self, lanes: Lanes, nest: Nest, host: _Host) -> str:
        algebra = lanes.algebra
        runs = algebra.any_of(
            algebra.uniform_part(statement.guard) for statement in nest.statements
        )
        flags = (
            nest.has_lanes,
            has_parts(nest),
            nest.statements[0].is_check,
            is_uneven(algebra, nest),
        )
        extents = cxx.braces(host(variable.args[1]) for variable in nest.shared)
        sizes = (host(work(algebra, nest), "double"), host(width(lanes, nest)))
        return cxx.braces([host(runs, "bool"), extents, *sizes, *map(cxx.boolean, flags)])

    def _product(self, product: Product) -> list[str]:
        def factor(own: Factor) -> str:
            axes = (cxx.braces(map(str, group)) for group in (own.batch, own.rows, own.columns))
            return cxx.braces([self._tensor(own.array), str(self._named(own.array)), *axes])

        host = _Host()
        made = f"subscripts::multiply({factor(product.left)}, {factor(product.right)}, batch)"
        return host.block(
            [f"if ({host(product.guard, 'bool')}) {self._tensor(product.target)} = {made};"]
        )
