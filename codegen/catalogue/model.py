"""A catalogue, as the rest of the generator sees it."""

import ast
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..diagnostics import Location
from . import dtypes
from .dtypes import DType
from .source import Code


@dataclass(frozen=True)
class TypeSet:
    """Whole kinds, which later dtypes join, and single dtypes."""

    kinds: frozenset[str] = frozenset()
    dtypes: tuple[DType, ...] = ()

    def __contains__(self, dtype: DType) -> bool:
        return dtype.kind in self.kinds or dtype in self.dtypes

    def __or__(self, other: "TypeSet") -> "TypeSet":
        return TypeSet(self.kinds | other.kinds, tuple(dict.fromkeys(self.dtypes + other.dtypes)))


ANY_DTYPE = TypeSet(frozenset(dtypes.KINDS))

LEADING = "..."  # In `dims`, it stands for any further axes.

AUTOCAST = ("narrow", "float32")

HARD_KINDS = ("plain", "constant", "offset", "tails", "overflow", "underflow", "infinity")

TYPE_FUNCTIONS: dict[str, Callable[..., DType]] = {
    "sum_type": dtypes.sum_type,
    "compute_type": dtypes.compute_type,
    "float_type": dtypes.float_type,
    "result_type": lambda *types: functools.reduce(dtypes.result_type, types),
    "compared_type": dtypes.compared_type,
    "gradient_type": dtypes.gradient_type,
}


@dataclass(frozen=True)
class TypeCall:
    function: str
    args: tuple["TypeExpression", ...]


@dataclass(frozen=True, eq=False)
class TypeVariable:
    """Promoted from its inputs, or else derived from `attr` or `formula`; and then checked."""

    name: str
    allowed: TypeSet = ANY_DTYPE
    same_as: tuple["TypeVariable", ...] = ()
    attr: "Attr | None" = None
    formula: "TypeExpression | None" = None

    @property
    def is_derived(self) -> bool:
        return self.attr is not None or self.formula is not None

    @property
    def float_of(self) -> "TypeExpression | None":
        """T, if this is float_type(T)."""
        match self.formula:
            case TypeCall("float_type", (source,)) if self.attr is None:
                return source
        return None

    @property
    def fixed(self) -> DType | None:
        """Its dtype, if there is only one."""
        if isinstance(self.formula, DType) and self.attr is None:
            return self.formula
        only_listed = not (self.is_derived or self.allowed.kinds or self.same_as)
        return self.allowed.dtypes[0] if only_listed and len(self.allowed.dtypes) == 1 else None


TypeExpression = TypeVariable | DType | TypeCall
Assignment = Mapping[TypeVariable, DType]


def evaluate_type(expression: TypeExpression, assignment: Assignment) -> DType:
    if isinstance(expression, TypeCall):
        arguments = (evaluate_type(arg, assignment) for arg in expression.args)
        return TYPE_FUNCTIONS[expression.function](*arguments)
    if isinstance(expression, DType):
        return expression
    # The tests assign float64 even to a variable of one dtype.
    return assignment.get(expression) or expression.fixed or assignment[expression]


@dataclass(frozen=True, eq=False)
class TensorArg:
    name: str
    type: TypeVariable
    is_list: bool = False
    gradient_of: "TensorArg | None" = None  # For an output of a backward op.
    is_optional: bool = False


@dataclass(frozen=True, eq=False)
class Attr:
    name: str
    type: str  # bool, int, float, scalar, ints, floats, axes, pairs, dtype, word or device.
    optional: bool = False
    words: tuple[str, ...] = ()  # Those of a word, or those that may stand in place of ints.
    has_default: bool = False
    default: Any = None
    keyword: bool = False
    length: int | None = None  # Of ints, for which one integer then stands too.
    otherwise: "Attr | None" = None  # What None stands for.


# The last attribute of an op that can be called without a tensor.
DEVICE = Attr("device", "device", optional=True, has_default=True, keyword=True)


@dataclass(frozen=True)
class SampleInput:
    """Each shape's sizes are expressions in `n`. A list has several shapes, and None has none."""

    shapes: tuple[tuple[Code, ...], ...]
    range: tuple[float, float] | None
    is_sorted: bool = False


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: Mapping[str, SampleInput]
    attrs: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Example:
    at: Location
    tensors: Mapping[str, Any]  # Nested lists, for inputs and outputs.
    attrs: Mapping[str, Any]
    raises: str | None


@dataclass(frozen=True, eq=False)
class Signature:
    name: str
    namespace: str
    doc: str
    inputs: tuple[TensorArg, ...]
    attrs: tuple[Attr, ...]
    outputs: tuple[TensorArg, ...]
    types: tuple[TypeVariable, ...]  # Each after those that it refers to.
    # By input, its axes' sizes: names or numbers, perhaps after LEADING.
    dims: Mapping[TensorArg, tuple[str | int, ...]] = field(default_factory=dict, kw_only=True)

    @property
    def dim_axes(self) -> dict[str | int, list[tuple[TensorArg, int]]]:
        """Where each of those sizes stands. An axis counts from the end."""
        found: dict[str | int, list[tuple[TensorArg, int]]] = {}
        for arg, dims in self.dims.items():
            for axis, dim in enumerate(dims, -len(dims)):
                if dim != LEADING:
                    found.setdefault(dim, []).append((arg, axis))
        return found

    @property
    def dim_names(self) -> list[str]:
        return [dim for dim in self.dim_axes if isinstance(dim, str)]

    @property
    def required_inputs(self) -> int:
        """How many inputs there are up to the last one that is not optional."""
        return max((i + 1 for i, arg in enumerate(self.inputs) if not arg.is_optional), default=0)

    @property
    def parameters(self) -> list[str]:
        """The names of a call's arguments, in order."""
        return [arg.name for arg in self.inputs] + [attr.name for attr in self.attrs]


@dataclass(frozen=True, eq=False)
class Op(Signature):
    at: Location
    positional: tuple[str, ...]  # The parameters that Python takes by position.
    require: tuple[Code, ...]
    shapes: Mapping[str, Code]  # By output; empty where the body implies them.
    over: Attr | int | str | None  # The string is "all".
    body_kind: str  # kernel, move, compose or native.
    body: Code
    updates: Mapping[TensorArg, TensorArg]  # From an output to the input that it overwrites.
    # From a name in a composition that is no output, to the input that its value overwrites.
    silent_updates: Mapping[str, TensorArg]
    channel_axis: int  # Or 0.
    autocast: str | None  # One of AUTOCAST.
    gradients: Mapping[TensorArg, Code | None]  # None stands for auto.
    declares_gradient: bool  # It has the key `grad`, if only to say `none`.
    reference: Code | None
    magnitude: Code | None  # For a native op that sums: the sum of its terms' sizes.
    unstable: Mapping[str, str]  # The kinds of hard input at which the audit excuses it, and why.
    samples: tuple[Sample, ...]
    examples: tuple[Example, ...]
    entry: str  # All that its entry says, without its place in the file.

    @property
    def call_order(self) -> list[str]:
        """The parameters as another op's body passes them: the positional ones first."""
        return list(dict.fromkeys([*self.positional, *self.parameters]))

    @property
    def has_sized_attrs(self) -> bool:
        """Whether its expressions see other values than a call gives."""
        return any(attr.length for attr in self.attrs)

    @property
    def codes(self) -> list[Code]:
        """All that is compiled."""
        gradients = filter(None, self.gradients.values())
        body = [self.body] * (self.body_kind != "native")
        return [*self.require, *self.shapes.values(), *body, *gradients]

    @property
    def needed(self) -> list[str]:
        """The parameters that every call gives."""
        inputs = [arg.name for arg in self.inputs if not arg.is_optional]
        return inputs + [attr.name for attr in self.attrs if not attr.has_default]


@dataclass(frozen=True)
class Roles:
    """The names of the built-in ops that opforge itself calls. ops.yaml describes each table."""

    operators: Mapping[str, str]  # By the name of the sign's class in `ast`, or of the function.
    gradients: Mapping[str, str]
    functions: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Its tables include the base's entries, unless it redefines them."""

    namespace: str
    base: "Catalogue | None"
    dtypes: Mapping[str, DType]
    groups: Mapping[str, TypeSet]
    ops: Mapping[str, Op]
    roles: Roles
    restated: tuple[DType, ...] = ()  # Built-in dtypes that its file declares too.
    selected_dtypes: frozenset[DType] | None = None  # Those to build kernels for, if not all.
    needs_every_form: bool = False  # Of each CUDA kernel, and not only the likely ones.

    @property
    def own_ops(self) -> list[Op]:
        return [op for op in self.ops.values() if op.namespace == self.namespace]

    @property
    def built_in(self) -> "Catalogue":
        return self.base or self

    @property
    def own_dtypes(self) -> list[DType]:
        return [dtype for dtype in self.dtypes.values() if dtype.namespace == self.namespace]

    def operator(self, sign: ast.AST) -> Op | None:
        """The op that it stands for between tensors."""
        return self.built_in.ops.get(self.roles.operators.get(type(sign).__name__, ""))

    def op_for(self, function: str) -> Op | None:
        """The op that computes a function of the kernel language."""
        return self.built_in.ops.get(self.roles.functions.get(function, function))

    def home_of(self, op: Op) -> "Catalogue":
        """The catalogue whose names the op's body uses, whatever this one redefines."""
        return self if op.namespace == self.namespace else self.built_in

    def dtypes_of(self, variable: TypeVariable) -> list[DType]:
        """Those that the variable allows."""
        if variable.fixed is not None:
            return [variable.fixed]
        shared = {dtype for other in variable.same_as for dtype in self.dtypes_of(other)}
        return [d for d in self.dtypes.values() if d in variable.allowed or d in shared]

    def built(self, dtypes: Iterable[DType]) -> list[DType]:
        """Those of them that get kernels: the selected ones, or all if none is selected."""
        listed = list(dtypes)
        return [dtype for dtype in listed if dtype in (self.selected_dtypes or ())] or listed

    def built_dtypes_of(self, variable: TypeVariable) -> list[DType]:
        """Without those that it may share with another variable."""
        return self.built(dtype for dtype in self.dtypes.values() if dtype in variable.allowed)

    def may_be_narrow(self, expression: TypeExpression) -> bool:
        """Also as a dtype that a later catalogue adds."""
        if isinstance(expression, DType):
            return expression.is_narrow
        if isinstance(expression, TypeCall):
            args = expression.args
            if expression.function == "result_type" and any(
                self.is_always_float(arg) and not self.may_be_narrow(arg) for arg in args
            ):
                return False
            widens = expression.function in ("compute_type", "gradient_type")
            return not widens and any(map(self.may_be_narrow, args))
        if expression.attr is None and expression.formula is not None:
            return self.may_be_narrow(expression.formula)
        others: list[TypeExpression] = [*expression.allowed.dtypes, *expression.same_as]
        return "float" in expression.allowed.kinds or any(map(self.may_be_narrow, others))

    def is_always_float(self, expression: TypeExpression) -> bool:
        if isinstance(expression, DType):
            return expression.is_float
        if isinstance(expression, TypeCall):
            makes_float = expression.function in ("float_type", "gradient_type")
            return makes_float or any(map(self.is_always_float, expression.args))
        if expression.attr is None and expression.formula is not None:
            return self.is_always_float(expression.formula)
        return all(dtype.is_float for dtype in self.dtypes_of(expression))
