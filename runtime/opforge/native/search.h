// A binary search for each of many values. The CPU calls `find`, and CUDA runs it as a grid.
#pragma once

#include "opforge/core/tensor.h"
#include "opforge/kernels/cuda/launcher.h"
#include "opforge/native/sort_key.h"

namespace opforge::native {

// `values` and `points` are contiguous and not empty. `values` has the dtype of `sorted`.
struct SearchJob {
  const Tensor& sorted;
  const Tensor& values;
  const Tensor& points;
  bool after_ties;
};

template <class Code>
class Search {
 public:
  explicit Search(const SearchJob& job)
      : sorted_(static_cast<const Code*>(job.sorted.data())),
        values_(static_cast<const Code*>(job.values.data())),
        points_(static_cast<int64_t*>(job.points.data())),
        length_(job.sorted.size()),
        stride_(job.sorted.strides()[0]),
        count_(job.values.size()),
        after_ties_(job.after_ties),
        key_(job.sorted.dtype()) {}

  // Values `first` to `first + N - 1`. Each takes the same steps, so their loads overlap.
  template <int N>
  OPFORGE_INLINE void find(int64_t first) const {
    find<N>(first, *this);
  }

  // The key of a sorted element.
  OPFORGE_INLINE Code operator()(int64_t i) const { return key_(sorted_[i * stride_]); }

  // The same, with another way to the keys of the sorted elements.
  template <int N, class KeyAt>
  OPFORGE_INLINE void find(int64_t first, const KeyAt& sorted_key) const {
    Code keys[N];
    int64_t low[N] = {};
    for (int i = 0; i < N; ++i) keys[i] = key_(values_[first + i]);
    // A point is one of `choices` places from `low` on.
    for (int64_t choices = length_ + 1; choices > 1; choices -= choices / 2) {
      const int64_t half = choices / 2;
      for (int i = 0; i < N; ++i) {
        const Code probe = sorted_key(low[i] + half - 1);
        low[i] += half & -int64_t{after_ties_ ? probe <= keys[i] : probe < keys[i]};
      }
    }
    for (int i = 0; i < N; ++i) points_[first + i] = low[i];
  }

  int64_t blocks() const { return ceil_div(count_, cuda::kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int64_t index = block * cuda::kMapThreads + thread;
    if (index < count_) find<1>(index);
  }

 private:
  const Code* sorted_;
  const Code* values_;
  int64_t* points_;
  int64_t length_;
  int64_t stride_;
  int64_t count_;
  bool after_ties_;
  SortKey<Code> key_;
};

}  // namespace opforge::native
