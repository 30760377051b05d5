"""Type variables in C++."""

from ..catalogue.dtypes import DType
from ..catalogue.model import Signature, TypeCall, TypeExpression, TypeVariable
from .values import dtype_constant


def type_variable_cxx(variable: TypeVariable, op: Signature) -> str:
    """Its dtype within a call. A backward op's variables start with those of the forward op."""
    if variable.fixed is not None:
        return dtype_constant(variable.fixed)
    if variable in op.types:
        return f"call.types[{op.types.index(variable)}]"
    assert variable.formula is not None
    return type_expression_cxx(variable.formula, op)


def type_expression_cxx(expression: TypeExpression, op: Signature) -> str:
    if isinstance(expression, DType):
        return dtype_constant(expression)
    if not isinstance(expression, TypeCall):
        return type_variable_cxx(expression, op)
    result, *others = (type_expression_cxx(arg, op) for arg in expression.args)
    for other in others:
        result = f"{expression.function}({result}, {other})"
    return result if others else f"{expression.function}({result})"


def derivation_cxx(variable: TypeVariable, op: Signature) -> str:
    if variable.attr is None:
        assert variable.formula is not None
        return type_expression_cxx(variable.formula, op)
    index = op.attrs.index(variable.attr)
    if variable.formula is None:
        return f"call.attr<DType>({index})"
    return (
        f"call.optional_attr<DType>({index}).value_or({type_expression_cxx(variable.formula, op)})"
    )
