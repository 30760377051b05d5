"""Runs the accuracy audit on the CPU's kernels, and prints what it finds."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import opforge as of
from opforge import _core, ops
from opforge._transforms import trees
from opforge.codegen.cases.audit import audit, audited_dtype
from opforge.codegen.cases.expected import Arrays
from opforge.codegen.cases.numbers import Array
from opforge.codegen.cases.probes import Probe
from opforge.codegen.catalogue.dtypes import DType
from opforge.codegen.catalogue.model import Op, TensorArg
from opforge.codegen.check import Checked


def run_audit(checked: Checked, catalogue: _core.Catalogue, *, is_strict: bool) -> bool:
    """Says whether it has passed. Unless it is strict, a finding is only a warning."""
    library = catalogue.contents(catalogue.name)
    counts: Counter[str] = Counter()
    for lowered in checked.ops:
        op = lowered.op
        counts["ops"] += audited_dtype(op, checked.catalogue) is not None
        run = functools.partial(_run, op, library)
        findings = audit(op, checked.catalogue, run)
        for finding in (finding for finding in findings if finding.kind not in op.unstable):
            print(
                f"{'FAILED' if is_strict else 'warning:'} {op.name}, {finding.kind}: {finding.text}"
            )
            counts["findings"] += 1
        for kind in dict.fromkeys(f.kind for f in findings if f.kind in op.unstable):
            print(f"excused: {op.name}, {kind}: {op.unstable[kind].strip()}")
            counts["excused"] += 1
    print(
        f"accuracy: {counts['ops']} of {len(checked.ops)} ops audited, "
        f"findings: {counts['findings']}, excused: {counts['excused']}"
    )
    return not (is_strict and counts["findings"])


def _run(op: Op, library: Mapping[str, Any], probe: Probe, arrays: Arrays) -> tuple[Arrays, Arrays]:
    def tensors(arg: TensorArg, name: str) -> Any:
        dtype = library[probe.types[arg.type].name]
        listed = [of.asarray(x, dtype=dtype, copy=True) for x in arrays[name]]
        return listed if arg.is_list else next(iter(listed), None)

    def outputs_of(inputs: Mapping[str, Any]) -> dict[str, Any]:
        results = library[op.name](**inputs, **attrs)
        results = results if len(op.outputs) > 1 else [results]
        return {arg.name: y for arg, y in zip(op.outputs, results, strict=True)}

    attrs = {k: library[v.name] if isinstance(v, DType) else v for k, v in probe.call.attrs.items()}
    inputs = {arg.name: tensors(arg, arg.name) for arg in op.inputs}
    if not op.gradients:
        return _as_arrays(outputs_of(inputs), op.outputs), {}
    outputs, pull = of.vjp(outputs_of, inputs)
    arriving = {
        arg.name: tensors(arg, f"grad_{arg.name}") if probe.types[arg.type].is_float else None
        for arg in op.outputs
    }
    return _as_arrays(outputs, op.outputs), _as_arrays(pull(arriving)[0], op.gradients)


def _as_arrays(values: Mapping[str, Any], args: Iterable[TensorArg]) -> dict[str, list[Array]]:
    def arrays(tree: Any) -> list[Array]:
        return [np.asarray(ops.astype(x, ops.float64)) for x in trees.split(tree)[0]]

    return {arg.name: arrays(values[arg.name]) for arg in args}
