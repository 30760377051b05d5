"""
The forms of a CUDA kernel's operands in every call, for a wheel, which cannot compile any later.

A call counts if the inputs of each type variable have one dtype. The runtime's cuda/forms.h
says what a form is.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .. import cxx
from ..catalogue.dtypes import FLOAT32, FLOAT64, DType, holds
from ..catalogue.model import Assignment, Catalogue, TensorArg, TypeVariable, evaluate_type
from ..diagnostics import CatalogueError
from ..kernel.graph import Node
from ..kernel.program import Program
from ..kernel.regions import Kind, Region, Write
from ..kernel.row_plan import is_per_row
from ..kernel.variants import Variant
from ..limits import MAX_TYPE_COMBINATIONS, MAX_VARIANTS
from ..rules.gradients import gradient_name

Forms = tuple[str, ...]


def form(dtype: DType) -> str:
    if dtype.representation.startswith("narrow"):
        return f"cuda::Narrow<uint{dtype.bits}_t>"
    return cxx.machine_type(dtype.representation)


def assignments(
    program: Program, computed: Mapping[TypeVariable, DType], catalogue: Catalogue
) -> list[Assignment]:
    """Each choice of dtypes that has these compute types."""
    partial: list[dict[TypeVariable, DType]] = [{}]
    for variable in program.op.types:
        partial = [
            known | {variable: dtype}
            for known in partial
            for dtype in _options(variable, known, catalogue)
            if computed.get(variable, dtype.compute) == dtype.compute
        ]
        _check_count(program, len(partial), MAX_TYPE_COMBINATIONS)
    return [known | _of_added_inputs(program, known) for known in partial]


def _check_count(program: Program, count: int, limit: int) -> None:
    if count > limit:
        cause = f"its dtypes combine in more than {limit} ways, each a CUDA kernel"
        raise CatalogueError(program.op.at, f"{cause}; choose some with --dtypes")


def _options(variable: TypeVariable, known: Assignment, catalogue: Catalogue) -> list[DType]:
    derived = [evaluate_type(variable.formula, known)] if variable.formula else []
    if derived and variable.attr is None:
        return derived
    shared = [known[other] for other in variable.same_as]
    return list(dict.fromkeys([*derived, *shared, *catalogue.built_dtypes_of(variable)]))


def _of_added_inputs(program: Program, known: Assignment) -> dict[TypeVariable, DType]:
    """A backward op also takes outputs, and gradients that have their dtypes."""
    outputs, found = program.op.outputs, dict(known)
    for arg in program.signature.inputs:
        owner = next((y for y in outputs if arg.name in (y.name, gradient_name(y))), outputs[0])
        dtype = evaluate_type(owner.type, known)
        is_gradient = arg.name == gradient_name(owner)
        found.setdefault(
            arg.type, arg.type.fixed or (FLOAT32 if is_gradient and not dtype.is_float else dtype)
        )
    return found


def distinct(program: Program, forms: Iterable[Forms]) -> list[Forms]:
    found = list(dict.fromkeys(forms))
    _check_count(program, len(found), MAX_VARIANTS)
    return found


def region_forms(
    region: Region, key: Sequence[TypeVariable], variant: Variant, catalogue: Catalogue
) -> list[Forms]:
    """Of its inputs, and then unless it is a reduction of its outputs."""

    def with_dtypes(types: Assignment) -> Iterator[Forms]:
        inputs = zip(region.operands, variant.operands, strict=True)
        outputs = () if region.combiner else zip(region.writes, variant.results, strict=True)
        return itertools.product(
            *(_input_forms(region, types, *pair) for pair in inputs),
            *(_output_forms(region, types, write, typed.type) for write, typed in outputs),
        )

    choices = assignments(region.program, dict(zip(key, variant.key, strict=True)), catalogue)
    return distinct(region.program, itertools.chain.from_iterable(map(with_dtypes, choices)))


def _input_forms(region: Region, types: Assignment, node: Node, computed: DType) -> list[str]:
    if node.is_position:
        return ["cuda::Position"]
    if node.op == "at" and region.is_operand(node.args[0]):
        return _input_forms(region, types, node.args[0], computed)
    source = node.args[0] if node.op == "cast" and node not in region.in_memory else node
    if source.op != "input":
        return [form(FLOAT64 if node.op == "saved" else computed)]
    own = evaluate_type(region.program.arguments[source.value].type, types)
    variable = node.value if node.op == "cast" else source.value.type
    cast = evaluate_type(variable if variable in types else variable.formula or variable, types)
    rounded = f"cuda::Rounded<{form(own)}, {form(cast)}>"
    if own.is_float != cast.is_float:  # A float holds the small integers.
        return [rounded] if own.is_float else [form(own), rounded]
    return [form(own) if own == cast or holds(cast, own) else rounded]


def _output_forms(region: Region, types: Assignment, write: Write, computed: DType) -> list[str]:
    if not isinstance(write.target, TensorArg):
        return [form(computed if write.target is None else FLOAT64)]
    may_sum = write.target.gradient_of and region.kind == Kind.ROW and not is_per_row(region, write)
    summed = [f"cuda::Summed<{form(computed)}>"] if may_sum else []
    return [form(evaluate_type(write.target.type, types)), *summed]
