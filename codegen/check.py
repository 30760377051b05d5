"""From a file to its lowered ops, all or some of them, or else to all of its mistakes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from . import cxx
from .catalogue.dtypes import BOOL, INT64
from .catalogue.load import BUILT_IN_PATH, built_in_catalogue, read_catalogue
from .catalogue.model import Catalogue, Op
from .diagnostics import CatalogueError, Report, RequestError, unknown
from .limits import room_to_recurse
from .lower.ops import LoweredOp, lower_op
from .misspellings import misspellings

_RUNTIME_NAMESPACES = """
    autograd body compile composition cpu cuda detail expansion generated graphs kernels math
    moves native operators rule tree views
"""

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Selection:
    """Names of ops and of dtypes. None stands for all."""

    ops: Sequence[str] | None = None
    dtypes: Sequence[str] | None = None
    every_form: bool = False  # Of the CUDA kernels.


EVERYTHING = Selection()


@dataclass(frozen=True)
class Checked:
    catalogue: Catalogue
    ops: list[LoweredOp]  # Its own: the selected ones, and all that those call.
    built_in_ops: list[str]  # Those of another catalogue that are selected or called.


def check(path: Path | None, selection: Selection = EVERYTHING) -> Checked:
    """A user's catalogue, or without a path the built-in one. Raises CatalogueError, or a group."""
    if path is None:
        return check_as_built_in(BUILT_IN_PATH, selection)
    report = Report()
    return _lowered(read_catalogue(path, built_in_catalogue(), report), selection, report)


def check_content(path: Path, content: bytes, built_in: Catalogue) -> Checked:
    """A user's file as it was read earlier."""
    report = Report()
    return _lowered(read_catalogue(path, built_in, report, content), EVERYTHING, report)


def check_as_built_in(path: Path, selection: Selection) -> Checked:
    report = Report()
    catalogue = read_catalogue(path, None, report)
    if selection.ops is not None:
        selection = replace(selection, ops=[*selection.ops, *catalogue.roles.gradients.values()])
    return _lowered(catalogue, selection, report)


def named(what: str, names: Collection[str], entries: Mapping[str, Entry]) -> list[Entry]:
    for name in names:
        if name not in entries:
            raise RequestError(unknown(what, name, entries))
    return [entries[name] for name in names]


@room_to_recurse()
def _lowered(catalogue: Catalogue, selection: Selection, report: Report) -> Checked:
    if report.errors:  # A selected name may be that of a broken entry.
        selection = EVERYTHING
    if selection.dtypes is not None:
        # Masks and indices have these two, whatever the data has.
        dtypes = [*named("dtype", selection.dtypes, catalogue.dtypes), BOOL, INT64]
        catalogue = replace(catalogue, selected_dtypes=frozenset(dtypes))
    catalogue = replace(catalogue, needs_every_form=selection.every_form)
    own = catalogue.own_ops
    wanted = list(own) if selection.ops is None else named("op", selection.ops, catalogue.ops)
    lowered: dict[Op, LoweredOp | None] = {}
    for op in wanted:
        if op.namespace == catalogue.namespace and op not in lowered:
            if report.gives_up(op.at):
                break
            lowered[op] = found = _lower_or_report(op, catalogue, report)
            wanted.extend(found.callees if found else ())
    ops = [found for op in own if (found := lowered.get(op))]
    _check_names(ops, catalogue, report)
    report.finish()
    return Checked(catalogue, ops, sorted({op.name for op in wanted if op not in lowered}))


def _lower_or_report(op: Op, catalogue: Catalogue, report: Report) -> LoweredOp | None:
    subject = f"op '{op.name}'"
    with report.within(subject, op.at):
        return lower_op(op, catalogue)
    reported = {error.at for error in report.errors}
    report.add(
        (error for error in misspellings(op, catalogue) if error.at not in reported), subject
    )
    return None


def _check_names(ops: Sequence[LoweredOp], catalogue: Catalogue, report: Report) -> None:
    taken = {cxx.identifier(d.name): f"the dtype '{d.name}'" for d in catalogue.own_dtypes}
    if catalogue.base is None:  # The built-in ops share their namespace with the runtime.
        taken |= dict.fromkeys(_RUNTIME_NAMESPACES.split(), "a namespace of the runtime")
    for op in ops:
        names = [n for api in op.apis for n in (cxx.identifier(api.name), f"{api.name}_into")]
        if clash := next((name for name in names if name in taken), None):
            cause = f"its function '{clash}' clashes with {taken[clash]}"
            report.add([CatalogueError(op.op.at, cause)], f"op '{op.name}'")
        taken |= dict.fromkeys(names, f"one of the op '{op.name}'")
