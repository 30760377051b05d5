"""Each part of the code depends only on earlier ones, as the architecture page says."""

import re

import pytest

RUNTIME = "core device compile kernels rules copies dispatch native bodies moves autograd graph"
PACKAGE = "_interchange _transforms _array_api _loading"


@pytest.mark.parametrize(
    ("folder", "order", "pattern"),
    [
        ("runtime/opforge", RUNTIME, r'#include "opforge/(\w+)/'),
        ("python/opforge", PACKAGE, r"from opforge\.(\w+)"),
    ],
)
def test_no_part_uses_a_later_one(root, folder, order, pattern):
    parts = order.split()
    found = {
        (part, used)
        for part in parts
        for path in (root / folder / part).rglob("*.*")
        if path.suffix != ".pyc"
        for used in re.findall(pattern, path.read_text())
        if used in parts[parts.index(part) + 1 :]
    }
    # A kernel's drivers have it compiled at its first use, and the compiler reads its table.
    assert found <= {("compile", "kernels")}


def test_the_cxx_module_imports_nothing_of_the_package(root):
    sources = "".join(path.read_text() for path in (root / "python/src").iterdir())
    assert set(re.findall(r"import_\((.*?)\)", sources)) == {'"atexit"', '"os"'}
