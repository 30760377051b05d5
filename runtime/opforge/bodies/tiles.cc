#include "opforge/bodies/tiles.h"

#include <atomic>

#include "opforge/core/views.h"
#include "opforge/device/threads.h"
#include "opforge/rules/rules.h"

namespace opforge::subscripts {
namespace {

// Elements of scratch: most of an L2 cache, or enough to keep a GPU busy.
constexpr double kCpuScratch = 160 << 10;
constexpr double kGpuScratch = 64 << 20;
constexpr int64_t kFewestRows = 48;  // With fewer, a product would spend its time on packing.

// The size of a tile along each axis. It is whole along those inside the first that it cuts.
Ints tile_shape(const Tiling& tiling, const Shape& whole) {
  double room =
      (tiling.device.is_cuda() ? kGpuScratch : kCpuScratch) / std::max(tiling.scratch, 1.0);
  room = std::max<double>(room, kFewestRows);
  Ints shape(whole.size(), 1);
  for (size_t axis = whole.size(); axis-- > 0 && room >= 2;) {
    const auto most = static_cast<int64_t>(room);
    shape[axis] = ceil_div(whole[axis], ceil_div(whole[axis], most));
    if (shape[axis] < whole[axis]) break;
    room /= static_cast<double>(whole[axis]);
  }
  return shape;
}

}  // namespace

Tensor part_of(const Tensor& x, int axis, int64_t first, int64_t count) {
  return x.has_data() ? views::slice(x, axis, first, first + count) : x;
}

Tensor Tile::of(const Tensor& x, int named) const {
  Tensor part = x;
  for (int depth = 1; depth <= std::ssize(batch) && named + depth <= std::ssize(x.shape());
       ++depth) {
    const int64_t count_here = batch.end()[-depth];
    if (x.shape().end()[-named - depth] <= count_here) continue;
    part = part_of(part, -named - depth, batch_first.end()[-depth], count_here);
  }
  return part;
}

void in_tiles(const Tiling& tiling, FunctionRef<void(const Tile&)> body) {
  const auto whole = rule::concatenate<Shape>(tiling.batch, tiling.sizes);
  if (std::any_of(whole.begin(), whole.end(), [](int64_t size) { return size <= 0; })) return;
  const Ints shape = tile_shape(tiling, whole);
  const size_t rank = tiling.batch.size();
  int64_t tasks = 1;
  int64_t steps = 1;  // Of each task.
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    (axis < rank + tiling.independent ? tasks : steps) *= ceil_div(whole[axis], shape[axis]);
  }
  const auto run_task = [&](int64_t task) {
    for (int64_t step = 0; step < steps; ++step) {
      Ints first = whole;
      Ints count = whole;
      int64_t rest = task * steps + step;
      for (size_t axis = whole.size(); axis-- > 0;) {
        const int64_t tiles = ceil_div(whole[axis], shape[axis]);
        first[axis] = std::exchange(rest, rest / tiles) % tiles * shape[axis];
        count[axis] = std::min(shape[axis], whole[axis] - first[axis]);
      }
      body({{count.begin(), count.begin() + rank},
            {first.begin(), first.begin() + rank},
            {first.begin() + rank, first.end()},
            {count.begin() + rank, count.end()}});
    }
  };
  // With too few tasks, the threads share each tile instead. Under a mask tiles differ in their
  // work, so a thread takes the next when it is free.
  const int threads = tiling.device.is_cuda() || 2 * tasks <= num_threads() ? 1 : num_threads();
  std::atomic<int64_t> next = 0;
  parallel_for(std::min<int64_t>(threads, tasks), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t task = next++; task < tasks; task = next++) run_task(task);
  });
}

}  // namespace opforge::subscripts
