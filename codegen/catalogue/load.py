"""A whole catalogue file."""

import ast
import ctypes
import functools
import re
from pathlib import Path

from .. import cxx
from ..diagnostics import Report
from ..limits import MAX_OPS
from .dtypes import DType
from .load_dtypes import load_dtype, load_group
from .load_ops import load_op
from .model import Catalogue, Op, Roles, TypeSet
from .source import Code, Value, is_name, read_yaml

FORMAT_VERSION = 1
ROOT = Path(__file__).resolve().parents[2]  # Of a checkout, or of an installed copy.
BUILT_IN_PATH = ROOT / "ops.yaml"
SECTIONS = ("dtypes", "groups", "ops")


@functools.cache
def built_in_catalogue() -> Catalogue:
    return load_catalogue(BUILT_IN_PATH, None)


def load_catalogue(path: Path, base: Catalogue | None) -> Catalogue:
    """Without a base it is the built-in one. Raises CatalogueError, or a group of them."""
    report = Report()
    catalogue = read_catalogue(path, base, report)
    report.finish()
    return catalogue


def read_catalogue(
    path: Path, base: Catalogue | None, report: Report, content: bytes | None = None
) -> Catalogue:
    """The parts that are right. The report gets the mistakes of the others."""
    root = read_yaml(path, content)
    fields = root.fields_or_guesses(
        ("version", *SECTIONS, "namespace" if base else "roles"), report
    )
    with report.within():
        if "version" not in fields:
            raise root.error("the key 'version' is missing")
    if "version" in fields and fields["version"].integer() != FORMAT_VERSION:
        raise fields["version"].error(f"this version of opforge reads format {FORMAT_VERSION}")
    namespace = _namespace(fields.get("namespace"), path, report) if base else "opforge"
    sections: dict[str, list[tuple[Value, Value]]] = {name: [] for name in SECTIONS}
    for name in fields.keys() & SECTIONS:
        with report.within():
            sections[name] = fields[name].items()
    if (count := len(sections["ops"])) > MAX_OPS:
        cause = f"the file has {count} ops, and the limit is {MAX_OPS}; split it"
        raise sections["ops"][MAX_OPS][0].error(cause)

    dtypes, groups = _types(sections, namespace, base, report)
    ops: dict[str, Op] = dict(base.ops) if base else {}
    declared = (dtypes[key.data] for key, _ in sections["dtypes"] if key.data in dtypes)
    restated = tuple(dtype for dtype in declared if dtype.namespace != namespace)
    roles = base.roles if base else _roles(fields.get("roles", Value(None, root.at)))
    catalogue = Catalogue(namespace, base, dtypes, groups, ops, roles, restated)
    for key, entry in sections["ops"]:
        if report.gives_up(key.at):
            break
        ops.pop(key.data, None)
        mistakes = Report()
        with mistakes.within(at=key.at):
            ops[key.data] = load_op(key, entry, catalogue, mistakes)
        report.add(mistakes.errors, f"op '{key.data}'")
    declared_names = {key.data for section in sections.values() for key, _ in section}
    report.broken |= declared_names - {*dtypes, *groups, *ops}
    return catalogue


def _roles(entry: Value) -> Roles:
    def sign_of(spelling: Value) -> str:
        match Code.parse(spelling).expression:
            case ast.BinOp(op=sign) | ast.UnaryOp(op=sign) | ast.Compare(ops=[sign]):
                return type(sign).__name__
            case ast.Call(func=ast.Name(id=name)):
                return name.title()
        raise spelling.error("expected an operator, such as a + b")

    names = ("operators", "gradients", "functions")
    tables = entry.fields(names, names)
    return Roles(
        {sign_of(key): op.name() for key, op in tables["operators"].items()},
        *({key.name(): op.name() for key, op in tables[name].items()} for name in names[1:]),
    )


def _types(
    sections: dict[str, list[tuple[Value, Value]]],
    namespace: str,
    base: Catalogue | None,
    report: Report,
) -> tuple[dict[str, DType], dict[str, TypeSet]]:
    dtypes = dict(base.dtypes) if base else {}
    groups = dict(base.groups) if base else {}
    for key, entry in sections["dtypes"]:
        with report.within(f"dtype '{key.data}'", key.at):
            dtypes[key.data] = load_dtype(key, entry, namespace, dtypes)
    for key, entry in sections["groups"]:
        with report.within(f"group '{key.data}'", key.at):
            if key.name() in dtypes:
                raise key.error("a dtype has this name")
            groups[key.data] = load_group(entry, dtypes, groups)
    return dtypes, groups


def _namespace(given: Value | None, path: Path, report: Report) -> str:
    if given is not None:
        with report.within():
            if not _is_free(given.name()):
                raise given.error(f"'{given.data}' cannot be a C++ namespace")
            return given.name()
    words = re.findall(r"[A-Za-z0-9]+", path.stem)
    return "_".join(words if _is_free("_".join(words)) else ["ops", *words])


def _is_free(name: str) -> bool:
    # C++ refuses a namespace that has the name of a global function, such as `random`.
    is_function = name == "main" or hasattr(ctypes.CDLL(None), name)
    return is_name(name) and cxx.identifier(name) == name and not is_function
