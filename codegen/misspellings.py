"""The unknown names of an op, all at once. Typing an expression stops at the first."""

import ast
from collections.abc import Iterator

from .catalogue.model import Catalogue, Op
from .diagnostics import CatalogueError, unknown
from .kernel.parser import KERNEL_CONSTANTS, KERNEL_FUNCTIONS
from .kernel.subscripts import has_subscripts, tensor_names
from .nests.expressions import REDUCTIONS
from .rules.functions import RULE_FUNCTIONS
from .rules.moves import MOVE_FUNCTIONS

_FUNCTIONS = [*KERNEL_FUNCTIONS, *RULE_FUNCTIONS, *MOVE_FUNCTIONS, "finfo", "zip", "enumerate"]
_FUNCTIONS += REDUCTIONS


def misspellings(op: Op, catalogue: Catalogue) -> Iterator[CatalogueError]:
    """The names that mean nothing in any kind of expression, and so are certainly wrong."""
    values = [*op.parameters, *(arg.name for arg in op.outputs), *(v.name for v in op.types)]
    values += [*KERNEL_CONSTANTS, *catalogue.dtypes, *op.dim_names, "grad"]
    for code in op.codes:
        names = [node for node in code.nodes() if isinstance(node, ast.Name)]
        called = {node.func for node in code.nodes() if isinstance(node, ast.Call)}
        assigned = [name.id for name in names if isinstance(name.ctx, ast.Store)]
        if code is op.body and has_subscripts(op):  # Any name in a subscript may be an index.
            subscripts = (node for node in code.nodes() if isinstance(node, ast.Subscript))
            within = (part for node in subscripts for part in ast.walk(node.slice))
            assigned += [*tensor_names(op), *(n.id for n in within if isinstance(n, ast.Name))]
        for name in names:
            known = [*_FUNCTIONS, *catalogue.ops] if name in called else values + assigned
            if name.id not in known:
                what = "function" if name in called else "name"
                yield code.error(name, unknown(what, name.id, known))
