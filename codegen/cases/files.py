"""The matrix as files: GoogleTest suites, and for each op and dtype its cases and their bytes."""

import functools
import hashlib
import json
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy

from ..catalogue.dtypes import DType
from ..catalogue.model import Attr, Catalogue, Signature
from ..check import Checked
from ..diagnostics import Report
from ..lower.ops import LoweredOp
from ..output import render, write_if_changed
from ..rules.compositions import ops_reached
from .case import Case, Input
from .expected import Bounds
from .numbers import Array, stored
from .suites import ONE_SIZE, BackwardSuite, ForwardSuite, quick_dtypes

Extent = Literal["all", "quick", "one-size"]

_MOST_UNWRITABLE = 5  # Cases for each op and dtype. The refusal does not depend on their values.


@dataclass
class Suite:
    name: str
    layouts: dict[str, list[str]] = field(default_factory=dict)  # By dtype.

    @property
    def files(self) -> list[str]:
        return [f"{self.name}/{dtype}.{kind}" for dtype in self.layouts for kind in ("yaml", "bin")]


class _Blob:
    """The bytes of one file's tensors. Equal ones are stored once."""

    def __init__(self) -> None:
        self.offsets: dict[bytes, int] = {}
        self.size = 0

    def add(self, values: Array, dtype: DType) -> int:
        content = stored(values, dtype)
        if content not in self.offsets:
            self.offsets[content] = self.size
            self.size += len(content)
        return self.offsets[content]


def write_matrix(checked: Checked, directory: Path, extent: Extent = "all") -> list[str]:
    """Gives the paths of its files. The suites come last, and only if no op has failed."""
    suites = write_cases(checked, directory, extent)
    text = render("suites.cc.j2", namespace=checked.catalogue.namespace, suites=suites)
    write_if_changed(directory / "suites.cc", text.encode())
    indexes = (f"{lowered.name}/index.json" for lowered in checked.ops)
    return ["suites.cc", *indexes, *(name for suite in suites for name in suite.files)]


def write_cases(checked: Checked, directory: Path, extent: Extent = "all") -> list[Suite]:
    ops, report, suites = checked.ops, Report(), []
    _tasks[:] = [
        functools.partial(_write_op, op, checked.catalogue, directory, extent) for op in ops
    ]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("fork")) as pool:
        futures = [pool.submit(_run_task, index) for index in range(len(ops))]
        for lowered, future in zip(ops, futures, strict=True):
            with report.within(f"op '{lowered.name}'", lowered.op.at):
                suites += future.result()
    report.finish()
    return suites


# A catalogue does not survive pickling, so the workers inherit their tasks.
_tasks: list[Callable[[], list[Suite]]] = []


def _run_task(index: int) -> list[Suite]:
    return _tasks[index]()


def _write_op(
    lowered: LoweredOp, catalogue: Catalogue, directory: Path, extent: Extent
) -> list[Suite]:
    """Unless its files are still right."""
    index = directory / lowered.name / "index.json"
    fingerprint = _fingerprint(lowered, catalogue, extent)
    suites = _earlier_suites(index, fingerprint)
    if suites and all((directory / name).is_file() for suite in suites for name in suite.files):
        return suites
    index.unlink(missing_ok=True)  # In case this run is interrupted.
    with np.errstate(all="ignore"):
        suites = [
            _write_suite(source, directory, extent)
            for source in _sources(lowered, catalogue, extent)
        ]
    write_if_changed(index, json.dumps({fingerprint: list(map(vars, suites))}).encode())
    return suites


@functools.cache
def _generator_text() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return "".join(
        [np.__version__, scipy.__version__, *(path.read_text("utf-8") for path in sources)]
    )


def _fingerprint(lowered: LoweredOp, catalogue: Catalogue, extent: Extent) -> str:
    """Of all that an op's cases depend on. Its code shows the bodies of the ops that it inlines."""
    code = [table.functors for table in lowered.all_tables], lowered.descriptors[0].run
    entries = [op.entry for op in ops_reached(lowered.op, catalogue)]
    parts = (entries, code, catalogue.dtypes, catalogue.built(catalogue.dtypes.values()))
    allowed = [catalogue.dtypes_of(variable) for variable in lowered.op.types]
    return hashlib.sha256((_generator_text() + repr((parts, allowed, extent))).encode()).hexdigest()


def _earlier_suites(index: Path, fingerprint: str) -> list[Suite]:
    listed = json.loads(index.read_text()).get(fingerprint, []) if index.is_file() else []
    return [Suite(**fields) for fields in listed]


def _sources(
    lowered: LoweredOp, catalogue: Catalogue, extent: Extent
) -> list[ForwardSuite | BackwardSuite]:
    forward = ForwardSuite(lowered.op, catalogue, ONE_SIZE if extent == "one-size" else ())
    return [forward, *(BackwardSuite(forward, d.signature) for d in lowered.descriptors[1:])]


def _write_suite(source: ForwardSuite | BackwardSuite, directory: Path, extent: Extent) -> Suite:
    suite = Suite(source.signature.name)
    quick = quick_dtypes(source.signature.name, source.dtypes)
    for dtype in quick if extent == "quick" else source.dtypes:
        blob, stem = _Blob(), directory / suite.name / dtype.name
        records = [_record(case, source.signature, blob) for case in source.cases(dtype)]
        _keep_layout(records, "unwritable", _MOST_UNWRITABLE)
        if dtype not in source.threaded_dtypes:
            _keep_layout(records, "threads", 0)
        layouts = (name for record in records for name in record["layouts"])
        suite.layouts[dtype.name] = list(dict.fromkeys(layouts))
        # JSON is YAML, and the standard library writes it far faster.
        lines = (f"- {json.dumps(record, ensure_ascii=False)}\n" for record in records)
        write_if_changed(stem.with_suffix(".yaml"), "".join(lines).encode(errors="replace"))
        write_if_changed(stem.with_suffix(".bin"), b"".join(blob.offsets))
    return suite


def _keep_layout(records: list[dict[str, Any]], layout: str, most: int) -> None:
    for record in [record for record in records if layout in record["layouts"]][most:]:
        record["layouts"].remove(layout)


def _record(case: Case, op: Signature, blob: _Blob) -> dict[str, Any]:
    outputs = [
        None if listed is None else [_output(bounds, blob) for bounds in listed]
        for listed in case.outputs
    ]
    return {
        "name": case.name,
        "layouts": case.layouts(),
        "inputs": [[_input(tensor, blob) for tensor in listed] for listed in case.inputs],
        "attrs": [_attr(attr, case.attrs[attr.name]) for attr in op.attrs],
        "outputs": outputs,
        **({"raises": case.raises, "message": case.message} if case.raises else {}),
    }


def _output(bounds: Bounds, blob: _Blob) -> dict[str, Any]:
    low = blob.add(bounds.low, bounds.dtype)
    high = low if bounds.high is bounds.low else blob.add(bounds.high, bounds.dtype)
    return {"dtype": bounds.dtype.name, "shape": bounds.low.shape, "low": low, "high": high}


def _input(tensor: Input, blob: _Blob) -> dict[str, Any]:
    values = tensor.values
    distinct = values[tuple(slice(1) if step == 0 else slice(None) for step in values.strides)]
    record = {
        "dtype": tensor.dtype.name,
        "shape": values.shape,
        "at": blob.add(distinct, tensor.dtype),
    }
    return record | ({"distinct": distinct.shape} if distinct.size < values.size else {})


def _attr(attr: Attr, value: Any) -> dict[str, Any] | None:
    if value is None:
        return None
    if isinstance(value, str):
        return {"word": value}
    if attr.type in ("float", "scalar") and isinstance(value, float):
        return {"float": value.hex()}
    if attr.type in ("float", "scalar", "int"):
        return {"uint" if value >= 2**63 else "int": int(value)}
    return {
        "ints" if attr.type == "axes" else attr.type: value.name if attr.type == "dtype" else value
    }
