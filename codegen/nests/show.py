"""Statements in the notation of a kernel, and a schedule of nests in words."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence

from ..kernel.graph import Node, in_order
from ..kernel.show import expression
from .algebra import Algebra, conjuncts
from .model import Fold, Nest, Product, Statement
from .schedule import Launch, NestSchedule


class Shown:
    """Variables with the same name get a number, as do arrays."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self._names: dict[object, str] = {}
        self._functions: dict[Node, ast.expr] = {}
        self._shared: set[Node] = set()
        self._lines: list[str] = []

    def name(self, thing: object, wanted: str) -> str:
        taken, options = self._names.values(), (wanted, *(f"{wanted}{n}" for n in range(2, 999)))
        return self._names.setdefault(thing, next(name for name in options if name not in taken))

    def variable(self, variable: Node) -> str:
        if variable.args[1] is self.algebra.batch:
            return "..."
        return self.name(variable, self.algebra.graph.names.get(variable, "i"))

    def statements(self, statements: Sequence[Statement]) -> list[str]:
        """What several places use becomes an intermediate."""
        nodes = in_order(root for statement in statements for root in statement.roots)
        uses = Counter(arg for node in nodes for arg in node.args)
        self._shared = {
            n for n in nodes if (uses[n] > 1 and n.op == "fold") or self._is_large(n, uses)
        }
        for statement in statements:
            places = ", ".join(map(self.text, statement.subscripts)) or "()"
            sign, value = "+=" if statement.adds else "=", self.text(statement.value)
            guard = " and ".join(map(self.text, conjuncts(statement.guard)))
            line = f"{self.name(statement.target, statement.target.name)}[{places}] {sign} {value}"
            self._lines.append(f"if {guard}: {line}" if guard else line)
        return self._lines

    def _is_large(self, node: Node, uses: Counter[Node]) -> bool:
        is_leaf = node.op in ("index", "read") or node.is_uniform
        return uses[node] > 1 and not is_leaf and self.algebra.graph.depths[node] > 4

    def text(self, node: Node) -> str:
        return ast.unparse(self._expression(node))

    def _expression(self, node: Node) -> ast.expr:
        if node not in self._shared:
            return self._written(node)
        if node not in self._functions:
            value = ast.unparse(self._written(node))
            name = self.name(node, self.algebra.graph.names.get(node, "t"))
            places = ", ".join(map(self.variable, self.algebra.in_order(self.algebra.free(node))))
            self._functions[node] = ast.Name(f"{name}[{places}]" if places else name)
            self._lines.append(f"{ast.unparse(self._functions[node])} = {value}")
        return self._functions[node]

    def _written(self, node: Node) -> ast.expr:
        if node.op == "index":
            return ast.Name(self.variable(node))
        if node.op == "read":
            places = ", ".join(map(self.text, node.args)) or "()"
            return ast.Name(f"{self.name(node.value, node.value.name)}[{places}]")
        if node.op != "fold":
            return expression(node, list(map(self._expression, node.args)))
        fold = Fold.of(node)
        loops = [
            f"for {self.variable(v)} in range({', '.join(map(self.text, v.args))})"
            for v in fold.variables
        ]
        tests = [f"if {self.text(part)}" for part in conjuncts(fold.mask)]
        return ast.Name(f"{fold.how.kind}({' '.join([self.text(fold.term), *loops, *tests])})")


def schedule_text(schedule: NestSchedule) -> Iterator[str]:
    """A line for each launch or product, and one for each nest."""
    shown = Shown(schedule.program.algebra)
    if schedule.tiles:
        yield f"for each tile of {', '.join(map(shown.text, schedule.tiles.sizes))}:"
    for region in schedule.regions:
        if isinstance(region, Product):
            terms = " times ".join(
                shown.name(read.value, read.value.name) for read in region.factors
            )
            plus = f", plus {region.addend.value.name}," if region.addend else ""
            result = shown.name(region.target, region.target.name)
            yield f"product: {terms}{plus} {'adds to' if region.adds else 'gives'} {result}"
            continue
        yield "launch:"
        yield from (f"  {_nest_text(shown, region, nest)}" for nest in region.nests)


def _nest_text(shown: Shown, launch: Launch, nest: Nest) -> str:
    def target(statement: Statement) -> str:
        array, storage = statement.target, launch.layout.storage.get(statement.target)
        name = shown.name(array, array.name)
        if array in launch.program.outputs:
            return f"{'adds to' if statement.adds else 'writes'} {name}"
        if storage and storage.ring:
            return f"keeps the latest {storage.ring[1]} of {name}"
        return f"holds a row of {name}" if storage and storage.is_held else f"stores {name}"

    first = nest.statements[0]
    work = (
        f"checks {first.target.name}" if first.is_check else ", ".join(map(target, nest.statements))
    )
    parts = [
        f"a task for each {', '.join(map(shown.variable, nest.shared))}"
        if nest.shared
        else "one task"
    ]
    parts += [
        f"vectors along {shown.variable(v)}"
        for v in nest.shared[-1:]
        if nest.has_lanes and not first.is_check
    ]
    parts += [f"sequential along {shown.variable(nest.sequence.variable)}"] if nest.sequence else []
    return f"{work}; {'; '.join(parts)}"
