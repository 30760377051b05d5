// What generated kernel bodies call for values that depend on where an element lies.
#pragma once

#include "opforge/core/views.h"
#include "opforge/dispatch/call.h"
#include "opforge/kernels/families.h"

namespace opforge::body {

// For a position Source: each element's row-major index over `axes`, or over all.
Tensor positions(const Shape& elements, const std::optional<Ints>& axes, Device device);

inline Source position_source(const Tensor& positions) {
  return {&positions, positions.dtype(), positions.data() == nullptr};  // Else they are listed.
}

// The source's values in memory, in the dtype that it is read as.
Tensor stored(const Source& source);

// The shape to which the sources broadcast.
Shape shape_of(Sources sources);

// The axis of a scan, which `axes` must name alone.
int only_axis(const Shape& elements, const std::optional<Ints>& axes);

// The kernel language's functions, in new memory. `at` gives the axis the size that `index` has.
Tensor scanned(Combiner combiner, const Tensor& values, int axis, bool reversed,
               const Shape& elements);
Tensor at(const Tensor& values, int64_t axis, const Tensor& index, const Shape& elements);
Tensor add_at(const Tensor& values, int64_t axis, const Tensor& index, const Shape& elements);

// In float64, and in row-major order over `axes`. Each element is the state before its own step,
// which leads on to factor * state + term.
Tensor linear_scan(const Tensor& factors, const Tensor& terms, Scalar start, bool reversed,
                   const Shape& elements, const std::optional<Ints>& axes);

// An input, and an axis of size 1 that it gets before the inputs are broadcast.
using NewAxes = std::initializer_list<std::pair<int, int64_t>>;

// A call whose inputs have their new axes, as do the gradients of those inputs.
class LinedUp {
 public:
  using Expand = Tensor (*)(const Tensor&, int64_t axis);

  LinedUp(const Call& outer, NewAxes axes, Expand expand = views::expand_dims);
  LinedUp(const LinedUp&) = delete;
  LinedUp& operator=(const LinedUp&) = delete;

  const Call& call() const { return call_; }

 private:
  Results inputs_;
  Results outputs_;
  std::vector<Input> input_lists_;
  std::vector<std::span<Tensor>> output_lists_;
  Call call_;
};

}  // namespace opforge::body
