"""A derived backward kernel as calls of primitive ops, for higher derivatives."""

import functools

from .. import cxx
from ..catalogue.model import Catalogue, Op, TensorArg, TypeVariable
from ..diagnostics import CatalogueError
from ..kernel.differentiate import reach
from ..kernel.functions import FUNCTIONS, LINEAR_SCANS, SCANS
from ..kernel.graph import AS_BOOL, COUNT, Level, Node, in_order
from ..kernel.parser import Parser
from ..kernel.program import Program
from ..rules.op_calls import descriptor
from ..rules.types import type_variable_cxx
from .elements import axes_cxx, host_values, new_axes_cxx

# The functions whose derivative may be infinite or NaN at a finite point.
_PARTIAL = {name for name, function in FUNCTIONS.items() if function.takes == "float"} | {"pow"}

# The conditions of the `where`s around a value: each one, and whether it holds there.
Branch = tuple[tuple[Node, bool], ...]


class Expansion:
    """The rows of an expansion::Program."""

    def __init__(self, program: Program, catalogue: Catalogue) -> None:
        self.program = program
        self._catalogue = catalogue
        self.parser = Parser(program.graph, program.op, catalogue, program.op.body, {})
        self.callees: list[Op] = []
        self._rows: dict[str, int] = {}
        self._constants: dict[Node, int] = {}
        self._types: dict[str, int] = {}
        self._step = functools.cache(self._step_once)
        self._results = {arg: self._result(arg, node) for arg, node in program.results.items()}

    def statements(self) -> list[str]:
        op, signature = self.program.op, self.program.signature
        lines, constants = host_values(list(self._constants))
        results = (str(self._results.get(arg, -1)) for arg in signature.outputs)
        fields = ["steps", "results", cxx.braces(constants), cxx.braces(self._types)]
        fields.append(new_axes_cxx(self.program))
        if op.over is not None:
            fields += [str(len(op.inputs)), "true", axes_cxx(op)]
        return [
            "using Step = expansion::Step;",
            "static constexpr Step steps[] = {",
            *(f"{row}," for row in self._rows),
            "};",
            f"static constexpr int results[] = {cxx.braces(results)};",
            *self.program.scope.declarations(),
            *lines,
            f"expansion::run(call, {cxx.braces(fields)});",
        ]

    def _result(self, arg: TensorArg, node: Node) -> int:
        step = self._step(node, ())
        return self._row("ReducedTerms", step) if arg in self.program.reduced else step

    def _row(self, action: str, *args: int, op: str | None = None) -> int:
        fields = [f"Step::k{action}", cxx.braces(map(str, args))]
        if op is not None:
            if (callee := self._catalogue.op_for(op)) is None:
                cause = f"its higher derivatives need a built-in op named '{op}'"
                raise CatalogueError(self.program.op.at, cause)
            self.callees.append(callee)
            fields.append(f"&{descriptor(callee.namespace, callee.name)}")
        return self._rows.setdefault(cxx.braces(fields), len(self._rows))

    def _cast(self, step: int, variable: TypeVariable) -> int:
        dtype = type_variable_cxx(variable, self.program.op)
        return self._row("Cast", step, self._types.setdefault(dtype, len(self._types)))

    def _step_once(self, node: Node, branch: Branch) -> int:
        if _is_constant(node):
            return self._row("Constant", self._constants.setdefault(node, len(self._constants)))
        if node.op == "host":
            return self._row("Count")
        if node.op == "coord":
            return self._row("Coordinate", self._step(node.value, ()), op=node.op)
        if node.op == "position":
            return self._row("Position", int(node.value), op=node.op)
        if node.op == "input" or node.is_pass:
            return self._guarded(
                self._pass(node, branch) if node.is_pass else self._input(node), branch
            )
        if node.op == "where":
            return self._where(node, branch)
        args = [self._step(arg, branch) for arg in node.args]
        if node.op == "cast":
            return self._rounded(args[0], node)
        if node.op == "softplus":  # The op of that name cuts off at a threshold.
            zero = self._step(self.program.graph.literal(0.0), ())
            return self._row("Apply", *args, zero, op="logaddexp")
        return self._row("Apply", *args, op=node.op)

    def _rounded(self, step: int, cast: Node) -> int:
        """A kernel's cast passes its gradient on whole, where an op's would round that too."""
        value = self._cast(step, cast.value)
        if not all(dtype.is_narrow for dtype in self._catalogue.dtypes_of(cast.value)):
            return value

        def apply(op: str, *args: int) -> int:
            return self._row("Apply", *args, op=op)

        # Beside this zero, an integer or a bool becomes a float.
        zero = self._step(self.program.graph.literal(0.0), ())
        finite = apply("where", apply("isfinite", step), step, zero)
        moving_zero = apply("subtract", apply("stop_gradient", finite), finite)
        return apply("subtract", apply("stop_gradient", value), moving_zero)

    def _within(self, node: Node, branch: Branch) -> Branch:
        """The branch as the argument of a pass sees it, if that could make a NaN."""
        if not branch or not any(part.op in _PARTIAL for part in in_order(node.args[:1])):
            return ()
        tests = [
            self.parser.formula("cast(a, bool)" if holds else "not a", {"a": a})
            for a, holds in branch
        ]
        mask = functools.reduce(functools.partial(self.program.graph.make, "logical_and"), tests)
        return ((reach(self.parser, node, mask), True),)

    def _pass(self, node: Node, branch: Branch) -> int:
        args = [self._step(node.args[0], self._within(node, branch))]
        others = self._within(node, branch) if node.op in LINEAR_SCANS else ()
        args += [self._step(arg, others) for arg in node.args[1:]]
        if node.op in ("max", "min"):
            return self._row("Extreme", *args, op=node.op)
        if node.is_reduction or node.op in SCANS:
            return self._row("Reduce" if node.is_reduction else "Scan", *args, op=node.op)
        if node.op in LINEAR_SCANS:
            return self._row("LinearScan", *args, self._step(node.value, ()), op=node.op)
        step = self._row("At", *args, self._step(node.value, ()), op=node.op)
        # A row's elements are all the same here, and ties share their gradient.
        return self._row("Reduce", step, op="max") if node.level == Level.REDUCED else step

    def _input(self, node: Node) -> int:
        arg, action = self.program.arguments[node.value], "Input"
        if arg is not node.value and self.program.op.over is not None:
            action = "ArrivingReduced" if arg in self.program.reduced else "Arriving"
        loaded = self._row(action, self.program.signature.inputs.index(arg))
        return self._cast(loaded, node.value.type)

    def _where(self, node: Node, branch: Branch) -> int:
        condition, yes, no = node.args
        test = self._step(condition, ())
        if _is_constant(condition):
            return self._row("Choose", test, self._step(yes, branch), self._step(no, branch))
        sides = (
            self._step(side, (*branch, (condition, holds)) if side.args else branch)
            for side, holds in ((yes, True), (no, False))
        )
        return self._row("Apply", self._cast(test, AS_BOOL), *sides, op="where")

    def _guarded(self, step: int, branch: Branch) -> int:
        """
        The same value, but constant where the branch is not taken. The zero gradient that such a
        branch receives may have become NaN on its way here.
        """
        for condition, holds in branch:
            test = self._cast(self._step(condition, ()), AS_BOOL)
            constant = self._row("Apply", step, op="stop_gradient")
            step = self._row(
                "Apply", test, *((step, constant) if holds else (constant, step)), op="where"
            )
        return step


def _is_constant(node: Node) -> bool:
    """count() is not one: ops compute it, because a graph may not know it until its replay."""
    return node.is_uniform and all(part.value != COUNT for part in in_order([node]))
