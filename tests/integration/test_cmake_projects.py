"""A C++ project gets opforge, or part of it: as a subdirectory, installed, and without Python."""

import re
import shutil
import sys

import pytest

OPS = "dropout_grad;ones_like;pad;stack;float_status;isnan;isinf;isfinite"
PARENT = """
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
enable_testing()
{find}
opforge_add_catalogue(mine mine.yaml OPS twice DTYPES float32 TESTS)
add_executable(program main.cc)
target_link_libraries(program PRIVATE mine)
"""
CATALOGUE = """
version: 1
ops:
  twice: &twice
    inputs: {x: T}
    outputs: {y: T}
    types: {T: floats}
    shape: x.shape
    kernel: y = x + x
    grad: auto
    reference: 2 * x
  wavy: {<<: *twice, kernel: y = sin(x), reference: np.sin(x)}
"""
PROGRAM = """
#include <mine/ops.h>
#include <opforge/opforge.h>
#include <iostream>
namespace of = opforge;
int main() {
  const of::Tensor x = of::from_values<float>({1, 2}, {2});
  const auto f = [](const of::Tensor& v) {
    return of::sum(mine::twice(of::pad(v, {{1, 0}}, "edge")));
  };
  for (const float value : of::to_vector<float>(of::grad(f)(x))) std::cout << value << ' ';
  try {
    of::isnan(of::astype(x, of::float64));
  } catch (const of::TypeError& error) {
    std::cout << error.what();
  }
}
"""
OUTPUT = "4 2 isnan: this build has no kernel for float64"


def make_parent(folder, find):
    (folder / "CMakeLists.txt").write_text(PARENT.format(find=find))
    (folder / "mine.yaml").write_text(CATALOGUE)
    (folder / "main.cc").write_text(PROGRAM)


@pytest.fixture(scope="module")
def build(succeed):
    def run(source, *options, targets=()):
        succeed("cmake", "-G", "Ninja", "-S", source, "-B", source / "build", *options)
        succeed("ninja", "-C", source / "build", *targets)
        return source / "build"

    return run


@pytest.fixture(scope="module")
def parent(root, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a parent")
    make_parent(folder, f'add_subdirectory("{root}" opforge)')
    options = [f"-DOPFORGE_OPS={OPS}", "-DOPFORGE_DTYPES=float32", "-DOPFORGE_CUDA=OFF"]
    return build(folder, *options, "-DOPFORGE_INSTALL=ON", "-DCMAKE_BUILD_TYPE=Release")


def test_a_subdirectory_builds_the_listed_ops_with_their_gradients_and_tests(parent, succeed):
    assert succeed(parent / "program") == OUTPUT
    report = succeed("ctest", "--verbose", cwd=parent)
    assert set(re.findall(r"^1: (\w+) +(\w+) +\d+ passed", report, re.MULTILINE)) == {
        ("twice", "float32"),
        ("twice_backward", "float32"),
    }


def test_eight_ops_in_float32_take_under_a_megabyte(parent):
    assert (parent / "opforge/libopforge.so").stat().st_size < 1_000_000


def test_an_installed_copy_can_be_moved_and_says_which_ops_it_lacks(
    parent, build, succeed, command, tmp_path
):
    succeed("cmake", "--install", parent, "--prefix", tmp_path / "first")
    prefix = shutil.move(tmp_path / "first", tmp_path / "second place")
    make_parent(tmp_path, "find_package(opforge 0.1 REQUIRED)")
    built = build(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", targets=["program"])
    assert succeed(built / "program") == OUTPUT
    (tmp_path / "mine.yaml").write_text(CATALOGUE.replace("x + x", "sin(x)"))
    assert "missing: cos" in command("ninja", "-C", built, "program").stdout


@pytest.mark.toolkit
def test_the_whole_library_installs(
    build_dir, fused_folder, fused_output, build, succeed, tmp_path
):
    if (build_dir / "tests/emulator").exists():
        pytest.skip("an emulated build installs nothing")
    succeed("cmake", "--install", build_dir, "--prefix", tmp_path / "prefix")
    project = shutil.copytree(fused_folder, tmp_path / "project")
    built = build(project, f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}", targets=["from_cxx"])
    assert succeed(built / "from_cxx") == fused_output
    assert (
        str(tmp_path / "prefix")
        in re.search(r".*libopforge.*", succeed("ldd", built / "from_cxx"))[0]
    )


def test_generated_sources_build_without_python(
    fused_folder, fused_output, build, succeed, tmp_path
):
    options = ["--dtypes", "float32", "-o", tmp_path / "generated"]
    succeed(sys.executable, "-m", "opforge", "generate", fused_folder / "fused.yaml", *options)
    lines = (
        (fused_folder / "CMakeLists.txt").read_text().replace("find_package(opforge REQUIRED)", "")
    )
    lines = re.sub(r"opforge_add_catalogue.*", "add_subdirectory(generated)", lines)
    (tmp_path / "CMakeLists.txt").write_text(lines)
    shutil.copy(fused_folder / "from_cxx.cc", tmp_path)
    built = build(tmp_path, "-DOPFORGE_CUDA=OFF")
    assert succeed(built / "from_cxx") == fused_output
    for name in ("CMakeCache.txt", "build.ninja"):
        text = (built / name).read_text().replace(str(tmp_path), "").replace(tmp_path.name, "")
        assert "python" not in text.lower()
