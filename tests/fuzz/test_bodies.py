"""Random kernels give NumPy's values, and the gradients of finite differences."""

import json
import os
import subprocess
import sys
from pathlib import Path

import opforge as of
import pytest
from random_bodies import draw_entry

from codegen.check import check
from codegen.diagnostics import CatalogueError

QUICK_BATCH = 12
ISAS = ["baseline", "avx2", "avx512"]


def written(entries, folder):
    path = folder / "drawn.yaml"
    path.write_text(json.dumps({"version": 1, "ops": entries}, indent=1))
    return path


@pytest.fixture(scope="module")
def entries(seed, size, tmp_path_factory):
    """Without the few whose backward kernel is past the stated limit on tensors."""
    drawn = {f"drawn_{seed}_{i}": draw_entry(seed, i) for i in range(QUICK_BATCH * size)}
    try:
        check(written(drawn, tmp_path_factory.mktemp("all")))
    except* CatalogueError as mistakes:
        for mistake in mistakes.exceptions:
            assert "16 tensors at most" in mistake.cause, str(mistake)
            del drawn[mistake.subject.split("'")[1]]
    assert len(drawn) > 0.8 * QUICK_BATCH * size
    return drawn


@pytest.fixture(scope="module")
def catalogue(entries, tmp_path_factory):
    path = written(entries, tmp_path_factory.mktemp("batch"))
    of.load(path, cuda=False)
    return path


@pytest.mark.parametrize("isa", ISAS)
def test_random_kernels_agree_with_numpy(catalogue, entries, isa):
    if ISAS.index(isa) > ISAS.index(of.instruction_set()):
        pytest.skip(f"the processor has no {isa}")
    command = [sys.executable, Path(__file__).with_name("compare_bodies.py"), catalogue]
    environment = {**os.environ, "OPFORGE_ISA": isa}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    report = json.loads(done.stdout)
    print(report["counts"])
    assert report["isa"] == isa
    assert not report["faults"], "\n\n".join(
        "\n".join([f"{name} of {catalogue}", entries[name]["kernel"], *faults[:3]])
        for name, faults in report["faults"].items()
    )
    for kind in ("values", "slopes"):  # The others depend on rounding that is left open.
        assert report["counts"][f"{kind} compared"] > 0.8 * report["counts"][kind]
