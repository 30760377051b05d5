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
def language(root, build_dir, tmp_path_factory):
    """language.yaml as a plugin, from the library that the build has compiled already."""
    import opforge as of

    folder = tmp_path_factory.mktemp("language")
    (folder / "plugin.so").symlink_to(build_dir / "tests/liblanguage.so")
    rules = root / "generated/language/shape_rules.py"
    (folder / "shape_rules.py").symlink_to(rules)
    return of.Plugin(root / "tests/catalogues/language.yaml", folder)


@pytest.fixture(scope="session")
def library(language):
    """The ops and dtypes of both catalogues, by name."""
    import opforge as of

    return vars(of.ops) | vars(language)


@pytest.fixture(scope="session")
def fused(fused_folder):
    import opforge as of

    return of.load(fused_folder / "fused.yaml")
