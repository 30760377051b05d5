"""
Kernels with subscripts, at sizes around those where the CPU's loops change their way. All values
are small integers, so every order of a sum gives the same result.
"""

import numpy as np
import opforge as of
import pytest

SIGNATURE = {
    "inputs": {"x": "T", "k": "int64"},
    "outputs": {"y": "T"},
    "types": {"T": ["float32", "bfloat16"]},
    "dims": {"x": ["B", "R", "D"], "k": ["R"]},
    "require": ["D % 2 == 0"],
    "shape": "x.shape",
    "grad": "none",
}


def shifted(x, by):
    return np.concatenate([x[..., by:], np.zeros_like(x[..., :by])], -1)


def with_pairs(x, _):
    columns = np.arange(x.shape[2])
    return x + np.where(columns % 2 == 0, x, -x[..., columns // 2]).sum(-1, keepdims=True)


# By name: a kernel, and the same in NumPy.
KERNELS = {
    "rows_cut_alike": (
        "y[b, r, d] = x[b, r, d + 3] - x[b, k[r], d] if d < D // 2 else x[b, 0, d]",
        lambda x, k: np.where(
            np.arange(x.shape[2]) < x.shape[2] // 2, shifted(x, 3) - x[:, k], x[:, :1]
        ),
    ),
    "rows_cut_apart": (
        "y[b, r, d] = x[b, r, d] if d < k[r] else 7",
        lambda x, k: np.where(np.arange(x.shape[2]) < k[:, None], x, 7),
    ),
    "some_rows": (
        "if k[r] % 3 == 0 and d > 1:\n  y[b, r, d] = x[b, r, d]",
        lambda x, k: x * ((k[:, None] % 3 == 0) & (np.arange(x.shape[2]) > 1)),
    ),
    "pairs_at_the_edge": (
        "y[b, r, d] = x[b, r, d + 2] if d % 2 == 0 else x[b, r, d - 1] + x[b, r, d]",
        lambda x, _: np.stack([shifted(x, 2)[..., ::2], x[..., ::2] + x[..., 1::2]], -1),
    ),
    "sum_of_pairs": (
        "t[b, r] = sum(x[b, r, j] if j % 2 == 0 else -x[b, r, j // 2] for j in range(D))\n"
        "y[b, r, d] = x[b, r, d] + t[b, r]",
        with_pairs,
    ),
    "sum_of_short_runs": (
        "y[b, r, d] = x[b, r, d] + sum(x[b, r, j] * x[b, r, j // 23] for j in range(D))",
        lambda x, _: x + (x * x[..., np.arange(x.shape[2]) // 23]).sum(-1, keepdims=True),
    ),
    "sum_of_chosen_rows": (
        "y[b, r, d] = sum(x[b, k[j], d] for j in range(k[r], R))",
        lambda x, k: np.flip(np.flip(x[:, k], 1).cumsum(1), 1)[:, k],
    ),
    "scattered_rows": (
        "y[b, k[r], d] += x[b, r, d]",
        lambda x, k: (k == np.arange(len(k))[:, None]) @ x,
    ),
    "scattered_planes": (
        "y[k[b % R] % B, r, d] += x[b, r, d] * x[0, r, d]",
        lambda x, k: np.tensordot(
            np.resize(k, len(x)) % len(x) == np.arange(len(x))[:, None], x * x[0], 1
        ),
    ),
}
SHAPES = [(3, 5, 2), (2, 37, 64), (7, 211, 66), (2, 3, 254), (1, 9, 514), (3, 2, 1300)]


@pytest.fixture(scope="module")
def ops(load_entries):
    entries = {name: SIGNATURE | {"kernel": own[0]} for name, own in KERNELS.items()}
    yield load_entries(entries)
    of.set_num_threads(0)


@pytest.mark.parametrize("name", KERNELS)
def test_values_for_any_size_layout_and_threads(name, ops):
    random = np.random.default_rng(0)
    for shape in SHAPES:
        x = random.integers(-3, 4, shape).astype(np.float32)
        k = random.integers(0, shape[1], shape[1])
        expected = of.asarray(KERNELS[name][1](x, k).reshape(shape), dtype=of.float32)
        forms = (of.asarray(x), of.asarray(np.asfortranarray(x)), of.astype(x, of.bfloat16))
        for threads, given in ((n, form) for n in (1, 3) for form in forms):
            of.set_num_threads(threads)
            got, wanted = getattr(ops, name)(given, k), of.astype(expected, given.dtype)
            np.testing.assert_array_equal(*(of.astype(y, of.float32) for y in (got, wanted)))


@pytest.mark.parametrize("search", ["argmax", "argmin"])
def test_a_search_finds_the_first_extreme_of_the_terms_that_count(search, load_entries):
    entry = {
        "inputs": {"x": "float32", "counts": "bool"},
        "outputs": {"y": "int64"},
        "dims": {"x": ["R", "N"], "counts": ["R", "N"]},
        "shape": "[R]",
        "kernel": f"y[r] = {search}(x[r, j] for j in range(N) if counts[r, j])",
        "grad": "none",
    }
    op, random = load_entries({"search": entry}).search, np.random.default_rng(0)
    for length in (9, 64, 255, 513, 3000):
        x = random.integers(-400, 400, (24, length)).astype(np.float32)
        x[:4], x[4:8] = np.inf, -np.inf  # All terms are as poor as a place without one.
        x[8:12][random.random((4, length)) < 0.01] = np.nan
        counts = random.random(x.shape) < np.resize([1, 0.5, 0.01, 0], (24, 1))
        counts[:, -1] = True
        places = [np.flatnonzero(row) for row in counts]
        wanted = [own[getattr(np, search)(row[own])] for row, own in zip(x, places, strict=True)]
        assert op(x, counts).tolist() == wanted
