"""Types a rule expression and writes it in C++."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from .. import cxx
from ..catalogue.source import Code
from ..diagnostics import CatalogueError, unknown
from ..limits import MAX_RULE_CHARACTERS
from .scope import Scope
from .values import (
    BOOL,
    DTYPE,
    FLOAT,
    INT,
    INTS,
    NONE,
    PAIR,
    PAIRS,
    SCALAR,
    SHAPED,
    TENSOR,
    WORD,
    Expression,
    Type,
    list_of,
    loaded,
)

Function = Callable[["Translator", ast.Call], Expression]

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Eq: "==",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_INTEGER_FUNCTIONS: dict[type[ast.AST], str] = {ast.FloorDiv: "floor_divide", ast.Mod: "remainder"}
_NUMBERS = (INT, FLOAT, SCALAR)


def lazy(value: Expression) -> str:
    return f"[&] {{ return {value.cxx}; }}"


class Translator:
    def __init__(self, code: Code, scope: Scope, functions: Mapping[str, Function]) -> None:
        self.code = code
        self.scope = scope
        self.functions = functions
        self._done: dict[ast.expr, Expression] = {}

    def error(self, node: ast.expr, cause: str) -> CatalogueError:
        return self.code.error(node, cause)

    def any(self, node: ast.expr) -> Expression:
        """May be an optional value."""
        if node not in self._done:  # Parents ask more than once, which would double at each level.
            self._done[node] = self._translate(node)
        return self._done[node]

    def _translate(self, node: ast.expr) -> Expression:
        handler = getattr(self, f"on_{type(node).__name__.lower()}", None)
        if handler is None:
            raise self.error(node, f"'{ast.unparse(node)}' is not allowed here")
        result: Expression = handler(node)
        if len(result.cxx) > MAX_RULE_CHARACTERS:
            raise self.error(node, f"this takes more than {MAX_RULE_CHARACTERS} characters of C++")
        return result

    def value(self, node: ast.expr) -> Expression:
        """None in an optional attribute is an error at run time."""
        found = self.any(node)
        if not found.type.optional:
            return found
        code = f"rule::required({found.cxx}, {cxx.string(ast.unparse(node))})"
        return loaded(code, found.type.required())

    def typed(self, node: ast.expr, wanted: Type) -> Expression:
        if wanted.optional:
            found = self.any(node)
            if found.type not in (NONE, wanted):
                found = self.typed(node, wanted.required())
            return Expression(f"std::optional<{wanted.cxx}>({found.cxx})", wanted)
        return self.convert(node, self.value(node), wanted)

    def convert(self, node: ast.expr, found: Expression, wanted: Type) -> Expression:
        conversions = {
            (INT, FLOAT): "static_cast<double>(rule::known({}))",
            (INT, SCALAR): "Scalar(rule::known({}))",
            (BOOL, SCALAR): "Scalar(rule::known({}))",
            (FLOAT, SCALAR): "Scalar({})",
            (SCALAR, FLOAT): "{}.as<double>()",
            (PAIR, INTS): "rule::items({})",
            (list_of(INTS), PAIRS): "rule::pairs({})",
        }
        if found.type == wanted:
            return found
        if (found.type, wanted) not in conversions:
            raise self.error(node, f"'{ast.unparse(node)}' is {found.type}, but {wanted} is needed")
        return Expression(conversions[found.type, wanted].format(found.cxx), wanted)

    def sequence(self, node: ast.expr) -> tuple[Expression, Type]:
        found = self.value(node)
        if found.type.item is None:
            return self.convert(node, found, INTS), INT
        return found, found.type.item

    def shape(self, node: ast.expr) -> Expression:
        """A tensor stands for its shape, and an absent one for that of rank 0."""
        if isinstance(node, ast.Name) and (maybe := self.any(node)).type == TENSOR.or_none():
            return Expression(f"Shape({maybe.cxx}.value_or(kNoTensor).shape())", INTS)
        found = self.value(node)
        if found.type in SHAPED:
            return Expression(f"{found.cxx}.shape()", INTS)
        return self.convert(node, found, INTS)

    def bind(
        self, call: ast.Call, names: Sequence[str], required: Sequence[str]
    ) -> dict[str, ast.expr]:
        """Matches a call's arguments to parameters."""
        function = ast.unparse(call.func)
        if len(call.args) > len(names):
            raise self.error(call, f"{function} takes {len(names)} arguments, not {len(call.args)}")
        bound = dict(zip(names, call.args, strict=False))
        for keyword in call.keywords:
            if keyword.arg is None or keyword.arg not in names:
                raise self.error(keyword.value, unknown("argument", keyword.arg or "**", names))
            if keyword.arg in bound:
                raise self.error(keyword.value, f"{function} is given '{keyword.arg}' twice")
            bound[keyword.arg] = keyword.value
        for name in required:
            if name not in bound:
                raise self.error(call, f"{function} needs the argument '{name}'")
        return bound

    def assign(self, outputs: Mapping[str, Type]) -> tuple[list[str], list[Expression]]:
        """The statements of a body, and what it leaves in each of the outputs."""
        lines = []
        for target, node in self.assignments():
            kind = outputs.get(target.id)
            may_be_none = isinstance(node, ast.IfExp) and self.any(node).type.optional
            value = (
                self.typed(node, kind)
                if kind
                else self.any(node)
                if may_be_none
                else self.item(node)
            )
            lines.append(self.scope.define(target.id, value))
        for name in outputs:
            if name not in self.scope.locals:
                raise CatalogueError(self.code.at, f"the body never assigns the output '{name}'")
        return lines, [self.scope.locals[name] for name in outputs]

    def assignments(self) -> list[tuple[ast.Name, ast.expr]]:
        return self.code.assignments()

    def on_constant(self, node: ast.Constant) -> Expression:
        match node.value:
            case None:
                return Expression("std::nullopt", NONE)
            case bool() as value:
                return Expression(f"Truth({cxx.number(value)})", BOOL)
            case int() as value if value < 2**63:
                return Expression(f"Int({value})", INT)
            case float() as value:
                return Expression(cxx.number(value), FLOAT)
            case str() as value:
                return Expression(f"std::string_view({cxx.string(value)})", WORD)
        raise self.error(node, f"the constant {node.value!r} is not allowed")

    def on_name(self, node: ast.Name) -> Expression:
        found = self.scope.find(node.id)
        if found is None and node.id in ("inf", "nan"):
            return Expression(cxx.number(float(node.id)), FLOAT)
        if found is None:
            raise self.error(node, unknown("name", node.id, self.scope.names()))
        return found

    def on_attribute(self, node: ast.Attribute) -> Expression:
        owner = self.value(node.value)
        if owner.type not in SHAPED:
            raise self.error(node, f"'{ast.unparse(node.value)}' is {owner.type}, not a tensor")
        properties = {
            "shape": Expression(f"{owner.cxx}.shape()", INTS),
            "ndim": Expression(f"rule::len({owner.cxx}.shape())", INT),
            "size": Expression(f"Int(element_count({owner.cxx}.shape()))", INT),
        }
        if owner.type == TENSOR:
            properties["dtype"] = Expression(f"{owner.cxx}.dtype()", DTYPE)
        if node.attr not in properties:
            raise self.error(node, unknown("property", node.attr, properties))
        return properties[node.attr]

    def on_subscript(self, node: ast.Subscript) -> Expression:
        items, item = self.sequence(node.value)
        if not isinstance(node.slice, ast.Slice):
            return loaded(f"rule::at({items.cxx}, {self.typed(node.slice, INT).cxx})", item)
        ends = [node.slice.lower, node.slice.upper]
        parts = [self.typed(end, INT.or_none()).cxx if end else "std::nullopt" for end in ends]
        parts.append(self.typed(node.slice.step, INT).cxx if node.slice.step else "1")
        return Expression(
            f"rule::slice<{items.type.cxx}>({items.cxx}, {', '.join(parts)})", items.type
        )

    def on_list(self, node: ast.List | ast.Tuple) -> Expression:
        parts = [
            self.sequence(item.value)[0] if isinstance(item, ast.Starred) else self._single(item)
            for item in node.elts
        ]
        kind = parts[0].type if parts else INTS
        for item, part in zip(node.elts, parts, strict=True):
            if part.type != kind:
                raise self.error(item, f"this does not belong in {kind}")
        return Expression(f"rule::concatenate<{kind.cxx}>({', '.join(p.cxx for p in parts)})", kind)

    on_tuple = on_list

    def _single(self, node: ast.expr) -> Expression:
        item = self.item(node)
        kind = list_of(item.type)
        return Expression(f"rule::single<{kind.cxx}>({item.stored})", kind)

    def item(self, node: ast.expr) -> Expression:
        found = self.value(node)
        if found.type == NONE:
            raise self.error(node, "a list cannot hold None")
        return found

    def on_unaryop(self, node: ast.UnaryOp) -> Expression:
        if isinstance(node.op, ast.Not):
            return Expression(f"rule::negate({self.typed(node.operand, BOOL).cxx})", BOOL)
        if isinstance(node.op, ast.Invert):
            raise self.error(node, "'~' is not allowed here")
        operand = self.value(node.operand)
        if operand.type != INT:
            operand = self.convert(node.operand, operand, FLOAT)
        return (
            Expression(f"(-{operand.cxx})", operand.type)
            if isinstance(node.op, ast.USub)
            else operand
        )

    def on_binop(self, node: ast.BinOp) -> Expression:
        left, right, operator = self.value(node.left), self.value(node.right), type(node.op)
        if left.type.item and left.type == right.type and operator is ast.Add:
            return Expression(
                f"rule::concatenate<{left.type.cxx}>({left.cxx}, {right.cxx})", left.type
            )
        if {left.type, right.type} == {INTS, INT} and operator is ast.Mult:
            items, times = (left, right) if left.type == INTS else (right, left)
            return Expression(f"rule::repeat({items.cxx}, {times.cxx})", INTS)
        integers = left.type == right.type == INT
        if integers and operator in _INTEGER_FUNCTIONS:
            return Expression(f"rule::{_INTEGER_FUNCTIONS[operator]}({left.cxx}, {right.cxx})", INT)
        if operator not in _SIGNS or left.type not in _NUMBERS or right.type not in _NUMBERS:
            raise self.error(node, f"this operator cannot join {left.type} and {right.type}")
        kind = INT if integers and operator is not ast.Div else FLOAT
        left, right = self.convert(node.left, left, kind), self.convert(node.right, right, kind)
        return Expression(f"({left.cxx} {_SIGNS[operator]} {right.cxx})", kind)

    def on_boolop(self, node: ast.BoolOp) -> Expression:
        conditions = [self.typed(value, BOOL) for value in node.values]
        return _chain("both" if isinstance(node.op, ast.And) else "either", conditions)

    def on_compare(self, node: ast.Compare) -> Expression:
        pairs = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        return _chain("both", [Expression(self._compare(*pair), BOOL) for pair in pairs])

    def _compare(self, a: ast.expr, operator: ast.cmpop, b: ast.expr) -> str:
        opposites = {ast.NotEq: ast.Eq(), ast.IsNot: ast.Is(), ast.NotIn: ast.In()}
        for negated, plain in opposites.items():
            if isinstance(operator, negated):
                return f"rule::negate({self._compare(a, plain, b)})"
        if isinstance(operator, ast.Is):
            self.typed(b, NONE)
            if not (found := self.any(a)).type.optional:
                raise self.error(a, f"'{ast.unparse(a)}' is never None")
            return f"Truth(!{found.cxx}.has_value())"
        if isinstance(operator, ast.In) and isinstance(b, ast.List | ast.Tuple) and b.elts:
            return _chain(
                "either", [Expression(self._compare(a, ast.Eq(), e), BOOL) for e in b.elts]
            ).cxx
        if isinstance(operator, ast.In):
            return f"rule::contains({self.typed(b, INTS).cxx}, {self.typed(a, INT).cxx})"
        return self._relate(a, _SIGNS[type(operator)], b)

    def _relate(self, a: ast.expr, sign: str, b: ast.expr) -> str:
        left, right = self.value(a), self.value(b)
        if WORD in (left.type, right.type):
            left, right = _as_word(left), _as_word(right)
        if left.type == right.type == INT:
            function = {"==": "equal", "<": "less", ">": "less"}.get(sign, "less_equal")
            first, second = (right, left) if ">" in sign else (left, right)
            return f"rule::{function}({first.cxx}, {second.cxx})"
        if left.type in _NUMBERS:
            left, right = self.convert(a, left, FLOAT), self.convert(b, right, FLOAT)
            return f"Truth({left.cxx} {sign} {right.cxx})"
        if sign == "==" and left.type in (INTS, PAIR):
            left, right = self.convert(a, left, INTS), self.convert(b, right, INTS)
            return f"rule::equal({left.cxx}, {right.cxx})"
        if sign != "==" or left.type not in (WORD, DTYPE):
            raise self.error(a, f"'{sign}' cannot compare {left.type}")
        for node, other in ((a, right), (b, left)):
            if isinstance(node, ast.Constant) and other.words and node.value not in other.words:
                raise self.error(node, unknown("word", str(node.value), other.words))
        return f"Truth({left.cxx} == {self.convert(b, right, left.type).cxx})"

    def on_ifexp(self, node: ast.IfExp) -> Expression:
        if self.any(node.orelse).type == NONE and self.any(node.body).type.required() == TENSOR:
            test, tensor = self.typed(node.test, BOOL), self.value(node.body)
            sides = f"{lazy(tensor)}, [] {{ return std::nullopt; }}"
            return Expression(
                f"rule::choose<std::optional<Tensor>>({test.cxx}, {sides})", TENSOR.or_none()
            )
        condition, yes, no = (
            self.typed(node.test, BOOL),
            self.item(node.body),
            self.item(node.orelse),
        )
        kind = FLOAT if yes.type != no.type and yes.type in _NUMBERS else yes.type
        yes, no = self.convert(node.body, yes, kind), self.convert(node.orelse, no, kind)
        if kind.item == TENSOR:  # An input's list is a span, and any other a vector.
            yes, no = (
                Expression(f"rule::concatenate<{kind.cxx}>({e.cxx})", kind) for e in (yes, no)
            )
        return Expression(
            f"rule::choose<{kind.cxx}>({condition.cxx}, {lazy(yes)}, {lazy(no)})", kind
        )

    def on_call(self, node: ast.Call) -> Expression:
        name = ast.unparse(node.func)
        if name not in self.functions:
            raise self.error(node, unknown("function", name, self.functions))
        return self.functions[name](self, node)

    def on_listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> Expression:
        result = self.scope.fresh("list")
        with self.loops(node.generators) as lines:
            item = self.item(node.elt)
            lines.append(f"{result}.push_back({item.stored});")
        kind = list_of(item.type)
        return Expression(
            "\n".join(["[&] {", f"{kind.cxx} {result};", *lines, f"return {result};", "}()"]), kind
        )

    on_generatorexp = on_listcomp

    @contextmanager
    def loops(self, generators: Sequence[ast.comprehension]) -> Iterator[list[str]]:
        """A comprehension's loops. What the caller appends is their body."""
        self.scope.locals = self.scope.locals.new_child()
        lines: list[str] = []
        for generator in generators:
            index = self.scope.fresh("i")
            lists: dict[str, str] = {}
            items = self._iterate(generator.iter, index, lists)
            lines += [f"const auto {name} = {code};" for name, code in lists.items()]
            more = " && ".join(f"{index} < {name}.size()" for name in lists)
            lines.append(f"for (size_t {index} = 0; {more}; ++{index}) {{")
            lines += self._unpack(generator.target, items)
            lines += [
                f"if (!rule::known({self.typed(test, BOOL).cxx})) continue;"
                for test in generator.ifs
            ]
        yield lines
        lines += ["}"] * len(generators)
        self.scope.locals = self.scope.locals.parents

    def _iterate(self, node: ast.expr, index: str, lists: dict[str, str]) -> "Items":
        match node:
            case ast.Call(func=ast.Name(id="zip"), args=[_, *_] as args, keywords=[]):
                return [self._iterate(arg, index, lists) for arg in args]
            case ast.Call(func=ast.Name(id="enumerate"), args=[arg], keywords=[]):
                position = Expression(f"Int(static_cast<int64_t>({index}))", INT)
                return [position, self._iterate(arg, index, lists)]
        items, item = self.sequence(node)
        name = self.scope.fresh("items")
        lists[name] = items.cxx
        return loaded(f"{name}[{index}]", item)

    def _unpack(self, target: ast.expr, items: "Items") -> list[str]:
        if isinstance(target, ast.Name) and isinstance(items, Expression):
            return [self.scope.define(target.id, items)]
        if isinstance(items, Expression) and items.type == PAIR:
            items = [loaded(f"{items.cxx}.{part}", INT) for part in ("first", "second")]
        parts = items if isinstance(items, list) else [items]
        if not isinstance(target, ast.Tuple | ast.List) or len(target.elts) != len(parts):
            raise self.error(target, f"each step of this loop gives {len(parts)} values")
        pairs = zip(target.elts, parts, strict=True)
        return [line for name, part in pairs for line in self._unpack(name, part)]


Items = Expression | list["Items"]  # What one step of a loop gives.


def _as_word(value: Expression) -> Expression:
    return Expression(f"rule::word_of({value.raw})", WORD, value.words) if value.raw else value


def _chain(function: str, conditions: Sequence[Expression]) -> Expression:
    result = conditions[0]
    for condition in conditions[1:]:
        result = Expression(f"rule::{function}({result.cxx}, {lazy(condition)})", BOOL)
    return result
