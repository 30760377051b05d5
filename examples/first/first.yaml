version: 1
ops:
  swiglu:
    inputs: {gate: T, value: T}
    outputs: {y: T}
    types: {T: floats}
    shape: broadcast(gate, value)
    kernel: y = silu(gate) * value
    grad: auto
