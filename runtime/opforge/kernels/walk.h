// The order in which kernels visit elements. Both backends plan with these.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge {

// One tensor's way through a kernel's elements, with as few axes as possible, innermost first.
struct Walk {
  int rank;  // At least 1.
  int64_t size[kMaxRank];
  int64_t stride[kMaxRank];  // 0 where the tensor is broadcast.

  bool dense() const { return rank == 1 && stride[0] == 1; }
};

// The tensor's strides when it is broadcast to `rank` axes. Any beyond those have size 1.
Strides broadcast_strides(const Tensor& tensor, size_t rank);

// Over the given axes of `elements`, listed outermost first.
Walk walk(const Tensor& tensor, const Shape& elements, const Ints& axes);

// The axes in the order in which `tensor` lies in memory, outermost first.
Ints memory_order(const Tensor& tensor, size_t rank);

// The axes of a reduction, each list outermost first. Axes of size 1 are left out.
struct ReduceAxes {
  Ints outer;  // Kept, and in memory outside the innermost reduced one.
  Ints reduced;
  Ints inner;  // Kept, and in memory inside all reduced ones.

  // `result` has size 1 on the reduced axes. `leader`, if any, is the input whose layout counts.
  ReduceAxes(const Shape& elements, const Tensor& result, const Tensor* leader);

  Ints kept() const;
  Ints all() const;
};

int64_t size_along(const Shape& elements, const Ints& axes);

}  // namespace opforge
