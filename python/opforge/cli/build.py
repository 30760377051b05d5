"""Compiles a catalogue into a wheel."""

import base64
import functools
import hashlib
import itertools
import json
import os
import sys
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import opforge
from opforge import _core
from opforge._loading import compiler, wheels
from opforge._loading.plugins import Plugin, on_all_cores
from opforge.codegen import units
from opforge.codegen.check import Checked
from opforge.codegen.diagnostics import CatalogueError, RequestError
from opforge.codegen.generate import type_stubs
from opforge.codegen.output import render

_NEEDED_PACKAGES = ("opforge", "numpy", "ml_dtypes", "scipy", "jinja2", "ruamel", "torch")


def build_wheel(
    checked: Checked, file: Path, folder: Path, version: str, capabilities: Sequence[int]
) -> Path:
    name = checked.catalogue.namespace
    if name in sys.stdlib_module_names or name in _NEEDED_PACKAGES:
        raise RequestError(f"a package named {name} would hide another; change the `namespace`")
    toolchain = compiler.find_toolchain(with_cuda=bool(capabilities))
    folder.mkdir(parents=True, exist_ok=True)  # Before the long part.
    data = units.units(checked) | {
        "file": file.name,
        "capabilities": sorted(set(capabilities)),
        "second_derivatives": _second_derivatives(checked),
    }
    needs = {"needed": opforge.__version__, "source_hash": compiler.source_hash()}
    files = {
        "__init__.py": render("wheel_init.py.j2", name=name, version=version, **needs).encode(),
        "__init__.pyi": type_stubs(checked).encode(errors="replace"),
        "py.typed": b"",
        wheels.DATA_FILE: json.dumps(data).encode(),
        **_machine_code(data, toolchain),
    }
    return _write(folder, name, version, {f"{name}/{path}": own for path, own in files.items()})


def _second_derivatives(checked: Checked) -> dict[str, Any]:
    """Of the kernels with subscripts. For one that has none, the reason."""

    def derive(op: str) -> Any:
        try:
            return units.derivative_unit(checked.catalogue, op, 2)
        except CatalogueError as error:
            return error.cause

    return {op.name: derive(op.name) for op in checked.ops if op.has_next_derivative}


def _machine_code(data: dict[str, Any], toolchain: compiler.Toolchain) -> dict[str, bytes]:
    code, isas = _core.Compiler(toolchain), compiler.instruction_sets()
    code.set_quiet(True)
    plugin = Plugin(Path(data["file"]), "", data, code, functools.partial(wheels.derivative, data))
    gpus = [_core.GpuTarget(capability, False) for capability in data["capabilities"]]
    gpus += [_core.GpuTarget(capability, True) for capability in data["capabilities"][:1]]

    def pieces_of(op: _core.Descriptor) -> list[_core.Piece]:
        print(f"opforge: compiling {plugin.__name__}.{op.name}\n", end="", file=sys.stderr)
        has_second = isinstance(data["second_derivatives"].get(op.name), dict)
        second = _core.pieces(op, 2, isas[:1], gpus) if has_second else []
        return _core.pieces(op, 1, isas, gpus) + second

    found = on_all_cores(pieces_of, plugin._catalogue.descriptors)
    pieces = {piece.file_name: piece for piece in itertools.chain(*found)}
    finished = itertools.count(1)

    def image(piece: _core.Piece) -> bytes:
        content = code.image(piece)
        if (count := next(finished)) % 10 == 0 or count == len(pieces):
            print(f"opforge: compiled {count} of {len(pieces)} parts\n", end="", file=sys.stderr)
        return content

    images = on_all_cores(image, pieces.values())
    return {f"{wheels.CODE_FOLDER}/{name}": own for name, own in zip(pieces, images, strict=True)}


def _write(folder: Path, name: str, version: str, package: Mapping[str, bytes]) -> Path:
    """The tag names no Python and no ABI of Python's, because the code links neither."""
    tag = f"py3-none-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"
    stem = f"{name.lower()}-{version}"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        f"Requires-Dist: opforge=={opforge.__version__}\n",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: opforge\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files = {**package, **{f"{stem}.dist-info/{k}": text.encode() for k, text in metadata.items()}}
    record = f"{stem}.dist-info/RECORD"
    lines = [
        f"{path},sha256={_digest(content)},{len(content)}\n" for path, content in files.items()
    ]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    wheel = folder / f"{stem}-{tag}.whl"
    partial = folder / f".{stem}.{os.getpid()}"
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            for path, content in files.items():
                entry = zipfile.ZipInfo(path)  # With a fixed date, so that a build can be repeated.
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return partial.replace(wheel)
    finally:
        partial.unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
