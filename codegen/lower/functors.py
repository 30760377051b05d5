"""A region's C++ struct for one variant: a functor of one element, or a row program."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import cxx
from ..catalogue.dtypes import DType
from ..catalogue.model import Catalogue, TensorArg, TypeVariable
from ..kernel.emit import Emitter, Names, Surroundings
from ..kernel.facts import of_scalars
from ..kernel.graph import Node
from ..kernel.regions import Kind, Region, Write
from ..kernel.typer import Typed
from ..kernel.variants import Variant


@dataclass(frozen=True)
class Member:
    type: str
    name: str
    value: str


@dataclass
class Functor:
    name: str
    input_types: list[str]
    output_types: list[str]
    members: list[Member]
    statements: list[str]
    parameters: list[str] = field(default_factory=list)  # A row program has none.
    facts: list[str] = field(default_factory=list)  # Its other aliases and constants.
    preparation: list[str] = field(default_factory=list)
    takes_pass: bool = False
    keeps: int = 0


def machine_types(dtypes: Sequence[DType]) -> list[str]:
    return [cxx.machine_type(dtype.name) for dtype in dtypes]


def narrow_casts(region: Region, catalogue: Catalogue) -> list[TypeVariable]:
    """The types of its casts that may have to round to a narrow float."""
    casts = (n.value for n in region.nodes if n.op == "cast" and not region.is_operand(n))
    return [variable for variable in dict.fromkeys(casts) if catalogue.may_be_narrow(variable)]


def operand_name(node: Node, names: Names) -> str:
    source = node.args[0] if node.op == "cast" else node
    if source.op == "input":
        return names.fresh(source.value.name.split("__")[0])
    return names.of(node, f"saved_{node.value.op}" if node.op == "saved" else node.op)


def output_name(write: Write, names: Names) -> str:
    target = write.target
    return names.fresh(target.name.split("__")[0] if isinstance(target, TensorArg) else "result")


def names_of(region: Region) -> Names:
    """A value that is an output leaves its name to that."""
    outputs = {arg.name for arg in region.program.signature.outputs}
    written = region.program.graph.names
    return Names({node: name for node, name in written.items() if name not in outputs})


class Members:
    """The values of a call that a struct holds. Each is added when it is first asked for."""

    def __init__(self, constants: dict[Node, int], casts: Sequence[TypeVariable]) -> None:
        """`constants` has each value's place among the call's, and grows by those that it lacks."""
        self._constants = constants
        self._casts = casts
        self._members: dict[str, Member] = {}
        self.surroundings = Surroundings(self._format, self._choice, self.computed)

    @property
    def all(self) -> list[Member]:
        return list(self._members.values())

    @property
    def counts(self) -> str:
        return (
            f"static constexpr int kValues = {len(self._constants)}, kFormats = {len(self._casts)};"
        )

    def constant(self, typed: Typed) -> str:
        index, kind = self._place(typed.node), cxx.machine_type(typed.type.name)
        value = f"constants.values[{index}].as<{kind}>()"
        return self._add(kind, f"constant{index}_{typed.type.name}", value)

    def computed(self, kind: str, value: str, key: str | None = None) -> str:
        added = Member(kind, f"once{len(self._members)}", value)
        return self._members.setdefault(key or value, added).name

    def _format(self, cast: Typed) -> str | None:
        if not cast.type.is_float or cast.node.value not in self._casts:
            return None
        index = self._casts.index(cast.node.value)
        return self._add("FloatFormat", f"format{index}", f"constants.formats[{index}]")

    def _choice(self, condition: Typed) -> str:
        index = self._place(condition.node)
        return self._add("Choice", f"choice{index}", f"constants.values[{index}].as<bool>()")

    def _place(self, node: Node) -> int:
        return self._constants.setdefault(node, len(self._constants))

    def _add(self, kind: str, name: str, value: str) -> str:
        self._members[name] = Member(kind, name, value)
        return name


def members_of(region: Region, catalogue: Catalogue) -> Members:
    places = {node: index for index, node in enumerate(region.constants)}
    return Members(places, narrow_casts(region, catalogue))


def element_functor(name: str, region: Region, variant: Variant, catalogue: Catalogue) -> Functor:
    names, members = names_of(region), members_of(region, catalogue)
    operands = {node: operand_name(node, names) for node in region.operands}
    results = ["term"] if region.combiner else [output_name(w, names) for w in region.writes]
    program = region.program
    shared = of_scalars(program.op, catalogue, region.roots) if region.kind == Kind.MAP else ()

    def leaf(typed: Typed) -> str:
        return operands.get(typed.node) or members.constant(typed)

    preparation = Emitter(leaf, names, members.surroundings)
    prepared: dict[Typed, str] = {}

    def outside(typed: Typed) -> str:
        if typed.op == "leaf":
            return leaf(typed)
        if typed not in prepared:
            kind, value = cxx.machine_type(typed.type.name), preparation.value(typed)
            prepared[typed] = members.computed(kind, "", f"prepared {len(prepared)}")
            preparation.lines.append(f"{prepared[typed]} = {value};")
        return prepared[typed]

    def is_shared(typed: Typed) -> bool:
        return typed.node in shared and typed.op == typed.node.op

    emitter = Emitter(outside, names, members.surroundings, is_shared, has_pass=True)
    values = emitter.values(variant.results)
    inputs = machine_types(variant.operands)
    outputs = machine_types([typed.type for typed in variant.results])
    return Functor(
        name,
        inputs,
        outputs,
        members.all,
        emitter.lines + [f"{to} = {value};" for to, value in zip(results, values, strict=True)],
        parameters=[f"{t} {n}" for t, n in zip(inputs, operands.values(), strict=True)]
        + [f"{t}& {n}" for t, n in zip(outputs, results, strict=True)],
        facts=[members.counts]
        + [f"static constexpr int kDraws = {emitter.draws};"] * emitter.uses_pass
        + [f"static constexpr int kExponent = {k};" for k in _exponents(region, variant)[:1]],
        preparation=preparation.lines,
        takes_pass=emitter.uses_pass,
    )


def _exponents(region: Region, variant: Variant) -> list[int]:
    """The operands that are the exponent of a float power. The CPU looks whether one is plain."""
    used = {node.args[1] for node in region.nodes if node.op == "pow"}
    pairs = enumerate(zip(region.operands, variant.operands, strict=True))
    return [k for k, (node, kind) in pairs if node in used and kind.is_float]
