"""Users' own catalogues, checked when they are loaded, and compiled as their ops are called."""

import functools
import hashlib
import itertools
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from opforge import _core
from opforge._interchange import numpy as _numpy
from opforge._loading import compiler

Item = TypeVar("Item")
Result = TypeVar("Result")


class CatalogueError(ValueError):
    """A catalogue has mistakes. The message shows them all."""

    __module__ = "opforge"


class Plugin(ModuleType):
    """A loaded catalogue: a module of its ops and dtypes."""

    __module__ = "opforge"

    def __init__(
        self,
        path: Path,
        key: str,
        data: dict[str, Any],
        code: _core.CodeSource,
        derivative: Callable[[str, int], Any],
    ) -> None:
        """`data` is what codegen/units.py gives, and `derivative` gives more by op and order."""
        catalogue = _core.add_plugin(data, code, derivative)
        super().__init__(catalogue.name, f"The ops and dtypes of {path.name}.")
        contents = catalogue.contents(catalogue.name)
        vars(self).update(contents)
        self.__all__ = [name for name in contents if contents[name] is not _core.built_in.get(name)]
        self.__file__ = str(path)
        self._catalogue = catalogue
        self._code = code
        self._key = key
        self._torch_rules: str = data["torch_rules"]
        _numpy.add_dtypes(catalogue.dtypes)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


_loaded: dict[tuple[str, compiler.Toolchain], tuple[Plugin, _core.Compiler]] = {}


def load(
    path: str | os.PathLike[str],
    *,
    cuda: bool | None = None,
    quiet: bool = False,
    ahead: bool = False,
) -> Plugin:
    """
    The ops and dtypes of a catalogue file. The whole file is checked now. An op is compiled at its
    first call, or now with `ahead`, and is then kept in a cache.

    After an edit, loading it again gives the new ops, and the old ones stay valid. The ops run on
    GPUs if there are any, unless `cuda` says otherwise. `quiet` hides the progress.
    """
    file = Path(path).expanduser()
    content = file.read_bytes()  # Once, so that the key and the code cannot differ.
    with_cuda = _core.cuda_device_count() > 0 if cuda is None else cuda
    toolchain = compiler.find_toolchain(with_cuda=with_cuda)
    _core.check_cache_folder()
    # The file's stem counts, as it is the default namespace.
    source = ascii((file.stem, sys.version, compiler.own_hash())).encode() + content
    key = hashlib.sha256(source).hexdigest()[:32]
    if (key, toolchain) not in _loaded:
        data = marshal.loads(_core.cached(source, lambda: _generate(file, content)))
        code, derivative = (
            _core.Compiler(toolchain),
            functools.partial(_derivative, source, file, content),
        )
        _loaded.setdefault((key, toolchain), (Plugin(file, key, data, code, derivative), code))
    plugin, code = _loaded[key, toolchain]
    code.set_quiet(quiet)
    if ahead:
        _compile_ahead(plugin, with_cuda=with_cuda)
    return plugin


def _generate(path: Path, content: bytes) -> bytes:
    # Importing the generator takes longer than all of a cached load.
    from opforge.codegen import check, diagnostics, units

    mistakes = ""
    try:
        data = units.units(check.check_content(path, content, _built_in()))
    except* diagnostics.CatalogueError as group:
        mistakes = "\n".join(map(str, group.exceptions))
    if mistakes:
        raise CatalogueError(mistakes)
    return marshal.dumps(data)


def _derivative(source: bytes, path: Path | None, content: bytes, op: str, order: int) -> Any:
    """Without a path, of a built-in op."""

    def generate() -> bytes:
        from opforge.codegen import diagnostics, units
        from opforge.codegen.catalogue.load import read_catalogue

        base = _built_in()
        catalogue = read_catalogue(path, base, diagnostics.Report(), content) if path else base
        try:
            return marshal.dumps(units.derivative_unit(catalogue, op, order))
        except diagnostics.CatalogueError as error:
            raise CatalogueError(
                f"{op} has no derivative of order {order}: {error.cause}"
            ) from None

    return marshal.loads(_core.cached(ascii((op, order)).encode() + source, generate))


@functools.cache
def built_in_derivatives() -> _core.Catalogue:
    """It has no ops, and compiles those derivatives of built-in ones that the library lacks."""
    toolchain = compiler.find_toolchain(with_cuda=_core.cuda_device_count() > 0)
    dtypes = [{"name": dtype.name} for dtype in _core.built_in_catalogue.dtypes]
    source = ascii((sys.version, compiler.own_hash())).encode()
    derivative = functools.partial(_derivative, source, None, b"")
    data = {"name": _core.built_in_catalogue.name, "dtypes": dtypes, "ops": []}
    return _core.add_plugin(data, _core.Compiler(toolchain), derivative)


@functools.cache
def _built_in() -> Any:
    """Reading it takes longer than checking a user's file. The cache is as private as for code."""
    from opforge.codegen.catalogue.load import built_in_catalogue

    key = ascii(("built-in", sys.version, compiler.own_hash())).encode()
    return pickle.loads(_core.cached(key, lambda: pickle.dumps(built_in_catalogue())))


def _compile_ahead(plugin: Plugin, *, with_cuda: bool) -> None:
    present = set(map(_core.compute_capability, range(_core.cuda_device_count())))
    capabilities = (sorted(present) or compiler.built_capabilities()) if with_cuda else []
    gpus = [_core.GpuTarget(capability, False) for capability in capabilities]
    isas = [_core.instruction_set()]
    found = on_all_cores(lambda op: _core.pieces(op, 1, isas, gpus), plugin._catalogue.descriptors)
    on_all_cores(lambda piece: len(plugin._code.image(piece)), itertools.chain(*found))


def on_all_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
