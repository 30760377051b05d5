"""From a `kernel` body's syntax to its graph."""

import ast
import functools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from .. import cxx
from ..catalogue.source import Code, Value
from ..diagnostics import CatalogueError, Location, unknown
from ..limits import MAX_KERNEL_DEPTH, MAX_KERNEL_TERMS
from ..rules import values
from ..rules.functions import RULE_FUNCTIONS
from ..rules.translator import Translator
from .builtins import BUILTINS, finfo, linear_scan
from .functions import FUNCTIONS, LINEAR_SCANS, OPERATORS, PRIVATE
from .graph import Host, Node
from .inline import call_site
from .reader import Reader

_OPERATORS = OPERATORS | {
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
}
KERNEL_CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
_NEED_A_VALUE = ("len", "min", "max", "sum", "prod")  # Other functions of rules may take None.
_ARITIES = {name: function.arity for name, function in FUNCTIONS.items()} | {"where": 3}
KERNEL_FUNCTIONS = [*_ARITIES, *BUILTINS]


@functools.cache
def _formula(text: str) -> Code:
    return Code.parse(Value(text, Location("formula")))


class Parser(Reader):
    def outputs(self) -> list[Node]:
        for target, value in self.code.assignments():
            self.names[target.id] = self.assigned(value, target.id)
            self._not_lined_up.discard(target.id)
        for arg in self.op.outputs:
            if arg.name not in self.names:
                raise CatalogueError(
                    self.code.at, f"the body never assigns the output '{arg.name}'"
                )
        return [self.names[arg.name] for arg in self.op.outputs]

    def assigned(self, node: ast.expr, name: str) -> Node:
        value = self.parse(node)
        if self.site is None:
            self.graph.names.setdefault(value, name)
        if self.graph.depths[value] > MAX_KERNEL_DEPTH:
            raise self._exceeds(f"is nested more than {MAX_KERNEL_DEPTH} deep")
        return value

    def _exceeds(self, limit: str) -> CatalogueError:
        cause = f"with its variables and the ops that it inlines, the kernel {limit}"
        return CatalogueError(self.graph.at, f"{cause}; split it into ops, and compose them")

    def parse(self, node: ast.expr) -> Node:
        if self.scope is not None or self.site is not None:
            self.graph.terms += 1
            if self.graph.terms > MAX_KERNEL_TERMS:
                raise self._exceeds(f"has more than {MAX_KERNEL_TERMS} terms")
        return self._host(node) if self._is_for_host(node) else self._parse(node)

    def _parse(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(value=int() | float() as value) if (
                isinstance(value, float) or value < 2**64
            ):
                return self.graph.literal(value)
            case ast.Name(id=name):
                return self._bare_name(node, name)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="finfo"), args=[dtype]), attr=field):
                return finfo(self, node, dtype, field)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.parse(operand)
            case ast.UnaryOp(op=operator, operand=operand):
                return self.make(node, _OPERATORS[type(operator)], self.parse(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return self.make(node, _OPERATORS[type(sign)], self.parse(left), self.parse(right))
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

    def _fold(self, at: ast.expr, op: str, args: list[Node]) -> Node:
        return (
            args[0]
            if len(args) == 1
            else self.make(at, op, self._fold(at, op, args[:-1]), args[-1])
        )

    def formula(self, text: str, names: Mapping[str, Node]) -> Node:
        code = _formula(text)
        return Parser(self.graph, self.op, self.catalogue, code, names).parse(code.expression)

    def lined_up(self, node: ast.expr) -> Node:
        found = self._name(node, ast.unparse(node))
        if found.op != "input":
            raise self.code.error(node, "in a kernel, expand_dims takes an input and an axis")
        return found

    def _bare_name(self, node: ast.expr, name: str) -> Node:
        if name in self._not_lined_up:
            raise self.code.error(node, f"{name} is lined up by expand_dims, so each use must be")
        return self._name(node, name)

    def _name(self, node: ast.expr, name: str) -> Node:
        if name in self.names:
            found = self.names[name]
            is_optional = (
                found.op == "input" and found.value.is_optional and found.value.name == name
            )
            if is_optional and self.scope is not None and name not in self.guarded:
                raise self.code.error(node, f"{name} may be None; use it under 'if {name} is None'")
            return found
        if name in KERNEL_CONSTANTS:
            return self.graph.literal(KERNEL_CONSTANTS[name])
        known = [*self.names, *self._of_host, *KERNEL_CONSTANTS]
        raise self.code.error(node, unknown("name", name, known))

    def _compare(self, node: ast.Compare) -> Node:
        operands = [self.parse(operand) for operand in (node.left, *node.comparators)]
        pairs = zip(node.ops, operands, operands[1:], strict=False)
        return self._fold(
            node, "logical_and", [self.make(node, _OPERATORS[type(o)], a, b) for o, a, b in pairs]
        )

    def _choice(self, node: ast.IfExp) -> Node:
        condition = self.parse(node.test)
        with self.guarding(node.test):
            yes = self._side(node.body, condition, holds=True)
            no = self._side(node.orelse, condition, holds=False)
        return self.make(node, "where", condition, yes, no)

    def _side(self, node: ast.expr, condition: Node, *, holds: bool) -> Node:
        """Without subscripts, no expression can fail, so both sides may be computed."""
        del condition, holds
        return self.parse(node)

    def tested_for_none(self, test: ast.expr) -> set[str]:
        tests = (part for part in ast.walk(test) if isinstance(part, ast.Compare))
        return {ast.unparse(t.left) for t in tests if isinstance(t.ops[0], ast.Is | ast.IsNot)}

    @contextmanager
    def guarding(self, test: ast.expr) -> Iterator[None]:
        outer = self.guarded
        self.guarded = outer | self.tested_for_none(test)
        yield
        self.guarded = outer

    def _is_for_host(self, node: ast.expr) -> bool:
        """Whether it is about shapes or attributes, and so belongs to the language of rules."""
        match node:
            case ast.Name(id=name):
                return name not in self.names and name in self._of_host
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

    def _host(self, node: ast.expr) -> Node:
        if self.site and (decided := self.site.decide(node, self.op)):
            return decided
        self.refuse_inlined(node)
        assert self.scope is not None
        translator = Translator(self.code, self.scope, RULE_FUNCTIONS)
        found = translator.any(node)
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
        if (safe := self._without_absent(node, kind)) is not node:
            found = translator.any(safe)
        code, python = found.cxx, ast.unparse(safe)
        if found.type.optional and python in self.guarded:  # Both sides' constants are computed.
            code, python = f"{code}.value_or(0)", f"({python} or 0)"
        elif found.type.optional:
            code = f"rule::required({code}, {cxx.string(python)})"
        elif kind in ("bool", "int"):
            code = f"rule::known({code})"
        return self.make(node, "host", value=Host(kind, code, python))

    def _without_absent(self, node: ast.expr, kind: str) -> ast.expr:
        """Both sides of a choice are computed, so `xs[0]` must have a value if `xs` is None."""
        wholes = [p.value for p in ast.walk(node) if isinstance(p, ast.Subscript | ast.Attribute)]
        for call in (p for p in ast.walk(node) if isinstance(p, ast.Call)):
            wholes += call.args if ast.unparse(call.func) in _NEED_A_VALUE else ()
        names = set(map(ast.unparse, wholes)) & self.guarded - self.tested_for_none(node)
        if not names:
            return node
        zero = {"bool": False, "float": 0.0}.get(kind, 0)
        test = " or ".join(f"{name} is None" for name in sorted(names))
        safe = ast.parse(f"{zero} if {test} else ({ast.unparse(node)})", mode="eval").body
        for part in ast.walk(safe):
            ast.copy_location(part, node)
        return safe

    def _call(self, node: ast.Call, name: str) -> Node:
        is_visible = name not in PRIVATE or self.sees_private
        if name in _ARITIES and is_visible:
            return self.make(node, name, *map(self.parse, self.arguments(node, _ARITIES[name])))
        if name in BUILTINS:
            return BUILTINS[name](self, node)
        if name in LINEAR_SCANS and is_visible:
            return linear_scan(self, node)
        callee = self.catalogue.ops.get(name)
        if callee is None:
            known = [*KERNEL_FUNCTIONS, *self.catalogue.ops]
            raise self.code.error(node, unknown("function", name, known))
        site, names = call_site(self, node, callee)
        if self.scope is not None:
            self.graph.at = self.code.locate(node)
        home = self.catalogue.home_of(callee)
        return Parser(self.graph, callee, home, callee.body, names, site=site).outputs()[0]
