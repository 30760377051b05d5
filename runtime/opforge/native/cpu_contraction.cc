// Plans a contraction on the CPU, and shares it among threads so that no two write one element.
#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/families.h"
#include "opforge/native/product_blocks.h"

namespace opforge::native {
namespace {

using Axis = Contraction::Axis;

constexpr double kCyclesOfAThread = 12'000;
// Long sums into a small result are cut into segments. That gives threads something to share, and
// keeps the rounding error from growing with the length.
constexpr double kTermsOfASegment = 2048;
constexpr double kMostSegments = 256;
constexpr double kMostPartialSums = 1 << 19;

int threads_for(const ProductPlan& plan) {
  return static_cast<int>(std::clamp<double>(plan.cycles / kCyclesOfAThread, 1, num_threads()));
}

// Gives an operand contiguous strides along those of the axes that it has. Returns its size.
int64_t lay_out(std::initializer_list<Group*> innermost_first, Role role, Shape& shape,
                Strides& old_strides) {
  int64_t count = 1;
  for (Group* group : innermost_first) {
    for (Axis& axis : *group) {
      if (axis.stride[role] == 0) continue;
      shape.insert(0, axis.size);
      old_strides.insert(0, std::exchange(axis.stride[role], count));
      count *= axis.size;
    }
  }
  return count;
}

// In the type of the sums, and contiguous along the vectors.
Tensor copied_left(const Contraction& job, ProductPlan& plan) {
  const bool is_sweep = plan.form == ProductPlan::Form::kSweep;
  Group& along = is_sweep ? plan.columns : plan.terms;
  Shape shape;
  Strides strides;
  // Dots load vectors of the left factor even along an axis that it lacks.
  const bool lacks_lanes = !is_sweep && !along.empty() && along[0].stride[kLeft] == 0;
  if (lacks_lanes) along[0].stride[kLeft] = 1;
  lay_out({&along, is_sweep ? &plan.terms : &plan.columns, &plan.rows}, kLeft, shape, strides);
  if (lacks_lanes) strides.back() = 0;
  const auto [data, dtype] = job.operands[kLeft];
  return kernels::dense_copy(Tensor::borrow(data, dtype, shape, strides), job.type);
}

void run_in_segments(Contraction job, ProductPlan plan, int64_t count) {
  Contraction total = job;
  total.axes = {};
  Shape shape;
  Strides strides;
  const ProductPlan whole = plan;
  const int64_t size = lay_out({&plan.columns, &plan.rows, &plan.batch}, kResult, shape, strides);
  const Tensor partial = allocate({count, size}, job.type);
  job.set(kResult, partial);
  job.operands[kAddend] = {};
  job.adds = false;
  run_blocks(job, plan, {count, size}, threads_for(plan));

  const Tensor ones = allocate({count}, job.type);
  kernels::fill(ones, 1);
  total.set(kLeft, ones);
  total.set(kRight, partial);
  total.axes.push_back({count, {1, size, 0, 0}});
  for (const auto group : {&ProductPlan::columns, &ProductPlan::rows, &ProductPlan::batch}) {
    for (size_t k = 0; k < (whole.*group).size(); ++k) {
      Axis& axis = total.axes.emplace_back((whole.*group)[k]);
      axis.stride[kLeft] = 0;
      axis.stride[kRight] = (plan.*group)[k].stride[kResult];
    }
  }
  contract_on_cpu(total);
}

void run_plan(Contraction job, ProductPlan plan, int threads) {
  if (plan.is_swapped) std::swap(job.operands[kLeft], job.operands[kRight]);
  Tensor left;
  if (plan.form != ProductPlan::Form::kTiles && plan.left != ProductPlan::Copy::kNone) {
    left = copied_left(job, plan);
    job.set(kLeft, left);
  }
  const double sums = points_of(plan.batch) * points_of(plan.rows) * points_of(plan.columns);
  const double lanes = plan.form == ProductPlan::Form::kDots ? product_loops(job.type).lanes : 1;
  const auto segments = static_cast<int64_t>(std::min(
      {points_of(plan.terms) / lanes / kTermsOfASegment, kMostPartialSums / sums, kMostSegments}));
  if (segments > 1 && !job.overlaps()) return run_in_segments(job, plan, segments);
  run_blocks(job, plan, {}, threads);
}

// Among the axes whose parts write apart, the outermost that shares out evenly enough.
const Axis* axis_to_share(const Contraction& job, int threads) {
  const auto merit = [&](const Axis& axis) {
    const bool is_even = 4 * (ceil_div(axis.size, threads) * threads - axis.size) <= axis.size;
    return std::pair(is_even, is_even ? std::abs(axis.stride[kResult]) : axis.size);
  };
  const Axis* best = nullptr;
  for (const Axis& axis : job.axes) {
    if (axis.overlaps || axis.stride[kResult] == 0) continue;
    if (best == nullptr || merit(axis) > merit(*best)) best = &axis;
  }
  return best;
}

}  // namespace

void contract_on_cpu(const Contraction& job) {
  ProductPlan plan = plan_product(job);
  const int threads = threads_for(plan);
  if (threads == 1 || !job.overlaps()) return run_plan(job, std::move(plan), threads);
  const Axis* shared = axis_to_share(job, threads);
  if (shared == nullptr) return run_plan(job, std::move(plan), 1);
  parallel_for(shared->size, shared->size / threads, [&](int64_t begin, int64_t end) {
    Contraction part = job;
    part.narrow(shared - job.axes.begin(), begin, end);
    run_plan(part, plan_product(part), 1);
  });
}

}  // namespace opforge::native
