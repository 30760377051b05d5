#include "opforge/kernels/cpu/strips.h"

#include <vector>

#include "opforge/core/views.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kStripBytes = 8 << 10;  // Of one row.
constexpr int64_t kLongestRowBytes = 2 * kStripBytes;

struct Cut {
  int64_t axis;  // From the end, as operands line up.
  int64_t length;
};

// Along the outermost axis of a row.
std::optional<Cut> cut_for(const Tensor& x, const Tensor& leader) {
  const int64_t width = x.dtype().bytes();
  if (x.nbytes() <= kLongestRowBytes) return std::nullopt;
  const Ints order = memory_order(leader, leader.ndim());
  const Strides strides = broadcast_strides(x, leader.ndim());
  int64_t row_bytes = width;
  Cut cut = {};
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t axis = order[i];
    if (leader.shape()[axis] == 1) continue;
    if (row_bytes == width && std::abs(strides[axis]) <= 1) break;
    if (strides[axis] == 1) return row_bytes > kLongestRowBytes ? std::optional(cut) : std::nullopt;
    cut = {axis - std::ssize(order), std::max<int64_t>(kStripBytes / row_bytes, 1)};
    row_bytes *= leader.shape()[axis];
  }
  return std::nullopt;
}

std::optional<Cut> cut_for(const MapJob& job) {
  std::optional<Cut> cut;
  for (const Source& source : job.sources) {
    if (source.is_position) return std::nullopt;  // Those cannot start past 0.
    if (!cut) cut = cut_for(*source.tensor, job.leader);
  }
  return cut;
}

class Strip {
 public:
  Strip(const MapJob& whole, Cut cut, int64_t index) : whole_(whole), cut_(cut), index_(index) {
    parts_.reserve(whole.sources.size() + whole.sinks.size() + 1);
    for (const Source& source : whole.sources)
      sources_.push_back({part(*source.tensor), source.as});
    for (const Tensor* sink : whole.sinks)
      sinks_.push_back(sink != nullptr ? part(*sink) : nullptr);
    part(whole.leader);
  }

  MapJob job() const { return {whole_.kernel, sources_, sinks_, parts_.back()}; }

 private:
  const Tensor* part(const Tensor& x) {
    const int64_t axis = std::ssize(x.shape()) + cut_.axis;
    if (axis < 0 || x.shape()[axis] == 1) return &parts_.emplace_back(x);
    const int64_t start = index_ * cut_.length;
    return &parts_.emplace_back(views::slice(x, axis, start, start + cut_.length));
  }

  const MapJob& whole_;
  Cut cut_;
  int64_t index_;
  std::vector<Tensor> parts_;
  SmallVector<Source, kMaxOperands> sources_;
  SmallVector<const Tensor*, kMaxOperands> sinks_;
};

}  // namespace

void for_each_strip(const MapJob& job, int64_t begin, int64_t end,
                    FunctionRef<void(const MapJob&, int64_t, int64_t)> body) {
  const std::optional<Cut> cut = cut_for(job);
  if (!cut) return body(job, begin, end);
  const Shape& shape = job.leader.shape();
  const int64_t size = job.leader.size() / shape[shape.size() + cut->axis] * cut->length;
  for (int64_t index = begin / size; index * size < end; ++index) {
    const Strip strip(job, *cut, index);
    // Its rows may still be too long, if it is one element thick.
    for_each_strip(strip.job(), std::max<int64_t>(begin - index * size, 0),
                   std::min(end - index * size, size), body);
  }
}

}  // namespace opforge::cpu
