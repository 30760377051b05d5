// Whether tensors share memory.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge {

// The addresses from a tensor's lowest byte to past its highest. It must have elements.
struct Extent {
  intptr_t begin;
  intptr_t end;
};
Extent extent(const Tensor& tensor);

// True if the ranges of addresses meet. Interleaved views count as overlapping.
bool may_overlap(const Tensor& a, const Tensor& b);

// True if each element of `a` lies exactly where the same element of `b` does.
bool same_elements(const Tensor& a, const Tensor& b);

// True unless the strides show that all elements have addresses of their own.
bool may_overlap_itself(const Tensor& tensor);

// The axes by falling size of stride; ties keep their order.
Ints axes_by_stride(const Strides& strides);

// Whether an axis is innermost in memory although others follow it, as channels may be. A negative
// axis counts from the end.
bool lies_last(const Tensor& tensor, int axis);

// The axes of such a tensor, the outermost first.
Ints order_with_last(size_t rank, int axis);

}  // namespace opforge
