"""Gradients, in reverse mode and in forward mode."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from opforge import _core, ops
from opforge._core import Tensor
from opforge._interchange.arrays import asarray
from opforge._interchange.sizes import differ
from opforge._transforms import trees


def _split_arguments(arguments: Sequence[Any]) -> tuple[list[Tensor], trees.Template]:
    """Arrays and Python's floats become tensors."""

    def convert(leaf: Any) -> Any:
        return asarray(leaf) if isinstance(leaf, float) else trees.as_tensor_if_array(leaf)

    return trees.split(trees.map_leaves(convert, tuple(arguments)))


def vjp(
    function: Callable[..., Any], /, *arguments: Any
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """
    Gives `function(*arguments)`, and a function from the gradient at that result to a tuple with
    the gradient of each argument.

    Arguments and results may be nested tuples, lists and dicts. What is no float has the gradient
    None, and None stands for zeros in the gradient that you give.
    """
    tensors, template = _split_arguments(arguments)
    flat = trees.FlatFunction(lambda given: function(*given), template)
    values, pullback = _core.vjp(flat, tensors)
    result, likes = flat.result, [(value.dtype, value.device) for value in values]

    def pull(gradient: Any) -> tuple[Any, ...]:
        leaves = [leaf for _, leaf in trees.match(result.form, gradient, "vjp: the gradient")]
        arriving = [
            leaf if isinstance(leaf, Tensor | None) else asarray(leaf, dtype=dtype, device=device)
            for leaf, (dtype, device) in zip((leaves[i] for i in result.holes), likes, strict=True)
        ]
        return tuple(template.fill(pullback(arriving), keep_others=False))

    return result.fill(values), pull


def jvp(
    function: Callable[..., Any], arguments: Sequence[Any], tangents: Sequence[Any], /
) -> tuple[Any, Any]:
    """
    Gives `function(*arguments)`, and how it changes as the arguments move along `tangents`.

    Both are tuples or lists, and may be nested alike. An argument whose tangent is None is held
    constant. A result that is no float has the tangent None.
    """
    if not isinstance(arguments, tuple | list):
        raise TypeError(
            f"jvp: the arguments must be a tuple or a list, not {type(arguments).__name__}"
        )
    tensors, template = _split_arguments(arguments)
    given = list(trees.match(template.form, tangents, "jvp: tangents"))
    moves = {
        i: _tangent(tensors[i], *given[hole])
        for i, hole in enumerate(template.holes)
        if given[hole][1] is not None
    }
    for place, (path, tangent) in enumerate(given):
        if tangent is not None and place not in template.holes:
            raise TypeError(f"{path} must be None, as its argument is neither a tensor nor a float")
    flat = trees.FlatFunction(lambda own: function(*own), template)

    def of_moving(moving: list[Tensor]) -> list[Tensor]:
        watched = dict(zip(moves, moving, strict=True))
        return flat([watched.get(i, x) for i, x in enumerate(tensors)])

    values, pullback = _core.vjp(of_moving, [tensors[i] for i in moves])
    # The pullback is linear in what arrives, so its own pullback is its transpose: the map from
    # tangents to tangents. That serves a written gradient as well as a derived one.
    zeros = list(map(ops.zeros_like, values))
    _, transposed = _core.vjp(lambda arriving: list(filter(_is_tensor, pullback(arriving))), zeros)
    changes = transposed(list(moves.values()))
    return flat.result.fill(values), flat.result.fill(changes, keep_others=False)


def _is_tensor(x: Tensor | None) -> TypeGuard[Tensor]:
    return x is not None


def _tangent(x: Tensor, path: str, given: Any) -> Tensor:
    if x.dtype.kind != "float":
        raise TypeError(f"{path} must be None, as its argument is {x.dtype}")
    tangent = given if isinstance(given, Tensor) else asarray(given, dtype=x.dtype, device=x.device)
    if tangent.ndim != x.ndim or any(map(differ, tangent.shape, x.shape)):
        raise ValueError(f"{path} must have its argument's shape {x.shape}, not {tangent.shape}")
    return tangent


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """
    A function that gives the one-element result of `function`, and its gradient with respect to the
    positional argument `argnums`. For a sequence of positions, it gives a tuple of gradients.

    With `has_aux`, `function` gives a pair: that element, and anything else.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def both(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        _check_positions(positions, len(arguments))

        def run(chosen: Sequence[Any]) -> Any:
            given = list(arguments)
            for position, value in zip(positions, chosen, strict=True):
                given[position] = value
            return _checked_result(function(*given, **keywords), has_aux)

        tensors, template = _split_arguments([arguments[position] for position in positions])
        flat = trees.FlatFunction(run, template)
        values, flat_gradients = _core.value_and_grad(flat, tensors)
        gradients = template.fill(flat_gradients, keep_others=False)
        return flat.result.fill(values), gradients[0] if isinstance(argnums, int) else gradients

    return both


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but it gives the gradient alone, or with `has_aux` (gradient, aux)."""
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        value, gradients = both(*arguments, **keywords)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def _check_positions(positions: Sequence[int], count: int) -> None:
    if any(not -count <= position < count for position in positions):
        raise TypeError(f"grad: argnums is {positions}, but there are {count} positional arguments")
    if len({position % count for position in positions}) < len(positions):
        raise ValueError(f"grad: argnums is {positions}, which names an argument twice")


def _checked_result(result: Any, has_aux: bool) -> Any:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(
            f"grad: with has_aux, the function must give a pair, not {type(result).__name__}"
        )
    value = result[0] if has_aux else result
    if not isinstance(value, Tensor):
        hint = "; for a pair, pass has_aux=True" if isinstance(value, tuple) else ""
        raise TypeError(f"grad: the function must give a tensor, not {type(value).__name__}{hint}")
    return result
