#include "opforge/dispatch/transfer.h"

#include "opforge/core/error.h"
#include "opforge/core/overlap.h"
#include "opforge/device/gpu.h"
#include "opforge/device/stream.h"
#include "opforge/kernels/families.h"

namespace opforge {
namespace {

Tensor dense_copy(const Tensor& x) {
  Tensor result = allocate(x.shape(), x.dtype(), x.device());
  kernels::copy(result, x);
  return result;
}

// Both are contiguous, of one size and dtype, and on different devices.
void send(const Tensor& to, const Tensor& from) {
  const Stream stream = Stream::current(to.device().is_cuda() ? to.device() : from.device());
  const bool between_gpus = to.device().is_cuda() && from.device().is_cuda();
  if (between_gpus) stream.wait(Event(Stream::current(from.device())));
  Gpu::get(stream.device().index).copy(to.data(), from.data(), to.nbytes(), stream.handle());
  if (between_gpus) {
    Stream::current(from.device()).wait(Event(stream));  // The source must not be reused too soon.
  } else {
    stream.synchronize();  // Nothing else keeps host memory valid while the copy runs.
  }
}

void check_copy(const Tensor& to, const Tensor& from) {
  if (!to.has_data() || !from.has_data()) {
    fail<ValueError>("copy: ", to.has_data() ? from : to, " has no elements");
  }
  if (!broadcasts_to(from.shape(), to.shape())) {
    fail<ValueError>("copy: cannot broadcast ", from.shape(), " to ", to.shape());
  }
  if (to.is_read_only()) fail<ValueError>("copy: the target is read-only");
  if (may_overlap_itself(to)) {
    fail<ValueError>("copy: elements of the target share memory: its shape is ", to.shape(),
                     " and its strides are ", to.strides());
  }
}

}  // namespace

void copy_into(const Tensor& to, const Tensor& from) {
  check_copy(to, from);
  if (to.size() == 0) return;
  to.storage()->mark_written();
  for (const Tensor* tensor : {&to, &from}) {
    if (tensor->device().is_cuda()) tensor->storage()->record_use();
  }
  if (to.device() == from.device()) {
    return kernels::copy(to, may_overlap(to, from) ? dense_copy(from) : from);
  }
  const bool alike = to.is_contiguous() && to.dtype() == from.dtype() && to.size() == from.size();
  const Tensor landing = alike ? to : allocate(from.shape(), from.dtype(), to.device());
  send(landing, to_contiguous(from));
  if (!alike) kernels::copy(to, landing);
}

Tensor to_device(const Tensor& x, Device device) {
  if (x.device() == device) return x;
  Tensor result = allocate(x.shape(), x.dtype(), device);
  copy_into(result, x);
  return result;
}

Tensor to_contiguous(const Tensor& x) {
  if (x.is_contiguous()) return x;
  Tensor result = allocate(x.shape(), x.dtype(), x.device());
  copy_into(result, x);
  return result;
}

Tensor detail::from_host(const void* values, size_t count, DType given, const Shape& shape,
                         DType dtype, Device device) {
  if (element_count(shape) != static_cast<int64_t>(count)) {
    fail<ValueError>("from_values: ", count, " values do not fill the shape ", shape);
  }
  Tensor result = allocate(shape, dtype, device);
  copy_into(result, Tensor::borrow(const_cast<void*>(values), given, shape));
  return result;
}

}  // namespace opforge
