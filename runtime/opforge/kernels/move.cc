#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/jobs.h"
#include "opforge/kernels/walk.h"

namespace opforge::kernels {
namespace {

// An axis takes in a plain one inside it, if they lie evenly and its edge rule treats whole rows
// and their elements alike.
bool merges(const WindowAxis& inner, const WindowAxis& outer, Edge edge) {
  int64_t reach = 0;
  return inner.plain() && outer.stride == inner.stride * inner.size &&
         (outer.plain() || edge == Edge::kConstant || edge == Edge::kWrap) &&
         !__builtin_mul_overflow(outer.start, 4 * inner.size, &reach);
}

SmallVector<WindowAxis, 6> window_axes(const Tensor& out, const Tensor& in, const Ints& start,
                                       Edge edge) {
  if (in.size() == 0) return {{out.size(), 0, 0, 1}};
  SmallVector<WindowAxis, 6> axes;
  for (size_t a = out.ndim(); a-- > 0;) {
    const WindowAxis axis = {out.shape()[a], in.shape()[a], start[a], in.strides()[a]};
    if (axis.plain() && axis.size == 1) continue;
    if (axes.empty() || !merges(axes.back(), axis, edge)) {
      axes.push_back(axis);
      continue;
    }
    const int64_t row = axes.back().size;
    axes.back() = {axis.size * row, axis.source_size * row, axis.start * row, axes.back().stride};
  }
  if (axes.empty()) axes.push_back({1, 1, 0, 1});
  return axes;
}

// The CPU's window goes row by row, so it would use one word of each line of a transposed input.
bool suits_a_copy_better(const WindowJob& job, Device device) {
  constexpr int64_t kFewestElements = 4096;
  if (device.is_cuda() || job.edge != Edge::kConstant || job.count < kFewestElements) return false;
  return std::abs(job.axes[0].stride) > 1 &&
         std::any_of(job.axes.begin(), job.axes.end(),
                     [](const WindowAxis& axis) { return axis.stride == 1; });
}

// Copies the part of the input that the window shows.
void copy_inside(Tensor out, Tensor in, const Ints& start) {
  for (int64_t axis = 0; axis < std::ssize(start); ++axis) {
    const int64_t begin = std::max<int64_t>(-start[axis], 0);
    const int64_t end = std::min(in.shape()[axis] - start[axis], out.shape()[axis]);
    if (begin >= end) return;
    out = views::slice(out, axis, begin, end);
    in = views::slice(in, axis, begin + start[axis], end + start[axis]);
  }
  copy(out, in);
}

// The order of its axes that would make it contiguous, if it is not so already.
std::optional<Ints> dense_order(const Tensor& out) {
  if (out.is_contiguous()) return std::nullopt;
  const Ints order = memory_order(out, out.ndim());
  return views::permute(out, order).is_contiguous() ? std::optional(order) : std::nullopt;
}

bool joins_in_one_pass(const Tensor& out, std::span<const Tensor> inputs) {
  const bool large = inputs.size() > cuda::kMostJoined || out.size() > cuda::kMostJoinedElements;
  if (large && out.device().is_cuda()) return false;
  return out.is_contiguous() && std::all_of(inputs.begin(), inputs.end(), [&](const Tensor& in) {
           return in.is_contiguous() && in.dtype() == out.dtype();
         });
}

}  // namespace

void window(const Tensor& out, const Tensor& in, const Ints& start, Edge edge, Scalar fill) {
  if (out.size() == 0) return;
  if (const std::optional<Ints> order = dense_order(out)) {
    Ints moved;
    for (size_t k = 0; k < start.size(); ++k) moved.push_back(start[(*order)[k]]);
    const Tensor source = start.empty() ? in : views::permute(in, *order);
    return window(views::permute(out, *order), source, moved, edge, fill);
  }
  if (!out.is_contiguous()) {
    const Tensor dense = allocate(out.shape(), out.dtype(), out.device());
    window(dense, in, start, edge, fill);
    return copy(out, dense);
  }
  const int64_t bytes = out.dtype().bytes();
  WindowJob job = {
      out.data(), in.data(), out.size(), bytes, edge, {}, window_axes(out, in, start, edge)};
  if (suits_a_copy_better(job, out.device())) {
    kernels::fill(out, fill);
    return copy_inside(out, in, start);
  }
  for (int64_t at = 0; at < std::ssize(job.fill); at += bytes) {
    store_scalar(job.fill + at, out.dtype(), fill);
  }
  run_on(out.device(), job);
}

void fill(const Tensor& out, Scalar value) {
  const Tensor nothing = Tensor::shape_only({0}, out.dtype());
  window(out, nothing, {}, Edge::kConstant, value);
}

void join(const Tensor& out, std::span<const Tensor> inputs, int axis) {
  if (out.size() == 0) return;
  if (const std::optional<Ints> order = dense_order(out)) {
    std::vector<Tensor> moved;
    for (const Tensor& in : inputs) moved.push_back(views::permute(in, *order));
    const auto place = std::find(order->begin(), order->end(), axis) - order->begin();
    return join(views::permute(out, *order), moved, static_cast<int>(place));
  }
  if (!joins_in_one_pass(out, inputs)) {
    int64_t end = 0;
    for (const Tensor& in : inputs) {
      const int64_t begin = std::exchange(end, end + in.shape()[axis]);
      copy(views::slice(out, axis, begin, end), in);
    }
    return;
  }
  const int64_t rows = element_count({out.shape().begin(), out.shape().begin() + axis});
  JoinJob job = {out.data(), rows, out.nbytes() / rows, {}};
  for (const Tensor& in : inputs) {
    if (in.size() > 0) job.inputs.push_back({in.data(), in.nbytes() / rows});
  }
  run_on(out.device(), job);
}

}  // namespace opforge::kernels
