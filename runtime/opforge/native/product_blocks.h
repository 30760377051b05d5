// Runs a planned contraction on the CPU, one block of its result at a time.
#pragma once

#include "opforge/native/product_plan.h"

namespace opforge::native {

// The terms may be cut into segments, whose sums are stored `stride` elements apart.
struct Segments {
  int64_t count = 1;
  int64_t stride = 0;
};

// `job` has the factors in the plan's order. No sum's order depends on the number of threads.
void run_blocks(const Contraction& job, const ProductPlan& plan, Segments segments, int threads);

}  // namespace opforge::native
