// The CPU's side of the interface in kernels/nest.h. Compiled once per instruction set.
#pragma once

#include "opforge/kernels/cpu/nest_arrays.h"
#include "opforge/kernels/cpu/nest_totals.h"
#include "opforge/kernels/divisor.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

// For a subscript's division by a size, such as a page's. Both may be any numbers.
class SizeDivisor {
 public:
  OPFORGE_INLINE explicit SizeDivisor(int64_t size)
      : size_(size), limit_(size > 0 ? kSmallIndex : 0), small_(size > 0 ? size : 1) {}

  OPFORGE_INLINE int64_t floor_divide(int64_t a) const {
    if (static_cast<uint64_t>(a) >= limit_) return any_quotient(a, size_);
    auto quotient = static_cast<int32_t>(a);
    small_.split(quotient);
    return quotient;
  }
  OPFORGE_INLINE int64_t remainder(int64_t a) const {
    if (static_cast<uint64_t>(a) >= limit_) return any_remainder(a, size_);
    auto quotient = static_cast<int32_t>(a);
    return small_.split(quotient);
  }

 private:
  [[gnu::cold, gnu::const, gnu::noinline]] static int64_t any_quotient(int64_t a, int64_t b) {
    return math::floor_divide(a, b);
  }
  [[gnu::cold, gnu::const, gnu::noinline]] static int64_t any_remainder(int64_t a, int64_t b) {
    return math::remainder(a, b);
  }

  int64_t size_;
  uint64_t limit_;  // Of the numbers that `small_` divides.
  Divisor small_;
};

// The most elements of joined rows. They stay in the L1 cache from one run to the next.
inline constexpr int kJoinedElements = 1024;

// Counts through them, the last variable fastest.
template <int Rank>
class Task {
 public:
  OPFORGE_INLINE explicit Task(const NestTasks& tasks)
      : tasks_(tasks), left_(tasks.end - tasks.begin) {
    int64_t rest = tasks.begin;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      extents_[axis] = tasks.extents[axis];
      at_[axis] = rest % extents_[axis];
      rest /= extents_[axis];
    }
    if constexpr (Rank > 0) --at_[Rank - 1];
  }

  OPFORGE_INLINE bool next() {
#pragma GCC unroll 32
    for (int axis = Rank - 1; axis >= 0; --axis) {
      if (++at_[axis] < extents_[axis]) break;
      at_[axis] = 0;
    }
    return left_-- > 0;
  }

  // Takes over the next tasks, as far as they differ only in the variable before the lanes. Gives
  // the stop of that variable.
  OPFORGE_INLINE int64_t join_rows() {
    const int64_t most = extents_[Rank - 1] == 1 ? kJoinedElements / lanes() : 1;
    const int64_t rows = math::minimum(most, extents_[Rank - 2] - at_[Rank - 2]);
    const int64_t more = math::minimum(rows - 1, left_);
    left_ -= more;
    at_[Rank - 2] += more;
    return at_[Rank - 2] + 1;
  }

  OPFORGE_INLINE int64_t operator[](int axis) const { return at_[axis]; }
  OPFORGE_INLINE int64_t worker() const { return tasks_.worker; }
  OPFORGE_INLINE int64_t parts() const { return tasks_.parts; }
  OPFORGE_INLINE int lanes() const { return tasks_.lanes; }

 private:
  const NestTasks& tasks_;
  int64_t left_;
  int64_t at_[Rank + 1] = {};
  int64_t extents_[Rank + 1] = {};
};

template <class Operands>
class Nests {
 public:
  OPFORGE_INLINE explicit Nests(const NestTasks& tasks) : tasks_(tasks) {}

  OPFORGE_INLINE bool runs(int nest) const { return tasks_.nest == nest; }

  template <int Rank>
  OPFORGE_INLINE Task<Rank> tasks(Nth<Rank> /*rank*/, int /*nest*/) const {
    return Task<Rank>(tasks_);
  }

  template <int N>
  OPFORGE_INLINE Array<NthType<N, Operands>> array(Nth<N> /*which*/) const {
    return {tasks_, N};
  }

  OPFORGE_INLINE int64_t batch_offset(const int64_t* strides, int64_t item) const {
    int64_t offset = 0;
    int axis = 0;
    for (; axis + 1 < tasks_.batch_rank; item /= tasks_.batch[axis++]) {
      offset += item % tasks_.batch[axis] * strides[axis];
    }
    return offset + item * strides[axis];
  }

  // Shortens a run along `...` to its innermost axis.
  OPFORGE_INLINE int until_batch_turns(int run, int64_t item) const {
    return until_multiple(run, item % tasks_.batch[0], tasks_.batch[0], 1);
  }

  [[noreturn]] OPFORGE_INLINE void fail(int site, int64_t index, int64_t size) const {
    throw_fault({index, size, true, nullptr, tasks_.sites + site});
  }

 private:
  const NestTasks tasks_;
};

template <class F>
void run_nests(const Constants& constants, const NestTasks& tasks) {
  const F kernel(constants);
  kernel(Nests<typename F::Operands>(tasks));
}

template <class F>
constexpr NestLoop kNestLoop = run_nests<F>;

}  // namespace
}  // namespace opforge::cpu
