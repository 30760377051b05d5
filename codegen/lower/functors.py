"""A stage's functors, and its rows in the tables of each backend."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import cxx
from ..catalogue.dtypes import BOOL, FLOAT32, DType
from ..catalogue.model import Catalogue, TypeVariable
from ..kernel.emit import Emitter
from ..kernel.functions import COSTLY
from ..kernel.graph import Node
from ..kernel.stages import Stage, Variant
from ..kernel.typer import Typed

_HOT_DTYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Member:
    type: str
    name: str
    value: str


@dataclass(frozen=True)
class Functor:
    name: str
    input_types: list[str]
    output_types: list[str]
    members: list[Member]
    parameters: list[str]
    statements: list[str]
    takes_pass: bool
    draws: int


@dataclass(frozen=True)
class Storage:
    """The dtypes of a kernel's operands in memory."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]

    @property
    def cxx(self) -> str:
        return f"Types<{', '.join(_types(self.inputs))}>, Types<{', '.join(_types(self.outputs))}>"


@dataclass(frozen=True)
class Loop:
    """A CPU loop, with its row in the dispatch table."""

    arguments: str
    row: str


@dataclass(frozen=True)
class KernelTable:
    name: str
    key: list[TypeVariable]
    value_count: int
    type_count: int
    is_costly: bool
    functors: list[Functor] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)  # One per functor.
    direct_loops: list[Loop] = field(default_factory=list)
    launchers: list[str] = field(default_factory=list)


def kernel_table(name: str, stage: Stage, catalogue: Catalogue) -> KernelTable:
    key, variants = stage.variants(catalogue)
    table = KernelTable(name, key, len(stage.constants), len(stage.casts), not _is_cheap(stage))
    for index, variant in enumerate(variants):
        functor = _functor(name, stage, variant)
        table.functors.append(functor)
        own = Storage(variant.operands, tuple(typed.type for typed in variant.results))
        table.loops.append(Loop(functor.name, _row(variant, own)))
        launchers = []
        for storage in _hot_storage(stage, key, variant, catalogue):
            launchers += _direct_launchers(functor.name, stage, storage)
            if _is_cheap(stage) and (storage.inputs or storage.outputs)[0].is_narrow:
                table.direct_loops.append(
                    Loop(f"{functor.name}, {storage.cxx}", _row(variant, storage))
                )
        launchers.append(f"general_{'reduce' if stage.combiner else 'map'}<{functor.name}>")
        if stage.kept is None:
            table.launchers.extend(f"cuda::{launcher}({index})" for launcher in launchers)
    return table


def _row(variant: Variant, storage: Storage) -> str:
    def reprs(dtypes: Sequence[DType]) -> str:
        return cxx.braces(f"Repr::{cxx.enumerator(dtype.name)}" for dtype in dtypes)

    return cxx.braces(
        [f"variant_key({reprs(variant.key)})", reprs(storage.inputs + storage.outputs)]
    )


def _types(dtypes: Sequence[DType]) -> list[str]:
    return [cxx.machine_type(dtype.name) for dtype in dtypes]


def _functor(table: str, stage: Stage, variant: Variant) -> Functor:
    operands = {node: _operand_name(node, index) for index, node in enumerate(stage.operands)}
    members: dict[str, Member] = {}

    def leaf(typed: Typed) -> str:
        if typed.node in operands:
            return operands[typed.node]
        index, kind = stage.constants.index(typed.node), cxx.machine_type(typed.type.name)
        name = f"constant{index}_{typed.type.name}"
        members[name] = Member(kind, name, f"constants.values[{index}].as<{kind}>()")
        return name

    def format_of(typed: Typed) -> str | None:
        fixed = typed.node.value.fixed
        if not typed.type.is_float or (fixed is not None and not fixed.is_narrow):
            return None
        index = stage.casts.index(typed.node.value)
        name = f"format{index}"
        members[name] = Member("FloatFormat", name, f"constants.types[{index}].info()->format")
        return name

    def choice_of(condition: Typed) -> str:
        index = stage.constants.index(condition.node)
        name = f"choice{index}"
        members[name] = Member("Choice", name, f"constants.values[{index}].as<bool>()")
        return name

    def member_for(kind: str, value: str) -> str:
        return members.setdefault(value, Member(kind, f"rounded{len(members)}", value)).name

    emitter = Emitter(leaf, format_of, choice_of, member_for, has_pass=True)
    results = ["term"] * stage.has_term + [f"out_{target.name}" for target in stage.targets]
    stores = [
        f"{name} = {emitter.value(typed)};"
        for name, typed in zip(results, variant.results, strict=True)
    ]
    outputs = [typed.type for typed in variant.results]
    parameters = [
        f"{t} {n}" for t, n in zip(_types(variant.operands), operands.values(), strict=True)
    ]
    parameters += [f"{t}& {n}" for t, n in zip(_types(outputs), results, strict=True)]
    return Functor(
        name="_".join([table, *(dtype.name for dtype in variant.key or outputs)]),
        input_types=_types(variant.operands),
        output_types=_types(outputs),
        members=list(members.values()),
        parameters=parameters,
        statements=emitter.lines + stores,
        takes_pass=emitter.uses_pass,
        draws=emitter.draws,
    )


def _operand_name(node: Node, index: int) -> str:
    if node.op == "input":
        return f"in_{node.value.name}"
    return f"cast{index}_{node.args[0].value.name}" if node.op == "cast" else f"{node.op}{index}"


def _hot_storage(
    stage: Stage, key: list[TypeVariable], variant: Variant, catalogue: Catalogue
) -> list[Storage]:
    """Only the hot dtypes get kernels that convert by themselves: each costs compile time."""
    if any(dtype not in (FLOAT32, BOOL) for dtype in variant.key) or (
        key and FLOAT32 not in variant.key
    ):
        return []
    if any(node.is_position for node in stage.operands) or (stage.combiner and stage.targets):
        return []
    chosen = dict(zip(key, variant.key, strict=True))

    def stored(node: Node, computed: DType, hot: DType) -> DType:
        if node.op == "at" and stage.is_operand(node.args[0]):
            return stored(node.args[0], computed, hot)
        if node.op not in ("input", "cast"):
            return computed
        return _stored(
            node.value.type if node.op == "input" else node.value, chosen, hot, catalogue
        )

    def storage(hot: DType) -> Storage:
        inputs = (stored(n, d, hot) for n, d in zip(stage.operands, variant.operands, strict=True))
        outputs = [_stored(target.type, chosen, hot, catalogue) for target in stage.targets]
        return Storage(tuple(inputs), tuple(outputs or [variant.results[0].type]))

    built = catalogue.built(catalogue.dtypes.values())
    hot = [dtype for name in _HOT_DTYPES for dtype in built if dtype.name == name]
    return list(dict.fromkeys(map(storage, hot)))


def _direct_launchers(functor: str, stage: Stage, storage: Storage) -> list[str]:
    if stage.combiner is None:
        return [f"packed_map<{functor}, {storage.cxx}>"]
    if len(storage.inputs) != 1 or not storage.inputs[0].is_float:
        return []
    combiner, stored = f"Combiner::{cxx.enumerator(stage.combiner)}", _types(storage.inputs)[0]
    paths = ["kRows"] if stage.program.op.over == "all" else ["kRows", "kColumns"]
    return [f"direct_reduce<cuda::Path::{path}, {functor}, {combiner}, {stored}>" for path in paths]


def _is_cheap(stage: Stage) -> bool:
    """Beside a math function, staging 16-bit floats through the L1 cache costs the CPU little."""
    return not any(node.op in COSTLY and not stage.is_leaf(node) for node in stage.nodes)


def _stored(
    variable: TypeVariable, chosen: dict[TypeVariable, DType], hot: DType, catalogue: Catalogue
) -> DType:
    """A variable's likeliest dtype in a call on `hot` tensors. Dispatch checks the real one."""
    if variable.fixed is not None:
        return variable.fixed if variable.fixed.name in _HOT_DTYPES else variable.fixed.compute
    if chosen.get(variable) == BOOL:
        return BOOL
    return hot if hot in catalogue.dtypes_of(variable) else FLOAT32
