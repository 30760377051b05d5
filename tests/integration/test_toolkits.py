"""How the build meets a CUDA Toolkit that is good, old, partial or broken."""

import os
import shutil

import pytest

NVCC = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(probe LANGUAGES CXX)
include("{root}/cmake/Cuda.cmake")
if(OPFORGE_WITH_CUDA)
  add_library(kernels OBJECT kernels.cu)
  opforge_compile_options(kernels)
endif()
"""
needs_toolkit = pytest.mark.skipif(NVCC is None, reason="no CUDA Toolkit")


@pytest.fixture
def configure(root, command, tmp_path):
    """With an nvcc that is the given shell code."""

    def run(nvcc, *options):
        (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=root))
        (tmp_path / "kernels.cu").write_text("__global__ void kernel() {}\n")
        (tmp_path / "nvcc").write_text(f"#!/bin/sh\n{nvcc}\n")
        (tmp_path / "nvcc").chmod(0o755)
        compiler = f"-DCMAKE_CUDA_COMPILER={tmp_path / 'nvcc'}"
        return command("cmake", "-GNinja", "-S.", "-Bbuild", compiler, *options, cwd=tmp_path)

    return run


def test_a_broken_toolkit_gives_a_cpu_build_unless_cuda_is_demanded(configure):
    broken = "echo 'unsupported GNU version' >&2; exit 1"
    done = configure(broken)
    assert done.returncode == 0, done.stdout
    assert "this build is CPU-only, because" in done.stdout
    assert "unsupported GNU version" in done.stdout
    demanded = configure(broken, "-DOPFORGE_CUDA=ON")
    assert demanded.returncode != 0
    assert "OPFORGE_CUDA is ON, but" in demanded.stdout


@pytest.mark.parametrize(
    ("version", "headers", "reason"),
    [
        (11080, [], "CUDA 12.1 or later is needed"),
        (12040, ["cub/device/device_radix_sort.cuh"], "lacks cuBLAS's headers"),
        (12040, ["cublas_v2.h"], "lacks NVRTC's header"),
        (12040, ["cublas_v2.h", "nvrtc.h"], "lacks CUB's headers"),
    ],
)
def test_an_old_or_partial_toolkit_gives_a_cpu_build_and_says_why(
    configure, tmp_path, version, headers, reason
):
    for header in headers:
        (tmp_path / header).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / header).touch()
    preprocess = f"c++ -E -nostdinc -x c++ -DCUDART_VERSION={version} -I{tmp_path} -o /dev/null"
    done = configure(f'for word; do case "$word" in *.cu) exec {preprocess} "$word";; esac; done')
    assert done.returncode == 0, done.stdout
    assert "this build is CPU-only, because" in done.stdout
    assert reason in done.stdout


@needs_toolkit
def test_nvcc_gets_the_builds_compiler_and_has_nothing_to_say(configure, succeed, tmp_path):
    own = tmp_path / "own-g++"
    own.symlink_to(shutil.which("g++"))
    options = [f"-DCMAKE_CXX_COMPILER={own}", "-DCMAKE_BUILD_TYPE=Release", "-DOPFORGE_CUDA=ON"]
    done = configure(f'exec {NVCC} "$@"', *options)
    assert done.returncode == 0, done.stdout
    output = succeed("ninja", "-v", "-C", tmp_path / "build")
    assert f"-ccbin={own}" in output
    assert "warning" not in output
