"""A region's variants, as rows of the tables of each backend."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import cxx
from ..catalogue.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from ..catalogue.model import Catalogue, TensorArg, TypeCall, TypeVariable, evaluate_type
from ..kernel.functions import COSTLY
from ..kernel.graph import Node
from ..kernel.regions import Kind, Region, Write
from ..kernel.row_plan import is_per_row
from ..kernel.variants import Variant, variants
from ..output import render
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
class KernelTable:
    name: str
    region: Region
    key: list[TypeVariable]
    casts: list[TypeVariable]
    functors: list[str]  # As text.
    loops: list[Loop] = field(default_factory=list)  # One per functor.
    direct_loops: list[Loop] = field(default_factory=list)
    launchers: list[Launcher] = field(default_factory=list)
    keeps: int = 0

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
    table = KernelTable(name, region, key, narrow_casts(region, catalogue), texts, keeps=keeps)
    for index, (variant, functor) in enumerate(zip(found, functors, strict=True)):
        own = [*variant.operands, *(typed.type for typed in variant.results)]
        own += (variant.typer.natural(total).type for total in region.totals)
        loop = f"k{'Row' * (region.kind == Kind.ROW)}Loop<{functor.name}>"
        text = f"{texts[index]}\nusing Compiled = {functor.name};"
        table.loops.append(Loop(loop, _reprs(variant.key), _reprs(own), text))
        for inputs, outputs in _hot_forms(region, key, variant, catalogue):
            table.launchers += _launchers(index, functor.name, region, inputs, outputs)
            if _has_direct_loop(table, [*inputs, *outputs]):
                lists = (f"Types<{', '.join(machine_types(part))}>" for part in (inputs, outputs))
                loop = f"kLoop<{functor.name}, {', '.join(lists)}>"
                table.direct_loops.append(
                    Loop(loop, _reprs(variant.key), _reprs([*inputs, *outputs]))
                )
    return table


def _functor(table: str, region: Region, variant: Variant, catalogue: Catalogue) -> Functor:
    types = variant.key or [typed.type for typed in variant.results]
    name = "_".join([table, *(dtype.name for dtype in types)])
    if region.kind == Kind.ROW:
        return RowProgram(region, variant, catalogue).functor(name)
    return element_functor(name, region, variant, catalogue)


def _reprs(dtypes: Sequence[DType]) -> str:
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
    """Those of calls on the hot dtypes. Only they are compiled ahead, as each costs build time."""
    if not {FLOAT32, BOOL, INT64}.issuperset(variant.key) or (key and FLOAT32 not in variant.key):
        return []
    chosen = dict(zip(key, variant.key, strict=True))
    built = catalogue.built(catalogue.dtypes.values())
    hot = (dtype for name in _HOT_DTYPES for dtype in built if dtype.name == name)
    likely = (_Likely(region, chosen, dtype, catalogue) for dtype in hot)
    return list(dict.fromkeys(guess.forms(variant) for guess in likely if guess.is_possible()))


@dataclass(frozen=True)
class _Likely:
    """Each type variable's likeliest dtype in a call on `hot` tensors. A call checks it."""

    region: Region
    chosen: dict[TypeVariable, DType]
    hot: DType
    catalogue: Catalogue

    def is_possible(self) -> bool:
        return all(
            self.dtype(variable).compute == dtype
            for variable, dtype in self.chosen.items()
            if variable in self.region.program.op.types
        )

    def dtype(self, variable: TypeVariable) -> DType:
        if variable.formula is not None:
            types = self.region.program.op.types
            earlier = types[: types.index(variable)] if variable in types else types
            return evaluate_type(variable.formula, {v: self.dtype(v) for v in earlier})
        if variable.fixed is not None or self.chosen.get(variable, FLOAT32) != FLOAT32:
            return variable.fixed or self.chosen[variable]
        allowed = self.catalogue.dtypes_of(variable)
        return next((d for d in (self.hot, FLOAT32, INT64) if d in allowed), allowed[0])

    def forms(self, variant: Variant) -> Forms:
        inputs = map(self._input, self.region.operands, variant.operands)
        outputs = map(self._output, self.region.writes, (typed.type for typed in variant.results))
        return tuple(inputs), tuple(outputs)

    def _input(self, node: Node, computed: DType) -> DType:
        if node.op == "at" and self.region.is_operand(node.args[0]):
            return self._input(node.args[0], computed)
        source = node.args[0] if node.op == "cast" and node not in self.region.in_memory else node
        if source.op != "input":
            return FLOAT64 if node.op == "saved" else computed
        variable = source.value.type
        match variable.formula:
            case TypeCall("gradient_type", (TypeVariable() as of_output,)):
                variable = of_output  # A gradient arrives in the dtype of its output.
        return self._stored(variable, computed)

    def _output(self, write: Write, computed: DType) -> DType:
        if self.region.combiner or write.target is None:
            return computed
        target = write.target
        return self._stored(target.type, computed) if isinstance(target, TensorArg) else FLOAT64

    def _stored(self, variable: TypeVariable, computed: DType) -> DType:
        dtype = self.dtype(variable)
        is_named = not dtype.is_narrow or dtype.name in _HOT_DTYPES
        return dtype if is_named and dtype.is_float == computed.is_float else computed


def _launchers(
    variant: int, functor: str, region: Region, inputs: Sequence[DType], outputs: Sequence[DType]
) -> list[Launcher]:
    read = tuple(
        "cuda::Position" if node.is_position else form
        for node, form in zip(region.operands, machine_types(inputs), strict=True)
    )
    if region.combiner is None:
        written = tuple(
            "cuda::Summed<float>" if _is_likely_summed(region, write) else form
            for write, form in zip(region.writes, machine_types(outputs), strict=True)
        )
        path = "kRowProgram" if region.kind == Kind.ROW else "kMap"
        return [Launcher(variant, functor, path, "kSum", read, written)]
    paths = ["kStrided"]
    if len(inputs) == 1 and inputs[0].name in _HOT_DTYPES:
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
