"""Expressions over whole ops, as in `compose` and `grad`."""

import ast
from collections.abc import Mapping, Sequence

from .. import cxx
from ..catalogue.model import DEVICE, Attr, Catalogue, Op, TensorArg
from ..catalogue.source import Code
from ..diagnostics import unknown
from .functions import AXES, RULE_FUNCTIONS, argument, plain
from .scope import Scope
from .translator import Translator
from .types import type_variable_cxx
from .values import (
    BOOL,
    DTYPE,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    NONE,
    SCALAR,
    TENSOR,
    WORD,
    Expression,
    attr_type,
    default_attr,
    dtype_constant,
    list_of,
)


def descriptor(namespace: str, name: str) -> str:
    return f"::{namespace}::descriptors::{cxx.identifier(name)}"


class OpsTranslator(Translator):
    """Calls are calls of ops, and so are operators on tensors. Types are values too."""

    def __init__(self, code: Code, scope: Scope, op: Op, catalogue: Catalogue) -> None:
        cast = plain("autograd::converted", TENSOR, {"x": TENSOR, "dtype": DTYPE})
        super().__init__(code, scope, RULE_FUNCTIONS | {"cast": cast})
        self.op = op
        self.catalogue = catalogue
        self.types = {variable.name: variable for variable in op.types}
        self.last_calls: Mapping[ast.AST, Sequence[int]] = {}  # With the outputs that they give.
        self.callees: dict[Op, None] = {}
        self.op_calls: dict[ast.AST, tuple[Op, dict[str, ast.expr]]] = {}  # With their arguments.

    def on_name(self, node: ast.Name) -> Expression:
        if node.id in self.scope.locals or node.id in self.scope.arguments:
            return super().on_name(node)
        if node.id in self.types:
            return Expression(type_variable_cxx(self.types[node.id], self.op), DTYPE)
        if node.id in self.catalogue.dtypes:
            return Expression(dtype_constant(self.catalogue.dtypes[node.id]), DTYPE)
        return super().on_name(node)

    def on_binop(self, node: ast.BinOp) -> Expression:
        return self._operator(node, node.op, [node.left, node.right]) or super().on_binop(node)

    def on_unaryop(self, node: ast.UnaryOp) -> Expression:
        return self._operator(node, node.op, [node.operand]) or super().on_unaryop(node)

    def on_compare(self, node: ast.Compare) -> Expression:
        operands = [node.left, *node.comparators]
        called = self._operator(node, node.ops[0], operands) if len(node.ops) == 1 else None
        return called or super().on_compare(node)

    def _operator(
        self, node: ast.expr, sign: ast.AST, operands: list[ast.expr]
    ) -> Expression | None:
        """None where the operator is about numbers."""
        callee = self.catalogue.operator(sign)
        if callee is None or not any(map(self._has_tensor, operands)):
            return None
        call = ast.copy_location(ast.Call(ast.Name(callee.name), operands, []), node)
        return self._call_op(callee, call, node)

    def _has_tensor(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):  # Without translating it, which would repeat at each level.
            return self._has_tensor(node.left) or self._has_tensor(node.right)
        if isinstance(node, ast.UnaryOp):
            return self._has_tensor(node.operand)
        return self.any(node).type.required() == TENSOR

    def on_call(self, node: ast.Call) -> Expression:
        name = ast.unparse(node.func)
        if name in self.catalogue.ops:
            # Not such as max(axis, 0), which is about numbers.
            if name not in RULE_FUNCTIONS or (node.args and self._has_tensor(node.args[0])):
                return self._call_op(self.catalogue.ops[name], node, node)
        elif name not in self.functions:
            known = [*self.functions, *self.catalogue.ops]
            raise self.error(node, unknown("function", name, known))
        return super().on_call(node)

    def _call_op(self, callee: Op, call: ast.Call, written: ast.expr) -> Expression:
        """Several outputs come as one list."""
        if callee.updates or callee.silent_updates:
            raise self.error(call, f"{callee.name} overwrites an input, so it cannot be used here")
        if len(callee.outputs) > 1 and any(arg.is_list for arg in callee.outputs):
            raise self.error(
                call, f"{callee.name} gives a list and more, so it cannot be used here"
            )
        names = [name for name in callee.call_order if name != DEVICE.name]
        bound = self.bind(call, names, callee.needed)
        inputs = [self._operand(arg, bound.get(arg.name)) for arg in callee.inputs]
        attrs = [self._attr(attr, bound.get(attr.name)) for attr in callee.attrs]
        self.callees[callee] = None
        self.op_calls[written] = callee, bound
        target = descriptor(callee.namespace, callee.name)
        arguments = f"call, {target}, {cxx.braces(inputs)}, {cxx.braces(attrs)}"
        code = f"body::apply({arguments})"
        if written in self.last_calls:
            code = (
                f"body::apply_last({arguments}, {cxx.braces(map(str, self.last_calls[written]))})"
            )
        if len(callee.outputs) > 1 or callee.outputs[0].is_list:
            return Expression(code, list_of(TENSOR))
        return Expression(f"Tensor({code}[0])", TENSOR)

    def _operand(self, arg: TensorArg, node: ast.expr | None) -> str:
        if node is None:
            return "one(kNoTensor)"
        if arg.is_list:
            return f"Input({self.typed(node, list_of(TENSOR)).cxx})"
        if arg.is_optional and (maybe := self.any(node)).type in (NONE, TENSOR.or_none()):
            return f"one(std::optional<Tensor>({maybe.cxx}).value_or(kNoTensor))"
        found = self.value(node)
        if found.type.item is None and found.type != TENSOR:
            return self.convert(node, found, SCALAR).cxx
        return f"one({self.convert(node, found, TENSOR).cxx})"

    def _attr(self, attr: Attr, node: ast.expr | None) -> str:
        if node is None:
            return "to_attr(call.device)" if attr.type == "device" else default_attr(attr)
        kind = attr_type(attr)
        if kind == INTS and attr.words and (given := self.any(node)).type == WORD:
            return f"to_attr({given.cxx})"
        if kind == INTS and attr.words and given.raw:
            return given.raw
        if kind == FLOATS and self.any(node).type.required() in (INT, FLOAT, SCALAR):
            return f"to_attr(Floats{{{self.typed(node, FLOAT).cxx}}})"
        if kind == INTS:
            return f"to_attr({argument(self, node, AXES)})"
        found = self.any(node)
        if attr.optional and (found.type == NONE or found.type.optional):
            return f"to_attr({found.cxx})" if found.type != NONE else "Attr()"
        code = self.typed(node, kind).cxx
        return f"to_attr(rule::known({code}))" if kind in (INT, BOOL) else f"to_attr({code})"
