"""The adapter's CUDA paths, as far as they run without a GPU that PyTorch can see."""

import opforge as of
import opforge.torch
import pytest
import torch
from opforge.torch import _tensors, _version
from torch._subclasses.fake_tensor import FakeTensorMode


@pytest.fixture(scope="module")
def ops():
    return opforge.torch.register(of)


def test_a_cpu_scalar_does_not_decide_the_device(ops):
    with FakeTensorMode():
        seed, scale = torch.empty((), dtype=torch.int64), torch.empty(())
        x = torch.empty(4, device="cuda")
        results = [
            ops.uniform([4], seed=seed, device="cuda"),
            ops.dropout(x, seed=seed)[0],
            ops.multiply(scale, x),
            *torch.ops.opforge.multiply_backward(scale, x, x, [True, True]),
        ]
        assert [y.device.type for y in results] == ["cuda"] * 5
        assert ops.uniform([4], seed=seed).device.type == "cpu"


@pytest.mark.usefixtures("gpu")
def test_on_a_gpu_a_call_has_pytorchs_stream_and_allocator(monkeypatch):
    side, block, asked = of.Stream(), of.ones(8, dtype=of.uint8, device="cuda"), []
    of.synchronize()

    class TheirStream:
        cuda_stream, device = side.handle, torch.device("cuda:0")

    def empty(size, **options):
        asked.append((size, options))
        return block

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: TheirStream)
    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(_tensors, "to_dlpack", lambda x: x.__dlpack__(stream=-1))
    with _tensors.working_on(torch.device("cuda")) as device:
        assert of.current_stream().handle == side.handle
        of.full(8, 7, dtype=of.uint8, device=device)
    with side:
        assert block.tolist() == [7] * 8
    assert asked == [(8, {"dtype": torch.uint8, "device": "cuda:0"})]


@pytest.mark.parametrize(
    ("stand_in", "error"),
    [
        ("None", "ModuleNotFoundError"),
        ("types.SimpleNamespace(__version__='2.9.1+cu128')", "ImportError"),
    ],
)
def test_an_old_or_missing_pytorch_says_what_to_install(python, stand_in, error):
    done = python(
        "-c", f"import sys, types; sys.modules['torch'] = {stand_in}; import opforge.torch"
    )
    assert f"{error}: opforge.torch needs PyTorch 2.16 or later" in done.stderr
    assert "opforge[torch]" in done.stderr


def test_the_package_asks_for_that_pytorch(root):
    project = (root / "pyproject.toml").read_text()
    assert f'torch = ["torch>={_version.OLDEST}"]' in project
