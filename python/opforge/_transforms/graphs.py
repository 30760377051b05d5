"""Functions that are traced once, and replayed in C++."""

import functools
import inspect
import os
import threading
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from opforge import _core
from opforge._core import Tensor
from opforge._interchange.sizes import UnknownSizeError
from opforge._transforms import trees
from opforge._transforms.specs import Spec, shape_only

_MOST_KEPT = 256


class _Traced(NamedTuple):
    trace: _core.Trace
    result: trees.Template


_Traces = OrderedDict[Hashable, _Traced]  # The one that was used longest ago comes first.


class Graph:
    """A function that `graph` has wrapped. Any number of threads may call it at once."""

    def __init__(self, function: Callable[..., Any], specs: Sequence[Any]) -> None:
        for spec in trees.flatten(specs)[0]:
            if not isinstance(spec, Spec | None):
                raise TypeError(f"graph: a spec must be an opforge.Spec or None, not {spec!r}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._specs = specs
        self._by_call: _Traces = OrderedDict()  # By the arguments' own shapes.
        self._by_spec: _Traces = OrderedDict()  # By the shapes that were traced.
        # By process: a forked child must not wait for a thread that it does not have.
        self._locks: dict[int, threading.RLock] = {}
        self._latest: _Traced | None = None
        self._needs_sizes = False  # Whether the function reads a size that a spec leaves unknown.
        self._on_death = functools.partial(_forget_dead, weakref.ref(self))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # The commonest call has only tensors, by position, and needs no walk through its trees.
        key: Hashable = None if keywords else _core.signature(arguments)
        tensors: Sequence[Tensor] = arguments
        if key is None:
            tensors, template = self._split(arguments, keywords)
            key = _key(tensors, template, self._on_death)
        traced = _used(self._by_call, key) or self._prepare(key, arguments, keywords)
        self._latest = traced
        results = traced.trace.replay(tensors)
        is_one_tensor = results and traced.result.form is None
        return results[0] if is_one_tensor else traced.result.fill(results)

    @property
    def ops(self) -> list[str]:
        """The names of the ops that the latest call needed, in order."""
        return self._latest.trace.live_ops if self._latest else []

    @property
    def planned_bytes(self) -> int:
        """What a replay of the latest call allocates for its values, results included."""
        return self._latest.trace.planned_bytes if self._latest else 0

    def _split(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[list[Tensor], trees.Template]:
        if keywords and len(arguments) < len(self._specs):
            bound = inspect.signature(self._function).bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        return trees.split(trees.map_leaves(trees.as_tensor_if_array, (arguments, keywords)))

    def _prepare(
        self, call_key: Hashable, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> _Traced:
        tensors, template = self._split(arguments, keywords)
        specs = self._checked_specs(template.fill(tensors)[0])
        specs += tensors[len(specs) :]
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            try:
                traced = self._trace(tensors if self._needs_sizes else specs, template)
            except UnknownSizeError:
                if self._needs_sizes or not self._specs:
                    raise
                traced = self._trace(tensors, template)
                self._needs_sizes = True
            if traced.trace.is_reusable:
                _keep(self._by_call, call_key, traced)
        return traced

    def _trace(self, specs: Sequence[Tensor], template: trees.Template) -> _Traced:
        key = _key(specs, template, self._on_death)
        traced = _used(self._by_spec, key)
        if traced is None:
            flat = trees.FlatFunction(lambda given: self._function(*given[0], **given[1]), template)
            traced = _Traced(_core.Trace(flat, specs), flat.result)
        if traced.trace.is_reusable:
            _keep(self._by_spec, key, traced)
        return traced

    def _checked_specs(self, arguments: Sequence[Any]) -> list[Tensor]:
        """What to trace for, for each tensor of the arguments that have specs."""
        if len(arguments) < len(self._specs):
            raise TypeError(
                f"graph: it has {len(self._specs)} specs, but was given {len(arguments)} arguments"
            )
        shapes = []
        for position, (argument, specs) in enumerate(zip(arguments, self._specs, strict=False)):
            leaves, form = trees.flatten(argument)
            found = trees.match(form, specs, f"graph: the spec of argument {position}")
            for leaf, (path, spec) in zip(leaves, found, strict=True):
                name = self._name(position) + path.partition(str(position))[2]
                if spec is not None:
                    shapes.append(_checked_spec(name, spec, leaf))
                elif isinstance(leaf, Tensor):
                    shapes.append(leaf)
        return shapes

    def _name(self, position: int) -> str:
        code = getattr(inspect.unwrap(self._function), "__code__", None)
        names = (
            code.co_varnames[inspect.ismethod(self._function) : code.co_argcount] if code else ()
        )
        return f"argument {position}" + (f" ({names[position]})" if position < len(names) else "")


def _checked_spec(name: str, spec: object, x: object) -> Tensor:
    if not isinstance(spec, Spec) or not isinstance(x, Tensor):
        raise TypeError(f"graph: {name} is a {type(x).__name__}, but its spec is {spec}")
    shape = shape_only(spec, x.device)
    _core.check_argument(name, shape, x)
    return shape


def _constant_key(value: Any, on_death: Callable[[Any], None]) -> tuple[type, Hashable]:
    # 1, 1.0 and True are equal in Python, as are the two zeros; and NaN is not equal to itself.
    kind: Any = type(value)
    if isinstance(value, float):
        return kind, value.hex()
    # An object that equals only itself, such as a model, is of no use here once it has died.
    if kind.__hash__ is object.__hash__ and kind.__weakrefoffset__:
        return kind, weakref.ref(value, on_death)
    return kind, value


def _forget_dead(owner: "weakref.ref[Graph]", dead: object) -> None:
    """Drops the traces for an argument that has died, and so the tensors that they captured."""
    if (graph := owner()) is None:
        return
    for cache in (graph._by_call, graph._by_spec):
        for key in list(cache):
            is_dead = isinstance(key, tuple) and any(item is dead for _, item in key[-1])
            if is_dead and cache.pop(key, None) is graph._latest:
                graph._latest = None


def _key(
    tensors: Sequence[Tensor], template: trees.Template, on_death: Callable[[Any], None]
) -> Hashable:
    constants = tuple(_constant_key(value, on_death) for value in template.others)
    key: tuple[Any, ...] = (
        _core.signature(tuple(tensors)),
        template.form,
        tuple(template.holes),
        constants,
    )
    try:
        hash(key)
    except TypeError as error:
        raise TypeError(f"graph: an argument that is no tensor must be hashable: {error}") from None
    return key


def _used(cache: _Traces, key: Hashable) -> _Traced | None:
    try:
        cache.move_to_end(key)
        return cache[key]
    except KeyError:  # Another thread may also drop it between the two steps.
        return None


def _keep(cache: _Traces, key: Hashable, traced: _Traced) -> None:
    cache[key] = traced
    if len(cache) > _MOST_KEPT:
        cache.popitem(last=False)


def graph(function: Callable[..., Any], /, *specs: Any) -> Graph:
    """
    `function`, traced at its first call and replayed from then on, with the bits of eager calls.

    Each spec describes one positional argument, and may be nested as that is. One trace then serves
    all the shapes that fit. An argument without a spec, or with None, traces again for each new
    shape or dtype, and one that is no tensor for each new value.
    """
    return Graph(function, specs)
