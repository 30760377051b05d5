"""
Cuts a chain into tiles, so that an array with a value for each pair of rows and columns needs room
for a few rows only. The host runs the whole schedule once for each tile.

Variables that meet at an axis of scratch are one *index*, in whichever step they stand.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..kernel.graph import Host, Node
from .algebra import Algebra, conjuncts
from .model import Array, Fold, Product, Step, folds_in
from .narrowing import narrowed
from .sums import unmasked

Place = tuple[Step, Node] | tuple[Array, int]  # A step's variable, or an array's axis.


@dataclass(frozen=True)
class Span:
    """The part of an index's range that a tile has."""

    first: Node
    count: Node


@dataclass(frozen=True)
class Tiles:
    sizes: tuple[Node, ...]  # Of the tiled indices.
    independent: int  # So many come first. Along the others, tiles add to the same outputs.
    scratch: Node  # Its elements, for each point of `...` and of those indices.
    # By output: the array that stands for it within a tile, and its spans by axis.
    parts: Mapping[Array, tuple[Array, Mapping[int, Span]]]
    zeroed: frozenset[Array]  # The outputs that start as zeros, before the first tile.


def tiled(
    algebra: Algebra,
    steps: Sequence[Step],
    outputs: Sequence[Array],
    is_large: Callable[[Array], bool],
) -> tuple[list[Step], Tiles] | None:
    """None unless each large array lies along an index that can be cut."""
    return _Tiler(algebra, steps, outputs).tiled([s.target for s in steps if is_large(s.target)])


def _variables(step: Step) -> tuple[Node, ...]:
    folds = () if isinstance(step, Product) else folds_in(step.roots)
    return (*step.loops, *(v for fold in folds for v in Fold.of(fold).variables))


class _Tiler:
    def __init__(self, algebra: Algebra, steps: Sequence[Step], outputs: Sequence[Array]) -> None:
        self.algebra = algebra
        self.steps = steps
        self.outputs = outputs
        self._parents: dict[Place, Place] = {}
        self._mixed: set[Place] = set()  # Some subscript does arithmetic on these.
        for step in steps:
            for array, places in [
                (step.target, step.subscripts),
                *((r.value, r.args) for r in step.reads()),
            ]:
                for axis, place in enumerate(places if not array.arg or array in outputs else ()):
                    self._join((array, axis), step, place)
        self._spans: dict[Place, Span] = {}

    def _index(self, place: Place) -> Place:
        while place in self._parents:
            place = self._parents[place]
        return place

    def _join(self, axis: tuple[Array, int], step: Step, place: Node) -> None:
        if place.op != "index" or place.args[1] is not axis[0].sizes[axis[1]]:
            self._mixed |= {axis, *((step, v) for v in self.algebra.free(place))}
        elif (own := self._index((step, place))) != (other := self._index(axis)):
            self._parents[own] = other

    def _users(self, index: Place) -> Iterator[tuple[Step, Node]]:
        for step in self.steps:
            yield from ((step, v) for v in _variables(step) if self._index((step, v)) == index)

    def _is_plain(self, index: Place) -> bool:
        """Whether it is the same thing everywhere, so that its range can shrink."""
        users = [step for step, _ in self._users(index)]
        return len(set(users)) == len(users) and all(self._index(p) != index for p in self._mixed)

    def _summing(self, index: Place) -> list[Step]:
        return [step for step, v in self._users(index) if v not in step.subscripts]

    def _can_cut(self, index: Place) -> bool:
        """Each output has it, or else is a sum over it, to which the tiles can add."""
        users = {step for step, _ in self._users(index)}
        has_outputs = all(step in users for step in self.steps if step.target in self.outputs)
        adds = all(
            isinstance(s, Product) and s.target in self.outputs for s in self._summing(index)
        )
        return self._is_plain(index) and has_outputs and adds

    def _is_by_items(self) -> bool:
        """Whether the points of `...` are independent."""
        batch = self.algebra.batch
        own = [(s, v) for s in self.steps for v in _variables(s) if v.args[1] is batch]
        is_batched = all(array.is_batched for array in self.outputs)
        return not own or (
            is_batched and all(v in s.subscripts and (s, v) not in self._mixed for s, v in own)
        )

    def tiled(self, large: Sequence[Array]) -> tuple[list[Step], Tiles] | None:
        algebra = self.algebra
        axes = {
            array: [
                (self._index((array, k)), n)
                for k, n in enumerate(array.sizes)
                if n is not algebra.batch
            ]
            for array in large
        }
        sizes = dict(pair for own in axes.values() for pair in own)
        cut = sorted(filter(self._can_cut, sizes), key=lambda index: bool(self._summing(index)))
        reads_output = any(array in self.outputs for step in self.steps for array in step.sources)
        is_written_once = sorted(map(id, self.outputs)) == sorted(
            id(s.target) for s in self.steps if s.target in self.outputs
        )
        is_bounded = all(any(index in cut for index, _ in own) for own in axes.values())
        if (
            not large
            or not is_bounded
            or reads_output
            or not is_written_once
            or not self._is_by_items()
        ):
            return None
        summed = {step for index in cut for step in self._summing(index)}
        for place, index in enumerate(cut):
            self._spans[index] = Span(
                *(self._host(f"tile.{name}[{place}]") for name in ("first", "count"))
            )
        needed = {
            index: self._needed(index, size) for index, size in sizes.items() if index not in cut
        }
        self._spans |= {index: span for index, span in needed.items() if span}
        arrays = {step.target: self._shrunk(step.target) for step in self.steps}
        steps = [
            self._within_tile(replace(s, adds=True) if s in summed else s, s, arrays)
            for s in self.steps
        ]
        rows = ([size for index, size in own if index not in cut] for own in axes.values())
        scratch = functools.reduce(
            algebra.add,
            (
                functools.reduce(functools.partial(algebra.apply, "multiply"), own, algebra.one)
                for own in rows
            ),
        )
        parts = {array: (arrays[array], self._spans_of(array)) for array in self.outputs}
        zeroed = {step.target for step in summed} | {
            a
            for a in self.outputs
            if any(needed.get(self._index((a, k))) for k in range(len(a.sizes)))
        }
        independent = sum(not self._summing(index) for index in cut)
        return steps, Tiles(
            tuple(sizes[index] for index in cut), independent, scratch, parts, frozenset(zeroed)
        )

    def _host(self, text: str) -> Node:
        node = self.algebra.graph.make("host", value=Host("int", text, text))
        self.algebra.floors[node] = 0
        self.algebra.sizes.add(node)
        return node

    # ---- Columns that no row of a tile needs.

    def _needed(self, index: Place, size: Node) -> Span | None:
        """From the conditions under which its values reach a sum or an output. None for all."""
        algebra, starts, stops = self.algebra, [], []
        for step, variable in self._users(index) if self._is_plain(index) else ():
            if variable in step.subscripts and step.target not in self.outputs:
                continue
            mapping = self._shifts(step)
            conditions = algebra.substituted(self._mask(step), mapping)
            found = narrowed(algebra, variable, conjuncts(algebra.all_of([conditions])))
            starts.append(algebra.bound(found.start, False) or algebra.zero)
            stops.append(algebra.bound(found.stop, True) or size)
        if not starts:
            return None
        first = functools.reduce(functools.partial(algebra.apply, "minimum"), starts)
        stop = functools.reduce(functools.partial(algebra.apply, "maximum"), stops)
        if first is algebra.zero and stop is size:
            return None
        first = algebra.apply("minimum", algebra.apply("maximum", first, algebra.zero), size)
        stop = algebra.apply("minimum", stop, size)
        return Span(first, algebra.apply("maximum", algebra.add(stop, first, -1), algebra.zero))

    def _mask(self, step: Step) -> Node:
        """Where it fails, the step adds nothing, or writes 0."""
        if isinstance(step, Product):
            return step.mask
        if step.value.op == "fold":
            is_enough = step.target not in self.outputs or step.value.value.kind == "sum"
            return Fold.of(step.value).mask if is_enough else self.algebra.true
        return self.algebra.all_of([step.guard, unmasked(self.algebra, step.value)[0]])

    # ---- The steps within a tile. Each index counts from the start of its span.

    def _spans_of(self, array: Array) -> dict[int, Span]:
        indices = (self._index((array, axis)) for axis in range(len(array.sizes)))
        return {
            axis: self._spans[index] for axis, index in enumerate(indices) if index in self._spans
        }

    def _shrunk(self, array: Array) -> Array:
        spans = self._spans_of(array)
        return replace(
            array,
            sizes=tuple(spans[k].count if k in spans else n for k, n in enumerate(array.sizes)),
        )

    def _new_variables(self, step: Step) -> dict[Node, tuple[Node, Span]]:
        spans = {
            v: self._spans[i]
            for v in _variables(step)
            if (i := self._index((step, v))) in self._spans
        }
        new = self.algebra.box_variables((span.count for span in spans.values()), _variables(step))
        for old, own in zip(spans, new, strict=True):
            self.algebra.graph.names.setdefault(own, self.algebra.graph.names.get(old, "i"))
        return dict(zip(spans, zip(new, spans.values(), strict=True), strict=True))

    def _shifts(self, step: Step) -> dict[Node, Node]:
        return {
            old: self.algebra.add(new, span.first)
            for old, (new, span) in self._new_variables(step).items()
        }

    def _within_tile(self, step: Step, original: Step, arrays: Mapping[Array, Array]) -> Step:
        algebra, shifts = self.algebra, self._shifts(original)
        renamed = {old: new for old, (new, _) in self._new_variables(original).items()}

        def in_part(array: Array, places: Sequence[Node]) -> tuple[Node, ...]:
            spans = self._spans_of(array)
            return tuple(
                algebra.add(p, spans[k].first, -1) if k in spans else p
                for k, p in enumerate(places)
            )

        def rule(node: Node) -> Node:
            is_moved = node.op == "read" and node.value in arrays
            return (
                algebra.read(arrays[node.value], in_part(node.value, node.args))
                if is_moved
                else node
            )

        to_parts = algebra.rewriter(rule)

        def change(node: Node) -> Node:
            if node.op != "fold":
                return to_parts(algebra.substituted(node, shifts))
            fold = Fold.of(node)
            return algebra.fold(
                fold.how, [renamed.get(v, v) for v in fold.variables], *map(change, fold.body)
            )

        moved = step.mapped(change)
        return replace(
            moved,
            target=arrays[step.target],
            subscripts=in_part(step.target, moved.subscripts),
            loops=tuple(renamed.get(v, v) for v in step.loops),
            guard=algebra.all_of([moved.guard]),
        )
