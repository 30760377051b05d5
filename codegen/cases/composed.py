"""Runs a `compose` body as Python, on estimates."""

import ast
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..catalogue.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, result_type
from ..catalogue.model import Assignment, Catalogue, Op, TensorArg, TypeVariable, evaluate_type
from ..catalogue.source import Code
from ..rules.functions import RULE_FUNCTIONS
from .calls import Call, first_false, named_sizes
from .estimates import Estimate, Purpose, converted, exact
from .numbers import Array, cast
from .python_rules import FUNCTIONS, Tensor, as_called, attr_values, run_body

Inputs = Mapping[str, Sequence[Estimate]]
Outputs = list[list[tuple[Estimate, DType]]]  # Each with the type in which it is computed.


@dataclass(frozen=True)
class _Value(Tensor):
    dtype: DType = FLOAT32
    error: Array = field(default_factory=lambda: np.zeros(()))
    is_number: bool = False

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.array, self.error, self.is_number)


_OF_PYTHON = (ast.Is, ast.IsNot, ast.In, ast.NotIn)


class _OperatorsAsCalls(ast.NodeTransformer):
    """`a + b` becomes `operate("Add", lambda x0, x1: x0 + x1, a, b)`."""

    def generic_visit(self, node: ast.AST) -> ast.AST:
        x0, x1 = ast.Name("x0"), ast.Name("x1")
        match super().generic_visit(node):
            case ast.BinOp(left, sign, right):
                return _operation(ast.BinOp(x0, sign, x1), sign, left, right)
            case ast.UnaryOp(prefix, operand) if not isinstance(prefix, ast.Not):
                return _operation(ast.UnaryOp(prefix, x0), prefix, operand)
            case ast.Compare(left, [test], [right]) if not isinstance(test, _OF_PYTHON):
                return _operation(ast.Compare(x0, [test], [x1]), test, left, right)
        return node


def _operation(on_numbers: ast.expr, sign: ast.AST, *operands: ast.expr) -> ast.expr:
    function = ast.parse(f"lambda x0, x1=None: {ast.unparse(on_numbers)}", mode="eval").body
    return ast.Call(
        ast.Name("_operate"), [ast.Constant(type(sign).__name__), function, *operands], []
    )


@functools.cache
def _as_python(code: Code) -> str:
    return "\n".join(
        ast.unparse(_OperatorsAsCalls().visit(copy.deepcopy(s))) for s in code.statements
    )


@dataclass(frozen=True)
class Interpreter:
    catalogue: Catalogue
    run_op: Callable[[Op, Call, Assignment, Inputs], Outputs]
    purpose: Purpose

    def outputs(self, op: Op, call: Call, types: Assignment, inputs: Inputs) -> Outputs:
        named = {node.id for node in op.body.nodes() if isinstance(node, ast.Name)}
        ops = {
            name: functools.partial(self._call, self.catalogue.ops[name])
            for name in named
            if name in self.catalogue.ops
        }
        names = as_called({"cast": self._cast, "_operate": self._operate} | ops)
        names |= {**self.catalogue.dtypes, **{v.name: d for v, d in types.items()}}
        names |= attr_values(op, call.attrs) | named_sizes(op, call)
        for arg in op.inputs:
            listed = [
                _Value(x.value, types[arg.type], x.error, x.is_number) for x in inputs[arg.name]
            ]
            names[arg.name] = listed if arg.is_list else next(iter(listed), None)
        results = run_body(op, _as_python(op.body), names)
        return [[(y.estimate, y.dtype) for y in listed] for listed in results]

    def _rounded(self, found: Estimate, dtype: DType) -> _Value:
        rounded = converted(found, dtype, self.purpose)
        return _Value(rounded.value, dtype, rounded.error)

    def _cast(self, x: _Value, dtype: DType) -> _Value:
        return x if x.dtype == dtype else self._rounded(x.estimate, dtype)

    def _operate(self, sign: str, on_numbers: Callable[..., Any], *operands: Any) -> Any:
        if any(isinstance(operand, _Value) for operand in operands):
            name = self.catalogue.roles.operators[sign]
            return self._call(self.catalogue.built_in.ops[name], *operands)
        return on_numbers(*operands)

    def _call(self, op: Op, /, *args: Any, **keywords: Any) -> Any:
        if op.name in RULE_FUNCTIONS and not (args and isinstance(args[0], _Value)):
            return FUNCTIONS[op.name](*args, **keywords)
        given = dict(zip(op.call_order, args, strict=False)) | keywords
        attrs = {attr.name: given.get(attr.name, attr.default) for attr in op.attrs}
        for attr in (attr for attr in op.attrs if attr.type in ("ints", "axes", "floats")):
            if isinstance(attrs[attr.name], int | float):
                attrs[attr.name] = [attrs[attr.name]]
        tensors = {arg: self._tensors(op, arg, given) for arg in op.inputs}
        types = _bind_types(op, tensors, attrs, self.catalogue)
        call = Call({arg.name: [x.shape for x in xs] for arg, xs in tensors.items()}, attrs)
        if first_false(op, call, types) is not None:
            raise ValueError(f"{op.name} refuses {call}")
        inputs = {
            a.name: [self._cast(x, types[a.type]).estimate for x in xs] for a, xs in tensors.items()
        }
        results = [
            self._cast(self._rounded(*result), types[arg.type])
            for arg, listed in zip(op.outputs, self.run_op(op, call, types, inputs), strict=True)
            for result in listed
        ]
        return results if len(op.outputs) > 1 or op.outputs[0].is_list else results[0]

    def _tensors(self, op: Op, arg: TensorArg, given: Mapping[str, Any]) -> list[_Value]:
        value = given.get(arg.name)
        if not isinstance(value, int | float):
            return [] if value is None else value if arg.is_list else [value]
        tensors = [
            (a.type, x.dtype) for a in op.inputs if isinstance(x := given.get(a.name), _Value)
        ]
        own = [dtype for variable, dtype in tensors if variable is arg.type]
        is_predicate = op.outputs[0].type.fixed == BOOL
        if own and op.body_kind in ("kernel", "compose"):
            dtype = functools.reduce(result_type, own)
            if dtype.is_narrow and not (is_predicate and _is_within(value, dtype)):
                return [_Value(cast(value, dtype.compute), dtype, is_number=True)]
        beside = own or [
            dtype.compute if dtype.compute in arg.type.allowed.dtypes else dtype
            for variable, dtype in tensors
            if variable in arg.type.same_as
        ]
        if is_predicate and not beside:  # It rounds to a float that it is compared with.
            beside = [d for _, d in tensors if d.is_float and _is_within(value, d)]
        return [
            self._rounded(
                exact(value), _weak_type(value, beside, self.catalogue.dtypes_of(arg.type))
            )
        ]


def _is_within(number: float, dtype: DType) -> bool:
    return number == 0 or (abs(number) <= dtype.floats.max and bool(cast(number, dtype) != 0))


def _weak_type(number: float, beside: Sequence[DType], allowed: Sequence[DType]) -> DType:
    """The dtype that a bare number takes."""
    natural = BOOL if isinstance(number, bool) else INT64 if isinstance(number, int) else FLOAT64
    if not beside:
        return next((dtype for dtype in (natural, FLOAT64) if dtype in allowed), allowed[0])
    other = functools.reduce(result_type, beside)
    if other.is_float or natural.is_float:
        return other if other.is_float else FLOAT32
    return other if other != BOOL and other.range[0] <= number <= other.range[1] else natural


def _bind_types(
    op: Op,
    tensors: Mapping[TensorArg, list[_Value]],
    attrs: Mapping[str, Any],
    catalogue: Catalogue,
) -> Assignment:
    types: dict[TypeVariable, DType] = {}
    for variable in op.types:
        own = [x.dtype for arg, xs in tensors.items() if arg.type is variable for x in xs]
        allowed = [d for d in catalogue.dtypes.values() if d in variable.allowed]
        allowed += [types[other] for other in variable.same_as]
        if variable.attr is not None and attrs[variable.attr.name] is not None:
            own = [attrs[variable.attr.name]]
        elif variable.formula is not None:
            own = [evaluate_type(variable.formula, types)]
        types[variable] = functools.reduce(result_type, own or allowed[:1])
        if types[variable] not in allowed:
            raise TypeError(f"{op.name} does not take {types[variable].name} as {variable.name}")
    return types
