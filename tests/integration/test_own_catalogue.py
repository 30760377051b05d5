"""A user's catalogue adds an op and a dtype, and builds with the function that builds ops.yaml."""

import re

import pytest


@pytest.fixture(scope="module", autouse=True)
def built(project):
    project.must_build()


def test_the_new_op_and_the_new_dtype_get_passing_rows(project):
    result = project.run("my_ops_matrix")
    assert result.returncode == 0, result.stdout
    for op in ("sloped_relu", "sloped_relu_backward"):
        for dtype in ("float8_e3m4", "float16", "float32"):
            assert re.search(rf"^{op} +{dtype} +\d+ passed ", result.stdout, re.MULTILINE)


def test_the_guide_shows_the_real_files_and_output(project, root):
    page = (root / "docs/guides/cxx.md").read_text()
    output = project.run("tutorial").stdout
    assert output == "float8_e3m4(3,) -1 1.125 3\nfloat8_e3m4(3,) 0.25 1 1\nfloat8_e3m4() 3.125\n"
    assert output in page
    for name in ("CMakeLists.txt", "main.cc"):
        assert (project.source / name).read_text() in page, name


def test_a_build_with_no_change_compiles_nothing(project):
    assert "no work to do" in project.must_build()
    project.catalogue.write_text("# A comment moves every line.\n" + project.catalogue.read_text())
    assert not re.search("Building|Linking", project.must_build("my_ops"))
    project.catalogue.write_text(project.catalogue.read_text().split("\n", 1)[1])


def test_a_mistake_stops_the_build_and_mending_it_goes_on(project):
    good = project.catalogue.read_text()
    project.catalogue.write_text(good.replace("slope * x)", "slop * x)"))
    result = project.build("my_ops")
    project.catalogue.write_text(good)
    assert result.returncode != 0
    assert "my_ops.yaml:15:33: error: op 'sloped_relu': unknown name 'slop'" in result.stdout
    assert "Traceback" not in result.stdout
    project.must_build("my_ops")


def test_keywords_and_odd_text_compile_and_stay_text(project):
    good = project.catalogue.read_text()
    project.catalogue.write_text(r"""
version: 1
ops:
  union:
    doc: "*/ \" ??/ {{ 6 * 7 }} naïve \u202e #error \\"
    inputs: {new: T, EOF: T}
    attrs:
      template: {type: ['a "b" \', "é\n"], default: 'a "b" \'}
      int: {type: ints}
      call: {type: "int?", default: null}
    outputs: {result: T}
    types: {T: [float32]}
    require:
      - template != "é\n" or len(int) > 0  # A "comment".
      - call is None or call in int
    shape: broadcast(new, EOF)
    kernel: result = new - EOF * len(int) if call is None else new * call
    samples: [{new: [n], EOF: [n], int: [3, 4]}, {new: [n], EOF: [], int: 5, call: 5}]
""")
    result = project.build("my_ops_matrix")
    project.catalogue.write_text(good)
    assert result.returncode == 0, result.stdout
    assert project.run("my_ops_matrix").returncode == 0
    assert (
        "{{ 6 * 7 }} naïve"
        in (project.binary / "generated/my_ops/include/my_ops/ops.h").read_text()
    )
