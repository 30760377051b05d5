"""opforge.load: a user's ops are equal to the built-in ones, and their cache can be trusted."""

import inspect
import os
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import opforge as of
import pytest

SCALED = """\
version: 1
dtypes:
  tiny: {kind: float, bits: 8, exponent: 2, mantissa: 5}
  float8_e3m4: {kind: float, bits: 8, exponent: 5, mantissa: 2, bias: 16, specials: fnuz}
ops:
  scaled:
    doc: 'Größe \"\"\" {x} \\'
    inputs: {x: float32}
    outputs: {y: tiny}
    shape: x.shape
    kernel: y = x * 2
    reference: open("ran", "w")
"""
ONLY_A_DTYPE = "version: 1\ndtypes: {f8: {kind: float, bits: 8, exponent: 2, mantissa: 5}}"
LOAD = "import sys, opforge; print(opforge.load(sys.argv[1]).f8)"


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    path = tmp_path_factory.mktemp("a földer, with (signs)") / "2 ops.yaml"
    path.write_bytes(SCALED.replace("\n", "\r\n").encode("utf-8-sig"))
    return of.load(path)


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A file that compiles fast, with a cache of its own."""
    monkeypatch.setenv("OPFORGE_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "small.yaml"
    path.write_text(f"# {tmp_path.name}\n{ONLY_A_DTYPE}")
    return path


def libraries(catalogue):
    return list(catalogue.parent.glob("cache/plugins/*/plugin.so"))


def test_the_example(python, fused, fused_folder, fused_output):
    result = python(fused_folder / "from_python.py")
    assert (result.stdout, result.stderr) == (fused_output, "")  # It was in the cache.


def test_an_op_has_its_documentation_errors_and_inference(fused):
    assert fused.__all__ == ["float8_e4m3fnuz", "bias_silu", "unit_norm", "to_float8"]
    assert fused.unit_norm.__doc__ == "Each row of x, scaled to the length 1."
    assert str(inspect.signature(fused.unit_norm)) == "(x, eps=1e-12, *, out=None)"
    with pytest.raises(ValueError, match=r"unit_norm: .*eps >= 0.*eps = -1"):
        fused.unit_norm(of.ones(2), -1)
    spec = of.Spec((None, 3), of.float16)
    assert of.infer(fused.to_float8, spec) == of.Spec((None, 3), fused.float8_e4m3fnuz)


def test_an_op_has_second_derivatives_in_a_graph_of_any_size(fused, device):
    slope = of.grad(lambda x: of.sum(fused.bias_silu(x, 1)))
    curve = of.graph(of.grad(lambda x: of.sum(slope(x))), of.Spec((None,), of.float64))
    for size in (3, 1000):
        x = np.linspace(-3, 3, size)
        s = 1 / (1 + np.exp(-x - 1))
        got = curve(of.asarray(x, device=device)).tolist()
        np.testing.assert_allclose(got, s * (1 - s) * (2 + (x + 1) * (1 - 2 * s)), atol=1e-14)


def test_a_dtype_meets_numpys_by_its_layout_whatever_its_name(scaled):
    values = [0.0, 1.0, -1.5, 40960.0]
    array = np.asarray(of.asarray(values, dtype=scaled.float8_e3m4))
    assert (array.dtype, array.tolist()) == (ml_dtypes.float8_e5m2fnuz, values)
    for back in (of.asarray(array), of.asarray(array) + 0):
        assert (of.finfo(back).max, back.tolist()) == (57344, values)
    y = scaled.scaled(of.asarray([0.5, 0.26], dtype=of.float32))
    assert repr(y) == "Tensor([1.     , 0.53125], dtype=tiny)"
    with pytest.raises(TypeError, match="NumPy has no dtype like tiny"):
        np.asarray(y)
    with pytest.raises(BufferError, match="no code for tiny"):
        y.__dlpack__()


def test_text_stays_text_and_the_reference_is_not_run(scaled):
    assert scaled.__name__ == "ops_2_ops"
    assert scaled.scaled.__doc__ == 'Größe """ {x} \\'
    assert not os.path.exists("ran")


def test_an_edited_file_loads_again_and_the_old_ops_stay(scaled, capsys):
    path, x = scaled.__file__, of.asarray([1.0], dtype=of.float32)
    assert of.load(path) is scaled
    assert capsys.readouterr().err == ""
    with open(path, "w", encoding="utf-8") as file:
        file.write(SCALED.replace("x * 2", "x * 5").replace("2, mantissa: 5", "3, mantissa: 4"))
    edited = of.load(path)
    assert "compiling 2 ops.yaml" in capsys.readouterr().err
    assert (edited.scaled(x).item(), scaled.scaled(x).item()) == (5, 2)
    assert (edited.scaled(x).dtype, scaled.scaled(x).dtype) == (edited.tiny, scaled.tiny)


def test_mistakes_are_one_error_and_leave_nothing_behind(small):
    small.write_text(SCALED.replace("x * 2", "z * 2").replace("x.shape", "x.shap"))
    with pytest.raises(of.CatalogueError, match=r"(?s)small.yaml:10:12: .*small.yaml:11:17: "):
        of.load(small)
    assert not [path for path in small.parent.glob("cache/plugins/*") if path.is_dir()]


def test_a_missing_compiler_says_what_to_install(small, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(small.parent))
    with pytest.raises(of.CompilerError, match=r"'c\+\+' was not found.*apt install g\+\+"):
        of.load(small, cuda=False)


def test_another_compiler_compiles_again(small, monkeypatch):
    first = of.load(small, cuda=False)
    monkeypatch.setenv("CXX", "c++ -DANOTHER")
    assert of.load(small, cuda=False) is not first
    assert len(libraries(small)) == 2


def test_of_two_processes_one_compiles(small):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", LOAD, small], **pipes) for _ in range(2)]
    outputs, errors = zip(*(process.communicate() for process in both), strict=True)
    assert outputs == ("f8\n", "f8\n")
    assert "".join(errors).count("compiling") == 1


def test_a_truncated_library_is_compiled_again(small, python):
    python("-c", LOAD, small)
    os.truncate(libraries(small)[0], 5000)
    assert python("-c", LOAD, small).stdout == "f8\n"


def test_a_kill_while_compiling_does_no_harm(small, python):
    with subprocess.Popen([sys.executable, "-c", LOAD, small], stderr=subprocess.PIPE) as process:
        assert process.stderr.read(18) == b"opforge: compiling"
        process.kill()
    assert python("-c", LOAD, small).stdout == "f8\n"


def test_a_cache_that_others_can_write_to_is_refused(small):
    (small.parent / "cache/plugins").mkdir(parents=True)
    (small.parent / "cache/plugins").chmod(0o777)
    with pytest.raises(PermissionError, match="OPFORGE_CACHE_DIR"):
        of.load(small)


def test_a_library_of_another_abi_is_refused(small, root):
    from codegen.generate import abi_hash

    of.load(small)
    other = shutil.copytree(libraries(small)[0].parent, small.parent / "other")
    content = (other / "plugin.so").read_bytes()
    (other / "plugin.so").write_bytes(content.replace(abi_hash().encode(), b"0" * 16))
    with pytest.raises(ImportError, match="not compiled for this build"):
        of.Plugin(small, other)


@pytest.mark.toolkit
@pytest.mark.skipif(not of._compiler.has_cuda(), reason="built without CUDA")
@pytest.mark.skipif(bool(of._compiler.BUILD["nvcc_stand_in"]), reason="the emulator has no nvcc")
def test_cuda_kernels_compile_and_link_without_a_gpu(root, small):
    path = shutil.copy(root / "examples/tutorial/my_ops.yaml", small)
    assert of.load(path, cuda=True).sloped_relu(of.asarray(-2.0), 0.5).item() == -1
    assert b".nv_fatbin" in libraries(small)[0].read_bytes()
