"""A catalogue of format 1 keeps its meaning, whatever names the built-in one has gained."""

import pytest

from codegen.check import check
from codegen.explain import explain

CATALOGUE = """
version: 1
ops:
  NAME: {<<: &map {inputs: {x: T}, outputs: {y: T}, types: {T: floats}, shape: x.shape, grad: auto},
         kernel: y = x * 77}
  caller: {<<: *map, kernel: "y = NAME(x) + gelu(x) + logaddexp(x, x)"}
  product: {<<: *map, over: -1, kernel: y = cumprod(x)}
"""


@pytest.mark.parametrize("name", ["gap_between", "gated", "linear_scan", "summed_matmul"])
def test_a_users_op_hides_a_newer_built_in_name(tmp_path, name):
    path = tmp_path / "mine.yaml"
    path.write_text(CATALOGUE.replace("NAME", name))
    catalogue = check(path).catalogue
    assert "grad_y * 77" in explain(catalogue.ops["caller"], catalogue)
