"""The generator's command line, which the build calls."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .check import Selection, check, check_as_built_in
from .diagnostics import CatalogueError, RequestError
from .generate import generate
from .output import remove_stale, write_sources
from .project import write_project


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m codegen", description=__doc__)
    parser.add_argument(
        "product",
        choices=("sources", "cases", "project"),
        help="the library's sources, its test matrix, or a CMake project with the runtime",
    )
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--built-in", action="store_true", help="the catalogue is opforge's own")
    parser.add_argument("--ops", nargs="+", help="only these, with the ops that they need")
    parser.add_argument("--dtypes", nargs="+", help="kernels for these only")
    parser.add_argument(
        "--extent",
        choices=("all", "quick", "one-size"),
        default="all",
        help="of the matrix: `quick` has two dtypes for each op, and `one-size` one size of case",
    )
    return parser


def _run(options: argparse.Namespace) -> None:
    selection = Selection(options.ops, options.dtypes)
    if options.product == "project":
        write_project(options.catalogue, selection, options.output)
        return
    checked = (check_as_built_in if options.built_in else check)(options.catalogue, selection)
    if options.product == "sources":
        write_sources(options.output, generate(checked))
    else:
        from .cases.files import write_matrix  # Only tests need NumPy.

        remove_stale(options.output, write_matrix(checked, options.output, options.extent))


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    status = 0
    try:
        _run(options)
    except* CatalogueError as mistakes:
        print(*mistakes.exceptions, sep="\n", file=sys.stderr)
        status = 1
    except* RequestError as refusals:
        print(f"{options.catalogue}: error: {refusals.exceptions[0]}", file=sys.stderr)
        status = 1
    except* OSError as failures:
        print(f"{options.output}: error: cannot write: {failures.exceptions[0]}", file=sys.stderr)
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
