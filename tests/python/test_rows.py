"""Row programs: their values at every shape, what they launch and load, and what they save."""

import numpy as np
import opforge as of
import opforge.torch
import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint

GROUPS = 2

# By name: the inputs' shapes for r rows of c elements, the op, and the same in PyTorch.
ROW_OPS = {
    "softmax": (lambda r, c: [(r, c)], of.softmax, lambda x: F.softmax(x, -1)),
    "log_softmax": (lambda r, c: [(r, c)], of.log_softmax, lambda x: F.log_softmax(x, -1)),
    "layer_norm": (
        lambda r, c: [(r, c), (c,), (c,)],
        of.layer_norm,
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    ),
    "rms_norm": (
        lambda r, c: [(r, c), (c,)],
        lambda x, w: of.rms_norm(x, w, eps=1e-6),
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
    ),
    "group_norm": (
        lambda r, c: [(-(-r // 4), 4, c), (4,), (4,)],
        lambda x, w, b: of.group_norm(x, GROUPS, w, b),
        lambda x, w, b: F.group_norm(x, GROUPS, w, b),
    ),
    "cross_entropy": (
        lambda r, c: [(r, c)],
        lambda x: of.cross_entropy(x, targets(x)),
        lambda x: F.cross_entropy(x, torch.arange(len(x)) % x.shape[1]),
    ),
    "softmax of columns": (
        lambda r, c: [(c, r)],
        lambda x: of.softmax(x, axis=0),
        lambda x: F.softmax(x, 0),
    ),
}


def targets(x):
    return of.asarray(np.arange(x.shape[0]) % x.shape[1], device=x.device)


def drawn(shapes, seed=0):
    generator = np.random.default_rng(seed)
    return [generator.standard_normal(shape).astype(np.float32) for shape in shapes]


def on(device, arrays, dtype=of.float32):
    return [of.astype(of.asarray(a, device=device), dtype) for a in arrays]


def assert_close(got, expected):
    """Within some roundings of the largest value, as sums cancel."""
    for own, peer in zip(got, expected, strict=True):
        wanted = peer.detach().numpy()
        error = np.abs(np.asarray(own.to_device("cpu")) - wanted).max()
        assert error <= 1e-5 * np.abs(wanted).max()


def with_gradients(theirs, arrays, arriving):
    inputs = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in arrays]
    y = theirs(*inputs)
    return [y, *torch.autograd.grad(y, inputs, torch.tensor(arriving, dtype=torch.float64))]


# Short, odd, whole granules, a block's worth, and too long for registers or for the cache.
SHAPES = [(300, 7), (33, 1025), (40, 256), (6, 8192), (2, 140_001)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ROW_OPS)
def test_values_and_gradients(name, shape, device):
    shapes, ours, theirs = ROW_OPS[name]
    arrays = drawn(shapes(*shape))
    y, pull = of.vjp(ours, *on(device, arrays))
    (arriving,) = drawn([y.shape], seed=1)
    assert_close([y, *pull(*on(device, [arriving]))], with_gradients(theirs, arrays, arriving))


@pytest.mark.parametrize("shape", [(700, 320), (3, 140_001)], ids=str)
@pytest.mark.parametrize("name", ["layer_norm", "group_norm", "cross_entropy"])
def test_the_bits_do_not_depend_on_the_threads(name, shape):
    shapes, ours, _ = ROW_OPS[name]
    inputs, found = on("cpu", drawn(shapes(*shape))), set()
    try:
        for threads in (1, 2, 5):
            of.set_num_threads(threads)
            y, pull = of.vjp(ours, *inputs)
            found.add(b"".join(np.asarray(x).tobytes() for x in (y, *pull(y))))
    finally:
        of.set_num_threads(0)
    assert len(found) == 1


@pytest.mark.parametrize("gap", [0, 64])
def test_a_row_has_the_same_bits_alone_and_among_others(gap):
    """With a gap, only some of the rows follow each other in memory."""
    whole, weight = drawn([(3, 70 * 128 + gap), (128,)])
    x = of.asarray(whole[:, gap:].reshape(3, 70, 128))
    alone = [[of.layer_norm(row, weight).tolist() for row in rows] for rows in x]
    assert of.layer_norm(x, weight).tolist() == alone
    assert of.layer_norm(x, weight, out=x).tolist() == alone


@pytest.mark.parametrize("size", [1e-30, 1e25, 1e37])
def test_norms_of_values_whose_squares_leave_the_range(size, device):
    x = np.array([[1, -2, 3, 6]]) * size
    (own,) = on(device, [x])
    found = of.rms_norm(own, eps=0), of.layer_norm(own, eps=0), of.std(own, axis=1)
    expected = x / np.sqrt(np.mean(x * x)), (x - x.mean()) / x.std(), x.std(axis=1)
    assert_close(found, map(torch.tensor, expected))


# ---- On the emulator.

ROWS, COLUMNS = 512, 1024
SPARE = 0.5  # Of one operand: for a weight's partial sums in float32, at so few rows.


@pytest.mark.parametrize("dtype", [of.float32, of.bfloat16], ids=str)
@pytest.mark.parametrize("name", [name for name in ROW_OPS if " " not in name])
def test_a_row_op_is_one_launch_that_loads_each_operand_once(name, dtype, counts_of):
    shapes, ours, _ = ROW_OPS[name]
    x, *weights = on("cuda", drawn(shapes(ROWS, COLUMNS)), dtype)
    size, is_loss = ROWS * COLUMNS * of.finfo(dtype).bits // 8, name == "cross_entropy"
    if is_loss:
        classes = targets(x)
        ours = lambda x: of.cross_entropy(x, classes)  # noqa: E731
    forward = counts_of(lambda: ours(x, *weights), watched=x)
    assert (forward.launches, forward.watched) == (1 + is_loss, size)
    assert forward.stored <= size * (not is_loss) + size // 64
    y, pull = of.vjp(ours, x, *weights)
    arriving = of.ones_like(y)
    backward = counts_of(lambda: pull(arriving), watched=x)
    reads_result = name == "softmax" and dtype == of.float32
    assert backward.watched == (0 if reads_result else size)
    assert is_loss or counts_of(lambda: pull(arriving), watched=arriving).watched == size
    assert backward.launches <= 2
    assert backward.stored <= size * (1 + SPARE * len(weights)) + size // 64


def test_a_users_norm_with_two_outputs(row_ops, counts_of):
    arrays = drawn([(ROWS, COLUMNS), (ROWS, COLUMNS), (COLUMNS,)])
    inputs, size = on("cuda", arrays), arrays[0].nbytes
    outputs, pull = of.vjp(row_ops.add_rms_norm, *inputs)
    for operand in inputs[:2]:
        forward = counts_of(lambda: row_ops.add_rms_norm(*inputs), watched=operand)
        assert (forward.launches, forward.watched, forward.stored) == (1, size, 2 * size)
    for operand in (*inputs[:2], *outputs):
        backward = counts_of(lambda: pull(outputs), watched=operand)
        assert (backward.launches, backward.watched) == (2, size)

    def theirs(x, residual, weight):
        return torch.stack([F.rms_norm(x + residual, weight.shape, weight, 1e-6), x + residual])

    stacked = of.stack(outputs)
    assert_close([stacked, *pull(outputs)], with_gradients(theirs, arrays, stacked.tolist()))


def test_a_row_program_updates_its_inputs_in_one_pass(row_ops, counts_of):
    x, residual = drawn([(8, COLUMNS)] * 2)
    for device in ("cpu", "cuda"):
        own = [of.asarray(a, device=device, copy=True) for a in (x, residual)]
        counts = counts_of(lambda own=own: row_ops.add_rms_norm_in_place(*own))
        total = torch.tensor(x + residual)
        assert_close(own, [F.rms_norm(total, [COLUMNS], eps=1e-6), total])
    assert (counts.launches, counts.loaded, counts.stored) == (1, 2 * x.nbytes, 2 * x.nbytes)


def test_quantizing_each_token_is_one_pass(row_ops, counts_of):
    (x,) = drawn([(ROWS, COLUMNS)])
    (own,) = on("cuda", [x])
    counts = counts_of(lambda: row_ops.quantize_tokens(own))
    assert (counts.launches, counts.loaded, counts.stored) == (1, x.nbytes, x.size + 4 * ROWS)
    code, scale = row_ops.quantize_tokens(own)
    expected = np.abs(x).max(axis=1, keepdims=True) / np.float32(127)
    assert (scale.tolist(), code.tolist()) == (
        expected[:, 0].tolist(),
        np.round(x / expected).tolist(),
    )


# ---- What the forward kernel saves.


def test_a_result_may_be_overwritten_before_the_gradient(device):
    x, arriving = drawn([(3, 70)] * 2)
    own, seed = on(device, [x, arriving])
    y, pull = of.vjp(of.softmax, own)
    (before,) = pull(seed)
    of.negative(seed, out=y)
    assert pull(seed)[0].tolist() == before.tolist()
    assert_close(pull(seed), with_gradients(ROW_OPS["softmax"][2], [x], arriving)[1:])


def test_the_gradient_of_a_reshape_is_no_view_of_the_callers():
    seed = of.ones((2, 3))
    (gradient,) = of.vjp(lambda x: of.reshape(x, (2, 3)), of.ones(6))[1](seed)
    gradient *= 2
    assert (gradient.tolist(), seed.tolist()) == ([2] * 6, [[1] * 3] * 2)


@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_pytorchs_gradient_reads_what_was_saved(name, overwrites):
    shapes, _, theirs = ROW_OPS[name]
    arrays = drawn(shapes(3, 70))
    (arriving,) = drawn([(3, 70)], seed=1)
    inputs = [torch.tensor(a, requires_grad=True) for a in arrays]
    y = getattr(opforge.torch.register(), name)(*inputs)
    if overwrites:
        y.detach().zero_()
    with torch.profiler.profile() as profile:
        got = torch.autograd.grad(y, inputs, torch.tensor(arriving))
    assert f"opforge::{name}__from_saved" in [event.name for event in profile.events()]
    assert_close(map(of.from_dlpack, got), with_gradients(theirs, arrays, arriving)[1:])


def test_a_pytorch_checkpoint_gives_the_same_gradient():
    x, arriving = drawn([(3, 70)] * 2)
    own = torch.tensor(x, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(
        opforge.torch.register().softmax, own, use_reentrant=False
    )
    y.backward(torch.tensor(arriving))
    expected = with_gradients(ROW_OPS["softmax"][2], [x], arriving)[1:]
    assert_close([of.from_dlpack(own.grad)], expected)
