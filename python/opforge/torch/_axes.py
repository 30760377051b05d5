"""
Runs an op's axis rule, which codegen/pytorch/axis_rules.py writes, on some shapes.

Each axis has a label, and axes that must have one size share theirs. A label is *free* if every
element of the results depends only on the inputs' elements at its own place along it, or is the sum
of such terms. It may still depend on the axis's size, so a trace also notes every number that
reaches a kernel. If those stay the same for another size, so does the computation.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opforge.torch._shapes import FUNCTIONS, Shaped
from opforge.torch._tensors import leaves, mapped


class Label:
    def __init__(self) -> None:
        self._leader: Label | None = None
        self.is_bound = False

    @property
    def leader(self) -> "Label":
        label = self
        while label._leader is not None:
            label = label._leader
        return label

    def join(self, other: "Label") -> None:
        own, other = self.leader, other.leader
        if own is not other:
            own.is_bound |= other.is_bound
            other._leader = own


Labels = tuple[Label | None, ...]  # An axis of size 1 has none, as it may be broadcast.


@dataclass(frozen=True)
class Flow(Shaped):
    labels: Labels = ()
    sums: Labels = ()  # It is a sum along these.
    holds_sums: bool = True  # False if its dtype may round or wrap them.

    def axis_of(self, label: Label) -> int | None:
        return next((i for i, own in enumerate(self.labels) if own and own.leader is label), None)

    def is_sum_along(self, label: Label) -> bool:
        return any(own and own.leader is label for own in self.sums)


class Refused(Exception):
    """The rule cannot tell."""


def bind(labels: Iterable[Label | None]) -> None:
    for label in filter(None, labels):
        label.leader.is_bound = True


def joined(axes: Iterable[tuple[int, Label | None]]) -> Label | None:
    """Of some sizes with their labels. If the sizes differ, none is free."""
    sizes, labels = zip(*axes, strict=True)
    present = list(filter(None, labels))
    for label in present[1:]:
        present[0].join(label)
    bind(present if len(set(sizes)) > 1 else ())
    return present[0] if present else None


def broadcast(flows: Iterable[Flow]) -> Labels:
    """Joins the axes that broadcast together, and gives their labels."""
    own = list(flows)
    columns = (
        [(x.shape[axis], x.labels[axis]) for x in own if x.ndim >= -axis and x.shape[axis] != 1]
        for axis in range(-max(x.ndim for x in own), 0)
    )
    return tuple(joined(column) if column else None for column in columns)


def _value_of(fact: Callable[[], object]) -> object:
    try:
        return fact()
    except (ArithmeticError, AttributeError, IndexError, TypeError):  # The body does not reach it.
        return None


_FOR_RULES = "operand refuse cast converted overwrite arriving gradient elements subscripts"


class Trace:
    """`table` is what a rule knows as `f`."""

    def __init__(self, *, is_backward: bool) -> None:
        self.flows: list[Flow] = []
        self.facts: list[str] = []
        # For a kernel, how many axes of size 1 line each input up behind a new first axis.
        self.padding: list[int | None] = []
        self._gradients: list[tuple[Flow, Flow]] = []
        self.table: dict[str, Any] = FUNCTIONS | {
            name: getattr(self, name) for name in _FOR_RULES.split()
        }
        self.table["is_backward"] = is_backward

    def new(
        self, shape: Sequence[int], labels: Labels | None = None, dtype: str | None = None
    ) -> Flow:
        pairs = zip(shape, labels or [None] * len(shape), strict=True)
        flow = Flow(
            list(shape), dtype, tuple(None if n == 1 else own or Label() for n, own in pairs)
        )
        self.flows.append(flow)
        return flow

    def note(self, *facts: object) -> None:
        self.facts.append(repr(facts))

    def read(self, value: Any) -> Any:
        """A part of a sum serves only as a result."""
        for x in leaves(value):
            bind(x.sums)
        return value

    def free_labels(self) -> list[Label]:
        every = dict.fromkeys(own.leader for x in self.flows for own in x.labels if own)
        for x in self.flows:
            leaders = [own.leader for own in (*x.labels, *x.sums) if own]
            bind(own for own in leaders if leaders.count(own) > 1)
        # Each part would give the whole of a gradient that does not vary along the label.
        for x, gradient in self._gradients:
            others = (own for own in every if x.axis_of(own) is None)
            bind(
                own
                for own in others
                if gradient.axis_of(own) is None and not gradient.is_sum_along(own)
            )
            bind(own for own in gradient.sums if own and x.axis_of(own.leader) is not None)
        return [label for label in every if not label.is_bound]

    def is_whole_of(self, part: "Trace", sizes: Mapping[Label, int]) -> bool:
        """Whether `part` is the same computation, with these sizes along some labels."""

        def shape_of(x: Flow) -> list[int]:
            pairs = zip(x.shape, x.labels, strict=True)
            return [sizes.get(own.leader, size) if own else size for size, own in pairs]

        return self.facts == part.facts and list(map(shape_of, self.flows)) == [
            x.shape for x in part.flows
        ]

    # The rest is for rules.

    def operand(self, x: Any) -> Any:
        if isinstance(x, Flow | list | None):
            return x
        self.note(x)
        return self.new([])

    def refuse(self) -> None:
        raise Refused

    def cast(self, x: Flow, _dtype: object) -> Flow:
        self.read(x)
        return replace(x, dtype=None)

    def converted(self, result: Any) -> Any:
        """A composition's result takes its output's dtype."""
        self.read([x for x in leaves(result) if not x.holds_sums])
        return result

    def overwrite(self, old: Flow | None, new: Flow | None) -> None:
        if old and new:
            broadcast([old, self.read(new)])

    def arriving(self, result: Any) -> Any:
        return mapped(lambda y: replace(y, sums=(), dtype=None), result)

    def gradient(self, inputs: Any, values: Any) -> None:
        for x, value in zip(leaves(inputs), leaves(values), strict=False):
            broadcast([x, value])
            self._gradients.append((x, value))

    def elements(
        self,
        name: str,
        inputs: list[Flow | None],
        shapes: list[Shaped],
        *,
        lined: list[int | None],
        scalars: list[bool],
        over: Any,
        named: list[int],
        reduced: list[bool],
        sums: list[bool] | None,
        facts: list[Callable[[], object]],
    ) -> list[Flow]:
        """
        A kernel without subscripts. `over` is False for a map. `lined` has each input's new axis,
        `named` the axes that its body names, and `sums` is None unless `over` serves only sums.
        """
        added = [
            None if x is None or axis is None else axis % (x.ndim + 1) - x.ndim - 1
            for x, axis in zip(inputs, lined, strict=True)
        ]
        operands = [
            self._with_axis(x, axis) for x, axis in zip(self.read(inputs), added, strict=True) if x
        ]
        whole = self.new(shapes[0].shape if over is False else FUNCTIONS["broadcast"](*operands))
        broadcast([whole, *operands])
        rank = whole.ndim
        listed = range(rank) if over is None else [] if over is False else FUNCTIONS["listed"](over)
        along, bound = (
            [axis % rank - rank for axis in own] if rank else [] for own in (listed, named)
        )
        self.note(name, added, sorted(along), bound, *map(_value_of, facts))
        bind(whole.labels[axis] for axis in [*bound, *(along if sums is None else ())])
        self.padding = [
            None if x is None or is_scalar else rank - x.ndim - (axis is not None)
            for x, axis, is_scalar in zip(inputs, added, scalars, strict=True)
        ]
        results = []
        for k, y in enumerate(shapes):
            kept = [i for i in range(-rank, 0) if not (reduced[k] and i in along)]
            result = self._like(y.shape, [(whole.shape[i], whole.labels[i]) for i in kept])
            summed = tuple(whole.labels[axis] for axis in along if reduced[k])
            results.append(self.summed(result, summed, sums[k]) if sums else result)
        return results

    def _with_axis(self, x: Flow, axis: int | None) -> Flow:
        """`axis` counts from the end."""
        if axis is None:
            return x
        place = x.ndim + 1 + axis
        return Flow(
            [*x.shape[:place], 1, *x.shape[place:]],
            None,
            (*x.labels[:place], None, *x.labels[place:]),
        )

    def _like(self, shape: Sequence[int], axes: list[tuple[int, Label | None]]) -> Flow:
        """It has those axes, give or take some of size 1."""
        labels = iter([label for size, label in axes if size != 1])
        return self.new(shape, tuple(None if size == 1 else next(labels, None) for size in shape))

    def summed(self, x: Flow, sums: Labels, holds_sums: bool) -> Flow:
        self.flows[-1] = result = replace(x, sums=sums, holds_sums=holds_sums)
        return result

    def subscripts(
        self,
        name: str,
        inputs: list[Flow | None],
        shapes: list[Shaped],
        *,
        groups: list[tuple[list[tuple[int, int]], list[int]]],
        leading: list[int | None] | None,
        sums: list[bool],
        facts: list[Callable[[], object]],
    ) -> list[Flow]:
        """A kernel with subscripts. codegen/pytorch/index_groups.py describes its groups."""
        self.note(name, *map(_value_of, facts))
        tensors = [*self.read(inputs), *(self.new(y.shape) for y in shapes)]
        unseen = {
            (place, axis) for place, x in enumerate(tensors) if x for axis in range(-x.ndim, 0)
        }
        summed: list[Labels] = [()] * len(shapes)
        for axes, outputs in groups:
            present = [(tensors[place], axis) for place, axis in axes if tensors[place]]
            label = (
                joined((x.shape[axis], x.labels[axis]) for x, axis in present) if present else None
            )
            unseen -= set(axes)
            for k in outputs:
                summed[k] += (label,)
        counts = leading or [None] * len(tensors)
        fronts = {
            place: Flow(x.shape[: x.ndim - count], None, x.labels[: x.ndim - count])
            for place, (x, count) in enumerate(zip(tensors, counts, strict=True))
            if x and count is not None
        }
        rank = len(broadcast(fronts.values())) if fronts else 0
        unseen -= {
            (place, i - tensors[place].ndim) for place, x in fronts.items() for i in range(x.ndim)
        }
        bind(tensors[place].labels[axis] for place, axis in unseen)
        self.padding = [rank - fronts[i].ndim if i in fronts else None for i in range(len(inputs))]
        parts = zip(tensors[len(inputs) :], summed, sums, strict=True)
        results = [replace(y, sums=own, holds_sums=holds) for y, own, holds in parts]
        self.flows[-len(results) :] = results
        return results
