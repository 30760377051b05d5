"""The host code of a kernel with subscripts."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .. import cxx
from ..catalogue.model import Catalogue, TensorArg
from ..kernel.graph import Node
from ..nests.algebra import Algebra
from ..nests.lanes import Lanes
from ..nests.layouts import with_channels_last
from ..nests.model import Array, Nest, Product, Storage
from ..nests.program import NestProgram
from ..nests.schedule import Launch, NestSchedule, schedule
from ..nests.show import Shown, schedule_text
from ..nests.sums import linear_terms
from ..nests.tiles import Tiles
from ..rules.types import type_expression_cxx, type_variable_cxx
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

    def __init__(self, name: str = "host") -> None:
        self._name = name
        self._nodes: dict[Node, int] = {}

    def __call__(self, node: Node, kind: str = "int64_t") -> str:
        if node.op == "literal":
            return cxx.number(bool(node.value) if kind == "bool" else node.value)
        return f"{self._name}[{self._nodes.setdefault(node, len(self._nodes))}].as<{kind}>()"

    def table(self) -> list[str]:
        before, values = host_values(list(self._nodes), self._name[0])
        return [*before, f"const Scalar {self._name}[] = {cxx.braces(values)};"] if values else []

    def block(self, lines: list[str]) -> list[str]:
        return ["{", *self.table(), *lines, "}"]


@dataclass(frozen=True)
class NestBody:
    program: NestProgram
    schedule: NestSchedule
    tables: list[NestTable]
    statements: list[str]

    def body_text(self) -> list[str]:
        return Shown(self.program.algebra).statements(self.program.statements)

    def schedule_text(self) -> list[str]:
        return list(schedule_text(self.schedule))


def nest_body(role: str, program: NestProgram, catalogue: Catalogue) -> NestBody:
    """`role` starts the names of its tables."""
    plain = _Writer(role, program, catalogue)
    tables, lines = plain.tables, plain.lines
    if tables and program.order < 2 and (found := with_channels_last(program)):
        other = _Writer(f"{role}_last", found[0], catalogue, found[1])
        tables = tables + other.tables
        lines = ["if (subscripts::has_channels_last(call)) {", *other.lines, "return;", "}", *lines]
    return NestBody(program, plain.schedule, tables, program.scope.declarations() + lines)


class _Writer:
    def __init__(
        self,
        role: str,
        program: NestProgram,
        catalogue: Catalogue,
        transposes: Container[Array] = (),
    ) -> None:
        self.role = role
        self.catalogue = catalogue
        self.schedule = schedule(program)
        self.program = self.schedule.program
        self.tables: list[NestTable] = []
        self.lines: list[str] = []
        self._transposes = {arg for arg, array in program.arrays.items() if array in transposes}
        self._steps = [
            s
            for r in self.schedule.regions
            for s in (r.statements if isinstance(r, Launch) else [r])
        ]
        self._names: dict[Array, str] = {}
        self._started: set[Array] = set()
        self._write()

    def _write(self) -> None:
        program, signature, tiles = self.program, self.program.signature, self.schedule.tiles
        sized = signature.inputs + (() if program.is_backward else signature.outputs)
        batched = (arg for arg in sized if arg in program.arrays and program.arrays[arg].is_batched)
        self.lines.append(
            f"const Shape batch = subscripts::batch_of(call, {_uses(program, batched)});"
        )
        self._refuse()
        self.lines += width_choice(program, self.catalogue)
        self._declare()
        if tiles:
            self._open_tiles(tiles)
        for region in self.schedule.regions:
            self.lines += (
                self._launch(region) if isinstance(region, Launch) else self._product(region)
            )
        self.lines += ["});", "}"] if tiles else []
        for index, arg in enumerate(signature.outputs):
            self.lines += self._delivery(arg, self._viewed(arg, f"call.output({index})"))

    def _viewed(self, arg: TensorArg, tensor: str) -> str:
        axis = self.program.op.channel_axis
        return f"subscripts::with_last({tensor}, {axis})" if arg in self._transposes else tensor

    def _open_tiles(self, tiles: Tiles) -> None:
        """Within a tile, the batch and the tensors' names stand for their parts."""
        host, inner = _Host(), _Host("ends")
        zeroed = (
            self._names[tiles.parts[array][0]] for array in tiles.parts if array in tiles.zeroed
        )
        self.lines += (f"if ({name}.defined()) kernels::fill({name}, 0);" for name in zeroed)
        sizes, scratch = cxx.braces(map(host, tiles.sizes)), host(tiles.scratch, "double")
        tiling = f"{{batch, {sizes}, {tiles.independent}, {scratch}, call.device}}"
        spans, views = dict(tiles.parts.values()), []
        for array, name in list(self._names.items()):
            view = f"tile.of({name}, {self._named(array)})" if array.is_batched else name
            for axis, span in spans.get(array, {}).items():
                place = f"{axis - len(array.sizes)}, {inner(span.first)}, {inner(span.count)}"
                view = f"subscripts::part_of({view}, {place})"
            self._names[array] = f"part_of_{name}"
            views.append(f"const Tensor part_of_{name} = {view};")
        opening = f"subscripts::in_tiles({tiling}, [&](const subscripts::Tile& tile) {{"
        self.lines += [
            "{",
            *host.table(),
            opening,
            "[[maybe_unused]] const Shape& batch = tile.batch;",
            *inner.table(),
            *views,
        ]

    def _refuse(self) -> None:
        host, lines = _Host(), []
        for refusal in self.program.refusals:
            parts = (cxx.string(p) if isinstance(p, str) else host(p) for p in refusal.message)
            lines.append(
                f"if ({host(refusal.condition, 'bool')}) fail<ValueError>({', '.join(parts)});"
            )
        self.lines += host.block(lines) if lines else []

    def _declare(self) -> None:
        program, signature = self.program, self.program.signature
        used = dict.fromkeys(a for step in self._steps for a in (*step.sources, step.target))
        for arg, array in program.arrays.items():
            if array not in used:
                continue
            name = self._names[array] = f"tensor_{arg.name}"
            if arg in signature.inputs:
                dtype = type_variable_cxx((array.arg or arg).type, program.op)
                made = f"subscripts::input(call, {signature.inputs.index(arg)}, {dtype})"
                self.lines.append(f"const Tensor {name} = {self._viewed(arg, made)};")
            else:
                adds = any(step.adds and step.target is array for step in self._steps)
                is_added_to = cxx.boolean(adds and arg not in program.op.updates)
                output = self._viewed(arg, f"call.output({signature.outputs.index(arg)})")
                made = f"subscripts::working({output}, {is_added_to}, batch, {self._named(array)})"
                self.lines.append(f"const Tensor {name} = {made};")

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
            self.lines.append(f"Tensor {self._names[array]};")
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
        yield self._scratch(array, sizes, storage.order, f"kernel.types()[{index}]", host)

    def _scratch(
        self, array: Array, sizes: Sequence[Node], order: Iterable[int], kind: str, host: _Host
    ) -> str:
        algebra = self.program.algebra
        users = (step for step in self._steps if array in (step.target, *step.sources))
        is_needed = host(algebra.any_of(algebra.uniform_part(step.guard) for step in users), "bool")
        shape, axes = cxx.braces(map(host, sizes)), cxx.braces(map(str, order))
        made = f"subscripts::scratch({shape}, {axes}, {kind}, call.device)"
        return f"if ({is_needed}) {self._tensor(array)} = {made};"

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
        algebra, host, target = self.program.algebra, _Host(), product.target
        kind = f"compute_type({type_expression_cxx(product.type, self.program.op)})"
        lines = (
            []
            if target in self._names
            else [
                self._scratch(
                    target, target.sizes, range(len(target.sizes)), f"{kind}.repr()", host
                )
            ]
        )
        self._started.add(target)

        def access(array: Array, places: Sequence[Node], is_there: Node) -> str:
            is_batched, tensor = self._named(array) >= 0, f"&{self._tensor(array)}"
            if is_there is not algebra.true:
                tensor = f"{host(is_there, 'bool')} ? {tensor} : &kNoTensor"
            subscripts = (
                _linear(algebra, place, product.loops, host) for place in places[is_batched:]
            )
            return cxx.braces([tensor, cxx.boolean(is_batched), cxx.braces(subscripts)])

        left, *right = product.factors
        addend, has_addend = product.addend, product.has_addend or algebra.true
        sizes = [variable.args[1] for variable in product.loops]
        fields = [
            kind,
            cxx.braces(map(host, sizes)),
            str(sizes.index(algebra.batch) if algebra.batch in sizes else -1),
            access(target, product.subscripts, algebra.true),
            access(left.value, left.args, algebra.uniform_part(product.mask)),
            *([access(read.value, read.args, algebra.true) for read in right] or ["{}"]),
            access(addend.value, addend.args, has_addend) if addend else "{}",
            cxx.boolean(product.adds),
        ]
        call = ["subscripts::multiply({", *(f"{field}," for field in fields), "}, batch);"]
        return host.block([*lines, f"if ({host(product.guard, 'bool')}) {{", *call, "}"])


def _linear(algebra: Algebra, subscript: Node, variables: Sequence[Node], host: _Host) -> str:
    terms = linear_terms(algebra, subscript)
    assert terms is not None
    pairs = (f"{{{variables.index(v)}, {host(factor)}}}" for v, factor in terms.items() if v)
    return cxx.braces([host(terms.get(None, algebra.zero)), cxx.braces(pairs)])
