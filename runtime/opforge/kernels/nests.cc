#include "opforge/kernels/nests.h"

#include "opforge/core/overlap.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/jobs.h"

namespace opforge {
namespace {

constexpr int64_t kRowElements = 16;  // Workers' rows start in cache lines of their own.

// Its stride along an axis of the batch, to which it is broadcast. Both count from the innermost.
int64_t batch_stride(const Tensor& tensor, int named, size_t axis) {
  if (named < 0 || named + axis >= tensor.ndim()) return 0;
  const size_t own = tensor.ndim() - 1 - named - axis;
  return tensor.shape()[own] == 1 ? 0 : tensor.strides()[own];
}

NestOperand describe(const Tensor& tensor, int named) {
  NestOperand operand = {.data = tensor.data(),
                         .format = tensor.dtype().info()->format,
                         .repr = tensor.dtype().repr()};
  const size_t count = named < 0 ? tensor.ndim() : std::min<size_t>(named, tensor.ndim());
  std::copy(tensor.strides().end() - count, tensor.strides().end(), operand.strides);
  return operand;
}

}  // namespace

void NestJob::start_arrays() const {
  for (const NestArray& array : arrays) {
    if (array.tensor == nullptr || !array.tensor->has_data()) continue;
    if (array.starts_as_zeros) kernels::fill(*array.tensor, 0);
    if (array.starts_as != nullptr && !same_elements(*array.tensor, *array.starts_as)) {
      kernels::copy(*array.tensor, *array.starts_as);
    }
  }
}

NestOperands::NestOperands(const NestJob& job, FunctionRef<int64_t(const NestShape&)> workers_of) {
  tensors.reserve(job.arrays.size());
  described.reserve(job.arrays.size());
  for (const NestArray& array : job.arrays) {
    const DType type = machine_dtype(job.kernel.types()[tensors.size()]);
    if (array.held_by >= 0 && job.nests[array.held_by].has_tasks()) {
      const int64_t length =
          ceil_div(std::max<int64_t>(array.held, 1), kRowElements) * kRowElements;
      tensors.push_back(allocate({workers_of(job.nests[array.held_by]), length}, type, job.device));
    } else {
      const bool is_there = array.tensor != nullptr && array.tensor->has_data();
      tensors.push_back(is_there ? *array.tensor : absent(type, job.device));
    }
    described.push_back(describe(tensors.back(), array.named));
  }
  for (size_t axis = 0; axis < job.batch.size(); ++axis) {
    const int64_t size = job.batch[job.batch.size() - 1 - axis];
    if (size == 1) continue;
    bool continues = !batch.empty();
    for (size_t k = 0; k < described.size(); ++k) {
      int64_t* strides = described[k].batch_strides + batch.size();
      *strides = batch_stride(tensors[k], job.arrays[k].named, axis);
      continues = continues && *strides == strides[-1] * batch.back();
    }
    if (continues) {
      batch.back() *= size;
    } else {
      batch.push_back(size);
    }
  }
  // A loop may compute an offset ahead of finding that it has nothing to do.
  if (batch.empty() || element_count(batch) == 0) batch = {1};
}

void kernels::nests(const NestJob& job) { run_on(job.device, job); }

}  // namespace opforge
