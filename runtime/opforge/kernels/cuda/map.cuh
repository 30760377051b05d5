// The map family's launchers.
#pragma once

#include "opforge/kernels/cuda/grid.cuh"
#include "opforge/kernels/cuda/map_threads.h"

namespace opforge::cuda {

template <class Grid>
int launch_map(const void* plan, const Constants& constants, LaunchTarget target) {
  return launch_grid(Grid(*static_cast<const MapPlan*>(plan), constants), target);
}

template <class F>
constexpr Launcher general_map(int variant) {
  return {variant, Path::kGeneral, nullptr, launch_map<GeneralMap<F>>};
}

template <class F, class StoredInputs, class StoredOutputs>
constexpr Launcher packed_map(int variant) {
  using Grid = PackedMap<F, StoredInputs, StoredOutputs>;
  return {variant, Path::kPacks, Grid::kStored, launch_map<Grid>};
}

}  // namespace opforge::cuda
