"""Random kernels with subscripts give the values, errors and derivatives of an interpreter."""

import json

import opforge as of
import pytest
from compare_subscripts import SIZES, Comparison
from random_subscripts import random_kernel

QUICK_BATCH = 6


def pytest_generate_tests(metafunc):
    seed, size = (metafunc.config.getoption(name) for name in ("--fuzz-seed", "--fuzz-size"))
    metafunc.parametrize("draw", range(1000 * seed, 1000 * seed + QUICK_BATCH * size))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The interpreter's own NaNs.
def test_a_random_kernel_agrees_with_its_meaning(draw, tmp_path):
    kernel, path = random_kernel(draw), tmp_path / "drawn.yaml"
    print(kernel.body)
    path.write_text(json.dumps({"version": 1, "ops": {"drawn": kernel.entry()}}))
    op = of.load(path, quiet=True).drawn
    devices = ["cpu", "cuda"] if of.cuda_device_count() else ["cpu"]
    order = 2 if draw % 3 == 0 else 1  # Each order is one more compilation.
    assert sum(Comparison(op, kernel, draw, shape).run(devices, order) for shape in SIZES) > 0
