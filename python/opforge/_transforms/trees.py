"""Values nested in tuples, lists and dicts. Anything else is a leaf."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opforge._core import Tensor
from opforge._interchange.arrays import as_tensor


class Branch(NamedTuple):
    kind: type[Any]
    keys: Sequence[Any]
    children: tuple["Form", ...]


Form = Branch | None  # A tree without its leaves. None is a leaf.


def flatten(tree: Any) -> tuple[list[Any], Form]:
    leaves: list[Any] = []
    return leaves, _take_leaves(tree, leaves)


def _take_leaves(node: Any, leaves: list[Any]) -> Form:
    """Not a closure: one that calls itself would keep the leaves alive until a collection."""
    if isinstance(node, dict):
        kind = OrderedDict if isinstance(node, OrderedDict) else dict
        return Branch(kind, tuple(node), tuple(_take_leaves(n, leaves) for n in node.values()))
    if isinstance(node, tuple | list):
        return Branch(type(node), range(len(node)), tuple(_take_leaves(n, leaves) for n in node))
    leaves.append(node)
    return None


def unflatten(form: Form, leaves: Iterable[Any]) -> Any:
    return _build(form, iter(leaves))


def _build(form: Form, leaves: Iterator[Any]) -> Any:
    if form is None:
        return next(leaves)
    children = [_build(child, leaves) for child in form.children]
    if issubclass(form.kind, dict):
        children = list(zip(form.keys, children, strict=True))
    make: Any = getattr(form.kind, "_make", form.kind)  # A named tuple has _make.
    return make(children)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, form = flatten(tree)
    return unflatten(form, map(function, leaves))


def match(form: Form, tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    """What `tree` has at each leaf of `form`, with its path. A None covers a whole branch."""
    if form is None:
        yield path, tree
        return
    is_mapping = issubclass(form.kind, dict)
    if tree is not None:
        if not isinstance(tree, dict if is_mapping else (tuple, list)):
            raise TypeError(f"{path} must be a {form.kind.__name__}, not {type(tree).__name__}")
        if is_mapping and set(tree) != set(form.keys):
            raise ValueError(f"{path} must have the keys {list(form.keys)}, not {list(tree)}")
        if len(tree) != len(form.keys):
            raise ValueError(f"{path} must have {len(form.keys)} items, not {len(tree)}")
    for key, child in zip(form.keys, form.children, strict=True):
        yield from match(child, None if tree is None else tree[key], f"{path}[{key!r}]")


class Template:
    """A tree with holes where its tensors were. It keeps none of them alive."""

    def __init__(self, leaves: Sequence[Any], form: Form) -> None:
        self.form = form
        self.holes = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
        self.others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]

    def fill(self, tensors: Sequence[Any], *, keep_others: bool = True) -> Any:
        leaves = list(self.others) if keep_others else [None] * len(self.others)
        for hole, tensor in zip(self.holes, tensors, strict=True):
            leaves[hole] = tensor
        return unflatten(self.form, leaves)


def split(tree: Any) -> tuple[list[Tensor], Template]:
    leaves, form = flatten(tree)
    template = Template(leaves, form)
    return [leaves[hole] for hole in template.holes], template


class FlatFunction:
    """A function of trees, as one of lists of tensors. It notes the form of its result."""

    result: Template

    def __init__(self, function: Callable[[Any], Any], argument: Template) -> None:
        self.function = function
        self.argument = argument

    def __call__(self, tensors: list[Tensor]) -> list[Tensor]:
        results, self.result = split(self.function(self.argument.fill(tensors)))
        return results


def as_tensor_if_array(leaf: Any) -> Any:
    """For a leaf that holds data, in NumPy's form or another library's."""
    is_array = isinstance(leaf, np.generic) or hasattr(leaf, "__dlpack__")
    return as_tensor(leaf) if is_array else leaf
