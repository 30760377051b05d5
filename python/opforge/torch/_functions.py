"""
Every derivative beyond the backward op, as a function of opforge's tensors with derivatives.

They all start from the backward op, whose own derivatives opforge's tape gives. Where it can, a
function avoids a third derivative: for a kernel with subscripts that has to be compiled first, and
may be too large.
"""

from collections.abc import Callable, Sequence
from typing import Any

import opforge as of
from opforge import _core, ops
from opforge.torch._kernels import BackwardKernel, Values

Tensors = Sequence[of.Tensor]
Places = Sequence[int]


class Function:
    """From a list of tensors to a list of floats."""

    catalogue: _core.Catalogue  # The one whose dtypes its tensors have.

    def __call__(self, tensors: Tensors) -> Tensors:
        raise NotImplementedError

    def pulled(self, count: int, varied: Places, reached: Places) -> "Function":
        """From the `count` tensors and gradients at the results `reached`, to those of `varied`."""

        def run(both: Tensors) -> Tensors:
            chosen = _of_some(lambda own: _picked(self(own), reached), both[:count], varied)
            return list(of.vjp(chosen, *_picked(both, varied))[1](list(both[count:])))

        return _Plain(run, self.catalogue)

    def pushed(self, count: int, varied: Places) -> "Function":
        """From the `count` tensors and tangents for those of `varied`, to the results' tangents."""

        def run(both: Tensors) -> Tensors:
            chosen = _of_some(self, both[:count], varied)
            return list(of.jvp(chosen, _picked(both, varied), list(both[count:]))[1])

        return _Plain(run, self.catalogue)


class _Plain(Function):
    def __init__(self, run: Callable[[Tensors], Tensors], catalogue: _core.Catalogue) -> None:
        self._run = run
        self.catalogue = catalogue

    def __call__(self, tensors: Tensors) -> Tensors:
        return self._run(tensors)


def _picked(items: Sequence[Any], places: Places) -> list[Any]:
    return [items[place] for place in places]


def _replaced(items: Sequence[Any], places: Places, others: Sequence[Any]) -> list[Any]:
    new = dict(zip(places, others, strict=True))
    return [new.get(place, item) for place, item in enumerate(items)]


def _of_some(
    function: Callable[[Tensors], Tensors], tensors: Tensors, varied: Places
) -> Callable[..., Tensors]:
    return lambda *own: list(function(_replaced(tensors, varied, own)))


class Gradient(Function):
    """A call of a backward op. In `values`, each tensor's place stands for it."""

    def __init__(
        self, kernel: BackwardKernel, values: Values, wanted: Places | None = None
    ) -> None:
        self.catalogue = kernel.entry.catalogue
        self._kernel = kernel
        self._values = values
        self._wanted = kernel.wanted_in(values) if wanted is None else wanted

    def __call__(self, tensors: Tensors) -> Tensors:
        kernel = self._kernel
        targets = kernel.targets(self._values, dict.fromkeys(self._wanted, True))
        values = kernel.own_attrs(kernel.with_tensors(self._values, tensors))
        results = _core.call(kernel.op, values[:-1], list(map(any, targets)))
        pairs = zip(results, targets, strict=True)
        return [own[i] for own, flags in pairs for i, flag in enumerate(flags) if flag]

    def pushed(self, count: int, varied: Places) -> Function:
        kernel, slots = self._kernel, self._kernel.slots_of(self._values)
        first_arriving = kernel.input_count - len(kernel.entry.op.outputs)
        inputs = [place for place in varied if slots[place] < first_arriving]
        is_symmetric = kernel.entry.traits["has_symmetric_hessian"]
        if inputs and not (is_symmetric and all(slots[i] in kernel.sources for i in inputs)):
            return super().pushed(count, varied)
        arriving = [place for place in range(count) if slots[place] >= first_arriving]
        # The Hessian is its own transpose, and the op is linear in what arrives.
        hessian = Gradient(kernel, self._values, inputs).pulled(
            count, self._wanted, range(len(inputs))
        )

        def run(both: Tensors) -> Tensors:
            tensors, tangents = both[:count], dict(zip(varied, both[count:], strict=True))
            terms = [hessian([*tensors, *(tangents[i] for i in inputs)])] if inputs else []
            if len(inputs) < len(varied):
                moved = [
                    tangents[i] if i in tangents else ops.zeros_like(tensors[i]) for i in arriving
                ]
                terms.append(self(_replaced(tensors, arriving, moved)))
            return list(map(ops.add, *terms)) if len(terms) > 1 else terms[0]

        return _Plain(run, self.catalogue)


class Tangent(Function):
    """
    The transpose of a gradient in what arrives. It takes the gradient's `count` tensors, of which
    the last `outputs` are only zeros, and then a tangent for each of the gradient's results.
    """

    def __init__(self, gradient: Function, count: int, outputs: int) -> None:
        self.catalogue = gradient.catalogue
        self._gradient = gradient
        self._count = count
        self._arriving = range(count - outputs, count)

    def __call__(self, tensors: Tensors) -> Tensors:
        every = range(len(tensors) - self._count)
        return self._gradient.pulled(self._count, self._arriving, every)(tensors)

    def pulled(self, count: int, varied: Places, reached: Places) -> Function:
        own, places = self._count, _picked(self._arriving, reached)
        inputs = [place for place in varied if place < own]
        curved = self._gradient.pulled(own, inputs, range(count - own))

        def run(both: Tensors) -> Tensors:
            tensors = _replaced(both[:own], places, both[count:])
            of_inputs = curved([*tensors, *both[own:count]]) if inputs else []
            of_tangents = self._gradient(tensors) if len(inputs) < len(varied) else []
            return [*of_inputs, *(of_tangents[place - own] for place in varied if place >= own)]

        return _Plain(run, self.catalogue)


class Looped(Function):
    """For each sample of a batch, which is the first axis of every tensor."""

    def __init__(self, function: Function) -> None:
        self.catalogue = function.catalogue
        self._function = function

    def __call__(self, tensors: Tensors) -> Tensors:
        samples = zip(*map(ops.unstack, tensors), strict=True)
        return list(map(ops.stack, zip(*map(self._function, samples), strict=True)))

    def pulled(self, count: int, varied: Places, reached: Places) -> Function:
        return Looped(self._function.pulled(count, varied, reached))

    def pushed(self, count: int, varied: Places) -> Function:
        return Looped(self._function.pushed(count, varied))
