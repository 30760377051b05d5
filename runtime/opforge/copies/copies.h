// Elements from one place to another, on any devices. No tape or tracer sees these.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge {

// Converts and broadcasts. The caller has checked that the shapes fit, and that it may write `to`.
void copy_unchecked(const Tensor& to, const Tensor& from);

// A read-only tensor of rank 0. On CUDA it does not wait for the device.
Tensor scalar_tensor(Scalar value, DType dtype, Device device = Device::cpu());

}  // namespace opforge
