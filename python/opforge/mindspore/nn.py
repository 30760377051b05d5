"""Cells."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

from opforge import Spec, ops
from opforge._transforms import trees
from opforge.mindspore import context
from opforge.mindspore.common.api import Compiled
from opforge.mindspore.common.parameter import Parameter
from opforge.mindspore.common.tensor import Tensor, for_mindspore
from opforge.mindspore.ops import Primitive, operations


class Cell:
    """A network, which `construct` defines. In GRAPH_MODE it is traced once, and then replayed."""

    construct: Callable[..., Any]
    training = False
    _compiled: Compiled | None = None
    _specs: Sequence[Spec | None] = ()

    def __init__(self, auto_prefix: bool = True) -> None:
        """`auto_prefix` has no effect: parameters keep the names that they are given."""

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if context.get_context("mode") == context.PYNATIVE_MODE:
            return self.construct(*inputs, **keywords)
        if self._compiled is None:
            self._compiled = Compiled(self.construct, self._specs)
        return self._compiled(*inputs, **keywords)

    def set_inputs(self, *inputs: object) -> None:
        """Makes one graph serve every call that fits these tensors' shapes, and refuse the rest."""
        self._specs = trees.map_leaves(lambda x: x.spec if isinstance(x, Tensor) else None, inputs)
        self._compiled = None

    def set_train(self, mode: bool = True) -> Self:
        """Sets `training`, in the cells within too. Their graphs may have read the old value."""
        self.training, self._compiled = mode, None
        for cell in self.cells():
            cell.set_train(mode)
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """It has no effect: `GradOperation` records what it needs."""
        return self

    def cells(self) -> list["Cell"]:
        return [member for member in self._members() if isinstance(member, Cell)]

    def _members(self) -> Iterator[object]:
        for member in vars(self).values():
            yield from member if isinstance(member, tuple | list) else [member]

    def get_parameters(self) -> Iterator[Parameter]:
        """Its own and those of the cells in it, each once."""
        found: dict[int, Parameter] = {}
        for item in self._members():
            own = [item] if isinstance(item, Parameter) else []
            found |= {id(p): p for p in (item.get_parameters() if isinstance(item, Cell) else own)}
        return iter(found.values())

    def trainable_params(self) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters() if parameter.requires_grad]


class Pad(Cell):
    _MODES = ("CONSTANT", "REFLECT", "SYMMETRIC")
    _MOST_AXES = 4

    def __init__(self, paddings: tuple[tuple[int, int], ...], mode: str = "CONSTANT") -> None:
        super().__init__()
        if mode not in self._MODES:
            raise ValueError(f"Pad: mode is {mode!r}; it must be one of {', '.join(self._MODES)}")
        if not isinstance(paddings, tuple) or not all(
            isinstance(p, tuple | list) for p in paddings
        ):
            raise TypeError(f"Pad: paddings must be a tuple of pairs, not {paddings!r}")
        if len(paddings) > self._MOST_AXES or any(len(pair) != 2 for pair in paddings):
            raise ValueError(
                f"Pad: paddings must be {self._MOST_AXES} pairs at most, not {paddings}"
            )
        self.paddings = paddings
        self.mode = mode

    def construct(self, x: Tensor) -> Any:
        return for_mindspore(ops.pad)(x, self.paddings, self.mode.lower())


class _Layer(Cell):
    """A primitive of one input, as a cell with the same arguments."""

    _kind: ClassVar[type[Primitive]]

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__()
        self.primitive = self._kind(*values, **named)

    def construct(self, x: Tensor) -> Any:
        return self.primitive(x)


_LAYERS = "Flatten HSigmoid HSwish LogSoftmax ReLU ReLU6 Sigmoid Softmax Tanh"
for _name, _primitive in ({n: n for n in _LAYERS.split()} | {"ELU": "Elu", "GELU": "GeLU"}).items():
    globals()[_name] = type(_name, (_Layer,), {"_kind": getattr(operations, _primitive)})
