import ctypes
import json
import subprocess
import sys

import pytest


@pytest.fixture
def gpu():
    import opforge as of  # This file is read before the build's package is on the path.

    if of.cuda_device_count() == 0:
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def python():
    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture(scope="session")
def language(root):
    import opforge as of

    return of.load(root / "tests/catalogues/language.yaml", quiet=True)


@pytest.fixture(scope="session")
def library(language):
    """The ops and dtypes of both catalogues, by name."""
    import opforge as of

    return vars(of.ops) | vars(language)


@pytest.fixture(scope="session")
def fused(fused_folder):
    import opforge as of

    return of.load(fused_folder / "fused.yaml")


@pytest.fixture(scope="session")
def row_ops(root):
    import opforge as of

    return of.load(root / "tests/catalogues/rows.yaml", quiet=True)


@pytest.fixture
def twins(gpu):
    from torch_twins import Twins

    with Twins() as own:
        yield own


class Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("launches", "graphs", "calls", "loaded", "stored", "watched")
    ]


@pytest.fixture
def counts_of(emulator):
    """
    Runs a function, and gives the launches that it made and the bytes that they moved. `watched`
    counts those that were loaded from one tensor.
    """
    import opforge as of

    emulator.emulator_counts.restype = Counts

    def count(function, watched=None):
        of.synchronize()
        if watched is not None:
            size = watched.size * of.finfo(watched).bits // 8
            emulator.emulator_watch(*map(ctypes.c_size_t, (of._core.lend_address(watched), size)))
        before = emulator.emulator_counts()
        function()
        of.synchronize()
        after = emulator.emulator_counts()
        return Counts(
            *(getattr(after, name) - getattr(before, name) for name, _ in Counts._fields_)
        )

    return count


@pytest.fixture(scope="session")
def load_entries(tmp_path_factory):
    """Loads a catalogue that has these ops, and any further sections."""
    import opforge as of

    def load(ops, **sections):
        path = tmp_path_factory.mktemp("entries") / "entries.yaml"
        path.write_text(json.dumps({"version": 1, "ops": ops, **sections}))
        return of.load(path, quiet=True)

    return load
