# The ops that language models write by hand. Each is one kernel, with its gradient where it has one.
version: 1
namespace: llm

groups:
  activations: [float32, float64, float16, bfloat16]
  indices: [int32, int64]

ops:
  # ---- Norms and activations.

  add_rms_norm: &add_rms_norm
    doc: Adds x to the residual stream, and gives the RMS norm of that sum, and the sum.
    inputs: {x: T, residual: T, weight: T}
    attrs: {eps: {type: float, default: 1e-6}}
    outputs: {y: T, total: T}
    types: {T: activations}
    dims: {x: [..., D], residual: [..., D], weight: [D]}
    require: [x.shape == residual.shape]
    shape: x.shape
    over: -1
    # The scale is a power of two that keeps the squares in range. It is 1 for ordinary rows.
    kernel: |
      total = x + residual
      scale = scale_for_squares(maximum(max(abs(total)), sqrt(abs(eps))))
      scaled = total * scale
      y = scaled * rsqrt(mean(scaled * scaled) + eps * scale * scale) * weight
    grad: auto
    reference: >
      (lambda total: (total / np.sqrt(np.square(total.astype(np.longdouble)).sum(-1, keepdims=True) / D + eps) * weight,
      total))(x + residual)
    unstable:
      infinity: A row with an infinite element has no norm.

  add_rms_norm_in_place:
    <<: *add_rms_norm
    doc: As add_rms_norm, but the norm overwrites x, and the sum overwrites the residual.
    updates: {y: x, total: residual}
    grad: none

  silu_and_mul:
    doc: SwiGLU. The first half of each row is the gate, and the second half is what it lets through.
    inputs: {x: T}
    outputs: {y: T}
    types: {T: activations}
    dims: {x: [..., D]}
    require: [D % 2 == 0]
    shape: replaced(x, -1, D // 2)
    kernel: y[..., d] = silu(x[..., d]) * x[..., d + D // 2]
    grad: auto
    reference: x[..., :D // 2] * scipy.special.expit(x[..., :D // 2]) * x[..., D // 2:]

  # ---- Rotary embeddings. cos and sin have a row for each position, and a column for each pair.

  rope_halves: &rope
    doc: Turns each head's features d and d + D / 2 by the angle of the token's position, as Llama does.
    inputs: {x: T, position: I, cos: T, sin: T}
    outputs: {y: T}
    types: {T: activations, I: indices}
    dims: {x: [S, H, D], position: [S], cos: [L, E], sin: [L, E]}
    require: [D == 2 * E]
    shape: x.shape
    kernel: |
      pair[d] = d if d < E else d - E
      other[s, h, d] = -x[s, h, d + E] if d < E else x[s, h, d - E]
      y[s, h, d] = x[s, h, d] * cos[position[s], pair[d]] + other[s, h, d] * sin[position[s], pair[d]]
    grad: {x: auto}
    reference: >
      x * np.tile(cos, 2)[position, None]
      + np.concatenate([-x[..., E:], x[..., :E]], -1) * np.tile(sin, 2)[position, None]

  rope_pairs:
    <<: *rope
    doc: Turns each head's neighbouring features 2 e and 2 e + 1, as GPT-J does.
    kernel: |
      other[s, h, d] = -x[s, h, d + 1] if d % 2 == 0 else x[s, h, d - 1]
      y[s, h, d] = x[s, h, d] * cos[position[s], d // 2] + other[s, h, d] * sin[position[s], d // 2]
    reference: >
      ((x[..., ::2] + 1j * x[..., 1::2]) * (cos + 1j * sin)[position, None]).view(float)

  # ---- Losses. Each gives one value for each token.

  smoothed_cross_entropy:
    doc: >
      Cross entropy with label smoothing. z_loss weighs the squared logarithm of the softmax's
      denominator. With a cap, the logits are first squeezed into (-cap, cap). A target of
      ignore_index gives 0.
    inputs: {logits: T, target: I}
    attrs:
      smoothing: {type: float, default: 0}
      z_loss: {type: float, default: 0}
      cap: {type: "float?", default: null}
      ignore_index: {type: int, default: -100}
    outputs: {loss: C}
    types: {T: activations, I: indices, C: compute_type(T)}
    dims: {logits: [S, V], target: [S]}
    shape: target.shape
    kernel: |
      z[s, v] = logits[s, v] if cap is None else cap * tanh(logits[s, v] / cap)
      top[s] = stop_gradient(max(z[s, v] for v in range(V)))
      shifted[s, v] = gap_between(z[s, v], top[s])
      spread[s] = log(sum(exp(shifted[s, v]) for v in range(V)))
      if target[s] != ignore_index:
        loss[s] = (
          spread[s] - (1 - smoothing) * shifted[s, target[s]]
          - (0 if smoothing == 0 else sum(shifted[s, v] * (smoothing / V) for v in range(V)))
          + (0 if z_loss == 0 else z_loss * square(top[s] + spread[s])))
    grad: auto
    reference: >
      (lambda z: (lambda total: (target != ignore_index) * (
      total - (1 - smoothing) * z[np.arange(S), target % V] - smoothing * z.mean(-1) + z_loss * total ** 2)
      )(scipy.special.logsumexp(z, -1)))(logits if cap is None else cap * np.tanh(logits / cap))
    samples:
      - {logits: [3, n], target: [3]}
      - {logits: [n, 5], target: {shape: [n], range: [0, 4]}, smoothing: 0.125, z_loss: 0.01, ignore_index: 2}
      - {logits: [2, n], target: [2], smoothing: 0.125, cap: 3}

  kl_divergence:
    doc: The Kullback-Leibler divergence of a target's probabilities from predicted log-probabilities.
    inputs: {log_q: T, p: T}
    outputs: {loss: C}
    types: {T: activations, C: compute_type(T)}
    require: [log_q.ndim > 0 and log_q.shape == p.shape]
    shape: log_q.shape[:-1]
    over: -1
    kernel: loss = sum(where(p == 0, 0, p * (log(p) - log_q)))
    grad: {log_q: auto}
    reference: (scipy.special.xlogy(p, p) - np.where(p == 0, 0, p * log_q)).sum(-1)
    samples:
      - {log_q: {shape: [3, n], range: [-9, 0]}, p: {shape: [3, n], range: [0, 1]}}
      - {log_q: {shape: [n, 5], range: [-9, 0]}, p: {shape: [n, 5], range: [0, 1]}}

  js_divergence:
    doc: The Jensen-Shannon divergence of two rows of log-probabilities. beta is the weight of p.
    inputs: {log_q: T, log_p: T}
    attrs: {beta: {type: float, default: 0.5}}
    outputs: {loss: C}
    types: {T: activations, C: compute_type(T)}
    require: [log_q.ndim > 0 and log_q.shape == log_p.shape, 0 < beta < 1]
    shape: log_q.shape[:-1]
    over: -1
    kernel: |
      p = beta * exp(log_p)
      q = (1 - beta) * exp(log_q)
      log_mixture = log(p + q)
      loss = sum(where(p == 0, 0, p * (log_p - log_mixture)) + where(q == 0, 0, q * (log_q - log_mixture)))
    grad: {log_q: auto}
    reference: >
      (lambda p, q: beta * scipy.special.rel_entr(p, beta * p + (1 - beta) * q)
      + (1 - beta) * scipy.special.rel_entr(q, beta * p + (1 - beta) * q))(np.exp(log_p), np.exp(log_q)).sum(-1)
    samples:
      - {log_q: {shape: [3, n], range: [-9, 0]}, log_p: {shape: [3, n], range: [-9, 0]}}
      - {log_q: {shape: [n, 5], range: [-9, 0]}, log_p: {shape: [n, 5], range: [-9, 0]}, beta: 0.25}

  # ---- Quantisation. A value is its code times its scale.

  quantize_tokens:
    doc: Each row as float8, with the scale that takes its largest element to the largest code.
    inputs: {x: T}
    outputs: {code: float8_e4m3fn, scale: float32}
    types: {T: [float32, float16, bfloat16]}
    require: [x.ndim > 0]
    shape: {code: x.shape, scale: "x.shape[:-1]"}
    over: -1
    kernel: |
      scale = maximum(max(abs(x)), 1e-12) / finfo(float8_e4m3fn).max
      code = x / scale
    grad: none
    reference: >
      (lambda scale: (x / scale[..., None], scale))(np.abs(x).max(-1, initial=1e-12) / 448)
    unstable: &infinite_scale
      infinity: An infinite element makes the scale infinite, and so has no code.

  quantize_groups:
    doc: As quantize_tokens, with a scale for each group of neighbouring elements.
    inputs: {x: T}
    attrs: {group: {type: int, default: 128}}
    outputs: {code: float8_e4m3fn, scale: float32}
    types: {T: [float32, float16, bfloat16]}
    dims: {x: [..., D]}
    require: [group > 0, D % group == 0]
    shape: {code: x.shape, scale: "replaced(x, -1, D // group)"}
    kernel: |
      top[..., g] = max(abs(x[..., g * group + k]) for k in range(group))
      scale[..., g] = maximum(top[..., g], 1e-12) / finfo(float8_e4m3fn).max
      code[..., d] = x[..., d] / scale[..., d // group]
    grad: none
    reference: >
      (lambda scale: (x / scale.repeat(group, -1), scale))(
      np.abs(x).reshape(*x.shape[:-1], -1, group).max(-1, initial=1e-12) / 448)
    samples: [{x: [2, 3 * n], group: 3}, {x: [n, 64], group: 32}]
    unstable: *infinite_scale

  unpack_int4:
    doc: Weights from codes of 4 bits, two to a byte with the low one first. The code 8 is zero.
    inputs: {packed: uint8, scale: T}
    outputs: {w: T}
    types: {T: activations}
    dims: {packed: [N, P], scale: [N, G]}
    require: [G > 0, 2 * P % G == 0]
    shape: "[N, 2 * P]"
    kernel: |
      code[n, k] = packed[n, k // 2] & 15 if k % 2 == 0 else packed[n, k // 2] >> 4
      w[n, k] = (cast(code[n, k], int32) - 8) * scale[n, k // (2 * P // G)]
    grad: {scale: auto}
    reference: >
      (np.stack([packed & 15, packed >> 4], -1).reshape(N, -1) - 8.0) * scale.repeat(2 * P // G, -1)
    samples:
      - {packed: {shape: [3, 2 * n], range: [0, 255]}, scale: [3, 2]}
      - {packed: {shape: [n, 6], range: [0, 255]}, scale: [n, 4]}

  int4_linear:
    doc: x times the transpose of the weights that unpack_int4 would give.
    inputs: {x: T, packed: uint8, scale: T}
    outputs: {y: T}
    types: {T: activations}
    dims: {x: [..., K], packed: [N, P], scale: [N, G]}
    require: [G > 0, K == 2 * P, K % G == 0]
    shape: replaced(x, -1, N)
    kernel: |
      code[n, k] = packed[n, k // 2] & 15 if k % 2 == 0 else packed[n, k // 2] >> 4
      w[n, k] = (cast(code[n, k], int32) - 8) * scale[n, k // (K // G)]
      y[..., n] = sum(x[..., k] * w[n, k] for k in range(K))
    grad: {x: auto}
    reference: >
      x @ ((np.stack([packed & 15, packed >> 4], -1).reshape(N, -1) - 8.0) * scale.repeat(K // G, -1)).T
    samples:
      - {x: [4 * n], packed: {shape: [3, 2 * n], range: [0, 255]}, scale: [3, 2]}
      - {x: [n, 24], packed: {shape: [9, 12], range: [0, 255]}, scale: [9, 3]}
    unstable:
      infinity: An infinity times a weight of 0 is NaN, as in any product of matrices.

  # ---- A paged cache has blocks of P tokens. A sequence's row of the table lists its blocks.

  write_cache:
    doc: Writes each token's key and value to its slot of the caches. A negative slot is padding.
    inputs: {keys: T, values: T, key: T, value: T, slot: I}
    outputs: {new_keys: T, new_values: T}
    updates: {new_keys: keys, new_values: values}
    types: {T: activations, I: indices}
    dims: {keys: [B, P, H, D], values: [B, P, H, D], key: [S, H, D], value: [S, H, D], slot: [S]}
    require: [P > 0]
    shape: keys.shape
    kernel: |
      if slot[s] >= 0:
        new_keys[slot[s] // P, slot[s] % P, h, d] = key[s, h, d]
        new_values[slot[s] // P, slot[s] % P, h, d] = value[s, h, d]
    grad: none
    reference: >
      (lambda last: [
      np.where((last >= 0)[:, None, None], new[last], old.reshape(-1, H, D)).reshape(old.shape)
      for old, new in ((keys, key), (values, value))
      ])(np.where(slot == np.arange(B * P)[:, None], np.arange(S), -1).max(-1))

  paged_attention:
    doc: >
      One query of each sequence attends to the first `length` tokens of its cache. Each of the
      cache's heads serves several of the query's.
    inputs: {q: T, keys: T, values: T, table: I, length: I}
    outputs: {y: T}
    types: {T: activations, I: indices}
    dims: {q: [S, Q, D], keys: [B, P, H, D], values: [B, P, H, D], table: [S, M], length: [S]}
    require: [P > 0, H > 0, Q % H == 0]
    shape: q.shape
    kernel: |
      group = Q // H
      score[s, h, j] = rsqrt(D) * sum(
        q[s, h, d] * keys[table[s, j // P], j % P, h // group, d] for d in range(D))
      top[s, h] = stop_gradient(max(score[s, h, j] for j in range(length[s])))
      weight[s, h, j] = exp(gap_between(score[s, h, j], top[s, h]))
      total[s, h] = sum(weight[s, h, j] for j in range(length[s]))
      y[s, h, d] = sum(
        weight[s, h, j] * values[table[s, j // P], j % P, h // group, d] for j in range(length[s])
      ) / total[s, h]
    grad: auto
    reference: >
      (lambda k, v: np.einsum("shj,sjhd->shd", scipy.special.softmax(np.where(
      np.arange(M * P) < length[:, None, None], np.einsum("shd,sjhd->shj", q, k) / np.sqrt(D), -np.inf), -1), v)
      )(*[cache[table].reshape(S, -1, H, D).repeat(Q // H, 2) for cache in (keys, values)])
    unstable:
      constant: &saturated >
        Where one weight is nearly 1, the scores' gradient is the small difference of two equal sums,
        as in any softmax. Its error is that of the arriving gradient, not of the result.
      tails: *saturated
      offset: A common offset of the keys cancels in the softmax, but only after the scores are rounded.
      overflow: &overflowing_products A product that overflows stays infinite, whatever is added to it later.
      infinity: &opposite_infinities Infinite terms of opposite signs, or an infinity times 0, give NaN.

  # ---- State-space layers, embeddings and experts.

  causal_conv:
    doc: A depthwise convolution that sees only the past, and then SiLU, as in Mamba.
    inputs: {x: T, weight: T, bias: "T?"}
    outputs: {y: T}
    types: {T: activations}
    dims: {x: [B, C, L], weight: [C, K], bias: [C]}
    shape: x.shape
    kernel: |
      mixed[b, c, t] = sum(x[b, c, t + k - (K - 1)] * weight[c, k] for k in range(K))
      y[b, c, t] = silu(mixed[b, c, t] if bias is None else mixed[b, c, t] + bias[c])
    grad: auto
    reference: >
      (lambda z: z * scipy.special.expit(z))((0 if bias is None else bias[:, None]) + np.einsum("bctk,ck->bct",
      np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (K - 1, 0)]), K, -1), weight))
    unstable: {overflow: *overflowing_products}

  selective_scan:
    doc: Mamba's recurrence. The forward kernel keeps only the latest state h.
    inputs: {u: T, delta: T, a: T, b: T, c: T}
    outputs: {y: T}
    types: {T: activations}
    dims: {u: [B, L, D], delta: [B, L, D], a: [D, N], b: [B, L, N], c: [B, L, N]}
    shape: u.shape
    kernel: |
      h[i, t, d, n] = exp(delta[i, t, d] * a[d, n]) * h[i, t - 1, d, n] + delta[i, t, d] * u[i, t, d] * b[i, t, n]
      y[i, t, d] = sum(h[i, t, d, n] * c[i, t, n] for n in range(N))
    grad: auto
    reference: >
      (lambda passed: np.einsum("itsdn,isd,isn,itn->itd",
      np.exp(np.where(np.tri(L)[:, :, None, None], (passed[:, :, None] - passed[:, None])[..., None] * a, -np.inf)),
      delta * u, b, c))(delta.astype(np.longdouble).cumsum(1))
    samples:
      - {u: [2, n, 3], delta: {shape: [2, n, 3], range: [0, 1]}, a: {shape: [3, 2], range: [-2, 0]}, b: [2, n, 2], c: [2, n, 2]}
      - {u: [1, 4, n], delta: {shape: [1, 4, n], range: [0, 1]}, a: {shape: [n, 3], range: [-2, 0]}, b: [1, 4, 3], c: [1, 4, 3]}
    unstable: {overflow: *overflowing_products, infinity: *opposite_infinities}

  embedding_bag:
    doc: The sum of the table's rows in each bag. Bag b has the indices from offsets[b] up to offsets[b + 1].
    inputs: {table: T, index: I, offsets: I}
    outputs: {y: T}
    types: {T: activations, I: indices}
    dims: {table: [V, D], index: [K], offsets: [B]}
    require: [B > 0]
    shape: "[B - 1, D]"
    kernel: y[b, d] = sum(table[index[k], d] for k in range(offsets[b], offsets[b + 1]))
    grad: auto
    reference: ((offsets[:-1, None] <= np.arange(K)) & (np.arange(K) < offsets[1:, None])) @ table[index]

  combine_experts:
    doc: >
      The weighted sum of what each token's experts gave. Their outputs lie sorted by expert, and
      `row` says where a token's are.
    inputs: {outputs: T, row: I, weight: T}
    outputs: {y: T}
    types: {T: activations, I: indices}
    dims: {outputs: [R, D], row: [S, K], weight: [S, K]}
    shape: "[S, D]"
    kernel: y[s, d] = sum(weight[s, k] * outputs[row[s, k], d] for k in range(K))
    grad: auto
    reference: np.einsum("sk,skd->sd", weight, outputs[row])
    unstable: {infinity: *opposite_infinities}
