"""With a barrier, a wait or a check taken out of the CUDA backend, a test fails on the emulator."""

import os
import shlex
import shutil

import pytest

# The file to change, the source that includes it, the change, and the tests that must notice.
FAULTS = {
    "barrier": (
        "kernels/cuda/move.cu",
        "kernels/cuda/move.cu",
        ("__syncthreads();", ""),
        "CudaKernels.JoinsOfRunsOfAnyLength",
    ),
    "barrier that some threads miss": (
        "kernels/cuda/move.cu",
        "kernels/cuda/move.cu",
        ("__syncthreads();", "if (thread < 32) __syncthreads();"),
        "CudaKernels.JoinsOfRunsOfAnyLength",
    ),
    "wait for a copy": (
        "copies/copies.cc",
        "copies/copies.cc",
        ("stream.synchronize();", ""),
        "Streams.AnEventOrdersTwoStreams/cuda",
    ),
    "wait before a free": (
        "device/gpu_storage.cc",
        "device/gpu_storage.cc",
        (".order_streams(user.handle(), home.handle());", ".capture_id(user.handle());"),
        "Streams.MemoryIsNotReusedWhileAnotherStreamWritesToIt/cuda",
    ),
    "bounds check": (
        "kernels/cuda/index_threads.cuh",
        "kernels/cuda/index.cu",
        ("if (i >= job.count) return;", ""),
        "CudaKernels.AnIndexOutOfRangeIsNotedAndDisarmed",
    ),
    "alignment check": (
        "kernels/cuda/operand.h",
        "kernels/cuda/plain_map.cu",
        (" && aligned(row, sizeof(T) * V))", ")"),
        "CudaKernels.ACopyOfMisalignedElementsMovesNoMisalignedPack",
    ),
    "limit of a block": (
        "kernels/cuda/grid.cuh",
        "kernels/cuda/index.cu",
        ("kMapThreads, target", "8 * kMapThreads, target"),
        "CudaKernels.AnIndexOutOfRangeIsNotedAndDisarmed",
    ),
    "copy between GPUs": (
        "device/gpu_cuda.cc",
        "device/gpu_cuda.cc",
        ("PeerAsync(to, index_, from, source, bytes,", "Async(to, from, bytes, cudaMemcpyDefault,"),
        "TwoGpus.*",
    ),
}


@pytest.fixture(scope="module")
def commands(build_dir, succeed, emulator):
    """Those that build the library, each as its words. The last one links it."""
    lines = succeed("ninja", "-C", build_dir, "-t", "commands", "libopforge.so").splitlines()
    return [shlex.split(line.removeprefix(": && ").removesuffix(" && :")) for line in lines]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_test_fails(fault, root, build_dir, commands, command, succeed, tmp_path):
    changed, source, (right, wrong), tests = FAULTS[fault]
    runtime = shutil.copytree(root / "runtime", tmp_path / "runtime")
    text = (runtime / "opforge" / changed).read_text()
    assert text.count(right) == 1
    (runtime / "opforge" / changed).write_text(text.replace(right, wrong))

    (words,) = (words for words in commands if words[-1].endswith(f"/runtime/opforge/{source}"))
    good = words[words.index("-o") + 1]
    moved = {good: tmp_path / "o", f"{good}.d": tmp_path / "d"}
    words = [moved.get(w, w.replace(str(root / "runtime"), str(runtime))) for w in words]
    succeed(*words, "-w", cwd=build_dir)
    link = [moved.get(word, word) for word in commands[-1]]
    succeed(*link, "-o", tmp_path / "libopforge.so", cwd=build_dir)

    run = [build_dir / "tests/runtime_tests", f"--gtest_filter={tests}"]
    assert "[  PASSED  ] 1 test" in succeed(*run)
    done = command(*run, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "[  FAILED  ] 1 test" in done.stdout or done.returncode < 0, done.stdout
