"""What PyTorch's dispatcher calls for an op: its kernel, and its rule for fake tensors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from opforge import _core, _trees
from opforge._core import AttrSpec, Descriptor
from opforge._sizes import known_sizes
from opforge.torch import _tensors
from opforge.torch._shapes import Shaped
from opforge.torch._signature import FIRST_WORD, Signature

_SEQUENCES = (list, tuple)
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)

Results = list[list[torch.Tensor]]  # By output.


def as_list(value: Any) -> list[Any]:
    """An input's or an output's tensors."""
    return [] if value is None else list(value) if isinstance(value, _SEQUENCES) else [value]


class Kernel:
    def __init__(self, op: Descriptor, catalogue: _core.Catalogue, *, is_backward: bool) -> None:
        self.op = op
        self.name = op.name  # In torch.ops.
        self.signature = Signature(op, is_backward=is_backward)
        self.dtypes = _tensors.DTypes(catalogue, op.name)
        self.input_count = len(op.inputs)
        self._is_map = op.is_map
        self._channel_axis = op.channel_axis
        self._is_data_dependent = op.is_data_dependent
        self._has_lists = any(spec.is_list for spec in op.inputs)
        self.gives_lists = [True] if is_backward else [y.is_list for y in self.signature.outputs]
        self._takes_device = any(attr.type == "device" for attr in op.attrs)
        # The others are the same in both libraries.
        self._converted = [
            (slot, attr)
            for slot, attr in enumerate(op.attrs, self.input_count)
            if attr.type in ("pairs", "dtype", "device")
            or "?" in self.signature.types[slot]
            or (attr.type == "ints" and attr.words)
        ]

    def own_attrs(self, values: Sequence[Any]) -> list[Any]:
        """The same values, with the attributes as opforge takes them."""
        result = list(values)
        for slot, attr in self._converted:
            result[slot] = self._own_attr(attr, values[slot])
        return result

    def _own_attr(self, attr: AttrSpec, value: Any) -> Any:
        if value is None:
            return None if attr.is_optional else attr.default
        if (
            attr.type == "ints"
            and len(value) == 1
            and type(value[0]) is int
            and 0 <= value[0] - FIRST_WORD < len(attr.words)
        ):
            return attr.words[value[0] - FIRST_WORD]
        if attr.type == "pairs":
            return [list(value[i : i + 2]) for i in range(0, len(value), 2)]
        if isinstance(value, torch.dtype):
            return self.dtypes.own(value)
        return None if attr.type == "device" else value

    def tensors_in(self, values: Sequence[Any]) -> list[torch.Tensor]:
        inputs = values[: self.input_count]
        if self._has_lists:
            return [x for value in inputs for x in as_list(value)]
        return [x for x in inputs if x is not None]

    def _device(self, tensors: Sequence[torch.Tensor], values: Sequence[Any]) -> torch.device:
        return _tensors.device_of(tensors, values[-1] if self._takes_device else None)

    def _new_output(
        self,
        shape: Sequence[Any],
        dtype: torch.dtype,
        device: torch.device,
        leaders: Sequence[torch.Tensor],
    ) -> torch.Tensor:
        """A map follows the layout of all leaders, and an op with channels that of the first."""
        if self._channel_axis and not self._is_map:
            return _tensors.new_with_channels(shape, dtype, device, leaders[0], self._channel_axis)
        return _tensors.new_output(shape, dtype, device, leaders if self._is_map else ())

    def packed(self, results: Results) -> Any:
        """As the schema returns them."""
        if len(results) == 1:
            return results[0] if self.gives_lists[0] else results[0][0]
        pairs = zip(results, self.gives_lists, strict=True)
        return tuple(items if is_list else items[0] for items, is_list in pairs) or None

    def unpacked(self, returned: Any) -> Results:
        return list(map(as_list, returned if len(self.gives_lists) > 1 else [returned]))

    def call_lent(
        self, values: list[Any], device: torch.device, allocate: Callable[[Any, Any], Any]
    ) -> list[list[Any]]:
        values = self.own_attrs(values) if self._converted else values
        if device == _tensors.CPU:
            return _core.call_lent(self.op, values, to_dlpack, allocate)
        with _tensors.working_on(device) as own_device:
            if self._takes_device:
                values[-1] = own_device
            return _core.call_lent(self.op, values, to_dlpack, allocate)

    def run(self, /, *arguments: Any, **keywords: Any) -> Any:
        values = self.signature.bind(arguments, keywords)
        return self.packed(self.compute(values, self.tensors_in(values)))

    def compute(self, values: list[Any], tensors: Sequence[torch.Tensor]) -> Results:
        device = self._device(tensors, values)
        if self._is_data_dependent:
            return self._run_and_copy(values, device)
        if self.signature.updated:
            self._note_writes(values, tensors)

        def allocate(shape: tuple[int, ...], dtype: _core.DType) -> torch.Tensor:
            return self._new_output(shape, self.dtypes.theirs(dtype), device, tensors)

        try:
            return self.call_lent(values, device, allocate)
        except BufferError as error:
            given = ", ".join(f"{x.dtype} on {x.device}" for x in tensors)
            raise TypeError(f"{self.op.name}: opforge cannot take {given}") from error

    def _note_writes(self, values: Sequence[Any], tensors: Sequence[torch.Tensor]) -> None:
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            raise RuntimeError(
                f"{self.op.name}: it updates its inputs and has no gradient, but one of them "
                "requires one; call it under torch.no_grad()"
            )
        torch.autograd.graph.increment_version([values[slot] for slot in self.signature.updated])

    def map_inputs(
        self, function: Callable[[torch.Tensor], Any], values: Sequence[Any]
    ) -> list[Any]:
        def convert(value: Any) -> Any:
            return function(value) if isinstance(value, torch.Tensor) else value

        return list(_trees.map_leaves(convert, list(values)))

    def _run_and_copy(self, values: Sequence[Any], device: torch.device) -> Results:
        """PyTorch cannot allocate outputs whose sizes are known only afterwards."""
        with _tensors.working_on(device):
            results = _core.call(
                self.op, self.map_inputs(self.dtypes.borrow, self.own_attrs(values))
            )
            return [list(map(_tensors.copied, items)) for items in results]

    def fake(self, rule: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        given = self.signature.bind(arguments, keywords)
        tensors, values = self.tensors_in(given), self.own_attrs(given)
        examples = self._examples(values)
        shapes = self._symbolic_shapes(rule, values, examples)
        device = self._device(tensors, given)
        results = [
            [
                self._new_output(next(shapes), self.dtypes.theirs(y.dtype), device, tensors)
                for y in items
            ]
            for items in examples
        ]
        kept = zip(results, self.op.outputs, strict=True)
        return self.packed([items for items, spec in kept if spec.updates < 0])

    def _examples(self, values: Sequence[Any]) -> list[list[_core.Tensor]]:
        """The C++ rule, with an example for each symbol. It checks, and finds the dtypes."""

        def size_of(size: Any) -> Any:
            is_open = self._is_data_dependent and isinstance(size, torch.SymInt)
            return None if is_open else _example(size)

        def spec(x: torch.Tensor) -> _core.Tensor:
            return _core.shape_only(list(map(size_of, x.shape)), self.dtypes.own(x.dtype), "cpu")

        return _core.infer_call(self.op, self.map_inputs(spec, _trees.map_leaves(_example, values)))

    def _symbolic_shapes(
        self, rule: Callable[..., Any], values: Sequence[Any], examples: list[list[_core.Tensor]]
    ) -> Iterator[Sequence[Any]]:
        expected = [known_sizes(y.shape) for items in examples for y in items]
        if self._is_data_dependent:
            new_size = torch.library.get_ctx().new_dynamic_size
            return ([new_size() if n is None else n for n in shape] for shape in expected)
        shaped = self.map_inputs(
            lambda x: Shaped(list(x.shape), self.dtypes.own(x.dtype).name), values
        )
        named = (value.name if isinstance(value, _core.DType) else value for value in shaped)
        shapes = [y.shape for y in _trees.flatten(rule(*named))[0]]
        if not _agree(shapes, expected):
            raise NotImplementedError(
                f"{self.op.name}: its shapes depend on a dtype, which PyTorch cannot trace"
            )
        return iter(shapes)


def _example(value: Any) -> Any:
    """None for a symbol that depends on data."""
    return value.node.hint if isinstance(value, _SYMBOLS) else value


def _agree(shapes: Sequence[Sequence[Any]], expected: Sequence[Sequence[int | None]]) -> bool:
    if list(map(len, shapes)) != list(map(len, expected)):
        return False
    pairs = (p for a, b in zip(shapes, expected, strict=True) for p in zip(a, b, strict=True))
    return all(None in (_example(size), known) or _example(size) == known for size, known in pairs)


class BackwardKernel(Kernel):
    """Its last value has a flag for each tensor whose gradient it can give."""

    def __init__(self, op: Descriptor, catalogue: _core.Catalogue, name: str = "") -> None:
        super().__init__(op, catalogue, is_backward=True)
        self.name = name or op.name
        self.sources = [spec.gradient_of for spec in op.outputs]
        self._read = [slot for slot, spec in enumerate(op.inputs) if not spec.is_shape_only]

    def _new_gradients(
        self, values: Sequence[Any], device: torch.device
    ) -> Iterator[torch.Tensor | None]:
        """
        None for one that is not wanted, and for an absent input. That of a CPU scalar is on the
        call's device too, and autograd moves it.
        """
        leaders = [x for slot in self._read for x in as_list(values[slot])] if self._is_map else ()
        flags = iter(values[-1])
        for slot in self.sources:
            if values[slot] is None:
                yield None
            for x in as_list(values[slot]):
                is_wanted = next(flags)
                own = (
                    leaders
                    if self._is_map
                    else [x if slot in self._read else values[self.input_count - 1]]
                )
                yield self._new_output(x.shape, x.dtype, device, own) if is_wanted else None

    def compute(self, values: list[Any], tensors: Sequence[torch.Tensor]) -> Results:
        device = _tensors.device_of(tensors)
        gradients = list(self._new_gradients(values, device))
        pending = iter(gradients)
        self.call_lent(values[:-1], device, lambda *_: next(pending))
        return [[gradient for gradient in gradients if gradient is not None]]

    def fake_gradients(self, /, *values: Any) -> list[torch.Tensor]:
        gradients = self._new_gradients(values, _tensors.device_of(self.tensors_in(values)))
        return [gradient for gradient in gradients if gradient is not None]
