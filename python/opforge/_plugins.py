"""Users' own catalogues, checked when they are loaded, and compiled as their ops are called."""

import functools
import hashlib
import marshal
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opforge import _compiler, _core, _numpy


class CatalogueError(ValueError):
    """A catalogue has mistakes. The message shows them all."""

    __module__ = "opforge"


class Plugin(ModuleType):
    """A loaded catalogue: a module of its ops and dtypes."""

    __module__ = "opforge"

    def __init__(self, path: Path, catalogue: _core.Catalogue, key: str, shape_rules: str) -> None:
        super().__init__(catalogue.name, f"The ops and dtypes of {path.name}.")
        contents = catalogue.contents(catalogue.name)
        vars(self).update(contents)
        self.__all__ = [name for name in contents if contents[name] is not _core.built_in.get(name)]
        self.__file__ = str(path)
        self._catalogue = catalogue
        self._key = key
        self._shape_rules = shape_rules
        _numpy.add_dtypes(catalogue.dtypes)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


_loaded: dict[tuple[str, _compiler.Toolchain], Plugin] = {}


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
    toolchain = _toolchain(_core.cuda_device_count() > 0 if cuda is None else cuda)
    _core.check_cache_folder()
    # The file's stem counts, as it is the default namespace.
    source = ascii((file.stem, sys.version, _compiler.own_hash())).encode() + content
    key = hashlib.sha256(source).hexdigest()[:32]
    if (key, toolchain) not in _loaded:
        data = marshal.loads(_core.cached(source, lambda: _generate(file, content)))
        derivative = functools.partial(_derivative, source, file, content)
        catalogue = _core.add_plugin(data, toolchain, derivative)
        _loaded.setdefault((key, toolchain), Plugin(file, catalogue, key, data["shape_rules"]))
    plugin = _loaded[key, toolchain]
    _core.set_quiet(plugin._catalogue, quiet)
    if ahead:
        _compile_ahead(plugin._catalogue, with_cuda=toolchain.has_cuda)
    return plugin


def _toolchain(with_cuda: bool) -> _compiler.Toolchain:
    if with_cuda and not _compiler.has_cuda():
        raise _core.CompilerError("opforge was built without CUDA, so a catalogue cannot have it")
    if with_cuda:
        _core.require_nvrtc()
    return _compiler.find_toolchain(with_cuda=with_cuda)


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


def _derivative(source: bytes, path: Path, content: bytes, op: str, order: int) -> Any:
    def generate() -> bytes:
        from opforge.codegen import diagnostics, units
        from opforge.codegen.catalogue.load import read_catalogue

        catalogue = read_catalogue(path, _built_in(), diagnostics.Report(), content)
        try:
            return marshal.dumps(units.derivative_unit(catalogue, op, order))
        except diagnostics.CatalogueError as error:
            raise CatalogueError(
                f"{op} has no derivative of order {order}: {error.cause}"
            ) from None

    return marshal.loads(_core.cached(ascii((op, order)).encode() + source, generate))


@functools.cache
def _built_in() -> Any:
    """Reading it takes longer than checking a user's file. The cache is as private as for code."""
    from opforge.codegen.catalogue.load import built_in_catalogue

    key = ascii(("built-in", sys.version, _compiler.own_hash())).encode()
    return pickle.loads(_core.cached(key, lambda: pickle.dumps(built_in_catalogue())))


def _compile_ahead(catalogue: _core.Catalogue, *, with_cuda: bool) -> None:
    present = set(map(_core.compute_capability, range(_core.cuda_device_count())))
    capabilities = (sorted(present) or _compiler.built_capabilities()) if with_cuda else []
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        list(pool.map(lambda op: _core.compile_ahead(op, capabilities), catalogue.descriptors))
    finally:
        pool.shutdown(cancel_futures=True)
