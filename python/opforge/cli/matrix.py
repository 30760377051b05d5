"""The test matrix without GoogleTest: the same cases, through the same checks."""

import json
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opforge import _core
from opforge.codegen.cases.files import write_cases
from opforge.codegen.check import Checked


def run_matrix(checked: Checked, catalogue: _core.Catalogue, only: Sequence[str] | None) -> bool:
    """Prints each failure and a table, and says whether all that ran has passed."""
    forward = catalogue.descriptors
    descriptors = {d.name: d for d in (*forward, *filter(None, (d.backward for d in forward)))}
    dtypes = {dtype.name: dtype for dtype in catalogue.dtypes}
    skips = {backend: _core.select_backend(backend) for backend in _core.backends}
    _core.set_num_threads(max(_core.num_threads(), 2))  # Or no case would be threaded.
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="opforge") as folder:
        suites = write_cases(checked, Path(folder))
        _print_line("op", "dtype", _core.backends)
        for suite in suites:
            for dtype in (name for name in suite.layouts if only is None or name in only):
                cases = _read_cases(
                    descriptors[suite.name], Path(folder, suite.name, dtype), dtypes
                )
                counts = [_run(cases, dtype, b, suite.layouts[dtype], skips[b]) for b in skips]
                _print_line(suite.name, dtype, [_cell(count) for count in counts])
                totals += sum(counts, Counter())
    for backend in filter(skips.get, skips):
        print(f"{backend} was skipped: {skips[backend]}")
    if not skips["cuda"]:
        print(f"cuda ran on: {_core.gpu_name(0)}")
    passed, failed, skipped = (totals[verdict] for verdict in ("passed", "FAILED", "skipped"))
    print(f"matrix: {passed} passed, {failed} failed, {skipped} skipped")
    return failed == 0 < passed


def _run(
    cases: _core.Cases, dtype: str, backend: str, layouts: list[str], skip: str
) -> Counter[str]:
    if skip:
        return Counter(skipped=len(layouts))
    _core.select_backend(backend)
    faults = [cases.first_fault(dtype, backend, layout) for layout in layouts]
    for fault in filter(None, faults):
        print("FAILED", fault)
    return Counter("FAILED" if fault else "passed" for fault in faults)


def _cell(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in sorted(+counts)) or "-"


def _print_line(op: str, dtype: str, cells: Sequence[str]) -> None:
    print(f"{op:23} {dtype:15} {' '.join(f'{cell:11}' for cell in cells)}".rstrip(), flush=True)


def _read_cases(op: _core.Descriptor, stem: Path, dtypes: Mapping[str, Any]) -> _core.Cases:
    def tensors(listed: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        return listed and [
            {"distinct": t["shape"], **t, "dtype": dtypes[t["dtype"]]} for t in listed
        ]

    def attr(tagged: dict[str, Any] | None) -> Any:
        if tagged is None:
            return None
        ((kind, value),) = tagged.items()
        if kind == "float":
            return float.fromhex(value)
        return dtypes[value] if kind == "dtype" else value

    lines = stem.with_suffix(".yaml").read_bytes().splitlines()
    records = [{"raises": "", "message": ""} | json.loads(line[len("- ") :]) for line in lines]
    for record in records:
        record["attrs"] = list(map(attr, record["attrs"]))
        for side in ("inputs", "outputs"):
            record[side] = list(map(tensors, record[side]))
    return _core.Cases(op, records, stem.with_suffix(".bin").read_bytes())
