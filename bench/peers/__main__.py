"""./dev bench: checks each case against a peer, and times it beside all of them."""

import argparse
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import opforge as of
import torch

from codegen.catalogue.load import built_in_catalogue, load_catalogue

from . import report
from .case import Case
from .cases import all_cases, has_peer
from .chart import draw_chart
from .pairs import pairs
from .results import Results
from .sides import Side
from .timing import set_threads, settle_malloc, time_in_turn
from .trial import Trial

_ROOT = Path(__file__).parents[2]
_PAGE = _ROOT / "docs/performance.md"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--filter", type=re.compile, default="", metavar="REGEX", help="the cases to run, by name")
    add("--catalogue", type=Path, metavar="FILE", help="adds cases for the ops of your own file")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--threads", type=int, default=of.num_threads(), help="for opforge and PyTorch")
    add("--results", type=Path, metavar="FILE", help="JSON; the table and the chart go beside it")
    add("--publish", action="store_true", help="rewrite the figures of docs/performance.md")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--compile-all", action="store_true", help="torch.compile for every case that is not tiny")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="print the cases' names")
    add("--check", action="store_true", help="check every library's results, and time nothing")
    add("--update", action="store_true", help="keep the other cases of the saved results")
    add("--render", action="store_true", help="run nothing, and report the saved results")
    return parser


def _machine(device: str) -> str:
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}, with PyTorch {torch.__version__}."
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{next(iter(models), platform.machine())} ({of.instruction_set()}) on {of.num_threads()} "
        f"threads, with NumPy {np.__version__} and PyTorch {torch.__version__}."
    )


def _run_case(case: Case, library: ModuleType, flags: argparse.Namespace, results: Results) -> str:
    compiled = (case.compiled or flags.compile_all) and not flags.no_compile
    trial = Trial(case, library, flags.device, compiled=compiled)
    if flags.check:
        trial.check_peers()
        return f"right: {case.name}"
    results.cases[case.name] = trial.measure()
    return report.line(results.cases[case.name])


def _run_pair(
    name: str, make: Callable[[], list[Side]], flags: argparse.Namespace, results: Results
) -> str:
    sides = make()
    if flags.check:
        return f"ran: {name}"
    results.pairs[name] = time_in_turn(sides, flags.device)
    first, second = results.pairs[name].values()
    return f"{second * 1e6:9,.0f}{first / second:8.2f}  {name}"


def _jobs(flags: argparse.Namespace) -> Iterator[tuple[str, Callable[[Results], str]]]:
    plugin, catalogue = of, built_in_catalogue()
    if flags.catalogue:
        plugin, catalogue = of.load(flags.catalogue), load_catalogue(flags.catalogue, catalogue)
        for op in (op for op in catalogue.own_ops if not has_peer(op, catalogue)):
            print(f"{op.name} is left out, as it has no 'reference'.", file=sys.stderr)
    for case in all_cases(catalogue):
        yield case.name, partial(_run_case, case, of if case.is_built_in else plugin, flags)
    for name, make in pairs(catalogue.built_in, flags.device).items():
        yield name, partial(_run_pair, name, make, flags)


def _run(jobs: dict[str, Callable[[Results], str]], results: Results) -> None:
    start = time.monotonic()
    settle_malloc()
    for name, job in jobs.items():
        for earlier in (results.cases, results.pairs, results.failures):
            earlier.pop(name, None)
        try:
            with np.errstate(all="ignore"):
                print(job(results), flush=True)
        except Exception as error:  # The other cases' minutes are not lost, and the run fails.
            results.failures[name] = f"{type(error).__name__}: {error}".splitlines()[0]
            print(f"FAILED: {name}: {results.failures[name]}", flush=True)
    seconds = time.monotonic() - start
    print(f"\n{len(jobs)} cases in {seconds:.0f} s; {len(results.failures)} failed.")


def _render(results: Results, chart: Path) -> str:
    """Writes the chart and, beside it, every case. Gives the summary."""
    draw_chart(results, chart)
    report.write_cases(results, chart.with_suffix(".csv"))
    return f"{report.summary(results, chart.name)}\n"


def _publish(results: Results) -> None:
    """Each device has its own part of the page, its own chart and its own data file."""
    start, end = (f"<!-- {word} {results.device} figures -->\n" for word in ("Start of", "End of"))
    before, rest = _PAGE.read_text().split(start)
    figures = _render(results, _PAGE.with_name(f"performance-{results.device}.svg"))
    _PAGE.write_text(f"{before}{start}\n{figures}\n{end}{rest.split(end)[1]}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    flags = parser.parse_args(arguments)
    is_partial = flags.filter.pattern and not (flags.update or flags.render)
    path = flags.results or _ROOT / f"build/bench/{'filtered' if is_partial else flags.device}.json"
    if flags.publish and (is_partial or flags.check or flags.list):
        parser.error("--publish needs the times of all cases; add --update to a --filter")
    if (flags.update or flags.render) and not path.is_file():
        parser.error(f"there are no saved results in {path}")
    if flags.render:
        return _report(path, is_brief=False, publish=flags.publish)
    jobs = {name: job for name, job in _jobs(flags) if flags.filter.search(name)}
    if not jobs:
        parser.error(f"no case matches '{flags.filter.pattern}'; --list names them")
    if flags.list:
        print(*jobs, sep="\n")
        return 0
    if flags.device == "cuda" and not (of.cuda_device_count() and torch.cuda.is_available()):
        parser.error("--device cuda needs a GPU, and builds of opforge and PyTorch for CUDA")
    set_threads(flags.threads)
    machine = _machine(flags.device)
    results = Results.load(path) if flags.update else Results(flags.device, machine)
    if results.machine != machine:
        parser.error(f"{path} is from another setup: {results.machine}")
    print("" if flags.check else report.LINE_HEAD)
    _run(jobs, results)
    if flags.check:
        return int(bool(results.failures))
    results.save(path)
    return _report(path, is_brief=bool(is_partial), publish=flags.publish)


def _report(path: Path, *, is_brief: bool, publish: bool) -> int:
    results = Results.load(path)
    path.with_suffix(".md").write_text(_render(results, path.with_suffix(".svg")))
    if not is_brief:
        print(f"\n{report.summary(results)}\n\nEvery case is in {path.with_suffix('.csv')}.")
    if results.failures:
        return 1
    if publish:
        _publish(results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
