"""Each op at the sizes of SmolLM2-135M, or of Mamba-130M, with its spellings in plain PyTorch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

TOKENS, WIDTH, INNER, WORDS = 512, 576, 1536, 49152
HEADS, CACHED_HEADS, HEAD = 9, 3, 64
SEQUENCES, CONTEXT, PAGE = 8, 512, 16
STATE, STEPS, WINDOW = 16, 64, 4
SCORED, GROUP, EXPERTS = 64, 64, 4  # Tokens of a loss; elements of a scale; experts of a token.

Spelling = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """torch.compile gets the first spelling."""

    op: str
    inputs: Sequence[Tensor]
    spellings: Sequence[Spelling]
    attrs: dict[str, Any] = field(default_factory=dict)
    note: str = ""

    @property
    def name(self) -> str:
        return f"{self.op} {self.note}".strip()


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return functional.rms_norm(total, weight.shape, weight, 1e-6), total


def add_rms_norm_in_place(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    scale = residual.add_(x).square().mean(-1, keepdim=True).add_(1e-6).rsqrt_()
    return torch.mul(residual, scale, out=x).mul_(weight), residual


def silu_and_mul(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return functional.silu(gate) * value


def rope_halves(x: Tensor, position: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (a, b), c, s = x.chunk(2, -1), cos[position, None], sin[position, None]
    return torch.cat([a * c - b * s, b * c + a * s], -1)


def rope_pairs(x: Tensor, position: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b, c, s = x[..., ::2], x[..., 1::2], cos[position, None], sin[position, None]
    return torch.stack([a * c - b * s, b * c + a * s], -1).flatten(-2)


def rope_by_complex(x: Tensor, position: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    turns = torch.complex(cos[position].float(), sin[position].float())[:, None]
    turned = torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) * turns
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def smoothed_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    z = 30 * torch.tanh(logits.float() / 30)
    total, picked = z.logsumexp(-1), z.gather(-1, target[:, None])[:, 0]
    return total - 0.9 * picked - 0.1 * z.mean(-1) + 1e-4 * total.square()


def kl_divergence(log_q: Tensor, p: Tensor) -> Tensor:
    return functional.kl_div(log_q.float(), p.float(), reduction="none").sum(-1)


def kl_by_log(log_q: Tensor, p: Tensor) -> Tensor:
    return torch.where(p == 0, 0, p * (p.float().log() - log_q)).sum(-1)


def js_divergence(log_q: Tensor, log_p: Tensor) -> Tensor:
    p, q = 0.5 * log_p.float().exp(), 0.5 * log_q.float().exp()
    mixture = (p + q).log()
    return (p * (log_p - mixture) + q * (log_q - mixture)).sum(-1)


def quantize_tokens(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / 448
    return (x / scale).to(torch.float8_e4m3fn), scale[..., 0]


def quantize_groups(x: Tensor) -> tuple[Tensor, Tensor]:
    code, scale = quantize_tokens(x.unflatten(-1, (-1, 128)))
    return code.flatten(-2), scale


def unpack_int4(packed: Tensor, scale: Tensor) -> Tensor:
    codes = torch.stack([packed & 15, packed >> 4], -1).view(*scale.shape, -1)
    return ((codes.to(scale.dtype) - 8) * scale[..., None]).flatten(-2)


def int4_linear(x: Tensor, packed: Tensor, scale: Tensor) -> Tensor:
    return functional.linear(x, unpack_int4(packed, scale))


def write_cache(
    keys: Tensor, values: Tensor, key: Tensor, value: Tensor, slot: Tensor
) -> tuple[Tensor, Tensor]:
    """No slot is padding here, which spares PyTorch a mask."""
    keys.view(-1, CACHED_HEADS, HEAD).index_copy_(0, slot, key)
    values.view(-1, CACHED_HEADS, HEAD).index_copy_(0, slot, value)
    return keys, values


def _paged(
    q: Tensor, keys: Tensor, values: Tensor, table: Tensor, length: Tensor
) -> tuple[Tensor, ...]:
    k, v = (
        c.index_select(0, table.flatten()).view(SEQUENCES, -1, CACHED_HEADS, HEAD)
        for c in (keys, values)
    )
    counts = torch.arange(CONTEXT, device=q.device) < length[:, None, None, None]
    return q.unflatten(1, (CACHED_HEADS, -1)), k.transpose(1, 2), v.transpose(1, 2), counts


def paged_attention(*tensors: Tensor) -> Tensor:
    q, k, v, counts = _paged(*tensors)
    return functional.scaled_dot_product_attention(q, k, v, counts).flatten(1, 2)


def paged_attention_by_products(*tensors: Tensor) -> Tensor:
    q, k, v, counts = _paged(*tensors)
    score = (q @ k.mT / math.sqrt(HEAD)).masked_fill(~counts, -math.inf)
    return (score.softmax(-1) @ v).flatten(1, 2)


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    mixed = functional.conv1d(x, weight[:, None], bias, padding=WINDOW - 1, groups=INNER)
    return functional.silu(mixed[..., : x.shape[-1]])


def selective_scan(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    state, rows = torch.zeros((), device=u.device), []
    for t in range(u.shape[1]):
        step = delta[:, t, :, None].float()
        state = (step * a).exp() * state + step * u[:, t, :, None] * b[:, t, None]
        rows.append((state * c[:, t, None]).sum(-1))
    return torch.stack(rows, 1).to(u.dtype)


def selective_scan_in_place(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    decays = (delta.float()[..., None] * a).exp_()
    states = (delta.float() * u)[..., None] * b[:, :, None]
    for t in range(1, u.shape[1]):
        states[:, t].addcmul_(decays[:, t], states[:, t - 1])
    return (states @ c.float()[..., None])[..., 0].to(u.dtype)


def embedding_bag(table: Tensor, index: Tensor, offsets: Tensor) -> Tensor:
    return functional.embedding_bag(index, table, offsets, mode="sum", include_last_offset=True)


def combine_experts(outputs: Tensor, row: Tensor, weight: Tensor) -> Tensor:
    return (outputs[row] * weight[..., None]).sum(1)


def combine_by_bags(outputs: Tensor, row: Tensor, weight: Tensor) -> Tensor:
    return functional.embedding_bag(row, outputs, mode="sum", per_sample_weights=weight)


def cases(dtype: torch.dtype) -> Iterator[Case]:
    torch.manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape).to(dtype)

    rows = [normal(TOKENS, WIDTH), normal(TOKENS, WIDTH), normal(WIDTH)]
    yield Case("add_rms_norm", rows, [add_rms_norm])
    yield Case("add_rms_norm_in_place", rows, [add_rms_norm_in_place])
    yield Case("silu_and_mul", [normal(TOKENS, 2 * INNER)], [silu_and_mul])
    angles = [normal(TOKENS, HEADS, HEAD), torch.arange(TOKENS) + 100, *normal(2, 2048, HEAD // 2)]
    yield Case("rope_halves", angles, [rope_halves])
    yield Case("rope_pairs", angles, [rope_pairs, rope_by_complex])
    logits, attrs = normal(SCORED, WORDS), {"smoothing": 0.1, "z_loss": 1e-4, "cap": 30}
    yield Case(
        "smoothed_cross_entropy",
        [logits, torch.randint(WORDS, [SCORED])],
        [smoothed_cross_entropy],
        attrs,
    )
    log_q, log_p = logits.log_softmax(-1), normal(SCORED, WORDS).log_softmax(-1)
    yield Case("kl_divergence", [log_q, log_p.exp()], [kl_by_log, kl_divergence])
    yield Case("js_divergence", [log_q, log_p], [js_divergence])
    yield Case("quantize_tokens", [normal(TOKENS, INNER)], [quantize_tokens])
    yield Case("quantize_groups", [normal(TOKENS, INNER)], [quantize_groups])
    weights = [
        torch.randint(256, [INNER, WIDTH // 2], dtype=torch.uint8),
        normal(INNER, WIDTH // GROUP) / 100,
    ]
    yield Case("unpack_int4", weights, [unpack_int4])
    yield Case("int4_linear", [normal(1, WIDTH), *weights], [int4_linear], note="1 token")
    yield Case(
        "int4_linear", [normal(TOKENS, WIDTH), *weights], [int4_linear], note=f"{TOKENS} tokens"
    )
    blocks = SEQUENCES * CONTEXT // PAGE
    caches = list(normal(2, blocks, PAGE, CACHED_HEADS, HEAD))
    written = [*normal(2, TOKENS, CACHED_HEADS, HEAD), torch.randperm(blocks * PAGE)[:TOKENS]]
    yield Case("write_cache", [*caches, *written], [write_cache])
    pages = [
        torch.randperm(blocks).view(SEQUENCES, -1),
        torch.randint(CONTEXT // 2, CONTEXT, [SEQUENCES]),
    ]
    attending = [normal(SEQUENCES, HEADS, HEAD), *caches, *pages]
    yield Case("paged_attention", attending, [paged_attention, paged_attention_by_products])
    yield Case(
        "causal_conv",
        [normal(1, INNER, TOKENS), normal(INNER, WINDOW), normal(INNER)],
        [causal_conv],
    )
    u, delta = normal(2, 1, STEPS, INNER)
    states = [u, delta.sigmoid(), -normal(INNER, STATE).abs(), *normal(2, 1, STEPS, STATE)]
    yield Case("selective_scan", states, [selective_scan, selective_scan_in_place])
    offsets = torch.cat([torch.zeros(1, dtype=torch.int64), torch.randint(16, [TOKENS]).cumsum(0)])
    bags = [normal(WORDS, WIDTH), torch.randint(WORDS, [int(offsets[-1])]), offsets]
    yield Case("embedding_bag", bags, [embedding_bag])
    routes = [torch.randperm(TOKENS * EXPERTS).view(TOKENS, -1), normal(TOKENS, EXPERTS)]
    yield Case(
        "combine_experts",
        [normal(TOKENS * EXPERTS, WIDTH), *routes],
        [combine_experts, combine_by_bags],
    )
