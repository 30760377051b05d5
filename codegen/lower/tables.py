"""A region's variants, as rows of the tables of each backend."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import cxx
from ..catalogue.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from ..catalogue.model import Catalogue, Op, TensorArg, TypeCall, TypeVariable, evaluate_type
from ..kernel.functions import COSTLY
from ..kernel.graph import Node
from ..kernel.regions import Kind, Region, Write
from ..kernel.row_plan import is_per_row
from ..kernel.variants import Variant, variants
from ..output import render
from .every_form import region_forms
from .functors import Functor, element_functor, machine_types, narrow_casts
from .row_program import RowProgram, combiner_of, may_add_bits, per_row_bits

_HOT_DTYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Loop:
    """A CPU loop, with its row in the dispatch table."""

    cxx: str
    key: str
    types: str
    text: str | None = None


@dataclass(frozen=True)
class Launcher:
    """A CUDA kernel that calls are likely to need."""

    variant: int
    functor: str
    path: str
    combiner: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass
class Table:
    name: str
    loop_type: str  # Of the CPU's compiled loops.
    key: list[TypeVariable]
    casts: list[TypeVariable]
    counts: tuple[int, int, int, int]  # Of its inputs, its outputs, its constants and its casts.
    functors: list[str] = field(default_factory=list)  # As text.
    loops: list[Loop] = field(default_factory=list)  # One per functor.
    direct_loops: list[Loop] = field(default_factory=list)
    launchers: list[Launcher] = field(default_factory=list)

    @property
    def is_costly(self) -> bool:
        return False


@dataclass(kw_only=True)
class KernelTable(Table):
    region: Region
    keeps: int

    @property
    def is_costly(self) -> bool:
        region = self.region
        return any(node.op in COSTLY and not region.is_leaf(node) for node in region.nodes)

    @property
    def reads(self) -> list[str]:
        users = self.region.rows.users if self.region.rows else {}
        return [bin(sum(1 << s for s in users.get(node, ()))) for node in self.region.operands]

    @property
    def totals(self) -> list[str]:
        steps = self.region.rows.steps if self.region.rows else ()
        return [
            f"{{Combiner::{cxx.enumerator(combiner_of(total))}, {index}}}"
            for index, step in enumerate(steps)
            for total in step.totals
        ]

    @property
    def per_row(self) -> str:
        return bin(per_row_bits(self.region))

    @property
    def may_add(self) -> str:
        return bin(may_add_bits(self.region))


def kernel_table(name: str, region: Region, catalogue: Catalogue) -> KernelTable:
    key, found = variants(region, catalogue)
    functors = [_functor(name, region, variant, catalogue) for variant in found]
    keeps = max(functor.keeps for functor in functors)
    texts = [render("functor.j2", functor=functor, keeps=keeps).strip() for functor in functors]
    casts, loop_type = narrow_casts(region, catalogue), "RowLoop" if region.rows else "Loop"
    counts = (len(region.operands), len(region.writes), len(region.constants), len(casts))
    table = KernelTable(name, loop_type, key, casts, counts, texts, region=region, keeps=keeps)
    for index, (variant, functor) in enumerate(zip(found, functors, strict=True)):
        own = [*variant.operands, *(typed.type for typed in variant.results)]
        own += (variant.typer.natural(total).type for total in region.totals)
        loop = f"k{loop_type}<{functor.name}>"
        text = f"{texts[index]}\nusing Compiled = {functor.name};"
        table.loops.append(Loop(loop, reprs(variant.key), reprs(own), text))
        for inputs, outputs in _hot_forms(region, key, variant, catalogue):
            table.launchers += _launchers(index, functor.name, region, inputs, outputs)
            if _has_direct_loop(table, [*inputs, *outputs]):
                lists = (f"Types<{', '.join(machine_types(part))}>" for part in (inputs, outputs))
                loop = f"kLoop<{functor.name}, {', '.join(lists)}>"
                table.direct_loops.append(
                    Loop(loop, reprs(variant.key), reprs([*inputs, *outputs]))
                )
    if catalogue.needs_every_form:
        table.launchers = [
            launcher
            for index, (variant, functor) in enumerate(zip(found, functors, strict=True))
            for forms in region_forms(region, key, variant, catalogue)
            for launcher in _paths(index, functor.name, region, forms)
        ]
    return table


def _functor(table: str, region: Region, variant: Variant, catalogue: Catalogue) -> Functor:
    types = variant.key or [typed.type for typed in variant.results]
    name = "_".join([table, *(dtype.name for dtype in types)])
    if region.kind == Kind.ROW:
        return RowProgram(region, variant, catalogue).functor(name)
    return element_functor(name, region, variant, catalogue)


def reprs(dtypes: Sequence[DType]) -> str:
    return cxx.braces(f"Repr::{cxx.enumerator(dtype.name)}" for dtype in dtypes)


def _has_direct_loop(table: KernelTable, forms: Sequence[DType]) -> bool:
    """Beside a math function, staging 16-bit floats through the L1 cache costs the CPU little."""
    region = table.region
    if region.kind == Kind.ROW or any(node.is_position for node in region.operands):
        return False
    return forms[0].is_narrow and not table.is_costly


Forms = tuple[tuple[DType, ...], tuple[DType, ...]]  # The dtypes in memory: of inputs, of outputs.


def _hot_forms(
    region: Region, key: Sequence[TypeVariable], variant: Variant, catalogue: Catalogue
) -> list[Forms]:
    def forms(likely: Likely) -> Forms:
        inputs = zip(region.operands, variant.operands, strict=True)
        outputs = zip(region.writes, variant.results, strict=True)
        return (
            tuple(_input_form(likely, region, *pair) for pair in inputs),
            tuple(_output_form(likely, region, write, typed.type) for write, typed in outputs),
        )

    guesses = likely_types(region.program.op, key, variant.key, catalogue)
    return list(dict.fromkeys(map(forms, guesses)))


def likely_types(
    op: Op, key: Sequence[TypeVariable], types: Sequence[DType], catalogue: Catalogue
) -> list["Likely"]:
    """Those of calls on the hot dtypes. Only they are compiled ahead, as each costs build time."""
    if not {FLOAT32, BOOL, INT64}.issuperset(types) or (key and FLOAT32 not in types):
        return []
    chosen = dict(zip(key, types, strict=True))
    built = catalogue.built(catalogue.dtypes.values())
    hot = (dtype for name in _HOT_DTYPES for dtype in built if dtype.name == name)
    guesses = (Likely(op, chosen, dtype, catalogue) for dtype in hot)
    return [guess for guess in guesses if guess.is_possible()]


@dataclass(frozen=True)
class Likely:
    """Each type variable's likeliest dtype in a call on `hot` tensors. A call checks it."""

    op: Op
    chosen: dict[TypeVariable, DType]
    hot: DType
    catalogue: Catalogue

    def is_possible(self) -> bool:
        return all(
            self.dtype(variable).compute == dtype
            for variable, dtype in self.chosen.items()
            if variable in self.op.types
        )

    def dtype(self, variable: TypeVariable) -> DType:
        if variable.formula is not None:
            types = self.op.types
            earlier = types[: types.index(variable)] if variable in types else types
            return evaluate_type(variable.formula, {v: self.dtype(v) for v in earlier})
        if variable.fixed is not None or self.chosen.get(variable, FLOAT32) != FLOAT32:
            return variable.fixed or self.chosen[variable]
        allowed = self.catalogue.dtypes_of(variable)
        return next((d for d in (self.hot, FLOAT32, INT64) if d in allowed), allowed[0])

    def stored(self, variable: TypeVariable, computed: DType) -> DType:
        """The dtype in memory of a tensor of that type."""
        match variable.formula:
            case TypeCall("gradient_type", (TypeVariable() as of_output,)):
                return self.stored(of_output, computed)  # It arrives in the dtype of its output.
        dtype = self.dtype(variable)
        is_named = not dtype.is_narrow or dtype.name in _HOT_DTYPES
        return dtype if is_named and dtype.is_float == computed.is_float else computed


def _input_form(likely: Likely, region: Region, node: Node, computed: DType) -> DType:
    if node.op == "at" and region.is_operand(node.args[0]):
        return _input_form(likely, region, node.args[0], computed)
    source = node.args[0] if node.op == "cast" and node not in region.in_memory else node
    if source.op != "input":
        return FLOAT64 if node.op == "saved" else computed
    return likely.stored(source.value.type, computed)


def _output_form(likely: Likely, region: Region, write: Write, computed: DType) -> DType:
    if region.combiner or write.target is None:
        return computed
    target = write.target
    return likely.stored(target.type, computed) if isinstance(target, TensorArg) else FLOAT64


def _launchers(
    variant: int, functor: str, region: Region, inputs: Sequence[DType], outputs: Sequence[DType]
) -> list[Launcher]:
    read = tuple(
        "cuda::Position" if node.is_position else form
        for node, form in zip(region.operands, machine_types(inputs), strict=True)
    )
    written = tuple(
        "cuda::Summed<float>" if _is_likely_summed(region, write) else form
        for write, form in zip(region.writes, machine_types(outputs), strict=True)
    )
    return _paths(variant, functor, region, read + written)


def _paths(variant: int, functor: str, region: Region, forms: tuple[str, ...]) -> list[Launcher]:
    read, written = forms[: len(region.operands)], forms[len(region.operands) :]
    if region.combiner is None:
        path = "kRowProgram" if region.kind == Kind.ROW else "kMap"
        return [Launcher(variant, functor, path, "kSum", read, written)]
    paths = ["kStrided"]
    if len(read) == 1 and read[0] in map(cxx.machine_type, _HOT_DTYPES):
        paths += ["kDenseRows"] + ["kDenseColumns"] * (region.program.op.over != "all")
    return [
        Launcher(variant, functor, path, cxx.enumerator(region.combiner), read, ())
        for path in paths
    ]


def _is_likely_summed(region: Region, write: Write) -> bool:
    """An input that has another type than the first with a gradient is likely to be a weight."""
    source = write.target.gradient_of if isinstance(write.target, TensorArg) else None
    if source is None or region.kind != Kind.ROW or is_per_row(region, write):
        return False
    return source.type is not next(iter(region.program.op.gradients)).type
