"""Calls of every op of the built-in catalogue and of the language's."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import opforge as of
import pytest
from opforge import _core

from codegen.cases.calls import primary_type, resolve_types
from codegen.cases.suites import ForwardSuite, quick_dtypes
from codegen.catalogue.load import built_in_catalogue, load_catalogue
from codegen.rules.compositions import depends_on_data

ROOT = Path(__file__).parents[2]
CATALOGUE = load_catalogue(ROOT / "tests/catalogues/language.yaml", built_in_catalogue())
EXAMPLES = {
    path: load_catalogue(path, built_in_catalogue())
    for path in sorted([*ROOT.glob("examples/*.yaml"), *ROOT.glob("examples/*/*.yaml")])
}
OPS = [op for op in CATALOGUE.ops.values() if not depends_on_data(op, CATALOGUE)]
DIFFERENTIABLE = [op for op in OPS if op.gradients]
DOMAINS = [None, (0.15, 0.85), (1.25, 4)]  # Tried until the op is finite.


def home_of(op):
    return next(
        (c for c in EXAMPLES.values() if c.namespace == op.namespace), CATALOGUE.home_of(op)
    )


def each(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


@functools.cache
def suite_of(op):
    return ForwardSuite(op, home_of(op))


@functools.cache
def calls_of(op):
    return sorted(suite_of(op).calls, key=lambda call: call.size)


def spread(items, count):
    return items if len(items) <= count else [items[i * len(items) // count] for i in range(count)]


@dataclass
class Trial:
    function: object  # Of one list of tensors for each input.
    arrays: list
    dtypes: list
    attrs: dict

    def inputs(self, device="cpu"):
        return [
            [of.asarray(array, dtype=dtype, device=device, copy=True) for array in arrays]
            for arrays, dtype in zip(self.arrays, self.dtypes, strict=True)
        ]


def make_trial(op, library, call, dtype, *, turn=0, style="plain", domain=None, device="cpu"):
    chosen_by = primary_type(op).attr
    call = call.with_attr(chosen_by.name, dtype) if chosen_by else call
    call = call.with_attr("device", device) if "device" in call.attrs else call
    types = resolve_types(op, call, dtype, turn, home_of(op))
    attrs = {name: library.get(getattr(v, "name", ""), v) for name, v in call.attrs.items()}

    def function(*inputs):
        pairs = zip(op.inputs, inputs, strict=True)
        given = {arg.name: x if arg.is_list else next(iter(x), None) for arg, x in pairs}
        return leaves(library[op.name](**given, **attrs))

    with np.errstate(all="ignore"):
        arrays = suite_of(op).draw(call, style, types, domain)
    return Trial(
        function, list(arrays.values()), [library[types[arg.type].name] for arg in op.inputs], attrs
    )


def trials(op, library, device="cpu", *, is_quick=False):
    """Each dtype, or those of the quick matrix, over calls of all sizes."""
    dtypes = CATALOGUE.dtypes_of(primary_type(op))
    calls = [*spread(calls_of(op), 2 * len(dtypes) + 8), calls_of(op)[-1]]
    dtypes = quick_dtypes(op.name, dtypes) if is_quick else dtypes
    for turn in range(max(len(calls), len(dtypes))):
        call, dtype = calls[turn % len(calls)], dtypes[turn % len(dtypes)]
        yield make_trial(
            op,
            library,
            call,
            dtype,
            turn=turn,
            style=("plain", "wide")[turn % 3 == 0],
            device=device,
        )


def vjp_of(op, function, inputs):
    """A gradient cannot follow an input that the op overwrites, so those are constants."""
    is_state = [arg in op.silent_updates.values() for arg in op.inputs]

    def with_state(*given):
        return function(*(x[k] for k, *x in zip(is_state, given, inputs, strict=True)))

    return of.vjp(with_state, *([] if k else x for k, x in zip(is_state, inputs, strict=True)))


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def bits(tensors):
    def raw(x):
        unsigned = getattr(of, f"uint{8 * x.dtype.itemsize}")
        return np.asarray(_core.reinterpret(x.to_device("cpu"), unsigned)).tobytes()

    return [(x.dtype, x.shape, raw(x)) for x in leaves(tensors)]


def column_major(inputs):
    def relaid(x):
        flip = range(x.ndim)[::-1]
        return of.permute_dims(of.asarray(of.permute_dims(x, flip), copy=True), flip)

    return [[relaid(x) for x in listed] for listed in inputs]


def widest_float(op):
    floats = [d for d in home_of(op).dtypes_of(primary_type(op)) if d.is_float]
    return max(floats, key=lambda dtype: dtype.floats.mantissa)


def finite_trial(op, library, call):
    for attr in (attr for attr in op.attrs if attr.type == "dtype"):
        call = call.with_attr(attr.name, widest_float(op))
    candidates = (make_trial(op, library, call, widest_float(op), domain=d) for d in DOMAINS)
    for trial in candidates:
        if all(of.all(of.isfinite(y)) for y in trial.function(*trial.inputs())):
            return trial
    return None
