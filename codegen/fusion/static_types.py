"""The dtypes of a composition's tensors, as far as they follow from the op's own type variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..catalogue.dtypes import FLOAT32, FLOAT64, INT64, DType, FloatLayout
from ..catalogue.model import (
    Catalogue,
    Op,
    TypeCall,
    TypeExpression,
    TypeVariable,
    evaluate_type,
)

_MOST_ASSIGNMENTS = 4096
# A later catalogue may add such dtypes, and pass them to this op.
_LATER = [
    DType("later", "float", 16, FloatLayout(6, 9, 31), compute) for compute in (FLOAT32, FLOAT64)
]


class Unfusable(Exception):
    """The composition is beyond what can be analysed, and so runs call by call."""


class StaticTypes:
    """Two types that agree in every call are one variable, so `is` compares them."""

    def __init__(self, op: Op, catalogue: Catalogue) -> None:
        self._assignments: list[dict[TypeVariable, DType]] = [{}]
        for variable in op.types:
            self._assignments = [
                known | {variable: dtype}
                for known in self._assignments
                for dtype in _options(variable, known, catalogue)
            ]
            if len(self._assignments) > _MOST_ASSIGNMENTS:
                raise Unfusable
        self._by_values: dict[tuple[DType, ...], TypeVariable] = {}
        for variable in op.types:
            self.of(variable)

    def values(self, expression: TypeExpression) -> tuple[DType, ...]:
        return tuple(evaluate_type(expression, known) for known in self._assignments)

    def of(self, expression: TypeExpression) -> TypeVariable:
        values = self.values(expression)
        if values not in self._by_values:
            is_variable = isinstance(expression, TypeVariable)
            name = f"type__{len(self._by_values)}"
            variable = expression if is_variable else TypeVariable(name, formula=expression)
            assert isinstance(variable, TypeVariable)
            self._by_values[values] = variable
            for known, dtype in zip(self._assignments, values, strict=True):
                known[variable] = dtype
        return self._by_values[values]

    def is_float(self, variable: TypeVariable) -> bool:
        return all(dtype.is_float for dtype in self.values(variable))

    def is_integer(self, variable: TypeVariable) -> bool:
        return all(dtype.kind in ("int", "uint") for dtype in self.values(variable))

    def may_be_float(self, variable: TypeVariable) -> bool:
        return any(dtype.is_float for dtype in self.values(variable))

    def bind(
        self,
        callee: Op,
        inputs: Mapping[TypeVariable, Sequence[TypeVariable]],
        attrs: Mapping[str, TypeVariable],
    ) -> dict[TypeVariable, TypeVariable]:
        """The callee's variables, from the types of its tensors and of its dtype attributes."""
        bound: dict[TypeVariable, TypeVariable] = {}
        for variable in callee.types:
            found: TypeExpression
            if variable.attr is not None and variable.attr.name in attrs:
                found = attrs[variable.attr.name]
            elif variable.formula is not None:
                found = substituted(variable.formula, bound)
            elif own := inputs.get(variable):
                found = TypeCall("result_type", tuple(own))
            else:
                found = bound[variable.same_as[0]] if variable.same_as else _stand_in(variable)
            bound[variable] = self.of(found)
        return bound

    def allows(self, bound: Mapping[TypeVariable, TypeVariable]) -> bool:
        """Whether no call can give the callee a dtype that it refuses."""
        return all(
            dtype in variable.allowed or any(known[bound[o]] == dtype for o in variable.same_as)
            for variable, own in bound.items()
            for dtype, known in zip(self.values(own), self._assignments, strict=True)
        )


def substituted(
    expression: TypeExpression, variables: Mapping[TypeVariable, TypeVariable]
) -> TypeExpression:
    if isinstance(expression, TypeCall):
        return replace(expression, args=tuple(substituted(a, variables) for a in expression.args))
    return variables[expression] if isinstance(expression, TypeVariable) else expression


def _options(
    variable: TypeVariable, known: Mapping[TypeVariable, DType], catalogue: Catalogue
) -> list[DType]:
    if variable.attr is None and variable.formula is not None:
        return [evaluate_type(variable.formula, known)]
    own = [dtype for dtype in (*catalogue.dtypes.values(), *_LATER) if dtype in variable.allowed]
    return list(dict.fromkeys(own + [known[other] for other in variable.same_as]))


def _stand_in(variable: TypeVariable) -> DType:
    """As the runtime chooses it for a variable that only absent inputs name."""
    candidates = (*variable.allowed.dtypes, FLOAT32, INT64)
    found = next((dtype for dtype in candidates if dtype in variable.allowed), None)
    if found is None:
        raise Unfusable
    return found
