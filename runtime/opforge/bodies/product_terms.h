// A sum of products, in a form that owns its lists and so can be rewritten.
#pragma once

#include "opforge/bodies/products.h"
#include "opforge/core/function_ref.h"

namespace opforge::subscripts {

// These mean what Linear, Access and Product do.

struct Place {
  int64_t offset;
  SmallVector<Pair, 3> terms;
};

struct Operand {
  Operand() = default;
  explicit Operand(const Access& access);

  const Tensor* tensor = nullptr;
  bool is_batched = false;
  SmallVector<Place, 4> subscripts;
};

struct Terms {
  DType type;
  Ints sizes;
  int batch_variable;
  Operand result;
  Operand left;
  Operand right;
  Operand addend;
  bool adds;
};

// `y[a * i + b * p] += x[i] * w[p]` writes each element many times. If a is 1 that is also the sum
// of `x[u - b * p] * w[p]` for each y[u], which writes it once. Otherwise each *phase*, which is
// every a-th element of y, is such a sum. False, with nothing visited, unless some axis is of that
// form.
bool each_phase(const Terms& terms, FunctionRef<void(const Terms&)> visit);

// Whether each write has so few terms that it costs more than they do.
bool has_short_sums(const Terms& terms);

}  // namespace opforge::subscripts
