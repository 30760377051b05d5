#include "opforge/kernels/cuda/move_plans.h"

#include <cstdlib>

namespace opforge::cuda {
namespace {

constexpr int64_t kNearLimit = int64_t{1} << 30;

// Whether each pair of neighbours along the innermost axis can travel as one element.
bool pairs_up(const WindowJob& job) {
  const WindowAxis& inner = job.axes[0];
  const bool keeps_order = inner.plain() || job.edge == Edge::kConstant || job.edge == Edge::kWrap;
  const int64_t wide = 2 * job.element_bytes;
  return wide <= kPackBytes && keeps_order && inner.stride == 1 &&
         (inner.size | inner.source_size | inner.start) % 2 == 0 && aligned(job.in, wide) &&
         aligned(job.out, wide) &&
         std::all_of(job.axes.begin() + 1, job.axes.end(),
                     [](const WindowAxis& axis) { return axis.stride % 2 == 0; });
}

// How far outside the source an edge rule stays one straight line.
int64_t straight_reach(Edge edge, int64_t source_size) {
  if (edge == Edge::kConstant || edge == Edge::kEdge) return kNearLimit / 2;
  return edge == Edge::kReflect ? source_size - 1 : source_size;
}

uintptr_t address_bits(const JoinJob& job) {
  auto bits = reinterpret_cast<uintptr_t>(job.out);
  for (const JoinJob::Input& input : job.inputs) bits |= reinterpret_cast<uintptr_t>(input.data);
  return bits;
}

}  // namespace

WindowJob widened(WindowJob job) {
  while (pairs_up(job)) {
    WindowAxis& inner = job.axes[0];
    inner = {inner.size / 2, inner.source_size / 2, inner.start / 2, 1};
    for (size_t a = 1; a < job.axes.size(); ++a) job.axes[a].stride /= 2;
    job.count /= 2;
    job.element_bytes *= 2;
  }
  return job;
}

bool is_near(const WindowJob& job) {
  int64_t span = 0;
  for (const WindowAxis& axis : job.axes) {
    const int64_t reach = straight_reach(job.edge, axis.source_size);
    if (axis.start < -reach || axis.start + axis.size > axis.source_size + reach) return false;
    span += axis.source_size * std::max<int64_t>(std::abs(axis.stride), 1);
  }
  return job.axes.size() <= kNearRank && job.count < kNearLimit && span < kNearLimit;
}

int64_t join_word_bytes(const JoinJob& job) {
  uintptr_t bits = address_bits(job) | kPackBytes;
  for (const JoinJob::Input& input : job.inputs) bits |= input.run_bytes;
  return static_cast<int64_t>(bits & -bits);
}

bool interleaves(const JoinJob& job) {
  const int64_t word = join_word_bytes(job);
  return word < kPackBytes && job.row_bytes == word * std::ssize(job.inputs) &&
         address_bits(job) % kPackBytes == 0;
}

}  // namespace opforge::cuda
