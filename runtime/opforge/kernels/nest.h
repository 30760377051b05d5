// What generated loop nests and the two backends agree on. A kernel with subscripts is a struct
// whose operator() takes a backend's Nests. For each of its nests, that reads as
//
//   if (nests.runs(0)) {
//     for (auto task = nests.tasks(Nth<2>(), 0); task.next();) {
//       const int64_t b = task[0], i = task[1];
//       ... x.load(is_inside, b * x.stride(0) + i * x.stride(1)) ... y.store(offset, value) ...
//
// where x and y are `nests.array(Nth<k>())`. A task is one point of the loops that run in parallel.
// cpu/nest.h and cuda/nest.cuh add what each backend needs to run a task's inner loops.
#pragma once

#include "opforge/core/index_fault.h"
#include "opforge/core/limits.h"
#include "opforge/kernels/row.h"

namespace opforge {

// A tensor with any strides. Those of `...` stand apart, as the kernel does not know their number.
struct NestOperand {
  void* data = nullptr;
  int64_t strides[kMaxRank] = {};
  int64_t batch_strides[kMaxRank] = {};  // The innermost axis first.
  FloatFormat format;
  Repr repr = Repr::kBool;
};

// A float sum adds so many terms in a row, and then adds that to a double. So it does not drift.
inline constexpr int kTermsInARow = 64;

template <Combiner C, class T>
OPFORGE_INLINE T first_total() {
  return C == Combiner::kSum ? T{} : identity<T>(C);
}

// A reduction that takes its terms one by one.
template <Combiner C, class T, bool InBlocks = false>
struct Running {
  OPFORGE_INLINE void take(T term) { part = combine(C, part, term); }
  OPFORGE_INLINE T value() const { return part; }

  T part = first_total<C, T>();
};

template <class T>
struct Running<Combiner::kSum, T, true> {
  OPFORGE_INLINE void take(T term) {
    part += term;
    if (++count < kTermsInARow) return;
    whole += part;
    part = count = 0;
  }
  OPFORGE_INLINE T value() const { return static_cast<T>(whole + part); }
  OPFORGE_INLINE bool is_empty() const { return count == 0 && whole == 0; }

  double whole = 0;
  T part = 0;
  int count = 0;
};

// The key of a search that has met no term, and the offset of an element that is not to be touched.
inline constexpr int64_t kNowhere = -0x7fffffffffffffff - 1;

// The first NaN wins, or else the first extreme.
template <Combiner C, class T>
OPFORGE_INLINE bool beats(T term, T best) {
  const bool is_beyond = C == Combiner::kMax ? term > best : term < best;
  return is_beyond | (math::isnan(term) & !math::isnan(best));
}

template <Combiner C, class T>
struct Search {
  OPFORGE_INLINE void take(T term, int64_t own_key) {
    if (key == kNowhere || beats<C>(term, best)) *this = {term, own_key};
  }
  // Of other terms, which may have come earlier: their keys say so.
  OPFORGE_INLINE void merge(const Search& other) {
    const bool is_earlier = other.key < key && !beats<C>(best, other.best);
    if (other.key == kNowhere) return;
    if (key == kNowhere || is_earlier || beats<C>(other.best, best)) *this = other;
  }
  OPFORGE_INLINE int64_t value() const { return key; }

  T best = {};
  int64_t key = kNowhere;
};

}  // namespace opforge
