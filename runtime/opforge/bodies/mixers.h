// The regions that the runtime's own kernels compute: scans, `at` and `add_at`. Also positions.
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

}  // namespace opforge::body
