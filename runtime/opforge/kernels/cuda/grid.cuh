// Launches a barrier-free kernel: any object with blocks() and run(block, thread).
#pragma once

#include "opforge/kernels/cuda/launch.cuh"
#include "opforge/kernels/cuda/launcher.h"

namespace opforge::cuda {

// One tile per block: a grid-stride loop is measurably slower. Without the second bound, here and
// in the reductions, ptxas spills registers to fit one more block on a multiprocessor.
template <class Grid>
__global__ void __launch_bounds__(kMapThreads, 1) run_grid(const __grid_constant__ Grid grid) {
  grid.run(blockIdx.x, threadIdx.x);
}

template <class Grid>
int launch_grid(const Grid& grid, LaunchTarget target) {
  return launch_kernel(run_grid<Grid>, blocks_of(grid.blocks()), kMapThreads, target, grid);
}

}  // namespace opforge::cuda
