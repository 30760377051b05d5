"""Random kernels with subscripts give the values, errors and derivatives of an interpreter."""

import json

import opforge as of
import pytest
from compare_subscripts import SIZES, Comparison
from random_subscripts import aligned_kernel, random_kernel

from codegen.check import check

QUICK_BATCH = 6
ONLY_GENERATED = 10  # For each that is compiled, which takes fifty times as long.


def pytest_generate_tests(metafunc):
    seed, size = (metafunc.config.getoption(name) for name in ("--fuzz-seed", "--fuzz-size"))
    metafunc.parametrize("draw", range(1000 * seed, 1000 * seed + QUICK_BATCH * size))


def written(kernel, folder):
    print(kernel.body)
    path = folder / "drawn.yaml"
    path.write_text(json.dumps({"version": 1, "ops": {"drawn": kernel.entry()}}))
    return path


@pytest.fixture(params=[random_kernel, aligned_kernel])
def writer(request):
    return request.param


def test_the_generator_takes_many_more(draw, writer, tmp_path):
    for turn in range(ONLY_GENERATED):
        (lowered,) = check(written(writer(f"{draw} {turn}"), tmp_path)).ops
        assert lowered.kernels["forward"].statements


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter's own NaNs.
def test_a_random_kernel_agrees_with_its_meaning(draw, writer, tmp_path):
    kernel = writer(draw)
    op = of.load(written(kernel, tmp_path), quiet=True).drawn
    devices = ["cpu", "cuda"] if of.cuda_device_count() else ["cpu"]
    order = 2 if draw % 3 == 0 else 1  # Each order is one more compilation.
    assert sum(Comparison(op, kernel, draw, shape).run(devices, order) for shape in SIZES) > 0
