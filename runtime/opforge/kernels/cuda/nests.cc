// Plans the launch of some loop nests. The plan depends on the shapes alone, never on the GPU.
#include "opforge/kernels/nests.h"

#include <bit>

#include "opforge/device/index_faults.h"
#include "opforge/kernels/cuda/instances.h"
#include "opforge/kernels/cuda/nest_plan.h"
#include "opforge/kernels/cuda/plans.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cuda {
namespace {

constexpr int64_t kTermsOfAThread = 4;              // A shorter loop gets a smaller team.
constexpr int64_t kBusyThreads = int64_t{1} << 17;  // About as many as a large GPU runs at once.
constexpr int64_t kMostParts = 256;
constexpr int64_t kMostThreads = int64_t{1} << 34;  // The blocks of all nests must fit a grid.

// Workers' rows take no more memory than the tensors do, or else than a block's worth of teams.
int64_t most_workers(const NestJob& job, const NestShape& nest, int team_shift) {
  int64_t held = 0;
  int64_t elements = 0;
  for (const NestArray& array : job.arrays) {
    const bool is_own = array.held_by >= 0 && &job.nests[array.held_by] == &nest;
    held += is_own ? std::max<int64_t>(array.held, 1) : 0;
    elements += array.tensor != nullptr && array.tensor->has_data() ? array.tensor->size() : 0;
  }
  if (held == 0) return kMostThreads >> team_shift;
  return std::clamp<int64_t>(elements / held, kNestThreads / kWarp, kBusyThreads >> team_shift);
}

NestGrid grid_of(const NestJob& job, const NestShape& nest) {
  NestGrid grid;
  if (!nest.has_tasks()) return grid;
  const int64_t team = std::clamp<int64_t>(nest.width / kTermsOfAThread, 1, kWarp);
  grid.team_shift = std::countr_zero(std::bit_ceil(static_cast<uint64_t>(team)));
  grid.tasks = element_count(nest.extents);
  const double parts = std::min<double>(nest.work / kWarp, kMostParts);
  for (; nest.has_parts && grid.parts * 2 <= parts && grid.tasks < kBusyThreads; grid.parts *= 2) {
    grid.tasks *= 2;
  }
  grid.workers = std::min(grid.tasks, most_workers(job, nest, grid.team_shift));
  grid.blocks = ceil_div(grid.workers << grid.team_shift, kNestThreads);
  return grid;
}

}  // namespace

void run(const NestJob& job, Device device) {
  job.start_arrays();
  NestPlan plan;
  int64_t blocks = 0;
  int extents = 0;
  for (size_t k = 0; k < job.nests.size(); ++k) {
    const NestShape& nest = job.nests[k];
    NestGrid& grid = plan.grids[k] = grid_of(job, nest);
    if (grid.tasks == 0) continue;
    grid.first_block = std::exchange(blocks, blocks + grid.blocks);
    grid.first_extent = extents;
    if (nest.has_parts) plan.extents[extents++] = Divisor(grid.parts);
    for (const int64_t extent : nest.extents) plan.extents[extents++] = Divisor(extent);
    if (nest.is_check) plan.fault = index_fault(device);
  }
  if (blocks == 0) return;
  const NestOperands operands(
      job, [&](const NestShape& nest) { return plan.grids[&nest - job.nests.data()].workers; });
  plan.batch_rank = static_cast<int>(operands.batch.size());
  for (int axis = 0; axis < plan.batch_rank; ++axis)
    plan.batch[axis] = Divisor(operands.batch[axis]);
  plan.op = CalledOp::name();
  plan.sites = job.sites;
  Selection choice = {job.kernel, Path::kNests};
  for (const NestOperand& operand : operands.described) {
    choice.forms.push_back(operand.data == nullptr ? kAnyForm : static_cast<Form>(operand.repr));
  }
  settle(choice);
  launch(choice, {blocks, 1, kNestThreads, 1},
         arguments_of(bytes_of(plan), operands.described, job.kernel), device);
}

}  // namespace opforge::cuda
