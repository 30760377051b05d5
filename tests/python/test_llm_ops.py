"""examples/llm/ops.yaml: its values against PyTorch's, and what its ops launch, move and hold."""

import opforge as of
import pytest
import torch

from bench.llm.cases import cases

CASES = {case.name: case for case in cases(torch.float32)}


@pytest.fixture(scope="module")
def llm(root):
    return of.load(root / "examples/llm/ops.yaml", quiet=True)


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("name", CASES)
def test_values_at_a_models_sizes(name, llm):
    case = CASES[name]
    got = getattr(llm, case.op)(*(of.from_dlpack(x.clone()) for x in case.inputs), **case.attrs)
    expected = case.spellings[0](*(x.clone() for x in case.inputs))
    for own, peer in zip(listed(got), listed(expected), strict=True):
        wanted = peer.float()
        error = (torch.from_dlpack(of.astype(own, of.float32)) - wanted).abs().max()
        assert error <= 1e-5 * wanted.abs().max()


def floats(*shapes):
    return [of.ones(shape, dtype=of.float32, device="cuda") for shape in shapes]


def indices(values):
    return of.asarray(values, device="cuda")


def cache_write(blocks):
    return [*floats(*[(blocks, 4, 2, 8)] * 2, *[(3, 2, 8)] * 2), indices([5, -1, 2])]


def rotation():
    return [*floats((3, 2, 8)), indices([4, 0, 4]), *floats((5, 4), (5, 4))]


SMALL_CALLS = {
    "add_rms_norm": lambda: floats((3, 64), (3, 64), (64,)),
    "add_rms_norm_in_place": lambda: floats((3, 64), (3, 64), (64,)),
    "silu_and_mul": lambda: floats((3, 64)),
    "rope_halves": rotation,
    "rope_pairs": rotation,
    "smoothed_cross_entropy": lambda: [*floats((3, 64)), indices([1, -100, 7])],
    "kl_divergence": lambda: floats((3, 64), (3, 64)),
    "js_divergence": lambda: floats((3, 64), (3, 64)),
    "quantize_tokens": lambda: floats((3, 256)),
    "quantize_groups": lambda: floats((3, 256)),
    "unpack_int4": lambda: [of.ones((3, 8), dtype=of.uint8, device="cuda"), *floats((3, 2))],
    "write_cache": lambda: cache_write(2),
    "causal_conv": lambda: floats((2, 3, 40), (3, 4), (3,)),
    "selective_scan": lambda: floats((2, 9, 5), (2, 9, 5), (5, 4), (2, 9, 4), (2, 9, 4)),
    "embedding_bag": lambda: [*floats((5, 8)), indices([1, 4, 0]), indices([0, 2, 3])],
    "combine_experts": lambda: [*floats((4, 8)), indices([[0, 3], [2, 1]]), *floats((2, 2))],
}


def test_every_op_but_attention_and_the_product_has_a_small_call():
    assert {case.op for case in CASES.values()} - set(SMALL_CALLS) == {
        "paged_attention",
        "int4_linear",
    }


@pytest.mark.parametrize("name", SMALL_CALLS)
def test_an_op_is_one_launch(name, llm, counts_of):
    inputs = SMALL_CALLS[name]()
    assert counts_of(lambda: getattr(llm, name)(*inputs)).launches == 1


def test_a_cache_write_moves_only_its_tokens(llm, counts_of):
    small, large = (cache_write(blocks) for blocks in (20, 200))
    first, second = (counts_of(lambda own=own: llm.write_cache(*own)) for own in (small, large))
    assert (first.loaded, first.stored) == (second.loaded, second.stored)
    assert first.stored == 2 * 2 * (2 * 8 * 4)  # Keys and values of two tokens.


def test_a_bad_slot_leaves_the_caches_unchanged(llm):
    keys, values, token = of.zeros((2, 4, 2, 8)), of.zeros((2, 4, 2, 8)), of.ones((3, 2, 8))
    with pytest.raises(IndexError, match="write_cache"):
        llm.write_cache(keys, values, token, token, of.asarray([0, 1, 8]))
    assert not of.any(keys) and not of.any(values)


PEAK = """
import re, sys, opforge as of
ops = of.load(sys.argv[1], quiet=True)
def ones(*shapes): return [of.ones(shape, dtype=of.float32) for shape in shapes]
def zeros(*shape): return of.zeros(shape, dtype=of.int64)
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
def call(n): return {call}
call(2)
before = peak()
call({n})
print((peak() - before) // 1024)
"""
LLM, LAYERS = "examples/llm/ops.yaml", "tests/catalogues/subscripts.yaml"
SCAN = "ops.selective_scan(*ones((1, n, 64), (1, n, 64), (64, 256), (1, n, 256), (1, n, 256)))"
PAGED = "ops.paged_attention(*ones((n, 1, 4), *[(1, n, 1, 4)] * 2), zeros(n, 1), zeros(n) + n)"
GRADIENT = "of.grad(lambda q: of.sum(ops.attend(q, q, q)))(*ones((n, 4)))"
BUILT_IN = GRADIENT.replace(
    "ops.attend(q, q, q", "of.scaled_dot_product_attention(q, q, q, q[:, 0] > 0"
)


@pytest.mark.parametrize(
    ("catalogue", "call", "n"),
    [
        (LLM, SCAN, 2048),
        (LLM, PAGED, 5792),
        (LAYERS, "ops.attend(*ones(*[(n, 4)] * 3))", 5792),
        (LAYERS, GRADIENT, 5792),
        (LAYERS, BUILT_IN, 5792),
    ],
    ids=["scan", "paged attention", "attention", "attention's gradient", "the built-in one's"],
)
def test_no_tensor_of_all_states_or_scores_is_stored(catalogue, call, n, root, python):
    """It would take 128 MiB."""
    done = python("-c", PEAK.format(call=call, n=n), root / catalogue)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 24
