"""The benchmark's cases and checks. Nothing here depends on how long a call takes."""

import csv
import math
from dataclasses import replace
from types import SimpleNamespace

import opforge as of
import pytest
from layer_calls import CALLS

from bench.peers import __main__ as command_line
from bench.peers import traits
from bench.peers.cases import all_cases
from bench.peers.checks import WrongResult
from bench.peers.results import Record, Results
from bench.peers.trial import Trial
from codegen.cases.workloads import workloads
from codegen.catalogue.load import built_in_catalogue, load_catalogue

CATALOGUE = built_in_catalogue()
WITHOUT_A_PEER = {
    "counted_log_softmax",
    "gap_between",
    "gated",
    "scale_for_squares",
    "linear_scan",
    "reversed_linear_scan",
    "coordinates",
    "philox",
    "read_at",
    "add_at",
    "assign_along_axis",
    "broadcast_to_scores",
    "group_heads",
}
# `./dev bench layers` times these, at the sizes of real models.
LAYERS = {
    *CALLS,
    "attention",
    "cell_means",
    "resize_nearest",
    "resize_bilinear",
    "standardize",
    "shift_and_scale",
}


@pytest.fixture(scope="module")
def cases():
    return all_cases(CATALOGUE)


def named(cases, start):
    return next(case for case in cases if case.name.startswith(start))


def test_every_op_with_a_peer_has_a_case_that_is_not_tiny(cases):
    timed = {case.op.name for case in cases if case.size != "tiny" and not case.backward}
    assert set(CATALOGUE.ops) - timed == WITHOUT_A_PEER | LAYERS
    assert len({case.name for case in cases}) == len(cases)


@pytest.mark.parametrize("family", traits.FAMILIES)
def test_each_family_has_every_size_and_dtype(cases, family):
    own = [case for case in cases if traits.family(case) == family]
    assert {case.size for case in own} == {"tiny", "cache", "memory"}
    dtypes = {"float32", "float16", "bfloat16"} | (set() if family == "row" else {"int32"})
    assert {case.dtype.name for case in own} >= dtypes
    assert any(case.backward for case in own)
    assert any(case.transposed for case in own)


def test_the_catalogue_says_what_is_math_bound(cases):
    math_bound = {case.op.name for case in cases if traits.is_math_bound(case)}
    assert math_bound >= {"exp", "gelu", "log_softmax", "cross_entropy", "matmul", "sort"}
    assert not math_bound & {"add", "sqrt", "layer_norm", "adamw", "cumsum", "embedding"}


def test_all_libraries_agree_on_the_tiny_cases(cases):
    tiny = [case for case in cases if case.size == "tiny"]
    assert len(tiny) > 30
    for case in tiny:
        Trial(case, of, "cpu", compiled=False).check_peers()


def test_a_users_ops_get_cases(fused, fused_folder):
    catalogue = load_catalogue(fused_folder / "fused.yaml", CATALOGUE)
    own = [case for case in all_cases(catalogue) if not case.is_built_in]
    assert {case.op.name for case in own} == {"bias_silu", "unit_norm", "to_float8"}
    for case in (case for case in own if case.size == "tiny"):
        record = Trial(case, fused, "cpu", compiled=False).measure()
        assert {"opforge", "opforge out", "numpy", "copy"} <= record.seconds.keys()


def one_element_off(x1, x2, out=None):
    y = of.add(x1, x2, out=out)
    y[-1, -1] += 0.02
    return y


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (one_element_off, "opforge gives"),
        (lambda x1, x2, out=None: of.add(x1, x2) * of.nan, "opforge gives nan"),
        (lambda x1, x2, out=None: of.add(x1, x2)[1:], "opforge has the shape"),
        (lambda x1, x2, out=None: of.add(x1, x2), "opforge out gives"),  # It leaves `out` alone.
    ],
)
def test_a_wrong_result_is_noticed(cases, add, message):
    case = named(cases, "add float32 cache 1024x1024,1024x1024")
    with pytest.raises(WrongResult, match=message):
        Trial(case, SimpleNamespace(add=add), "cpu", compiled=False)


def test_a_wrong_result_fails_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(of, "add", one_element_off)
    path = tmp_path / "results.json"
    flags = ["--filter", "^(add|exp) float32 tiny [^,]*(,4x8)?$", "--results", str(path)]
    assert command_line.main(flags) == 1
    results = Results.load(path)
    assert list(results.failures) == ["add float32 tiny 4x8,4x8"]
    assert list(results.cases) == ["exp float32 tiny 4x8"]


def test_saved_results_are_published(monkeypatch, root, tmp_path):
    seconds = {"opforge": 2.0, "opforge out": 1.0, "numpy": 16.0, "torch": 8.0, "torch out": 0.5}
    winner = Record("winner", "map", "cache", "memory", 8, 4, seconds)
    loser = replace(winner, name="loser", seconds={"opforge": 2.0, "numpy": 0.5})
    path, page = tmp_path / "results.json", tmp_path / "performance.md"
    Results("cpu", "A machine.", {"winner": winner, "loser": loser}).save(path)
    page.write_text((root / "docs/performance.md").read_text())
    monkeypatch.setattr(command_line, "_PAGE", page)
    assert command_line.main(["--render", "--publish", "--results", str(path)]) == 0
    text = page.read_text()
    assert "PyTorch | 2 | 1.00 | 50% |" in text
    assert "| `loser` | numpy | 0.25 |" in text
    rows = list(csv.DictReader((tmp_path / "performance-cpu.csv").read_text().splitlines()))
    assert [(row["case"], row["fresh ratio"], row["preallocated ratio"]) for row in rows] == [
        ("loser", "0.25", "0.25"),
        ("winner", "4", "0.5"),
    ]
    assert "## The cost of a call" in text
    assert (tmp_path / "performance-cpu.svg").read_text().startswith("<?xml")


@pytest.mark.parametrize(
    "name", ["full", "arange", "linspace", "eye", "uniform", "broadcast_to", "rms_norm", "take"]
)
def test_a_workload_has_about_the_size_asked_for(name):
    op, elements = CATALOGUE.ops[name], 2**16
    workload = next(workloads(op, CATALOGUE, CATALOGUE.dtypes["float32"], elements))
    arguments = {
        key: getattr(of, value.name) if key == "dtype" else value
        for key, value in workload.call.attrs.items()
    }
    for arg, (x,) in zip(op.inputs, workload.inputs, strict=True):
        arguments[arg.name] = of.asarray(x.values, dtype=getattr(of, x.dtype.name))
        assert x.dtype.name in ("float32", "int32", "int64")
    size = math.prod(getattr(of.ops, name)(**arguments).shape)
    assert elements // 2 <= size <= 2 * elements
