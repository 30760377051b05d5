"""The processor cannot foresee a row that data choose, so the CPU's loops ask for a later one."""

from ..kernel.graph import Node
from ..nests.model import Array, folds_in, is_box, reads_in
from .nest_text import NestText

_ROWS_AHEAD = 4


def later_row(text: NestText, lanes: Node, read: Node) -> Node | None:
    """The same access a few turns of a loop later, or None if a prefetch would not repay."""
    algebra, free = text.algebra, text.algebra.free(read)
    chosen = algebra.free_in(filter(algebra.is_from_data, read.args))
    is_used_once = all(free.union(text.parts).issuperset(scope.counters) for scope in text.stack)
    is_cheap = not folds_in(read.args) and all(
        _is_ready(text, r.value) for r in reads_in(read.args)
    )
    if lanes in chosen or not is_used_once or not is_cheap:
        return None
    # A window is too short to look ahead in. Another loop's bounds must stay as they are.
    bounds = algebra.free_in(end for variable in free for end in variable.args)
    options = [v for v in chosen - bounds if not (is_box(v) and v.args[1] in algebra.windows)]
    if not options:
        return None
    step = max(reversed(algebra.in_order(options)), key=text.binding)
    turns = _ROWS_AHEAD if text.binding(step) == max(map(text.binding, chosen)) else 1
    return algebra.substituted(read, {step: algebra.add(step, turns)})


def _is_ready(text: NestText, array: Array) -> bool:
    """Whether no other thread may be writing it."""
    is_held = array in text.storage and text.storage[array].is_held
    return is_held or all(own.target is not array for own in text.operands.launch.statements)
