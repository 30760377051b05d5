#include "opforge/copies/copies.h"

#include "opforge/core/overlap.h"
#include "opforge/device/long_work.h"
#include "opforge/device/memory.h"
#include "opforge/device/queue.h"
#include "opforge/kernels/families.h"

namespace opforge {
namespace {

// Both are contiguous, of one size and dtype, and on different devices. It is inline so that a
// build without CUDA drops it even when it does not optimise.
[[maybe_unused]] inline void send(const Tensor& to, const Tensor& from) {
  const Queue queue(to.device().is_cuda() ? to.device() : from.device());
  const Stream stream = Stream::current(queue.device());
  if (to.device().is_cuda() && from.device().is_cuda()) {
    const Stream source = Stream::current(from.device());
    stream.wait(Event(source));
    queue.gpu().copy_from_gpu(to.data(), from.data(), from.device().index, to.nbytes(),
                              queue.stream());
    source.wait(Event(stream));  // The source must not be reused too soon.
  } else {
    queue.gpu().copy(to.data(), from.data(), to.nbytes(), queue.stream());
    stream.synchronize();  // Nothing else keeps host memory valid while the copy runs.
  }
}

}  // namespace

void copy_unchecked(const Tensor& to, const Tensor& from) {
  if (to.size() == 0) return;
  const LongWork long_work(to.device() == from.device() ? to.size() : LongWork::kElements);
  for (const Tensor* tensor : {&to, &from}) {
    if (tensor->device().is_cuda()) tensor->storage()->record_use();
  }
  const auto dense = [&] { return kernels::dense_copy(from, from.dtype()); };
  if (to.device() == from.device())
    return kernels::copy(to, may_overlap(to, from) ? dense() : from);
  if constexpr (OPFORGE_WITH_CUDA) {
    const bool alike = to.is_contiguous() && to.dtype() == from.dtype() && to.size() == from.size();
    const Tensor landing = alike ? to : allocate(from.shape(), from.dtype(), to.device());
    send(landing, from.is_contiguous() ? from : dense());
    if (!alike) kernels::copy(to, landing);
    // A copy from the host has finished when it returns, with its conversion.
    if (!alike && !from.device().is_cuda()) synchronize(to.device());
  } else {
    Gpu::get(0);  // It says that there is none.
  }
}

Tensor scalar_tensor(Scalar value, DType dtype, Device device) {
  const Tensor result = allocate({}, dtype, device);
  device.is_cuda() ? kernels::fill(result, value) : store_scalar(result.data(), dtype, value);
  return result.as_read_only();
}

}  // namespace opforge
