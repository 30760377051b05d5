"""The results as Markdown: beside the targets, and case by case."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .case import SIZES
from .pairs import GRAPH, GROWTH
from .results import RATIOS, Record, Results
from .traits import FAMILIES

_SIDES = ("opforge", "opforge out", "numpy", "numpy out", "torch", "torch out", "compile", "copy")
_COPY_SHARE, _GRAPH_GAIN, _MOST_GROWTH = 0.9, 2, 12
_SCRATCH_SHARE = 0.75  # Of the largest input: a count of resident pages is not exact.
_LEAST_SCRATCH = 2**20  # Bytes. Less is within that count's noise.


@dataclass(frozen=True)
class Target:
    ratio: str
    against: str
    sizes: tuple[str, ...]
    mean: float
    worst: float  # It binds the cases that are not math-bound.
    only: str = ""  # A pattern for its cases' names. With one, `worst` binds them all.

    def binds(self, record: Record) -> bool:
        return bool(self.only) or record.bound != "math"

    def ratios(self, results: Results) -> list[tuple[float, Record]]:
        """The worst first."""
        cases = (r for r in results.cases.values() if re.match(self.only, r.name))
        found = ((r.ratio(self.ratio), r) for r in cases if r.size in self.sizes)
        return sorted(((ratio, r) for ratio, r in found if ratio), key=lambda pair: pair[0])


# PyTorch does not fuse rms_norm on the CPU, so it would flatter the mean.
_ROW_OPS = r"((log_)?softmax|(layer|group)_norm|cross_entropy)( backward)? (float32|bfloat16)"
_CPU_TARGETS = (
    Target("fresh", "the faster of NumPy and PyTorch", SIZES, 2.0, 0.9),
    Target("preallocated", "the same, preallocated", SIZES[1:], 1.3, 0.8),
    Target("compile", "torch.compile", SIZES[1:], 1.2, 0.8),
    Target("fresh", "PyTorch, for softmax, norms and cross entropy", SIZES[1:], 2, 1, _ROW_OPS),
)
_GPU_TARGETS = (
    Target("fresh", "PyTorch", SIZES[2:], 1.3, 0.95),
    Target("compile", "torch.compile", SIZES[2:], 1.05, 0.9),
)


def targets(results: Results) -> tuple[Target, ...]:
    return _CPU_TARGETS if results.device == "cpu" else _GPU_TARGETS


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
    return "\n".join(lines) if len(lines) > 2 else "None."


def _number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)


def _micros(seconds: float | None) -> str:
    return "" if seconds is None else _number(seconds * 1e6, ".3g" if seconds < 1e-4 else ",.0f")


def _judged(figure: str, is_met: bool) -> str:
    return figure if is_met else f"**{figure}, missed**"


def line(record: Record) -> str:
    """For the terminal, while the run goes on."""
    ratios = "".join(f"{_number(record.ratio(ratio)):>8}" for ratio in RATIOS)
    rival = record.rival("preallocated") or record.rival("fresh")
    own = _micros(record.seconds.get("opforge out", record.seconds["opforge"]))
    share = _number(record.copy_share, ".0%")
    return f"{own:>9}{ratios}{share:>7}  {record.bound:7}{rival or '':10}{record.name}"


LINE_HEAD = (
    f"{'us':>9}{'fresh':>8}{'out=':>8}{'compile':>8}{'copy':>7}  {'bound':7}{'rival':10}case"
)


def _target_rows(results: Results) -> Iterator[list[str]]:
    for target in targets(results):
        if ratios := target.ratios(results):
            mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
            bound = [ratio for ratio, record in ratios if target.binds(record)]
            yield [
                target.against,
                str(len(ratios)),
                _judged(f"{mean:.2f}", mean >= target.mean),
                str(target.mean),
                _judged(f"{bound[0]:.2f}", bound[0] >= target.worst) if bound else "",
                str(target.worst),
                str(sum(ratio < target.worst for ratio in bound)),
            ]


def _other_rows(results: Results) -> Iterator[list[str]]:
    if shares := [r.copy_share for r in results.cases.values() if r.copy_share]:
        share = statistics.median(shares)
        where = " on one thread" * (results.device == "cpu")
        label = f"Share of a copy's bytes per second{where}, median of {len(shares)} cases"
        yield [label, _judged(f"{share:.0%}", share >= _COPY_SHARE), f"{_COPY_SHARE:.0%}"]
    for name, seconds in results.pairs.items():
        if name == GRAPH:
            gain = seconds["eager"] / seconds["graph"]
            label = f"Eager calls' time over that of a {name.replace('of ', 'of `')}`"
            yield [label, _judged(f"{gain:.2f}", gain >= _GRAPH_GAIN), str(_GRAPH_GAIN)]
        else:
            growth = seconds["tenfold"] / seconds["once"]
            label = f"Time of `{name.removeprefix(GROWTH)}` at ten times the elements"
            yield [
                label,
                _judged(f"{growth:.1f}", growth <= _MOST_GROWTH),
                f"{_MOST_GROWTH} at most",
            ]


def _memory_losses(results: Results) -> Iterator[list[str]]:
    below = (
        record
        for target in targets(results)
        for ratio, record in target.ratios(results)
        if target.binds(record) and ratio < target.worst
    )
    for record in {record.name: record for record in below}.values():
        yield [f"`{record.name}`", *(_number(record.ratio(ratio)) for ratio in RATIOS)]


def _math_losses(results: Results) -> Iterator[list[str]]:
    worst: dict[tuple[str, str], float] = {}  # By case and library.
    for target in targets(results):
        for ratio, record in target.ratios(results):
            if record.bound == "math" and (winner := record.winner(target.ratio)):
                worst[record.name, winner] = min(ratio, worst.get((record.name, winner), 1))
    for (name, winner), ratio in sorted(worst.items(), key=lambda item: item[1]):
        own, other = (results.cases[name].ulps.get(side) for side in ("opforge", winner))
        is_excused = own is not None and other is not None and round(other, 2) > round(own, 2)
        errors = [_number(error, ",.2f") for error in (own, other)]
        yield [
            f"`{name}`",
            winner,
            f"{ratio:.2f}",
            *errors,
            _judged("yes" if is_excused else "no", is_excused),
        ]


def _scratch_share(record: Record) -> float | None:
    if record.scratch_bytes is None or record.input_bytes < _LEAST_SCRATCH:
        return None
    return record.scratch_bytes / record.input_bytes


def _scratch_rows(results: Results) -> Iterator[list[str]]:
    for record in results.cases.values():
        if (share := _scratch_share(record) or 0) >= _SCRATCH_SHARE:
            said = record.documents_scratch
            yield [f"`{record.name}`", f"{share:.1f}", _judged("yes" if said else "no", said)]


def summary(results: Results, chart: str = "") -> str:
    head = ["against", "cases", "geometric mean", "target", "worst case", "target", "below it"]
    parts = [
        results.machine,
        _table(head, _target_rows(results)),
        chart and f"![Each case's ratio, by family]({chart})",
        _table(["", "measured", "target"], _other_rows(results)),
        "### Cases below their target",
        _table(["case", *RATIOS], _memory_losses(results)),
        "### Math-bound cases that lose",
        _table(
            ["case", "to", "ratio", "opforge, ULP", "peer, ULP", "peer less accurate"],
            _math_losses(results),
        ),
        "### Cases with scratch of their input's size",
        _table(["case", "scratch over input", "documented"], _scratch_rows(results)),
    ]
    if results.failures:
        failures = (f"- `{name}`: {error}" for name, error in results.failures.items())
        parts += ["### Cases that failed", "\n".join(failures)]
    return "\n\n".join(filter(None, parts))


def _case_row(record: Record) -> list[str]:
    return [
        f"`{record.name}`",
        record.bound,
        *(_micros(record.seconds.get(side)) for side in _SIDES),
        *(_number(record.ratio(ratio)) for ratio in RATIOS),
        _number(record.copy_share, ".0%"),
        _number(_scratch_share(record), ".1f"),
    ]


def every_case(results: Results) -> str:
    head = [
        "case",
        "bound",
        *_SIDES,
        *(f"{ratio} ratio" for ratio in RATIOS),
        "of a copy",
        "scratch",
    ]
    parts = ["### Every case", "Times are in microseconds, and scratch is over the largest input."]
    for family in FAMILIES:
        names = sorted(name for name, record in results.cases.items() if record.family == family)
        if names:
            table = _table(head, (_case_row(results.cases[name]) for name in names))
            parts.append(f"<details><summary>{family}: {len(names)} cases</summary>")
            parts += [table, "</details>"]
    return "\n\n".join(parts)
