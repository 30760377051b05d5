"""The cases of an op and of its backward op, for one dtype."""

import functools
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..catalogue.dtypes import FLOAT32, DType
from ..catalogue.model import Catalogue, Op, SampleInput, Signature, TensorArg
from ..diagnostics import CatalogueError
from ..kernel.subscripts import has_subscripts
from ..rules.checks import condition_text
from ..rules.compositions import ops_reached
from . import hard_calls
from .bodies import Bodies
from .calls import (
    THREADED,
    Call,
    first_false,
    is_valid_call,
    primary_type,
    resolve_types,
    stores_fit,
    valid_calls,
    violating_call,
)
from .case import Case, Input
from .draws import Range, draw
from .estimates import Estimate, Purpose, exact
from .examples import example_cases
from .expected import Arrays, Bounds, Types, bounds, float64_outputs, forward_bounds
from .gradients import backward_of, derived_gradients, finite_differences, gradient_is_slope
from .numbers import Array, cast
from .sized_calls import SizedCalls, axis_labels, mismatched
from .subscript_calls import SubscriptCalls, has_products

ONE_SIZE = (5 * 67, 0)  # Elements: rows with a tail, and the empty tensor, which costs nothing.
_ONE_SMALL_SIZE = (4 * 3,)  # In its place, for finite differences.
_SMALL = 64  # Elements, for finite differences.
_MOST_DIFFERENCED = 16  # Calls per dtype.
_DOMAINS: tuple[Range | None, ...] = (
    None,
    (0.15, 0.85),
    (1.25, 4),
)  # Tried until the op is finite.
_FAR_OUT: tuple[Range, ...] = ((-100, -90), (90, 100))  # Where exp overflows float32.
_MANY_ROWS = "many rows of plain"  # A style.

Typed = tuple[Call, str, Types]  # With the style of its values.


def spread(calls: Sequence[Call], count: int) -> list[Call]:
    return (
        list(calls)
        if len(calls) <= count
        else [calls[i * len(calls) // count] for i in range(count)]
    )


def usual_dtypes(dtypes: Sequence[DType]) -> list[DType]:
    """The one for a costly case, of a kind that does not depend on the dtype."""
    return [FLOAT32] if FLOAT32 in dtypes else list(dtypes[-1:])


def quick_dtypes(name: str, dtypes: Sequence[DType]) -> list[DType]:
    """The usual one, and another that the op's name picks, so that the ops cover them all."""
    usual = usual_dtypes(dtypes)
    others = [dtype for dtype in dtypes if dtype not in usual]
    turn = zlib.crc32(name.encode()) % max(len(others), 1)
    return [*usual, *others[turn : turn + 1]]


def _only(style: str) -> Sequence[str]:
    return ("fresh", "strided") if style == _MANY_ROWS else ()


class ForwardSuite:
    def __init__(self, op: Op, catalogue: Catalogue, sizes: Sequence[int] = ()) -> None:
        """With `sizes`, only calls of about so many elements are made."""
        self.op = op
        self.sizes = sizes
        self.signature: Signature = op
        self.catalogue = catalogue
        self.dtypes = catalogue.built(catalogue.dtypes_of(primary_type(op)))
        self.usual_dtypes = usual_dtypes(self.dtypes)
        reached = ops_reached(op, catalogue)
        self.has_native_sum = any(
            o.magnitude is not None or has_products(o, catalogue.home_of(o)) for o in reached
        )
        self.subscripts = (
            SubscriptCalls(op, catalogue, self._types_of) if has_subscripts(op) else None
        )
        # Its bits must not depend on the threads, unless a library chooses the order of its sums.
        self.threaded_dtypes = [] if self.has_native_sum else self.usual_dtypes

    @functools.cached_property
    def calls(self) -> list[Call]:
        sized = self.sized_calls()
        return valid_calls(self.op, self._completed, self.sizes, sized.calls() if sized else ())

    def sized_calls(self, *, is_for_tests: bool = True) -> SizedCalls | None:
        """For an op without samples, whose sizes have names."""
        if self.op.samples or not (self.op.dims or self.subscripts):
            return None
        labels = axis_labels(self.op, self.subscripts.program if self.subscripts else None)
        return SizedCalls(
            self.op, labels, functools.partial(self._completed, is_for_tests=is_for_tests)
        )

    def _completed(self, call: Call, *, is_for_tests: bool = True) -> Call | None:
        """With valid ranges for its indices, or None if the op refuses it."""
        if not is_valid_call(self.op, call, self._try_body):
            return None
        return (
            self.subscripts.completed(call, is_for_tests=is_for_tests) if self.subscripts else call
        )

    def _types_of(self, call: Call) -> Types:
        return resolve_types(self.op, call, self.dtypes[-1], 0, self.catalogue)

    def _try_body(self, call: Call) -> None:
        types = self._types_of(call)
        inputs = {
            name: list(map(exact, xs)) for name, xs in self.draw(call, "plain", types).items()
        }
        with np.errstate(all="ignore"):
            Bodies(self.catalogue, Purpose.VALUES).outputs(self.op, call, types, inputs)

    def cases(self, dtype: DType) -> Iterator[Case]:
        for call, style, types in (*self.typed_calls(dtype), *self.hard_calls(dtype)):
            arrays = self.draw(call, style, types)
            outputs = forward_bounds(self.op, self.catalogue, call, types, arrays)
            inputs = self.inputs(arrays, types)
            yield Case(f"{style} values, {call}", inputs, call.attrs, outputs, only=_only(style))
        yield from example_cases(self.op, dtype, self.catalogue)
        yield from self._refusals(dtype)

    def _refusals(self, dtype: DType) -> Iterator[Case]:
        for call, _, types in self.typed(((call, "plain") for call in self._oversized), dtype):
            inputs = self.inputs(self.draw(call, "plain", types), types)
            yield Case(f"oversized, {call}", inputs, call.attrs, (), "ValueError")
        small = [call for call in self.calls if 0 < call.size < 10 * _SMALL] or self.calls
        wrong = (
            (other, "plain", self._types_of(small[0])) for other in mismatched(self.op, small[0])
        )
        for call, style, types in (
            wrong if dtype == self.dtypes[-1] or dtype in self.usual_dtypes else ()
        ):
            inputs = self.inputs(self.draw(call, style, types), types)
            yield Case(f"against dims, {call}", inputs, call.attrs, (), "ValueError")
        for call, style, types in self.typed(
            ((c, "plain") for c in small[:2] if self.subscripts), dtype
        ):
            assert self.subscripts is not None
            for arrays in self.subscripts.with_bad_indices(
                call, types, self.draw(call, style, types)
            ):
                yield Case(
                    f"a bad index, {call}", self.inputs(arrays, types), call.attrs, (), "IndexError"
                )
        for index, code in enumerate(self.op.require):
            if call_or_none := violating_call(self.op, self.calls, index):
                call = call_or_none
                types = resolve_types(self.op, call, dtype, 0, self.catalogue)
                if first_false(self.op, call, types) == index:
                    inputs = self.inputs(self.draw(call, "plain", types), types)
                    yield Case(
                        str(call), inputs, call.attrs, (), "ValueError", condition_text(code)
                    )

    def typed_calls(self, dtype: DType) -> Iterator[Typed]:
        return self.typed(self._styled_calls(), dtype)

    def plain_calls(self, dtype: DType) -> Iterator[Typed]:
        return self.typed(((call, "plain") for call in self.calls), dtype)

    def hard_calls(self, dtype: DType) -> Iterator[Typed]:
        yield from self.typed(self._hard_styled_calls(dtype), dtype)
        if dtype.bits == 64 and not dtype.is_float:
            calls = hard_calls.long_scalars(self.op, self.calls, self._is_valid)
            yield from self.typed(((call, "plain") for call in calls), dtype)

    def _hard_styled_calls(self, dtype: DType) -> Iterator[tuple[Call, str]]:
        yield from ((call, "plain") for call in self._partly_empty)
        if dtype in self.usual_dtypes and not self.sizes:
            yield from (
                (call, _MANY_ROWS) for call in hard_calls.many_rows(self.op, self._is_valid)
            )
        if not self.op.inputs:
            return
        longest = max(self._middling, key=lambda call: call.size)
        if self.op.over is not None or self.has_native_sum or self.subscripts:
            yield longest, "large"
        floats = [d for d in self.catalogue.built(self.catalogue.dtypes.values()) if d.is_float]
        for attr in (attr for attr in self.op.attrs if attr.type == "dtype" and dtype.bits == 64):
            yield from ((self._middling[0].with_attr(attr.name, d), "near ties") for d in floats)

    def _is_valid(self, call: Call) -> bool:
        return self._completed(call) is not None

    @functools.cached_property
    def _partly_empty(self) -> list[Call]:
        return hard_calls.empty_among_inputs(self.op, self.calls, self._is_valid)

    @functools.cached_property
    def _oversized(self) -> list[Call]:
        return list(hard_calls.oversized(self.op, self.calls))

    @functools.cached_property
    def _middling(self) -> list[Call]:
        return [call for call in self.calls if 300 < call.size < 10_000] or self.calls

    def typed(self, styled: Iterable[tuple[Call, str]], dtype: DType) -> Iterator[Typed]:
        chosen_by = primary_type(self.op).attr
        for turn, (given, style) in enumerate(styled):
            call = given.with_attr(chosen_by.name, dtype) if chosen_by else given
            types = resolve_types(self.op, call, dtype, turn, self.catalogue)
            is_allowed = all(types[v] in v.allowed for v in self.op.types if v.is_derived)
            fits = is_allowed and stores_fit(self.op, call, types, self.catalogue)
            if fits and first_false(self.op, call, types) is None:
                yield call, style, types

    def _styled_calls(self) -> Iterator[tuple[Call, str]]:
        yield from ((call, "plain") for call in self.calls)
        if not self.op.inputs:
            return
        middling = self._middling
        styles = [
            "special",
            "wide",
            "repeated",
            *(["first", "middle", "last"] if self.op.over is not None else []),
        ]
        styled = spread(middling, 1 if self.sizes else 5)
        yield from ((call, style) for style in styles for call in styled)
        for attr in (attr for attr in self.op.attrs if attr.type == "dtype"):
            for turn, other in enumerate(self.catalogue.built(self.catalogue.dtypes.values())):
                call = middling[turn % len(middling)].with_attr(attr.name, other)
                yield from ((call, style) for style in ("plain", "wide"))

    def draw(
        self, call: Call, style: str, types: Types, domain: Range | None = None
    ) -> dict[str, list[Array]]:
        """The style `repeated` is plain, with a stride of zero along the first or the last axis."""

        def tensor(arg: TensorArg, item: int, shape: list[int]) -> Array:
            dtype = types[arg.type]
            sample = call.samples.get(arg.name, SampleInput((), None))
            limits = sample.range or (domain if dtype.is_float else None)
            own = shape
            if style == "repeated" and shape and arg not in self.op.silent_updates.values():
                own = [1, *shape[1:]] if arg is self.op.inputs[0] else [*shape[:-1], 1]
            values = draw(style, own, dtype, limits, f"{arg.name} {item}")
            values = np.sort(values) if sample.is_sorted else values
            return values if own == shape else np.broadcast_to(values, shape)

        return {
            a.name: [tensor(a, i, s) for i, s in enumerate(call.shapes[a.name])]
            for a in self.op.inputs
        }

    def inputs(self, arrays: Arrays, types: Types) -> list[list[Input]]:
        return [
            [Input(types[arg.type], array) for array in arrays[arg.name]] for arg in self.op.inputs
        ]


class BackwardSuite:
    def __init__(self, forward: ForwardSuite, signature: Signature) -> None:
        self.forward = forward
        self.op = op = forward.op
        self.differenced = (
            ForwardSuite(op, forward.catalogue, _ONE_SMALL_SIZE).plain_calls
            if forward.sizes
            else forward.typed_calls
        )
        self.signature = signature
        # An expression may call an op with a native sum.
        may_reorder = any(op.gradients.values()) or has_products(op, forward.catalogue, signature)
        self.threaded_dtypes = [] if may_reorder else forward.threaded_dtypes
        is_kernel = op.body_kind == "kernel"
        is_derived = is_kernel and None in op.gradients.values()
        self.program = backward_of(op, signature, forward.catalogue) if is_derived else None
        needs_floats = all(arg.type is primary_type(op) for arg in op.gradients)
        self.dtypes = [dtype for dtype in forward.dtypes if dtype.is_float or not needs_floats]
        self.is_slope = gradient_is_slope(op, forward.catalogue)

    def cases(self, dtype: DType) -> Iterator[Case]:
        typed = self._differentiable(self.forward.typed_calls(dtype))
        hard = self._differentiable(self.forward.hard_calls(dtype))
        if self.program is not None:
            yield from (self._derived_case(*entry, turn) for turn, entry in enumerate(typed + hard))
        elif dtype in self.threaded_dtypes:
            threaded = [entry for entry in typed if entry[0].size >= THREADED]
            yield from (self._threaded_case(*entry) for entry in threaded[:1] + threaded[1:][-1:])
        # Evaluating subscripts is slow, so the narrow floats leave this check to the others.
        if self.is_slope and not (
            self.forward.subscripts and dtype.is_narrow and dtype not in self.forward.usual_dtypes
        ):
            yield from self._differenced_cases(dtype)
            small = (entry for entry in hard if entry[1] == "plain" and entry[0].size <= _SMALL)
            yield from filter(None, (self._differenced_case(c, types) for c, _, types in small))

    def _differenced_cases(self, dtype: DType) -> Iterator[Case]:
        typed = self._differentiable(self.differenced(dtype))
        small = [entry for entry in typed if entry[1] == "plain" and entry[0].size <= 2 * _SMALL]
        small = small or sorted(typed, key=lambda entry: entry[0].size)[:1]
        most = _MOST_DIFFERENCED // 4 if self.forward.sizes else _MOST_DIFFERENCED
        small = (
            sorted(small, key=lambda entry: -entry[0].size * (entry[0].size <= _SMALL))[:2]
            if self.forward.subscripts
            else small
        )
        chosen = spread([call for call, _, _ in small], most)
        cases = [self._differenced_case(call, types) for call, _, types in small if call in chosen]
        if typed and not any(cases):
            raise CatalogueError(
                self.op.at, "its test inputs give no finite values; add 'samples' with a 'range'"
            )
        yield from (case for case in cases if case)
        if small and self.op.body_kind == "kernel" and not dtype.is_narrow:
            call, _, types = min(small, key=lambda entry: abs(entry[0].size - _ONE_SMALL_SIZE[0]))
            yield from filter(None, (self._far_case(call, types, domain) for domain in _FAR_OUT))

    def _differentiable(self, typed: Iterable[Typed]) -> list[Typed]:
        return [entry for entry in typed if self._has_gradient(entry[2])]

    def _has_gradient(self, types: Types) -> bool:
        return any(types[arg.type].is_float for arg in self.op.gradients)

    def _arguments(
        self, call: Call, style: str, types: Types, arrays: Arrays
    ) -> tuple[dict[str, list[Array]], list[list[Input]]]:
        """Adds the saved outputs and the arriving gradients to the forward inputs."""
        op = self.op
        outputs = dict(
            zip(
                op.outputs,
                float64_outputs(op, self.forward.catalogue, call, types, arrays),
                strict=True,
            )
        )
        inputs, extended = (
            self.forward.inputs(arrays, types),
            {name: list(a) for name, a in arrays.items()},
        )
        for arg in self.signature.inputs[len(op.inputs) :]:
            output = next(out for out in op.outputs if arg.name in (out.name, f"grad_{out.name}"))
            dtype = types[output.type]
            if arg.name == output.name:
                extended[arg.name] = [cast(array, dtype) for array in outputs[output]]
            else:
                dtype = dtype if dtype.is_float else self.forward.catalogue.dtypes["float32"]
                kind = "wide" if style == "wide" else "plain"
                extended[arg.name] = [
                    draw(kind, a.shape, dtype, None, f"{arg.name} {i}")
                    for i, a in enumerate(outputs[output])
                ]
            inputs.append([Input(dtype, array) for array in extended[arg.name]])
        return extended, inputs

    def _outputs(
        self, gradients: dict[TensorArg, list[Estimate]], types: Types
    ) -> list[list[Bounds] | None]:
        return [
            [
                bounds(estimate, types[arg.type].compute, types[arg.type])
                for estimate in gradients[arg]
            ]
            if arg in gradients
            else None
            for arg in self.op.gradients
        ]

    def _derived_case(self, call: Call, style: str, types: Types, turn: int) -> Case:
        assert self.program is not None
        arrays, inputs = self._arguments(call, style, types, self.forward.draw(call, style, types))
        gradients = derived_gradients(
            self.program, Bodies(self.forward.catalogue), call, types, arrays
        )
        if turn % 5 == 0 and len(gradients) > 1:  # A caller may want only some of them.
            del gradients[list(gradients)[turn % len(gradients)]]
        outputs = [
            [bounds(*gradients[arg], types[arg.type])] if arg in gradients else None
            for arg in self.op.gradients
        ]
        return Case(f"{style} values, {call}", inputs, call.attrs, outputs, only=_only(style))

    def _threaded_case(self, call: Call, style: str, types: Types) -> Case:
        """Too large for finite differences, so its runs are only compared with each other."""
        _, inputs = self._arguments(call, style, types, self.forward.draw(call, style, types))
        return Case(f"{style} values, {call}", inputs, call.attrs, only=["threads"])

    def _far_case(self, call: Call, types: Types, domain: Range) -> Case | None:
        """Where the op itself is sure to be finite, no overflow excuses its gradient."""
        arrays = self.forward.draw(call, "plain", types, domain)
        outputs = forward_bounds(self.op, self.forward.catalogue, call, types, arrays)
        ends = (end for listed in outputs for y in listed for end in (y.low, y.high))
        if not all(np.isfinite(end).all() for end in ends):
            return None
        case = self._differenced_case(call, types, domain)
        return case and replace(case, name=f"values from {domain[0]} to {domain[1]}, {case.name}")

    def _differenced_case(self, call: Call, types: Types, far: Range | None = None) -> Case | None:
        op = self.op

        def function(arrays: Arrays) -> list[list[Array]]:
            outputs = float64_outputs(op, self.forward.catalogue, call, types, arrays)
            return [
                [
                    cast(a, types[arg.type].compute) if not types[arg.type].is_float else a
                    for a in listed
                ]
                for arg, listed in zip(op.outputs, outputs, strict=True)
            ]

        is_composed = op.body_kind == "compose"  # Its ops may break ties in any way.
        style = "distinct" if is_composed else "plain"
        draws = (
            self.forward.draw(call, style, types, domain) for domain in ([far] if far else _DOMAINS)
        )
        finite = next(
            (d for d in draws if all(np.isfinite(a).all() for out in function(d) for a in out)),
            None,
        )
        if finite is None:
            return None
        arrays, inputs = self._arguments(call, "plain", types, finite)
        derived = (
            derived_gradients(self.program, Bodies(self.forward.catalogue), call, types, arrays)
            if self.program
            else {}
        )
        # What is not one fused kernel may round its terms to the dtype. Nothing follows how a
        # composition's rounding errors grow, so it is held to half the dtype's digits.
        precision = {
            a: 0
            if a in derived
            else math.sqrt(types[a.type].floats.eps)
            if is_composed
            else 4 * types[a.type].floats.eps
            for a in op.gradients
            if types[a.type].is_float and (a.is_list or call.shapes[a.name])
        }
        arriving = [arrays[f"grad_{arg.name}"] for arg in op.outputs]
        gradients = finite_differences(
            op, function, finite, arriving, precision, may_cancel=is_composed
        )
        for arg, (rounding, _) in derived.items():
            (slope,) = gradients[arg]
            error = rounding.error
            if far:  # At the least it is finite, and has the right sign.
                error = np.where(np.isfinite(error), error, np.abs(slope.value))
            gradients[arg] = [replace(slope, error=slope.error + error)]
        return Case(
            f"finite differences, {call}", inputs, call.attrs, self._outputs(gradients, types)
        )
