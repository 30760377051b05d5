"""A wheel works far from the checkout, with only Python and a compiler beside it."""

import os
import re
import shutil
import sys

import pytest

OPS = """
import opforge as of
x = of.asarray([1.0, float("inf")], dtype=of.float32)
print(of.pad(x, [(1, 0)]).tolist(), of.stack([of.isnan(x), of.isinf(x), of.isfinite(x)]).tolist())
print(of.float_status(x).tolist(), of.dropout_grad(of.ones_like(x), x == 1, 0.5).tolist())
print((of.ones((1, 3)) @ of.ones((3, 1))).item())
"""


@pytest.fixture(scope="module")
def far(root, succeed, tmp_path_factory):
    """A folder with a fresh environment, into which the wheel is installed."""
    folder = tmp_path_factory.mktemp("far away")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH")
        patch.setenv("OPFORGE_CUDA", "OFF")
        succeed(sys.executable, "-m", "venv", folder / "env")
        pip = [folder / "env/bin/python", "-m", "pip"]
        # With these, a compiler cache finds that it has compiled most sources already.
        like_ci = [f"OPFORGE_GENERATED_DIR={root / 'generated'}", "OPFORGE_WARNINGS_AS_ERRORS=ON"]
        patch.setenv("CXX", os.environ.get("CXX", "c++"))  # CMake's default. Python's is g++.
        settings = (f"--config-settings=cmake.define.{setting}" for setting in like_ci)
        succeed(*pip, "wheel", *settings, "--no-deps", "--wheel-dir", folder, root)
        succeed(*pip, "install", *folder.glob("*.whl"))
        shutil.copytree(root / "examples/fused", folder / "fused")
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def bare(far):
    """An environment whose path has the compiler, and no CMake or Ninja."""
    (far / "tools").mkdir()
    for name in ("c++", "as", "ld", "sh"):
        (far / "tools" / name).symlink_to(shutil.which(name))
    return os.environ | {"PATH": f"{far / 'env/bin'}:{far / 'tools'}"}


def test_built_in_ops(bare, succeed):
    assert succeed("python", "-c", OPS, env=bare).splitlines() == [
        "[0.0, 1.0, inf] [[False, False], [False, True], [True, False]]",
        "[1.0] [2.0, 0.0]",
        "3.0",
    ]


def test_a_users_catalogue_loads_and_passes_its_matrix(bare, succeed, fused_output):
    assert succeed("python", "fused/from_python.py", env=bare).endswith(fused_output)
    assert " 0 failed" in succeed("opforge", "test", "fused/fused.yaml", env=bare)


def test_the_other_commands_find_their_files(far, bare, succeed):
    succeed("opforge", "generate", "fused/fused.yaml", "-o", "generated", env=bare)
    assert (far / "generated/opforge/runtime/CMakeLists.txt").is_file()
    assert "definitions" in succeed("opforge", "schema", env=bare)
    assert list(far.glob("env/lib/*/site-packages/opforge/_torch_rules.py"))


def test_a_cxx_project_builds_against_it(far, bare, succeed, fused_output):
    folder = succeed("opforge", "cmake-dir", env=bare).strip()
    succeed("cmake", "-G", "Ninja", "-S", "fused", "-B", "build", f"-Dopforge_DIR={folder}")
    succeed("ninja", "-C", "build")
    assert succeed(far / "build/from_cxx") == fused_output
    assert "100% tests passed" in succeed("ctest", "--no-tests=error", cwd="build")


def test_a_catalogues_wheel_needs_no_compiler(far, bare, succeed, fused_output):
    wheel = succeed("opforge", "build", "fused/fused.yaml", "-o", "dist", env=bare).splitlines()[-1]
    succeed(sys.executable, "-m", "venv", "colleague")
    python = far / "colleague/bin/python"
    succeed(python, "-m", "pip", "install", *far.glob("opforge-*.whl"), wheel)
    program = (far / "fused/from_python.py").read_text()
    shipped, count = re.subn(r"fused = of.load\(.*", "import fused", program)
    assert count == 1
    (far / "home").mkdir()
    environment = {"PATH": "", "HOME": str(far / "home")}
    assert succeed(python, "-c", shipped, env=environment, cwd="home") == fused_output
    assert list((far / "home").iterdir()) == []
