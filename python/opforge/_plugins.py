"""Users' own catalogues, compiled and loaded while Python runs."""

import functools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opforge import _compiler, _core, _numpy, _plugin_cache


class CatalogueError(ValueError):
    """A catalogue has mistakes. The message shows them all."""

    __module__ = "opforge"


class Plugin(ModuleType):
    """A loaded catalogue: a module of its ops and dtypes."""

    __module__ = "opforge"

    def __init__(self, path: Path, folder: Path) -> None:
        catalogue = _core.load_plugin(bytes(folder / _compiler.LIBRARY))
        super().__init__(catalogue.name, f"The ops and dtypes of {path.name}.")
        contents = catalogue.contents(catalogue.name)
        vars(self).update(contents)
        self.__all__ = [name for name in contents if contents[name] is not _core.built_in.get(name)]
        self.__file__ = str(path)
        self._catalogue = catalogue
        self._key = folder.name
        self._shape_rules = (folder / _plugin_cache.SHAPE_RULES).read_bytes()
        _numpy.add_dtypes(catalogue.dtypes)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


_loaded: dict[str, Plugin] = {}


def load(path: str | os.PathLike[str], *, cuda: bool | None = None, quiet: bool = False) -> Plugin:
    """
    The ops and dtypes of a catalogue file. It is compiled the first time, and then kept in a cache.

    After an edit, loading it again gives the new ops, and the old ones stay valid. CUDA kernels are
    compiled for the GPUs present, unless `cuda` says otherwise. `quiet` hides the progress.
    """
    file = Path(path).expanduser()
    content = file.read_bytes()  # Once, so that the key and the code cannot differ.
    toolchain = _toolchain(_core.cuda_device_count() > 0 if cuda is None else cuda)

    def fill(folder: Path) -> None:
        _generate(file, content, folder)
        toolchain.build(folder, (lambda *_: None) if quiet else _progress(file.name))

    key = _plugin_cache.key_of(file, content, toolchain)
    if key not in _loaded:
        _loaded.setdefault(key, Plugin(file, _plugin_cache.entry(key, fill)))
    return _loaded[key]


def _toolchain(with_cuda: bool) -> _compiler.Toolchain:
    if not with_cuda:
        return _compiler.Toolchain(_compiler.find_cxx())
    nvcc = _compiler.find_nvcc()
    capabilities = map(_core.compute_capability, range(_core.cuda_device_count()))
    architectures = _compiler.architectures_for(capabilities, nvcc)
    return _compiler.Toolchain(_compiler.find_cxx(), nvcc, architectures)


def _generate(path: Path, content: bytes, folder: Path) -> None:
    # Importing the generator takes longer than all of a cached load.
    from opforge.codegen import check, diagnostics, generate, output

    mistakes = ""
    try:
        output.write_sources(folder, generate.generate(check.check(path, content=content)))
    except* diagnostics.CatalogueError as group:
        mistakes = "\n".join(map(str, group.exceptions))
    if mistakes:
        raise CatalogueError(mistakes)


def _progress(name: str) -> Callable[[int, int], None]:
    """One line, which grows, so that it suits a terminal, a notebook and a log."""
    show, start = functools.partial(print, file=sys.stderr, flush=True), time.monotonic()

    def report(done: int, steps: int) -> None:
        if done == 0:
            show(f"opforge: compiling {name} in {steps} steps ", end="")
        elif done < steps:
            show(".", end="")
        else:
            show(f". {time.monotonic() - start:.1f} s")

    return report
