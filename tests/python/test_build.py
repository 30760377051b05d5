"""`opforge build`: a catalogue as a wheel, which is used here without any compiler."""

import json
import os
import sys
import zipfile

import numpy as np
import opforge as of
import pytest

CATALOGUE = """
version: 1
namespace: shipped
ops:
  scaled_norm:
    doc: A row over its length, times a weight.
    inputs: {x: T, weight: T}
    attrs: {eps: {type: float, default: 0}}
    outputs: {y: T}
    types: {T: floats}
    shape: x.shape
    over: -1
    kernel: y = x * rsqrt(sum(x * x) + eps) * weight
    grad: auto
  steps:
    inputs: {x: T}
    outputs: {y: T}
    types: {T: floats}
    shape: x.shape
    kernel: y[t] = square(x[t] - x[t - 1])
    grad: auto
  left_out: {inputs: {x: T}, outputs: {y: T}, types: {T: floats}, shape: x.shape, kernel: y = -x}
"""

PROGRAM = """
import json, opforge as of, shipped
def numbers(device, dtype):
    x, weight = (of.asarray(own, dtype=dtype, device=device) for own in ([[3, 4], [0, 2]], [1, 1]))
    slopes = of.grad(lambda *own: of.sum(shipped.scaled_norm(*own)), (0, 1))(x, weight)
    curve = of.grad(lambda x: of.grad(lambda x: of.sum(shipped.steps(x)))(x)[0])(x[0])
    return [y.tolist() for y in (shipped.scaled_norm(x, weight), *slopes, curve)]
"""
EXPECTED = [[[0.6, 0.8], [0, 1]], [[0.032, -0.024], [0.5, 0]], [0.6, 1.8], [4, -2]]


@pytest.fixture(scope="module")
def build(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "ops.yaml").write_text(CATALOGUE)

    def run(*options, output=folder / "dist", **environment):
        words = ["-m", "opforge", "build", folder / "ops.yaml", "-o", output, *options]
        return python(*words, env=os.environ | environment)

    return run


@pytest.fixture(scope="module")
def wheel(build):
    gpus = ["--cuda", "75"] if of.cuda_device_count() else []
    done = build("--ops", "scaled_norm,steps", "--dtypes", "float32", "--version", "1.2", *gpus)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def site(wheel, succeed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    succeed(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, wheel)
    return folder


@pytest.fixture
def use(site, python, tmp_path):
    """With no compiler on the path, which the emulator's NVRTC needs too."""

    def run(program, **environment):
        path = os.pathsep.join([os.environ["PYTHONPATH"], str(site)])
        bare = {"PATH": "", "PYTHONPATH": path, "OPFORGE_CACHE_DIR": str(tmp_path / "cache")}
        done = python("-c", program, env=os.environ | bare | environment)
        assert not (tmp_path / "cache").exists()
        return done

    return run


def assert_expected(done):
    assert done.returncode == 0, done.stderr
    for got, expected in zip(json.loads(done.stdout), EXPECTED, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_values_and_two_derivatives(use, isa):
    assert_expected(use(PROGRAM + "print(numbers('cpu', of.float32))", OPFORGE_ISA=isa))


@pytest.mark.usefixtures("gpu")
def test_on_a_gpu_that_is_newer_than_the_named_one(use):
    assert of._core.compute_capability(0) > 75
    assert_expected(use(PROGRAM + "print(numbers('cuda', of.float32))"))
    lacking = use(PROGRAM + "numbers('cuda', of.float16)")
    assert "TypeError: scaled_norm: its wheel has no CUDA kernel" in lacking.stderr


def test_it_is_what_load_gives_and_pytorch_takes_it(use):
    done = use("""
import opforge.torch, shipped, torch
print(isinstance(shipped, opforge.Plugin), shipped.__version__, *shipped.__all__)
norm = opforge.torch.register(shipped).scaled_norm
curve = torch.func.hessian(lambda x: norm(x, torch.ones(2))[0])(torch.tensor([0.0, 1.0]))
torch.testing.assert_close(curve, torch.tensor([[0.0, -1.0], [-1.0, 0.0]]))
""")
    assert (done.returncode, done.stdout) == (0, "True 1.2 scaled_norm steps\n"), done.stderr


def test_a_dtype_that_it_lacks_is_a_type_error(use):
    assert "TypeError: scaled_norm: " in use(PROGRAM + "numbers('cpu', of.float64)").stderr


@pytest.mark.parametrize("change", ["__version__ = '9'", "_source_hash = str"])
def test_another_opforge_is_refused_at_import(use, change):
    done = use(f"import opforge; opforge.{change}; import shipped")
    assert f"ImportError: shipped 1.2 needs opforge {of.__version__}" in done.stderr


def test_its_contents(wheel, site, succeed):
    assert os.path.basename(wheel).startswith("shipped-1.2-py3-none-linux_")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read("shipped-1.2.dist-info/METADATA").decode()
    assert f"Requires-Dist: opforge=={of.__version__}\n" in metadata
    assert "A row over its length" in (site / "shipped/__init__.pyi").read_text()
    libraries = list(site.glob("shipped/code/*.so"))
    targets = {"host", *of._loading.compiler.instruction_sets()}
    assert {path.suffixes[0][1:] for path in libraries} == targets
    needed = [
        line for line in succeed("readelf", "-d", *libraries).splitlines() if "NEEDED" in line
    ]
    assert any("libopforge" in line for line in needed)
    assert not any("python" in line or "torch" in line for line in needed)


@pytest.mark.parametrize(
    ("options", "environment", "status", "message"),
    [
        (["--ops", "left_out"], {"CXX": "c++ -Dopforge_entry=+"}, 3, "failed"),
        (["--ops", "add"], {}, 2, "unknown op 'add'"),
        (["--version", "one"], {}, 2, "one is no version"),
        (["--cuda", "hopper"], {}, 2, "hopper is no list of architectures"),
    ],
)
def test_a_failed_build_leaves_nothing(build, tmp_path, options, environment, status, message):
    done = build(*options, output=tmp_path, **environment)
    assert (done.returncode, list(tmp_path.iterdir())) == (status, [])
    assert message in done.stderr
