"""The `opforge` command."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import opforge
from opforge.cli import commands
from opforge.codegen.diagnostics import CatalogueError, RequestError

Command = Callable[[argparse.Namespace], int]

_EXIT_CODES = """exit codes:
  0  success
  1  the catalogue has mistakes, or a test has failed
  2  the command is wrong: an unknown option, file, op or dtype
  3  this machine lacks something: a compiler, a GPU, memory, or a folder to write to
"""


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text)


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _counts(text: str) -> list[int]:
    if not all(word.isdecimal() and int(word) > 0 for word in _names(text)):
        raise argparse.ArgumentTypeError(f"{text} is no list of positive integers")
    return [int(word) for word in _names(text)]


def _capabilities(text: str) -> list[int]:
    words = [re.fullmatch(r"(?:sm_)?(\d{1,2})\.?(\d)", word, re.ASCII) for word in _names(text)]
    if not words or not all(words):
        raise argparse.ArgumentTypeError(f"{text} is no list of architectures, such as 80,90")
    return [int(word[1] + word[2]) for word in words if word]


def _version(text: str) -> str:
    """As pip spells them, since it refuses a wheel whose name has another form."""
    number = "(0|[1-9][0-9]*)"
    parts = rf"{number}(\.{number})*((a|b|rc){number})?(\.post{number})?(\.dev{number})?"
    if not re.fullmatch(rf"{parts}(\+[a-z0-9]+(\.[a-z0-9]+)*)?", text):
        raise argparse.ArgumentTypeError(f"{text} is no version, such as 1.2.0 or 2.0rc1")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opforge",
        description="CPU and CUDA kernels from a YAML catalogue.",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"opforge {opforge.__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, run: Command) -> argparse.ArgumentParser:
        command = choices.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        return command

    def add_file(command: argparse.ArgumentParser, *, selects: bool) -> None:
        default = "a catalogue (default: the built-in one)"
        command.add_argument("file", nargs="?", type=_file, metavar="FILE", help=default)
        if selects:
            add_selection(command)

    def add_selection(command: argparse.ArgumentParser) -> None:
        for kind in ("ops", "dtypes"):
            command.add_argument(f"--{kind}", type=_names, metavar="A,B", help=f"only these {kind}")

    add("check", commands.check_files).add_argument("files", nargs="+", type=_file, metavar="FILE")
    generate = add("generate", commands.generate)
    add_file(generate, selects=True)
    generate.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    build = add("build", commands.build)
    build.add_argument("file", type=_file, metavar="FILE", help="a catalogue")
    build.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    add_selection(build)
    gpus = "add CUDA kernels for these compute capabilities"
    build.add_argument("--cuda", type=_capabilities, default=[], metavar="80,90", help=gpus)
    build.add_argument("--version", type=_version, default="0.1.0", help="default: %(default)s")
    add_file(add("list", commands.list_ops), selects=False)
    explain = add("explain", commands.explain_op)
    explain.add_argument("op", metavar="OP")
    add_file(explain, selects=False)
    test = add("test", commands.test)
    add_file(test, selects=True)
    test.add_argument("--strict", action="store_true", help="fail on a finding of the audit")
    bench = add("bench", commands.bench)
    add_file(bench, selects=True)
    sizes = "the sizes to time (default: %(default)s)"
    bench.add_argument(
        "--elements", type=_counts, default="16,65536,16777216", metavar="N,M", help=sizes
    )
    bench.add_argument("--device", default="cpu", type=opforge.Device, help="cpu (default) or cuda")
    add("schema", commands.schema)
    add("cmake-dir", commands.cmake_dir)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # For any locale.
    lacks = (opforge.CompilerError, opforge.DeviceError, MemoryError, ImportError, OSError)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except* (CatalogueError, opforge.CatalogueError) as mistakes:
        print(*mistakes.exceptions, sep="\n", file=sys.stderr)
        status = 1
    except* RequestError as refusals:
        print(f"opforge: error: {refusals.exceptions[0]}", file=sys.stderr)
        status = 2
    except* BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except* lacks as failures:
        print(f"opforge: error: {failures.exceptions[0]}", file=sys.stderr)
        status = 3
    return status
