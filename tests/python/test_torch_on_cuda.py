"""The adapter's CUDA paths, as far as they run without a GPU that PyTorch can see."""

import opforge as of
import opforge.torch
import pytest
import torch
from opforge.torch import _version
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


def test_on_a_gpu_a_call_has_pytorchs_stream_and_allocator(ops, twins):
    """On any other stream, the emulator would not have run the kernel when its result is read."""
    twins.stream = of.Stream()
    y = ops.sort(twins.upload([3.0, 1.0, 2.0]))
    assert twins.download(y) == [1, 2, 3]
    byte, float32 = 0, 6
    assert twins.allocated[0] == float32
    assert set(twins.allocated[1:]) == {byte}  # Its scratch.


def test_the_workspace_of_cublas_is_pytorchs_memory(ops, twins):
    a = twins.upload([[1.0] * 200] * 200)  # Long enough to give up the GIL.
    assert twins.download(ops.matmul(a, a)) == [[200] * 200] * 200
    assert twins.largest >= 32 << 20


def test_memory_that_pytorch_refuses_is_its_own_error(ops, twins):
    a = twins.upload([[1.0] * 200] * 200)
    twins.limit = 1 << 20  # The output fits, and the workspace does not.
    with pytest.raises(torch.OutOfMemoryError):
        ops.matmul(a, a)
    assert twins.download(ops.max(a)) == 1


def test_a_cpu_scalar_meets_a_gpus_tensor(ops, twins):
    assert twins.download(ops.multiply(torch.tensor(3.0), twins.upload([1.0, 2.0]))) == [3, 6]


def test_the_next_call_raises_a_bad_index_once_the_kernel_has_run(ops, twins, emulator):
    table, ids = twins.upload([[1.0, 1.0]] * 10), twins.upload([1, 99])

    def add():
        ops.add(table, table)

    def enter():
        with of._core.TorchDevice("cuda"):
            pass

    for call in (add, enter):
        ops.take(table, ids, axis=0)
        call()  # It does not wait.
        emulator["_Z21cudaDeviceSynchronizev"]()  # As torch.cuda.synchronize, unknown to opforge.
        with pytest.raises(IndexError, match=r"^take: index 99"):
            call()
        call()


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
