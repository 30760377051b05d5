version: 1
ops:
  smooth:
    doc: Each element becomes a weighted sum of itself and the elements before it.
    inputs: {x: T, weight: T}
    outputs: {y: T}
    types: {T: floats}
    dims: {x: [..., L], weight: [K]}
    shape: x.shape
    kernel: y[..., t] = sum(weight[k] * x[..., t - k] for k in range(K))
    grad: auto
