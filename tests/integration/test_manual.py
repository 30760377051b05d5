"""The manual's examples run, and give what it shows."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "pycon") or blocks(p, "console")], ids=name_of
)
def test_the_commands_and_then_the_python_examples(page, tmp_path, monkeypatch, succeed):
    """In a folder of their own. A wheel that a command has built is installed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "console"):
        line, expected = block.split("\n", 1)
        assert line.startswith("$ opforge ")
        command = [sys.executable, "-m", *shlex.split(line[len("$ ") :])]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == ("FAILED" in expected), done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS), (
            done.stdout
        )
    for wheel in tmp_path.glob("dist/*.whl"):
        succeed(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", wheel)
        monkeypatch.setenv("PYTHONPATH", "site", prepend=os.pathsep)
        succeed(sys.executable, "-m", "doctest", page)
        return
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results.failed == 0
    assert results.attempted >= len(blocks(page, "pycon"))


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/guides/*.md")], ids=name_of)
def test_a_guide_shows_its_ops_as_the_example_files_have_them(page):
    files = [path.read_text() for path in ROOT.glob("examples/**/*.yaml")]
    assert [block for block in blocks(page, "yaml") if not any(block in own for own in files)] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`((?:codegen|runtime|python|templates|tests|bench)/[\w/.]*)`", page)
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_no_python_example_escapes_the_test():
    assert [page.name for page in PAGES if blocks(page, "python")] == []


def test_the_cxx_examples(build_dir, command, tmp_path):
    """The guide's are a project of their own, which test_own_catalogue.py builds."""
    examples = [b for page in PAGES if page.name != "cxx.md" for b in blocks(page, "cpp")]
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
