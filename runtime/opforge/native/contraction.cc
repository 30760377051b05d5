#include "opforge/native/contraction.h"

namespace opforge::native {

bool Contraction::overlaps() const {
  return std::any_of(axes.begin(), axes.end(), [](const Axis& axis) { return axis.overlaps; });
}

void Contraction::narrow(size_t axis, int64_t begin, int64_t end) {
  axes[axis].size = end - begin;
  for (const Role role : {kLeft, kRight, kResult, kAddend}) {
    if (has(role)) operands[role] = operands[role].moved(begin * axes[axis].stride[role]);
  }
}

Tensor Contraction::view(Role role, const Ints& along) const {
  Shape shape;
  Strides strides;
  for (const int64_t axis : along) {
    shape.push_back(axes[axis].size);
    strides.push_back(axes[axis].stride[role]);
  }
  const auto [data, dtype] = operands[role];
  return Tensor::borrow(data, dtype, shape, strides, {.device = device});
}

bool suits(DType dtype, DType sums) {
  const bool is_half = dtype.repr() == Repr::kFloat16 || dtype.repr() == Repr::kBfloat16;
  return dtype == sums || (is_half && sums == dtype_of<float>());
}

void contract(Contraction job) {
  for (size_t axis = job.axes.size(); axis-- > 0;) {
    if (job.axes[axis].size == 1) job.axes.erase(axis);
  }
  if constexpr (OPFORGE_WITH_CUDA) {
    if (job.device.is_cuda()) return contract_on_gpu(job);
  }
  contract_on_cpu(job);
}

}  // namespace opforge::native
