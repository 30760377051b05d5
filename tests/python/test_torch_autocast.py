"""Under torch.autocast, an entry's key `autocast` decides what its inputs are cast to."""

import re
from pathlib import Path

import opforge.torch
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from trials import CATALOGUE

CATALOGUE_TEXT = """
version: 1
ops:
  plain: &scaled
    {inputs: {x: T, scale: float32}, outputs: {y: T}, types: {T: floats}, shape: x.shape,
     kernel: y = x * scale, grad: auto}
  narrow: {<<: *scaled, autocast: narrow}
  wide: {<<: *scaled, autocast: float32}
  in_place: {<<: *scaled, autocast: narrow, updates: {y: x}, grad: none}
"""


@pytest.fixture(scope="module")
def ops():
    return opforge.torch.register()


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    path = tmp_path_factory.mktemp("autocast") / "casts.yaml"
    path.write_text(CATALOGUE_TEXT)
    return opforge.torch.register(path)


@pytest.mark.parametrize("narrow", [torch.bfloat16, torch.float16])
def test_the_key_chooses_the_dtype(mine, narrow):
    x, scale = torch.ones(2, requires_grad=True), torch.tensor(3.0)
    with torch.autocast("cpu", narrow):
        results = [mine.plain(x, scale), mine.narrow(x, scale), mine.wide(x.to(narrow), scale)]
        assert mine.narrow(x.double(), scale).dtype == torch.float64
    assert [y.dtype for y in results] == [torch.float32, narrow, torch.float32]
    assert torch.autograd.grad(results[1].sum(), x)[0].tolist() == [3, 3]
    assert mine.narrow(x, scale).dtype == torch.float32


def test_an_updated_input_is_not_cast(mine):
    x = torch.ones(2)
    with torch.autocast("cpu"):
        mine.in_place(x, torch.tensor(3.0))
    assert x.tolist() == [3, 3]


def test_a_product_runs_narrow_and_a_loss_in_float32_also_when_compiled(ops):
    def loss(x, w):
        with torch.autocast("cpu"):
            scores = ops.linear(x, w)
            return scores, ops.cross_entropy(scores, torch.tensor([0, 1]))

    x, w = torch.randn(2, 8), torch.randn(3, 8)
    for function in (loss, torch.compile(loss, backend="aot_eager", fullgraph=True)):
        scores, total = function(x, w)
        assert (scores.dtype, total.dtype) == (torch.bfloat16, torch.float32)
        torch.testing.assert_close(scores, torch.nn.functional.linear(x.bfloat16(), w.bfloat16()))


def test_on_cuda_only_its_own_tensors_are_cast(ops):
    with FakeTensorMode():
        torch.set_autocast_enabled("cuda", True)
        try:
            on_gpu, on_cpu = (
                ops.matmul(*[torch.ones(2, 2, device=d)] * 2) for d in ("cuda", "cpu")
            )
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert (on_gpu.dtype, on_cpu.dtype) == (torch.float16, torch.float32)


def test_built_in_entries_follow_pytorchs_lists_for_cuda():
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    lists = dict(re.findall(r"#define AT_FORALL_(\w+)\(_\)(.*?)\n\n", header, re.DOTALL))
    kinds = {"LOWER_PRECISION_FP": "narrow", "FP32": "float32", "FP32_SET_OPT_DTYPE": "float32"}
    theirs = {
        name: kind for key, kind in kinds.items() for name in re.findall(r"_\((\w+)", lists[key])
    }
    theirs["cross_entropy"] = theirs["nll_loss"]
    theirs["interpolate"] = theirs["upsample_bilinear2d"]
    theirs |= {"cumulative_sum": theirs["cumsum"], "cumulative_prod": theirs["cumprod"]}
    own = CATALOGUE.built_in.ops
    assert {name: op.autocast for name, op in own.items()} == {
        name: theirs.get(name) for name in own
    }
