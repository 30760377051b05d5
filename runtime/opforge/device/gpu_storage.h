// GPU memory may go back only when the work that uses it is done, and not during a capture. A
// release that must wait is tried again at later allocations and waits.
// Only a CUDA build defines these.
#pragma once

#include "opforge/core/tensor.h"
#include "opforge/device/stream.h"

namespace opforge {

// A C-contiguous tensor of so many bytes, from the current allocator and on the current stream.
Tensor allocate_on_gpu(const Shape& shape, DType dtype, Device device, size_t bytes);

// The same view of another library's memory. Its storage holds that of `x` until every op that was
// queued on it has run.
Tensor held_for_queued_work(const Tensor& x);

// Holds `owner` until the work that `stream` has now is done.
void hold_until_done(std::shared_ptr<const void> owner, const Stream& stream);

// Tries every release that had to wait.
void retry_releases();

}  // namespace opforge
