"""The shapes, attributes and dtypes with which the matrix calls an op."""

import ast
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..catalogue.dtypes import FLOAT32, DType
from ..catalogue.model import (
    LEADING,
    Attr,
    Catalogue,
    Op,
    Sample,
    SampleInput,
    TypeVariable,
    evaluate_type,
)
from ..diagnostics import CatalogueError
from ..kernel.functions import SCANS
from ..kernel.lineups import new_axes
from ..kernel.subscripts import has_subscripts
from ..limits import MAX_RANK
from ..rules.stored import stored_attrs
from .numbers import Array
from .python_rules import (
    FUNCTIONS,
    REFUSALS,
    Tensor,
    attr_values,
    evaluate,
    reduced,
    rule_shapes,
    run_move,
)

Shape = list[int]

# Around the CPU's granule (64) and block (512), and beyond a CUDA tile (2048).
_LENGTHS = (0, 1, 2, 7, 63, 64, 65, 511, 513, 2200)
THREADED = 66_000  # Elements.
_SHAPES: list[Shape] = [
    [],
    *([n] for n in _LENGTHS),
    [3, 0],
    [4, 3],
    [5, 67],
    [2, 3, 4, 5],
    [130, 517],
]
_SHAPES.append([2, 1, 1] * (MAX_RANK // 3))
_REDUCE_SHAPES: list[Shape] = [[2, 35001], [1031, 64], [9, 4104], [70, 7, 33]]
_LIST_LENGTHS = (2, 3, 1, 4, 5)
_MOST_OUTPUTS = 150
_ROW = 1024  # Elements, in a benchmark's matrix.


@dataclass(frozen=True)
class Call:
    shapes: Mapping[str, list[Shape]]  # By input: its one shape, those of its list, or none.
    attrs: Mapping[str, Any]
    samples: Mapping[str, SampleInput] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shapes in self.shapes.values() for shape in shapes)

    def with_shapes(self, name: str, shapes: list[Shape]) -> "Call":
        return replace(self, shapes={**self.shapes, name: shapes})

    def with_attr(self, name: str, value: Any) -> "Call":
        return replace(self, attrs={**self.attrs, name: value})

    def __str__(self) -> str:
        shapes = (
            f"{name}: {' '.join(map(str, listed[:3]))}" for name, listed in self.shapes.items()
        )
        attrs = (
            f"{name}={v.name if isinstance(v, DType) else v}" for name, v in self.attrs.items()
        )
        return ", ".join([*shapes, *attrs])


def names_of(
    op: Op,
    call: Call,
    arrays: Mapping[str, Sequence[Array]] | None = None,
    types: Mapping[TypeVariable, DType] | None = None,
) -> dict[str, Any]:
    """What the op's expressions see. Without arrays, tensors are only shapes."""
    names = attr_values(op, call.attrs)
    for arg in op.inputs:
        dtype = types[arg.type] if types else FLOAT32
        listed = [Tensor.of_shape(shape, dtype) for shape in call.shapes[arg.name]]
        listed = [Tensor(array, dtype) for array in arrays[arg.name]] if arrays else listed
        names[arg.name] = listed if arg.is_list else next(iter(listed), None)
    return names | named_sizes(op, call)


def named_sizes(op: Op, call: Call) -> dict[str, int]:
    """Raises ValueError if the shapes contradict `dims`."""
    shapes = {arg: shape for arg in op.dims for shape in call.shapes[arg.name]}
    leading = []
    for arg, shape in shapes.items():
        extra = len(shape) - sum(dim != LEADING for dim in op.dims[arg])
        if extra < 0 or (extra > 0 and LEADING not in op.dims[arg]):
            raise ValueError(f"{arg.name} has the wrong rank")
        leading.append(shape[:extra])
    np.broadcast_shapes(*leading)
    found = {}
    for dim, places in op.dim_axes.items():
        sizes = {shapes[arg][axis] for arg, axis in places if arg in shapes}
        if len(sizes | ({dim} if isinstance(dim, int) else set())) > 1:
            raise ValueError(f"{dim} has the sizes {sorted(sizes)}")
        found[str(dim)] = max(sizes, default=0)
    return found


@functools.cache
def _new_axes(op: Op) -> dict[str, str]:
    return {arg.name: ast.unparse(axis) for arg, axis in new_axes(op).items()}


def lined_up(op: Op, call: Call) -> Mapping[str, list[Shape]]:
    """The inputs' shapes, with the axes that a kernel's `expand_dims` gives them."""
    shapes = dict(call.shapes)
    for name, text in _new_axes(op).items():
        axis = evaluate(text, names_of(op, call))
        shapes[name] = [FUNCTIONS["inserted"](shape, axis, 1) for shape in shapes[name]]
    return shapes


def elements_of(op: Op, call: Call) -> Shape:
    shapes = [shape for listed in lined_up(op, call).values() for shape in listed]
    common = list(np.broadcast_shapes(*shapes))
    if op.over is not None:
        return common
    # A map may fill a larger shape.
    ruled = rule_shapes(op, names_of(op, call))[op.outputs[0].name][0]
    fits = len(ruled) >= len(common) and all(
        n in (1, m) for n, m in zip(common[::-1], ruled[::-1], strict=False)
    )
    return ruled if fits else common


def over_axes(op: Op, call: Call) -> Any:
    """As `reduced` takes them."""
    if isinstance(op.over, Attr):
        return call.attrs[op.over.name]
    return (
        {"all": None, None: []}.get(op.over, op.over) if not isinstance(op.over, int) else op.over
    )


def first_false(
    op: Op, call: Call, types: Mapping[TypeVariable, DType] | None = None
) -> int | None:
    """The index of the first `require` that is false, or -1 if one cannot be evaluated."""
    try:
        names = names_of(op, call, None, types)
        return next(
            (i for i, code in enumerate(op.require) if not evaluate(code.text, names)), None
        )
    except REFUSALS:
        return -1


def is_valid_call(op: Op, call: Call, try_body: Callable[[Call], object]) -> bool:
    try:
        if first_false(op, call) is not None:
            return False
        names = names_of(op, call)
        shapes = [shape for listed in rule_shapes(op, names).values() for shape in listed]
        if op.body_kind == "kernel" and not has_subscripts(op):
            reduced(elements_of(op, call), over_axes(op, call))
        if op.body_kind == "compose" or op.body.calls("coord", "at", "add_at", *SCANS):
            try_body(call)
        elif op.body_kind == "move":
            shapes += [list(array.shape) for listed in run_move(op, names) for array in listed]
    except REFUSALS:
        return False
    return len(shapes) <= 2 * _MOST_OUTPUTS and all(
        len(s) <= MAX_RANK and all(n is None or n >= 0 for n in s) for s in shapes
    )


def valid_calls(
    op: Op,
    completed: Callable[[Call], Call | None],
    sizes: Sequence[int] = (),
    drawn: Sequence[Call] = (),
) -> list[Call]:
    """
    `completed` gives None for a call that is not valid. With `sizes`, each sample keeps only the
    shapes that come nearest to so many elements. `drawn` stands in for the default calls.
    """
    if not (op.samples or drawn) and any(
        not a.has_default and not _choices(op, a) for a in op.attrs
    ):
        raise CatalogueError(op.at, "an attribute has no default, so the tests need 'samples'")
    calls: list[Call] = []
    for group in [_sample_calls(op, s) for s in op.samples] or [list(drawn or _default_calls(op))]:
        valid = _valid_in(op, group, completed, sizes)
        if not valid:
            cause = (
                "one of its 'samples' is never a valid call"
                if op.samples
                else "no default test call is valid; add 'samples'"
            )
            raise CatalogueError(op.at, cause)
        calls += valid
    broadcast = (other for call in calls for other in _broadcasts(op, call))
    everything = (*calls, *filter(None, map(completed, (*broadcast, *_without_each(op, calls)))))
    return list(
        {
            repr((call, [s.range for s in call.samples.values()])): call for call in everything
        }.values()
    )


def _valid_in(
    op: Op, group: Sequence[Call], completed: Callable[[Call], Call | None], sizes: Sequence[int]
) -> list[Call]:
    def swept(turn: int) -> list[Call]:
        return list(filter(None, map(completed, with_attrs(op, group[turn], turn))))

    def nearest(size: int) -> list[Call]:
        ratios = [(largest_size(op, call) + 1) / (size + 1) for call in group]
        turns = sorted(range(len(group)), key=lambda turn: abs(math.log(ratios[turn])))
        return next(filter(None, map(swept, turns)), [])

    chosen = map(nearest, sizes) if sizes else map(swept, range(len(group)))
    return [call for calls in chosen for call in calls]


def _without_each(op: Op, calls: Sequence[Call]) -> Iterator[Call]:
    """The calls take turns through the ways of leaving out optional inputs."""
    optional = [arg.name for arg in op.inputs if arg.is_optional]
    ways = [way for n in range(len(optional)) for way in itertools.combinations(optional, n + 1)]
    for call, way in zip(calls, itertools.cycle(ways)):
        yield replace(call, shapes={**call.shapes, **{name: [] for name in way}})


def _default_calls(op: Op) -> list[Call]:
    shapes = _SHAPES + (_REDUCE_SHAPES if op.over is not None else [])
    counted = list(zip(shapes, itertools.cycle(_LIST_LENGTHS)))
    if any(arg.is_list for arg in op.inputs):
        counted += [([2200], 2), ([2200], 8), ([3], 70)]
    return [
        Call({a.name: [shape] * (count if a.is_list else 1) for a in op.inputs}, {})
        for shape, count in counted
    ]


def sample_call(sample: Sample, n: int) -> Call:
    shapes = {
        name: [[max(evaluate(size.text, {"n": n}), 0) for size in shape] for shape in given.shapes]
        for name, given in sample.inputs.items()
    }
    return Call(shapes, sample.attrs, sample.inputs)


def largest_size(op: Op, call: Call) -> int:
    """The elements of its largest tensor."""
    shapes = list(call.shapes.values())
    with contextlib.suppress(*REFUSALS):
        shapes += rule_shapes(op, names_of(op, next(with_attrs(op, call, 0)))).values()
    known = (shape for listed in shapes for shape in listed if None not in shape)
    return max(map(math.prod, known), default=0)


def _n_reaching(op: Op, sample: Sample, elements: int) -> int:
    sizes = (int(1.1**k) for k in range(math.ceil(math.log(elements + 1, 1.1)) + 3))
    return next((n for n in sizes if largest_size(op, sample_call(sample, n)) >= elements), 1)


def _sample_calls(op: Op, sample: Sample) -> list[Call]:
    calls = [sample_call(sample, n) for n in _LENGTHS]
    threaded = _n_reaching(op, sample, THREADED)
    small = [
        c
        for n, c in zip(_LENGTHS, calls, strict=True)
        if n == threaded or largest_size(op, c) < THREADED
    ]
    return [*small, sample_call(sample, threaded)]


def calls_of_size(op: Op, elements: int) -> Iterator[Call]:
    """Calls whose largest tensor has about so many elements. The op may refuse some of them."""
    matrix = [max(elements // _ROW, 1), min(elements, _ROW)]
    calls = [sample_call(sample, _n_reaching(op, sample, elements)) for sample in op.samples] or [
        Call({arg.name: [shape] * (1 + arg.is_list) for arg in op.inputs}, {})
        for shape in (matrix, [elements])
    ]
    # A sample without `n` keeps its size.
    for call in sorted(calls, key=lambda call: largest_size(op, call) < elements // 2):
        defaults = {attr.name: attr.default for attr in op.attrs if attr.has_default}
        yield from with_attrs(op, replace(call, attrs=defaults | dict(call.attrs)), 0)
        yield from with_attrs(op, call, 0)


def _choices(op: Op, attr: Attr) -> list[Any]:
    default = [attr.default] if attr.has_default else []
    if attr.type == "axes" or (attr is op.over and attr.type == "ints"):
        return [*default, [0], [-1], [1], [0, 2], []]
    if attr.type == "int" and (attr is op.over or attr.name.startswith("axis")):
        return [*default, 0, -1, 1]
    if attr.type == "dtype":
        return default or [FLOAT32]
    if attr.type == "word":
        return list(attr.words)
    return [False, True] if attr.type == "bool" else default + list(attr.words)


def with_attrs(op: Op, call: Call, turn: int) -> Iterator[Call]:
    """Sweeps the attributes left unset. Bools take turns, as do the words of a large call."""
    choices = {}
    for attr in op.attrs:
        values = [call.attrs[attr.name]] if attr.name in call.attrs else _choices(op, attr)
        takes_turns = attr.type == "bool" or (attr.type == "word" and call.size > 2000)
        choices[attr.name] = [values[turn % len(values)]] if takes_turns else values
    for combination in itertools.islice(itertools.product(*choices.values()), 32):
        yield replace(call, attrs=dict(zip(choices, combination, strict=True)))


def _broadcasts(op: Op, call: Call) -> Iterator[Call]:
    if op.body_kind != "kernel" or len(op.inputs) < 2 or has_subscripts(op):
        return
    for name, shape in ((name, s) for name, listed in call.shapes.items() for s in listed):
        if len(shape) in (2, 4) and math.prod(shape) > 0:
            smaller = [shape[1:], [*shape[:-1], 1], []]
            yield from (
                call.with_shapes(name, [s])
                for s in (smaller if call.size < THREADED else smaller[:1])
            )


def violating_call(op: Op, calls: Sequence[Call], condition: int) -> Call | None:
    """A small change to a valid call, after which this `require` is the first that is false."""
    changed = (
        other for call in sorted(calls, key=lambda c: c.size)[:60] for other in _mutations(op, call)
    )
    return next((call for call in changed if first_false(op, call) == condition), None)


def _mutations(op: Op, call: Call) -> Iterator[Call]:
    for attr in op.attrs:
        for value in _other_values(attr, call.attrs[attr.name]):
            yield call.with_attr(attr.name, value)
    for arg in (arg for arg in op.inputs if call.shapes[arg.name]):
        *others, last = call.shapes[arg.name]
        for shape in (
            [*last[:-1], sum(last[-1:]) + 1],
            [*last[:-1], 0],
            [*last, 2][:MAX_RANK],
            last[1:],
        ):
            yield call.with_shapes(arg.name, [*others, shape])
        if arg.is_list:
            yield call.with_shapes(arg.name, [])


def _other_values(attr: Attr, value: Any) -> list[Any]:
    if attr.type in ("int", "float", "scalar"):
        return [0, -1, 2, 1000, -1000]
    if attr.length:
        return [[0], [-1], [2], [1000], *attr.words]
    if attr.type in ("ints", "axes", "pairs", "floats"):
        odd: list[Any] = [[-1, 0], [1, 1]] if attr.type == "pairs" else [-1, 0, 1000]
        return [
            (value or [])[:-1],
            *([*(value or [])[:cut], item] for item in odd for cut in (-1, None)),
        ]
    return [not value] if attr.type == "bool" else list(attr.words)


def stores_fit(op: Op, call: Call, types: Mapping[TypeVariable, DType], home: Catalogue) -> bool:
    """Whether each integer attribute that the op stores fits its output."""
    stored = ((call.attrs[attr.name], types[y.type]) for attr, y in stored_attrs(op, home))
    return all(
        dtype.range[0] <= value <= dtype.range[1]
        for value, dtype in stored
        if isinstance(value, int) and dtype.kind in ("int", "uint")
    )


def primary_type(op: Op) -> TypeVariable:
    """The variable whose dtypes are the matrix's rows: a differentiable input's, if any is."""
    args = [*op.gradients, *op.inputs] or list(op.outputs)
    free = (arg.type for arg in args if arg.type.fixed is None and not arg.type.same_as)
    return next(free, args[0].type)


def resolve_types(
    op: Op, call: Call, dtype: DType, turn: int, catalogue: Catalogue
) -> dict[TypeVariable, DType]:
    """The other input-bound variables take turns through their dtypes."""
    types: dict[TypeVariable, DType] = {}
    for variable in op.types:
        if variable.attr is not None and call.attrs[variable.attr.name] is not None:
            types[variable] = call.attrs[variable.attr.name]
        elif variable.formula is not None:
            types[variable] = evaluate_type(variable.formula, types)
        elif variable is primary_type(op):
            types[variable] = dtype
        else:
            own = catalogue.built_dtypes_of(variable)
            options = [types[other] for other in variable.same_as] + sorted(
                own, key=lambda d: d != dtype
            )
            turn, choice = divmod(turn, len(options))
            types[variable] = options[choice]
    return types
