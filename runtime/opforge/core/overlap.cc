#include "opforge/core/overlap.h"

#include <cstdlib>

namespace opforge {

Extent extent(const Tensor& tensor) {
  const auto first = reinterpret_cast<intptr_t>(tensor.data());
  if (tensor.is_contiguous()) return {first, first + tensor.nbytes()};
  Extent result = {first, first + tensor.dtype().bytes()};
  for (size_t axis = 0; axis < tensor.ndim(); ++axis) {
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? result.begin : result.end) += reach * tensor.dtype().bytes();
  }
  return result;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || b.size() == 0 || !a.has_data() || !b.has_data()) return false;
  const Extent x = extent(a);
  const Extent y = extent(b);
  return x.begin < y.end && y.begin < x.end;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.data() != b.data() || a.dtype().bytes() != b.dtype().bytes() || a.shape() != b.shape()) {
    return false;
  }
  for (size_t axis = 0; axis < a.ndim(); ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

bool may_overlap_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  const Ints axes = axes_by_stride(tensor.strides());
  int64_t reach = 0;  // Of the axes inside the current one.
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t steps = tensor.shape()[axes[i]] - 1;
    const int64_t stride = std::abs(tensor.strides()[axes[i]]);
    if (steps > 0 && stride <= reach) return true;
    reach += steps * stride;
  }
  return false;
}

Ints axes_by_stride(const Strides& strides) {
  Ints axes;
  for (size_t axis = 0; axis < strides.size(); ++axis) axes.push_back(static_cast<int64_t>(axis));
  std::sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) {
    return std::pair(-std::abs(strides[a]), a) < std::pair(-std::abs(strides[b]), b);
  });
  return axes;
}

bool lies_last(const Tensor& tensor, int axis) {
  const auto rank = static_cast<int>(tensor.ndim());
  const int own = axis < 0 ? axis + rank : axis;
  if (!tensor.has_data() || tensor.is_contiguous() || own < 0 || own >= rank) return false;
  bool is_followed = false;
  for (int other = own + 1; other < rank; ++other) {
    if (tensor.shape()[other] == 1) continue;
    if (std::abs(tensor.strides()[other]) <= std::abs(tensor.strides()[own])) return false;
    is_followed = true;
  }
  return is_followed && tensor.shape()[own] > 1 && tensor.strides()[own] != 0;
}

Ints order_with_last(size_t rank, int axis) {
  Ints order = axes_by_stride(Strides(rank, 0));
  std::rotate(order.begin() + normalize_axis(axis, rank),
              order.begin() + normalize_axis(axis, rank) + 1, order.end());
  return order;
}

}  // namespace opforge
