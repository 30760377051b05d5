"""Reads a composition into terms, and decides which of its calls can take in which others."""

import ast
from collections.abc import Mapping, Sequence

from ..catalogue.dtypes import BOOL, INT64
from ..catalogue.model import Catalogue, Op, TypeVariable
from ..kernel.lineups import new_axes
from ..rules import values
from ..rules.compositions import Composition, is_inlined
from ..rules.moves import only_reshapes
from . import callees
from .static_types import StaticTypes, Unfusable
from .terms import ALL_AXES, Frame, Guard, Role, Term, default_of, name, names_in, renamed

_MOST_TERMS = 256
_LONGEST_EXPRESSION = 2000  # In nodes. Variables are replaced by their expressions, which may grow.
_NEVER_FAIL = {"min", "max", "len", "range", "abs"}

Names = dict[str, ast.expr]  # What each name of a body stands for.


class Reading:
    def __init__(self, op: Op, catalogue: Catalogue) -> None:
        self.op = op
        self.catalogue = catalogue
        self.types = StaticTypes(op, catalogue)
        self.terms: dict[str, Term] = {}
        self.type_names = {variable.name: self.types.of(variable) for variable in op.types}
        for arg in op.inputs:
            own = None if arg.is_list else self.types.of(arg.type)
            self.terms[arg.name] = Term(arg.name, Role.INPUT, own, is_optional=arg.is_optional)
        self._optional = {a.name for a in op.attrs if a.optional} | {
            arg.name for arg in op.inputs if arg.is_optional
        }
        self.outputs = self._body(op, {}, (), self.type_names)

    def _add(self, role: Role, own: TypeVariable | None, guard: Guard) -> Term:
        if len(self.terms) > _MOST_TERMS:
            raise Unfusable
        term = Term(f"value__{len(self.terms)}", role, own, guard)
        self.terms[term.name] = term
        return term

    def _body(
        self, op: Op, names: Names, guard: Guard, types: Mapping[str, TypeVariable]
    ) -> list[Term]:
        body = _Body(self, Composition(op, self.catalogue.home_of(op)), names, types)
        unused: set[str] = set()
        for target, value in body.typed.assignments():
            unused -= set(names_in(value))
            if target.id in unused:
                raise Unfusable
            body.assign(target.id, value, guard)
            unused.add(target.id)
        if unused - {arg.name for arg in op.outputs}:  # It would lose the errors of those calls.
            raise Unfusable
        results = [body.term(body.names[arg.name], guard) for arg in op.outputs]
        wanted = (None if a.is_list else types[a.type.name] for a in op.outputs)
        return [self.converted(*pair, guard) for pair in zip(results, wanted, strict=True)]

    def converted(self, term: Term, wanted: TypeVariable | None, guard: Guard) -> Term:
        if wanted is None or term.type is wanted:
            return term
        if term.role != Role.OTHER or "yes" not in term.tensors or term.op or term.guard != guard:
            return self._cast(term, wanted, guard)
        # Each side of a choice between different shapes is a kernel of its own, with the cast.
        test = term.values["test"]
        sides = [
            self.converted(term.tensors[side], wanted, (*guard, (test, side == "yes")))
            for side in ("yes", "no")
        ]
        return self.choice(test, sides, guard)

    def _cast(self, term: Term, wanted: TypeVariable, guard: Guard) -> Term:
        cast = self._add(Role.CAST if term.type else Role.OTHER, wanted, guard)
        cast.tensors, cast.values = {"x": term}, {"dtype": name(self.type_name(wanted))}
        return self._absorb_as_map(cast) if term.type else cast

    def type_name(self, variable: TypeVariable) -> str:
        text = (
            f"type__{list(dict.fromkeys([*self.type_names.values(), variable])).index(variable)}_"
        )
        self.type_names[text] = variable
        return text

    def static_type(self, expression: ast.expr) -> TypeVariable | None:
        text = ast.unparse(expression)
        if text in self.terms or any(attr.name == text for attr in self.op.attrs):
            return None
        dtype = self.catalogue.dtypes.get(text)
        return self.type_names.get(text) or (self.types.of(dtype) if dtype else None)

    def choice(self, test: ast.expr, sides: Sequence[Term], guard: Guard) -> Term:
        yes, no = sides
        term = self._add(Role.OTHER, yes.type if yes.type is no.type else None, guard)
        term.tensors, term.values = {"yes": yes, "no": no}, {"test": test}
        frames = {(side.frame, side.axes_text) for side in sides if side.frame != Frame.FREE}
        # A sum over all axes beside its own terms has another shape.
        is_mixed = (Frame.SQUEEZED, ALL_AXES) in frames and any(
            s.frame == Frame.FREE for s in sides
        )
        if term.type and len(frames) <= 1 and not is_mixed and self._never_fails(test, guard):
            term.role = Role.CHOICE
            self._absorb_as_map(term)
        return term

    def call(
        self,
        op: Op,
        tensors: dict[str, Term],
        given: Names,
        kinds: Mapping[str, values.Type],
        guard: Guard,
    ) -> Term:
        """`given` has the arguments that are not single tensors, and `kinds` their types."""
        given = {
            a.name: default_of(a) for a in op.attrs if a.has_default and a.type != "device"
        } | given
        types = self._callee_types(op, tensors, given, kinds)
        if types and self._can_inline(op, tensors, types, guard):
            return self._inlined(op, tensors, given, types, guard)
        if types and (moved := self._cast_after_view(op, tensors, given, kinds, guard)):
            return moved
        is_one = len(op.outputs) == 1 and not op.outputs[0].is_list
        term = self._add(Role.OTHER, types[op.outputs[0].type] if types and is_one else None, guard)
        term.op, term.tensors, term.values, term.types = op, tensors, given, types or {}
        if term.type and all(self._never_fails(value, guard) for value in given.values()):
            self._try_kernel(term, kinds)
            self._try_gather(term)
            self._try_squeeze(term)
        return term

    def _callee_types(
        self, op: Op, tensors: Mapping[str, Term], given: Names, kinds: Mapping[str, values.Type]
    ) -> dict[TypeVariable, TypeVariable] | None:
        """None unless they are known. A number must leave the type of the tensors beside it."""
        inputs: dict[TypeVariable, list[TypeVariable]] = {}
        for arg in op.inputs:
            if arg.name in tensors:
                if (own := tensors[arg.name].type) is None:
                    return None
                inputs.setdefault(arg.type, []).append(own)
        is_predicate = op.outputs[0].type.fixed == BOOL
        beside = [own for found in inputs.values() for own in found]
        for arg in (arg for arg in op.inputs if arg.name in given):
            if arg.is_list or (arg.type not in inputs and not (is_predicate and len(beside) == 1)):
                return None
            if arg.type not in inputs:
                if not (own := self._compared_as(kinds[arg.name], beside[0])):
                    return None
                inputs[arg.type] = [own]
        attrs = {}
        for attr in (
            a for a in op.attrs if a.type == "dtype" and ast.unparse(given[a.name]) != "None"
        ):
            if (own := self.static_type(given[attr.name])) is None:
                return None
            attrs[attr.name] = own
        bound = self.types.bind(op, inputs, attrs)
        numbers = (arg for arg in op.inputs if arg.name in given)
        keeps = (self._keeps_type(bound[a.type], given[a.name], kinds[a.name]) for a in numbers)
        return bound if all(keeps) else None

    def _compared_as(self, kind: values.Type, beside: TypeVariable) -> TypeVariable | None:
        """The type of a number that is compared. Integers compare exactly in any types."""
        if kind == values.INT and self.types.is_integer(beside):
            return self.types.of(INT64)
        return beside if self.types.is_float(beside) else None

    def _keeps_type(self, beside: TypeVariable, number: ast.expr, kind: values.Type) -> bool:
        is_small = (
            isinstance(number, ast.Constant) and type(number.value) is int and number.value < 128
        )
        fits = is_small or (kind == values.INT and beside is self.types.of(INT64))
        return self.types.is_float(beside) or (fits and self.types.is_integer(beside))

    def _can_inline(
        self,
        op: Op,
        tensors: Mapping[str, Term],
        types: Mapping[TypeVariable, TypeVariable],
        guard: Guard,
    ) -> bool:
        if not is_inlined(op, self.catalogue) or op.require or op.dims or len(op.outputs) > 1:
            return False
        if op.has_sized_attrs:
            return False
        has_loop = any(isinstance(node, ast.comprehension) for node in op.body.nodes())
        has_all = all(arg.name in tensors and not arg.is_optional for arg in op.inputs)
        is_once = not guard or len(op.body.statements) == 1
        is_home = self.catalogue.home_of(op) is self.catalogue or not any(
            own.name in self.catalogue.built_in.ops for own in self.catalogue.own_ops
        )
        return has_all and is_once and is_home and not has_loop and self.types.allows(types)

    def _inlined(
        self,
        op: Op,
        tensors: Mapping[str, Term],
        given: Names,
        types: Mapping[TypeVariable, TypeVariable],
        guard: Guard,
    ) -> Term:
        for attr in (attr for attr in op.attrs if attr.words):
            own = {a.name: a.words for a in self.op.attrs}.get(ast.unparse(given[attr.name]), ())
            word = given[attr.name]
            if not set(own or [word.value if isinstance(word, ast.Constant) else None]) <= set(
                attr.words
            ):
                raise Unfusable
        names = dict(given) | {
            v.name: name(self.type_name(own))
            for v, own in types.items()
            if v.name not in op.parameters
        }
        for arg in op.inputs:
            names[arg.name] = name(self.converted(tensors[arg.name], types[arg.type], guard).name)
        return self._body(op, names, guard, {v.name: own for v, own in types.items()})[0]

    def _cast_after_view(
        self,
        op: Op,
        tensors: dict[str, Term],
        given: Names,
        kinds: Mapping[str, values.Type],
        guard: Guard,
    ) -> Term | None:
        """A view of a cast is the cast of that view, which a kernel can do as it loads."""
        first = op.inputs[0].name if op.inputs else ""
        cast = tensors.get(first)
        if cast is None or cast.role != Role.CAST or cast.absorbed or not only_reshapes(op):
            return None
        view = self.call(op, tensors | {first: cast.tensors["x"]}, given, kinds, guard)
        return self.converted(view, cast.type, guard)

    def _never_fails(self, value: ast.expr, guard: Guard) -> bool:
        """A kernel gets all its attributes at once, also those of a side that it does not take."""
        if not guard:
            return True
        nodes = list(ast.walk(value))
        tested = {
            n.left
            for n in nodes
            if isinstance(n, ast.Compare) and isinstance(n.ops[0], ast.Is | ast.IsNot)
        }
        return not any(
            isinstance(node, ast.Subscript | ast.FloorDiv | ast.Mod)
            or (isinstance(node, ast.Call) and ast.unparse(node.func) not in _NEVER_FAIL)
            or (isinstance(node, ast.Name) and node.id in self._optional and node not in tested)
            or (isinstance(node, ast.Name) and node.id in self.terms and self.terms[node.id].guard)
            for node in nodes
        )

    # ---- What a call can take in.

    def _absorb_as_map(self, term: Term) -> Term:
        """The first argument that has rows decides. Any that disagrees comes from memory."""
        args = {key: arg for key, arg in term.tensors.items() if arg.is_fusable}
        leader = next((arg for arg in args.values() if arg.frame != Frame.FREE), None)
        for key, arg in args.items():
            is_squeezed = arg.frame == Frame.SQUEEZED
            if arg.frame == Frame.FREE or (
                leader
                and arg.axes_text == leader.axes_text
                and is_squeezed == (leader.frame == Frame.SQUEEZED)
            ):
                term.absorbed.add(key)
        if leader:
            is_kept = all(
                term.tensors[k].frame == Frame.KEPT and k in term.absorbed for k in term.tensors
            )
            term.axes = leader.axes
            term.frame = (
                Frame.SQUEEZED
                if leader.frame == Frame.SQUEEZED
                else Frame.KEPT
                if is_kept
                else Frame.FULL
            )
        return term

    def _absorb_along(self, term: Term, key: str, *, squeezed: bool) -> None:
        arg = term.tensors[key]
        is_along = arg.axes_text == term.axes_text and (arg.frame == Frame.SQUEEZED) == squeezed
        if arg.is_fusable and (arg.frame == Frame.FREE or is_along):
            term.absorbed.add(key)

    def _try_kernel(self, term: Term, kinds: Mapping[str, values.Type]) -> None:
        op = term.op
        assert op is not None
        program = callees.spliceable(op, self.catalogue)
        if program is None or not self._take_numbers(term, kinds):
            return
        lined_up = {arg.name for arg in new_axes(op)}
        if op.over is None:
            term.role = Role.KERNEL
            self._absorb_as_map(term)
        elif op.inputs[0].name in term.tensors.keys() - lined_up and not op.inputs[0].is_optional:
            term.role = Role.KERNEL
            over = callees.over_name(op)
            text = ALL_AXES if op.over == "all" else str(op.over)
            term.axes = term.values[over] if over else ast.parse(text, mode="eval").body
            term.frame = Frame.FULL
            if op.outputs[0] in program.reduced:
                term.frame = Frame.KEPT if callees.keeps_axes(op, term.values) else Frame.SQUEEZED
            for key in term.tensors:
                self._absorb_along(term, key, squeezed=key in lined_up)

    def _take_numbers(self, term: Term, kinds: Mapping[str, values.Type]) -> bool:
        """A call rounds a number that it compares with a float, which a kernel does not do."""
        assert term.op is not None
        is_predicate = term.op.outputs[0].type.fixed == BOOL
        for arg in (arg for arg in term.op.inputs if arg.name in term.values):
            is_float = self.types.is_float(term.types[arg.type])
            allowed = (values.INT, values.FLOAT, values.SCALAR) if is_float else (values.INT,)
            if (is_float and is_predicate) or kinds[arg.name] not in allowed:
                return False
            term.numbers[arg.name] = "float" if is_float else "int"
        return True

    def _try_gather(self, term: Term) -> None:
        assert term.op is not None
        if (roles := callees.as_gather(term.op)) is None or not {
            roles[0],
            roles[2],
        } <= term.tensors.keys():
            return
        table, axis, index = roles
        lifted = term.tensors[index]
        lift = callees.as_expand_dims(lifted.op) if lifted.op else None
        if (
            lift is None
            or lifted.op is None
            or axis not in term.values
            or lift[1] not in lifted.values
        ):
            return
        picks = lifted.tensors[lift[0]]
        is_along = ast.unparse(lifted.values[lift[1]]) == ast.unparse(term.values[axis])
        is_sure = all(self._never_fails(test, term.guard) for test, _ in term.guard)
        if (
            is_along
            and is_sure
            and len(term.values) == 1
            and picks.type
            and self.types.is_integer(picks.type)
        ):
            term.role, term.frame, term.axes = Role.GATHER, Frame.KEPT, term.values[axis]
            term.tensors = {table: term.tensors[table], index: picks}
            term.lift = (lifted.op, lift[0], lift[1])
            self._absorb_along(term, table, squeezed=False)
            self._absorb_along(term, index, squeezed=True)

    def _try_squeeze(self, term: Term) -> None:
        assert term.op is not None
        if (roles := callees.as_squeeze(term.op)) is None or roles[1] not in term.values:
            return
        arg = term.tensors[roles[0]]
        if arg.frame == Frame.KEPT and arg.axes_text == ast.unparse(term.values[roles[1]]):
            term.role, term.frame, term.axes = Role.SQUEEZE, Frame.SQUEEZED, arg.axes
            term.absorbed.add(roles[0])


class _Body:
    """The statements of one composition: the op's own, or one that it inlines."""

    def __init__(
        self, reading: Reading, typed: Composition, names: Names, types: Mapping[str, TypeVariable]
    ) -> None:
        self.reading = reading
        self.typed = typed
        self.names = dict(names)
        self.types = types

    def assign(self, target: str, node: ast.expr, guard: Guard) -> None:
        has_calls = any(part in self.typed.op_calls or _is_cast(part) for part in ast.walk(node))
        if self.typed.any(node).type.required() != values.TENSOR and not has_calls:
            self.names[target] = self._expression(node)
            return
        term = self.read(node, guard)
        term.label = term.label or target
        self.names[target] = name(term.name)

    def term(self, expression: ast.expr, guard: Guard) -> Term:
        """For an expression whose names have been replaced."""
        if isinstance(expression, ast.Name) and expression.id in self.reading.terms:
            return self.reading.terms[expression.id]
        other = self.reading._add(Role.OTHER, None, guard)
        other.expression = expression
        return other

    def read(self, node: ast.expr, guard: Guard) -> Term:
        is_tensor = self.typed.any(node).type == values.TENSOR
        if node in self.typed.op_calls and is_tensor:
            return self._call(node, guard)
        if isinstance(node, ast.Call) and _is_cast(node):
            bound = self.typed.bind(node, ["x", "dtype"], ["x", "dtype"])
            if wanted := self.reading.static_type(self._expression(bound["dtype"])):
                return self.reading.converted(self.read(bound["x"], guard), wanted, guard)
        if isinstance(node, ast.IfExp) and is_tensor:
            test = self._expression(node.test)
            pairs = ((node.body, True), (node.orelse, False))
            sides = [self.read(side, (*guard, (test, holds))) for side, holds in pairs]
            return self.reading.choice(test, sides, guard)
        return self.term(self._expression(node), guard)

    def _call(self, node: ast.expr, guard: Guard) -> Term:
        op, bound = self.typed.op_calls[node]
        kinds = {key: self.typed.any(value).type for key, value in bound.items()}
        inputs = {arg.name for arg in op.inputs}
        tensors = {
            key: self.read(value, guard)
            for key, value in bound.items()
            if key in inputs and kinds[key].required() == values.TENSOR
        }
        given = {
            key: self._expression(value)
            for key, value in bound.items()
            if key not in tensors and not (key in inputs and kinds[key] == values.NONE)
        }
        return self.reading.call(op, tensors, given, kinds, guard)

    def _expression(self, node: ast.expr) -> ast.expr:
        found = renamed(node, self.names.get)
        parts = list(ast.walk(found))
        own = {
            n
            for part in ast.walk(node)
            if isinstance(part, ast.comprehension)
            for n in names_in(part.target)
        }
        used = {
            n
            for key in names_in(node)
            if key in self.names and key not in own
            for n in names_in(self.names[key])
        }
        if len(parts) > _LONGEST_EXPRESSION or not own.isdisjoint(used):
            raise Unfusable
        return found


def _is_cast(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "cast"
