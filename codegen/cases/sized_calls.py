"""Test calls for an op whose sizes have names: by its key `dims`, or else by its indices."""

import itertools
import random
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..catalogue.model import LEADING, Op
from ..nests.program import NestProgram
from .calls import THREADED, Call, largest_size, with_attrs

Label = object  # Axes with the same one get the same size. A number is that size.
Sizes = Mapping[Label, int]

_TRIES = 3000
_SMALL_CALLS = 4
_BATCHES: tuple[list[int], ...] = ([2], [], [2, 3], [1])
_FACTORS = (17, 75)  # To beyond a vector, and beyond a block of lanes.
_MOST_LONG_AXES = 6


def axis_labels(op: Op, program: NestProgram | None) -> dict[str, list[Label]]:
    """By input. Without `dims`, an axis goes by the range of an index that stands alone on it."""
    labels: dict[str, list[Label]] = {}
    for arg in op.inputs:
        array = program.arrays.get(arg) if program else None
        if arg in op.dims or program is None or array is None:
            labels[arg.name] = list(op.dims.get(arg, [LEADING]))
            continue
        reads = [read for statement in program.statements for read in statement.reads(array)]
        labels[arg.name] = []
        for axis, size in enumerate(array.sizes):
            ranges = (read.args[axis].args[1] for read in reads if read.args[axis].op == "index")
            own = next((stop for stop in ranges if stop.op == "host"), size)
            labels[arg.name].append(LEADING if own is program.algebra.batch else own.value.python)
    return labels


@dataclass(frozen=True)
class _Draw:
    sizes: Sizes
    batch: list[int]
    attrs: Mapping[str, Any]


class SizedCalls:
    """`checked` gives a call back, completed, if it is valid and small enough for a test."""

    def __init__(
        self, op: Op, labels: Mapping[str, list[Label]], checked: Callable[[Call], Call | None]
    ) -> None:
        self.op = op
        self.labels = labels
        self.checked = checked
        every = (label for own in labels.values() for label in own)
        self.names = list(
            dict.fromkeys(n for n in every if n != LEADING and not isinstance(n, int))
        )
        self.random = random.Random(zlib.crc32(op.name.encode()))

    def _call(self, draw: _Draw) -> Call | None:
        def shape(labels: Sequence[Label]) -> list[int]:
            sizes = (
                [n] if isinstance(n, int) else draw.batch if n == LEADING else [draw.sizes[n]]
                for n in labels
            )
            return [size for own in sizes for size in own]

        shapes = {a.name: [shape(self.labels[a.name])] * (1 + a.is_list) for a in self.op.inputs}
        return self.checked(Call(shapes, draw.attrs))

    def _small(self) -> Iterator[tuple[_Draw, Call]]:
        """The later tries take smaller sizes, which meet more conditions."""
        found = 0
        for attempt in range(_TRIES):
            most = 6 if attempt % 200 < 150 else 3
            sizes = {
                name: self.random.randint(1 + (attempt % 200 < 50), most) for name in self.names
            }
            attrs = self._attrs(found)
            draw = _Draw(sizes, _BATCHES[found % len(_BATCHES)], attrs)
            if (call := self._call(draw)) and largest_size(self.op, call) > 0:
                found += 1
                yield draw, call

    def _attrs(self, turn: int) -> Mapping[str, Any]:
        """An integer that is not an axis may well shape a window, so it varies too."""
        own: dict[str, Any] = {}
        for attr in (a for a in self.op.attrs if a.type == "int" and not a.name.startswith("axis")):
            if not attr.has_default:
                own[attr.name] = self.random.randint(1, 3)
            elif attr.default is not None and turn > 0:
                own[attr.name] = attr.default + self.random.randint(0, 1)
        options = list(with_attrs(self.op, Call({}, own), turn))
        return options[turn % len(options)].attrs if options else own

    def _scaled(self, draw: _Draw, name: Label, factor: int) -> tuple[_Draw, Call] | None:
        """With as few other sizes as have to follow."""
        others = [other for other in self.names if other != name]
        for count in range(3):
            for group in itertools.combinations(others, count):
                sizes = {
                    n: size * factor if n == name or n in group else size
                    for n, size in draw.sizes.items()
                }
                if call := self._call(replace(draw, sizes=sizes)):
                    return replace(draw, sizes=sizes), call
        return None

    def grown(self, elements: int) -> Iterator[Call]:
        """One call, whose largest tensor has about so many elements if the op allows that."""
        for draw, call in itertools.islice(self._small(), 1):
            yield self._grown(draw, call, elements)

    def _grown(self, draw: _Draw, call: Call, elements: int) -> Call:
        """Doubles each size in turn while the op allows that, and then the axes of `...`."""
        growing = self.names[::-1]
        while growing and largest_size(self.op, call) < elements:
            name = growing.pop(0)
            if larger := self._scaled(draw, name, 2):
                draw, call = larger
                growing.append(name)
        is_batched = any(LEADING in labels for labels in self.labels.values())
        while is_batched and largest_size(self.op, call) < elements:
            if not (larger := self._with_more_items(draw)):
                break
            draw, call = larger
        return call

    def _with_more_items(self, draw: _Draw) -> tuple[_Draw, Call] | None:
        more = replace(draw, batch=[2 * draw.batch[0]])
        call = self._call(more)
        return (more, call) if call else None

    def calls(self) -> list[Call]:
        small = list(itertools.islice(self._small(), _SMALL_CALLS))
        found = [call for _, call in small]
        for turn, name in enumerate(self.names[::-1] if small else ()):
            draw = small[turn % len(small)][0]
            factors = (
                (0, *(_FACTORS[: 2 - turn // 2] or _FACTORS[:1]))
                if turn < _MOST_LONG_AXES
                else (0,)
            )
            found += (pair[1] for factor in factors if (pair := self._scaled(draw, name, factor)))
        for draw, _ in small[:1]:
            ones = replace(draw, sizes=dict.fromkeys(draw.sizes, 1))
            found += filter(
                None, map(self._call, [ones, replace(draw, batch=[0]), replace(draw, batch=[67])])
            )
        return [*found, *self._broadcasts(small), *self.grown(THREADED)]

    def _broadcasts(self, small: Sequence[tuple[_Draw, Call]]) -> Iterator[Call]:
        """Along `...`, for each input in turn."""
        for call in (call for draw, call in small if len(draw.batch) > 1):
            for name in (name for name, labels in self.labels.items() if LEADING in labels):
                (shape, *others) = call.shapes[name]
                for smaller in (shape[1:], [shape[0], 1, *shape[2:]]):
                    if not others and (other := self.checked(call.with_shapes(name, [smaller]))):
                        yield other


def mismatched(op: Op, call: Call) -> Iterator[Call]:
    """Calls that contradict `dims`: a wrong rank, and two sizes for one name."""
    for arg, dims in list(op.dims.items())[:1]:
        if dims and dims != (LEADING,) and call.shapes[arg.name]:
            yield call.with_shapes(arg.name, [[]])
    for places in op.dim_axes.values():
        arg, axis = places[-1]
        if len(places) > 1 and all(call.shapes[own.name] for own, _ in places):
            shape = list(call.shapes[arg.name][0])
            shape[axis] += 1
            yield call.with_shapes(arg.name, [shape])
