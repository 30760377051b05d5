// What the host tells the CUDA kernel of some loop nests.
#pragma once

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/nest.h"

namespace opforge::cuda {

inline constexpr int kNestThreads = 256;

// One nest's blocks. Each task has a team of threads, which lie in one warp. A team is a worker: it
// takes one task after another.
struct NestGrid {
  int64_t first_block = 0;
  int64_t blocks = 0;
  int64_t tasks = 0;
  int64_t workers = 0;
  int team_shift = 0;
  int parts = 1;
  int first_extent = 0;
};

struct NestPlan {
  NestGrid grids[kMaxNests];
  Divisor extents[kMaxTaskAxes];
  Divisor batch[kMaxRank];
  int batch_rank = 1;
  IndexFault* fault = nullptr;
  const char* op = nullptr;
  const FaultSite* sites = nullptr;  // In the host's memory.
};

}  // namespace opforge::cuda
