"""What the parts of the parser share: the body that is being read, and the graph that it makes."""

import ast
import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..catalogue.model import Catalogue, Op
from ..catalogue.source import Code
from ..diagnostics import CatalogueError
from ..rules.scope import Scope
from ..rules.translator import Translator
from .graph import Graph, Node
from .lineups import new_axes


@dataclass(frozen=True)
class CallSite:
    """Where an op is inlined, which decides the choices in its body."""

    parser: "Reader"
    call: ast.Call
    words: Mapping[str, ast.expr]
    given: Collection[str]

    def callers(self) -> list[Op]:
        return [self.parser.op, *(self.parser.site.callers() if self.parser.site else [])]

    def decide(self, condition: ast.expr, callee: Op) -> Node | None:
        match condition:
            case ast.Compare(
                ast.Name(name), [ast.Is() | ast.IsNot() as test], [ast.Constant(None)]
            ):
                if any(arg.name == name for arg in callee.inputs):
                    return self.parser.graph.literal(
                        (name in self.given) == isinstance(test, ast.IsNot)
                    )
            case ast.Compare(ast.Name(name), [test], [other]) if name in self.words:
                if not any(isinstance(part, ast.Name) for part in ast.walk(other)):
                    outside = copy.deepcopy(ast.Compare(self.words[name], [test], [other]))
                    for part in ast.walk(outside):
                        ast.copy_location(part, self.call)
                    return self.parser.parse(outside)
        return None


class Reader(ABC):
    """`scope` is None for a body that sees only `names`: a formula, or an op that is inlined."""

    def __init__(
        self,
        graph: Graph,
        op: Op,
        catalogue: Catalogue,
        code: Code,
        names: Mapping[str, Node],
        scope: Scope | None = None,
        site: CallSite | None = None,
    ) -> None:
        self.graph = graph
        self.op = op
        self.catalogue = catalogue
        self.code = code
        self.names = dict(names)
        self.scope = scope
        self.site = site
        is_built_in = catalogue.built_in.ops.get(op.name) is op
        self.sees_private = is_built_in or (scope is None and site is None)
        self.types = {variable.name: variable for variable in op.types}
        self.guarded: set[str] = set()  # Arguments that an enclosing `if` has compared with None.
        self._of_host = [*(attr.name for attr in op.attrs), *op.dim_names]
        self._not_lined_up = {arg.name for arg in new_axes(op)} if scope else set()

    @abstractmethod
    def parse(self, node: ast.expr) -> Node: ...

    @abstractmethod
    def formula(self, text: str, names: Mapping[str, Node]) -> Node:
        """An expression in the kernel language that sees only `names`."""

    @abstractmethod
    def lined_up(self, node: ast.expr) -> Node:
        """The input that `expand_dims` names."""

    def make(self, at: ast.expr, op: str, *args: Node, value: object = None) -> Node:
        if self.scope is not None:
            self.graph.at = self.code.locate(at)
        return self.graph.make(op, *args, value=value)

    def arguments(self, call: ast.Call, count: int, hint: str = "") -> list[ast.expr]:
        if call.keywords or len(call.args) != count:
            cause = f"{ast.unparse(call.func)} takes {count} positional arguments{hint}"
            raise self.code.error(call, cause)
        return call.args

    def bind(
        self, call: ast.Call, names: Sequence[str], needed: Sequence[str]
    ) -> dict[str, ast.expr]:
        return Translator(self.code, Scope(self.op), {}).bind(call, names, needed)

    def refuse_inlined(self, node: ast.expr) -> None:
        if self.site is not None:
            cause = f"{self.op.name} cannot be inlined: its body uses '{ast.unparse(node)}'"
            raise CatalogueError(self.graph.at, cause)
