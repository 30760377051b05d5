"""What each command does. A docstring is the command's help."""

import shutil
import sys
import textwrap
from argparse import Namespace
from dataclasses import replace
from typing import Any

import opforge
from opforge import _core
from opforge._loading.compiler import PACKAGE
from opforge.cli.build import build_wheel
from opforge.codegen.cases.agreement import shape_warning
from opforge.codegen.catalogue.load import ROOT
from opforge.codegen.check import Checked, Selection, check, named
from opforge.codegen.diagnostics import CatalogueError, RequestError
from opforge.codegen.explain import explain
from opforge.codegen.project import write_project


def check_files(options: Namespace) -> int:
    """report every mistake in catalogues"""
    mistakes: list[Exception] = []
    for path in options.files:
        try:
            checked = check(path)
            warnings = (shape_warning(own.op, checked.catalogue) for own in checked.ops)
            sys.stderr.writelines(f"{warning}\n" for warning in warnings if warning)
            ops, dtypes = len(checked.ops), len(checked.catalogue.own_dtypes)
            print(f"{path}: no mistakes in {_counted(ops, 'op')} and {_counted(dtypes, 'dtype')}")
        except* CatalogueError as group:
            mistakes += group.exceptions
    if mistakes:
        raise ExceptionGroup("the catalogues have mistakes", mistakes)
    return 0


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def generate(options: Namespace) -> int:
    """write a CMake project that builds the ops without Python"""
    checked = write_project(options.file, Selection(options.ops, options.dtypes), options.output)
    target = checked.catalogue.namespace
    print(f"{options.output}: {_counted(len(checked.ops), 'op')}, as the CMake target {target}")
    return 0


def build(options: Namespace) -> int:
    """compile a catalogue into a wheel, whose users need no compiler"""
    selection = Selection(options.ops, options.dtypes, every_form=bool(options.cuda))
    checked = check(options.file, selection)
    named("op", options.ops or (), {op.name: op for op in checked.catalogue.own_ops})
    print(build_wheel(checked, options.file, options.output, options.version, options.cuda))
    return 0


def list_ops(options: Namespace) -> int:
    """list a catalogue's ops"""
    ops = sorted(check(options.file).catalogue.own_ops, key=lambda op: op.name)
    width = max((len(op.name) for op in ops), default=0) + 2
    room = max(shutil.get_terminal_size().columns - width, 40)
    for op in ops:
        print(f"{op.name:{width}}{textwrap.shorten(op.doc, room, placeholder=' ...')}".rstrip())
    return 0


def explain_op(options: Namespace) -> int:
    """show an op's dtypes, shape rule, gradient, schedule and generated code"""
    catalogue = check(options.file, Selection([options.op])).catalogue
    op = catalogue.ops[options.op]
    print(explain(op, catalogue.home_of(op)))
    return 0


def _compiled(options: Namespace) -> tuple[Checked, _core.Catalogue]:
    """The selected ops, without those that they only call."""
    checked = check(options.file, Selection(options.ops, options.dtypes))
    if options.ops is not None:
        own = {op.name: op for op in checked.ops}
        checked = replace(checked, ops=named("op", options.ops, own))
    if not checked.ops:
        raise RequestError("there is no op to run")
    is_own = options.file is not None
    return checked, opforge.load(options.file)._catalogue if is_own else _core.built_in_catalogue


def test(options: Namespace) -> int:
    """run the accuracy audit and the test matrix; this runs each `reference` as Python"""
    from opforge.cli.audit import run_audit  # SciPy is slow to import.
    from opforge.cli.matrix import run_matrix

    checked, catalogue = _compiled(options)
    is_accurate = run_audit(checked, catalogue, is_strict=options.strict)
    return 0 if run_matrix(checked, catalogue, options.dtypes) and is_accurate else 1


def bench(options: Namespace) -> int:
    """time each op and its gradient beside a plain copy"""
    from opforge.cli.timing import run_benchmark

    checked, catalogue = _compiled(options)
    dtypes: list[Any] = named("dtype", options.dtypes or ["float32"], checked.catalogue.dtypes)
    run_benchmark(checked, catalogue, dtypes, options.elements, options.device)
    return 0


def schema(_: Namespace) -> int:
    """print the catalogue's JSON Schema, for editors"""
    print((ROOT / "codegen/catalogue/schema.json").read_text(), end="")
    return 0


def cmake_dir(_: Namespace) -> int:
    """print the folder for CMake's -Dopforge_DIR"""
    installed = PACKAGE / "cmake"
    print(installed if installed.is_dir() else (PACKAGE / "libopforge.so").resolve().parent)
    return 0
