// The one entry point of the kernels that run generated code. nvcc and NVRTC compile the same.
#pragma once

#include "opforge/kernels/cuda/launcher.h"

namespace opforge::cuda {

// Each path defines it, with Arguments, kThreads and run().
template <Path P, class F, class InputForms, class OutputForms, Combiner C = Combiner::kSum>
struct Grid;

// Without the second bound, ptxas spills registers to fit one more block on a multiprocessor.
template <class G>
__global__ void __launch_bounds__(G::kThreads, 1)
    run_kernel(const __grid_constant__ typename G::Arguments arguments) {
  G::run(arguments);
}

}  // namespace opforge::cuda
