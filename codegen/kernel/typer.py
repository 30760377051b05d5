"""Gives every node of a graph a machine type, for one choice of the op's compute types."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from ..catalogue.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    MACHINE,
    DType,
    compared_type,
    result_type,
    sum_type,
)
from ..catalogue.model import Assignment, TypeVariable, evaluate_type
from ..diagnostics import CatalogueError
from .functions import COMPARISONS, FUNCTIONS, LINEAR_SCANS
from .graph import OF_LOOPS, Node, in_order


class Weak(IntEnum):
    """The type of a literal or an attribute, and of what is made of them: its user decides."""

    INT = 0
    SCALAR = 1
    FLOAT = 2


Inferred = DType | Weak

# A kernel in which an attribute meets a narrow integer has two variants. This variable is int64 in
# the one for attributes that do not fit, whose operations are widened, and bool in the other.
WIDENED = TypeVariable("widened")

# With weak integers, these give the same values in a float type.
_EXACT_IN_FLOATS = ("where", "add", "subtract", "multiply", "negative", "maximum", "minimum", "abs")


@dataclass(frozen=True, eq=False)
class Typed:
    """`op` is the node's, or `convert`, or `leaf` for a value that comes from outside."""

    op: str
    type: DType
    args: tuple["Typed", ...]
    node: Node


def promote(a: Inferred, b: Inferred) -> Inferred:
    if isinstance(a, Weak) and isinstance(b, Weak):
        return max(a, b)
    if isinstance(a, DType) and isinstance(b, DType):
        return result_type(a, b)
    strong, weak = (a, b) if isinstance(a, DType) else (b, a)
    assert isinstance(strong, DType)
    return weak if strong == BOOL or (weak == Weak.FLOAT and not strong.is_float) else strong


def settled(inferred: Inferred, hint: DType | None = None) -> DType:
    """A weak type takes the hint, if that is of a kind that can hold it."""
    if isinstance(inferred, DType):
        return inferred
    if hint is not None and hint != BOOL and (hint.is_float or inferred != Weak.FLOAT):
        return hint
    return INT64 if inferred == Weak.INT else FLOAT64


def _is_negative(number: Node) -> bool:
    """Whether it is written with a minus sign."""
    return number.op == "negative" or (number.op == "literal" and number.value < 0)


def whole_exponents(node: Node) -> list[Node]:
    """Those within a uniform node, of the powers of integers. A negative one makes it a float."""
    typer = Typer({}, lambda _: False)
    powers = (n for n in in_order([node]) if n.op == "pow" and typer.infer(n) == Weak.INT)
    exponents = [power.args[1] for power in powers if power.args[1].op != "literal"]
    try:
        Typer({}, lambda _: False, real_powers=True).natural(node)
    except CatalogueError:  # Its bits are used, so it has to stay an integer.
        return []
    return exponents


class Typer:
    def __init__(
        self, assignment: Assignment, is_leaf: Callable[[Node], bool], *, real_powers: bool = False
    ) -> None:
        """With `real_powers`, a power of two uniform integers is a float."""
        self.real_powers = real_powers
        self.assignment = assignment
        self.is_leaf = is_leaf
        self.infer = functools.cache(self._infer)
        self._build = functools.cache(self._build_once)

    def dtype(self, variable: TypeVariable) -> DType:
        known = variable in self.assignment or variable.formula is None
        return evaluate_type(variable if known else variable.formula or variable, self.assignment)

    def natural(self, node: Node, hint: DType | None = None) -> Typed:
        """The node in its own type."""
        return self.lower(node, settled(self.infer(node), hint))

    def lower(self, node: Node, wanted: DType) -> Typed:
        inferred = self.infer(node)
        if node.op == "literal" or (node.is_uniform and self.is_leaf(node)):
            return self._build(node, wanted)
        exact = inferred != Weak.INT or node.op in _EXACT_IN_FLOATS
        built = self._build(
            node, settled(inferred, wanted if exact and not node.is_uniform else None)
        )
        return built if built.type == wanted else Typed("convert", wanted, (built,), node)

    def _infer(self, node: Node) -> Inferred:
        if node.op == "input":
            return self.dtype(node.value.type).compute
        if node.op == "cast":
            return self.dtype(node.value).compute
        if node.op in OF_LOOPS:
            return self._of_loops(node)
        if node.op == "saved":
            return self.infer(node.value)
        if node.is_position or node.op == "philox":
            return INT64 if node.is_position else FLOAT32
        if node.op in ("literal", "host"):
            kind = node.value.kind if node.op == "host" else type(node.value).__name__
            return BOOL if kind == "bool" else Weak[kind.upper()]
        if node.op in LINEAR_SCANS:
            return FLOAT64
        if node.is_pass:
            values = settled(self.infer(node.args[0]))
            return values if node.op in ("max", "min", "at", "pick") else sum_type(values)
        operands = self._operand_type(node)
        return BOOL if node.op != "where" and FUNCTIONS[node.op].is_predicate else operands

    def _of_loops(self, node: Node) -> Inferred:
        if node.op == "read":
            return self.infer(node.value.like)
        if node.op == "index" or node.value.is_search:
            return INT64
        terms = settled(self.infer(node.args[node.value.count + 1]))
        return terms if node.value.combiner in ("max", "min") else sum_type(terms)

    def narrowed(self, node: Node) -> list[Node]:
        """The function's arguments that the host computes, and that meet a narrow integer."""
        args = node.args[1:] if node.op == "where" else node.args
        common = functools.reduce(promote, map(self.infer, args))
        if not isinstance(common, DType) or common.kind not in ("int", "uint") or common.bits == 64:
            return []
        numbers = (arg for arg in args if arg.is_uniform and arg.op != "literal")
        return [arg for arg in numbers if isinstance(self.infer(arg), Weak)]

    def _compared_type(self, own: Node, other: Node) -> DType:
        """That of one side of a comparison, such that the comparison is exact."""
        a, b = self.infer(own), self.infer(other)
        if isinstance(a, DType) and isinstance(b, DType):
            return compared_type(a, b)
        number, beside = (other, a) if isinstance(a, DType) else (own, b)
        if not isinstance(beside, DType) or beside.kind not in ("int", "uint"):
            return settled(promote(a, b))
        pair = (beside, self._type_beside(number, beside))
        return compared_type(*pair) if number is other else compared_type(*reversed(pair))

    def _type_beside(self, number: Node, integers: DType) -> DType:
        """One that holds a weak value, for comparing it with those integers."""
        if self.infer(number) != Weak.INT:
            return FLOAT64
        if number.op == "literal":
            options = (integers, INT64, MACHINE["uint64"])
            return next((d for d in options if d.range[0] <= number.value <= d.range[1]), FLOAT64)
        fits = number.is_uniform and integers.bits < 64 and self.assignment.get(WIDENED) == BOOL
        return integers if fits else INT64

    def _comparison(self, node: Node) -> Typed:
        def compare(op: str, *types: DType) -> Typed:
            return Typed(op, BOOL, tuple(map(self.lower, node.args, types)), node)

        def join(op: str, *args: Typed) -> Typed:
            return Typed(op, BOOL, args, node)

        a, b = node.args
        types = self._compared_type(a, b), self._compared_type(b, a)
        exact = compare(node.op, *types)
        if types[0] == types[1] or Weak.SCALAR not in (self.infer(a), self.infer(b)):
            return exact
        # A scalar may be a long integer. That shows only where both round to the same double.
        whole = next(dtype for dtype in types if not dtype.is_float)
        tied = join(
            "logical_and", compare("equal", FLOAT64, FLOAT64), compare(node.op, whole, whole)
        )
        return join(
            "logical_or", tied, join("logical_and", compare("not_equal", FLOAT64, FLOAT64), exact)
        )

    def _operand_type(self, node: Node) -> Inferred:
        args = node.args[1:] if node.op == "where" else node.args
        common = functools.reduce(promote, map(self.infer, args))
        if isinstance(common, DType) and not common.is_float:
            low, high = common.range  # Wrapping a literal would make `x < 300` false for bytes.
            if any(arg.op == "literal" and not low <= arg.value <= high for arg in args):
                common = promote(common, INT64)
            elif self.assignment.get(WIDENED) == INT64 and self.narrowed(node):
                common = INT64
        if node.op == "pow" and common == Weak.INT and node.is_uniform:
            common = Weak.FLOAT if self.real_powers or _is_negative(args[1]) else common
        takes = "any" if node.op == "where" else FUNCTIONS[node.op].takes
        is_float = common == Weak.FLOAT or (isinstance(common, DType) and common.is_float)
        if takes == "bool":
            return BOOL
        if (takes == "float" and not is_float) or (
            node.is_uniform and common == Weak.SCALAR and node.op != "where"
        ):
            return Weak.FLOAT if takes not in ("bits", "integer") else Weak.INT
        refused = (common == BOOL and takes in ("number", "integer")) or (
            is_float and takes in ("bits", "integer")
        )
        if refused:
            name = common.name if isinstance(common, DType) else "a float"
            raise CatalogueError(
                node.at, f"{node.op} cannot take {name.lower()}; narrow the op's types, or cast"
            )
        return Weak.INT if common == Weak.SCALAR and takes in ("bits", "integer") else common

    def _build_once(self, node: Node, dtype: DType) -> Typed:
        if node.op == "literal":
            return Typed("literal", dtype, (), node)
        if self.is_leaf(node) or not node.args or node.op in OF_LOOPS:
            return Typed("leaf", dtype, (), node)
        if node.op == "cast":
            return Typed(
                "cast",
                dtype,
                (self.natural(node.args[0], dtype if dtype.is_float else None),),
                node,
            )
        if node.op == "where":
            condition, yes, no = node.args
            sides = (self.lower(yes, dtype), self.lower(no, dtype))
            return Typed("where", dtype, (self.lower(condition, BOOL), *sides), node)
        if node.op in ("at", "add_at"):
            args = (self.lower(node.args[0], dtype), self.lower(node.args[1], INT64))
            return Typed(node.op, dtype, args, node)
        if node.op in COMPARISONS:
            return self._comparison(node)
        if node.op == "philox":
            return Typed(node.op, dtype, tuple(self.lower(arg, INT64) for arg in node.args), node)
        is_predicate = not node.is_pass and FUNCTIONS[node.op].is_predicate
        operands = settled(self._operand_type(node)) if is_predicate else dtype
        return Typed(node.op, dtype, tuple(self.lower(arg, operands) for arg in node.args), node)
