"""A catalogue's ops as PyTorch's own, with autograd and fake tensors."""

import importlib
import itertools
import os
import threading
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

# First, as the imports below would fail obscurely on an old PyTorch.
from opforge.torch import _version  # noqa: F401

# isort: split
import torch
from torch.utils._pytree import tree_map_only

import opforge
from opforge import _compiler, _core
from opforge.torch import _batches, _derivatives, _saving, _tensors
from opforge.torch._autograd import AutogradKernel, Derivative, Saving
from opforge.torch._kernels import BackwardKernel, Kernel
from opforge.torch._signature import Signature

__all__ = ["register"]

_registered: dict[opforge.Plugin | None, ModuleType] = {}
_lock = threading.Lock()


def register(catalogue: ModuleType | str | os.PathLike[str] = opforge) -> ModuleType:
    """
    A module of the catalogue's ops for PyTorch's tensors. Its name says where they are in
    `torch.ops`. `catalogue` is what `opforge.load` gave, a path, or `opforge` itself.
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
            version = plugin._key if plugin else _compiler.own_hash()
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
        return vars(importlib.import_module("opforge._shape_rules"))  # The build writes it.
    rules: dict[str, Any] = {}
    exec(compile(plugin._shape_rules, f"<shape rules of {plugin.__name__}>", "exec"), rules)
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
    for op in catalogue.descriptors:
        defined = _define_op(library, op, catalogue, rules[f"op_{op.name}"], version)
        setattr(module, op.name, defined)
    return module


def _define_op(
    library: torch.library.Library,
    op: _core.Descriptor,
    catalogue: _core.Catalogue,
    rule: Any,
    version: str,
) -> Callable[..., Any]:
    kernel = Kernel(op, catalogue, is_backward=False)
    derivative: Derivative | None = _derivatives.NoDerivative(kernel) if op.inputs else None
    saving = None
    if op.backward is not None:
        backward = BackwardKernel(op.backward, catalogue)
        higher = _derivatives.HigherDerivatives(backward)
        backward_op = _define(library, backward, backward.fake_gradients, higher)
        derivative = _derivatives.FirstDerivative(kernel, backward_op)
        if op.from_saved is not None:
            shorter = BackwardKernel(op.from_saved, catalogue, f"{op.name}__from_saved")
            shorter_op = _define(library, shorter, shorter.fake_gradients, None)
            saving = _saving.SavingDerivative(kernel, backward_op, shorter_op, catalogue)

    def fake(*arguments: Any, **keywords: Any) -> Any:
        _tag_compile_caches(version)  # Each thread has its own tag, and this one is compiling.
        return kernel.fake(rule, *arguments, **keywords)

    defined = _define(
        library, kernel, fake, None if kernel.signature.updated else derivative, saving
    )
    defined.__doc__ = op.doc
    if kernel.signature.lists or kernel.signature.number_names:
        _prepare_attributes(defined, kernel.signature)
    return defined


def _define(
    library: torch.library.Library,
    kernel: Kernel,
    fake: Callable[..., Any],
    derivative: Derivative | None,
    saving: Saving | None = None,
) -> Callable[..., Any]:
    tags = [torch.Tag.pt2_compliant_tag]
    tags += [torch.Tag.dynamic_output_shape] * kernel.op.is_data_dependent
    name = f"{library.ns}::{kernel.name}"
    try:
        torch.library.define(name, kernel.signature.schema, lib=library, tags=tags)
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"register: PyTorch refuses a name in {name}: {error}") from None
    torch.library.register_kernel(name, None, kernel.run, lib=library)
    torch.library.register_fake(name, fake, lib=library)
    defined: Callable[..., Any] = getattr(getattr(torch.ops, library.ns), kernel.name).default
    if derivative is not None:
        run = torch.compiler.disable(AutogradKernel(kernel, defined, derivative, saving).run)
        library.impl(kernel.name, run, "Autograd", with_keyset=True)
    if kernel.signature.updated or kernel.signature.silently_updated:
        library.impl(kernel.name, _through_negation(defined), "Negative")
    elif any(kernel.gives_lists) or any(spec.is_list for spec in kernel.op.inputs):
        library.impl(kernel.name, _batches.over_older_batches(defined), "Batched")
        torch.library.register_vmap(name, _batches.vmap_rule(defined), lib=library)
    return defined


def _through_negation(defined: Any) -> Callable[..., Any]:
    """For views that negate. PyTorch's own way needs an op to return what it updates."""

    def update(*arguments: Any, **keywords: Any) -> Any:
        plain = tree_map_only(torch.Tensor, torch.resolve_neg, arguments)
        result = defined(*plain, **keywords)
        for parameter, given, own in zip(defined._schema.arguments, arguments, plain, strict=False):
            if parameter.is_write and own is not given:
                given.copy_(own)
        return result

    return update


def _prepare_attributes(defined: Any, signature: Signature) -> None:
    """
    A schema takes neither pairs, nor a bare symbol for a list, and it reads a tensor as a number
    even if that loses a gradient. `opcheck` refuses a function around the op, so the op itself
    gets a subclass.
    """

    class Overload(torch._ops.OpOverload[..., Any]):
        def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
            signature.refuse_lost_gradients(arguments, keywords)
            if signature.lists:
                arguments, keywords = signature.with_flat_lists(arguments, keywords)
            return super().__call__(*arguments, **keywords)

    defined.__class__ = Overload
