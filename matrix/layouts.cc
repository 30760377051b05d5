#include "matrix/layouts.h"

#include <cstring>

#include "matrix/cases.h"
#include "opforge/runtime.h"

namespace opforge::matrix {
namespace {

constexpr char kGuard = 0x5b;
constexpr int64_t kGuardElements = 64;

// Calls visit(index, offset) for each element, in row-major order.
template <class Visit>
void for_each_offset(const Shape& shape, const Strides& strides, int64_t origin, Visit visit) {
  const int64_t count = element_count(shape);
  const int64_t row = shape.empty() ? 1 : shape.back();
  const int64_t step = shape.empty() ? 0 : strides.back();
  std::vector<int64_t> index(shape.size());
  for (int64_t first = 0, offset = origin; first < count; first += row) {
    for (int64_t i = 0; i < row; ++i) visit(first + i, offset + i * step);
    for (auto axis = std::ssize(shape) - 2; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

// A tensor's elements, from a copy of its memory. With `erase`, guard bytes take their places.
std::string take_elements(char* buffer, const Tensor& tensor, int64_t origin, bool erase) {
  std::string values(tensor.nbytes(), 0);
  with_width(tensor.dtype(), [&, to = values.data()](auto width) {
    for_each_offset(tensor.shape(), tensor.strides(), origin, [=](int64_t i, int64_t offset) {
      std::memcpy(to + i * width, buffer + offset * width, width);
      if (erase) std::memset(buffer + offset * width, kGuard, width);
    });
  });
  return values;
}

Strides strides_for(const Shape& shape, const std::string& layout, int ordinal) {
  const bool column_major = layout == "transposed" && ordinal <= 1;
  Strides strides(shape.size(), 0);
  int64_t step = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = column_major ? i : shape.size() - 1 - i;
    // Only the second input keeps its rows whole, so that both kinds of gap are tested.
    if (layout == "strided" && i < 2 && !(i == 0 && ordinal == 2)) step *= 2;
    strides[axis] = layout == "reversed" && (i + ordinal) % 3 != 2 ? -step : step;
    step *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

// The offsets of the lowest and the highest element, from element zero.
Pair extent(const Shape& shape, const Strides& strides) {
  Pair ends = {0, 0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? ends.first : ends.second) +=
        std::max<int64_t>(shape[axis] - 1, 0) * strides[axis];
  }
  return ends;
}

// A raw copy, so that no kernel takes part in checking a kernel.
void copy_bytes(void* to, const void* from, size_t bytes, Device device) {
  if (!device.is_cuda()) {
    std::memcpy(to, from, bytes);
    return;
  }
  Gpu::get(device.index).copy(to, from, bytes, Stream::current(device).handle());
  synchronize(device);
}

}  // namespace

Placed::Placed(DType dtype, const Shape& shape, const Shape& distinct, const char* values,
               const std::string& layout, int ordinal, Device device) {
  const int64_t width = dtype.bytes();
  Strides strides = strides_for(distinct, layout, ordinal);
  const auto [lowest, highest] = extent(distinct, strides);
  origin_ = kGuardElements - lowest + (layout == "misaligned" ? 1 + ordinal % 3 : 0);
  const int64_t elements = origin_ + highest + 1 + kGuardElements;
  initial_.assign(elements * width, kGuard);
  if (values != nullptr) {
    with_width(dtype, [&, to = initial_.data()](auto bytes) {
      for_each_offset(distinct, strides, origin_, [=](int64_t i, int64_t offset) {
        std::memcpy(to + offset * bytes, values + i * bytes, bytes);
      });
    });
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (distinct[axis] != shape[axis]) strides[axis] = 0;
  }
  buffer_ = allocate({elements}, dtype, device);
  copy_bytes(buffer_.data(), initial_.data(), initial_.size(), device);
  tensor_ = buffer_.as_strided(shape, strides, origin_);
}

std::string Placed::download() const {
  std::string bytes(initial_.size(), 0);
  copy_bytes(bytes.data(), buffer_.data(), bytes.size(), buffer_.device());
  return bytes;
}

bool Placed::unchanged() const { return download() == initial_; }

std::string Placed::read(bool& guards_intact) const {
  std::string buffer = download();
  std::string values = take_elements(buffer.data(), tensor_, origin_, /*erase=*/true);
  guards_intact = buffer == std::string(buffer.size(), kGuard);
  return values;
}

std::string row_major_bytes(const Tensor& tensor) {
  if (tensor.size() == 0) return {};
  const int64_t width = tensor.dtype().bytes();
  const auto [lowest, highest] = extent(tensor.shape(), tensor.strides());
  std::string buffer((highest - lowest + 1) * width, 0);
  copy_bytes(buffer.data(), static_cast<const char*>(tensor.data()) + lowest * width, buffer.size(),
             tensor.device());
  return take_elements(buffer.data(), tensor, -lowest, /*erase=*/false);
}

}  // namespace opforge::matrix
