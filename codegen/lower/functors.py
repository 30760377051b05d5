"""A stage's functors, and its rows in the tables of each backend."""

from collections.abc import Iterator
from dataclasses import dataclass

from .. import cxx
from ..catalogue.dtypes import BOOL, FLOAT32, DType
from ..catalogue.model import Catalogue, TypeVariable
from ..kernel.emit import Emitter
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
    key: list[str]
    operand_reprs: list[str]
    input_types: list[str]
    output_types: list[str]
    members: list[Member]
    parameters: list[str]
    statements: list[str]


@dataclass(frozen=True)
class KernelTable:
    name: str
    key: list[TypeVariable]
    functors: list[Functor]
    launchers: list[str]


def kernel_table(name: str, stage: Stage, catalogue: Catalogue) -> KernelTable:
    key, variants = stage.variants(catalogue)
    functors = [_functor(name, stage, variant) for variant in variants]
    launchers = []
    for index, (variant, functor) in enumerate(zip(variants, functors, strict=True)):
        direct = _direct_launchers(functor.name, stage, key, variant, catalogue)
        general = f"general_{'reduce' if stage.combiner else 'map'}<{functor.name}>"
        launchers += [f"cuda::{launcher}({index})" for launcher in (*dict.fromkeys(direct), general)]
    return KernelTable(name, key, functors, launchers)


def _types(dtypes: list[DType]) -> list[str]:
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

    emitter = Emitter(leaf, format_of)
    results = [f"out_{target.name}" for target in stage.targets] or ["term"]
    stores = [f"{name} = {emitter.value(typed)};" for name, typed in zip(results, variant.results, strict=True)]
    outputs = [typed.type for typed in variant.results]
    parameters = [f"{t} {n}" for t, n in zip(_types(list(variant.operands)), operands.values(), strict=True)]
    parameters += [f"{t}& {n}" for t, n in zip(_types(outputs), results, strict=True)]
    return Functor(
        name="_".join([table, *(dtype.name for dtype in variant.key or outputs)]),
        key=[cxx.enumerator(dtype.name) for dtype in variant.key],
        operand_reprs=[cxx.enumerator(dtype.name) for dtype in (*variant.operands, *outputs)],
        input_types=_types(list(variant.operands)),
        output_types=_types(outputs),
        members=list(members.values()),
        parameters=parameters,
        statements=emitter.lines + stores,
    )


def _operand_name(node: Node, index: int) -> str:
    if node.op == "input":
        return f"in_{node.value.name}"
    return f"cast{index}_{node.args[0].value.name}" if node.op == "cast" else f"{node.op}{index}"


def _direct_launchers(
    functor: str, stage: Stage, key: list[TypeVariable], variant: Variant, catalogue: Catalogue
) -> Iterator[str]:
    """Only the hot dtypes get CUDA kernels of their own: each costs compile time."""
    if any(dtype not in (FLOAT32, BOOL) for dtype in variant.key) or (key and FLOAT32 not in variant.key):
        return
    for hot in (catalogue.dtypes[name] for name in _HOT_DTYPES if name in catalogue.dtypes):
        chosen = dict(zip(key, variant.key, strict=True))
        inputs = _types([
            dtype if node.is_reduction else _stored(node.value.type if node.op == "input" else node.value, chosen, hot, catalogue)
            for node, dtype in zip(stage.operands, variant.operands, strict=True)
        ])
        if stage.combiner is None:
            outputs = _types([_stored(target.type, chosen, hot, catalogue) for target in stage.targets])
            yield f"packed_map<{functor}, Types<{', '.join(inputs)}>, Types<{', '.join(outputs)}>>"
        elif len(inputs) == 1 and inputs[0] != "bool":
            combiner = f"Combiner::{cxx.enumerator(stage.combiner)}"
            for path in ["kRows"] if stage.program.op.over == "all" else ["kRows", "kColumns"]:
                yield f"direct_reduce<cuda::Path::{path}, {functor}, {combiner}, {inputs[0]}>"


def _stored(variable: TypeVariable, chosen: dict[TypeVariable, DType], hot: DType, catalogue: Catalogue) -> DType:
    """The likeliest dtype of a variable in a call on `hot` tensors. Dispatch checks the real ones."""
    if variable.fixed is not None:
        return variable.fixed if variable.fixed.name in _HOT_DTYPES else variable.fixed.compute
    if chosen.get(variable) == BOOL:
        return BOOL
    return hot if variable.is_derived or hot in catalogue.dtypes_of(variable) else FLOAT32
