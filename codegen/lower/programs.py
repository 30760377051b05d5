"""All that a kernel runs as: forward, backward, and backward from what the forward kernel saved."""

from dataclasses import dataclass

from ..catalogue.model import Catalogue
from ..diagnostics import CatalogueError
from ..kernel.backward import derived
from ..kernel.program import Program
from ..kernel.regions import Kind
from ..kernel.saving import saving
from ..kernel.schedule import schedule
from ..kernel.simplify import simplified
from .backward import backward_signature


@dataclass(frozen=True)
class Programs:
    forward: Program
    backward: Program | None = None
    from_saved: Program | None = None


def programs_of(written: Program, catalogue: Catalogue) -> Programs:
    op, forward = written.op, simplified(written, catalogue)
    if None not in op.gradients.values():
        return Programs(forward)
    backward = derived(forward, backward_signature(op), catalogue)
    found = saving(forward, backward, catalogue)
    if found is None or (
        found.forward.saves and not _are_rows(catalogue, forward, found.forward, found.backward)
    ):
        return Programs(forward, backward)
    return Programs(found.forward, backward, found.backward)


def _are_rows(catalogue: Catalogue, *programs: Program) -> bool:
    """Whether each is one row region. Only those save and read values for each row."""
    try:
        return all([r.kind for r in schedule(p, catalogue)] == [Kind.ROW] for p in programs)
    except CatalogueError:
        return False
