"""What is made of several primitives: gradients of cells and functions, and maps over an axis."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import opforge
from opforge import ops
from opforge._transforms import trees
from opforge.mindspore import context
from opforge.mindspore.common.api import Compiled
from opforge.mindspore.common.parameter import Parameter
from opforge.mindspore.common.tensor import Tensor, for_mindspore, for_opforge
from opforge.mindspore.ops import operations


class GradOperation:
    """
    Makes a function that gives the gradient of the first input, or with `get_all` those of all.
    With `get_by_list` it gives those of the weights instead, or as well. With `sens_param`, its
    last argument is the gradient at the output, which is otherwise ones.
    """

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        flags = (get_all, get_by_list, sens_param)
        if not all(isinstance(flag, bool) for flag in flags):
            raise TypeError(
                f"GradOperation: get_all, get_by_list and sens_param must be bools, not {flags}"
            )
        self.get_all, self.get_by_list, self.sens_param = flags

    def __call__(
        self, fn: Callable[..., Any], weights: Sequence[Parameter] | None = None
    ) -> Callable[..., Any]:
        eager = for_mindspore(lambda *inputs: self._gradients(fn, weights or (), inputs))
        compiled = Compiled(eager)

        def run(*inputs: Any) -> Any:
            return (compiled if context.get_context("mode") == context.GRAPH_MODE else eager)(
                *inputs
            )

        return run

    def _gradients(
        self, fn: Callable[..., Any], weights: Sequence[Parameter], inputs: Sequence[Any]
    ) -> Any:
        inputs, sens = (inputs[:-1], inputs[-1]) if self.sens_param else (inputs, None)
        tensors, template = trees.split(tuple(inputs))
        count = len(tensors)

        def forward(given: list[opforge.Tensor]) -> Any:
            with _standing_for(weights, given[count:]):
                return for_opforge(fn)(*template.fill(given[:count]))

        gradients = _pull_back(forward, tensors + [weight.value for weight in weights], sens)
        filled = template.fill(gradients[:count], keep_others=False)
        of_inputs = tuple(gradient for gradient in filled if trees.split(gradient)[0])
        if self.get_by_list:
            of_weights = tuple(gradients[count:])
            return (of_inputs, of_weights) if self.get_all else of_weights
        return of_inputs if self.get_all else of_inputs[0]


def _pull_back(
    forward: Callable[[list[opforge.Tensor]], Any], tensors: list[opforge.Tensor], sens: Any
) -> list[opforge.Tensor]:
    """A gradient for each tensor, in its dtype. What has none gets zeros."""
    output, pull = opforge.vjp(forward, tensors)
    dtypes = {y.dtype for y in trees.split(output)[0]}
    if all(d.kind != "float" for d in dtypes) and any(x.dtype in dtypes for x in tensors):
        # MindSpore differentiates functions of integers and bools too, and opforge only floats.
        def widen(x: Any) -> Any:
            return ops.astype(x, ops.float64) if getattr(x, "dtype", None) in dtypes else x

        with _blaming_stand_ins(dtypes):
            output, pull = opforge.vjp(forward, list(map(widen, tensors)))
        sens = trees.map_leaves(widen, sens)
    (gradients,) = pull(trees.map_leaves(ops.ones_like, output) if sens is None else sens)
    return [
        ops.zeros_like(x) if gradient is None else ops.astype(gradient, x.dtype)
        for gradient, x in zip(gradients, tensors, strict=True)
    ]


@contextlib.contextmanager
def _blaming_stand_ins(dtypes: set[opforge.DType]) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        names = ", ".join(sorted(map(str, dtypes)))
        raise TypeError(
            f"GradOperation: float64 stands in for each input of {names}, and then {error}"
        ) from None


@contextlib.contextmanager
def _standing_for(weights: Sequence[Tensor], values: Sequence[opforge.Tensor]) -> Iterator[None]:
    originals = [weight.value for weight in weights]
    for weight, value in zip(weights, values, strict=True):
        weight.value = value
    try:
        yield
    finally:
        for weight, value in zip(weights, originals, strict=True):
            weight.value = value


def matmul(x1: Tensor, x2: Tensor, dtype: opforge.DType | None = None) -> Any:
    """The matrix product by NumPy's rules, for operands of any rank but 0."""
    product = for_mindspore(ops.matmul)(x1, x2)
    return product if dtype is None else operations.Cast()(product, dtype)


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Calls `fn` on each slice of its inputs, and stacks the results. None leaves one whole."""

    def run(*inputs: Any) -> Any:
        axes = _one_each(in_axes, len(inputs))
        slices = {i: operations.Unstack(a)(inputs[i]) for i, a in enumerate(axes) if a is not None}
        counts = sorted({len(parts) for parts in slices.values()})
        if len(counts) != 1 or counts[0] == 0:
            raise ValueError(f"vmap: in_axes {in_axes} must give one size above 0, not {counts}")
        results = [
            trees.flatten(fn(*(slices[i][k] if i in slices else x for i, x in enumerate(inputs))))
            for k in range(counts[0])
        ]
        columns = list(zip(*(leaves for leaves, _ in results), strict=True))
        places = zip(columns, _one_each(out_axes, len(columns)), strict=True)
        return trees.unflatten(results[0][1], (operations.Stack(a)(ys) for ys, a in places))

    return run


def _one_each(axes: Any, count: int) -> Sequence[Any]:
    if not isinstance(axes, tuple | list):
        return [axes] * count
    if len(axes) != count:
        raise ValueError(f"vmap: it was given the axes {axes} for {count} values")
    return axes
