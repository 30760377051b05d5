// Products of integers or bools: one thread for each element of the result.
#pragma once

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/native/dot.h"
#include "opforge/native/products.h"

namespace opforge::native {

template <class T>
class ProductGrid {
 public:
  explicit ProductGrid(const Products& products)
      : first_(products.first), count_(products.count() * first_.m() * first_.n()) {
    const auto& [a, b, y] = first_;
    // Columns first: a warp then reads one element of a, and neighbouring ones of b.
    add_axis({y.columns, 0, b.column_stride, y.column_stride});
    add_axis({y.rows, a.row_stride, 0, y.row_stride});
    for (const BatchAxis& axis : products.batch) add_axis(axis);
  }

  int64_t blocks() const { return ceil_div(count_, cuda::kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    int64_t index = block * cuda::kMapThreads + thread;
    if (index >= count_) return;
    const auto* a = first_.a.at<Stored<T>>(0, 0);
    const auto* b = first_.b.at<Stored<T>>(0, 0);
    auto* y = first_.y.at<Stored<T>>(0, 0);
    for (int axis = 0; axis < rank_; ++axis) {
      const int64_t position = sizes_[axis].split(index);
      a += position * axes_[axis].a;
      b += position * axes_[axis].b;
      y += position * axes_[axis].y;
    }
    *y = dot<T>(a, first_.a.column_stride, b, first_.b.row_stride, first_.a.columns);
  }

 private:
  void add_axis(const BatchAxis& axis) {
    sizes_[rank_] = Divisor(axis.size);
    axes_[rank_++] = axis;
  }

  Product first_;
  int64_t count_;
  int rank_ = 0;
  Divisor sizes_[kMaxRank];
  BatchAxis axes_[kMaxRank] = {};
};

}  // namespace opforge::native
