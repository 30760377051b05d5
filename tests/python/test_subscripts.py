"""What kernels with subscripts mean: at the edges of their axes, on bad calls, and as layers."""

import numpy as np
import opforge as of
import opforge.torch
import pytest
import torch
import torch.nn.functional as F

SIGNATURE = {
    "inputs": {"x": "float64", "k": "int64"},
    "outputs": {"y": "float64"},
    "dims": {"x": ["N"], "k": ["N"]},
    "require": ["N % 2 == 0"],
    "shape": "x.shape",
    "grad": "none",
}
X, K = [3.0, -2.0, 8.0, 1.0], [1, 3, -4, 1]

# By name: a kernel, and what it gives for X and K, as worked out by hand.
KERNELS = {
    "reads_zero_outside": ("y[i] = x[i + 2] + x[-1]", [8, 1, 0, 0]),
    "leaves_terms_out": ("y[i] = min(x[i + j] for j in range(2))", [-2, -2, 1, 1]),
    "counts_terms_inside": ("y[i] = mean(x[i - j] for j in range(2))", [3, 0.5, 3, 4.5]),
    "guards_a_read": ("y[i] = x[k[i]] if k[i] >= 0 else 9", [-2, 1, 9, -2]),
    "stops_at_or": ("y[i] = k[i] < 0 or x[k[i]] > 0", [0, 1, 1, 0]),
    "filters": ("y[i] = prod(x[j] for j in range(N) if j != i)", [-16, 24, -6, -48]),
    "searches": ("y[i] = argmin(x[j] for j in range(i, N))", [1, 1, 3, 3]),
    "starts_at_a_search": ("y[i] = x[i % 2 + argmin(x[j] for j in range(N))]", [-2, 8, -2, 8]),
    "runs_backwards": ("y[i] = x[i] - y[i + 2]", [-5, -3, 8, 1]),
    "skips_a_recurrence": (
        "h[i] = h[i - 1] + x[k[i]]\ny[i] = h[i] if N > 4 else x[i]",
        X,
    ),
    "drops_a_write": ("y[3 * i - 1] = x[i]", [0, 0, -2, 0]),
    "keeps_the_last_write": ("if k[i] > 0:\n  y[k[i]] = x[i]", [0, 1, 0, -2]),
    "adds_up": ("y[abs(k[i]) % N] += x[i]", [8, 4, 0, -2]),
    "has_no_range": (
        "odd[j] = 2 * j + 1\ny[i] = sum(odd[j] for j in range(i + 5))",
        [25, 36, 49, 64],
    ),
    "takes_a_huge_angle": (
        "y[i] = round(100 * sin(cast(x[i] + 1e22 * (i == 2), float32)))",
        [14, -91, -73, 84],
    ),
    "swaps_pairs": ("y[i] = x[i + 1] if i % 2 == 0 else x[i - 1] * x[i // 2]", [-2, 9, 1, -16]),
}
# By name: a kernel, the error of its call, and the values that the message names.
REFUSED = {
    "negative_index": ("y[i] = x[k[i]]", IndexError, "-4"),
    "through_a_bound": ("y[i] = sum(x[j] for j in range(k[i] + 2))", IndexError, "4"),
    "in_a_recurrence": ("h[i] = h[i - 1] + x[k[i]]\ny[i] = 2 * h[i]", IndexError, "-4"),
    "in_an_outputs_steps": ("y[i] = y[i - 1] + x[k[i]]", IndexError, "-4"),
    "scatters_outside": ("y[k[i]] += x[i]", IndexError, "-4"),
    "too_long_a_range": ("y[i] = sum(x[j] for j in range(5))", ValueError, "5.*4"),
    "searches_nothing": ("y[i] = argmax(x[j] for j in range(i))", ValueError, "no terms"),
}


@pytest.fixture(scope="module")
def small(load_entries):
    ops = {name: SIGNATURE | {"kernel": own[0]} for name, own in (KERNELS | REFUSED).items()}
    return load_entries(ops)


@pytest.fixture(scope="module")
def layers(root):
    return of.load(root / "tests/catalogues/subscripts.yaml", quiet=True)


@pytest.mark.parametrize("name", KERNELS)
def test_values_at_the_edges(name, small, device):
    y = getattr(small, name)(of.asarray(X, device=device), of.asarray(K, device=device))
    assert y.tolist() == KERNELS[name][1]


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_call_names_the_op_and_the_values(name, small, device):
    _, error, values = REFUSED[name]
    with pytest.raises(error, match=f"{name}.*{values}"):
        getattr(small, name)(of.asarray(X, device=device), of.asarray(K, device=device)).tolist()


def test_one_search_for_all_elements_has_a_gradient(load_entries, device):
    kernel = "y[i] = first_max(sum(x[2 * j + m] for m in range(2)) for j in range(N // 2))"
    entry = SIGNATURE | {"kernel": kernel, "grad": "auto"}
    top, k = load_entries({"top": entry}).top, of.asarray(K, device=device)
    gradient = of.grad(lambda x: of.sum(top(x, k)))(of.asarray([3.0, 8, 10, 1], device=device))
    assert gradient.tolist() == [4, 4, 0, 0]


def test_an_index_is_divided_by_any_number_as_in_python(load_entries, device):
    numbers = {"attrs": {"start": {"type": "int"}, "by": {"type": "int"}}}
    kernel = "q[i] = (k[0] + start) // by + i\nr[i] = (k[0] + start) % by + i"
    entry = SIGNATURE | numbers | {"outputs": {"q": "int64", "r": "int64"}, "kernel": kernel}
    divided = load_entries({"divided": entry}).divided
    inputs = of.zeros([2], dtype=of.float64, device=device), of.asarray([0, 0], device=device)
    sizes = [1, 2, 3, 7, 641, 2**30 + 1, 2**31 - 1, 2**31, 2**32 + 3, 2**62]
    for by in (*sizes, -1, -7, 0):
        for start in (0, -1, -8, 2**31 - 2, *sizes):
            got = [own.tolist()[0] for own in divided(*inputs, start=start, by=by)]
            assert got == (list(divmod(start, by)) if by else [0, 0]), (start, by)


def test_dims_name_both_inputs_that_disagree(small):
    with pytest.raises(ValueError, match="filters: N is 4 in x, but 2 in k"):
        small.filters(of.asarray(X), of.asarray(K[:2]))
    with pytest.raises(ValueError, match=r"filters: x must have the shape \[N\], not \(1, 4\)"):
        small.filters(of.asarray([X]), of.asarray(K))


# Each y[i] is x[i] again, from a few of all the pairs (i, j).
BANDS = {
    "clamped": "sum(x[j] * (j == i) for j in range(max(0, i - 3), min(N, i + 2)))",
    "filtered": "sum(x[j] * (j == i) for j in range(N) if abs(i - j) <= 2)",
    "divided": "mean(x[j] for j in range(i * N // M, (i * N + N) // M))",
}


@pytest.mark.parametrize("band", BANDS)
def test_a_band_and_its_gradient_do_not_visit_all_pairs(band, load_entries):
    """There are 10^13 of them, so otherwise this would not end."""
    entry = SIGNATURE | {"kernel": f"y[i] = {BANDS[band]}", "grad": "auto"}
    entry["dims"] = {"x": ["N"], "k": ["M"]}
    op = load_entries({"band": entry}).band
    x = of.arange(3e6)
    y, pull = of.vjp(lambda x: op(x, of.astype(x, of.int64)), x)
    assert of.all(y == x) and of.all(pull(x)[0] == x)


def attention(q, k, v):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def convolution(step, margin, groups):
    return {"step": step, "margin": margin}, lambda x, w: F.conv2d(
        x, w, None, step, margin, 1, groups
    )


# The op, its inputs' shapes, its attributes, and the same in PyTorch.
LAYERS = {
    "small convolution": ("convolve", [(2, 4, 5, 7), (6, 2, 3, 3)], *convolution(2, 1, 2)),
    "convolution by matmul": ("convolve", [(2, 16, 9, 12), (32, 8, 3, 3)], *convolution(1, 1, 2)),
    "pooling": ("pool", [(2, 3, 301)], {"width": 3}, lambda x: F.max_pool1d(x, 3, 2, 1)),
    "attention": ("attend", [(2, 19, 8), (1, 19, 8), (1, 19, 8)], {}, attention),
}


def drawn(shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def on(device, tensors):
    return [of.asarray(x.detach().numpy(), device=device) for x in tensors]


def assert_close(got, expected):
    for own, peer in zip(got, expected, strict=True):
        np.testing.assert_allclose(np.asarray(own.to_device("cpu")), peer.detach(), atol=1e-11)


@pytest.mark.parametrize("case", LAYERS)
def test_a_layer_and_its_gradients_agree_with_pytorch(case, layers, device):
    name, shapes, attrs, theirs = LAYERS[case]
    inputs = drawn(shapes)
    wanted = theirs(*inputs)
    (arriving,) = drawn([wanted.shape])
    y, pull = of.vjp(lambda *own: getattr(layers, name)(*own, **attrs), *on(device, inputs))
    expected = [wanted, *torch.autograd.grad(wanted, inputs, arriving)]
    assert_close([y, *pull(*on(device, [arriving]))], expected)


def test_pytorch_differentiates_a_layer_three_times(layers):
    _, shapes, attrs, theirs = LAYERS["small convolution"]
    ours = opforge.torch.register(layers).convolve

    def derivatives(function):
        inputs = drawn(shapes)
        found = [function(*inputs)]
        for _ in range(3):
            total = sum((own / 8).sin().sum() for own in found)
            found = torch.autograd.grad(total, inputs, create_graph=True)
        return found

    torch.testing.assert_close(derivatives(lambda *own: ours(*own, **attrs)), derivatives(theirs))


def test_a_gradients_bits_do_not_depend_on_the_threads(layers):
    inputs, found = on("cpu", drawn([(2, 150, 32)] * 3)), set()
    try:
        for threads in (1, 2, 5):
            of.set_num_threads(threads)
            y, pull = of.vjp(layers.attend, *inputs)
            found.add(b"".join(np.asarray(x).tobytes() for x in (y, *pull(y))))
    finally:
        of.set_num_threads(0)
    assert len(found) == 1
