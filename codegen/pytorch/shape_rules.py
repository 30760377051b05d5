"""An op's shape rule in Python, for sizes that are symbols and cannot pass through C++."""

from ..catalogue.model import Catalogue, Op
from ..rules.compositions import Composition
from .rewriting import Rewriter, opening, returning


def shape_rule(op: Op, catalogue: Catalogue) -> list[str]:
    if not op.shapes:
        calls = Composition(op, catalogue).op_calls if op.body_kind == "compose" else {}
        body = map(Rewriter(op, catalogue, op.body, calls).text, op.body.statements)
        return [*opening(op), *body, returning([f"v_{arg.name}" for arg in op.outputs])]
    results = []
    for arg in op.outputs:
        code = op.shapes[arg.name]
        shape = Rewriter(op, catalogue, code).text(code.expression)
        results.append(f"f['{'tensors' if arg.is_list else 'tensor'}']({shape})")
    return [*opening(op), returning(results)]
