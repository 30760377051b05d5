// Launch plans of the map and reduce families.
#pragma once

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cuda {

// Fills the plan, and returns the variant that it needs. Same-dtype copies move plain words.
int plan_map(const MapJob& job, MapPlan& plan);

const Launcher& choose_launcher(const Launcher* table, int variant, const MapPlan& plan,
                                size_t inputs, size_t outputs);

const Launcher& choose_launcher(const Launcher* table, int variant, const ReduceJob& job);

ReduceGeometry reduce_geometry(Path path, int64_t outer, int64_t length, int64_t inner,
                               int64_t element_bytes);

// Returns the partials, if the reduction is split.
Tensor plan_reduce(const ReduceJob& job, Path path, ReducePlan& plan);

}  // namespace opforge::cuda
