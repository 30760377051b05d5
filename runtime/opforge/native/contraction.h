// A sum of products of two strided tensors: `result += left * right` at every point of some axes.
// Matrix products, convolutions and their gradients are all of this form. An operand that lacks an
// axis has the stride 0 along it, so the sum runs over the axes that the result lacks.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge::native {

enum Role : uint8_t { kLeft, kRight, kResult, kAddend, kRoles };

struct Contraction {
  struct Axis {
    int64_t size;
    int64_t stride[kRoles];  // In elements.
    bool overlaps = false;   // Points that differ along it may add to the same element.
  };
  struct Operand {
    Operand moved(int64_t elements) const { return {data + elements * dtype.bytes(), dtype}; }

    std::byte* data = nullptr;
    DType dtype;
  };

  void set(Role role, const Tensor& tensor) {
    operands[role] = {static_cast<std::byte*>(tensor.data()), tensor.dtype()};
  }
  bool has(Role role) const { return operands[role].data != nullptr; }
  bool overlaps() const;

  // Keeps only the points from `begin` up to `end` of one axis.
  void narrow(size_t axis, int64_t begin, int64_t end);

  // One operand along some of the axes. The others stand at 0.
  Tensor view(Role role, const Ints& along) const;

  DType type;  // Of the sums: float32 or float64. Each operand has it, or `suits` it.
  Device device;
  Operand operands[kRoles] = {};    // The addend is optional. It is added once to each sum.
  SmallVector<Axis, 10> axes = {};  // None is empty.
  // The sums are added to the result, which then has their type. So it must be where axes overlap.
  bool adds = false;
};

// Whether a factor or a result of this dtype can be used as it is.
bool suits(DType dtype, DType sums);

void contract(Contraction job);

// The two backends. They take no axis of size 1.
void contract_on_cpu(const Contraction& job);
void contract_on_gpu(const Contraction& job);

}  // namespace opforge::native
