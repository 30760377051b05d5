"""What the generator writes, and what it leaves alone."""

import re

import pytest

from codegen import limits


@pytest.fixture
def built_in(root):
    return (root / "ops.yaml").read_text()


@pytest.fixture
def tutorial(root):
    return (root / "examples/tutorial/my_ops.yaml").read_text()


def written(generator):
    paths = (path for path in generator.output.rglob("*") if path.is_file())
    return {str(path.relative_to(generator.output)): path.stat().st_ino for path in paths}


def test_editing_a_body_rewrites_only_that_ops_files(generator, built_in):
    generator.files(built_in, "--built-in")
    before = written(generator)
    edited = built_in.replace("y = x1 + x2", "y = x2 + x1 + 1").replace("ops:\n", "\n\nops:\n")
    generator.files(edited, "--built-in")
    changed = {name for name, inode in written(generator).items() if before[name] != inode}
    users = ("add", "cross_entropy", "group_norm")  # The compositions have its kernel in theirs.
    assert {name for name in changed if "functors" in name} == {f"functors/{op}.h" for op in users}
    texts = ((generator.output / name).read_text() for name in changed - {"ops.md"})
    assert all(any(f"op_{op}" in text for op in users) for text in texts), changed


def test_selected_dtypes_get_kernels_and_no_table_is_empty(generator, built_in):
    files = generator.files(built_in, "--built-in", "--ops", "multiply", "--dtypes", "int32")
    kernels = re.findall(r"struct (\w+)", files["functors/multiply.h"])
    forward = {name for name in kernels if name.startswith("forward")}
    assert forward == {"forward0_bool", "forward0_int32", "forward0_int64"}
    assert not any("[] = {\n};" in text for text in files.values())


def test_a_removed_op_leaves_no_file_and_other_files_stay(generator, tutorial):
    assert "functors/sloped_relu.h" in generator.files(tutorial)
    (generator.output / "notes.txt").write_text("mine")
    files = generator.files(tutorial.replace("sloped_relu", "leaky"))
    assert "functors/sloped_relu.h" not in files
    assert files["notes.txt"] == "mine"


def test_a_mistake_leaves_the_last_output_as_it_was(generator, tutorial):
    generator.files(tutorial)
    before = written(generator)
    generator.errors(tutorial.replace("e3m4", "e3").replace("slope * x", "slop * x"))
    assert written(generator) == before


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# Größe\n---\n{text.rstrip()}".encode(),
        lambda text: text.replace("{x: T}", "{<<: &one {x: T}}").encode(),
        lambda text: text.replace("kernel: ", "kernel: |\n      ").replace("\n", "\r\n").encode(),
    ],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(generator, tutorial, save):
    assert generator.files(save(tutorial)) == generator.files(tutorial)


def test_a_dtype_that_is_built_in_too_keeps_its_name_in_the_catalogues_namespace(generator):
    text = "version: 1\ndtypes: {float8_e5m2: {kind: float, bits: 8, exponent: 5, mantissa: 2}}"
    assert "using ::opforge::float8_e5m2;" in generator.files(text)["include/my_ops/dtypes.h"]


def test_redefining_an_op_does_not_change_the_built_in_ops_that_use_it(generator):
    entry = "{inputs: {x: T}, outputs: {y: T}, types: {T: floats}, shape: x.shape, kernel: %s}"
    text = f"version: 1\nops:\n  elu: {entry % 'y = cos(x)'}\n  mine: {entry % 'y = selu(x)'}"
    functors = generator.files(text)["functors/mine.h"]
    assert "math::expm1" in functors
    assert "math::cos" not in functors


def test_the_reference_page_escapes_the_catalogues_text(generator, tutorial):
    page = generator.files(re.sub("doc: .*", "doc: a <b> *c* | {{ 1 + 1 }}", tutorial))["ops.md"]
    assert r"a &lt;b&gt; \*c\* \| {{ 1 + 1 }}" in page


def test_the_generator_and_the_runtime_have_the_same_limits(root):
    header = (root / "runtime/opforge/core/limits.h").read_text()
    shared = [value for name, value in vars(limits).items() if name.isupper()][:6]
    assert re.findall(r"kMax\w+ = (\d+)", header) == [str(limit) for limit in shared]
