"""CUDA from Python: CPU scalars, late errors, DLPack, and what the adapter does below PyTorch."""

import os
import shutil

import numpy as np
import opforge as of
import opforge.torch
import pytest

pytestmark = pytest.mark.usefixtures("gpu")


def on_gpu(values, dtype=of.float32):
    return of.asarray(values, dtype=dtype, device="cuda")


@pytest.fixture
def wait_as_the_host(emulator):
    """A wait of which opforge knows nothing, as torch.cuda.synchronize is."""
    return emulator["_Z21cudaDeviceSynchronizev"]


def test_a_cpu_scalar_meets_gpu_tensors():
    x, two = on_gpu([1, 2]), of.asarray(2, dtype=of.float32)
    for y in (x * two, two * x, of.clip(two * x, two, 9), of.where(two > 0, x + x, two)):
        assert (y.device, y.tolist()) == ("cuda:0", [2, 4])
    assert of.stack([two, x[0]]).tolist() == [2, 1]
    assert of.add(on_gpu(0, of.int64), of.asarray(2**60 + 1)).item() == 2**60 + 1
    with pytest.raises(ValueError, match="x1 is on cuda:0, but x2 is on cpu"):
        x * two[None]


def test_a_seed_on_the_cpu_gives_the_same_numbers_on_the_gpu():
    seed = of.asarray(1)
    drawn = of.uniform((4,), seed=seed, device="cuda")
    assert (drawn.device, drawn.tolist()) == ("cuda:0", of.uniform((4,), seed=1).tolist())
    kept, expected = (
        of.dropout(of.ones(9, device=device), seed=seed)[0] for device in ("cuda", "cpu")
    )
    assert (kept.device, kept.tolist()) == ("cuda:0", expected.tolist())


def test_a_cpu_scalar_gets_its_gradient_on_the_cpu_and_is_never_updated_through_a_copy():
    x, scale = on_gpu([1, 2], of.float64), of.asarray(3.0)
    slope = of.grad(lambda s: of.sum(x * s))(scale)
    assert (slope.device, slope.item()) == ("cpu", 3)
    with pytest.raises(ValueError, match=r"^assign: .* is on cpu, but .* is on cuda:0"):
        of.assign(scale, x[0])


def test_a_graph_reads_a_cpu_seed_anew_at_each_replay():
    seed, x = of.asarray(0), of.ones(64, device="cuda")
    step = of.graph(lambda x: of.exp(of.dropout(x + x, seed=seed)[0]))
    for turn in range(12):
        seed[...] = turn
        assert step(x).tolist() == of.exp(of.dropout(x + x, seed=turn)[0]).tolist()


def test_a_bad_index_is_raised_once_by_a_wait_and_names_the_op_that_was_called():
    table, ids = on_gpu(np.ones((10, 2))), on_gpu([1, 99], of.int64)
    of.embedding(ids, table)
    with pytest.raises(IndexError, match=r"^embedding: index 99 is out of range .* size 10"):
        of.nonzero(table)
    assert of.sum(table).item() == 20


def test_a_graph_reports_a_bad_index_and_goes_on():
    table, ids = on_gpu(np.arange(10)), on_gpu([1, 2], of.int64)
    step = of.graph(lambda i: of.take(table, i) + 1)
    for _ in range(12):
        assert step(ids).tolist() == [2, 3]
    ids[1] = 10**9
    with pytest.raises(IndexError, match=r"^take: index 1000000000"):
        step(ids).tolist()
    ids[1] = 2
    assert step(ids).tolist() == [2, 3]


def test_a_bad_index_that_was_never_raised_is_reported_at_exit(python):
    code = "import opforge as of; of.take(of.ones(3, device='cuda'), of.full(1, 7, device='cuda'))"
    done = python("-c", code)
    assert done.returncode == 0
    assert "an error was never raised: take: index 7 is out of range" in done.stderr
    assert python("-c", code.replace("7", "2")).stderr == ""


class Library:
    """Another one, which knows nothing of the streams on which opforge uses its memory."""

    def __init__(self, x):
        self.x = x

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()

    def __dlpack__(self, **_):
        of.synchronize()
        return self.x.__dlpack__(stream=-1)


def test_imported_memory_lives_until_our_work_on_it_has_run():
    side, theirs, result = of.Stream(), Library(on_gpu([1, 1])), on_gpu([0, 0])
    x = of.from_dlpack(theirs)
    with side:
        of.positive(x, out=result)
    del x, theirs
    assert (on_gpu([1, 1]) * 2).tolist() == [2, 2]
    with side:
        assert result.tolist() == [1, 1]


@pytest.mark.parametrize("is_per_thread", [False, True])
def test_exported_memory_lives_until_the_consumers_work_on_it_has_run(is_per_thread, twins):
    home, result = of.Stream(), on_gpu([0, 0])
    side = of.Stream.borrow(2) if is_per_thread else of.Stream()
    with home:
        x = on_gpu([1, 1]) * 1
        capsule = x.__dlpack__(stream=side.handle)
    twins.stream = side  # The consumer.
    opforge.torch.register().assign(twins.standing_for(result), twins.standing_for(x))
    del x, capsule
    with home:
        assert (on_gpu([1, 1]) * 2).tolist() == [2, 2]
    with side:
        assert result.tolist() == [1, 1]


def test_a_loaded_catalogue_runs_on_each_gpu_unless_it_is_for_the_cpu(emulator, fused):
    x = np.array([[3, 4]], np.float32)
    for device in ("cuda:0", "cuda:1"):
        y = fused.unit_norm(of.asarray(x, device=device))
        assert y.tolist() == [pytest.approx([0.6, 0.8])]
    with pytest.raises(of.DeviceError, match="unit_norm: it was loaded without CUDA"):
        of.load(fused.__file__, cuda=False).unit_norm(on_gpu(x))


def test_a_kernel_is_compiled_for_the_gpu_that_runs_it(emulator):
    x = of.asarray([3], dtype=of.uint16, device="cuda:1")
    try:
        emulator.emulator_set_compute_capability(1, 120)  # Newer than NVRTC, so it gets PTX.
        assert of.square(x).tolist() == [9]
        emulator.emulator_set_compute_capability(1, 61)
        with pytest.raises(of.CompilerError, match=r"bitwise_invert: .*compute capability 6\.1"):
            of.bitwise_invert(x)
    finally:
        emulator.emulator_set_compute_capability(1, 90)


def test_a_kernel_is_compiled_in_memory_if_the_cache_cannot_be_written(python, tmp_path):
    (tmp_path / "file").touch()
    program = "import opforge as of; print((-of.asarray(3, dtype=of.int16, device='cuda')).item())"
    environment = os.environ | {"OPFORGE_CACHE_DIR": str(tmp_path / "file/cache")}
    assert python("-c", program, env=environment).stdout == "-3\n"


CUBLAS_IN_USE = """
import ctypes, sys, opforge as of
for library in sys.argv[1:]:
    ctypes.CDLL(library)
x = of.ones((32, 32), device="cuda")
assert (x @ x).tolist() == [[32] * 32] * 32
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcublas" in line})
"""


@pytest.mark.parametrize("layout", ["cu99/lib", "cublas/lib"])
@pytest.mark.usefixtures("emulator")
def test_cublas_is_pips_copy_unless_one_is_loaded_already(build_dir, python, tmp_path, layout):
    toolkits = build_dir / "tests/emulator/libcublas.so.99"
    (tmp_path / "nvidia" / layout).mkdir(parents=True)
    pips = shutil.copy(toolkits, tmp_path / "nvidia" / layout)
    path = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{tmp_path}"}
    environment = os.environ | path | {"LD_LIBRARY_PATH": str(toolkits.parent)}
    assert python("-c", CUBLAS_IN_USE).stdout.split() == [str(toolkits)]
    assert python("-c", CUBLAS_IN_USE, env=environment).stdout.split() == [str(pips)]
    assert python("-c", CUBLAS_IN_USE, toolkits, env=environment).stdout.split() == [str(toolkits)]
