// Copies: between tensors, between devices, and to and from host containers.
#pragma once

#include <memory>
#include <vector>

#include "opforge/core/tensor.h"
#include "opforge/device/memory.h"

namespace opforge {

// Copies `from`, broadcast to the shape of `to` and converted to its dtype, between any devices.
// A copy that involves the host has finished when this returns; any other is queued.
void copy_into(const Tensor& to, const Tensor& from);

// These two return `x` itself if it is already what is asked for.
Tensor to_device(const Tensor& x, Device device);
Tensor to_contiguous(const Tensor& x);

namespace detail {
Tensor from_host(const void* values, size_t count, DType given, const Shape& shape, DType dtype,
                 Device device);
}

// A new tensor of row-major values, converted to `dtype`.
template <class T>
Tensor from_values(const std::vector<T>& values, const Shape& shape, DType dtype = dtype_of<T>(),
                   Device device = Device::cpu()) {
  if constexpr (std::is_same_v<T, bool>) {
    return from_values(std::vector<uint8_t>(values.begin(), values.end()), shape, dtype, device);
  } else {
    return detail::from_host(values.data(), values.size(), dtype_of<T>(), shape, dtype, device);
  }
}

// The elements in row-major order, converted to T.
template <class T>
std::vector<T> to_vector(const Tensor& x) {
  std::vector<Stored<T>> values(x.has_data() ? x.size() : 0);
  copy_into(x.has_data() ? Tensor::borrow(values.data(), dtype_of<T>(), x.shape()) : x, x);
  if constexpr (std::is_same_v<T, bool>) {
    return {values.begin(), values.end()};
  } else {
    return values;
  }
}

}  // namespace opforge
