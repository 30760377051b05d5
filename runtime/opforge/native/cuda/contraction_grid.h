// Short sums whose factors are hardly reused: one thread for each element of the result.
#pragma once

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/native/contraction.h"

namespace opforge::native {

inline constexpr int kMostGridAxes = 8;  // Of the result, and of the terms.

// Both factors have the dtype S, and the result has Y.
template <class S, class Y>
class ContractionGrid {
 public:
  // `points` and `terms` name its axes, the outermost first.
  ContractionGrid(const Contraction& job, const Ints& points, const Ints& terms)
      : points_(job, points), terms_(job, terms), adds_(job.adds) {
    for (int role = 0; role < kRoles; ++role) data_[role] = job.operands[role].data;
  }

  int64_t blocks() const { return ceil_div(points_.count, cuda::kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int64_t index = block * cuda::kMapThreads + thread;
    if (index >= points_.count) return;
    int64_t at[kRoles] = {};
    points_.add_offsets(index, at);
    Sum sum = 0;
    for (int64_t term = 0; term < terms_.count; ++term) {
      int64_t own[kRoles] = {at[kLeft], at[kRight], 0, 0};
      terms_.add_offsets(term, own);
      sum += widen<Sum>(element<S>(kLeft, own)) * widen<Sum>(element<S>(kRight, own));
    }
    if (data_[kAddend] != nullptr) sum += element<Sum>(kAddend, at);
    if (adds_) sum += widen<Sum>(element<Y>(kResult, at));
    element<Y>(kResult, at) = narrow<Y>(sum);
  }

 private:
  using Sum = std::conditional_t<std::is_same_v<S, double>, double, float>;

  struct Axes {
    Axes(const Contraction& job, const Ints& axes) {
      for (size_t k = axes.size(); k-- > 0; ++rank) {
        const Contraction::Axis& axis = job.axes[axes[k]];
        sizes[rank] = Divisor(axis.size);
        std::copy_n(axis.stride, kRoles, strides[rank]);
        count *= axis.size;
      }
    }

    OPFORGE_INLINE void add_offsets(int64_t index, int64_t (&offsets)[kRoles]) const {
      OPFORGE_NO_UNROLL
      for (int axis = 0; axis < rank; ++axis) {
        const int64_t position = sizes[axis].split(index);
        OPFORGE_UNROLL
        for (int role = 0; role < kRoles; ++role) offsets[role] += position * strides[axis][role];
      }
    }

    int rank = 0;
    int64_t count = 1;
    Divisor sizes[kMostGridAxes];
    int64_t strides[kMostGridAxes][kRoles] = {};
  };

  template <class T>
  OPFORGE_INLINE T& element(Role role, const int64_t (&offsets)[kRoles]) const {
    return static_cast<T*>(data_[role])[offsets[role]];
  }

  Axes points_;
  Axes terms_;
  bool adds_;
  void* data_[kRoles];
};

}  // namespace opforge::native
