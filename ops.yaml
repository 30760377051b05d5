# The built-in catalogue. docs/catalogue.md explains every key.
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

groups:
  floats:  {kinds: [float]}
  ints:    {kinds: [int, uint]}
  numbers: {kinds: [int, uint, float]}
  any:     {kinds: [bool, int, uint, float]}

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
    kernel: y = gate * sigmoid(gate) * value
    grad: auto
    reference: gate * scipy.special.expit(gate) * value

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

  isnan:
    doc: True where x is NaN.
    inputs: {x: T}
    outputs: {y: bool}
    types: {T: any}
    shape: x.shape
    kernel: y = isnan(x)
    grad: none
    reference: np.isnan(x)

  isinf:
    doc: True where x is an infinity of either sign.
    inputs: {x: T}
    outputs: {y: bool}
    types: {T: any}
    shape: x.shape
    kernel: y = isinf(x)
    grad: none
    reference: np.isinf(x)

  isfinite:
    doc: True where x is neither NaN nor an infinity.
    inputs: {x: T}
    outputs: {y: bool}
    types: {T: any}
    shape: x.shape
    kernel: y = isfinite(x)
    grad: none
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
    reference: np.sum(x, axis=axis, dtype=dtype, keepdims=keepdims)
    examples:
      - {x: [[1, 2], [3, 4]], axis: 0, y: [4, 6]}
      - {x: [1.5, 1.5], dtype: int8, y: 2}
      - {x: [1], axis: 1, raises: ValueError}
      - {x: [[1]], axis: [0, -2], raises: ValueError}

  # --- Data movement ---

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
