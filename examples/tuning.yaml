version: 1
ops:
  plain_softplus: &softplus
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float32]}
    shape: x.shape
    kernel: y = log(1 + exp(x))
    grad: auto
    reference: np.logaddexp(x, 0)

  safe_softplus:
    <<: *softplus
    kernel: y = where(x > 0, x + log1p(exp(-x)), log1p(exp(x)))

  quick_softplus:
    <<: *softplus
    kernel: y = softplus(x)
