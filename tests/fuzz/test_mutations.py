"""A changed catalogue gives a diagnostic or code that compiles, and never a traceback."""

import itertools
import traceback
from collections import Counter

import pytest
from mutations import draw_mutant

from codegen.check import check
from codegen.diagnostics import CatalogueError
from codegen.generate import generate
from codegen.output import write_sources

QUICK_BATCH = 150


def outcome_of(path):
    """Writes the sources beside the file, if it has no mistake."""
    outcome = "accepted"
    try:
        write_sources(path.with_suffix(""), generate(check(path)))
    except* CatalogueError as mistakes:
        assert all(str(mistake).startswith(f"{path}:") for mistake in mistakes.exceptions)
        outcome = "refused"
    return outcome


@pytest.fixture(scope="module")
def outcomes(seed, size, tmp_path_factory):
    """By file: accepted, refused, or a traceback."""
    folder, found = tmp_path_factory.mktemp("mutants"), {}
    for index in range(QUICK_BATCH * size):
        path = folder / f"mutant{index}.yaml"
        path.write_bytes(draw_mutant(seed, index))
        try:
            found[path] = outcome_of(path)
        except Exception:
            found[path] = traceback.format_exc(-3)
    return found


def test_no_mutant_gives_a_traceback(outcomes):
    counts = Counter(outcomes.values())
    print(counts["accepted"], "accepted,", counts["refused"], "refused")
    crashes = {text: path for path, text in outcomes.items() if text not in ("accepted", "refused")}
    assert not crashes, "\n".join(f"{path}\n{text}" for text, path in crashes.items())
    assert min(counts["accepted"], counts["refused"]) > len(outcomes) / 10


def compiler_errors(folders, part, headers, command):
    """They share a translation unit, as the runtime's headers take most of the time."""
    lines = []
    for folder in folders:
        lines += ["#undef opforge_catalogue", f"#define opforge_catalogue {folder.name}_entry"]
        paths = [*sorted(folder.glob(f"{part}/*.cc")), *folder.glob("include/*/ops.h")]
        lines += [f'#include "{path}"' for path in paths if part == "host" or path.suffix == ".cc"]
    flags = ["-std=c++20", "-fsyntax-only", "-DOPFORGE_WITH_CUDA=0", "-DOPFORGE_ISA=baseline"]
    flags += [f"-I{path}" for path in [*headers, *(folder / "include" for folder in folders)]]
    done = command("c++", *flags, "-xc++", "-", input="\n".join(lines), errors="replace")
    return done.stdout * (done.returncode != 0)


@pytest.mark.parametrize("part", ["host", "cpu"])
def test_accepted_mutants_compile(outcomes, part, root, build_dir, command):
    headers = [root / "runtime", build_dir / "python/opforge/include"]
    folders = [path.with_suffix("") for path, found in outcomes.items() if found == "accepted"]
    groups = (folders[start : start + 100] for start in range(0, len(folders), 100))
    errors = [compiler_errors(group, part, headers, command) for group in groups]
    lines = itertools.chain.from_iterable(map(str.splitlines, errors))
    assert not any(errors), "\n".join(line for line in lines if "error" in line)


def test_accepted_mutants_have_valid_python(outcomes):
    for path in (path for path, found in outcomes.items() if found == "accepted"):
        for name in ("torch_rules.py", "ops.pyi"):
            file = path.with_suffix("") / name
            assert compile(file.read_bytes(), file, "exec")
