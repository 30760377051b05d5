// A CPU tensor of rank 0 may meet the tensors of a GPU, as in PyTorch. The call sends it there.
#pragma once

#include <optional>

#include "opforge/dispatch/call.h"

namespace opforge {

inline bool is_host_scalar(const Tensor& x) {
  return x.ndim() == 0 && !x.device().is_cuda() && x.defined();
}

// Only a CUDA build defines the rest.

// The GPU of the call's other inputs, or of its attribute `device`, if it has a scalar to send.
std::optional<Device> gpu_for_host_scalars(const Op& op, std::span<const Input> inputs,
                                           std::span<const Attr> attrs);

// The inputs, with those scalars on the GPU. A tape or a tracer sees the copies, so a gradient goes
// back to the CPU, and a graph reads the scalar anew at each replay.
Results send_host_scalars(const Op& op, std::span<const Input> inputs, Device gpu);

// The same with only their shapes, for `infer`.
Results describe_host_scalars(const Op& op, std::span<const Input> inputs, Device gpu);

}  // namespace opforge
