"""A kernel's schedule: the regions that compute it, in order."""

import functools
from collections import Counter
from collections.abc import Sequence

from ..catalogue.model import Catalogue, Op, TensorArg
from ..diagnostics import CatalogueError
from ..limits import MAX_OPERANDS
from .facts import SLOW, Floats, chained_math
from .functions import SCANS
from .graph import Level, Node, in_order
from .program import Program
from .regions import Kind, Region, Write, is_loaded
from .row_plan import planned

Schedule = tuple[Region, ...]


@functools.lru_cache(64)
def schedule(program: Program, catalogue: Catalogue) -> Schedule:
    if _needs_rows(program):
        regions = _Scheduler(program, catalogue, has_rows=True).regions()
        if all(map(_is_within_limits, regions)):
            return regions
    regions = _Scheduler(program, catalogue, has_rows=False).regions()
    if program.checks or not all(map(_is_within_limits, regions)):
        cause = f"one kernel can read and write {MAX_OPERANDS} tensors at most"
        raise CatalogueError(program.op.body.at, cause)
    return regions


def may_be_summed(op: Op, arg: TensorArg) -> bool:
    """Whether the input can be broadcast, so that its gradient is a sum."""
    if op.over is not None or not op.shapes:
        return len(op.inputs) > 1
    return op.shapes[op.outputs[0].name].text != f"{arg.name}.shape"


def _is_within_limits(region: Region) -> bool:
    return max(len(region.operands) + len(region.writes), len(region.totals)) <= MAX_OPERANDS


def _needs_rows(program: Program) -> bool:
    """
    A lone reduction whose result no element needs has a region of its own, which takes any layout
    at the speed of memory. So does a mean, if it has no terms to compute. Terms with a chain of
    math functions are far from that speed, and gain by the loops of a row.
    """
    nodes = in_order(program.roots)
    totals = [node for node in nodes if node.is_total]
    if program.saves or program.checks or len(totals) != 1:
        return bool(program.saves or program.checks or totals)
    (total,) = totals
    if total.is_pick or program.is_backward or not program.reduced.issuperset(program.results):
        return True
    if chained_math([node for node in nodes if node.level == Level.FULL]):
        return True
    return total not in program.results.values() and not is_loaded(program, total.args[0])


class _Scheduler:
    def __init__(self, program: Program, catalogue: Catalogue, *, has_rows: bool) -> None:
        """Without rows, each reduction is a region, and leaves its result in memory."""
        self.program = program
        self.catalogue = catalogue
        self.has_rows = has_rows
        self._regions: list[Region] = []
        self._in_memory: set[Node] = set()
        self._pending = dict(program.results)  # The outputs that no region has written yet.

    def regions(self) -> Schedule:
        program = self.program
        nodes = in_order(program.roots)
        uses = Counter([*program.roots, *(arg for node in nodes for arg in node.args)])
        hoisted = set() if self.has_rows else self._slow_for_each_row(nodes)
        for node in nodes:
            if node in hoisted:
                self._to_memory(node)
            elif node.is_pass and not (self.has_rows and node.is_total):
                self._own_region(node, is_only_stored=uses[node] == 1)
        writes = [Write(node, target) for target, node in self._pending.items()]
        if not program.is_backward:
            writes += (Write(node, place) for place, node in enumerate(program.saves))
        if self.has_rows and writes:
            self._add(Kind.ROW, writes, checks=program.checks)
        elif writes:
            self._maps(writes)
        return tuple(self._regions)

    def _add(
        self,
        kind: Kind,
        writes: Sequence[Write],
        combiner: str | None = None,
        *,
        sums_gradient: bool = False,
        checks: tuple[tuple[Node, Node], ...] = (),
    ) -> None:
        held = frozenset(self._in_memory)
        region = Region(kind, self.program, tuple(writes), held, combiner, sums_gradient, checks)
        self._regions.append(planned(region, self.catalogue) if kind == Kind.ROW else region)

    def _slow_for_each_row(self, nodes: Sequence[Node]) -> set[Node]:
        """The largest slow expressions of whole rows that elements use, as in a mean's gradient."""
        slow: set[Node] = set()
        for node in nodes:
            is_per_row = node.level == Level.REDUCED and not node.is_pass
            if is_per_row and (node.op in SLOW or not slow.isdisjoint(node.args)):
                slow.add(node)
        floats = Floats(self.catalogue)
        users = (node for node in nodes if node.level == Level.FULL and not node.is_pass)
        found = {arg for node in users for arg in node.args if arg in slow and arg in floats}
        leaves = sum(node.op == "input" or node.is_pass or node.is_position for node in nodes)
        return found if len(found) + leaves + len(self.program.results) <= MAX_OPERANDS else set()

    def _to_memory(self, node: Node) -> None:
        if node in self._in_memory or is_loaded(self.program, node):
            return
        parts = in_order([node], self._in_memory.__contains__)
        reduces = any(part.is_total and part not in self._in_memory for part in parts)
        self._add(Kind.ROW if reduces else Kind.MAP, [Write(node)])
        self._in_memory.add(node)

    def _own_region(self, node: Node, *, is_only_stored: bool) -> None:
        """A reduction or a scan that is an output writes that itself."""
        can_store = not self.program.is_backward and (node.is_reduction or node.op in SCANS)
        targets = (arg for arg, value in self._pending.items() if value is node)
        target = next(targets, None) if can_store and is_only_stored else None
        if target is not None:
            del self._pending[target]
        before = set(self._in_memory)
        if node.is_reduction:
            self._add(Kind.REDUCE, [Write(node, target)], node.op)
        else:
            for arg in node.args:
                self._to_memory(arg)
            self._add(Kind.MIX, [Write(node, target)])
        self._in_memory = before | {node}  # Its arguments are cheaper to compute than to load.

    def _maps(self, writes: Sequence[Write]) -> None:
        """The sums come first, because a map may overwrite an input."""
        for write in writes:
            source = write.target.gradient_of if isinstance(write.target, TensorArg) else None
            if source and may_be_summed(self.program.op, source):
                self._add(Kind.REDUCE, [write], "sum", sums_gradient=True)
        for is_reduced in (True, False):
            if own := [w for w in writes if (w.target in self.program.reduced) == is_reduced]:
                self._add(Kind.MAP, own)
