# Formulas that are right on paper, for the accuracy audit to find fault with.
version: 1

ops:
  plain_softplus:
    <<: &map
      inputs: {x: T}
      outputs: {y: T}
      types: {T: [float32]}
      shape: x.shape
      grad: auto
    kernel: y = log(1 + exp(x))

  plain_gelu:
    <<: *map
    kernel: y = x * (0.5 + 0.5 * erf(x * sqrt(0.5)))

  plain_tanh:
    <<: *map
    kernel: y = tanh(x)
    grad: {x: grad.y * (1 - y * y)}

  plain_variance:
    <<: *map
    over: -1
    shape: reduced(x, -1)
    require: [x.ndim > 0]
    kernel: y = mean(x * x) - mean(x) ** 2

  plain_layer_norm:
    <<: *map
    over: -1
    require: [x.ndim > 0]
    kernel: y = (x - mean(x)) * rsqrt(mean((x - mean(x)) ** 2) + 1e-5)

  steep:
    <<: *map
    doc: It is far from exact near its poles, but no more so than its condition explains.
    kernel: y = tan(x / 3)

  excused:
    <<: *map
    kernel: y = sqrt(x * x + 1)
    unstable: {overflow: It is for small values., infinity: Likewise.}
