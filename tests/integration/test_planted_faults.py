"""The matrix fails on a wrong body, a wrong gradient and a wrong shape rule."""

import re

import pytest

CATALOGUE = """
version: 1
ops:
  right: &right
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float32]}
    shape: x.shape
    kernel: y = x + x
    grad: {x: "add(grad.y, grad.y)"}
    reference: 2 * x
  wrong_body: {<<: *right, kernel: y = x * 2.00001, grad: none}
  wrong_at_infinity: {<<: *right, kernel: y = 3 * x - x, grad: none}
  wrong_gradient: {<<: *right, grad: {x: grad.y}}
  wrong_shape: {<<: *right, shape: "[1] + x.shape", grad: none}
  wrong_reduced_shape:
    {<<: *right, shape: "[1]", over: all, kernel: y = sum(x), grad: none, reference: np.sum(x)}
"""


@pytest.fixture(scope="module")
def report(project):
    project.catalogue.write_text(CATALOGUE)
    project.must_build("my_ops_matrix")
    result = project.run("my_ops_matrix")
    assert result.returncode == 1
    return result.stdout


def test_only_the_faulty_ops_fail(report):
    assert set(re.findall(r"^(\w+) +float32 +\d+ FAILED", report, re.MULTILINE)) == {
        "wrong_body",
        "wrong_at_infinity",
        "wrong_gradient_backward",
        "wrong_shape",
        "wrong_reduced_shape",
    }
    for op in ("right", "right_backward", "wrong_gradient"):
        assert re.search(rf"^{op} +float32 +\d+ passed", report, re.MULTILINE)


@pytest.mark.parametrize(
    ("op", "layout", "fault"),
    [
        ("wrong_body", "strided", r"y: element \(.*\) is \S+; expected \S+ to \S+"),
        ("wrong_gradient_backward", "fresh", r"grad_x: element \(.*\) is \S+; expected"),
        ("wrong_shape", "inferred", r"y is float32\(1,\); expected float32\(\)"),
    ],
)
def test_a_failure_names_its_row_and_one_filter_reruns_it(project, report, op, layout, fault):
    pattern = (
        rf"FAILED {op}, float32, baseline, {layout}\n  case: .*\n  {fault}.*\n  rerun with (\S+)"
    )
    found = re.search(pattern, report)
    assert found
    assert "matrix: 0 passed, 1 failed, 0 skipped" in project.run("my_ops_matrix", found[1]).stdout
