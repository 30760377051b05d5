# Uses each part of the catalogue language that the built-in ops do not. Its matrix holds every
# function to its stated error and every derivative to finite differences.
version: 1

dtypes:
  float8_e4m3fnuz: {kind: float, bits: 8, exponent: 4, mantissa: 3, bias: 8, specials: fnuz}
  float16_e6m9: {kind: float, bits: 16, exponent: 6, mantissa: 9, overflow: saturate, compute: float64}

groups:
  wide: [float32, float64]
  some_ints: [int8, uint8, int32, int64, uint64]

ops:
  parts_of_optionals:
    inputs: {x: T, other: "T?"}
    attrs: {steps: {type: "ints?", default: null}}
    outputs: {y: T}
    types: {T: [float32]}
    require: [steps is None or len(steps) > 0, other is None or other.shape == x.shape, x.ndim > 0]
    shape: x.shape
    kernel: y = x + (1 if steps is None else steps[0]) + (2 if other is None else other.shape[0])
    grad: none
    examples:
      - {x: [10], y: [13]}
      - {x: [10], other: [0], steps: [5], y: [16]}

  exponentials:
    inputs: {x: T}
    outputs: {a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T}
    types: {T: wide}
    shape: x.shape
    kernel: |
      a = exp(x)
      b = expm1(x)
      c = sinh(x)
      d = cosh(x)
      e = tanh(x)
      f = erf(x)
      g = sigmoid(x)
      h = softplus(x)
    grad: auto

  logarithms:
    inputs: {x: T}
    outputs: {a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T}
    types: {T: wide}
    shape: x.shape
    kernel: |
      a = log(x)
      b = log1p(x)
      c = log2(x)
      d = log10(x)
      e = sqrt(x)
      f = rsqrt(x)
      g = acosh(x)
      h = reciprocal(x)
    grad: auto

  angles:
    inputs: {x: T}
    outputs: {a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T}
    types: {T: wide}
    shape: x.shape
    kernel: |
      a = sin(x)
      b = cos(x)
      c = tan(x)
      d = asin(x)
      e = acos(x)
      f = atan(x)
      g = asinh(x)
      h = atanh(x)
    grad: auto

  of_two_floats:
    inputs: {x: T, y: T}
    outputs: {a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T}
    types: {T: wide}
    require: [x.shape == y.shape]
    shape: x.shape
    kernel: |
      a = x ** y
      b = atan2(x, y)
      c = hypot(x, y)
      d = logaddexp(x, y)
      e = fmod(x, y)
      f = copysign(x, y)
      g = fma(x, y, x)
      h = x / y - x ** 3
    grad: auto

  of_two_numbers:
    inputs: {x: T, y: T}
    outputs: {a: T, b: T, c: T, d: T, e: T, f: T, g: bool, h: bool}
    types: {T: [wide, some_ints]}
    shape: broadcast(x, y)
    kernel: |
      a = x // y
      b = x % y
      c = maximum(x, y)
      d = minimum(x, -y)
      e = abs(x) * sign(y)
      f = floor(x) + ceil(y) - trunc(x) + round(y)
      g = x < y <= 300 or x == y
      h = logical_xor(x >= y, x != 0) and not signbit(y)
    grad: auto

  of_bits:
    inputs: {x: T, y: T}
    outputs: {a: T, b: T, c: T, d: T, e: float32}
    types: {T: some_ints}
    shape: broadcast(x, y)
    kernel: |
      a = (x & y) | (~x ^ 5)
      b = x << y
      c = x >> y
      d = x ** y
      e = x * 0.5 + x / 4

  masked_root:
    doc: An untaken branch leaks no NaN into the gradient.
    inputs: {x: T}
    outputs: {y: T}
    types: {T: floats}
    shape: x.shape
    kernel: y = where(x > 0, sqrt(x), 0)
    grad: auto
    reference: np.where(x > 0, np.sqrt(x), 0)

  activation:
    doc: Chooses on attributes, and inlines another op.
    inputs: {x: T}
    attrs:
      kind: {type: [gated, leaky], default: gated}
      slope: {type: float, default: 0.1}
      limit: {type: "float?", default: null}
      shift: {type: scalar, default: 1}
    outputs: {y: T}
    types: {T: [float16, float32]}
    require: [slope >= 0]
    shape: x.shape
    kernel: |
      z = swiglu(x, shift) if kind == "gated" else x * where(x > 0, 1, slope / 2)
      y = z if limit is None else minimum(z, limit)
    grad: auto
    samples:
      - {x: [n]}
      - {x: [2, n], limit: 1.5}

  quantized:
    doc: Casts within a body, with a gradient that passes straight through.
    inputs: {x: T}
    outputs: {y: T, code: int8}
    types: {T: [float16, float64]}
    shape: x.shape
    kernel: |
      limited = minimum(x * 2, finfo(T).max)
      y = x + stop_gradient(cast(limited, float8_e4m3fnuz) - cast(limited, T))
      code = cast(x * 40, int8)
    grad: auto

  statistics:
    inputs: {x: T}
    attrs: {axis: {type: "axes?", default: null}}
    outputs: {largest: T, least: T, average: T, positive: bool}
    types: {T: [float16, float32, int8]}
    shape: reduced(x, axis)
    over: axis
    kernel: |
      largest = max(x)
      least = min(x)
      average = mean(x)
      positive = all(x > -3.9)
    grad: auto

  product:
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float64, int32]}
    shape: removed(x, 0)
    over: 0
    kernel: y = prod(x)
    grad: auto
    samples:
      - {x: [3, n]}
    reference: np.prod(x, axis=0)

  normalized:
    doc: Reductions whose results flow back into the elements.
    inputs: {x: T, weight: T}
    attrs: {eps: {type: float, default: 1e-3}}
    outputs: {y: T, scale: T}
    types: {T: [bfloat16, float32]}
    require:
      - weight.shape == x.shape[-1:]
    shape: {y: x.shape, scale: "x.shape[:-1]"}
    over: -1
    kernel: |
      scale = rsqrt(sum(x * x) / count() + eps)
      y = x * scale * weight
    grad: auto
    samples:
      - {x: [3, n], weight: [n]}
      - {x: [n, 8], weight: [8]}

  shuffled:
    doc: Every view, with the shape left to the body.
    inputs: {x: T}
    attrs: {copies: {type: int, default: 2}}
    outputs: {y: T}
    types: {T: [float16, float64, uint8]}
    require:
      - x.ndim == 2 and copies in range(1, 9)
    move: |
      flipped = slice(permute(x, [1, 0]), 0, None, None, -2)
      repeated = broadcast_to(expand_dims(flipped, 0), [copies, *flipped.shape])
      y = join([reshape(repeated, [repeated.size]), reshape(x, [x.size])], 0)
    grad: auto
    samples:
      - {x: [3, n]}

  rolled:
    doc: Windows that crop as well as extend.
    inputs: {x: T}
    attrs:
      starts: {type: ints}
      mode: {type: [constant, reflect, symmetric, edge, wrap]}
    outputs: {y: T}
    types: {T: [bfloat16, float32, int8]}
    require:
      - len(starts) == x.ndim and min(x.shape) > 0
    shape: "[n + (1 if i % 2 == 0 else 0) for i, n in enumerate(x.shape)]"
    move: y = window(x, starts, y.shape, mode, fill=-1)
    grad: auto
    samples:
      - {x: [3, n], starts: [1, -2]}
      - {x: [2, 3, 2, 3, n], starts: [-1, 1, -1, 20, 0]}

  doubled:
    doc: A gradient written over ops, which reads the output.
    inputs: {x: T, bias: T}
    outputs: {y: T}
    types: {T: [float32]}
    shape: broadcast(x, bias)
    kernel: y = 2 * x + bias
    grad: {x: "grad.y + dropout_grad(grad.y, ones_like(y), keep_prob=1)", bias: auto}
    reference: 2 * x + bias

  picked_loss:
    doc: Reads one element of each row, at an index that is lined up with the rows.
    inputs: {scores: T, target: I, share: "T?"}
    attrs: {axis: {type: int, default: -1}}
    outputs: {loss: T, best: int64}
    types: {T: [float16, float64], I: [int32, uint8]}
    require:
      - target.shape == removed(scores, axis)
    shape: target.shape
    over: axis
    kernel: |
      own = log(sum(exp(scores))) - at(scores, axis, expand_dims(target, axis))
      loss = own if share is None else own * expand_dims(share, axis)
      best = argmax(scores)
    grad: auto
    samples:
      - {scores: [n, 5], target: {shape: [n], range: [-1, 5]}, share: [n], axis: -1}
      - {scores: [3, n, 2], target: {shape: [n, 2], range: [0, 2]}, share: [1, 2], axis: 0}
    examples:
      - {scores: [[0, 0], [0, -.inf]], target: [1, 2], loss: [0.693147181, 0], best: [0, 0]}

  outer:
    doc: Lines its inputs up along different axes.
    inputs: {u: T, v: T}
    outputs: {y: T}
    types: {T: [bfloat16, float64]}
    require: [u.ndim == v.ndim == 1]
    shape: u.shape + v.shape
    kernel: y = expand_dims(u, 1) * sin(expand_dims(v, 0)) + u.shape[0]
    grad: auto
    samples: [{u: [n], v: [3]}]
    reference: np.outer(u, np.sin(v)) + len(u)

  running:
    doc: Scans and reads of computed values, under a mask that must stop their NaN.
    inputs: {x: T}
    outputs: {y: T, z: T}
    types: {T: [float16, float64]}
    shape: x.shape
    over: -1
    kernel: |
      is_valid = cumsum(x <= 0) == 0
      y = where(is_valid, cumsum(sqrt(x)) * cumprod(x / 2), reversed_cumsum(x) / count())
      z = where(at(x, -1, coord(-1) - 1) > 0, at(log(x), -1, coord(-1) - 1), 0)
    grad: auto
    samples: [{x: {shape: [3, n], range: [-1, 4]}}]
    examples:
      - {x: [4, -1], y: [4, -0.5], z: [0, 1.38629436]}

  windows:
    doc: Overlapping views, reordered by indices that are views themselves.
    inputs: {x: T, order: I}
    attrs: {step: {type: int, default: 2}}
    outputs: {y: T}
    types: {T: [float16, float64, int8], I: [int8, uint64]}
    require: [x.ndim == 1 and x.size >= 3 and order.ndim == 1]
    move: y = gather(unfold(flip(x), 0, 3, step), 1, expand_dims(flip(order, 0), 0))
    grad: auto
    samples: [{x: [n], order: {shape: [4], range: [-3, 2]}}]
    examples:
      - {x: [1, 2, 3, 4, 5], order: [0, 2], y: [[3, 5], [1, 3]]}

  peak:
    doc: A composition with its own shape, several results, and a gradient written out in part.
    inputs: {x: T, scale: T}
    outputs: {y: T, place: int64}
    types: {T: wide}
    require:
      - x.ndim > 0 and x.shape[-1] > 0 and scale.ndim == 0
    shape: replaced(x, -1, 1)
    compose: |
      largest, place = topk(x, 1)
      y = masked_root(largest * largest + 1) * scale
    grad: {x: auto, scale: "grad.y * hypot(max(x, axis=-1, keepdims=True), 1)"}
    samples: [{x: [3, n], scale: []}]
    examples:
      - {x: [[0.25, 0.75]], scale: 2, y: [[2.5]], place: [[1]]}

  tanh_layer:
    inputs: {x: T, weight: T}
    outputs: {y: T}
    types: {T: wide}
    compose: y = tanh(x @ weight)
    grad: auto
    reference: np.tanh(x @ weight)
    samples: [{x: [3, n], weight: [n, 5]}]

  ramp:
    doc: A composition without inputs.
    attrs: {size: {type: int, default: 5}}
    outputs: {y: float32}
    compose: y = linspace(0, 1, size, dtype=float32) ** 2
    grad: none
    reference: np.linspace(0, 1, size) ** 2

  bounded:
    inputs: {x: T}
    attrs: {k: {type: int, default: 300}}
    outputs: {below: bool, least: T}
    types: {T: some_ints}
    shape: x.shape
    kernel: |
      below = x < k
      least = minimum(x, abs(k))
    grad: none
    samples: [{x: [n], k: 3}, {x: [n], k: 300}, {x: [n], k: -300}]

  in_units:
    inputs: {x: T}
    attrs: {power: {type: int, default: -2}}
    outputs: {millions: T, scaled: T}
    types: {T: wide}
    shape: x.shape
    kernel: |
      millions = x * 10 ** -6
      scaled = x * 2 ** power
    grad: auto

  moving_mean:
    doc: Subscripts. A window that is cut off at the start of the row.
    inputs: {x: T}
    attrs: {width: {type: int, default: 3}}
    outputs: {y: T}
    types: {T: [float32, float64]}
    dims: {x: [..., L]}
    require: [width > 0]
    shape: x.shape
    kernel: y[..., t] = mean(x[..., t - u] for u in range(width))
    grad: auto
    reference: >
      sum(np.where(np.arange(L) >= u, np.roll(x, u, -1), 0) for u in range(width))
      / np.minimum(np.arange(L) + 1, width)

  decayed_rows:
    doc: Subscripts. A recurrence over rows that the data chooses.
    inputs: {table: T, row: int64}
    outputs: {y: T}
    types: {T: [float32, float64]}
    dims: {table: [V, D], row: [L]}
    shape: "[L, D]"
    kernel: y[t, d] = y[t - 1, d] / 2 + tanh(table[row[t], d])
    grad: auto
    reference: scipy.signal.lfilter([1], [1, -0.5], np.tanh(table[row]), axis=0)
