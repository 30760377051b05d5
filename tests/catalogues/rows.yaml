# Row programs and compositions as users write them. tests/python/test_rows.py and test_fusion.py
# hold what they launch and load.
version: 1
namespace: row_ops
ops:
  add_rms_norm:
    inputs: {x: T, residual: T, weight: T}
    outputs: {y: T, total: T}
    types: {T: [float32, bfloat16]}
    shape: x.shape
    over: -1
    kernel: |
      total = x + residual
      y = total * rsqrt(mean(total * total) + 1e-6) * weight
    grad: auto

  add_rms_norm_in_place:
    inputs: {x: float32, residual: float32}
    outputs: {y: float32, total: float32}
    updates: {y: x, total: residual}
    shape: x.shape
    over: -1
    kernel: |
      total = x + residual
      y = total * rsqrt(mean(total * total) + 1e-6)

  quantize_tokens:
    inputs: {x: T}
    outputs: {code: int8, scale: float32}
    types: {T: [float32, bfloat16]}
    shape: {code: x.shape, scale: "x.shape[:-1]"}
    over: -1
    kernel: |
      scale = max(abs(x)) / 127
      code = cast(round(x / scale), int8)
    grad: none

  rounded_twice:
    doc: Each call of a composition rounds, so this is not x.
    inputs: {x: float16}
    outputs: {y: float16}
    compose: y = (x + 2048) - 2048
    grad: auto

  picked_score:
    inputs: {x: float32, index: int64}
    outputs: {y: float32}
    compose: y = exp(take_along_axis(log_softmax(x, -1), index, axis=-1))
    grad: auto

  centred:
    doc: Its calls line up only if the weight is no larger than x.
    inputs: {x: float32, weight: float32}
    outputs: {y: float32}
    compose: y = (x - mean(x, axis=0, keepdims=True)) * weight
    grad: auto
