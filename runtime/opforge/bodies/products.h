// A sum of products in a kernel with subscripts, as its generated host code describes it.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge::subscripts {

// `offset`, plus each variable of the terms times its factor.
struct Linear {
  int64_t offset;
  std::initializer_list<Pair> terms;
};

// Outside its tensor it reads 0, and a write is dropped. So does all of an undefined tensor.
struct Access {
  const Tensor* tensor = nullptr;
  bool is_batched = false;  // The axes of `...` come before those of its subscripts.
  std::initializer_list<Linear> subscripts = {};
};

// Each element of the result is the sum of `left * right` over the points that reach it, plus the
// addend. One that no point reaches is 0.
struct Product {
  DType type;
  Ints sizes;          // Of the variables.
  int batch_variable;  // The one that stands for the axes of `...`, or -1.
  Access result;
  Access left;
  Access right;   // Without a tensor, it is 1.
  Access addend;  // Without a tensor, it is 0. With one, the sums must write apart.
  bool adds;      // To what the result holds, which then is of the sums' type.
};

void multiply(const Product& product, const Shape& batch);

}  // namespace opforge::subscripts
