#include "opforge/kernels/walk.h"

#include "opforge/core/overlap.h"

namespace opforge {

Strides broadcast_strides(const Tensor& tensor, size_t rank) {
  const size_t shared = std::min(rank, tensor.ndim());
  Strides strides(rank - shared, 0);
  for (size_t axis = tensor.ndim() - shared; axis < tensor.ndim(); ++axis) {
    strides.push_back(tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis]);
  }
  return strides;
}

Walk walk(const Tensor& tensor, const Shape& elements, const Ints& axes) {
  const Strides strides = broadcast_strides(tensor, elements.size());
  Walk result = {.rank = 0, .size = {1}, .stride = {1}};
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t size = elements[axes[i]];
    const int64_t stride = strides[axes[i]];
    const int last = result.rank - 1;
    if (size == 1) continue;
    if (last >= 0 && stride == result.stride[last] * result.size[last]) {
      result.size[last] *= size;
    } else {
      result.size[result.rank] = size;
      result.stride[result.rank++] = stride;
    }
  }
  result.rank = std::max(result.rank, 1);
  return result;
}

Ints memory_order(const Tensor& tensor, size_t rank) {
  Strides strides = broadcast_strides(tensor, rank);
  // A broadcast axis says nothing of memory, so it stays next to the axis before it.
  int64_t previous = INT64_MAX;
  for (int64_t& stride : strides) previous = stride = stride == 0 ? previous : stride;
  return axes_by_stride(strides);
}

ReduceAxes::ReduceAxes(const Shape& elements, const Tensor& result, const Tensor* leader) {
  const size_t rank = elements.size();
  const auto missing = static_cast<int64_t>(rank - result.ndim());
  const Ints order =
      leader != nullptr ? memory_order(*leader, rank) : axes_by_stride(Strides(rank, 0));
  for (const int64_t axis : order) {
    if (elements[axis] == 1) continue;
    if (axis >= missing && result.shape()[axis - missing] != 1) {
      inner.push_back(axis);
    } else {
      outer.append(inner.begin(), inner.end());
      inner = {};
      reduced.push_back(axis);
    }
  }
}

Ints ReduceAxes::kept() const {
  Ints axes = outer;
  axes.append(inner.begin(), inner.end());
  return axes;
}

Ints ReduceAxes::all() const {
  Ints axes = outer;
  axes.append(reduced.begin(), reduced.end());
  axes.append(inner.begin(), inner.end());
  return axes;
}

int64_t size_along(const Shape& elements, const Ints& axes) {
  int64_t size = 1;
  for (const int64_t axis : axes) size *= elements[axis];
  return size;
}

}  // namespace opforge
