// What the launch plans of maps, reductions and rows are made of.
#pragma once

#include <vector>

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cuda {

inline constexpr int kWarp = 32;
inline constexpr int64_t kMostPieces = 65535;  // CUDA's limit on gridDim.y.

// The smallest power of two that reaches `wanted`, up to `most`.
int threads_for(int64_t wanted, int most);

Indexer make_indexer(const Walk& walk);
Operand make_operand(const Source& source, const Walk& walk);
Form form_of(const Source& source);

Path reduce_path(const ReduceJob& job);

ReduceGeometry reduce_geometry(Path path, int64_t outer, int64_t length, int64_t inner,
                               int64_t element_bytes);

// Returns the partials, if the reduction is split.
Tensor plan_reduce(const ReduceJob& job, Path path, ReducePlan& plan,
                   std::vector<ReduceInput>& inputs);

}  // namespace opforge::cuda
