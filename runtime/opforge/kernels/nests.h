// One launch of a kernel with subscripts, as its generated host code describes it.
#pragma once

#include <vector>

#include "opforge/core/function_ref.h"
#include "opforge/kernels/kernel.h"
#include "opforge/kernels/nest.h"

namespace opforge {

struct NestArray {
  const Tensor* tensor = nullptr;  // It may be undefined, and then reads as zeros.
  int named = -1;                  // How many of its axes follow those of `...`, if it has that.
  // What it is to hold before the first nest runs: zeros, or another tensor's values.
  bool starts_as_zeros = false;
  const Tensor* starts_as = nullptr;
  // In place of a tensor: a row of so many elements for each worker of that nest.
  int held_by = -1;
  int64_t held = 0;
};

struct NestShape {
  bool has_tasks() const {
    return runs && std::all_of(extents.begin(), extents.end(), [](int64_t n) { return n > 0; });
  }

  bool runs = true;
  Ints extents;            // Of the variables that number its tasks.
  double work = 1;         // About so many operations for each task.
  int64_t width = 1;       // The length of the loops within a task that lanes can share.
  bool has_lanes = false;  // The CPU takes the last variable in blocks.
  // Its tasks may write the same elements. So there is one more variable before the others: each of
  // its values runs through them all, and writes only its own part of the elements.
  bool has_parts = false;
  bool is_check = false;
  bool is_uneven = false;  // Some tasks may take far longer than others.
};

struct NestJob {
  void start_arrays() const;

  const BoundKernel& kernel;
  std::span<const NestArray> arrays;
  std::span<const NestShape> nests;  // They do not depend on each other. The checks come first.
  const Shape& batch;
  const FaultSite* sites;
  Device device;
};

// A job's arrays in memory.
struct NestOperands {
  NestOperands(const NestJob& job, FunctionRef<int64_t(const NestShape&)> workers_of);

  std::vector<Tensor> tensors;
  std::vector<NestOperand> described;
  Ints batch;  // As few axes as the strides allow, the innermost first. There is one at least.
};

namespace kernels {
void nests(const NestJob& job);
}

}  // namespace opforge
