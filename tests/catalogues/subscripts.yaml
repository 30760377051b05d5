# Layers with subscripts that examples/llm/ops.yaml does not have, for comparison with PyTorch.
version: 1
namespace: layers
ops:
  convolve:
    inputs: {image: T, filters: T}
    attrs: {step: {type: int, default: 1}, margin: {type: int, default: 0}}
    outputs: {y: T}
    types: {T: [float32, float64]}
    dims: {image: [B, C, H, W], filters: [F, E, K, K]}
    require: [step > 0, E > 0, C % E == 0, F * E % C == 0]
    shape: "[B, F, (H + 2 * margin - K) // step + 1, (W + 2 * margin - K) // step + 1]"
    kernel: |
      first[f] = f // (F * E // C) * E
      y[b, f, r, c] = sum(
        filters[f, e, u, v] * image[b, first[f] + e, step * r + u - margin, step * c + v - margin]
        for e in range(E) for u in range(K) for v in range(K))
    grad: auto

  pool:
    inputs: {x: T}
    attrs: {width: {type: int}}
    outputs: {y: T}
    types: {T: [float32, float64]}
    dims: {x: [..., L]}
    require: [width > 1]
    shape: replaced(x, -1, (L + 2 - width) // 2 + 1)
    kernel: y[..., t] = first_max(x[..., 2 * t + u - 1] for u in range(width))
    grad: auto

  attend:
    inputs: {q: T, k: T, v: T}
    outputs: {y: T}
    types: {T: [float32, float64]}
    dims: {q: [..., L, D], k: [..., L, D], v: [..., L, D]}
    shape: q.shape
    kernel: |
      s[..., t, u] = sum(q[..., t, d] * k[..., u, d] for d in range(D)) / sqrt(D)
      peak[..., t] = stop_gradient(max(s[..., t, u] for u in range(L) if u <= t))
      e[..., t, u] = exp(s[..., t, u] - peak[..., t])
      y[..., t, d] = sum(e[..., t, u] * v[..., u, d] for u in range(t + 1)) / sum(
        e[..., t, u] for u in range(t + 1))
    grad: auto
