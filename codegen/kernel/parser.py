"""From a `kernel` body's syntax to its graph."""

import ast
import math
from collections.abc import Mapping

from .. import cxx
from ..catalogue.dtypes import BOOL
from ..catalogue.model import Catalogue, Op, TypeVariable
from ..catalogue.source import Code
from ..diagnostics import CatalogueError, unknown, unsupported
from ..rules import values
from ..rules.functions import RULE_FUNCTIONS
from ..rules.scope import Scope
from ..rules.translator import Translator
from ..rules.types import type_variable_cxx
from .functions import FUNCTIONS, REDUCTIONS
from .graph import Graph, Host, Node

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.USub: "negative",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.Invert: "bitwise_invert",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
_ALONG_OVER = {"count": 0, "mean": 1, "any": 1, "all": 1} | dict.fromkeys(REDUCTIONS, 1)
_ARITIES = {name: f.arity for name, f in FUNCTIONS.items()} | _ALONG_OVER | {"where": 3, "cast": 2}
_NOT_YET = ("argmax", "argmin", "cumsum", "cumprod", "coord", "at", "uniform", "expand_dims")
_FINFO = ("max", "min", "eps", "smallest_normal")
_AS_BOOL = TypeVariable("bool", formula=BOOL)
COUNT = Host("int", "body::count(elements, axes)", "__count__")


class Parser:
    """`scope` is None for a body that sees only `names`: a formula, or an op that is inlined."""

    def __init__(
        self,
        graph: Graph,
        op: Op,
        catalogue: Catalogue,
        code: Code,
        names: Mapping[str, Node],
        scope: Scope | None = None,
        callers: tuple[Op, ...] = (),
    ) -> None:
        self.graph = graph
        self.op = op
        self.catalogue = catalogue
        self.code = code
        self.names = dict(names)
        self.scope = scope
        self.callers = callers
        self.guarded: set[str] = set()  # Attributes that an enclosing `if` has compared with None.

    def outputs(self) -> list[Node]:
        for target, value in self.code.assignments():
            self.names[target.id] = self.parse(value)
        for arg in self.op.outputs:
            if arg.name not in self.names:
                raise CatalogueError(
                    self.code.at, f"the body never assigns the output '{arg.name}'"
                )
        return [self.names[arg.name] for arg in self.op.outputs]

    def parse(self, node: ast.expr) -> Node:
        if self._is_for_host(node):
            return self._host(node)
        match node:
            case ast.Constant(value=int() | float() as value) if (
                isinstance(value, float) or value < 2**64
            ):
                return self.graph.literal(value)
            case ast.Name(id=name):
                return self._name(node, name)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="finfo"), args=[dtype]), attr=field):
                return self._finfo(node, dtype, field)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.parse(operand)
            case ast.UnaryOp(op=operator, operand=operand):
                return self._make(node, _OPERATORS[type(operator)], self.parse(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return self._make(node, _OPERATORS[type(sign)], self.parse(left), self.parse(right))
            case ast.BoolOp(op=connective, values=operands):
                return self._fold(
                    node, _OPERATORS[type(connective)], [self.parse(o) for o in operands]
                )
            case ast.Compare():
                return self._compare(node)
            case ast.IfExp():
                return self._choice(node)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(node, name)
        raise self.code.error(node, f"'{ast.unparse(node)}' is not allowed in a kernel")

    def _make(self, at: ast.expr, op: str, *args: Node, value: object = None) -> Node:
        if self.scope is not None:
            self.graph.at = self.code.locate(at)
        return self.graph.make(op, *args, value=value)

    def _fold(self, at: ast.expr, op: str, args: list[Node]) -> Node:
        return (
            args[0]
            if len(args) == 1
            else self._make(at, op, self._fold(at, op, args[:-1]), args[-1])
        )

    def _name(self, node: ast.expr, name: str) -> Node:
        if name in self.names:
            return self.names[name]
        if name in _CONSTANTS:
            return self.graph.literal(_CONSTANTS[name])
        known = [*self.names, *(attr.name for attr in self.op.attrs), *_CONSTANTS]
        raise self.code.error(node, unknown("name", name, known))

    def _compare(self, node: ast.Compare) -> Node:
        operands = [self.parse(operand) for operand in (node.left, *node.comparators)]
        pairs = zip(node.ops, operands, operands[1:], strict=False)
        return self._fold(
            node, "logical_and", [self._make(node, _OPERATORS[type(o)], a, b) for o, a, b in pairs]
        )

    def _choice(self, node: ast.IfExp) -> Node:
        condition = self.parse(node.test)
        if not condition.is_uniform:
            raise self.code.error(
                node.test, "'if' chooses on attributes only; for elements, use where()"
            )
        outer = self.guarded
        tests = (test for test in ast.walk(node.test) if isinstance(test, ast.Compare))
        self.guarded = outer | {
            ast.unparse(t.left) for t in tests if isinstance(t.ops[0], ast.Is | ast.IsNot)
        }
        sides = self.parse(node.body), self.parse(node.orelse)
        self.guarded = outer
        return self._make(node, "where", condition, *sides)

    def _is_for_host(self, node: ast.expr) -> bool:
        """Whether it is about shapes or attributes, and so belongs to the language of rules."""
        match node:
            case ast.Name(id=name):
                return name not in self.names and any(attr.name == name for attr in self.op.attrs)
            case (
                ast.Attribute(value=ast.Name())
                | ast.Subscript()
                | ast.Call(func=ast.Name(id="len"))
            ):
                return True
            case ast.Compare(left=left, ops=operators, comparators=others):
                words = (
                    isinstance(o, ast.Constant) and isinstance(o.value, str)
                    for o in (left, *others)
                )
                return any(words) or any(type(operator) not in _OPERATORS for operator in operators)
        return False

    def _require_own_body(self, node: ast.expr) -> Scope:
        if self.scope is None:
            cause = f"{self.op.name} cannot be inlined: its body uses '{ast.unparse(node)}'"
            raise CatalogueError(self.graph.at, cause)
        return self.scope

    def _host(self, node: ast.expr) -> Node:
        found = Translator(self.code, self._require_own_body(node), RULE_FUNCTIONS).any(node)
        kinds = {
            values.BOOL: "bool",
            values.INT: "int",
            values.FLOAT: "float",
            values.SCALAR: "scalar",
        }
        kind = kinds.get(found.type.required())
        if kind is None:
            raise self.code.error(
                node, f"'{ast.unparse(node)}' is {found.type}, but a number is needed"
            )
        code, python = found.cxx, ast.unparse(node)
        if found.type.optional and python in self.guarded:  # Both sides' constants are computed.
            code, python = f"{code}.value_or(0)", f"({python} or 0)"
        elif found.type.optional:
            code = f"rule::required({code}, {cxx.string(python)})"
        elif kind in ("bool", "int"):
            code = f"rule::known({code})"
        return self._make(node, "host", value=Host(kind, code, python))

    def _type(self, node: ast.expr) -> TypeVariable:
        name = ast.unparse(node)
        for variable in self.op.types:
            if variable.name == name:
                self._require_own_body(node)
                return variable
        if name not in self.catalogue.dtypes:
            known = [*(variable.name for variable in self.op.types), *self.catalogue.dtypes]
            raise self.code.error(node, unknown("type variable or dtype", name, known))
        return TypeVariable(name, formula=self.catalogue.dtypes[name])

    def _finfo(self, node: ast.expr, dtype: ast.expr, field: str) -> Node:
        if field not in _FINFO:
            raise self.code.error(node, unknown("property", field, _FINFO))
        variable = self._type(dtype)
        code = f"finfo({type_variable_cxx(variable, self.op)}).{field}"
        return self._make(
            node, "host", value=Host("float", code, f"__finfo__({variable.name!r}, {field!r})")
        )

    def _call(self, node: ast.Call, name: str) -> Node:
        if name in _NOT_YET:
            raise unsupported(self.code.locate(node), f"'{name}' in a kernel")
        if name not in _ARITIES:
            return self._inline(node, name)
        if node.keywords or len(node.args) != _ARITIES[name]:
            hint = "; for two values, use maximum or minimum" if name in ("max", "min") else ""
            raise self.code.error(node, f"{name} takes {_ARITIES[name]} positional arguments{hint}")
        if name == "cast":
            return self._make(node, name, self.parse(node.args[0]), value=self._type(node.args[1]))
        args = [self.parse(arg) for arg in node.args]
        return (
            self._along_over(node, name, args)
            if name in _ALONG_OVER
            else self._make(node, name, *args)
        )

    def _along_over(self, node: ast.Call, name: str, args: list[Node]) -> Node:
        if self.op.over is None:
            raise self.code.error(node, f"{name}() needs the key 'over', to name its axes")
        if name == "count":
            return self._make(node, "host", value=COUNT)
        if name == "mean":
            total = self._make(node, "sum", *args)
            return self._make(node, "divide", total, self._along_over(node, "count", []))
        if name in ("any", "all"):
            truth = self._make(node, "cast", *args, value=_AS_BOOL)
            return self._make(node, "max" if name == "any" else "min", truth)
        return self._make(node, name, *args)

    def _inline(self, node: ast.Call, name: str) -> Node:
        callee = self.catalogue.ops.get(name)
        if callee is None:
            raise self.code.error(node, unknown("function", name, [*_ARITIES, *self.catalogue.ops]))
        if callee is self.op or callee in self.callers:
            raise self.code.error(node, f"{name} calls itself")
        if callee.body_kind != "kernel" or callee.over is not None or len(callee.outputs) != 1:
            raise self.code.error(node, f"{name} is not an element-wise op with one output")
        bound = Translator(self.code, Scope(self.op), {}).bind(
            node, callee.parameters, len(callee.inputs)
        )
        numbers = [attr for attr in callee.attrs if isinstance(attr.default, int | float)]
        names = {attr.name: self.graph.literal(attr.default) for attr in numbers}
        names |= {key: self.parse(value) for key, value in bound.items()}
        if self.scope is not None:
            self.graph.at = self.code.locate(node)
        callers = (*self.callers, self.op)
        return Parser(
            self.graph, callee, self.catalogue, callee.body, names, None, callers
        ).outputs()[0]
