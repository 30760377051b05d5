// The reduce family's launchers.
#pragma once

#include "opforge/kernels/cuda/launch.cuh"
#include "opforge/kernels/cuda/reduce_blocks.cuh"

namespace opforge::cuda {

template <class... In>
consteval int count_of(Types<In...>) {
  return sizeof...(In);
}

template <class F>
int launch_general(const void* erased, const Constants& constants, LaunchTarget target) {
  constexpr int kOperands = count_of(typename F::Inputs()) + count_of(typename F::Outputs()) - 1;
  const auto& plan = *static_cast<const ReducePlan*>(erased);
  Operands<kOperands, ReduceInput> in;
  for (int k = 0; k < kOperands; ++k) in.at[k] = plan.inputs[k];
  const ReduceGeometry& g = plan.geometry;
  return launch_kernel(reduce_general<F, kOperands>, blocks_of(g.tiles, g.pieces), kReduceThreads,
                       target, F(constants), plan.combiner, g, plan.output, in);
}

template <Path P, class F, Combiner C, class X>
int launch_direct(const void* erased, const Constants& constants, LaunchTarget target) {
  const auto& plan = *static_cast<const ReducePlan*>(erased);
  const ReduceGeometry& g = plan.geometry;
  const auto* in = static_cast<const X*>(plan.inputs[0].operand.data);
  const auto launch = [&](auto kernel, dim3 block) {
    return launch_kernel(kernel, blocks_of(g.tiles, g.pieces), block, target, F(constants), g,
                         plan.output, in);
  };
  if constexpr (P == Path::kRows) {
    return launch(reduce_rows<F, C, X>, dim3(g.lanes, kReduceThreads / g.lanes));
  } else {
    return launch(reduce_columns<F, C, X>, dim3(kReduceThreads / g.lanes, g.lanes));
  }
}

template <class F>
constexpr Launcher general_reduce(int variant) {
  return {variant, Path::kGeneral, nullptr, launch_general<F>};
}

template <Path P, class F, Combiner C, class X>
constexpr Launcher direct_reduce(int variant) {
  return {variant, P, kStorage<X>, launch_direct<P, F, C, X>};
}

}  // namespace opforge::cuda
