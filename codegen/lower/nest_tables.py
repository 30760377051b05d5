"""A launch's variants, as the text of a struct for both backends, and as rows of their tables."""

from dataclasses import dataclass

from ..catalogue.dtypes import DType
from ..catalogue.model import Catalogue, TypeVariable, evaluate_type
from ..kernel.graph import Node, in_order
from ..kernel.typer import Typer
from ..kernel.variants import distinct_assignments, key_for
from ..nests.schedule import Launch
from ..output import render
from . import every_form
from .functors import Members, machine_types
from .nest_cpu import CpuText
from .nest_cuda import CudaText
from .nest_operands import Operands
from .tables import Launcher, Loop, Table, likely_types, reprs


@dataclass(kw_only=True)
class NestTable(Table):
    operands: Operands
    constants: list[Node]


def _nodes(launch: Launch) -> list[Node]:
    """With those that give its arrays their types."""
    roots = [node for s in launch.statements for node in (*s.roots, s.target.like)]
    while True:
        nodes = in_order(roots)
        likes = {node.value.like: 0 for node in nodes if node.op == "read"}
        if likes.keys() <= set(roots):
            return nodes
        roots += likes


def nest_table(name: str, launch: Launch, catalogue: Catalogue) -> NestTable:
    program, operands, nodes = launch.program, Operands(launch), _nodes(launch)
    used: list[TypeVariable] = [
        n.value.type if n.op == "input" else n.value for n in nodes if n.op in ("input", "cast")
    ]
    key = key_for(program, used, catalogue)
    own = in_order(root for statement in launch.statements for root in statement.roots)
    casts = [
        v
        for v in dict.fromkeys(n.value for n in own if n.op == "cast")
        if catalogue.may_be_narrow(v)
    ]
    constants: dict[Node, int] = {}
    variants = []
    for types, assignment in distinct_assignments(program, key, catalogue).items():
        members = Members(constants, casts)
        texts = [backend(operands, assignment, members).text() for backend in (CudaText, CpuText)]
        typer = Typer(assignment, lambda node: node.is_uniform)
        variants.append((types, members, texts, [operand.type(typer) for operand in operands.all]))
    counts = (len(operands.all), 0, len(constants), len(casts))
    table = NestTable(
        name, "NestLoop", key, casts, counts, operands=operands, constants=list(constants)
    )
    for index, (types, members, texts, dtypes) in enumerate(variants):
        struct = "_".join([name, *(dtype.name for dtype in types)]) if types else f"{name}_nests"
        text = render(
            "nests.j2", name=struct, operands=machine_types(dtypes), members=members, texts=texts
        ).strip()
        table.functors.append(text)
        table.loops.append(
            Loop(
                f"kNestLoop<{struct}>",
                reprs(types),
                reprs(dtypes),
                f"{text}\nusing Compiled = {struct};",
            )
        )
        forms = _forms(launch, operands, dict(zip(key, types, strict=True)), dtypes, catalogue)
        table.launchers += (Launcher(index, struct, "kNests", "kSum", own, ()) for own in forms)
    return table


def _forms(
    launch: Launch,
    operands: Operands,
    key: dict[TypeVariable, DType],
    computed: list[DType],
    catalogue: Catalogue,
) -> list[every_form.Forms]:
    program = launch.program
    args = [a.array.arg if a.array in program.arrays.values() else None for a in operands.all]
    pairs = list(zip(args, computed, strict=True))
    if catalogue.needs_every_form:
        stored = [
            [evaluate_type(program.arguments.get(a, a).type, types) if a else d for a, d in pairs]
            for types in every_form.assignments(program, key, catalogue)
        ]
    else:
        stored = [
            [likely.stored(arg.type, dtype) if arg else dtype for arg, dtype in pairs]
            for likely in likely_types(program.op, list(key), list(key.values()), catalogue)
        ]
    return every_form.distinct(program, (tuple(map(every_form.form, own)) for own in stored))
