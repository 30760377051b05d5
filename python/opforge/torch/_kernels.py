"""An op's kernel for PyTorch's tensors, real and fake."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

from opforge import _core
from opforge._core import AttrSpec, Descriptor
from opforge._interchange.sizes import known_sizes
from opforge._transforms import trees
from opforge.torch import _tensors
from opforge.torch._shapes import Shaped
from opforge.torch._signature import FIRST_WORD, Signature
from opforge.torch._tensors import leaves, refilled

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)

# A call's inputs and then its attributes, in the descriptor's order.
Values = Sequence[Any]


class Entry(NamedTuple):
    """An op of a catalogue, with what codegen/pytorch has written for it."""

    op: Descriptor
    catalogue: _core.Catalogue
    shape_rule: Any
    axis_rule: Any
    traits: Mapping[str, Any]


class Kernel:
    """Of an entry's op, or of one of its variants. Its results have the form of its schema's."""

    is_backward = False

    def __init__(self, entry: Entry, op: Descriptor, name: str = "") -> None:
        self.entry = entry
        self.op = op
        self.name = name or op.name  # In torch.ops.
        self.signature = Signature(op, is_backward=self.is_backward)
        self.dtypes = _tensors.DTypes(entry.catalogue, op.name)
        self.input_count = len(op.inputs)
        self._takes_device = any(attr.type == "device" for attr in op.attrs)
        # The others are the same in both libraries.
        self._converted = [
            (slot, attr)
            for slot, attr in enumerate(op.attrs, self.input_count)
            if attr.type in ("pairs", "dtype", "device")
            or ("?" in self.signature.types[slot] and not attr.is_optional)
            or (attr.type == "ints" and attr.words)
        ]
        convert = self._real_attrs if self._converted else None
        self.native = _core.TorchKernel(op, convert, torch.autograd.graph.increment_version)
        self.compute = self.native.compute

    def tensors_in(self, values: Values) -> list[torch.Tensor]:
        return leaves(values[: self.input_count])

    def with_tensors(self, values: Values, tensors: Iterable[Any]) -> list[Any]:
        count = self.input_count
        return [*refilled(values[:count], iter(tensors)), *values[count:]]

    def with_attrs(self, values: Values, attrs: Mapping[str, Any]) -> list[Any]:
        new = {self.signature.slots[name]: value for name, value in attrs.items()}
        return [new.get(slot, value) for slot, value in enumerate(values)]

    def slots_of(self, values: Values) -> list[int]:
        """For each of the call's tensors, the input that it belongs to."""
        return [slot for slot in range(self.input_count) for _ in leaves(values[slot])]

    def own_attrs(self, values: Values) -> list[Any]:
        """The same values, with the attributes as opforge takes them, but for a device."""
        result = list(values)
        for slot, attr in self._converted:
            result[slot] = self._own_attr(attr, values[slot])
        return result

    def _own_attr(self, attr: AttrSpec, value: Any) -> Any:
        if value is None or attr.type == "device":
            return None if attr.is_optional else attr.default
        if isinstance(value, torch.dtype):
            return self.dtypes.own(value)
        is_flat = isinstance(value, list | tuple) and not any(
            isinstance(n, list | tuple) for n in value
        )
        if attr.type == "pairs" and is_flat:
            return [list(value[i : i + 2]) for i in range(0, len(value), 2)]
        place = (
            value[0] - FIRST_WORD if is_flat and len(value) == 1 and type(value[0]) is int else -1
        )
        return attr.words[place] if 0 <= place < len(attr.words) else value

    def _real_attrs(self, values: Values) -> list[Any]:
        result, slot = self.own_attrs(values), self.input_count + len(self.op.attrs) - 1
        if self._takes_device and values[slot] is not None:
            result[slot] = _tensors.own_device(self.device_of(values))
        return result

    def device_of(self, values: Values) -> torch.device:
        asked = values[self.input_count + len(self.op.attrs) - 1] if self._takes_device else None
        return _tensors.device_of(self.tensors_in(values), asked)

    def packed(self, outputs: Sequence[Sequence[Any]]) -> Any:
        """From a list of tensors for each of the op's outputs."""
        pairs = zip(outputs, self.op.outputs, strict=True)
        kept = [list(items) if y.is_list else items[0] for items, y in pairs if y.updates < 0]
        return kept[0] if len(kept) == 1 else tuple(kept) or None

    def infer(self, values: Values, shapes: Iterable[Sequence[Any]]) -> list[list[_core.Tensor]]:
        """The C++ rule, as if the tensors had these shapes. It checks, and finds the dtypes."""
        pairs = zip(self.tensors_in(values), shapes, strict=True)
        specs = [_core.shape_only(shape, self.dtypes.own(x.dtype), "cpu") for x, shape in pairs]
        own = self.own_attrs(self.with_tensors(values, specs))
        return _core.infer_call(self.op, trees.map_leaves(_example, own))

    def fake(self, values: Values) -> Any:
        is_open, tensors = self.op.is_data_dependent, self.tensors_in(values)

        def size_of(size: Any) -> Any:
            return None if is_open and isinstance(size, torch.SymInt) else _example(size)

        examples = self.infer(values, [list(map(size_of, x.shape)) for x in tensors])
        shapes = iter(self._symbolic_shapes(values, leaves(examples)))
        return self.packed(
            [
                [
                    self.new_output(values, k, next(shapes), self.dtypes.theirs(y.dtype))
                    for y in items
                ]
                for k, items in enumerate(examples)
            ]
        )

    def new_output(
        self, values: Values, output: int, shape: Sequence[Any], dtype: torch.dtype
    ) -> torch.Tensor:
        """A fake one, which lies in memory as the real one will."""

        def layout(x: torch.Tensor) -> tuple[list[int], list[int]]:
            return _hints(x.shape), _hints(x.stride())

        layouts = [
            [None]
            if value is None or (spec.is_shape_only and self.is_backward)
            else list(map(layout, leaves(value)))
            for spec, value in zip(self.op.inputs, values, strict=False)
        ]
        order = (
            None
            if self.op.is_data_dependent
            else _core.axis_order(self.op, layouts, output, _hints(shape))
        )
        order = order or list(range(len(shape)))
        return torch.empty_permuted(shape, order, dtype=dtype, device=self.device_of(values))

    def _symbolic_shapes(self, values: Values, examples: list[_core.Tensor]) -> list[Sequence[Any]]:
        expected = [known_sizes(y.shape) for y in examples]
        if self.op.is_data_dependent:
            new_size = torch.library.get_ctx().new_dynamic_size
            return [[new_size() if n is None else n for n in shape] for shape in expected]
        shaped = (
            Shaped(list(x.shape), self.dtypes.own(x.dtype).name) for x in self.tensors_in(values)
        )
        shapes = [y.shape for y in leaves(self.entry.shape_rule(*self.for_rules(values, shaped)))]
        if not _agree(shapes, expected):
            raise NotImplementedError(
                f"{self.op.name}: its shapes depend on a dtype, which PyTorch cannot trace"
            )
        return shapes

    def for_rules(self, values: Values, tensors: Iterable[Shaped]) -> list[Any]:
        """The arguments of the entry's rules in Python, which know a dtype by its name."""
        own = self.own_attrs(self.with_tensors(values, tensors))
        return [
            x.name if isinstance(x, _core.DType) else list(x) if isinstance(x, tuple) else x
            for x in own
        ]


def _hints(sizes: Iterable[Any]) -> list[int]:
    """A size that depends on data counts as a small one, since only the strides' order matters."""
    return [optimization_hint(size, fallback=2) for size in sizes]


def _example(value: Any) -> Any:
    """None for a symbol that depends on data."""
    return value.node.hint if isinstance(value, _SYMBOLS) else value


def _agree(shapes: Sequence[Sequence[Any]], expected: Sequence[Sequence[int | None]]) -> bool:
    if list(map(len, shapes)) != list(map(len, expected)):
        return False
    pairs = (p for a, b in zip(shapes, expected, strict=True) for p in zip(a, b, strict=True))
    return all(None in (_example(size), known) or _example(size) == known for size, known in pairs)


class BackwardKernel(Kernel):
    """
    Its inputs are the forward op's, the outputs that it reads, and one gradient for each output.
    Its last value has a flag for each tensor whose gradient it can give. It gives a list of those.
    """

    is_backward = True

    def __init__(self, entry: Entry, op: Descriptor, name: str = "") -> None:
        super().__init__(entry, op, name)
        self.sources = [spec.gradient_of for spec in op.outputs]

    def wanted_in(self, values: Values) -> list[int]:
        """The places, among the call's tensors, of those whose gradients it gives."""
        places = (i for i, slot in enumerate(self.slots_of(values)) if slot in self.sources)
        return [place for place, flag in zip(places, values[-1], strict=True) if flag]

    def targets(self, values: Values, gradients: Mapping[int, Any]) -> list[list[Any]]:
        """For each output its list, from the wanted gradients by place. The others are None."""
        slots = self.slots_of(values)
        lists = (
            [gradients.get(i) for i, own in enumerate(slots) if own == s] for s in self.sources
        )
        return [
            own or [None] * (values[s] is None) for own, s in zip(lists, self.sources, strict=True)
        ]

    def fake(self, values: Values) -> list[torch.Tensor]:
        """That of a CPU scalar is on the call's device too, and autograd moves it."""
        tensors, slots = self.tensors_in(values), self.slots_of(values)
        return [
            self.new_output(
                values, self.sources.index(slots[i]), tensors[i].shape, tensors[i].dtype
            )
            for i in self.wanted_in(values)
        ]
