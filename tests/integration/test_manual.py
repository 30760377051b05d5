"""The manual's examples run, and give what it shows."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_the_python_examples(page):
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results.failed == 0 < results.attempted


def test_the_tutorial_shows_its_op_with_subscripts_as_the_file_has_it():
    example = (ROOT / "examples/smoothing.yaml").read_text()
    assert example in blocks(ROOT / "docs/tutorial.md", "yaml")


def test_no_python_example_escapes_the_test():
    assert [page.name for page in PAGES if blocks(page, "python")] == []


def test_the_cxx_examples(build_dir, command, tmp_path):
    """The tutorial's are a project of their own, which test_own_catalogue.py builds."""
    examples = [b for page in PAGES if page.name != "tutorial.md" for b in blocks(page, "cpp")]
    assert len(examples) >= 4
    bodies = (re.sub(r"(?m)^#include.*", "", example) for example in examples)
    source, program = tmp_path / "examples.cc", tmp_path / "examples"
    source.write_text(
        "#include <cassert>\n#include <opforge/opforge.h>\nnamespace of = opforge;\n"
        f"int main() {{ {' '.join('{' + body + '}' for body in bodies)} }}\n"
    )
    headers = [ROOT / "runtime", ROOT / "generated/opforge/include"]
    flags = [*(f"-I{path}" for path in headers), f"-L{build_dir}", f"-Wl,-rpath,{build_dir}"]
    built = command("c++", "-std=c++20", source, *flags, "-lopforge", "-o", program)
    assert built.returncode == 0, built.stdout
    ran = command(program)
    assert ran.returncode == 0, ran.stdout
