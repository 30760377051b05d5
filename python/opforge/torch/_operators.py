"""Defines an entry's ops in PyTorch, each with all of its rules."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from opforge.torch import _autocast, _autograd, _batches, _derivatives, _eager, _loops
from opforge.torch._autograd import Derivative
from opforge.torch._calls import Call
from opforge.torch._kernels import BackwardKernel, Entry, Kernel
from opforge.torch._per_sample import PerSampleKernel
from opforge.torch._tensors import leaves, mapped, refilled


class Operators:
    """An entry's op and its backward op. Their variants for batches are defined when needed."""

    def __init__(
        self, library: torch.library.Library, entry: Entry, on_trace: Callable[[], None]
    ) -> None:
        self.library = library
        self.on_trace = on_trace
        self.forward = Kernel(entry, entry.op)
        self.backward = BackwardKernel(entry, entry.op.backward) if entry.op.backward else None
        self._lock = threading.Lock()
        self._per_sample: dict[Kernel, Operator] = {}
        self.op = self._define(is_per_sample=False)[self.forward].overload
        self.op.__doc__ = entry.op.doc
        if entry.traits["autocast"]:
            _autocast.register(library, self.forward, self.op)

    def per_sample(self, kernel: Kernel) -> Any:
        with self._lock:
            self._per_sample = self._per_sample or self._define(is_per_sample=True)
        return self._per_sample[kernel].overload

    def _define(self, *, is_per_sample: bool) -> dict[Kernel, "Operator"]:
        op, define = self.forward.op, functools.partial(Operator, self, is_per_sample=is_per_sample)
        if self.backward is None:
            refusal = (
                _derivatives.UndeclaredDerivative(op.name) if op.is_gradient_undeclared else None
            )
            return {self.forward: define(self.forward, refusal)}
        backward = define(
            self.backward, _derivatives.SecondDerivative(self.backward, is_per_sample=is_per_sample)
        )
        first = _derivatives.FirstDerivative(
            self.backward, backward.overload, is_per_sample=is_per_sample
        )
        saving = None
        if op.from_saved is not None and not is_per_sample:
            shorter = define(
                BackwardKernel(self.forward.entry, op.from_saved, f"{op.name}__from_saved"), None
            )
            saving = _derivatives.SavingDerivative(
                self.backward, backward.overload, shorter.overload
            )
        return {self.backward: backward, self.forward: define(self.forward, first, saving)}


class Operator:
    """One op of torch.ops. Without a derivative, its results are constants."""

    def __init__(
        self,
        owner: Operators,
        kernel: Kernel,
        derivative: Derivative | None,
        saving: _derivatives.SavingDerivative | None = None,
        *,
        is_per_sample: bool,
    ) -> None:
        self._owner = owner
        self._kernel = kernel
        self._derivative = derivative
        self._saving = saving
        self._is_per_sample = is_per_sample
        self._body = PerSampleKernel(owner.forward, kernel) if is_per_sample else kernel
        self._history = _autograd.history_for(kernel.op.name)
        self._name = kernel.name + "__per_sample" * is_per_sample
        specs = (*kernel.op.inputs, *kernel.op.outputs)
        self._has_lists = kernel.is_backward or any(spec.is_list for spec in specs)
        self.overload = self._define(owner.library)
        if kernel.op.inputs:
            self._add_rules(owner.library)
        recording = _eager.Recording(
            self._record if derivative or kernel.signature.updated else None
        )
        has_one_each = not self._has_lists and not any(spec.is_optional for spec in specs)
        if (
            derivative
            and has_one_each
            and len(kernel.op.outputs) == 1
            and not (saving or kernel.signature.updated)
        ):
            recording = recording._replace(history=self._history, derivative=derivative)
        _eager.set_call(self.overload, kernel, recording, is_short=not is_per_sample)

    def _define(self, library: torch.library.Library) -> Any:
        kernel, name = self._kernel, f"{library.ns}::{self._name}"
        tags = [torch.Tag.pt2_compliant_tag]
        tags += [torch.Tag.dynamic_output_shape] * kernel.op.is_data_dependent
        try:
            torch.library.define(name, kernel.signature.schema, lib=library, tags=tags)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"register: PyTorch refuses a name in {name}: {error}") from None
        torch.library.register_kernel(name, None, self._run, lib=library)
        torch.library.register_fake(name, self._fake, lib=library)
        return getattr(getattr(torch.ops, library.ns), self._name).default

    def _add_rules(self, library: torch.library.Library) -> None:
        kernel, overload = self._kernel, self.overload
        library.impl(
            self._name, torch.compiler.disable(self._autograd), "Autograd", with_keyset=True
        )
        rule = _loops.vmap_rule(overload) if kernel.op.is_data_dependent else self._over_a_batch
        torch.library.register_vmap(overload, rule, lib=library)
        if kernel.signature.written:
            library.impl(self._name, _through_negation(overload), "Negative")
        elif self._has_lists:
            library.impl(self._name, _loops.over_older_batches(overload), "Batched")
        if torch.distributed.is_available():
            from opforge.torch import _sharding

            _sharding.register(
                library, None if self._is_per_sample else self._owner.forward, kernel, overload
            )

    def _run(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._body.compute(self._kernel.signature.bind(arguments, keywords))

    def _fake(self, /, *arguments: Any, **keywords: Any) -> Any:
        self._owner.on_trace()
        return self._body.fake(self._kernel.signature.bind(arguments, keywords))

    def _autograd(self, keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        values = self._kernel.signature.bind(arguments, keywords)
        tensors, is_plain = self._kernel.tensors_in(values), _autograd.is_plain(keys)
        moves = _autograd.has_tangents(tensors)
        is_followed = moves or _autograd.needs_gradient(tensors)
        if is_followed and self._kernel.signature.updated:
            self._refuse_update()
        is_followed = is_followed and self._derivative is not None
        if is_plain and is_followed and not moves:
            return self._record(values)
        # Passing through the dispatcher a second time would cost more than a small op does.
        outputs = (
            self._body.compute(values)
            if is_plain
            else _autograd.below_autograd(self.overload, keys, arguments, keywords)
        )
        call = (self._derivative, values, outputs, moves)
        return _autograd.with_history(self._history, call, tensors) if is_followed else outputs

    def _record(self, values: list[Any]) -> Any:
        """A call on plain tensors, of which some require a gradient."""
        kernel, saving = self._kernel, self._saving
        if kernel.signature.updated:
            self._refuse_update()
        call: tuple[Any, ...]
        # A checkpoint must find the same tensors each time.
        if saving and torch._C._autograd._top_saved_tensors_default_hooks(True) is None:
            call = (saving, *saving.compute(values), False)
        else:
            call = (self._derivative, values, self._body.compute(values), False)
        return _autograd.with_history(self._history, call, kernel.tensors_in(values))

    def _refuse_update(self) -> None:
        raise RuntimeError(
            f"{self._kernel.op.name}: it updates its inputs and has no gradient, but one of them "
            "requires one; call it under torch.no_grad()"
        )

    def _over_a_batch(
        self, info: Any, axes: Any, /, *arguments: Any, **keywords: Any
    ) -> tuple[Any, Any]:
        kernel, size = self._kernel, info.batch_size
        values = kernel.signature.bind(arguments, keywords)
        tensors = kernel.tensors_in(values)
        by_slot = dict(zip(kernel.signature.positional, axes, strict=False))
        given = [by_slot.get(slot) for slot in range(kernel.input_count)]
        places = [
            own
            for slot, axis in enumerate(given)
            if values[slot] is not None
            for own in (
                axis if isinstance(axis, list | tuple) else [axis] * len(leaves(values[slot]))
            )
        ]
        batched = [
            _loops.batch_first(x, axis, size) for x, axis in zip(tensors, places, strict=True)
        ]
        if self._is_per_sample:
            return self._over_two_batches(values, batched)
        is_fixed = (
            all(type(n) is int for x in batched for n in x.shape) and not kernel.signature.written
        )
        call = (
            Call(self._owner.forward, kernel, values, [x.shape[1:] for x in batched])
            if is_fixed
            else None
        )
        plan = call and _batches.for_the_op_itself(
            call, tuple(axis is not None for axis in places), size
        )
        if not plan:
            results = kernel.signature.call(
                self._owner.per_sample(kernel), kernel.with_tensors(values, batched)
            )
            return results, mapped(lambda _: 0, results)
        wide = (
            plan.argument(i, batched[i]) if plan.arguments[i] else x for i, x in enumerate(tensors)
        )
        results = kernel.signature.call(
            self.overload, kernel.with_attrs(kernel.with_tensors(values, wide), plan.attrs)
        )
        found = [plan.result(i, y, size) for i, y in enumerate(leaves(results))]
        return refilled(results, (y for y, _ in found)), refilled(
            results, (axis for _, axis in found)
        )

    def _over_two_batches(self, values: list[Any], batched: list[torch.Tensor]) -> tuple[Any, Any]:
        kernel, sizes = self._kernel, batched[0].shape[:2]
        merged = [
            # An update must not go to a copy.
            x.view(sizes[0] * sizes[1], *x.shape[2:])
            if slot in kernel.signature.written
            else x.flatten(0, 1)
            for x, slot in zip(batched, kernel.slots_of(values), strict=True)
        ]
        results = kernel.signature.call(self.overload, kernel.with_tensors(values, merged))
        return mapped(lambda y: y.unflatten(0, sizes), results), mapped(lambda _: 0, results)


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
