"""Subscripts that only name whole axes are one more spelling of a map, or of `over`."""

import json

import numpy as np
import opforge as of
import pytest

from codegen.check import check
from codegen.limits import MAX_OPERANDS
from codegen.lower.kernel_body import KernelBody

SIGNATURE = {"outputs": {"y": "T"}, "types": {"T": ["float32"]}, "grad": "auto"}
ROWS = {"x": ["B", "N"]}
WEIGHTED = ROWS | {"w": ["N"]}


def entry(dims, shape, kernel, **others):
    inputs = dict.fromkeys(dims, "T")
    return SIGNATURE | {"inputs": inputs, "dims": dims, "shape": shape, "kernel": kernel} | others


# By name: an entry with subscripts, and the other spelling's `kernel` and `over`.
ALIGNED = {
    "map": (
        entry(WEIGHTED | {"g": ["B"]}, "x.shape", "y[b, i] = max(x[b, i] * w[i], g[b], 0)"),
        {"kernel": "y = maximum(maximum(x * w, expand_dims(g, -1)), 0)"},
    ),
    "norm": (
        entry(
            {"x": ["...", "N"], "w": ["N"]},
            "x.shape",
            "s[...] = mean(x[..., j] ** 2 for j in range(N))\n"
            "y[..., i] = x[..., i] * rsqrt(s[...] + 1 / N) * w[i]",
        ),
        {"kernel": "s = mean(x ** 2)\ny = x * rsqrt(s + 1 / N) * w", "over": -1},
    ),
    "columns": (
        entry(WEIGHTED, "[N]", "y[i] = w[i] + max(exp(x[b, i]) for b in range(B))"),
        {"kernel": "y = expand_dims(w, -2) + max(exp(x))", "over": -2},
    ),
    "everything": (
        entry(ROWS, "[]", "y = sum(abs(x[b, i]) for b in range(B) for i in range(N))"),
        {"kernel": "y = sum(abs(x))", "over": "all"},
    ),
}
# Each would give other values if it merely lost its subscripts. With the same in NumPy.
NEARLY_ALIGNED = {
    "transposed": (entry(ROWS, "[N, B]", "y[i, b] = x[b, i]"), np.transpose),
    "square": (entry({"x": ["N", "N"]}, "x.shape", "y[i, j] = x[j, i]"), np.transpose),
    "part_of_an_axis": (
        entry(ROWS, "[B]", "y[b] = sum(x[b, j] for j in range(N - 1))"),
        lambda x: x[:, :-1].sum(1),
    ),
    "smaller_output": (entry(ROWS, "[B, 2]", "y[b, i] = x[b, i]"), lambda x: x[:, :2]),
    "pairs": (
        entry(ROWS, "x.shape", "y[b, i] = sum(abs(x[b, i] - x[b, j]) for j in range(N))"),
        lambda x: abs(x[:, None] - x[..., None]).sum(2),
    ),
    "two_ways": (
        entry(
            ROWS,
            "x.shape",
            "y[b, i] = sum(x[b, j] for j in range(N)) * sum(x[a, i] for a in range(B))",
        ),
        lambda x: np.outer(x.sum(1), x.sum(0)),
    ),
    "repeated_total": (
        entry(ROWS, "x.shape", "y[b, i] = max(x[b, j] for j in range(N))"),
        lambda x: x.max(1, keepdims=True) + 0 * x,
    ),
    "wider_batch": (
        entry(
            {"x": ["...", "N"]}, "[2] + x.shape[:-1]", "y[...] = sum(x[..., j] for j in range(N))"
        ),
        lambda x: np.stack([x.sum(1)] * 2),
    ),
}


def bodies(own, folder):
    path = folder / "one.yaml"
    path.write_text(json.dumps({"version": 1, "ops": {"one": own}}))
    (lowered,) = check(path).ops
    return lowered.kernels


@pytest.mark.parametrize("name", ALIGNED)
def test_both_spellings_give_the_same_code(name, tmp_path):
    written, other = ALIGNED[name]
    ours, theirs = (
        {role: (body.statements, [t.functors for t in body.tables]) for role, body in own.items()}
        for own in (bodies(written, tmp_path), bodies(written | other, tmp_path))
    )
    assert ours == theirs


@pytest.mark.parametrize("name", NEARLY_ALIGNED)
def test_other_subscripts_keep_their_meaning(name, load_entries):
    own, reference = NEARLY_ALIGNED[name]
    x = np.float32([[1, 4, 2], [8, 3, 5], [7, 0, 6]])
    np.testing.assert_array_equal(load_entries({"one": own}).one(x), reference(x))


def test_a_kernel_with_too_many_tensors_for_a_map_has_loops(tmp_path):
    names = [f"x{k}" for k in range(MAX_OPERANDS)]
    kernel = f"y[i] = {' + '.join(f'{name}[i]' for name in names)}"
    own = entry({name: ["N"] for name in names}, "[N]", kernel, grad="none")
    assert not isinstance(bodies(own, tmp_path)["forward"], KernelBody)


def test_it_is_called_as_any_kernel_with_subscripts(load_entries):
    kernel = "y[b, i] = 2 * x[b, i]"
    own = SIGNATURE | {"inputs": {"x": "T"}, "shape": "x.shape", "kernel": kernel}
    ops = load_entries({"twice": own, "double": own | {"updates": {"y": "x"}, "grad": "none"}})
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    y, pull = of.vjp(ops.twice, of.asarray(x.T))
    assert y.tolist() == (2 * x.T).tolist()
    assert y.strides == pull(of.asarray(x.T))[0].strides == (2, 1)
    with pytest.raises(ValueError, match=r"twice: . has the shape \(3,\), but .* 2 subscripts"):
        ops.twice(x[0])
    ops.double(x)
    assert x.tolist() == [[0, 2, 4], [6, 8, 10]]
