"""Makes one op of a group of terms: a composition of those calls, and a kernel that does them."""

import ast
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..catalogue.model import Attr, Catalogue, Op, TensorArg, TypeCall, TypeExpression, TypeVariable
from ..catalogue.source import Code
from ..kernel.graph import AS_INDEX, COUNT, Graph, Level, Node
from ..kernel.lineups import new_axes
from ..kernel.parser import Parser
from ..kernel.program import Program
from ..limits import MAX_TYPE_VARIABLES
from ..rules.compositions import Rewritten
from ..rules.scope import Scope
from .reading import Reading
from .static_types import Unfusable, substituted
from .terms import ALL_AXES, Frame, Role, Term, all_hold, call, name, renamed
from .writing import Aliases, located, spelled

Place = tuple[Term, bool]  # A term, and whether it lacks the axes of the rows.


@dataclass(frozen=True)
class Fused:
    op: Op
    body: Rewritten
    program: Program
    leaves: Mapping[str, Term]  # What the composition passes for each input,
    attrs: Mapping[str, ast.expr]  # and for each attribute.


def places_of(roots: Sequence[Term]) -> tuple[dict[Place, None], dict[Place, None]]:
    """The terms that a group computes, each after its arguments, and those that it reads."""
    members: dict[Place, None] = {}
    leaves: dict[Place, None] = {}

    def visit(place: Place) -> None:
        if place not in members:
            for key, arg in _arguments(place).items():
                visit(arg) if key in place[0].absorbed else leaves.setdefault(arg)
            members[place] = None

    for root in sorted(roots, key=lambda root: root.frame == Frame.FREE):
        if root.frame != Frame.FREE or (root, True) not in members:
            visit((root, root.frame == Frame.SQUEEZED))
    return members, leaves


def _arguments(place: Place) -> dict[str, Place]:
    term, is_squeezed = place
    lined_up: set[str] = set()
    if term.role == Role.GATHER:
        lined_up = set(list(term.tensors)[1:])
    elif term.role == Role.KERNEL and term.op and term.op.over is not None:
        lined_up = {arg.name for arg in new_axes(term.op)}
    elif is_squeezed and term.role != Role.SQUEEZE:
        lined_up = set(term.tensors)
    return {key: (arg, key in lined_up) for key, arg in term.tensors.items()}


class Splicer:
    def __init__(self, reading: Reading, roots: Sequence[Term], number: int) -> None:
        self.reading = reading
        self.catalogue = reading.catalogue
        self.guard = roots[0].guard
        self.members, leaves = places_of(roots)
        self.roots = [next(p for p in ((r, False), (r, True)) if p in self.members) for r in roots]
        self._attrs: dict[str, tuple[Attr, ast.expr]] = {}
        self._types: dict[TypeVariable, TypeVariable] = {}
        self._attr_names: dict[tuple[Term, str], str] = {}
        self.inputs = {place: self._input(place, index) for index, place in enumerate(leaves)}
        self.over = self._over()
        for term, _ in self.members:
            self._declare(term)
        self.aliases = Aliases()
        self.op = self._signature(f"{reading.op.name}__{number}")
        self.graph, self.scope = Graph(reading.op.body.at), Scope(self.op)
        self._checks: list[tuple[Node, Node]] = []

    def fused(self) -> Fused:
        inputs = {
            place: self.graph.input(arg, Level.REDUCED if place[1] else Level.FULL)
            for place, arg in self.inputs.items()
        }
        nodes: dict[Place, Node] = {}
        for place in self.members:
            absorbed = place[0].absorbed
            args = {
                k: (nodes if k in absorbed else inputs)[p] for k, p in _arguments(place).items()
            }
            nodes[place] = self._node(place, args)
            if place[0].label and not place[0].label.startswith("_"):
                self.graph.names.setdefault(nodes[place], place[0].label)
        results = dict(zip(self.op.outputs, (nodes[place] for place in self.roots), strict=True))
        reduced = {arg for place, arg in self.inputs.items() if place[1]}
        pairs = zip(self.op.outputs, self.roots, strict=True)
        reduced |= {
            arg for arg, (term, is_squeezed) in pairs if is_squeezed or term.frame == Frame.KEPT
        }
        arguments = {arg: arg for arg in self.op.inputs}
        program = Program(
            self.op,
            self.op,
            self.graph,
            self.scope,
            results,
            arguments,
            frozenset(reduced),
            checks=tuple(self._checks),
        )
        types = {variable.name: variable for variable in self.op.types}
        return Fused(
            self.op,
            Rewritten(self.op.body, self.aliases.ops, types),
            program,
            {arg.name: term for (term, _), arg in self.inputs.items()},
            {key: value for key, (_, value) in self._attrs.items()},
        )

    # ---- The signature.

    def _attr(self, kind: Attr, value: ast.expr) -> Attr:
        attr = Attr(f"attr__{len(self._attrs)}", kind.type, kind.optional, kind.words)
        self._attrs[attr.name] = attr, value
        return attr

    def _type(self, outer: TypeVariable) -> TypeVariable:
        """Its own variable for one of the composition's. A dtype attribute carries each base."""
        if outer not in self._types:
            if outer.fixed is not None:
                found = TypeVariable("", formula=outer.fixed)
            elif outer.formula is not None and outer.attr is None:
                parts = {variable: self._type(variable) for variable in _variables(outer.formula)}
                found = TypeVariable("", formula=substituted(outer.formula, parts))
            else:
                same_as = tuple(map(self._type, outer.same_as))
                carrier = self._attr(Attr("", "dtype"), name(self.reading.type_name(outer)))
                found = TypeVariable("", outer.allowed, same_as, attr=carrier)
            self._types[outer] = replace(found, name=f"type__{len(self._types)}")
        return self._types[outer]

    def _input(self, place: Place, index: int) -> TensorArg:
        term = place[0]
        assert term.type is not None
        label = term.name if term.role == Role.INPUT else (term.label or "input").strip("_")
        is_optional = term.is_optional or len(term.guard) > len(self.guard)
        return TensorArg(f"{label}__{index}", self._type(term.type), is_optional=is_optional)

    def _over(self) -> Attr | int | str | None:
        along = [term for term, _ in self.members if term.axes is not None]
        if not along or along[0].axes_text == ALL_AXES:
            return "all" if along else None
        axes = along[0].axes
        assert axes is not None
        if ast.unparse(axes).removeprefix("-").isdigit():
            return int(ast.unparse(axes))
        callers = [
            t.op.over for t in along if t.role == Role.KERNEL and t.op and t.op.over is not None
        ]
        attrs = [over for over in callers if isinstance(over, Attr)]
        is_one = any(a.type == "int" for a in attrs) or any(t.role == Role.GATHER for t in along)
        is_optional = all(a.optional for a in attrs) and not any(
            t.role in (Role.GATHER, Role.SQUEEZE) for t in along
        )
        return self._attr(Attr("", "int" if is_one else "axes", is_optional), axes)

    def _declare(self, term: Term) -> None:
        """The attributes and types that a term needs."""
        assert term.type is not None
        for variable in (term.type, *(term.types.values() if term.role == Role.KERNEL else ())):
            self._type(variable)
        wanted = {key: Attr(key, kind) for key, kind in term.numbers.items()}
        if term.role == Role.CHOICE:
            wanted["test"] = Attr("test", "bool")
        elif term.role == Role.KERNEL and term.op:
            wanted |= {
                a.name: a for a in term.op.attrs if a is not term.op.over and a.type != "dtype"
            }
        elif term.role == Role.GATHER and len(term.guard) > len(self.guard):
            wanted["guard"] = Attr("guard", "bool")
        for key, kind in wanted.items():
            if (term, key) not in self._attr_names:
                value = term.values.get(key) or all_hold(term.guard[len(self.guard) :])
                self._attr_names[term, key] = self._attr(kind, value).name

    def _signature(self, own_name: str) -> Op:
        outer = self.reading.op
        outputs = tuple(
            TensorArg(f"result__{k}", self._type(term.type))
            for k, (term, _) in enumerate(self.roots)
            if term.type
        )
        body = self._body(outputs)
        if len(self._types) > MAX_TYPE_VARIABLES:
            raise Unfusable
        varied = (
            arg
            for (term, _), arg in self.inputs.items()
            if term.type and self.reading.types.may_be_float(term.type)
        )
        return replace(
            outer,
            name=own_name,
            doc="",
            inputs=tuple(self.inputs.values()),
            attrs=tuple(attr for attr, _ in self._attrs.values()),
            outputs=outputs,
            types=tuple(self._types.values()),
            positional=(),
            require=(),
            shapes={},
            over=self.over,
            body=body,
            updates={},
            gradients=dict.fromkeys(varied if outer.gradients else ()),
            declares_gradient=True,
        )

    # ---- The calls, for shapes and errors, and for tensors that do not line up.

    def _over_value(self) -> ast.expr:
        text = (
            self.over.name
            if isinstance(self.over, Attr)
            else ALL_AXES
            if self.over == "all"
            else str(self.over)
        )
        return ast.parse(text, mode="eval").body

    def _values(self, term: Term) -> dict[str, ast.expr]:
        found: dict[str, ast.expr] = {}
        for key, value in term.values.items():
            dtype = self.reading.static_type(value)
            if (term, key) in self._attr_names:
                found[key] = name(self._attr_names[term, key])
            elif dtype and (term.role == Role.CAST or term.role == Role.KERNEL):
                found[key] = name(self._type(dtype).name)
            else:  # Its axes, or None for a dtype.
                is_none = ast.unparse(value) == "None"
                found[key] = copy.deepcopy(value) if is_none else self._over_value()
        return found

    def _body(self, outputs: Sequence[TensorArg]) -> Code:
        statements: list[tuple[str, ast.expr]] = []
        known: dict[Place, str] = {}

        def value(place: Place, *, is_absorbed: bool = True) -> ast.expr:
            if not is_absorbed:
                return name(self.inputs[place].name)
            if place in known:
                return name(known[place])
            term = place[0]
            tensors = {
                k: value(p, is_absorbed=k in term.absorbed) for k, p in _arguments(place).items()
            }
            found = self._claimed(place, tensors)
            if len(term.guard) > len(self.guard):
                return found
            known[place] = f"value__{len(known)}"
            statements.append((known[place], found))
            return name(known[place])

        results = [(arg.name, value(place)) for arg, place in zip(outputs, self.roots, strict=True)]
        return located([*statements, *results], self.reading.op.body)

    def _claimed(self, place: Place, tensors: dict[str, ast.expr]) -> ast.expr:
        """The term's call, with what the kernel assumes of its tensors."""
        term = place[0]
        has_rows = term.role == Role.GATHER or (
            term.role == Role.KERNEL and term.op and term.op.over is not None
        )
        if has_rows:
            assert term.op is not None
            first = next(iter(tensors)) if term.role == Role.GATHER else term.op.inputs[0].name
            tensors[first] = call("whole__rows", tensors[first])
            for key in (key for key, (_, is_squeezed) in _arguments(place).items() if is_squeezed):
                if term.tensors[key].is_optional:
                    raise Unfusable
                tensors[key] = call("squeezed__rows", tensors[key])
        found = spelled(term, tensors, self._values(term), self.aliases)
        claims = {Frame.FULL: "whole", Frame.KEPT: "kept", Frame.SQUEEZED: "squeezed"}
        return (
            call(f"{claims[term.frame]}__rows", found)
            if has_rows or term.role == Role.SQUEEZE
            else found
        )

    # ---- The kernel.

    def _parser(self, code: Code, names: Mapping[str, Node], home: Catalogue) -> Parser:
        parser = Parser(self.graph, self.op, home, code, names, self.scope)
        parser.guarded = set(names)
        return parser

    def _host(self, value: ast.expr) -> Node:
        code = located([("value", value)], self.op.body)
        return self._parser(code, {}, self.catalogue).parse(code.assignments()[0][1])

    def _cast(self, node: Node, own: TypeVariable | None, wanted: TypeVariable) -> Node:
        return node if own is wanted else self.graph.make("cast", node, value=self._type(wanted))

    def _node(self, place: Place, args: dict[str, Node]) -> Node:
        term = place[0]
        assert term.type is not None
        if term.role == Role.CAST:
            return self._cast(args["x"], None, term.type)
        if term.role == Role.CHOICE:
            return self.graph.make(
                "where", self._host(self._values(term)["test"]), args["yes"], args["no"]
            )
        if term.role == Role.SQUEEZE:
            return next(iter(args.values()))
        if term.role == Role.GATHER:
            return self._picked(term, *args.values())
        return self._cast(self._kernel(place, args), None, term.type)

    def _picked(self, term: Term, table: Node, index: Node) -> Node:
        """A negative index counts from the end, and one outside the row is an error."""
        make, outer = self.graph.make, list(term.tensors.values())[1].type
        assert outer is not None
        widest = self.reading.types.of(TypeCall("sum_type", (outer,)))
        wide = (
            index
            if widest is outer
            else make(
                "cast",
                index,
                value=TypeVariable("index", formula=TypeCall("sum_type", (self._type(outer),))),
            )
        )
        guard = self._attr_names.get((term, "guard"))
        self._checks.append((wide, self._host(name(guard)) if guard else self.graph.literal(True)))
        signed = make("cast", wide, value=AS_INDEX)
        from_end = make("add", signed, make("host", value=COUNT))
        place = make("where", make("less", signed, self.graph.literal(0)), from_end, signed)
        return self.graph.place(
            "at", table, place, value=self._host(self._over_value()), level=Level.REDUCED
        )

    def _kernel(self, place: Place, args: dict[str, Node]) -> Node:
        term = place[0]
        callee = term.op
        assert callee is not None
        values = self._values(term)
        names: dict[str, Node] = {}
        for arg in callee.inputs:
            if arg.name in args:
                node = self._cast(args[arg.name], term.tensors[arg.name].type, term.types[arg.type])
                names[f"{arg.name}__"] = (
                    node if arg in callee.gradients else self._constant(node, term.types[arg.type])
                )
            elif arg.name in term.numbers:
                names[f"{arg.name}__"] = self._host(values[arg.name])
        optional = {
            k: self.inputs[p].name for k, p in _arguments(place).items() if p[0].is_optional
        }
        code = _Localiser(
            callee, values, set(args) | set(term.numbers), set(term.numbers), optional
        ).code(self.op.body)
        parser = self._parser(code, names, self.catalogue.home_of(callee))
        parser.types = {variable.name: self._type(own) for variable, own in term.types.items()}
        parser.sees_private = callee.namespace == self.catalogue.built_in.namespace
        for target, value in code.assignments():
            parser.names[target.id] = parser.parse(value)
            self.graph.names.setdefault(parser.names[target.id], target.id.removesuffix("__"))
        result = parser.names[f"{callee.outputs[0].name}__"]
        if self.graph.names.get(result) == callee.outputs[0].name:
            del self.graph.names[result]
        return result

    def _constant(self, node: Node, variable: TypeVariable) -> Node:
        """The callee passes no gradient to it."""
        return (
            self.graph.make("stop_gradient", node)
            if self.reading.types.may_be_float(variable)
            else node
        )


class _Localiser(ast.NodeTransformer):
    """Rewrites a callee's kernel for its place in the fused op. Its names gain two underscores."""

    def __init__(
        self,
        callee: Op,
        attrs: Mapping[str, ast.expr],
        given: set[str],
        numbers: set[str],
        optional: Mapping[str, str],
    ) -> None:
        """`optional` names the fused op's input for each tensor that may turn out to be None."""
        self.callee = callee
        self.attrs = {attr.name: attrs[attr.name] for attr in callee.attrs if attr.name in attrs}
        self.given = given
        self.numbers = numbers
        self.optional = optional
        self.own = {arg.name for arg in callee.inputs}

    def code(self, like: Code) -> Code:
        statements = []
        for target, value in self.callee.body.assignments():
            statements.append(
                (f"{target.id}__", renamed(self.visit(copy.deepcopy(value)), self._renamed))
            )
            self.own.add(target.id)
        return located(statements, like)

    def _renamed(self, old: str) -> ast.expr | None:
        return name(f"{old}__") if old in self.own else self.attrs.get(old)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        tested = ast.unparse(node.left)
        if not isinstance(node.ops[0], ast.Is | ast.IsNot) or not any(
            a.name == tested for a in self.callee.inputs
        ):
            self.generic_visit(node)
            return node
        if tested in self.optional:
            return ast.Compare(name(self.optional[tested]), node.ops, node.comparators)
        return ast.Constant((tested in self.given) == isinstance(node.ops[0], ast.IsNot))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        test = self.visit(node.test)
        if isinstance(test, ast.Constant):
            return self.visit(node.body if test.value else node.orelse)  # type: ignore[no-any-return]
        return ast.IfExp(test, self.visit(node.body), self.visit(node.orelse))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """The fused op lines its inputs up itself. A real function does not round a bare number."""
        function, first = ast.unparse(node.func), node.args[0] if node.args else None
        if first is not None and function == "expand_dims":
            return first
        if first is not None and function == "cast" and ast.unparse(first) in self.numbers:
            variable = next(
                (v for v in self.callee.types if v.name == ast.unparse(node.args[1])), None
            )
            if variable is not None and variable.float_of is not None:
                return first
        self.generic_visit(node)
        return node


def _variables(expression: TypeExpression) -> list[TypeVariable]:
    if isinstance(expression, TypeCall):
        return [found for arg in expression.args for found in _variables(arg)]
    return [expression] if isinstance(expression, TypeVariable) else []
