"""A run's results: their summary as Markdown, and every case as CSV."""

import csv
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .pairs import GRAPH
from .results import RATIOS, Record, Results

_SIDES = ("opforge", "opforge out", "numpy", "numpy out", "torch", "torch out", "compile", "copy")
_LOSSES_SHOWN = 10
_LEAST_SCRATCH = 2**20  # Bytes. Less is within the noise of a count of resident pages.


class Comparison(NamedTuple):
    ratio: str
    against: str

    def ratios(self, results: Results) -> list[tuple[float, Record]]:
        """The worst first."""
        found = ((record.ratio(self.ratio), record) for record in results.cases.values())
        return sorted(((ratio, r) for ratio, r in found if ratio), key=lambda pair: pair[0])


def comparisons(results: Results) -> list[Comparison]:
    eager = "The faster of NumPy and PyTorch" if results.device == "cpu" else "PyTorch"
    peers = (eager, "The same, preallocated", "torch.compile")
    return [own for own in map(Comparison, RATIOS, peers) if own.ratios(results)]


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
    return "\n".join(lines) if len(lines) > 2 else "None."


def _number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)


def _micros(seconds: float | None) -> str:
    return "" if seconds is None else _number(seconds * 1e6, ".3g" if seconds < 1e-4 else ",.0f")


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


def _mean_rows(results: Results) -> Iterator[list[str]]:
    for comparison in comparisons(results):
        ratios = [ratio for ratio, _ in comparison.ratios(results)]
        wins = sum(ratio >= 1 for ratio in ratios) / len(ratios)
        mean = statistics.geometric_mean(ratios)
        yield [comparison.against, str(len(ratios)), f"{mean:.2f}", f"{wins:.0%}"]


def _other_figures(results: Results) -> Iterator[str]:
    if shares := [r.copy_share for r in results.cases.values() if r.copy_share]:
        share, where = statistics.median(shares), " on one thread" * (results.device == "cpu")
        yield f"The median memory-bound case reaches {share:.0%} of a copy's speed{where}."
    if graph := results.pairs.get(GRAPH):
        name, gain = GRAPH.replace("of ", "of `"), graph["eager"] / graph["graph"]
        yield f"A {name}` is {gain:.1f} times as fast as its eager calls."
    scaled = (own for name, own in results.pairs.items() if name != GRAPH)
    if growth := [own["tenfold"] / own["once"] for own in scaled]:
        yield f"Ten times the elements take {min(growth):.1f} to {max(growth):.1f} times as long."


def _loss_rows(results: Results) -> Iterator[list[str]]:
    """Only the worst case of each op, or one op would fill the table."""
    worst: dict[tuple[str, bool], list[str]] = {}
    for ratio, record in comparisons(results)[0].ratios(results) if results.cases else ():
        if winner := record.winner(RATIOS[0]):
            op = record.name.split()[0], " backward " in record.name
            worst.setdefault(op, [f"`{record.name}`", winner, f"{ratio:.2f}"])
    yield from list(worst.values())[:_LOSSES_SHOWN]


def summary(results: Results, chart: str = "") -> str:
    parts = [
        results.machine,
        _table(["against", "cases", "geometric mean", "opforge is faster in"], _mean_rows(results)),
        "\n".join(_other_figures(results)),
        chart and f"![Each case's ratio, by family]({chart})",
        "These ops lose most, each in its worst case:",
        _table(["case", "loses to", "ratio"], _loss_rows(results)),
        "\n".join(f"- `{name}` failed: {error}" for name, error in results.failures.items()),
    ]
    return "\n\n".join(filter(None, parts))


def write_cases(results: Results, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        times, ratios = (f"{side}, us" for side in _SIDES), (f"{own} ratio" for own in RATIOS)
        errors = ("opforge", "numpy", "torch", "compile")
        head = [
            "case",
            "family",
            "size",
            "bound",
            *times,
            *ratios,
            "of a copy",
            "scratch over input",
        ]
        writer.writerow([*head, *(f"{side}, ULP" for side in errors)])
        for name, record in sorted(results.cases.items()):
            seconds = (record.seconds.get(side) for side in _SIDES)
            figures = [own and own * 1e6 for own in seconds] + list(map(record.ratio, RATIOS))
            figures += [record.copy_share, _scratch_share(record), *map(record.ulps.get, errors)]
            kinds = [name, record.family, record.size, record.bound]
            writer.writerow(kinds + [_number(figure, ".4g") for figure in figures])


def _scratch_share(record: Record) -> float | None:
    if record.scratch_bytes is None or record.input_bytes < _LEAST_SCRATCH:
        return None
    return record.scratch_bytes / record.input_bytes
