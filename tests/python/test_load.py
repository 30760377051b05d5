"""opforge.load: a user's ops are equal to the built-in ones, and their cache can be trusted."""

import inspect
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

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
TWO_OPS = """\
version: 1
ops:
  twice: {inputs: {x: T}, outputs: {y: T}, types: {T: floats}, shape: x.shape,
          kernel: y = x * 2, grad: auto}
  other: {inputs: {x: float64}, outputs: {y: float64}, shape: x.shape, kernel: y = x + 1}
"""
CALL = "import sys, opforge as of; print(of.load(sys.argv[1]).twice(of.asarray(4.0)).item())"


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    path = tmp_path_factory.mktemp("a földer, with (signs)") / "2 ops.yaml"
    path.write_bytes(SCALED.replace("\n", "\r\n").encode("utf-8-sig"))
    return of.load(path)


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A new file, with a cache of its own."""
    monkeypatch.setenv("OPFORGE_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "small.yaml"
    path.write_text(f"# {tmp_path.name}\n{TWO_OPS}")
    return path


def entries(catalogue):
    return sorted(catalogue.parent.glob("cache/plugins/*.entry"), key=os.path.getmtime)


def compiled(capfd):
    """What was compiled since the last look."""
    return capfd.readouterr().err.replace("opforge: compiling ", "").splitlines()


def test_the_example(python, fused_folder, fused_output):
    assert python(fused_folder / "from_python.py").stdout == fused_output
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


def test_an_edited_file_loads_again_and_the_old_ops_stay(scaled):
    path, x = scaled.__file__, of.asarray([1.0], dtype=of.float32)
    assert of.load(path) is scaled
    with open(path, "w", encoding="utf-8") as file:
        file.write(SCALED.replace("x * 2", "x * 5").replace("2, mantissa: 5", "3, mantissa: 4"))
    edited = of.load(path)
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


def test_only_what_is_called_is_compiled(small, capfd):
    ops, x = of.load(small), of.asarray(4.0)
    assert (ops.twice.__name__, compiled(capfd)) == ("twice", [])
    assert (ops.twice(x).item(), compiled(capfd)) == (8, ["small.twice", "a kernel of small.twice"])
    assert (ops.twice(x).item(), compiled(capfd)) == (8, [])
    assert ops.twice(of.astype(x, of.float32)).item() == 8
    assert compiled(capfd) == ["a kernel of small.twice"]
    assert of.load(small, quiet=True).other(x).item() == 5
    assert compiled(capfd) == []


def test_an_edit_compiles_only_what_it_changed(small, capfd):
    def square_slope(ops):
        return of.grad(of.grad(lambda x: ops.twice(x) ** 2))(of.asarray(4.0)).item()

    first, x = of.load(small), of.asarray(4.0)
    assert (first.twice(x).item(), square_slope(first)) == (8, 8)
    compiled(capfd)
    small.write_text(TWO_OPS.replace("x + 1", "x + 2"))
    assert (of.load(small).twice(x).item(), compiled(capfd)) == (8, [])
    small.write_text(TWO_OPS.replace("x * 2", "x * 3"))
    assert (of.load(small).twice(x).item(), compiled(capfd)) == (12, ["a kernel of small.twice"])
    assert (square_slope(of.load(small)), square_slope(first)) == (18, 8)


def test_a_module_outlives_its_file_and_the_cache(small):
    ops = of.load(small)
    small.unlink()
    shutil.rmtree(small.parent / "cache")
    assert ops.twice(of.asarray(4.0)).item() == 8


def test_ahead_leaves_nothing_to_compile(small, device, capfd):
    ops = of.load(small, ahead=True)
    assert len(compiled(capfd)) > 4
    before = len(entries(small))
    for dtype in (of.float32, of.bfloat16):
        x = of.asarray([4.0], dtype=dtype, device=device)
        assert of.vjp(ops.twice, x)[1](x)[0].item() == 8
    assert (len(entries(small)), compiled(capfd)) == (before, [])


def test_another_compiler_compiles_again(small, monkeypatch, capfd):
    of.load(small).other(of.asarray(4.0))
    first = compiled(capfd)
    monkeypatch.setenv("CXX", "c++ -DANOTHER")
    assert of.load(small).other(of.asarray(4.0)).item() == 5
    assert compiled(capfd) == first != []


def test_a_compiler_that_fails_is_an_error_of_the_call(small, monkeypatch):
    monkeypatch.setenv("CXX", "c++ -include missing.h")
    with pytest.raises(of.CompilerError, match=r"(?s)c\+\+ failed.*missing\.h"):
        of.load(small).twice(of.asarray(4.0))


def test_of_two_processes_one_compiles(small):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", CALL, small], **pipes) for _ in range(2)]
    outputs, errors = zip(*(process.communicate() for process in both), strict=True)
    assert outputs == ("8.0\n", "8.0\n")
    assert "".join(errors).count("compiling") == 2


def test_of_several_threads_one_compiles(small, capfd):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(of.load(small).twice, map(of.asarray, [1.0, 2.0, 3.0, 4.0]))
        assert [y.item() for y in results] == [2, 4, 6, 8]
    assert len(compiled(capfd)) == 2


def test_a_truncated_entry_is_made_again(small, python):
    python("-c", CALL, small)
    for entry in entries(small):
        os.truncate(entry, entry.stat().st_size - 1000)
    assert python("-c", CALL, small).stdout == "8.0\n"


def test_a_kill_while_compiling_does_no_harm(small, python):
    with subprocess.Popen([sys.executable, "-c", CALL, small], stderr=subprocess.PIPE) as process:
        assert process.stderr.read(18) == b"opforge: compiling"
        process.kill()
    assert python("-c", CALL, small).stdout == "8.0\n"


def test_the_entries_that_were_used_longest_ago_are_pruned(small, monkeypatch):
    def get(key):
        return of._core.cached(key, lambda: made.append(key) or bytes(300_000))

    made = []
    monkeypatch.setenv("OPFORGE_CACHE_MIB", "1")
    for key in (b"a", b"b", b"c", b"a", b"d", b"a", b"b"):
        get(key)
        time.sleep(0.02)  # For the files' times.
    assert made == [b"a", b"b", b"c", b"d", b"b"]
    assert sum(entry.stat().st_size for entry in entries(small)) <= 2**20


def test_a_cache_that_others_can_write_to_is_refused(small):
    (small.parent / "cache/plugins").mkdir(parents=True)
    (small.parent / "cache/plugins").chmod(0o777)
    with pytest.raises(PermissionError, match="OPFORGE_CACHE_DIR"):
        of.load(small)


@pytest.mark.toolkit
@pytest.mark.skipif(not of._loading.compiler.has_cuda(), reason="built without CUDA")
@pytest.mark.skipif(of.cuda_device_count() > 0, reason="other tests run the kernels")
def test_nvrtc_compiles_maps_and_rows_without_a_gpu(root, small):
    path = shutil.copy(root / "tests/catalogues/rows.yaml", small)
    of.load(path, cuda=True, ahead=True, quiet=True)
    images = [entry.read_bytes() for entry in entries(small)]
    for header in (b"map.cuh", b"row.cuh"):
        assert any(header in image and b".nv.info" in image for image in images)
