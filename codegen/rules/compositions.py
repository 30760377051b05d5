"""A `compose` body, as the statements that make its calls."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from .. import cxx
from ..catalogue.model import Catalogue, Op, TypeVariable
from ..catalogue.source import Code
from ..diagnostics import CatalogueError
from ..limits import MAX_CALL_DEPTH
from .checks import has_open_size
from .functions import plain
from .op_calls import OpsTranslator, descriptor
from .scope import Scope
from .values import TENSOR, Expression, as_tensors, list_of


@dataclass(frozen=True)
class Rewritten:
    """A body that the generator has made. Its own names have two underscores, as no entry's has."""

    code: Code
    ops: Mapping[str, Op] = field(default_factory=dict)
    types: Mapping[str, TypeVariable] = field(default_factory=dict)
    last_calls: Mapping[ast.AST, Sequence[int]] = field(default_factory=dict)


_FOR_REWRITTEN = {
    f"{claim}__rows": plain(f"composition::{claim}_rows", TENSOR, {"x": TENSOR})
    for claim in ("whole", "kept", "squeezed")
}


class Composition(OpsTranslator):
    def __init__(self, op: Op, catalogue: Catalogue, made: "Rewritten | None" = None) -> None:
        super().__init__(made.code if made else op.body, Scope(op), op, catalogue)
        if made:
            self.catalogue = replace(catalogue, ops={**catalogue.ops, **made.ops})
            self.functions = {**self.functions, **_FOR_REWRITTEN}
            self.types |= made.types
            self.last_calls = made.last_calls
        self._assignments = self._read_assignments()
        kinds = {arg.name: list_of(TENSOR) if arg.is_list else TENSOR for arg in op.outputs}
        lines, results = self.assign(kinds | dict.fromkeys(op.silent_updates, TENSOR.or_none()))
        self.statements = [
            *self.scope.declarations(),
            *lines,
            *self._updates(results[len(kinds) :]),
            f"return {{{', '.join(map(as_tensors, results[: len(kinds)]))}}};",
        ]

    def _updates(self, values: Sequence[Expression]) -> list[str]:
        if not values:
            return []
        used = list(filter(None, map(self.catalogue.op_for, ("overwrite", "stop_gradient"))))
        self.callees |= dict.fromkeys(used)
        pairs = zip(self.op.silent_updates.values(), values, strict=True)
        updates = cxx.braces(f"{{{self.op.inputs.index(arg)}, {own.cxx}}}" for arg, own in pairs)
        ops = ", ".join(descriptor(op.namespace, op.name) for op in used)
        return [f"composition::update(call, {ops}, {updates});"]

    def assignments(self) -> list[tuple[ast.Name, ast.expr]]:
        return self._assignments

    def _read_assignments(self) -> list[tuple[ast.Name, ast.expr]]:
        """`a, b = op(x)` takes several outputs apart."""
        pairs = []
        for statement in self.code.statements:
            match statement:
                case ast.Assign(targets=[ast.Name() as target], value=value):
                    pairs.append((target, value))
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Call() as value):
                    pairs += self._unpacked(targets, value)
                case _:
                    raise self.code.error(statement, "expected an assignment: name = expression")
        return pairs

    def _unpacked(self, targets: list[ast.expr], call: ast.Call) -> list[tuple[ast.Name, ast.expr]]:
        callee = self.catalogue.ops.get(ast.unparse(call.func))
        names = [target for target in targets if isinstance(target, ast.Name)]
        if callee is None or not len(callee.outputs) == len(names) == len(targets):
            raise self.error(
                call, f"expected an op with {len(targets)} outputs, and a name for each"
            )
        whole = ast.Name("_outputs")
        parts = [ast.Subscript(whole, ast.Constant(k)) for k in range(len(names))]
        for node in (whole, *parts):
            ast.copy_location(node, call)
        return [(whole, call), *zip(names, parts, strict=True)]


@dataclass(frozen=True)
class Calls:
    """What an op's body calls."""

    callees: tuple[Op, ...]
    depth: int
    has_open_size: bool  # The op, or one that it reaches.


_known_calls: WeakKeyDictionary[Op, Calls] = WeakKeyDictionary()


def calls_of(op: Op, catalogue: Catalogue, callers: tuple[Op, ...] = ()) -> Calls:
    """Refuses a circle of calls. Each op is followed once, however many reach it."""
    if op in callers:
        raise CatalogueError(op.body.at, f"{op.name} calls itself")
    calls = _known_calls.get(op)
    if len(callers) + (calls.depth if calls else 0) > MAX_CALL_DEPTH:
        cause = f"its calls of ops are nested more than {MAX_CALL_DEPTH} deep"
        raise CatalogueError(callers[0].body.at, cause)
    if calls is None:
        home = catalogue.home_of(op)
        callees = tuple(Composition(op, home).callees) if op.body_kind == "compose" else ()
        deeper = [calls_of(callee, home, (*callers, op)) for callee in callees]
        depth = max((found.depth + 1 for found in deeper), default=0)
        is_open = has_open_size(op) or any(found.has_open_size for found in deeper)
        calls = _known_calls[op] = Calls(callees, depth, is_open)
    return calls


def ops_reached(op: Op, catalogue: Catalogue) -> list[Op]:
    """The op, and all that its body calls, however deep."""
    reached: dict[Op, None] = {}
    pending = [op]
    while pending:
        if (found := pending.pop()) not in reached:
            reached[found] = None
            pending += reversed(calls_of(found, catalogue).callees)
    return list(reached)


def depends_on_data(op: Op, catalogue: Catalogue) -> bool:
    """Whether the sizes of its outputs may."""
    return has_open_size(op) if op.shapes else calls_of(op, catalogue).has_open_size


def is_inlined(op: Op, catalogue: Catalogue) -> bool:
    """Whether a tape or a trace may follow the body's calls, and forget the op."""
    varied = (arg for arg in op.inputs if arg not in op.silent_updates.values())
    floats = (a for a in varied if any(d.is_float for d in catalogue.dtypes_of(a.type)))
    is_plain = op.body_kind == "compose" and not op.shapes and not op.updates
    return is_plain and all(arg in op.gradients and not op.gradients[arg] for arg in floats)
