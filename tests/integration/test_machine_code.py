"""The compiled kernels: instruction sets kept apart, loops vectorised, CUDA accesses wide."""

import os
import platform
import re

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 code")

PATHS = "runtime/opforge/kernels/cuda/launcher.h"


def objects(build_dir, target, isa):
    """Those that the library links now: the folder may also hold older ones."""
    ninja = (build_dir / "build.ninja").read_text()
    paths = re.findall(rf"^build (\S*CMakeFiles/{target}_{isa}\.dir/\S+\.o):", ninja, re.MULTILINE)
    assert paths
    return [build_dir / path for path in paths]


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize("target", ["opforge", "language"])
def test_only_tables_have_external_linkage(build_dir, command, target, isa):
    listing = command(
        "nm", "-C", "--defined-only", "--extern-only", *objects(build_dir, target, isa)
    )
    symbols = re.findall(r"^[0-9a-f]+ (\w) (.*)$", listing.stdout, re.MULTILINE)
    assert symbols
    assert [name for kind, name in symbols if kind not in "DR" or f"::{isa}::" not in name] == []


def within_loops(body):
    """The instructions that can lead to themselves. The others only set a loop up."""
    lines = re.findall(r"^ *([0-9a-f]+):\t(.*)$", body, re.MULTILINE)
    index = {address: i for i, (address, _) in enumerate(lines)}
    edges = []
    for i, (_, text) in enumerate(lines):
        jump = re.match(r"j\w+ +([0-9a-f]+) ", text)
        edges += [(i, index[jump[1]])] if jump and jump[1] in index else []
        edges += [] if re.match("jmp|ret", text) else [(i, i + 1)]
    graph = coo_array((np.ones(len(edges)), np.reshape(edges, (-1, 2)).T), (len(lines) + 1,) * 2)
    _, parts = connected_components(graph, connection="strong")
    sizes = np.bincount(parts)
    return "\n".join(text for (_, text), part in zip(lines, parts, strict=False) if sizes[part] > 1)


def can_be_vectorised(name, loops, isa):
    # Some float64 math is a library call for each element.
    if "double" in name and re.search(r"\bcall\s(?!.*::(redo_missed|fill_words)\()", loops):
        return False
    # x86 cannot divide vectors of integers, and a double cannot hold those of 64 bits.
    if "long" in name.split("::run(")[0] and re.search(r"\bi?divq?\s", loops):
        return False
    # A power of integers loops over its exponent's bits.
    if re.search(r"op_pow::.*forward0_u?int", name):
        return False
    # Only AVX-512 converts vectors of 64-bit integers to floats.
    return not (isa == "avx2" and re.search(r"\bvcvtsi2s[sd]", loops))


def is_vectorised(loops, register):
    if re.search(r"\bv(add|sub|mul|div|fmadd\d+)s[sd] ", loops):
        return False
    is_alias = not loops  # A jump to an identical function.
    fills_bytes = "vmovdqu" in loops and not re.search(r"\bv\w+s[sd] ", loops)
    return register in loops or is_alias or fills_bytes


@pytest.mark.parametrize(("isa", "register"), [("avx2", "%ymm"), ("avx512", "%zmm")])
def test_the_loops_of_the_built_in_ops_are_vectorised(build_dir, command, isa, register):
    code = command("objdump", "-d", "-C", "--no-show-raw-insn", *objects(build_dir, "opforge", isa))
    functions = re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", code.stdout, re.MULTILINE)
    # The second is scalar on purpose: it calls libm for rare arguments.
    sweeps = [pair for pair in functions if "Sweep<" in pair[0] and "::redo_missed" not in pair[0]]
    found = {name: within_loops(body) for name, body in sweeps}
    wanted = {name: loops for name, loops in found.items() if can_be_vectorised(name, loops, isa)}
    assert len(wanted) > 1000
    assert [name for name, loops in wanted.items() if not is_vectorised(loops, register)] == []


@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_the_row_programs_of_the_built_in_ops_are_vectorised(build_dir, command, isa):
    """The work for each row is scalar, so this looks at the innermost loops: those of lanes."""
    code = command("objdump", "-d", "-C", "--no-show-raw-insn", *objects(build_dir, "opforge", isa))
    functions = re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", code.stdout, re.MULTILINE)
    programs = {n: body for n, body in functions if re.search(r"run_row<.*\d(_float32)+>", n)}
    assert len(programs) > 30
    scalar = re.compile(r"\bv(add|sub|mul|fmadd\d+)ss .*\(%\w+,%\w+")
    assert [name for name, body in programs.items() if scalar.search(within_loops(body))] == []


def test_the_environment_caps_the_instruction_set(build_dir, command):
    def rows(cap):
        only = "--gtest_filter=isnan/Matrix.Row/float32_*_fresh"
        return command(
            build_dir / "tests/quick_matrix", only, env=os.environ | {"OPFORGE_ISA": cap}
        )

    assert re.search(r"isnan +float32 +1 passed +1 skipped +1 skipped", rows("baseline").stdout)
    mistyped = rows("avx3")
    assert mistyped.returncode == 1
    assert "OPFORGE_ISA is 'avx3'; it must be baseline, avx2 or avx512" in mistyped.stdout


@pytest.mark.toolkit
@pytest.mark.parametrize(("op", "path"), [("add", "kMap"), ("layer_norm", "kRowProgram")])
def test_cuda_packs_move_sixteen_bytes_at_a_time(root, build_dir, command, tmp_path, op, path):
    cache = (build_dir / "CMakeCache.txt").read_text()
    nvcc = re.search(r"^CMAKE_CUDA_COMPILER:\w+=(/.*)$", cache, re.MULTILINE)
    if nvcc is None:
        pytest.skip("this build has no CUDA")
    sources = (root / "generated/opforge/cuda").glob("*.cu")
    (source,) = (path for path in sources if f"/{op}.h" in path.read_text())
    ptx = tmp_path / "kernels.ptx"
    result = command(nvcc[1], "-std=c++20", f"-I{root / 'runtime'}", "-ptx", source, "-o", ptx)
    assert result.returncode == 0, result.stdout
    paths = re.findall(r"\bk[A-Z]\w+", (root / PATHS).read_text().split("enum class Path")[1])
    entry = rf"\.entry \S*4PathE{paths.index(path)}E\S*op_{op}\d.*?\n}}\n"
    kernels = re.findall(entry, ptx.read_text(), re.DOTALL)
    assert len(kernels) >= 3
    for kernel in kernels:
        assert re.search(r"ld\.global\S*\.v4\.[bfu]32", kernel)
        assert re.search(r"st\.global\S*\.v4\.[bfu]32", kernel)
