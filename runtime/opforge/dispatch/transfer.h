// Copies that tapes and tracers know of: between tensors, between devices, and to and from vectors.
#pragma once

#include <memory>
#include <vector>

#include "opforge/copies/copies.h"
#include "opforge/core/op.h"
#include "opforge/device/memory.h"

namespace opforge {

// Throws ValueError unless the elements of `x` can be read now. Within a trace, no tensor's can.
void require_elements(const Tensor& x);

// Copies `from`, broadcast to the shape of `to` and converted to its dtype, between any devices.
// A copy that involves the host has finished when this returns; any other is queued.
// It is no op, so it refuses to run within a trace, or on a tensor that a tape follows.
void copy_into(const Tensor& to, const Tensor& from);

// These two return `x` itself if it is already what is asked for.
Tensor to_device(const Tensor& x, Device device);
Tensor to_contiguous(const Tensor& x);

// A copy in new, contiguous memory. Like the two above, it has a gradient and can be traced.
Tensor clone(const Tensor& x, Device device);

// The same for a CPU tensor of rank 0. It reads the element now, and does not wait for the GPU.
Tensor send_scalar(const Tensor& x, Device gpu);

// The op behind both. Its attributes are the device's type and index, and which of them it is.
extern const Op kClone;

// For a tensor that was just made outside any op. A graph that is being traced gets a copy, so that
// each replay starts from the same elements whatever the last one wrote.
Tensor made_anew(Tensor x);

namespace detail {
// Values may leave a tape, which treats what comes of them as constant, but not a trace.
void to_host(void* values, DType dtype, const Tensor& x);
Tensor from_host(const void* values, size_t count, DType given, const Shape& shape, DType dtype,
                 Device device);
}  // namespace detail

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
  detail::to_host(values.data(), dtype_of<T>(), x);
  if constexpr (std::is_same_v<T, bool>) {
    return {values.begin(), values.end()};
  } else {
    return values;
  }
}

}  // namespace opforge
