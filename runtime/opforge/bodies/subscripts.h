// What the generated rule and body of a kernel with subscripts call.
#pragma once

#include "opforge/bodies/products.h"
#include "opforge/bodies/tiles.h"
#include "opforge/core/op.h"
#include "opforge/kernels/cpu/nest_tasks.h"
#include "opforge/kernels/nests.h"

namespace opforge::subscripts {

// A tensor that the kernel subscripts.
struct Use {
  bool is_output;
  int index;
  int named;
  bool is_batched;  // It has `...` before those axes.
};
using Uses = std::initializer_list<Use>;

// For the rule: each has that many axes, and those of `...` broadcast to the outputs' own.
void check_ranks(const Call& call, const OutputShapes& shapes, Uses uses);

// The sizes that `...` stands for.
Shape batch_of(const Call& call, Uses uses);

// An input, with the values that it has as `dtype`, in memory that the call does not overwrite
// unless it updates this input.
Tensor input(const Call& call, int index, DType dtype);

// Its memory has the axes in that order, the contiguous one last. A negative size counts as 0.
Tensor scratch(Shape sizes, const Ints& order, Repr type, Device device);

// What the kernel writes in an output's place. That is the output itself, unless the kernel adds to
// it and it is a narrow float, or it is the gradient of an input that is broadcast along `...`.
Tensor working(const Tensor& output, bool is_added_to, const Shape& batch, int named);
void deliver(const Tensor& output, const Tensor& working);

// Whether to run the schedule for tensors whose channels lie last, and a view of one of those with
// that axis last.
bool has_channels_last(const Call& call);
Tensor with_last(const Tensor& x, int axis);

}  // namespace opforge::subscripts
