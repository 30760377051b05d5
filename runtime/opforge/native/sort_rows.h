// A sort as both backends see it: rows along one axis, read as keys and written as indices.
#pragma once

#include "opforge/core/tensor.h"
#include "opforge/kernels/cuda/operand.h"
#include "opforge/kernels/walk.h"
#include "opforge/native/sort_key.h"

namespace opforge::native {

// Not empty, and of rank 1 or more.
struct SortJob {
  const Tensor& x;
  const Tensor& order;
  int axis;
  bool descending;

  int64_t length() const { return x.shape()[axis]; }
  int64_t rows() const { return x.size() / length(); }
};

// On the device of its tensors.
void sort_rows(const SortJob& job);

template <class T>
class Rows {
 public:
  struct Row {
    T* data;
    int64_t stride;

    OPFORGE_INLINE T& operator[](int64_t index) const { return data[index * stride]; }
  };

  Rows(const Tensor& tensor, int axis)
      : data_(static_cast<T*>(tensor.data())), stride_(tensor.strides()[axis]) {
    Ints others;
    for (int other = 0; other < static_cast<int>(tensor.ndim()); ++other) {
      if (other != axis) others.push_back(other);
    }
    const Walk starts = walk(tensor, tensor.shape(), others);
    starts_.rank = starts.rank;
    for (int i = 0; i < starts.rank; ++i) {
      starts_.size[i] = Divisor(starts.size[i]);
      starts_.stride[i] = starts.stride[i];
    }
  }

  OPFORGE_INLINE Row operator[](int64_t row) const {
    return {data_ + starts_.offset(row), stride_};
  }

 private:
  T* data_;
  int64_t stride_;
  cuda::Indexer starts_;
};

// The place of element `index` in the sorted row. For short rows, counting beats moving.
template <class KeyAt>
OPFORGE_INLINE int place_of(int index, int length, KeyAt key_at) {
  const auto own = key_at(index);
  int place = 0;
  for (int i = 0; i < length; ++i) {
    const auto other = key_at(i);
    place += (other < own) | ((other == own) & (i < index));
  }
  return place;
}

}  // namespace opforge::native
