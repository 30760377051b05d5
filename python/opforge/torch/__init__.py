"""A catalogue's ops as PyTorch's own, with autograd and fake tensors."""

import functools
import importlib
import itertools
import os
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

# First, as the imports below would fail obscurely on an old PyTorch.
from opforge.torch import _version  # noqa: F401

# isort: split
import torch

import opforge
from opforge import _core
from opforge._loading import compiler
from opforge.torch import _tensors
from opforge.torch._kernels import Entry
from opforge.torch._operators import Operators

__all__ = ["register"]

_registered: dict[opforge.Plugin | None, ModuleType] = {}
_lock = threading.Lock()


def register(catalogue: ModuleType | str | os.PathLike[str] = opforge) -> ModuleType:
    """
    A module of the catalogue's ops for PyTorch's tensors. Its name says where they are in
    `torch.ops`. `catalogue` is what `opforge.load` gave, the module of a wheel,
    a path, or `opforge` itself.
    """
    if isinstance(catalogue, str | os.PathLike):
        catalogue = opforge.load(catalogue)
    plugin = catalogue if isinstance(catalogue, opforge.Plugin) else None
    if plugin is None and catalogue not in (opforge, opforge.ops):
        raise TypeError(
            f"register: expected a loaded catalogue, a path or opforge, not {catalogue!r}"
        )
    with _lock:
        if plugin not in _registered:
            source = plugin._catalogue if plugin else _core.built_in_catalogue
            version = plugin._key if plugin else compiler.own_hash()
            _tag_compile_caches(version)
            _registered[plugin] = _define_all(source, _rules_of(plugin), version)
        return _registered[plugin]


def _tag_compile_caches(version: str) -> None:
    """
    torch.compile's caches know an op by its name. They would replay the graphs of one that has been
    edited since: with other shapes, or without what its gradient now reads.
    """
    if version not in torch.compiler.config.cache_key_tag:
        torch.compiler.config.cache_key_tag += f"-opforge{version}"


def _rules_of(plugin: opforge.Plugin | None) -> Mapping[str, Any]:
    if plugin is None:
        return vars(importlib.import_module("opforge._torch_rules"))  # The build writes it.
    rules: dict[str, Any] = {}
    exec(compile(plugin._torch_rules, f"<rules of {plugin.__name__}>", "exec"), rules)
    return rules


def _free_namespace(catalogue: _core.Catalogue) -> str:
    """An edited catalogue gets a number, as compiled graphs may still call the old ops."""
    ours = {module.__name__.removeprefix("torch.ops.") for module in _registered.values()}
    names = itertools.chain([catalogue.name], (f"{catalogue.name}_{n}" for n in itertools.count(2)))

    def is_free(name: str) -> bool:
        space = getattr(torch.ops, name)
        taken = (hasattr(space, op.name) for op in catalogue.descriptors)
        return name not in ours and isinstance(space, type(torch.ops.aten)) and not any(taken)

    for op in catalogue.descriptors:
        if hasattr(torch.ops.opforge_probe, op.name):
            raise ValueError(f"register: torch.ops has a use of its own for the name '{op.name}'")
    return next(filter(is_free, names))


def _define_all(catalogue: _core.Catalogue, rules: Mapping[str, Any], version: str) -> ModuleType:
    namespace = _free_namespace(catalogue)
    module = ModuleType(f"torch.ops.{namespace}", f"The ops of {catalogue.name}, for PyTorch.")
    # The ops last as long as the library does. If one is refused, the others go with it.
    library = vars(module)["_library"] = torch.library.Library(namespace, "FRAGMENT")
    for dtype in catalogue.dtypes:
        if counterpart := _tensors.torch_dtype(dtype):
            setattr(module, dtype.name, counterpart)
    # Each thread has its own tag, and one that traces an op may be compiling.
    on_trace = functools.partial(_tag_compile_caches, version)
    for op in catalogue.descriptors:
        own = (rules[f"{kind}_{op.name}"] for kind in ("shapes", "axes", "traits"))
        setattr(module, op.name, Operators(library, Entry(op, catalogue, *own), on_trace).op)
    return module
