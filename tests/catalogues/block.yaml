# A user's ops for tests/python/sharded_training.py.
version: 1
ops:
  norm:
    inputs: {x: T, weight: T}
    outputs: {y: T}
    types: {T: [float64]}
    require: ["weight.shape == x.shape[-1:]"]
    shape: x.shape
    over: -1
    kernel: y = x * rsqrt(mean(x * x) + 1e-6) * weight
    grad: auto

  gate:
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float64]}
    dims: {x: [..., D]}
    shape: replaced(x, -1, D // 2)
    kernel: y[..., d] = silu(x[..., d]) * x[..., d + D // 2]
    grad: auto

  # Each of these four depends on a position, a size or a neighbour along the first axis.
  ramp: &by_place
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float64]}
    shape: x.shape
    kernel: y = x * coord(0)
    grad: auto
  share: {<<: *by_place, kernel: "y = x / x.shape[0]"}
  window: {<<: *by_place, kernel: "y[i, j] = x[i, j] + x[i - 1, j]"}
  composed_share:
    {inputs: {x: T}, outputs: {y: T}, types: {T: [float64]}, compose: "y = x / x.shape[0]", grad: auto}
