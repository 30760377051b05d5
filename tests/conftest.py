import ctypes
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from codegen.__main__ import main


def pytest_addoption(parser):
    parser.addoption("--build-dir", default="build/dev", help="a finished build of opforge")
    parser.addoption("--quick", action="store_true", help="fewer dtypes for each op's CUDA graphs")


def pytest_configure(config):
    """The package under test is that of the build, here and in the programs that tests start."""
    package = str(config.rootpath / config.getoption("--build-dir") / "python")
    sys.path.insert(0, package)
    os.environ["PYTHONPATH"] = package


def pytest_terminal_summary(terminalreporter):
    """This process may have left all tests to others, and so not have imported the package."""
    of = importlib.util.find_spec("opforge") and importlib.import_module("opforge")
    if of and of.cuda_device_count():
        terminalreporter.write_line(f"cuda ran on: {of._core.gpu_name(0)}")


@pytest.fixture(scope="session")
def root(pytestconfig):
    return pytestconfig.rootpath


@pytest.fixture(scope="session")
def build_dir(pytestconfig, root):
    directory = root / pytestconfig.getoption("--build-dir")
    assert (directory / "libopforge.so").exists(), f"build opforge in {directory} first"
    return directory


@pytest.fixture(scope="session")
def emulator(build_dir):
    """Its library, for the functions of tests/emulator/include/emulator.h."""
    library = build_dir / "tests/emulator/libemulator.so"
    if not library.exists():
        pytest.skip("it needs the preset `emulated`")
    return ctypes.CDLL(str(library))


@pytest.fixture(scope="session", autouse=True)
def caches(tmp_path_factory):
    """Nothing is left in the user's caches. ./dev names one that the C++ tests fill too."""
    folder = tmp_path_factory.mktemp("caches")
    os.environ.setdefault("OPFORGE_CACHE_DIR", str(folder / "opforge"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")


@pytest.fixture(scope="session")
def command():
    def run(*words, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(list(map(str, words)), text=True, check=False, **streams, **options)

    return run


@pytest.fixture(scope="session")
def succeed(command):
    """Runs a command that must succeed, and gives its output."""

    def run(*words, **options):
        result = command(*words, **options)
        assert result.returncode == 0, result.stdout
        return result.stdout

    return run


@pytest.fixture(scope="session")
def fused_folder(root):
    return root / "examples/fused"


@pytest.fixture(scope="session")
def fused_output():
    """What each program of examples/fused prints, from NumPy and finite differences."""

    def layer(bias):
        z = np.array([[1, 2], [-1, 3]]) + bias
        y = z / (1 + np.exp(-z))
        return y / np.linalg.norm(y, axis=-1, keepdims=True)

    bias = np.array([0.5, -0.5])
    small = (layer(bias) * 16).astype(ml_dtypes.float8_e4m3fnuz).astype(float).flatten()
    slope = [(layer(bias + h) - layer(bias - h)).sum() / 2e-6 for h in np.eye(2) * 1e-6]
    lines = {"float8_e4m3fnuz": small, "float32": slope}
    return "".join(f"{name} {' '.join(f'{v:.3f}' for v in row)}\n" for name, row in lines.items())


class Generator:
    """Runs the generator as the build does, on a catalogue named my_ops.yaml."""

    def __init__(self, directory, capsys):
        self.catalogue = directory / "my_ops.yaml"
        self.output = directory / "out"
        self.capsys = capsys

    def run(self, content, *flags, product="sources"):
        self.catalogue.write_bytes(content if isinstance(content, bytes) else content.encode())
        return main([product, str(self.catalogue), "-o", str(self.output), *flags])

    def files(self, content, *flags):
        assert self.run(content, *flags) == 0, self.capsys.readouterr().err
        paths = (path for path in self.output.rglob("*") if path.is_file())
        return {str(path.relative_to(self.output)): path.read_text() for path in paths}

    def errors(self, content, product="sources"):
        assert self.run(content, product=product) == 1
        return self.capsys.readouterr().err.replace(f"{self.catalogue.parent}/", "")


@pytest.fixture
def generator(tmp_path: Path, capsys):
    return Generator(tmp_path, capsys)
