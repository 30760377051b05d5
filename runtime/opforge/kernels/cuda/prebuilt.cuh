// The table row of a kernel that nvcc compiles.
#pragma once

#include "opforge/kernels/cuda/launch.cuh"
#include "opforge/kernels/cuda/map.cuh"
#include "opforge/kernels/cuda/nest.cuh"
#include "opforge/kernels/cuda/reduce.cuh"
#include "opforge/kernels/cuda/row.cuh"

namespace opforge::cuda {

template <class G>
int launch_prebuilt(const LaunchShape& shape, const void* arguments, LaunchTarget target) {
  return launch_kernel(run_kernel<G>, blocks_of(shape.blocks_x, shape.blocks_y),
                       dim3(shape.threads_x, shape.threads_y), target,
                       *static_cast<const typename G::Arguments*>(arguments));
}

template <Path P, class F, Combiner C = Combiner::kSum, class... X, class... Y>
constexpr Launcher prebuilt(int variant, Types<X...> /*inputs*/, Types<Y...> /*outputs*/) {
  return {variant, P, C, kForms<X..., Y...>,
          launch_prebuilt<Grid<P, F, Types<X...>, Types<Y...>, C>>};
}

}  // namespace opforge::cuda
