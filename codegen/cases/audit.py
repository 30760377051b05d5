"""
The accuracy audit. The matrix holds a kernel to its formula; this holds that to its function.

An op may be wrong by as much as its result moves when its inputs move by a rounding. That is its
condition, which no formula can beat. Results and conditions are found in float64.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..catalogue.dtypes import DType
from ..catalogue.model import Catalogue, Op, Signature
from ..lower.backward import backward_signature
from .calls import primary_type
from .draws import draw
from .expected import Arrays
from .gradients import gradient_is_slope
from .judges import Judge, Truth
from .numbers import Array, cast
from .probes import Probe, is_derived, is_map, probes
from .truths import Truths, joined

# The step suits no huge or tiny values, and finds no slope among ties.
_DIFFERENCED_KINDS = ("plain", "offset", "tails")
_MOST_DIFFERENCED = 64  # Elements.

# Runs the kernels. It gives the outputs, and the gradients for those of `grad_...` in the arrays.
Run = Callable[[Probe, Arrays], tuple[Arrays, Arrays]]


@dataclass(frozen=True)
class Finding:
    kind: str
    subject: str  # An output, or a gradient.
    text: str


def audited_dtype(op: Op, catalogue: Catalogue) -> DType | None:
    """The most precise of the op's floats that float64 surpasses. A move rounds nothing."""
    dtypes = catalogue.built(catalogue.dtypes_of(primary_type(op)))
    floats = [dtype for dtype in dtypes if dtype.is_float and 16 <= dtype.bits <= 32]
    if op.body_kind == "move" or not op.inputs:
        return None
    return max(floats, key=lambda dtype: dtype.floats.mantissa, default=None)


def audit(op: Op, catalogue: Catalogue, run: Run) -> list[Finding]:
    """The first finding for each kind of input, and each output or gradient."""
    dtype = audited_dtype(op, catalogue)
    if dtype is None:
        return []
    backward = backward_signature(op) if op.gradients else None
    findings: dict[tuple[str, str], Finding] = {}
    with np.errstate(all="ignore"):
        for probe in probes(op, catalogue, dtype):
            for finding in _Audit(op, backward, catalogue, probe, dtype).findings(run):
                findings.setdefault((finding.kind, finding.subject), finding)
    return list(findings.values())


class _Audit:
    """Of one probe."""

    def __init__(
        self, op: Op, backward: Signature | None, catalogue: Catalogue, probe: Probe, dtype: DType
    ) -> None:
        self.op = op
        self.backward = backward
        self.catalogue = catalogue
        self.probe = probe
        self.dtype = dtype
        self.truths = Truths(op, catalogue, probe, dtype)
        self.arrays = dict(probe.arrays)
        for arg, listed in zip(op.outputs, self.truths.outputs(probe.arrays), strict=True):
            scale = probe.headroom * probe.types[arg.type].is_float
            self.arrays[f"grad_{arg.name}"] = [
                cast(draw("plain", y.shape, dtype, None, arg.name) * scale, dtype) for y in listed
            ]

    def findings(self, run: Run) -> Iterator[Finding]:
        outputs, gradients = run(self.probe, self.arrays)
        # A reference may be the less stable of the two formulas, so agreeing with either suffices.
        yield from self._findings(outputs, [self.truths.reference, self.truths.body])
        if slopes := self._slopes():
            yield from self._findings(gradients, [slopes], are_gradients=True)

    def _slopes(self) -> Truth | None:
        op, probe = self.op, self.probe
        if self.backward is None:
            return None
        if is_derived(op):
            return functools.partial(self.truths.derived, self.backward)
        suits = probe.kind in _DIFFERENCED_KINDS and probe.call.size <= _MOST_DIFFERENCED
        return self.truths.differenced if suits and gradient_is_slope(op, self.catalogue) else None

    def _findings(
        self, found: Arrays, truths: Sequence[Truth], *, are_gradients: bool = False
    ) -> Iterator[Finding]:
        judges = [
            Judge(truth, self.probe, self.arrays, self.dtype, is_map(self.op), are_gradients)
            for truth in truths
        ]
        for arg in self.op.gradients if are_gradients else self.op.outputs:
            name, dtype = arg.name, self.probe.types[arg.type]
            if not dtype.is_float or not found[name]:
                continue
            got = joined(found[name])
            wrong, true = judges[0].verdict(name, got, dtype)
            for judge in judges[1:] if wrong.any() else ():
                wrong = wrong & judge.verdict(name, got, dtype)[0]
            if wrong.any():
                yield self._finding("the gradient of " * are_gradients + name, got, true, wrong)

    def _finding(self, subject: str, got: Array, true: Array, wrong: Array) -> Finding:
        errors = np.nan_to_num(np.abs(got - true) / np.maximum(np.abs(true), 1e-300), nan=np.inf)
        at = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), got.shape)
        inputs = {name: joined(xs) for name, xs in self.probe.arrays.items() if xs}
        if is_map(self.op) and all(x.shape == got.shape for x in inputs.values()):
            place, shown = "", [f"{name} = {x[at]:.9g}" for name, x in inputs.items()]
        else:
            place = f" at {list(map(int, at))}" if at else ""
            shown = [f"{name} = {_abridged(x)}" for name, x in inputs.items()]
        shown += [
            f"{k} = {v.name if isinstance(v, DType) else v}"
            for k, v in self.probe.call.attrs.items()
        ]
        text = f"{subject}{place} is {got[at]:.7g}, not {true[at]:.7g}, for {', '.join(shown)}"
        return Finding(self.probe.kind, subject, text)


def _abridged(x: Array) -> str:
    first = ", ".join(f"{value:.9g}" for value in x.flat[:6])
    return f"[{first}{', ...' * (x.size > 6)}] of the shape {list(x.shape)}"
