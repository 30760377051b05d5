# The built-in catalogue. docs/catalogue.md explains every key. Ops of one form share it through
# YAML's merge key: `<<: &form` names the form, and `<<: *form` uses it again.
version: 1

dtypes:
  bool:     {kind: bool, bits: 8}
  int8:     {kind: int, bits: 8}
  int16:    {kind: int, bits: 16}
  int32:    {kind: int, bits: 32}
  int64:    {kind: int, bits: 64}
  uint8:    {kind: uint, bits: 8}
  uint16:   {kind: uint, bits: 16}
  uint32:   {kind: uint, bits: 32}
  uint64:   {kind: uint, bits: 64}
  float16:  {kind: float, bits: 16, exponent: 5, mantissa: 10, compute: float32}
  bfloat16: {kind: float, bits: 16, exponent: 8, mantissa: 7, compute: float32}
  float32:  {kind: float, bits: 32, exponent: 8, mantissa: 23}
  float64:  {kind: float, bits: 64, exponent: 11, mantissa: 52}
  float8_e4m3fn: {kind: float, bits: 8, exponent: 4, mantissa: 3, specials: nan, overflow: saturate, compute: float32}
  float8_e5m2: {kind: float, bits: 8, exponent: 5, mantissa: 2, compute: float32}

groups:
  floats:  {kinds: [float]}
  ints:    {kinds: [int, uint]}
  numbers: {kinds: [int, uint, float]}
  any:     {kinds: [bool, int, uint, float]}

# The ops that opforge itself calls. Its own code names them only through this table.
roles:
  # What an operator on tensors stands for, in Python and in a composition.
  operators:
    {a + b: add, a - b: subtract, a * b: multiply, a / b: divide, a // b: floor_divide,
     a % b: remainder, a ** b: pow, a @ b: matmul, -a: negative, +a: positive, abs(a): abs,
     a & b: bitwise_and, a | b: bitwise_or, a ^ b: bitwise_xor, ~a: bitwise_invert,
     a << b: bitwise_left_shift, a >> b: bitwise_right_shift, a == b: equal, a != b: not_equal,
     a < b: less, a <= b: less_equal, a > b: greater, a >= b: greater_equal}
  # Gradients are put together with these, so every build has them.
  gradients:
    {add: add, cast: astype, zeros: zeros_like, ones: ones_like, sum: sum, expand_dims: expand_dims,
     reshape_like: reshape_like, broadcast_like: broadcast_like}
  # Higher derivatives call an op for each function of a kernel: one of these, or else the op of
  # the function's own name. A composition's `updates` are made with `overwrite`.
  functions: {at: read_at, coord: coordinates, position: coordinates, overwrite: assign}

ops:
  # --- Element by element ---

  add:
    doc: The sum of x1 and x2, broadcast together. For bools it is their logical or.
    inputs: {x1: T, x2: T}
    outputs: {y: T}
    types: {T: any}
    shape: broadcast(x1, x2)
    kernel: y = x1 + x2
    grad: auto
    reference: np.add(x1, x2)
    examples:
      - {x1: [[1], [2]], x2: [10, 20], y: [[11, 21], [12, 22]]}
      - {x1: [1, 0], x2: [1, 0, 1], raises: ValueError}

  swiglu:
    doc: SiLU of the gate, times the value.
    inputs: {gate: T, value: T}
    outputs: {y: T}
    types: {T: floats}
    shape: broadcast(gate, value)
    kernel: y = silu(gate) * value
    grad: auto
    reference: np.maximum(gate, -1e300) * scipy.special.expit(gate) * value

  dropout_grad:
    doc: >
      Dropout's gradient: dy times the mask, scaled by 1 / keep_prob. It multiplies, so a dropped
      infinity gives NaN.
    inputs: {dy: T, mask: M}
    attrs: {keep_prob: {type: float, default: 0.5}}
    outputs: {dx: T}
    types: {T: floats, M: [T, bool]}
    require:
      - 0 < keep_prob <= 1
      - mask.shape == dy.shape
    shape: dy.shape
    kernel: dx = dy * mask * (1 / keep_prob)
    grad: {dy: auto}
    reference: np.multiply(dy, mask) / keep_prob
    samples:
      - {dy: [n], mask: [n]}
      - {dy: [3, n], mask: [3, n], keep_prob: 0.9}
    examples:
      - {dy: [5, 7, -1], mask: [1, 0, 1], keep_prob: 0.25, dx: [20, 0, -4]}
      - {dy: [.inf, .inf, 2], mask: [0, 1, 0], dx: [.nan, .inf, 0]}
      - {dy: [1], mask: [1], keep_prob: 1.5, raises: ValueError}

  ones_like:
    doc: Ones in the shape of x, and in its dtype unless another is given.
    inputs: {x: T}
    attrs: {dtype: {type: "dtype?", default: null, keyword: true}}
    outputs: {y: U}
    types: {T: any, U: {attr: dtype, else: T}}
    shape: x.shape
    kernel: y = 1
    grad: none
    reference: np.ones_like(x, dtype=dtype)

  zeros_like:
    doc: Zeros in the shape of x, and in its dtype unless another is given.
    inputs: {x: T}
    attrs: {dtype: {type: "dtype?", default: null, keyword: true}}
    outputs: {y: U}
    types: {T: any, U: {attr: dtype, else: T}}
    shape: x.shape
    kernel: y = 0
    grad: none
    reference: np.zeros_like(x, dtype=dtype)

  subtract:
    <<: &of_two_numbers
      inputs: {x1: T, x2: T}
      outputs: {y: T}
      types: {T: numbers}
      shape: broadcast(x1, x2)
      grad: auto
    doc: x1 minus x2.
    kernel: y = x1 - x2
    reference: np.subtract(x1, x2)

  multiply:
    <<: *of_two_numbers
    doc: x1 times x2. For bools it is their logical and.
    kernel: y = x1 * x2
    reference: np.multiply(x1, x2)
    types: {T: any}

  floor_divide:
    <<: *of_two_numbers
    doc: x1 over x2, rounded down. An integer over zero gives 0.
    kernel: y = x1 // x2
    grad: none
    examples:
      - {x1: [7, -7, 7], x2: [2, 2, -2], y: [3, -4, -4]}
      - {x1: [.inf, 5.5], x2: [2, 2], y: [.inf, 2]}

  remainder:
    <<: *of_two_numbers
    doc: What floor_divide leaves over. It has the sign of x2.
    kernel: y = x1 % x2
    reference: np.remainder(x1, x2)

  fmod:
    <<: *of_two_numbers
    doc: What a division that rounds towards zero leaves over. It has the sign of x1.
    kernel: y = fmod(x1, x2)
    reference: np.fmod(x1, x2)

  pow:
    <<: *of_two_numbers
    doc: x1 to the power x2. For integers, a negative power is truncated.
    kernel: y = x1 ** x2
    autocast: float32
    examples:
      - {x1: [2, 3, 0, 1], x2: [3, 2, 0, 7], y: [8, 9, 1, 1]}
      - {x1: [-2, -1], x2: [3, -3], y: [-8, -1]}
      - {x1: [0.25, -1], x2: [-0.5, 0.5], y: [2, .nan]}

  maximum:
    <<: *of_two_numbers
    doc: The larger of x1 and x2, or NaN if either is NaN.
    kernel: y = maximum(x1, x2)
    reference: np.maximum(x1, x2)
    types: {T: any}

  minimum:
    <<: *of_two_numbers
    doc: The smaller of x1 and x2, or NaN if either is NaN.
    kernel: y = minimum(x1, x2)
    reference: np.minimum(x1, x2)
    types: {T: any}

  scale_for_squares:
    doc: >
      A power of two that brings a size of 2^30 or more, or of less than 2^-30, near 1. It is 1 for any
      other size. Values of that size can be squared and summed once they are multiplied by it.
    inputs: {x: T}
    outputs: {y: T}
    types: {T: [float32, float64]}
    shape: x.shape
    kernel: y = scale_for_squares(x)
    grad: none
    examples:
      - {x: [3, 0, .inf, 6442450944], y: [1, 1, 1, 2.3283064365386963e-10]}

  gap_between:
    <<: *of_two_numbers
    doc: x1 - x2, but 0 for equal infinities too.
    kernel: y = gap_between(x1, x2)
    types: {T: floats}
    examples:
      - {x1: [3, .inf, .inf], x2: [1, .inf, 2], y: [2, 0, .inf]}

  squared_difference:
    <<: *of_two_numbers
    doc: The square of x1 minus x2.
    kernel: y = square(x1 - x2)
    reference: np.square(x1 - x2)

  nextafter:
    <<: *of_two_numbers
    doc: The float that follows x1 in the direction of x2.
    kernel: y = nextafter(x1, x2)
    types: {T: [float32, float64]}
    grad: none
    examples:
      - {x1: [2, .nan, .inf], x2: [2, 1, .inf], y: [2, .nan, .inf]}

  negative:
    <<: &of_a_number
      inputs: {x: T}
      outputs: {y: T}
      types: {T: numbers}
      shape: x.shape
      grad: auto
    doc: Minus x.
    kernel: y = -x
    reference: np.negative(x)

  positive:
    <<: *of_a_number
    doc: A copy of x.
    kernel: y = x
    reference: np.positive(x)

  abs:
    <<: *of_a_number
    doc: The absolute value of x.
    kernel: y = abs(x)
    reference: np.abs(x)

  square:
    <<: *of_a_number
    doc: x times x.
    kernel: y = square(x)
    reference: np.square(x)

  sign:
    <<: *of_a_number
    doc: -1 where x is negative, 1 where it is positive, 0 at either zero, and NaN at NaN.
    kernel: y = sign(x)
    reference: np.sign(x)
    grad: none

  floor:
    <<: *of_a_number
    doc: x rounded down.
    kernel: y = floor(x)
    reference: np.floor(x)
    grad: none

  ceil:
    <<: *of_a_number
    doc: x rounded up.
    kernel: y = ceil(x)
    reference: np.ceil(x)
    grad: none

  trunc:
    <<: *of_a_number
    doc: x rounded towards zero.
    kernel: y = trunc(x)
    reference: np.trunc(x)
    grad: none

  round:
    <<: *of_a_number
    doc: x rounded to the nearest whole number, and to the even one at a tie.
    kernel: y = round(x)
    reference: np.round(x)
    grad: none

  fma:
    doc: x1 times x2, plus x3, with one rounding in the compute type.
    inputs: {x1: T, x2: T, x3: T}
    outputs: {y: T}
    types: {T: floats}
    shape: broadcast(x1, x2, x3)
    kernel: y = fma(x1, x2, x3)
    grad: auto
    examples:
      - {x1: [2, -3], x2: [4, 2], x3: 1, y: [9, -5]}

  where:
    doc: x1 where the condition holds, and x2 elsewhere.
    inputs: {condition: bool, x1: T, x2: T}
    outputs: {y: T}
    types: {T: any}
    shape: broadcast(condition, x1, x2)
    kernel: y = where(condition, x1, x2)
    grad: auto
    reference: np.where(condition, x1, x2)

  clip:
    doc: x, but at least min and at most max. Where the bounds cross, it is max.
    inputs: {x: T, min: "T?", max: "T?"}
    outputs: {y: T}
    types: {T: numbers}
    shape: broadcast(x, min, max)
    kernel: |
      raised = x if min is None else where(x < min or isnan(min), min, x)
      y = raised if max is None else where(raised > max or isnan(max), max, raised)
    grad: auto
    reference: np.clip(x, min, max)
    examples:
      - {x: [1, 5, 9], min: 2, max: 6, y: [2, 5, 6]}
      - {x: [1, 9], min: 6, max: 2, y: [2, 2]}

  tril:
    <<: &triangle
      inputs: {x: T}
      attrs: {k: {type: int, default: 0, keyword: true}}
      outputs: {y: T}
      types: {T: any}
      require: [x.ndim >= 2]
      shape: x.shape
      grad: auto
      samples:
        - {x: [5, n]}
        - {x: [2, n, 3], k: -1}
    doc: Each matrix of x, with zeros above diagonal k.
    kernel: y = where(coord(-1) - coord(-2) <= k, x, 0)
    reference: np.tril(x, k)

  triu:
    <<: *triangle
    doc: Each matrix of x, with zeros below diagonal k.
    kernel: y = where(coord(-1) - coord(-2) >= k, x, 0)
    reference: np.triu(x, k)

  astype:
    doc: A copy of x in another dtype. A float saturates as an integer, and NaN gives 0.
    inputs: {x: T}
    attrs: {dtype: {type: dtype}}
    outputs: {y: U}
    types: {T: any, U: {attr: dtype}}
    shape: x.shape
    kernel: y = cast(x, U)
    grad: auto
    examples:
      - {x: [-5, 2.5, 320, .nan], dtype: uint8, y: [0, 2, 255, 0]}
      - {x: [0, 3], dtype: bool, y: [0, 1]}

  # --- New tensors ---

  full:
    doc: A tensor whose elements are all fill_value.
    attrs:
      shape: {type: ints}
      fill_value: {type: scalar}
      dtype: {type: dtype, default: float64, keyword: true}
    outputs: {y: U}
    types: {U: {attr: dtype}}
    require: &no_negative_size
      - all(size >= 0 for size in shape)
    shape: shape
    kernel: y = fill_value
    grad: none
    samples:
      - {shape: [3, 700], fill_value: 7}
      - {shape: [], fill_value: 1}
      - {shape: [2, 0], fill_value: 0}
    examples:
      - {shape: [2], fill_value: 1152921504606846977, dtype: int64, y: [1152921504606846977, 1152921504606846977]}

  arange:
    doc: start, start + step and so on, up to but without stop.
    attrs:
      start: {type: scalar}
      stop: {type: scalar}
      step: {type: scalar, default: 1}
      dtype: {type: dtype, default: int64, keyword: true}
    outputs: {y: U}
    types: {U: {attr: dtype, among: numbers}, C: compute_type(U)}
    require: [step != 0]
    shape: "[steps(start, stop, step)]"
    kernel: y = start + cast(coord(0), C) * step
    grad: none
    samples:
      - {start: 0, stop: 100}
      - {start: 70000, stop: -3, step: -1}
      - {start: 5, stop: 2}
    examples:
      - {start: 7, stop: 0, step: -3, y: [7, 4, 1]}
      - {start: 0.5, stop: 1.1, step: 0.25, dtype: float32, y: [0.5, 0.75, 1]}
      - {start: 1152921504606846977, stop: 1152921504606846979, y: [1152921504606846977, 1152921504606846978]}

  linspace:
    doc: num evenly spaced numbers from start to stop.
    attrs:
      start: {type: float}
      stop: {type: float}
      num: {type: int}
      dtype: {type: dtype, default: float64, keyword: true}
      endpoint: {type: bool, default: true, keyword: true}
    outputs: {y: U}
    types: {U: {attr: dtype, among: floats}}
    require: [num >= 0]
    shape: "[num]"
    kernel: |
      gaps = maximum(num - endpoint, 1)
      between = start + cast(coord(0), float64) * ((stop - start) / gaps)
      y = where(coord(0) == 0, start, where(coord(0) == gaps, stop, between))
    grad: none
    reference: np.linspace(start, stop, num, endpoint)
    samples:
      - {start: -1, stop: 2.5, num: 777}
      - {start: 3, stop: 4, num: 1}
    examples:
      - {start: 0, stop: 1, num: 3, y: [0, 0.5, 1]}
      - {start: 0, stop: 1, num: 2, endpoint: false, y: [0, 0.5]}

  eye:
    doc: A matrix with ones on diagonal k, and zeros elsewhere. Without n_cols it is square.
    attrs:
      n_rows: {type: int}
      n_cols: {type: "int?", default: null}
      k: {type: int, default: 0, keyword: true}
      dtype: {type: dtype, default: float64, keyword: true}
    outputs: {y: U}
    types: {U: {attr: dtype}}
    require:
      - n_rows >= 0 and (n_cols is None or n_cols >= 0)
    shape: "[n_rows, n_rows if n_cols is None else n_cols]"
    kernel: y = coord(1) - coord(0) == k
    grad: none
    samples:
      - {n_rows: 300}
      - {n_rows: 3, n_cols: 70, k: 2}
    examples:
      - {n_rows: 2, n_cols: 3, k: 1, y: [[0, 1, 0], [0, 0, 1]]}

  # --- Random numbers. The same seed and offset give the same numbers. ---

  uniform:
    <<: &random_numbers
      inputs: {seed: I, offset: "J?"}
      outputs: {y: U}
      types: {I: ints, J: ints, U: {attr: dtype, among: floats}, C: compute_type(U)}
      shape: shape
      grad: none
      samples:
        - {seed: [], offset: [], shape: [3, 700]}
        - {seed: [], offset: [], shape: [70000]}
        - {seed: [], offset: [], shape: []}
    doc: Random numbers from low up to but without high, with 24 random bits, or 48 in float64.
    attrs:
      shape: {type: ints}
      low: {type: float, default: 0}
      high: {type: float, default: 1}
      dtype: {type: dtype, default: float32, keyword: true}
    positional: [shape, low, high]
    require:
      - seed.ndim == 0 and (offset is None or offset.ndim == 0)
      - all(size >= 0 for size in shape)
      - low <= high
    kernel: |
      key = cast(seed, int64)
      counter = 0 if offset is None else cast(offset, int64)
      coarse = cast(uniform(key, counter), C)
      unit = coarse + uniform(key, ~counter) * 2 ** -24.0 if finfo(U).eps < 1e-9 else coarse
      half = unit * (high / 2 - low / 2)  # The whole width might overflow.
      number = cast(low + half + half, U)
      y = where(number == cast(high, U), low, number)
    examples:  # Philox4x32-10's published answer for a key and a counter of zeros.
      - {seed: 0, shape: [4], y: [0.39904642, 0.88052016, 0.73571277, 0.60548180]}

  normal:
    <<: *random_numbers
    doc: Normally distributed random numbers, each from two uniform ones of 24 bits.
    attrs:
      shape: {type: ints}
      mean: {type: float, default: 0}
      std: {type: float, default: 1}
      dtype: {type: dtype, default: float32, keyword: true}
    positional: [shape, mean, std]
    require:
      - seed.ndim == 0 and (offset is None or offset.ndim == 0)
      - all(size >= 0 for size in shape)
      - std >= 0
    kernel: |
      key = cast(seed, int64)
      counter = 0 if offset is None else cast(offset, int64)
      radius = sqrt(-2 * log(1 - cast(uniform(key, counter), C)))
      y = mean + std * radius * cos(2 * pi * cast(uniform(key, ~counter), C))
    examples:
      - {seed: 1, shape: [2], mean: 3, std: 0, y: [3, 3]}

  dropout:
    doc: >
      Zeroes each element with probability p, and scales the others by 1 / (1 - p). The mask is true
      where an element is kept, as dropout_grad takes it.
    inputs: {x: T, seed: I, offset: "J?"}
    attrs:
      p: {type: float, default: 0.5}
      training: {type: bool, default: true}
    positional: [x, p, training]
    outputs: {y: T, mask: bool}
    types: {T: floats, I: ints, J: ints}
    require:
      - 0 <= p <= 1
      - seed.ndim == 0 and (offset is None or offset.ndim == 0)
    shape: x.shape
    kernel: |
      rate = p if training else 0
      mask = uniform(cast(seed, int64), 0 if offset is None else cast(offset, int64)) >= rate
      y = where(mask, x * (1 / (1 - rate)), 0)
    grad: auto
    samples:
      - {x: [3, n], seed: [], offset: [], p: 0.3}
    examples:
      - {x: [3, -4], seed: 1, p: 1, y: [0, 0], mask: [0, 0]}
      - {x: [3, -4], seed: 1, p: 0, y: [3, -4], mask: [1, 1]}
      - {x: [1, 2, 3, 4], seed: 0, p: 0.75, y: [0, 8, 0, 0], mask: [0, 1, 0, 0]}

  # --- Real functions. Integers give float64. ---

  sqrt:
    <<: &real_function
      inputs: {x: T}
      outputs: {y: U}
      types: {T: numbers, U: float_type(T)}
      shape: x.shape
      grad: auto
    doc: The square root of x.
    kernel: y = sqrt(cast(x, U))
    reference: np.sqrt(x)

  rsqrt:
    <<: *real_function
    doc: One over the square root of x.
    kernel: y = rsqrt(cast(x, U))
    autocast: float32
    reference: 1 / np.sqrt(x)

  reciprocal:
    <<: *real_function
    doc: One over x.
    kernel: y = reciprocal(cast(x, U))
    autocast: float32
    reference: 1 / x

  exp:
    <<: *real_function
    doc: e to the power x.
    kernel: y = exp(cast(x, U))
    autocast: float32
    reference: np.exp(x)

  expm1:
    <<: *real_function
    doc: exp(x) - 1, accurate near 0.
    kernel: y = expm1(cast(x, U))
    autocast: float32
    reference: np.expm1(x)

  log:
    <<: *real_function
    doc: The natural logarithm of x.
    kernel: y = log(cast(x, U))
    autocast: float32
    reference: np.log(x)

  log1p:
    <<: *real_function
    doc: log(1 + x), accurate near 0.
    kernel: y = log1p(cast(x, U))
    autocast: float32
    reference: np.log1p(x)

  log2:
    <<: *real_function
    doc: The logarithm of x to base 2.
    kernel: y = log2(cast(x, U))
    autocast: float32
    reference: np.log2(x)

  log10:
    <<: *real_function
    doc: The logarithm of x to base 10.
    kernel: y = log10(cast(x, U))
    autocast: float32
    reference: np.log10(x)

  sin:
    <<: *real_function
    doc: The sine of x, which is in radians.
    kernel: y = sin(cast(x, U))
    reference: np.sin(x)

  cos:
    <<: *real_function
    doc: The cosine of x, which is in radians.
    kernel: y = cos(cast(x, U))
    reference: np.cos(x)

  tan:
    <<: *real_function
    doc: The tangent of x, which is in radians.
    kernel: y = tan(cast(x, U))
    autocast: float32
    reference: np.tan(x)

  asin:
    <<: *real_function
    doc: The inverse sine of x.
    kernel: y = asin(cast(x, U))
    autocast: float32
    reference: np.asin(x)

  acos:
    <<: *real_function
    doc: The inverse cosine of x.
    kernel: y = acos(cast(x, U))
    autocast: float32
    reference: np.acos(x)

  atan:
    <<: *real_function
    doc: The inverse tangent of x.
    kernel: y = atan(cast(x, U))
    reference: np.atan(x)

  sinh:
    <<: *real_function
    doc: The hyperbolic sine of x.
    kernel: y = sinh(cast(x, U))
    autocast: float32
    reference: np.sinh(x)

  cosh:
    <<: *real_function
    doc: The hyperbolic cosine of x.
    kernel: y = cosh(cast(x, U))
    autocast: float32
    reference: np.cosh(x)

  tanh:
    <<: *real_function
    doc: The hyperbolic tangent of x.
    kernel: y = tanh(cast(x, U))
    reference: np.tanh(x)

  asinh:
    <<: *real_function
    doc: The inverse hyperbolic sine of x.
    kernel: y = asinh(cast(x, U))
    reference: np.asinh(x)

  acosh:
    <<: *real_function
    doc: The inverse hyperbolic cosine of x.
    kernel: y = acosh(cast(x, U))
    reference: np.acosh(x)

  atanh:
    <<: *real_function
    doc: The inverse hyperbolic tangent of x.
    kernel: y = atanh(cast(x, U))
    reference: np.atanh(x)

  erf:
    <<: *real_function
    doc: The error function of x.
    kernel: y = erf(cast(x, U))
    reference: scipy.special.erf(x)

  erfc:
    <<: *real_function
    doc: 1 - erf(x), accurate for large x.
    kernel: y = erfc(cast(x, U))
    examples:
      - {x: [0, 1, 4, -.inf], y: [1, 0.157299207, 1.54172579e-8, 2]}

  sigmoid:
    <<: *real_function
    doc: 1 / (1 + exp(-x)).
    kernel: y = sigmoid(cast(x, U))
    reference: scipy.special.expit(x)

  softplus:
    <<: *real_function
    doc: log(1 + exp(beta * x)) / beta, or x itself where beta * x exceeds the threshold. From 40 on, that is exact.
    attrs: {beta: {type: float, default: 1}, threshold: {type: float, default: 40}}
    kernel: |
      real = cast(x, U)
      y = where(real * beta > threshold, real, softplus(real * beta) / beta)
    autocast: float32
    reference: np.where(x * beta > threshold, x, np.logaddexp(x * beta, 0) / beta)

  divide:
    <<: &real_function_of_two
      inputs: {x1: T, x2: T}
      outputs: {y: U}
      types: {T: numbers, U: float_type(T)}
      shape: broadcast(x1, x2)
      grad: auto
    doc: x1 over x2.
    kernel: y = cast(x1, U) / cast(x2, U)
    reference: np.divide(x1, x2)
    types: {T: any, U: float_type(T)}

  atan2:
    <<: *real_function_of_two
    doc: The angle of the point (x2, x1), from -pi to pi.
    kernel: y = atan2(cast(x1, U), cast(x2, U))
    reference: np.atan2(x1, x2)

  hypot:
    <<: *real_function_of_two
    doc: The square root of x1 ** 2 + x2 ** 2, without overflow.
    kernel: y = hypot(cast(x1, U), cast(x2, U))
    reference: np.hypot(x1, x2)

  logaddexp:
    <<: *real_function_of_two
    doc: log(exp(x1) + exp(x2)), without overflow.
    kernel: y = logaddexp(cast(x1, U), cast(x2, U))
    reference: np.logaddexp(x1, x2)

  copysign:
    <<: *real_function_of_two
    doc: The size of x1 with the sign of x2.
    kernel: y = copysign(cast(x1, U), cast(x2, U))
    reference: np.copysign(x1, x2)

  # --- Activations ---

  relu:
    <<: *of_a_number
    doc: x where it is positive or NaN, and 0 elsewhere. Its gradient at 0 is 0.
    kernel: y = where(x <= 0, 0, x)
    reference: np.maximum(x, 0)

  relu6:
    <<: &activation
      inputs: {x: T}
      outputs: {y: T}
      types: {T: floats}
      shape: x.shape
      grad: auto
    doc: x, but at least 0 and at most 6.
    kernel: y = where(x <= 0, 0, where(x >= 6, 6, x))
    reference: np.clip(x, 0, 6)

  leaky_relu:
    <<: *activation
    doc: x where it is positive, and x times negative_slope elsewhere.
    attrs: {negative_slope: {type: float, default: 0.01}}
    kernel: y = where(x > 0, x, x * negative_slope)
    reference: np.where(x > 0, x, x * negative_slope)

  elu:
    <<: *activation
    doc: x where it is positive, and alpha * (exp(x) - 1) elsewhere.
    attrs: {alpha: {type: float, default: 1}}
    kernel: y = where(x > 0, x, alpha * expm1(x))
    reference: np.where(x > 0, x, alpha * np.expm1(x))

  selu:
    <<: *activation
    doc: The scaled ELU of self-normalizing networks.
    kernel: y = 1.0507009873554805 * elu(x, 1.6732632423543772)
    examples:
      - {x: [2, 0, -1], y: [2.10140197, 0, -1.11133074]}

  gated:
    doc: >
      x times a gate that rises from 0 to 1 with x. Beyond 1000 either way the gate counts as exactly
      0 or 1, so that an infinite x gives the limit, and so does its gradient.
    inputs: {x: T, gate: T}
    outputs: {y: T}
    types: {T: floats}
    shape: broadcast(x, gate)
    kernel: y = where(abs(x) > 1000, where(x > 0, x, -0.0), x * gate)
    grad: auto
    examples:
      - {x: [2, -.inf, .inf], gate: [0.5, 0, 1], y: [1, 0, .inf]}

  gelu:
    <<: *activation
    doc: x times the normal distribution function of x, or that function's tanh approximation.
    attrs: &gelu_form
      approximate: {type: [none, tanh], default: none}
    kernel: |
      exact = 0.5 * erfc(x * -sqrt(0.5))  # 1 + erf would cancel in the left tail.
      close = sigmoid(x * (sqrt(8 / pi) + sqrt(8 / pi) * 0.044715 * x * x))
      y = gated(x, exact if approximate == "none" else close)
    examples:
      - {x: [1, 0, -0.5], y: [0.841344746, 0, -0.154268769]}
      - {x: [1, -0.5], approximate: tanh, y: [0.841191991, -0.154285990]}

  geglu:
    doc: GELU of the gate, times the value.
    inputs: {gate: T, value: T}
    attrs: *gelu_form
    outputs: {y: T}
    types: {T: floats}
    shape: broadcast(gate, value)
    kernel: y = gelu(gate, approximate) * value
    grad: auto
    examples:
      - {gate: [1, 0], value: 2, y: [1.682689492, 0]}

  silu:
    <<: *activation
    doc: x times its sigmoid.
    kernel: y = gated(x, sigmoid(x))
    reference: np.maximum(x, -1e300) * scipy.special.expit(x)

  mish:
    <<: *activation
    doc: x times the tanh of its softplus.
    kernel: y = gated(x, tanh(softplus(x)))
    reference: np.maximum(x, -1e300) * np.tanh(np.logaddexp(x, 0))

  logsigmoid:
    <<: *activation
    doc: The logarithm of the sigmoid of x, without overflow.
    kernel: y = -softplus(-x)
    reference: scipy.special.log_expit(x)

  softsign:
    <<: *activation
    doc: x / (1 + abs(x)).
    kernel: |
      # The slope of the quotient would cancel for a large x.
      y = where(abs(x) < 1, x / (1 + abs(x)), sign(x) * (1 - 1 / (1 + abs(x))))
    reference: np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))

  hardsigmoid:
    <<: *activation
    doc: x / 6 + 1 / 2, but at least 0 and at most 1.
    kernel: y = where(x <= -3, 0, where(x >= 3, 1, (x + 3) / 6))
    reference: np.clip(x + 3, 0, 6) / 6

  hardswish:
    <<: *activation
    doc: x times its hard sigmoid.
    kernel: y = where(x <= -3, 0, where(x >= 3, x, x * (x + 3) / 6))
    reference: np.where(x <= -3, 0, x * (np.clip(x + 3, 0, 6) / 6))

  # --- Comparisons, logic and bits ---

  equal:
    <<: &comparison
      inputs: {x1: A, x2: B}
      outputs: {y: bool}
      types: {A: any, B: any, P: "compared_type(A, B)", Q: "compared_type(B, A)"}
      shape: broadcast(x1, x2)
      grad: none
    doc: True where x1 == x2.
    kernel: y = cast(x1, P) == cast(x2, Q)
    reference: np.equal(x1, x2)

  not_equal:
    <<: *comparison
    doc: True where x1 != x2.
    kernel: y = cast(x1, P) != cast(x2, Q)
    reference: np.not_equal(x1, x2)

  less:
    <<: *comparison
    doc: True where x1 < x2.
    kernel: y = cast(x1, P) < cast(x2, Q)
    reference: np.less(x1, x2)

  less_equal:
    <<: *comparison
    doc: True where x1 <= x2.
    kernel: y = cast(x1, P) <= cast(x2, Q)
    reference: np.less_equal(x1, x2)

  greater:
    <<: *comparison
    doc: True where x1 > x2.
    kernel: y = cast(x1, P) > cast(x2, Q)
    reference: np.greater(x1, x2)

  greater_equal:
    <<: *comparison
    doc: True where x1 >= x2.
    kernel: y = cast(x1, P) >= cast(x2, Q)
    reference: np.greater_equal(x1, x2)

  logical_and:
    <<: &connective
      inputs: {x1: A, x2: B}
      outputs: {y: bool}
      types: {A: any, B: any}
      shape: broadcast(x1, x2)
      grad: none
    doc: True where x1 and x2 are both nonzero.
    kernel: y = cast(x1, bool) and cast(x2, bool)
    reference: np.logical_and(x1, x2)

  logical_or:
    <<: *connective
    doc: True where x1 or x2 is nonzero.
    kernel: y = cast(x1, bool) or cast(x2, bool)
    reference: np.logical_or(x1, x2)

  logical_xor:
    <<: *connective
    doc: True where just one of x1 and x2 is nonzero.
    kernel: y = cast(x1, bool) != cast(x2, bool)
    reference: np.logical_xor(x1, x2)

  bitwise_and:
    <<: &of_two_bit_fields
      inputs: {x1: T, x2: T}
      outputs: {y: T}
      types: {T: [bool, ints]}
      shape: broadcast(x1, x2)
      grad: none
    doc: The bits that x1 and x2 both have.
    kernel: y = x1 & x2
    reference: np.bitwise_and(x1, x2)

  bitwise_or:
    <<: *of_two_bit_fields
    doc: The bits that x1 or x2 has.
    kernel: y = x1 | x2
    reference: np.bitwise_or(x1, x2)

  bitwise_xor:
    <<: *of_two_bit_fields
    doc: The bits that just one of x1 and x2 has.
    kernel: y = x1 ^ x2
    reference: np.bitwise_xor(x1, x2)

  bitwise_left_shift:
    <<: *of_two_bit_fields
    doc: x1 shifted left by x2 bits. A shift by the width or more gives 0.
    kernel: y = x1 << x2
    reference: np.left_shift(x1, x2)
    types: {T: ints}

  bitwise_right_shift:
    <<: *of_two_bit_fields
    doc: x1 shifted right by x2 bits. A shift by the width or more gives 0, or -1.
    kernel: y = x1 >> x2
    reference: np.right_shift(x1, x2)
    types: {T: ints}

  bitwise_invert:
    <<: *of_a_number
    doc: x with each bit flipped.
    kernel: y = ~x
    reference: np.invert(x)
    types: {T: [bool, ints]}
    grad: none

  logical_not:
    <<: &predicate
      inputs: {x: T}
      outputs: {y: bool}
      types: {T: any}
      shape: x.shape
      grad: none
    doc: True where x is zero.
    kernel: y = not cast(x, bool)
    reference: np.logical_not(x)

  signbit:
    <<: *predicate
    doc: True where the sign bit of x is set.
    kernel: y = signbit(cast(x, U))
    reference: np.signbit(x)
    types: {T: numbers, U: float_type(T)}

  isnan:
    <<: *predicate
    doc: True where x is NaN.
    kernel: y = isnan(x)
    reference: np.isnan(x)

  isinf:
    <<: *predicate
    doc: True where x is an infinity of either sign.
    kernel: y = isinf(x)
    reference: np.isinf(x)

  isfinite:
    <<: *predicate
    doc: True where x is neither NaN nor an infinity.
    kernel: y = isfinite(x)
    reference: np.isfinite(x)

  # --- Reductions ---

  float_status:
    doc: A flag for overflow checks. It is 1 if x holds a NaN or an infinity, and 0 otherwise.
    inputs: {x: T}
    outputs: {flag: float32}
    types: {T: floats}
    shape: "[1]"
    over: all
    kernel: flag = any(not isfinite(x))
    grad: none
    reference: "[0 if np.isfinite(x).all() else 1]"
    examples:
      - {x: [2, .nan, 3], flag: [1]}
      - {x: [], flag: [0]}

  sum:
    doc: >
      The sum along the given axes, or along all. x is cast to dtype first. Without a dtype, bools
      and integers are summed in 64 bits.
    inputs: {x: T}
    attrs:
      axis: {type: "axes?", default: null, keyword: true}
      dtype: {type: "dtype?", default: null, keyword: true}
      keepdims: {type: bool, default: false, keyword: true}
    outputs: {y: U}
    types: {T: any, U: {attr: dtype, else: sum_type(T)}}
    shape: reduced(x, axis, keepdims)
    over: axis
    kernel: y = sum(cast(x, U))
    grad: auto
    autocast: float32
    reference: np.sum(x, axis=axis, dtype=dtype, keepdims=keepdims)
    examples:
      - {x: [[1, 2], [3, 4]], axis: 0, y: [4, 6]}
      - {x: [1.5, 1.5], dtype: int8, y: 2}
      - {x: [1], axis: 1, raises: ValueError}
      - {x: [[1]], axis: [0, -2], raises: ValueError}

  prod:
    doc: >
      The product along the given axes, or along all. x is cast to dtype first. Without a dtype,
      bools and integers are multiplied in 64 bits.
    inputs: {x: T}
    attrs:
      axis: {type: "axes?", default: null, keyword: true}
      dtype: {type: "dtype?", default: null, keyword: true}
      keepdims: {type: bool, default: false, keyword: true}
    outputs: {y: U}
    types: {T: any, U: {attr: dtype, else: sum_type(T)}}
    shape: reduced(x, axis, keepdims)
    over: axis
    kernel: y = prod(cast(x, U))
    grad: auto
    autocast: float32
    examples:
      - {x: [[1, 2], [3, 4]], axis: 0, y: [3, 8]}
      - {x: [], y: 1}

  mean:
    <<: &reduction
      inputs: {x: T}
      attrs:
        axis: {type: "axes?", default: null, keyword: true}
        keepdims: {type: bool, default: false, keyword: true}
      types: {T: any}
      shape: reduced(x, axis, keepdims)
      over: axis
    doc: The mean along the given axes, or along all. Bools and integers give float64.
    outputs: {y: U}
    types: {T: any, U: float_type(T)}
    kernel: y = mean(cast(x, U))
    grad: auto
    examples:
      - {x: [[1, 2], [4, 4]], axis: 0, y: [2.5, 3]}
      - {x: [], y: .nan}
    unstable:
      overflow: The sum of the terms overflows, although their mean would fit.

  max:
    <<: *reduction
    doc: The largest element along the given axes, or along all. NaN if there is one.
    outputs: {y: T}
    require: &no_empty_axis
      - all(size > 0 or kept == 0 for size, kept in zip(x.shape, reduced(x, axis, True)))
    kernel: y = max(x)
    grad: auto
    reference: np.max(x, axis=axis, keepdims=keepdims)

  min:
    <<: *reduction
    doc: The smallest element along the given axes, or along all. NaN if there is one.
    outputs: {y: T}
    require: *no_empty_axis
    kernel: y = min(x)
    grad: auto
    reference: np.min(x, axis=axis, keepdims=keepdims)

  any:
    <<: *reduction
    doc: True if some element along the given axes, or along all, is nonzero.
    outputs: {y: bool}
    kernel: y = any(x)
    grad: none
    reference: np.any(x, axis=axis, keepdims=keepdims)

  all:
    <<: *reduction
    doc: True if every element along the given axes, or along all, is nonzero.
    outputs: {y: bool}
    kernel: y = all(x)
    grad: none
    reference: np.all(x, axis=axis, keepdims=keepdims)

  count_nonzero:
    <<: *reduction
    doc: How many elements along the given axes, or along all, are nonzero.
    outputs: {y: int64}
    kernel: y = sum(cast(x, bool))
    grad: none
    reference: np.count_nonzero(x, axis=axis, keepdims=keepdims)

  argmax:
    <<: &search
      inputs: {x: T}
      attrs:
        axis: {type: "int?", default: null, keyword: true}
        keepdims: {type: bool, default: false, keyword: true}
      outputs: {y: int64}
      types: {T: any}
      require: *no_empty_axis
      shape: reduced(x, axis, keepdims)
      over: axis
      grad: none
    doc: The index of the first NaN, or else of the first largest element, along an axis or in row-major order.
    kernel: y = argmax(x)
    reference: np.argmax(x, axis=axis, keepdims=keepdims)

  argmin:
    <<: *search
    doc: The index of the first NaN, or else of the first smallest element, along an axis or in row-major order.
    kernel: y = argmin(x)
    reference: np.argmin(x, axis=axis, keepdims=keepdims)

  var:
    <<: &dispersion
      inputs: {x: T}
      attrs:
        axis: {type: "axes?", default: null, keyword: true}
        correction: {type: float, default: 0, keyword: true}
        keepdims: {type: bool, default: false, keyword: true}
      outputs: {y: U}
      types: {T: any, U: float_type(T)}
      shape: reduced(x, axis, keepdims)
      over: axis
      grad: auto
    doc: >
      The variance along the given axes, or along all. The divisor is the count minus correction,
      and the result is NaN unless that is positive.
    kernel: |
      value = cast(x, U)
      # As in layer_norm. Halves, and terms that are scaled before they are summed, cannot overflow.
      first = minimum(maximum(sum(value * (1 / count())), min(value)), max(value))
      rough = value * 0.5 - stop_gradient(first * 0.5)
      half = rough - sum(rough * (1 / count()))
      y = sum(half * (4 / (count() - correction)) * half) * (1 if count() > correction else nan)
    examples:
      - {x: [[1, 2], [3, 8]], axis: 0, y: [1, 9]}
      - {x: [1, 2, 3], correction: 1, y: 1}
      - {x: [1, 2], correction: 2, y: .nan}
    unstable: &infinite_row
      infinity: One infinite element makes the mean or the scale infinite, and the result NaN.

  std:
    <<: *dispersion
    doc: The square root of var. Where it is 0, so is its gradient.
    kernel: |
      value = cast(x, U)  # The rest is as in layer_norm.
      scale = scale_for_squares(max(value) * 0.5 - min(value) * 0.5)
      rough = value * scale - stop_gradient(sum(value * (1 / count())) * scale)
      divisor = count() - correction if count() > correction else nan
      variance = sum(square(rough - mean(rough))) / divisor
      y = where(variance == 0, 0, sqrt(variance) / scale)
    examples:
      - {x: [[1, 2], [3, 8]], axis: 0, y: [1, 3]}
    unstable: *infinite_row

  logsumexp:
    <<: *reduction
    doc: log(sum(exp(x))) along the given axes, or along all, without overflow. A row of -inf has no gradient.
    attrs:
      axis: {type: "axes?", default: null}
      keepdims: {type: bool, default: false}
    outputs: {y: T}
    types: {T: floats}
    kernel: |
      top = stop_gradient(max(x))
      y = where(top == -inf, -inf, log(sum(exp(gap_between(x, top)))) + top)
    grad: auto
    autocast: float32
    examples:
      - {x: [[0, 0], [96, -96], [-.inf, -.inf]], axis: 1, y: [0.693147181, 96, -.inf]}

  # --- Rows: reductions whose results flow back into the elements ---

  softmax:
    <<: &of_scores
      inputs: {x: T}
      attrs: {axis: {type: int, default: -1}}
      outputs: {y: T}
      types: {T: floats}
      shape: x.shape
      over: axis
      grad: auto
    doc: exp(x), scaled to sum to 1 along an axis. A row of -inf gives NaN, and has no gradient.
    kernel: |
      top = stop_gradient(max(x))
      weight = exp(gap_between(x, top))
      y = where(top == -inf, nan, weight * (1 / sum(weight)))
    autocast: float32
    examples:
      - {x: [[0, 1], [96, -.inf]], y: [[0.268941421, 0.731058579], [1, 0]]}

  log_softmax:
    <<: *of_scores
    doc: The logarithm of softmax, without overflow.
    kernel: |
      top = stop_gradient(max(x))
      shifted = gap_between(x, top)
      y = where(top == -inf, nan, shifted - log(sum(exp(shifted))))
    autocast: float32
    examples:
      - {x: [[0, 1], [96, -96]], y: [[-1.31326169, -0.313261688], [0, -192]]}

  counted_log_softmax:
    <<: *of_scores
    doc: >
      log_softmax in the rows that count, and 0 in the others. Those have no gradient, whatever they
      hold. counts has the shape of x without the axis.
    inputs: {x: T, counts: bool}
    require:
      - counts.shape == removed(x, axis)
    kernel: |
      top = stop_gradient(max(x))
      shifted = gap_between(x, top)
      scores = where(top == -inf, nan, shifted - log(sum(exp(shifted))))
      y = where(expand_dims(counts, axis), scores, 0)
    samples: [{x: [3, n], counts: [3], axis: -1}, {x: [n, 5], counts: [5], axis: 0}]
    examples:
      - {x: [[0, 1], [.nan, 2]], counts: [true, false], y: [[-1.31326169, -0.313261688], [0, 0]]}

  rms_norm:
    doc: Divides each row by its root mean square, and multiplies it by weight.
    inputs: {x: T, weight: "W?"}
    attrs: {eps: {type: float, default: 1e-6}}
    outputs: {y: T}
    types: {T: floats, W: [T, float32]}
    require:
      - weight is None or weight.shape == x.shape[-1:]
    shape: x.shape
    over: -1
    kernel: |
      scale = scale_for_squares(maximum(max(abs(x)), sqrt(abs(eps))))
      scaled = x * scale
      unit = scaled * rsqrt(mean(scaled * scaled) + eps * scale * scale)
      y = unit if weight is None else unit * weight
    grad: auto
    autocast: float32
    samples: [{x: [3, n], weight: [n]}, {x: [n, 8], weight: [8]}]
    examples:
      - {x: [[1, 7]], weight: [5, 10], eps: 0, y: [[1, 14]]}
    unstable: *infinite_row

  layer_norm:
    doc: >
      Gives x the mean 0 and the variance 1 along the given axes, then applies weight and bias, which
      have the shape of the last axes of x.
    inputs: {x: T, weight: "W?", bias: "B?"}
    attrs:
      eps: {type: float, default: 1e-5}
      axis: {type: axes, default: -1, keyword: true}
    outputs: {y: T}
    types: {T: floats, W: [T, float32], B: [T, float32]}
    require:
      - weight is None or weight.shape == x.shape[max(x.ndim - weight.ndim, 0):]
      - bias is None or bias.shape == x.shape[max(x.ndim - bias.ndim, 0):]
      - len(broadcast(weight, bias)) <= len(axis)
    shape: x.shape
    over: axis
    kernel: |
      scale = scale_for_squares(maximum(max(x) * 0.5 - min(x) * 0.5, sqrt(abs(eps))))
      # The first mean is rounded at the size of x, so a second takes out what it has left.
      rough = x * scale - stop_gradient(sum(x * (1 / count())) * scale)
      centred = rough - mean(rough)
      unit = centred * rsqrt(mean(centred * centred) + eps * scale * scale)
      scaled = unit if weight is None else unit * weight
      y = scaled if bias is None else scaled + bias
    grad: auto
    autocast: float32
    samples:
      - {x: [3, n], weight: [n], bias: [n], axis: -1}
      - {x: [n, 2, 4], weight: [2, 4], bias: [2, 4], axis: [1, 2]}
    examples:
      - {x: [[1, 7]], weight: [2, 3], bias: [4, 1], eps: 0, y: [[2, 4]]}
    unstable: *infinite_row

  group_norm:
    doc: >
      layer_norm over each group of channels of x, which is (batch, channels, ...), with a weight and
      a bias for each channel.
    inputs: {x: T, weight: "W?", bias: "B?"}
    attrs: {num_groups: {type: int}, eps: {type: float, default: 1e-5}}
    positional: [x, num_groups, weight, bias, eps]
    outputs: {y: T}
    types: {T: floats, W: [T, float32], B: [T, float32], C: compute_type(T)}
    require:
      - x.ndim >= 2 and num_groups > 0 and x.shape[1] % num_groups == 0
      - weight is None or weight.shape == x.shape[1:2]
      - bias is None or bias.shape == x.shape[1:2]
    compose: |
      groups = unflatten(cast(x, C), 1, [num_groups, -1])
      unit = layer_norm(groups, eps=eps, axis=range(2, x.ndim + 1))
      by_channel = [num_groups, -1] + [1] * (x.ndim - 2)
      scaled = unit if weight is None else unit * reshape(weight, by_channel)
      shifted = scaled if bias is None else scaled + reshape(bias, by_channel)
      y = reshape_like(cast(shifted, T), x)
    grad: auto
    autocast: float32
    samples:
      - {x: [2, 4, n], weight: [4], bias: [4], num_groups: 2}
    examples:
      - {x: [[1, 7, 4, 2]], num_groups: 2, weight: [1, 2, 3, 4], eps: 0, y: [[-1, 2, 3, -4]]}
    unstable: *infinite_row

  # --- Scans ---

  cumsum:
    <<: &scan
      inputs: {x: T}
      attrs: {axis: {type: int, default: -1}}
      outputs: {y: U}
      types: {T: any, U: sum_type(T)}
      shape: x.shape
      over: axis
      grad: auto
    doc: >
      The running sums along an axis. Bools and integers are summed in 64 bits. A narrow float, and
      the gradient, take scratch of the size of x in the compute type.
    kernel: y = cumsum(x)
    autocast: float32
    reference: np.cumsum(x, axis, np.longdouble if x.dtype.kind == "f" else None)

  reversed_cumsum:
    <<: *scan
    doc: The running sums from the far end of an axis, with the scratch of cumsum.
    kernel: y = reversed_cumsum(x)
    reference: np.flip(np.cumsum(np.flip(x, axis), axis, np.longdouble if x.dtype.kind == "f" else None), axis)

  cumprod:
    <<: *scan
    doc: >
      The running products along an axis. Bools and integers are multiplied in 64 bits. A narrow float,
      and the gradient, take scratch of up to a few times the size of x in the compute type.
    kernel: y = cumprod(x)
    autocast: float32
    reference: np.cumprod(x, axis)
    samples:
      - {x: [2, n, 3]}
      - {x: {shape: [n], range: [0.99, 1.01]}}  # So that a long product stays finite.

  linear_scan:
    <<: &linear_recurrence
      inputs: {factor: T, term: T}
      attrs: {axis: {type: "axes?", default: null}, start: {type: float, default: 0}}
      outputs: {y: T}
      types: {T: [float64]}
      shape: broadcast(factor, term)
      over: axis
    doc: >
      The state that reaches each element, in row-major order over the given axes or over all. It
      begins as start, and each element moves it on to factor * state + term.
    kernel: y = linear_scan(factor, start, term)
    grad:
      factor: y * reversed_linear_scan(factor, grad.y, axis)
      term: reversed_linear_scan(factor, grad.y, axis)
    examples:
      - {factor: [2, 3, 4], term: [1, 0, 9], start: 1, y: [1, 3, 9]}

  reversed_linear_scan:
    <<: *linear_recurrence
    doc: As linear_scan, from the last element to the first.
    kernel: y = reversed_linear_scan(factor, start, term)
    grad:
      factor: y * linear_scan(factor, grad.y, axis)
      term: linear_scan(factor, grad.y, axis)
    examples:
      - {factor: [2, 3, 4], term: [1, 0, 9], start: 1, y: [39, 13, 1]}

  cumulative_sum:
    <<: &standard_scan
      inputs: {x: T}
      attrs:
        axis: {type: "int?", default: null, keyword: true}
        dtype: {type: "dtype?", default: null, keyword: true}
        include_initial: {type: bool, default: false, keyword: true}
      outputs: {y: U}
      types: {T: any, U: {attr: dtype, else: sum_type(T)}}
      require:
        - axis is not None or x.ndim == 1
      grad: auto
      samples: [{x: [n]}, {x: [3, n], axis: 0}]
    doc: cumsum of x, cast to dtype first. With include_initial, a zero comes first and the sums are scratch.
    compose: |
      along = normalize_axis(0 if axis is None else axis, x.ndim)
      totals = cumsum(cast(x, U), along)
      y = pad(totals, [[1 if i == along else 0, 0] for i in range(x.ndim)]) if include_initial else totals
    autocast: float32
    examples:
      - {x: [1, 2, 4], include_initial: true, y: [0, 1, 3, 7]}

  cumulative_prod:
    <<: *standard_scan
    doc: cumprod of x, cast to dtype first. With include_initial, a one comes first and the products are scratch.
    compose: |
      along = normalize_axis(0 if axis is None else axis, x.ndim)
      totals = cumprod(cast(x, U), along)
      y = pad(totals, [[1 if i == along else 0, 0] for i in range(x.ndim)], value=1) if include_initial else totals
    autocast: float32
    examples:
      - {x: [2, 3], include_initial: true, y: [1, 2, 6]}

  # --- Positions ---

  coordinates:
    doc: For each element of x its coordinate on an axis, or its row-major index over several or all.
    inputs: {x: T}
    attrs: {axis: {type: "axes?", default: null}}
    outputs: {y: int64}
    types: {T: any}
    shape: x.shape
    over: axis
    kernel: y = coord()
    grad: none
    examples:
      - {x: [[0, 0], [0, 0]], y: [[0, 1], [2, 3]]}
      - {x: [[0, 0], [0, 0]], axis: 0, y: [[0, 0], [1, 1]]}

  philox:
    doc: The kernel language's uniform(seed, offset) at the given row-major indices.
    inputs: {index: int64, seed: int64, offset: int64}
    outputs: {y: float32}
    shape: broadcast(index, seed, offset)
    kernel: y = philox(index, seed, offset)
    grad: none
    examples:
      - {index: [0, 3], seed: 0, offset: 0, y: [0.39904642, 0.60548180]}

  read_at:
    <<: &at_an_index
      inputs: {x: T, index: int64}
      attrs: {axis: {type: int, default: -1}}
      outputs: {y: T}
      types: {T: any}
      shape: broadcast(x, index)
      grad: auto
      samples:
        - {x: [3, n], index: {shape: [3, n], range: [-2, 8]}}
    doc: Each element of x from the given index on an axis, or 0 if that lies outside.
    kernel: y = at(x, axis, index)
    examples:
      - {x: [5, 6, 7], index: [2, -1, 0], y: [7, 0, 5]}

  add_at:
    <<: *at_an_index
    doc: The transpose of read_at. It adds each element of x to zeros, at its index on an axis.
    types: {T: floats}
    kernel: y = add_at(x, axis, index)
    examples:
      - {x: [1, 2, 4], index: [2, -1, 2], y: [0, 0, 5]}

  rope:
    doc: >
      Rotary position embedding. Each feature is paired with the one half a row away. It takes
      scratch of the size of x.
    inputs: {x: T, cos: T, sin: T}
    outputs: {y: T}
    types: {T: floats}
    require:
      - x.ndim > 0 and x.shape[-1] % 2 == 0
      - broadcast(x, cos, sin) == x.shape
    shape: x.shape
    over: -1
    kernel: |
      half = count() // 2
      is_first = coord(-1) < half
      other = at(x, -1, where(is_first, coord(-1) + half, coord(-1) - half))
      y = x * cos + where(is_first, -other, other) * sin
    grad: auto
    samples:
      - {x: [3, 2 * n], cos: [2 * n], sin: [2 * n]}
    reference: x * cos + np.concatenate([-x[..., x.shape[-1] // 2:], x[..., :x.shape[-1] // 2]], -1) * sin

  # --- Losses. The reductions run in the compute type. ---

  smooth_l1:
    doc: Half the square of x - target over beta, or from beta on the line that continues it.
    inputs: {x: T, target: T}
    attrs: {beta: {type: float, default: 1}}
    outputs: {y: T}
    types: {T: floats}
    require: [beta >= 0]
    shape: broadcast(x, target)
    kernel: |
      gap = x - target
      y = where(abs(gap) < beta, gap * gap * (0.5 / beta), abs(gap) - 0.5 * beta)
    grad: auto
    examples:
      - {x: [1, 5], target: 2, beta: 2, y: [0.25, 2]}
      - {x: [1, 2], target: 2, beta: 0, y: [1, 0]}

  logistic_loss:
    doc: The cross entropy of sigmoid(x) against the probability target.
    inputs: {x: T, target: T, weight: "T?", pos_weight: "T?"}
    outputs: {y: T}
    types: {T: floats}
    shape: broadcast(x, target, weight, pos_weight)
    kernel: |
      hit = target if pos_weight is None else target * pos_weight
      miss = 1 - target
      # An outcome that never happens costs nothing, even at an infinite logit.
      loss = (where(hit == 0 and isinf(x), 0, hit * softplus(-x))
        + where(miss == 0 and isinf(x), 0, miss * softplus(x)))
      y = loss if weight is None else loss * weight
    grad: auto
    samples:
      - {x: [2, n], target: {shape: [2, n], range: [0, 1]}, weight: [n], pos_weight: [n]}
    examples:
      - {x: [0, 96], target: [1, 0], y: [0.693147181, 96]}
    unstable:
      overflow: Products of huge weights and huge logits overflow within the gradient.

  reduce_losses:
    doc: The mean of the losses, their sum, or a copy.
    inputs: {losses: T}
    attrs: &loss_reduction
      reduction: {type: [mean, sum, none], default: mean}
    outputs: {y: T}
    types: {T: floats}
    compose: y = mean(losses) if reduction == "mean" else sum(losses) if reduction == "sum" else losses
    grad: auto
    samples: [{losses: [2, n]}]
    examples:
      - {losses: [1, 3], y: 2}

  mse_loss:
    <<: &regression_loss
      inputs: {x: T, target: T}
      outputs: {y: T}
      types: {T: floats, C: compute_type(T)}
      grad: auto
      samples: [{x: [2, n], target: [2, n]}]
    doc: The squared error of x against target. A reduction takes the errors as scratch.
    attrs: *loss_reduction
    compose: y = reduce_losses(squared_difference(cast(x, C), target), reduction)
    autocast: float32
    examples:
      - {x: [1, 2], target: [2, 5], y: 5}

  smooth_l1_loss:
    <<: *regression_loss
    doc: The smooth_l1 error of x against target. A reduction takes the errors as scratch.
    attrs: {<<: *loss_reduction, beta: {type: float, default: 1}}
    compose: y = reduce_losses(smooth_l1(cast(x, C), target, beta), reduction)
    autocast: float32
    examples:
      - {x: [1.5, 4], target: [2, 2], reduction: none, y: [0.125, 1.5]}

  binary_cross_entropy_with_logits:
    <<: *regression_loss
    doc: The logistic_loss of the logits x against target. A reduction takes the losses as scratch.
    inputs: {x: T, target: T, weight: "T?", pos_weight: "T?"}
    attrs: *loss_reduction
    positional: [x, target, weight, reduction, pos_weight]
    require: [x.shape == target.shape]
    compose: y = reduce_losses(logistic_loss(cast(x, C), target, weight, pos_weight), reduction)
    autocast: float32
    samples:
      - {x: [2, n], target: {shape: [2, n], range: [0, 1]}, weight: [n], pos_weight: [n]}
    examples:
      - {x: [0, 0], target: [1, 0], y: 0.693147181}
    unstable:
      infinity: With a negative pos_weight, an infinite weight adds infinite losses of both signs.

  cross_entropy:
    doc: >
      Minus the log_softmax of x at the class that target gives. x is (classes) or (batch, classes,
      ...). A target of ignore_index does not count.
    inputs: {x: T, target: I, weight: "W?"}
    attrs:
      ignore_index: {type: int, default: -100}
      reduction: {type: [mean, sum, none], default: mean}
      label_smoothing: {type: float, default: 0}
    outputs: {y: T}
    types: {T: floats, I: ints, W: [T, float32], C: compute_type(T), K: sum_type(I)}
    require:
      - x.ndim > 0 and target.shape == removed(x, min(x.ndim - 1, 1))
      - weight is None or weight.shape == [x.shape[min(x.ndim - 1, 1)]]
      - 0 <= label_smoothing <= 1
    compose: |
      axis = min(x.ndim - 1, 1)
      by_class = [1] * axis + [-1] + [1] * (x.ndim - 1 - axis)
      wide = cast(target, K)
      counts = wide != ignore_index
      index = expand_dims(where(counts, wide, 0), axis)
      scores = counted_log_softmax(cast(x, C), counts, axis)
      weighted = scores if weight is None else scores * reshape(weight, by_class)
      picked = squeeze(take_along_axis(weighted, index, axis=axis), axis)
      smoothed = picked if label_smoothing == 0 else (1 - label_smoothing) * picked + label_smoothing * mean(weighted, axis=axis)
      losses = where(counts, -smoothed, 0)
      shares = cast(counts, C) if weight is None else where(
        counts, squeeze(take_along_axis(cast(reshape(weight, by_class), C), index, axis=axis), axis), 0)
      y = sum(losses) / sum(shares) if reduction == "mean" else sum(losses) if reduction == "sum" else losses
    grad: auto
    autocast: float32
    samples:
      - {x: [n + 1, 5], target: {shape: [n + 1], range: [0, 4]}, weight: {shape: [5], range: [1, 2]}}
      - {x: [2, 3, 4], target: {shape: [2, 4], range: [0, 2]}, weight: {shape: [3], range: [1, 2]}, ignore_index: 1, label_smoothing: 0.1}
    examples:
      - {x: [[0, 1], [8, 2], [0, 0]], target: [0, 9, 1], ignore_index: 9, y: 1.00320443}
      - {x: [[0, 1]], target: [2], raises: IndexError}

  # --- Quantization ---

  quantize:
    doc: >
      x / scale + zero_point in a narrower dtype, saturating. For an integer dtype, the quotient is
      first rounded to the nearest whole number, and to the even one at a tie.
    inputs: {x: T, scale: S, zero_point: "Z?"}
    attrs: {dtype: {type: dtype, default: int8}}
    outputs: {y: U}
    types: {T: floats, S: [T, float32], Z: numbers, U: {attr: dtype, among: numbers}, C: compute_type(T)}
    require:
      - broadcast(x, scale, zero_point) == x.shape
    shape: x.shape
    kernel: |
      quotient = x / cast(scale, C)
      code = quotient if is_float(U) else round(quotient)
      shifted = code if zero_point is None else code + cast(zero_point, C)
      y = clip(shifted, -highest(U), highest(U)) if is_float(U) else shifted
    grad: none
    samples:
      - {x: [3, n], scale: {shape: [3, 1], range: [0.25, 2]}, zero_point: [3, 1]}
    examples:
      - {x: [1, 3, -448], scale: 2, zero_point: 1, y: [1, 3, -128]}
      - {x: [3, 448], scale: 0.00390625, dtype: float8_e5m2, y: [768, 57344]}

  dequantize:
    doc: (x - zero_point) * scale, as a float.
    inputs: {x: T, scale: S, zero_point: "Z?"}
    attrs: {dtype: {type: dtype, default: float32}}
    outputs: {y: U}
    types: {T: numbers, S: floats, Z: [T, int32, int64], U: {attr: dtype, among: floats}, C: compute_type(U),
            D: "float_type(compared_type(T, C))"}
    require:
      - broadcast(x, scale, zero_point) == x.shape
    shape: x.shape
    kernel: |
      code = cast(x, D)  # It holds the integers, so that their difference is exact.
      y = (code if zero_point is None else code - cast(zero_point, D)) * cast(scale, D)
    grad: {scale: auto}
    samples:
      - {x: [3, n], scale: [3, 1], zero_point: [3, 1]}
    examples:
      - {x: [1, 7], scale: 0.5, zero_point: 2, y: [-0.5, 2.5]}

  # --- Training. lr, step and skip are tensors, so that a replayed graph sees them change. ---

  unscale:
    doc: >
      g / scale, and whether any of that is NaN or infinite, in one pass. The flag
      suits the optimizers' skip.
    inputs: {g: T, scale: S}
    attrs: {dtype: {type: "dtype?", default: null, keyword: true}}
    outputs: {y: U, overflowed: bool}
    types: {T: floats, S: [T, float32], U: {attr: dtype, else: T, among: floats}}
    require: [scale.ndim == 0]
    shape: {y: g.shape, overflowed: "[]"}
    over: all
    kernel: |
      y = cast(g / scale, U)
      overflowed = any(not isfinite(y))
    grad: none
    samples: [{g: [n], scale: []}, {g: [3, n], scale: []}]
    examples:
      - {g: [2, 8], scale: 4, y: [0.5, 2], overflowed: 0}
      - {g: [2, .nan], scale: 4, y: [0.5, .nan], overflowed: 1}

  sgd:
    doc: >
      One step of gradient descent with momentum, in place. The buffer m starts as zeros, so dampening
      applies to the first step too. If skip is nonzero, nothing changes.
    inputs: {p: T, g: T, m: S, lr: S, skip: "K?"}
    attrs:
      momentum: {type: float, default: 0}
      dampening: {type: float, default: 0}
      weight_decay: {type: float, default: 0}
      nesterov: {type: bool, default: false}
    positional: [p, g, m, lr, momentum, dampening, weight_decay, nesterov]
    outputs: {new_p: T, new_m: S}
    updates: {new_p: p, new_m: m}
    types: {T: floats, S: [float32, float64], K: any}
    require:
      - p.shape == g.shape == m.shape
      - lr.ndim == 0 and (skip is None or skip.size == 1)
      - not nesterov or (momentum > 0 and dampening == 0)
    shape: p.shape
    kernel: |
      slope = g if weight_decay == 0 else g + weight_decay * p
      speed = slope if momentum == 0 else momentum * m + (1 - dampening) * slope
      change = slope + momentum * speed if nesterov else speed
      skipped = False if skip is None else cast(skip, bool)
      new_m = where(skipped, m, speed)
      new_p = where(skipped, p, p - lr * change)
    grad: none
    samples:
      - {p: [n], g: [n], m: [n], lr: {shape: [], range: [0, 1]}, skip: {shape: [], range: [0, 1]},
         momentum: 0.9, weight_decay: 0.1}
    examples:
      - {p: [4], g: [2], m: [4], lr: 0.5, momentum: 0.5, new_p: [2], new_m: [4]}
      - {p: [4], g: [.nan], m: [1], lr: 0.5, skip: 1, new_p: [4], new_m: [1]}

  adamw:
    doc: >
      One step of AdamW, in place. The moments m and v start as zeros, and step counts from 1. If skip
      is nonzero, nothing changes.
    inputs: {p: T, g: T, m: S, v: S, lr: S, step: S, skip: "K?"}
    attrs:
      beta1: {type: float, default: 0.9}
      beta2: {type: float, default: 0.999}
      eps: {type: float, default: 1e-8}
      decay: {type: float, default: 0.01}
    positional: [p, g, m, v, lr, step, beta1, beta2, eps, decay]
    outputs: {new_p: T, new_m: S, new_v: S}
    updates: {new_p: p, new_m: m, new_v: v}
    types: {T: floats, S: [float32, float64], K: any}
    require:
      - p.shape == g.shape == m.shape == v.shape
      - lr.ndim == 0 and step.ndim == 0 and (skip is None or skip.size == 1)
      - 0 <= beta1 < 1 and 0 <= beta2 < 1 and eps >= 0
    shape: p.shape
    kernel: |
      first = beta1 * m + (1 - beta1) * g
      second = beta2 * v + (1 - beta2) * g * g
      spread = sqrt(second / -expm1(step * log(beta2))) + eps
      moved = p * (1 - lr * decay) - lr / -expm1(step * log(beta1)) * first / spread
      skipped = False if skip is None else cast(skip, bool)
      new_m = where(skipped, m, first)
      new_v = where(skipped, v, second)
      new_p = where(skipped, p, moved)
    grad: none
    samples:
      - {p: [n], g: [n], m: [n], v: {shape: [n], range: [0, 1]}, lr: {shape: [], range: [0, 1]},
         step: {shape: [], range: [1, 50]}, skip: {shape: [], range: [0, 1]}}
    examples:
      - {p: [4], g: [2], m: [0], v: [0], lr: 1, step: 1, beta1: 0.5, beta2: 0.5, decay: 0.25,
         new_p: [2], new_m: [1], new_v: [2]}
      - {p: [4], g: [.nan], m: [1], v: [2], lr: 1, step: 1, skip: 1, new_p: [4], new_m: [1], new_v: [2]}

  # --- Products of matrices, and sorting ---

  matmul:
    doc: >
      The matrix product, as in NumPy: an operand of one axis is a vector, and the axes before the
      last two are broadcast.
    inputs: {x1: T, x2: T}
    outputs: {y: T}
    types: {T: any}
    require:
      - x1.ndim > 0 and x2.ndim > 0
      - x1.shape[-1] == x2.shape[max(x2.ndim - 2, 0)]
    shape: broadcast(x1.shape[:-2], x2.shape[:-2]) + x1.shape[-2:-1] + x2.shape[1:][-1:]
    native: matrix_product
    grad:
      x1: >
        expand_dims(grad.y, -1) * x2 if x2.ndim == 1 else
        squeeze(expand_dims(grad.y, -2) @ matrix_transpose(x2), -2) if x1.ndim == 1 else
        summed_matmul(grad.y, matrix_transpose(x2), x1)
      x2: >
        expand_dims(grad.y, -1) * x1 if x2.ndim == 1 else
        expand_dims(x1, -1) * expand_dims(grad.y, -2) if x1.ndim == 1 else
        summed_matmul(matrix_transpose(x1), grad.y, x2)
    autocast: narrow
    reference: np.matmul(x1, x2)
    magnitude: np.matmul(np.abs(x1) + 0.0, np.abs(x2))
    samples:
      - {x1: [3, n], x2: [n, 5]}
      - {x1: [2, 1, n, 4], x2: [3, 4, 2]}
      - {x1: [2, n, 3], x2: [3, 2]}
      - {x1: [70, 130], x2: [130, 90]}
      - {x1: [n], x2: [n]}
      - {x1: [3], x2: [2, 3, 4]}
      - {x1: [2, 3, 4], x2: [4]}
    unstable:
      overflow: Terms of both signs overflow, although their sum would fit.

  summed_matmul:
    doc: >
      The products of matrices, summed over the batch axes that like lacks or has of size 1. It is
      the gradient of a broadcast operand, and takes no matrix for each term of the sum.
    inputs: {x1: T, x2: T, like: L}
    outputs: {y: T}
    types: {T: floats, L: any}
    require:
      - x1.ndim >= 2 and x2.ndim >= 2 and x1.shape[-1] == x2.shape[-2]
      - like.shape[-2:] == [x1.shape[-2], x2.shape[-1]]
      - len(broadcast(x1.shape[:-2], x2.shape[:-2], like.shape[:-2])) >= like.ndim - 2
    shape: like.shape
    native: summed_matrix_product
    grad:
      x1: summed_matmul(grad.y, matrix_transpose(x2), x1)
      x2: summed_matmul(matrix_transpose(x1), grad.y, x2)
    reference: >
      (lambda p: p.sum(tuple(i for i in range(-p.ndim, -2) if i < -like.ndim or like.shape[i] == 1)))(
      x1 @ x2 * np.ones(like.shape)).reshape(like.shape)
    magnitude: >
      (lambda p: p.sum(tuple(i for i in range(-p.ndim, -2) if i < -like.ndim or like.shape[i] == 1)))(
      np.abs(x1) @ np.abs(x2) * np.ones(like.shape)).reshape(like.shape)
    samples:
      - {x1: [n, 3, 2], x2: [n, 2, 5], like: [3, 5]}
      - {x1: [2, 3, n, 4], x2: [3, 4, 2], like: [2, 1, n, 2]}
      - {x1: [3, 4], x2: [4, 2], like: [2, 3, 2]}

  argsort:
    doc: >
      The indices that sort x along an axis. NaN counts as the largest value. It is always stable, and
      takes scratch of a few times the size of the result.
    inputs: {x: T}
    attrs: &sorting
      axis: {type: int, default: -1, keyword: true}
      descending: {type: bool, default: false, keyword: true}
      stable: {type: bool, default: true, keyword: true}
    outputs: {y: int64}
    types: {T: any}
    require:
      - -x.ndim <= axis < x.ndim
    shape: x.shape
    native: sorting_order
    grad: none
    reference: >
      x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
      if descending else np.argsort(x, axis, stable=True)

  sort:
    doc: x in the order of argsort, whose result and scratch are its scratch.
    inputs: {x: T}
    attrs: *sorting
    outputs: {y: T}
    types: {T: any}
    compose: y = take_along_axis(x, argsort(x, axis, descending, stable), axis)
    grad: auto
    samples: [{x: [3, n]}]
    examples:
      - {x: [2, .nan, 1, 3], y: [1, 2, 3, .nan]}
      - {x: [2, 1, 3], descending: true, y: [3, 2, 1]}

  argtopk:
    doc: >
      The first k indices of argsort, descending if largest. On the CPU it takes scratch of a few times
      k. If the axis is short or k is over half of it, and on CUDA, it sorts the whole axis.
    inputs: {x: T}
    attrs:
      k: {type: int}
      axis: {type: int, default: -1}
      largest: {type: bool, default: true}
    outputs: {y: int64}
    types: {T: any}
    require:
      - -x.ndim <= axis < x.ndim and 0 <= k <= x.shape[axis]
    shape: replaced(x, axis, k)
    native: leading_order
    grad: none
    reference: >
      np.take(x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
      if largest else np.argsort(x, axis, stable=True), np.arange(k), axis)
    samples:
      - {x: [3, n + 2], k: 2}
      - {x: [n + 40, 2], k: 5, axis: 0}
      - {x: [n], k: 0}

  topk:
    doc: The k largest or smallest elements along an axis, in order, and their indices, as argtopk gives them.
    inputs: {x: T}
    attrs:
      k: {type: int}
      axis: {type: int, default: -1}
      largest: {type: bool, default: true}
      sorted: {type: bool, default: true}
    outputs: {values: T, indices: int64}
    types: {T: any}
    require:
      - -x.ndim <= axis < x.ndim and 0 <= k <= x.shape[axis]
    compose: |
      indices = argtopk(x, k, axis, largest)
      values = take_along_axis(x, indices, axis)
    grad: auto
    samples: [{x: [3, n], k: 2}]
    examples:
      - {x: [1, 4, 2, 4], k: 3, values: [4, 4, 2], indices: [1, 3, 2]}

  searchsorted:
    doc: >
      For each element of x2, the index at which it would go into x1, which is sorted. If x2 is no
      smaller, it takes scratch of the size of x1.
    inputs: {x1: T, x2: T}
    attrs: {side: {type: [left, right], default: left, keyword: true}}
    outputs: {y: int64}
    types: {T: any}
    require: [x1.ndim == 1]
    shape: x2.shape
    native: insertion_points
    grad: none
    reference: np.searchsorted(x1, x2, side)
    samples:
      - {x1: {shape: [n], sorted: true}, x2: [3, n]}

  # --- Layers. They take the arguments of torch.nn.functional. ---

  linear:
    doc: input times the transpose of weight, plus bias.
    <<: &weighted
      inputs: {input: T, weight: T, bias: "T?"}
      outputs: {y: T}
      types: {T: floats}
      grad: auto
    dims: {input: [..., K], weight: [N, K], bias: [N]}
    shape: replaced(input, -1, N)
    kernel: y[..., n] = sum(input[..., k] * weight[n, k] for k in range(K)) + (0 if bias is None else bias[n])
    autocast: narrow
    examples:
      - {input: [1, 2], weight: [[3, 4], [0, 1]], bias: [1, 2], y: [12, 4]}

  conv1d:
    <<: &convolution
      <<: *weighted
      unstable: &infinite_padding
        infinity: An infinity that meets the zeros of the padding gives NaN.
      require:
        - groups > 0 and O % groups == 0 and C == I * groups
        - min(stride) > 0 and min(dilation) > 0 and min(padding) >= 0 and min(weight.shape[2:]) > 0
        - padding != "same" or max(stride) == 1
        - >
          padding == "same" or all(n + 2 * p > d * (k - 1)
          for n, k, p, d in zip(input.shape[-len(stride):], weight.shape[2:], padding, dilation))
      shape: >
        input.shape[:-len(stride) - 1] + [O] + [n if padding == "same" else (n + 2 * p - d * (k - 1) - 1) // s + 1
        for n, k, s, p, d in zip(input.shape[-len(stride):], weight.shape[2:], stride, padding, dilation)]
    doc: >
      Slides each filter of weight along input, which is (..., channels, length). The channels and the
      filters fall into groups, and a filter sees only its own group's channels.
    attrs:
      stride: &ones1 {type: ints, length: 1, default: 1}
      padding: {type: ints, length: 1, default: 0, words: [valid, same]}
      dilation: *ones1
      groups: &groups {type: int, default: 1}
    dims: {input: [..., C, W], weight: [O, I, Q], bias: [O]}
    channel_axis: -2
    kernel: |
      left = dilation[0] * (Q - 1) // 2 if padding == "same" else padding[0]
      y[..., o, w] = sum(
        input[..., o // (O // groups) * I + c, w * stride[0] + q * dilation[0] - left] * weight[o, c, q]
        for c in range(I) for q in range(Q)) + (0 if bias is None else bias[o])
    autocast: narrow
    samples:
      - {input: [2, 4, n], weight: [6, 2, 3], bias: [6], groups: 2, dilation: 2}
    examples:
      - {input: [[1, 2, 3]], weight: [[[1, 2]]], padding: 1, stride: 2, y: [[2, 8]]}
      - {input: [[1, 2, 3]], weight: [[[1, 2]]], padding: same, y: [[5, 8, 3]]}

  conv2d:
    <<: *convolution
    doc: As conv1d, for (..., channels, height, width).
    attrs:
      stride: &ones2 {type: ints, length: 2, default: 1}
      padding: {type: ints, length: 2, default: 0, words: [valid, same]}
      dilation: *ones2
      groups: *groups
    dims: {input: [..., C, H, W], weight: [O, I, P, Q], bias: [O]}
    channel_axis: -3
    kernel: |
      top = dilation[0] * (P - 1) // 2 if padding == "same" else padding[0]
      left = dilation[1] * (Q - 1) // 2 if padding == "same" else padding[1]
      y[..., o, h, w] = sum(
        input[..., o // (O // groups) * I + c, h * stride[0] + p * dilation[0] - top,
          w * stride[1] + q * dilation[1] - left] * weight[o, c, p, q]
        for c in range(I) for p in range(P) for q in range(Q)) + (0 if bias is None else bias[o])
    autocast: narrow
    samples:
      - {input: [2, 3, n], weight: [3, 2, 2, 3], bias: [3], stride: [1, 2], padding: 1}
      - {input: [1, n, 3], weight: [2, 1, 2, 2], bias: [2], padding: same}
    examples:
      - {input: [[[1, 2], [3, 4]]], weight: [[[[1, 2]]]], bias: [1], padding: [0, 1], y: [[[3, 6, 3], [7, 12, 5]]]}

  conv3d:
    <<: *convolution
    doc: As conv1d, for (..., channels, depth, height, width).
    attrs:
      stride: &ones3 {type: ints, length: 3, default: 1}
      padding: {type: ints, length: 3, default: 0, words: [valid, same]}
      dilation: *ones3
      groups: *groups
    dims: {input: [..., C, D, H, W], weight: [O, I, R, P, Q], bias: [O]}
    channel_axis: -4
    kernel: |
      front = dilation[0] * (R - 1) // 2 if padding == "same" else padding[0]
      top = dilation[1] * (P - 1) // 2 if padding == "same" else padding[1]
      left = dilation[2] * (Q - 1) // 2 if padding == "same" else padding[2]
      y[..., o, d, h, w] = sum(
        input[..., o // (O // groups) * I + c, d * stride[0] + r * dilation[0] - front,
          h * stride[1] + p * dilation[1] - top, w * stride[2] + q * dilation[2] - left] * weight[o, c, r, p, q]
        for c in range(I) for r in range(R) for p in range(P) for q in range(Q)) + (0 if bias is None else bias[o])
    autocast: narrow
    samples:
      - {input: [2, 2, n, 2], weight: [2, 1, 2, 2, 1], bias: [2], groups: 2, padding: [0, 1, 0]}
    examples:
      - {input: [[[[1]], [[2]], [[4]]]], weight: [[[[[1]], [[2]]]]], dilation: [2, 1, 1], y: [[[[9]]]]}

  conv_transpose1d:
    <<: &transposed_convolution
      <<: *weighted
      require:
        - groups > 0 and C % groups == 0 and (bias is None or bias.shape == [M * groups])
        - min(stride) > 0 and min(dilation) > 0 and min(padding) >= 0 and min(weight.shape[2:]) > 0
        - all(0 <= extra < max(s, d) for extra, s, d in zip(output_padding, stride, dilation))
        - >
          all(n > 0 and (n - 1) * s + d * (k - 1) + extra >= 2 * p for n, k, s, p, extra, d in
          zip(input.shape[-len(stride):], weight.shape[2:], stride, padding, output_padding, dilation))
      shape: >
        input.shape[:-len(stride) - 1] + [M * groups] + [(n - 1) * s - 2 * p + d * (k - 1) + extra + 1
        for n, k, s, p, extra, d in
        zip(input.shape[-len(stride):], weight.shape[2:], stride, padding, output_padding, dilation)]
    doc: >
      The transpose of conv1d: each element of input adds a multiple of its filters to the result.
      output_padding lengthens that at its end.
    attrs: {stride: *ones1, padding: &zeros1 {type: ints, length: 1, default: 0}, output_padding: *zeros1, groups: *groups, dilation: *ones1}
    dims: {input: [..., C, W], weight: [C, M, Q]}
    channel_axis: -2
    kernel: |
      size = C // groups
      y[..., o, w] = sum(
        input[..., o // M * size + c, j] * weight[o // M * size + c, o % M, q]
        for c in range(size) for j in range(W) for q in range(Q)
        if w == j * stride[0] + q * dilation[0] - padding[0]) + (0 if bias is None else bias[o])
    autocast: narrow
    samples:
      - {input: [2, 4, n], weight: [4, 1, 3], bias: [2], groups: 2, stride: 2, padding: 1, output_padding: 1}
    examples:
      - {input: [[1, 2]], weight: [[[1, 2, 3]]], stride: 2, y: [[1, 2, 5, 4, 6]]}
    unstable: *infinite_padding

  conv_transpose2d:
    <<: *transposed_convolution
    doc: The transpose of conv2d.
    attrs: {stride: *ones2, padding: &zeros2 {type: ints, length: 2, default: 0}, output_padding: *zeros2, groups: *groups, dilation: *ones2}
    dims: {input: [..., C, H, W], weight: [C, M, P, Q]}
    channel_axis: -3
    kernel: |
      size = C // groups
      y[..., o, h, w] = sum(
        input[..., o // M * size + c, i, j] * weight[o // M * size + c, o % M, p, q]
        for c in range(size) for i in range(H) for j in range(W) for p in range(P) for q in range(Q)
        if h == i * stride[0] + p * dilation[0] - padding[0] and w == j * stride[1] + q * dilation[1] - padding[1]
      ) + (0 if bias is None else bias[o])
    autocast: narrow
    samples:
      - {input: [2, 2, n], weight: [2, 3, 2, 2], bias: [3], stride: [2, 1]}
    examples:
      - {input: [[[1], [2]]], weight: [[[[1, 3]]]], stride: [2, 1], y: [[[1, 3], [0, 0], [2, 6]]]}

  conv_transpose3d:
    <<: *transposed_convolution
    doc: The transpose of conv3d.
    attrs: {stride: *ones3, padding: &zeros3 {type: ints, length: 3, default: 0}, output_padding: *zeros3, groups: *groups, dilation: *ones3}
    dims: {input: [..., C, D, H, W], weight: [C, M, R, P, Q]}
    channel_axis: -4
    kernel: |
      size = C // groups
      y[..., o, d, h, w] = sum(
        input[..., o // M * size + c, k, i, j] * weight[o // M * size + c, o % M, r, p, q]
        for c in range(size) for k in range(D) for i in range(H) for j in range(W)
        for r in range(R) for p in range(P) for q in range(Q)
        if d == k * stride[0] + r * dilation[0] - padding[0] and h == i * stride[1] + p * dilation[1] - padding[1]
        and w == j * stride[2] + q * dilation[2] - padding[2]) + (0 if bias is None else bias[o])
    autocast: narrow
    samples:
      - {input: [2, 2, n, 1], weight: [2, 1, 2, 1, 2], bias: [1], dilation: [2, 1, 1]}
    examples:
      - {input: [[[[1]], [[2]]]], weight: [[[[[1]], [[3]]]]], y: [[[[1]], [[5]], [[6]]]]}

  max_pool1d:
    <<: &max_pooling
      <<: &pooling
        inputs: {input: T}
        outputs: {y: T}
        types: {T: floats}
        grad: auto
      require:
        - not return_indices
        - min(kernel_size) > 0 and min(stride) > 0 and min(dilation) > 0
        - all(0 <= 2 * p <= k for p, k in zip(padding, kernel_size))
        - >
          all(n > 0 and n + 2 * p + (s - 1 if ceil_mode else 0) > d * (k - 1)
          for n, k, s, p, d in zip(input.shape[-len(stride):], kernel_size, stride, padding, dilation))
      shape: >
        input.shape[:-len(stride)] + [min(n + 2 * p + (s - 1 if ceil_mode else 0) - d * (k - 1) - 1, n + p - 1) // s + 1
        for n, k, s, p, d in zip(input.shape[-len(stride):], kernel_size, stride, padding, dilation)]
    doc: >
      The largest element of each window along input, which is (..., channels, length). The first such
      element gets the gradient. With ceil_mode, a last window may reach past the padding.
    attrs:
      kernel_size: &window1 {type: ints, length: 1}
      stride: &stride1 {type: "ints?", length: 1, default: null, else: kernel_size}
      padding: *zeros1
      dilation: *ones1
      ceil_mode: &off {type: bool, default: false}
      return_indices: *off
    dims: {input: [..., C, W]}
    channel_axis: -2
    kernel: |
      y[..., c, w] = first_max(
        input[..., c, w * stride[0] + q * dilation[0] - padding[0]] for q in range(kernel_size[0]))
    samples:
      - {input: [2, 3, n], kernel_size: 3, stride: 2, padding: 1, return_indices: false}
    examples:
      - {input: [[1, 3, 2, 0, 4]], kernel_size: 2, ceil_mode: true, y: [[3, 2, 4]]}

  max_pool2d:
    <<: *max_pooling
    doc: As max_pool1d, for (..., channels, height, width).
    attrs:
      kernel_size: &window2 {type: ints, length: 2}
      stride: &stride2 {type: "ints?", length: 2, default: null, else: kernel_size}
      padding: *zeros2
      dilation: *ones2
      ceil_mode: *off
      return_indices: *off
    dims: {input: [..., C, H, W]}
    channel_axis: -3
    kernel: |
      y[..., c, h, w] = first_max(
        input[..., c, h * stride[0] + p * dilation[0] - padding[0], w * stride[1] + q * dilation[1] - padding[1]]
        for p in range(kernel_size[0]) for q in range(kernel_size[1]))
    samples:
      - {input: [2, 4, n], kernel_size: [2, 3], stride: [1, 2], padding: [0, 1], dilation: [2, 1], return_indices: false}
    examples:
      - {input: [[[1, 4, 2], [3, 0, 5]]], kernel_size: 2, stride: 1, y: [[[4, 5]]]}

  max_pool3d:
    <<: *max_pooling
    doc: As max_pool1d, for (..., channels, depth, height, width).
    attrs:
      kernel_size: &window3 {type: ints, length: 3}
      stride: &stride3 {type: "ints?", length: 3, default: null, else: kernel_size}
      padding: *zeros3
      dilation: *ones3
      ceil_mode: *off
      return_indices: *off
    dims: {input: [..., C, D, H, W]}
    channel_axis: -4
    kernel: |
      y[..., c, d, h, w] = first_max(
        input[..., c, d * stride[0] + r * dilation[0] - padding[0], h * stride[1] + p * dilation[1] - padding[1],
          w * stride[2] + q * dilation[2] - padding[2]]
        for r in range(kernel_size[0]) for p in range(kernel_size[1]) for q in range(kernel_size[2]))
    samples:
      - {input: [2, 3, n, 2], kernel_size: 2, return_indices: false}
    examples:
      - {input: [[[[1, 4]], [[3, 0]]]], kernel_size: [2, 1, 1], y: [[[[3, 4]]]]}

  avg_pool1d:
    <<: &average_pooling
      <<: *pooling
      require:
        - min(kernel_size) > 0 and min(stride) > 0
        - all(0 <= 2 * p <= k for p, k in zip(padding, kernel_size))
        - >
          all(n > 0 and n + 2 * p + (s - 1 if ceil_mode else 0) >= k
          for n, k, s, p in zip(input.shape[-len(stride):], kernel_size, stride, padding))
        - divisor_override is None or divisor_override != 0
      shape: >
        input.shape[:-len(stride)] + [min(n + 2 * p + (s - 1 if ceil_mode else 0) - k, n + p - 1) // s + 1
        for n, k, s, p in zip(input.shape[-len(stride):], kernel_size, stride, padding)]
    doc: >
      The mean of each window along input, which is (..., channels, length). With count_include_pad,
      the padding counts as zeros. With ceil_mode, a last window may reach past the padding.
    attrs:
      kernel_size: *window1
      stride: *stride1
      padding: *zeros1
      ceil_mode: *off
      count_include_pad: &on {type: bool, default: true}
      divisor_override: &divisor {type: "int?", default: null}
    dims: {input: [..., C, W]}
    channel_axis: -2
    kernel: |
      edge = padding[0] if count_include_pad else 0
      left[w] = w * stride[0] - padding[0]
      count[w] = minimum(left[w] + kernel_size[0], W + edge) - maximum(left[w], -edge)
      y[..., c, w] = sum(input[..., c, left[w] + q] for q in range(kernel_size[0])) / (
        count[w] if divisor_override is None else divisor_override)
    samples:
      - {input: [2, 3, n], kernel_size: 3, stride: 2, padding: 1}
    examples:
      - {input: [[2, 4, 8]], kernel_size: 2, padding: 1, count_include_pad: false, y: [[2, 6]]}

  avg_pool2d:
    <<: *average_pooling
    doc: As avg_pool1d, for (..., channels, height, width).
    attrs: {kernel_size: *window2, stride: *stride2, padding: *zeros2, ceil_mode: *off, count_include_pad: *on, divisor_override: *divisor}
    dims: {input: [..., C, H, W]}
    channel_axis: -3
    kernel: |
      counted = 1 if count_include_pad else 0
      top[h] = h * stride[0] - padding[0]
      left[w] = w * stride[1] - padding[1]
      rows[h] = minimum(top[h] + kernel_size[0], H + counted * padding[0]) - maximum(top[h], -counted * padding[0])
      columns[w] = minimum(left[w] + kernel_size[1], W + counted * padding[1]) - maximum(left[w], -counted * padding[1])
      y[..., c, h, w] = sum(
        input[..., c, top[h] + p, left[w] + q] for p in range(kernel_size[0]) for q in range(kernel_size[1])
      ) / (rows[h] * columns[w] if divisor_override is None else divisor_override)
    samples:
      - {input: [2, 4, n], kernel_size: [2, 3], stride: [1, 2], padding: 1}
    examples:
      - {input: [[[1, 4, 2], [3, 0, 6]]], kernel_size: 2, stride: 1, y: [[[2, 3]]]}

  avg_pool3d:
    <<: *average_pooling
    doc: As avg_pool1d, for (..., channels, depth, height, width).
    attrs: {kernel_size: *window3, stride: *stride3, padding: *zeros3, ceil_mode: *off, count_include_pad: *on, divisor_override: *divisor}
    dims: {input: [..., C, D, H, W]}
    channel_axis: -4
    kernel: |
      counted = 1 if count_include_pad else 0
      front[d] = d * stride[0] - padding[0]
      top[h] = h * stride[1] - padding[1]
      left[w] = w * stride[2] - padding[2]
      planes[d] = minimum(front[d] + kernel_size[0], D + counted * padding[0]) - maximum(front[d], -counted * padding[0])
      rows[h] = minimum(top[h] + kernel_size[1], H + counted * padding[1]) - maximum(top[h], -counted * padding[1])
      columns[w] = minimum(left[w] + kernel_size[2], W + counted * padding[2]) - maximum(left[w], -counted * padding[2])
      y[..., c, d, h, w] = sum(
        input[..., c, front[d] + r, top[h] + p, left[w] + q]
        for r in range(kernel_size[0]) for p in range(kernel_size[1]) for q in range(kernel_size[2])
      ) / (planes[d] * rows[h] * columns[w] if divisor_override is None else divisor_override)
    samples:
      - {input: [2, 3, n, 2], kernel_size: 2, divisor_override: 3}
    examples:
      - {input: [[[[1, 4]], [[3, 0]]]], kernel_size: [2, 1, 2], divisor_override: 8, y: [[[[1]]]]}

  cell_means:
    <<: *pooling
    doc: >
      The means of a grid of cells that covers input, which is (..., channels, height, width). Where the
      sizes do not divide, neighbouring cells share elements.
    attrs: {size: *window2}
    dims: {input: [..., C, H, W]}
    require: [min(size) > 0 and H > 0 and W > 0]
    shape: input.shape[:-2] + size
    channel_axis: -3
    kernel: |
      y[..., c, h, w] = mean(
        input[..., c, i, j]
        for i in range(h * H // size[0], ((h + 1) * H + size[0] - 1) // size[0])
        for j in range(w * W // size[1], ((w + 1) * W + size[1] - 1) // size[1]))
    samples:
      - {input: [2, 5, n], size: [3, 2]}
    examples:
      - {input: [[[1, 3, 7]]], size: [1, 2], y: [[[2, 5]]]}

  adaptive_avg_pool2d:
    <<: *pooling
    doc: cell_means under PyTorch's name. One cell is a plain mean.
    attrs: {output_size: *window2}
    require: ["input.ndim >= 3 and min(output_size) > 0 and min(input.shape[-2:]) > 0"]
    channel_axis: -3
    compose: >
      y = mean(input, axis=[-2, -1], keepdims=True) if max(output_size) == 1 else cell_means(input, output_size)
    samples: [{input: [2, 3, n], output_size: 1}, {input: [2, n, 3], output_size: 2}]
    examples:
      - {input: [[[1, 3, 7]]], output_size: [1, 2], y: [[[2, 5]]]}

  resize_nearest:
    <<: *pooling
    doc: >
      Resamples (batch, channels, depth, height, width) to a size. Each element is the one at its
      coordinates over the factors, rounded down in float32. For a factor of 0, the sizes give it.
    attrs: {size: *window3, factors: {type: floats, default: [0, 0, 0]}}
    dims: {input: [B, C, D, H, W]}
    require: &resizing
      - min(size) > 0 and min(input.shape[2:]) > 0
      - len(factors) == len(size) and all(f >= 0 for f in factors)
    shape: "[B, C] + size"
    channel_axis: 1
    kernel: |
      down = cast(D / size[0] if factors[0] == 0 or D == size[0] else 1 / factors[0], float32)
      across = cast(H / size[1] if factors[1] == 0 or H == size[1] else 1 / factors[1], float32)
      along = cast(W / size[2] if factors[2] == 0 or W == size[2] else 1 / factors[2], float32)
      plane[d] = minimum(cast(cast(d, float32) * down, int64), D - 1)
      row[h] = minimum(cast(cast(h, float32) * across, int64), H - 1)
      column[w] = minimum(cast(cast(w, float32) * along, int64), W - 1)
      y[b, c, d, h, w] = input[b, c, plane[d], row[h], column[w]]
    samples:
      - {input: [2, 2, 1, n, 3], size: [2, 3, 4]}
    examples:
      - {input: [[[[[1, 2]]]]], size: [1, 1, 3], y: [[[[[1, 1, 2]]]]]}

  resize_bilinear:
    <<: *pooling
    doc: >
      Resamples (batch, channels, height, width) to a size, from the four nearest elements. With
      align_corners, the corner elements' centres stay in place, and otherwise the edges do.
    types: {T: floats, F: compute_type(T)}
    attrs: {size: *window2, factors: {type: floats, default: [0, 0]}, align_corners: *off}
    dims: {input: [B, C, H, W]}
    require: *resizing
    shape: "[B, C] + size"
    channel_axis: 1
    kernel: |
      centre = 0 if align_corners else 0.5
      down = ((H - 1) / max(size[0] - 1, 1) if align_corners
        else H / size[0] if factors[0] == 0 or H == size[0] else 1 / factors[0])
      along = ((W - 1) / max(size[1] - 1, 1) if align_corners
        else W / size[1] if factors[1] == 0 or W == size[1] else 1 / factors[1])
      row[h] = maximum((cast(h, F) + centre) * down - centre, 0)
      column[w] = maximum((cast(w, F) + centre) * along - centre, 0)
      top[h] = minimum(cast(row[h], int64), H - 1)
      left[w] = minimum(cast(column[w], int64), W - 1)
      lower[h] = minimum(row[h] - top[h], 1)
      right[w] = minimum(column[w] - left[w], 1)
      line[b, c, i, w] = (1 - right[w]) * input[b, c, i, left[w]] + right[w] * input[b, c, i, minimum(left[w] + 1, W - 1)]
      y[b, c, h, w] = (1 - lower[h]) * line[b, c, top[h], w] + lower[h] * line[b, c, minimum(top[h] + 1, H - 1), w]
    samples:
      - {input: [2, n, 2, 3], size: [3, 6]}
    examples:
      - {input: [[[[0, 4]]]], size: [1, 3], align_corners: true, y: [[[[0, 2, 4]]]]}

  interpolate:
    <<: *pooling
    doc: >
      Resamples the axes of input that follow the batch and the channels, to a size or by a factor.
      nearest takes one to three such axes, linear one, and bilinear two.
    attrs:
      size: {type: "ints?", default: null}
      scale_factor: {type: "floats?", default: null}
      mode: {type: [nearest, linear, bilinear], default: nearest}
      align_corners: &unset {type: "bool?", default: null}
      recompute_scale_factor: *unset
      antialias: *off
    require:
      - not antialias
      - 3 <= input.ndim <= 5 and (mode == "nearest" or input.ndim == (3 if mode == "linear" else 4))
      - (size is None and scale_factor is not None) or (size is not None and scale_factor is None)
      - size is None or (len(size) in (1, input.ndim - 2) and (recompute_scale_factor is None or not recompute_scale_factor))
      - scale_factor is None or (len(scale_factor) in (1, input.ndim - 2) and all(f > 0 for f in scale_factor))
      - mode != "nearest" or align_corners is None
    channel_axis: 1
    compose: |
      count = input.ndim - 2
      added = (3 if mode == "nearest" else 2) - count
      factors = [0.0 if scale_factor is None or k < 0 else scale_factor[k % len(scale_factor)] for k in range(-added, count)]
      sizes = [1] * added + [
        scaled(input.shape[2 + k], factors[added + k]) if size is None else size[k % len(size)] for k in range(count)]
      kept = [0.0 if recompute_scale_factor is not None and recompute_scale_factor else f for f in factors]
      x = unflatten(input, 2, [1] * added + [-1])
      resized = (resize_nearest(x, sizes, kept) if mode == "nearest"
        else resize_bilinear(x, sizes, kept, align_corners is not None and align_corners))
      y = flatten(resized, 2, 2 + added)
    autocast: float32
    samples:
      - {input: [2, n, 3], scale_factor: 2, mode: nearest, align_corners: null, antialias: false}
      - {input: [1, n, 2, 3], size: [3, 6], mode: bilinear, recompute_scale_factor: null, antialias: false}
    examples:
      - {input: [[[1, 2]]], scale_factor: 2, y: [[[1, 1, 2, 2]]]}
      - {input: [[[0, 4]]], size: 4, mode: linear, y: [[[0, 1, 3, 4]]]}

  standardize:
    doc: >
      Gives x the mean 0 and the variance 1 along the given axes, then applies weight and bias, which
      are broadcast to it. It also gives the mean that x had, and its unbiased variance.
    inputs: {x: T, weight: "W?", bias: "W?"}
    attrs: {axis: {type: axes}, eps: {type: float, default: 1e-5}}
    outputs: {y: T, centre: C, variance: C}
    types: {T: floats, W: [T, float32], C: compute_type(T)}
    require: ["broadcast(x, weight, bias) == x.shape"]
    shape: {y: x.shape, centre: "reduced(x, axis)", variance: "reduced(x, axis)"}
    over: axis
    channel_axis: 1
    # As in layer_norm.
    kernel: |
      scale = scale_for_squares(maximum(max(x) * 0.5 - min(x) * 0.5, sqrt(abs(eps))))
      first = stop_gradient(sum(x * (1 / count())) * scale)
      rough = x * scale - first
      centred = rough - mean(rough)
      unit = centred * rsqrt(mean(centred * centred) + eps * scale * scale)
      scaled = unit if weight is None else unit * weight
      y = scaled if bias is None else scaled + bias
      centre = (first + mean(rough)) / scale
      variance = mean(centred * centred) * (count() / (count() - 1)) / scale / scale
    grad: auto
    samples:
      - {x: [3, 2, n], weight: [2, 1], bias: [2, 1], axis: [0, 2]}
    examples:
      - {x: [1, 7], axis: 0, eps: 0, y: [-1, 1], centre: 4, variance: 18}
    unstable:
      <<: *infinite_row
      overflow: A gradient cannot arrive through a variance that overflows.

  shift_and_scale:
    doc: (x - centre) * scale + shift, rounded once. The others are broadcast to x.
    inputs: {x: T, centre: W, scale: W, shift: "W?"}
    outputs: {y: T}
    types: {T: floats, W: [float32, float64]}
    require: ["broadcast(x, centre, scale, shift) == x.shape"]
    shape: x.shape
    kernel: |
      scaled = (x - centre) * scale
      y = scaled if shift is None else scaled + shift
    grad: auto
    examples:
      - {x: [1, 7], centre: 3, scale: 2, shift: 1, y: [-3, 9]}

  batch_norm:
    doc: >
      Normalizes each channel of input, which is (batch, channels, ...). In training it takes the
      batch's mean and variance, and moves the running ones towards them. Otherwise it takes those.
    inputs: {input: T, running_mean: "M?", running_var: "V?", weight: "W?", bias: "B?"}
    attrs: {training: *off, momentum: {type: float, default: 0.1}, eps: {type: float, default: 1e-5}}
    outputs: {y: T}
    updates: {new_mean: running_mean, new_var: running_var}
    types: {T: floats, M: [T, float32], V: [T, float32], W: [T, float32], B: [T, float32], C: compute_type(T)}
    require:
      - input.ndim >= 2
      - (running_mean is not None and running_var is not None) or (training and running_mean is None and running_var is None)
      - running_mean is None or running_mean.shape == running_var.shape == input.shape[1:2]
      - weight is None or weight.shape == input.shape[1:2]
      - bias is None or bias.shape == input.shape[1:2]
      - not training or prod(removed(input, 1)) > 1
    channel_axis: 1
    compose: |
      by_channel = [-1] + [1] * (input.ndim - 2)
      gain = reshape(weight, by_channel) if weight is not None else None
      shift = reshape(bias, by_channel) if bias is not None else None
      unit = reshape(rsqrt(cast(running_var, C) + eps), by_channel) if not training else None
      results = standardize(input, gain, shift, [0, *range(2, input.ndim)], eps) if training else [
        shift_and_scale(input, reshape(cast(running_mean, C), by_channel), unit if gain is None else unit * gain, shift)]
      y = results[0]
      moves = training and running_mean is not None
      new_mean = cast(running_mean, C) * (1 - momentum) + results[1] * momentum if moves else None
      new_var = cast(running_var, C) * (1 - momentum) + results[2] * momentum if moves else None
    grad: auto
    samples:
      - {input: [2, 3, n], running_mean: [3], running_var: {shape: [3], range: [0.5, 2]}, weight: [3], bias: [3]}
    examples:
      - {input: [[1], [7]], training: true, eps: 0, y: [[-1], [1]]}
      - {input: [[1], [7]], running_mean: [3], running_var: [4], eps: 0, y: [[-1], [2]]}

  attention:
    doc: >
      For each query, the values' mean, weighted by the softmax of its scores with the keys. A group of
      R heads shares its keys and values. mask is added to the scores, and a query with no key gives 0.
      With is_causal, query i sees the keys up to i.
    inputs: {query: T, key: T, value: T, mask: "T?"}
    attrs: {scale: {type: "float?", default: null}, is_causal: *off}
    outputs: {y: T}
    types: {T: floats}
    dims: {query: [..., R, L, E], key: [..., S, E], value: [..., S, V], mask: [..., R, L, S]}
    shape: broadcast(query.shape[:-3], key.shape[:-2], value.shape[:-2], [] if mask is None else mask.shape[:-3]) + [R, L, V]
    kernel: |
      ahead = 0 if is_causal else S
      score[..., r, i, j] = (rsqrt(max(E, 1)) if scale is None else scale) * sum(
        query[..., r, i, e] * key[..., j, e] for e in range(E)) + (0 if mask is None else mask[..., r, i, j])
      top[..., r, i] = stop_gradient(max(score[..., r, i, j] for j in range(S) if j <= i + ahead))
      weight[..., r, i, j] = exp(score[..., r, i, j] - (0 if top[..., r, i] == -inf else top[..., r, i]))
      total[..., r, i] = sum(weight[..., r, i, j] for j in range(S) if j <= i + ahead)
      y[..., r, i, v] = sum(weight[..., r, i, j] * value[..., j, v] for j in range(S) if j <= i + ahead) / (
        1 if total[..., r, i] == 0 else total[..., r, i])
    grad: auto
    samples:
      - {query: [2, 3, 4], key: [n, 4], value: [n, 2], mask: [2, 3, n]}
      - {query: [2, 1, n, 2], key: [2, 3, 2], value: [3, 3], mask: [1, n, 3], scale: 0.5}
    examples:
      - {query: [[[1]]], key: [[0], [0], [1]], value: [[2], [4], [8]], mask: [[[0, 0, -.inf]]], y: [[[3]]]}
    unstable:
      overflow: Terms of both signs overflow, although their sum would fit.
      infinity: Infinite terms of opposite signs, or an infinity times 0, give NaN.
      constant: &saturated >
        Where one weight is nearly 1, the scores' gradient is the small difference of two equal sums,
        as in any softmax. Its error is that of the arriving gradient, not of the result.
      tails: *saturated
      offset: A common offset of the keys cancels in the softmax, but only after the scores are rounded.

  scaled_dot_product_attention:
    doc: >
      attention for (..., heads, length, features). A mask of bools says which keys a query sees. With
      enable_gqa, several heads of the query share one of the key and the value. Its memory grows
      linearly with the lengths, in the gradient too.
    inputs: {query: T, key: T, value: T, attn_mask: "M?"}
    attrs:
      dropout_p: {type: float, default: 0}
      is_causal: *off
      scale: {type: "float?", default: null}
      enable_gqa: *off
    outputs: {y: T}
    types: {T: [float16, bfloat16, float32, float64], M: [T, bool, float32], U: "result_type(T, M)"}
    require:
      - dropout_p == 0
      - min(query.ndim, key.ndim, value.ndim) >= (3 if enable_gqa else 2)
      - not enable_gqa or (key.shape[-3] == value.shape[-3] > 0 and query.shape[-3] % key.shape[-3] == 0)
      - attn_mask is None or not is_causal
    compose: |
      grouped = group_heads(cast(query, U), key) if enable_gqa else expand_dims(cast(query, U), -3)
      added = ((log(cast(attn_mask, U)) if attn_mask.dtype == bool else cast(attn_mask, U))
        if attn_mask is not None else None)
      whole = broadcast_to_scores(added, query, key) if added is not None else None
      mask = (group_heads(whole, key) if enable_gqa else expand_dims(whole, -3)) if whole is not None else None
      result = attention(grouped, cast(key, U), cast(value, U), mask, scale, is_causal)
      y = flatten(result, -4, -3) if enable_gqa else squeeze(result, -3)
    grad: auto
    autocast: narrow
    samples:
      - {query: [4, 2, 3], key: [2, n, 3], value: [2, n, 2], attn_mask: [n], enable_gqa: true, is_causal: false}
    examples:
      - {query: [[0], [0]], key: [[1], [2]], value: [[2], [4]], is_causal: true, y: [[2], [3]]}

  # --- Views ---

  reshape:
    <<: &view
      inputs: {x: T}
      outputs: {y: T}
      types: {T: any}
      grad: auto
    doc: The elements of x, in row-major order, under another shape. One size may be -1.
    attrs: {shape: {type: ints}}
    move: y = reshape(x, shape)
    reference: np.reshape(x, shape)
    samples:
      - {x: [4, n], shape: [2, -1, 2]}
      - {x: [1, 1], shape: []}
    examples:
      - {x: [1, 2, 3], shape: [2, 2], raises: ValueError}

  permute_dims:
    <<: *view
    doc: x with its axes in the given order.
    attrs: {axes: {type: ints}}
    move: y = permute(x, axes)
    reference: np.transpose(x, axes)
    samples:
      - {x: [2, n, 3], axes: [1, -1, 0]}
    examples:
      - {x: [[1, 2]], axes: [0, 0], raises: ValueError}

  expand_dims:
    <<: *view
    doc: x with a new axis of size 1.
    attrs: {axis: {type: int, default: 0}}
    move: y = expand_dims(x, axis)
    reference: np.expand_dims(x, axis)
    samples:
      - {x: [2, n]}

  squeeze:
    <<: *view
    doc: x without the given axes, which must have size 1.
    attrs: {axis: {type: axes}}
    require:
      - reduced(x, axis, True) == x.shape
    shape: reduced(x, axis)
    move: y = reshape(x, y)
    reference: np.squeeze(x, axis)
    samples:
      - {x: [1, n, 1], axis: [0, -1]}

  broadcast_to:
    <<: *view
    doc: x repeated to the given shape.
    attrs: {shape: {type: ints}}
    move: y = broadcast_to(x, shape)
    reference: np.broadcast_to(x, shape)
    samples:
      - {x: [3, 1], shape: [2, 3, 5]}
      - {x: [], shape: [0, 2]}
      - {x: [1, 700], shape: [100, 700]}
    examples:
      - {x: [1, 2], shape: [3], raises: ValueError}

  slice:
    <<: *view
    doc: x[start:stop:step] along one axis.
    attrs:
      axis: {type: int}
      start: {type: "int?", default: null}
      stop: {type: "int?", default: null}
      step: {type: int, default: 1}
    move: y = slice(x, axis, start, stop, step)
    reference: np.take(x, np.arange(x.shape[axis])[start:stop:step], axis)
    samples:
      - {x: [2, n], axis: 1, start: 1, stop: -1}
      - {x: [n, 3], axis: -2, step: -2}

  select:
    <<: *view
    doc: x at one index of an axis, without that axis.
    attrs: {axis: {type: int}, index: {type: int}}
    require:
      - -x.ndim <= axis < x.ndim
      - -x.shape[axis] <= index < x.shape[axis]
    shape: removed(x, axis)
    move: y = reshape(slice(slice(x, axis, index), axis, 0, 1), y)
    reference: np.take(x, index, axis)
    samples:
      - {x: [3, n], axis: 0, index: -1}
      - {x: [n], axis: -1, index: 1}

  flip:
    <<: *view
    doc: x in reverse order along the given axes, or along all.
    attrs: {axis: {type: "axes?", default: null, keyword: true}}
    move: y = flip(x, axis)
    reference: np.flip(x, axis)
    samples:
      - {x: [2, n, 3]}

  moveaxis:
    <<: *view
    doc: x with the axes of source at the places of destination, and the others in their order.
    attrs: {source: {type: ints}, destination: {type: ints}}
    require:
      - len(reduced(x, source)) == len(reduced(x, destination))
    move: |
      moved = [normalize_axis(a, x.ndim) for a in source]
      places = [normalize_axis(a, x.ndim) for a in destination]
      others = [a for a in range(x.ndim) if a not in moved]
      y = permute(x, [
        sum([a for a, place in zip(moved, places) if place == i]) if i in places
        else others[i - len([place for place in places if place < i])]
        for i in range(x.ndim)])
    reference: np.moveaxis(x, source, destination)
    samples:
      - {x: [2, n, 3, 4], source: [-1, 0], destination: [0, 2]}

  matrix_transpose:
    <<: *view
    doc: x with its last two axes swapped.
    require: [x.ndim >= 2]
    move: y = permute(x, [*range(x.ndim - 2), -1, -2])
    reference: np.matrix_transpose(x)
    samples:
      - {x: [2, n, 3]}

  flatten:
    <<: *view
    doc: x with the axes from start_axis to end_axis as one.
    attrs: {start_axis: {type: int, default: 0}, end_axis: {type: int, default: -1}}
    require:
      - normalize_axis(start_axis, max(x.ndim, 1)) <= normalize_axis(end_axis, max(x.ndim, 1))
    move: |
      end = normalize_axis(end_axis, max(x.ndim, 1)) + 1
      y = reshape(x, [*x.shape[:start_axis], prod(x.shape[start_axis:end]), *x.shape[end:]])
    samples:
      - {x: [2, n, 3], start_axis: 1}
      - {x: []}
    examples:
      - {x: [[[1, 2]], [[3, 4]]], end_axis: 1, y: [[1, 2], [3, 4]]}

  unflatten:
    <<: *view
    doc: x with one axis as several of the given sizes. One size may be -1.
    attrs: {axis: {type: int}, sizes: {type: ints}}
    move: |
      at = normalize_axis(axis, x.ndim)
      parts = [x.shape[at] // -prod(sizes) if size == -1 else size for size in sizes]
      y = reshape(x, x.shape[:at] + parts + x.shape[at + 1:])
    samples:
      - {x: [n, 6], axis: -1, sizes: [2, -1]}
    examples:
      - {x: [1, 2, 3, 4], axis: 0, sizes: [-1, 2], y: [[1, 2], [3, 4]]}

  split:
    <<: *view
    doc: >
      x cut along an axis, into pieces of the given sizes. One size stands for as many such pieces as
      there are, of which the last may be shorter.
    attrs: {split_size_or_sections: {type: ints}, axis: {type: int, default: 0}}
    outputs: {ys: "list[T]"}
    require:
      - -x.ndim <= axis < x.ndim and all(size >= 0 for size in split_size_or_sections)
      - (len(split_size_or_sections) == 1 and split_size_or_sections[0] > 0) or sum(split_size_or_sections) == x.shape[axis]
    move: |
      sizes = split_size_or_sections
      starts = (range(0, max(x.shape[axis], 1), max(sizes[0], 1)) if len(sizes) == 1
        else [sum(sizes[:i]) for i in range(len(sizes))])
      ys = [slice(x, axis, start, start + sizes[i % len(sizes)]) for i, start in enumerate(starts)]
    samples:
      - {x: [5, n], split_size_or_sections: 2, axis: 0}
      - {x: [n, 6], split_size_or_sections: [1, 0, 5], axis: 1}
    examples:
      - {x: [1, 2, 3], split_size_or_sections: 2, ys: [[1, 2], [3]]}

  reshape_like:
    <<: *view
    doc: x reshaped to the shape of like, which in a graph may have unknown dimensions.
    inputs: {x: T, like: L}
    types: {T: any, L: any}
    move: y = reshape(x, like)
    grad: {x: auto}
    reference: np.reshape(x, like.shape)
    samples:
      - {x: [2, n], like: [n, 1, 2]}

  broadcast_like:
    <<: *view
    doc: x broadcast with like, which in a graph may have unknown dimensions.
    inputs: {x: T, like: L}
    types: {T: any, L: any}
    move: y = broadcast_to(x, broadcast(x, like))
    grad: {x: auto}
    reference: np.broadcast_arrays(x, like)[0]
    samples:
      - {x: [n, 1], like: [2, 1, 3]}

  group_heads:
    <<: *view
    doc: x, which is (..., heads, rows, columns), with a group of heads for each head of like.
    inputs: {x: T, like: L}
    types: {T: any, L: any}
    require: ["min(x.ndim, like.ndim) >= 3 and like.shape[-3] > 0"]
    move: y = reshape(x, x.shape[:-3] + [like.shape[-3], x.shape[-3] // like.shape[-3]] + x.shape[-2:])
    grad: {x: auto}
    samples:
      - {x: [4, n, 2], like: [2, 1, 1]}
    examples:
      - {x: [[[1]], [[2]]], like: [[[0]]], y: [[[[1]], [[2]]]]}

  broadcast_to_scores:
    <<: *view
    doc: x broadcast to a value for each head and row of query, and each row of key.
    inputs: {x: T, query: L, key: L}
    types: {T: any, L: any}
    require: ["min(query.ndim, key.ndim) >= 2"]
    move: y = broadcast_to(x, broadcast(x, query.shape[-3:-1] + key.shape[-2:-1]))
    grad: {x: auto}
    samples:
      - {x: [n], query: [2, 3, 1], key: [n, 1]}
    examples:
      - {x: [1, 2], query: [[0], [0]], key: [[0], [0]], y: [[1, 2], [1, 2]]}

  stop_gradient:
    <<: *view
    doc: x as a constant, through which no gradient passes.
    move: y = x
    grad: none
    reference: x
    samples:
      - {x: [2, n]}

  # --- Data movement ---

  assign:
    doc: Overwrites x with value, which is broadcast to its shape.
    inputs: {x: T, value: T}
    outputs: {y: T}
    updates: {y: x}
    types: {T: any}
    move: y = broadcast_to(value, x.shape)
    reference: np.broadcast_to(value, x.shape)
    samples:
      - {x: [2, n], value: [n]}
      - {x: [n], value: [n]}

  pad:
    doc: >
      Grows each axis of x by paddings[axis] = (before, after), with the modes of numpy.pad. Outside
      the constant mode, its gradient takes scratch of up to twice the output's size in the compute type.
    inputs: {x: T}
    attrs:
      paddings: {type: pairs}
      mode: {type: [constant, reflect, symmetric, edge, wrap], default: constant}
      value: {type: scalar, default: 0}
    outputs: {y: T}
    types: {T: any}
    require:
      - len(paddings) == x.ndim
      - all(before >= 0 and after >= 0 for before, after in paddings)
      - mode == "constant" or all(n > 0 or before + after == 0 for n, (before, after) in zip(x.shape, paddings))
    shape: "[n + before + after for n, (before, after) in zip(x.shape, paddings)]"
    channel_axis: 1
    move: y = window(x, start=[-before for before, _ in paddings], size=y.shape, outside=mode, fill=value)
    grad: auto
    reference: >
      x if x.ndim == 0 else
      np.pad(x, paddings, constant_values=value) if mode == "constant" else np.pad(x, paddings, mode)
    samples:
      - {x: [3, n], paddings: [[1, 0], [2, 5]], value: 1}
      - {x: [n], paddings: [[9, 4]]}
      - {x: [2, n, 4], paddings: [[0, 0], [1, 2], [0, 0]]}
      - {x: [2, 1, 2, 1, 2, 1, 2, n], paddings: [[0, 1], [1, 0], [0, 0], [0, 1], [1, 0], [0, 1], [0, 0], [1, 1]]}
      - {x: [], paddings: []}
    examples:
      - {x: [[1, 2]], paddings: [[0, 1], [1, 0]], value: 9, y: [[9, 1, 2], [9, 9, 9]]}
      - {x: [1, 2, 3], paddings: [[2, 1]], mode: reflect, y: [3, 2, 1, 2, 3, 2]}
      - {x: [1, 2, 3, 4], paddings: [[-1, 2]], raises: ValueError}

  stack:
    doc: Joins tensors of one shape along a new axis. Their dtypes are promoted.
    inputs: {xs: "list[T]"}
    attrs: {axis: {type: int, default: 0, keyword: true}}
    outputs: {y: T}
    types: {T: any}
    require:
      - len(xs) > 0
      - all(x.shape == xs[0].shape for x in xs)
    shape: inserted(xs[0], axis, len(xs))
    move: y = join([expand_dims(x, axis) for x in xs], axis)
    grad: {xs: "unstack(grad.y, axis=axis)"}
    reference: np.stack(xs, axis)
    examples:
      - {xs: [[1, 2], [3, 4]], axis: -1, y: [[1, 3], [2, 4]]}
      - {xs: [[1], [1]], axis: 2, raises: ValueError}

  unstack:
    doc: The slices of x along an axis, each without that axis.
    inputs: {x: T}
    attrs: {axis: {type: int, default: 0, keyword: true}}
    outputs: {ys: "list[T]"}
    types: {T: any}
    require:
      - -x.ndim <= axis < x.ndim
    shape: "[removed(x, axis) for _ in range(x.shape[axis])]"
    move: ys = [reshape(slice(x, axis, i, i + 1), y) for i, y in enumerate(ys)]
    grad: {x: "stack(grad.ys, axis=axis)"}
    reference: list(np.moveaxis(x, axis, 0))
    examples:
      - {x: [[1, 2], [3, 4]], axis: 1, ys: [[1, 3], [2, 4]]}

  concat:
    doc: Joins tensors along an axis, or with None their elements in row-major order. Their dtypes are promoted.
    inputs: {xs: "list[T]"}
    attrs: {axis: {type: "int?", default: 0, keyword: true}}
    outputs: {y: T}
    types: {T: any}
    require:
      - len(xs) > 0
    channel_axis: 1
    move: y = join([reshape(x, [x.size]) for x in xs], 0) if axis is None else join(xs, axis)
    grad: auto
    reference: np.concatenate(xs, axis)
    examples:
      - {xs: [[], [3, 4]], y: [3, 4]}
      - {xs: [[[1], [2]], 3], axis: null, y: [1, 2, 3]}
      - {xs: [[[1]], [[1, 2]]], raises: ValueError}

  roll:
    <<: *view
    doc: >
      x shifted along the given axes, or in row-major order, with what leaves one end entering at the
      other. Its gradient takes scratch of twice the size of x in the compute type.
    attrs: {shift: {type: ints}, axis: {type: "axes?", default: null, keyword: true}}
    require:
      - len(shift) == 1 or (axis is not None and len(shift) == len(axis))
    move: |
      flat = reshape(x, [x.size]) if axis is None else x
      axes = [normalize_axis(a, flat.ndim) for a in ([0] if axis is None else axis)]
      shifts = shift * len(axes) if len(shift) == 1 else shift
      totals = [sum([s for s, a in zip(shifts, axes) if a == i]) for i in range(flat.ndim)]
      starts = [(n // 2 - total) % max(n, 1) - n // 2 for total, n in zip(totals, flat.shape)]
      y = reshape(window(flat, starts, flat.shape, "wrap"), x)
    reference: np.roll(x, shift, axis) if axis != () else x
    samples:
      - {x: [3, n], shift: 4}
      - {x: [3, n], shift: [-1, 5, 1], axis: [0, 1, -1]}

  tile:
    <<: *view
    doc: x repeated as a whole, repetitions[axis] times along each axis.
    attrs: {repetitions: {type: ints}}
    require:
      - all(times >= 0 for times in repetitions)
    move: |
      sizes = [1] * (len(repetitions) - x.ndim) + x.shape
      counts = [1] * (x.ndim - len(repetitions)) + repetitions
      once = [m for n, t in zip(sizes, counts) for m in ([n] if t == 1 else [1, n])]
      often = [m for n, t in zip(sizes, counts) for m in ([n] if t == 1 else [t, n])]
      y = reshape(copy(broadcast_to(reshape(x, once), often)), [n * t for n, t in zip(sizes, counts)])
    reference: np.tile(x, repetitions)
    samples:
      - {x: [2, n], repetitions: [2, 1, 3]}
      - {x: [n, 3], repetitions: [2]}

  repeat:
    <<: *view
    doc: Each element of x several times in a row, along an axis or in row-major order.
    attrs: {repeats: {type: int}, axis: {type: "int?", default: null, keyword: true}}
    require: [repeats >= 0]
    move: |
      flat = reshape(x, [x.size]) if axis is None else x
      at = 0 if axis is None else normalize_axis(axis, x.ndim)
      often = broadcast_to(expand_dims(flat, at + 1), inserted(flat, at + 1, repeats))
      y = reshape(copy(often), replaced(flat, at, flat.shape[at] * repeats))
    reference: np.repeat(x, repeats, axis)
    samples:
      - {x: [2, n], repeats: 3}

  # --- Indexing. A negative index counts from the end, and one out of range is an IndexError. ---

  take:
    doc: The slices of x at the indices along an axis, or with None its elements in row-major order.
    inputs: {x: T, indices: I}
    attrs: {axis: {type: "int?", default: null, keyword: true}}
    outputs: {y: T}
    types: {T: any, I: ints}
    move: |
      flat = reshape(x, [x.size]) if axis is None else x
      at = 0 if axis is None else normalize_axis(axis, x.ndim)
      picks = reshape(indices, replaced([1] * flat.ndim, at, indices.size))
      y = reshape(gather(flat, at, picks), flat.shape[:at] + indices.shape + flat.shape[at + 1:])
    grad: auto
    reference: np.take(x, indices.astype(int), axis)
    samples:
      - {x: [5, 7], indices: {shape: [n], range: [-5, 4]}}
      - {x: [3, n], indices: {shape: [2, 2], range: [-3, 2]}, axis: 0}
    examples:
      - {x: [1, 2], indices: [2], raises: IndexError}
      - {x: [1, 2], indices: [-3], raises: IndexError}

  take_along_axis:
    doc: For each index, the element of x there on an axis. The other axes are broadcast.
    inputs: {x: T, indices: I}
    attrs: {axis: {type: int, default: -1, keyword: true}}
    outputs: {y: T}
    types: {T: any, I: ints}
    move: y = gather(x, axis, indices)
    grad: auto
    reference: np.take_along_axis(x, indices.astype(int), axis)
    samples:
      - {x: [n, 5], indices: {shape: [n, 3], range: [-5, 4]}, axis: -1}
      - {x: [4, 1, n], indices: {shape: [5, 2, 1], range: [0, 3]}, axis: 0}

  put_along_axis:
    doc: A copy of x with the values at the indices on an axis. Where an index repeats, the last value stays.
    inputs: {x: T, indices: I, values: T}
    attrs: {axis: {type: int, default: -1, keyword: true}}
    outputs: {y: T}
    types: {T: any, I: ints}
    move: y = scatter(x, axis, indices, values)
    grad: auto
    samples:
      - {x: [n, 5], indices: {shape: [n, 3], range: [-5, 4]}, values: [n, 3], axis: -1}
      - {x: [4, n], indices: {shape: [6, 1], range: [0, 3]}, values: [n], axis: 0}
    examples:
      - {x: [1, 2, 3], indices: [0, -1, 0], values: [4, 5, 6], y: [6, 2, 5]}

  assign_along_axis:
    doc: put_along_axis in place. It touches only the elements of x that it writes.
    inputs: {x: T, indices: I, values: T}
    attrs: {axis: {type: int, default: -1, keyword: true}}
    outputs: {y: T}
    updates: {y: x}
    types: {T: any, I: ints}
    move: y = scatter(x, axis, indices, values)
    samples:
      - {x: [4, n], indices: {shape: [6, 1], range: [-4, 3]}, values: [n], axis: 0}
    examples:
      - {x: [1, 2, 3], indices: [0, -1, 0], values: [4, 5, 6], y: [6, 2, 5]}
      - {x: [1, 2], indices: [0, 2], values: 7, raises: IndexError}

  scatter_add:
    doc: >
      x plus each element of src, at its index on an axis, in a fixed order. As in PyTorch, index may
      be smaller than src, and than x on the other axes.
    inputs: {x: T, index: I, src: T}
    attrs: {axis: {type: int}}
    positional: [x, axis, index, src]
    outputs: {y: T}
    types: {T: numbers, I: ints}
    require:
      - x.ndim == index.ndim == src.ndim and -x.ndim <= axis < x.ndim
      - all(m <= n for m, n in zip(index.shape, src.shape))
      - all(m <= n for m, n in zip(removed(index, axis), removed(x, axis)))
    move: |
      terms = window(src, [0] * x.ndim, index.shape)
      y = scatter(x, axis, index, terms, "add", corner=True)
    grad: auto
    samples:
      - {x: [4, n], index: {shape: [6, n], range: [0, 3]}, src: [6, n], axis: 0}
      - {x: [3, 5], index: {shape: [2, n], range: [-5, 4]}, src: [4, n + 1], axis: 1}
    examples:
      - {x: [1, 1, 1], index: [0, 2, 0], src: [1, 2, 4], axis: 0, y: [6, 1, 3]}

  embedding:
    doc: The rows of weight at the indices. The row padding_idx gets no gradient.
    inputs: {indices: I, weight: T}
    attrs: {padding_idx: {type: "int?", default: null}}
    outputs: {y: T}
    types: {T: floats, I: ints}
    require:
      - weight.ndim == 2
      - padding_idx is None or -weight.shape[0] <= padding_idx < weight.shape[0]
    compose: |
      rows = take(weight, indices, axis=0) if padding_idx is not None else None
      y = take(weight, indices, axis=0) if padding_idx is None else where(
        expand_dims(remainder(cast(indices, int64) - padding_idx, weight.shape[0]) == 0, -1),
        stop_gradient(rows), rows)
    grad: auto
    reference: weight[indices.astype(int)]
    samples:
      - {indices: {shape: [2, n], range: [0, 4]}, weight: [5, 3]}

  one_hot:
    doc: For each element of x, a row of num_classes zeros with a one at that index.
    inputs: {x: I}
    attrs: {num_classes: {type: int}}
    outputs: {y: int64}
    types: {I: ints}
    require: [num_classes > 0]
    compose: |
      classes = arange(0, num_classes)
      y = expand_dims(take(classes, x), -1) == classes
    grad: none
    samples:
      - {x: {shape: [n], range: [0, 4]}, num_classes: 5}
    examples:
      - {x: [2, 0], num_classes: 3, y: [[0, 0, 1], [1, 0, 0]]}
      - {x: [3], num_classes: 3, raises: IndexError}

  # --- Shapes that depend on data ---

  nonzero:
    doc: >
      The coordinates of the nonzero elements of x, one tensor per axis, in row-major order. It runs
      on the host. It takes a bit of scratch per element, and a byte more unless x is contiguous bool.
    inputs: {x: T}
    outputs: {indices: "list[int64]"}
    types: {T: any}
    require:
      - x.ndim > 0
    shape: "[[None] for _ in x.shape]"
    native: true_coordinates
    reference: np.nonzero(x)
    examples:
      - {x: [[0, 3], [.nan, -0.0]], indices: [[0, 1], [1, 0]]}
