// The reductions and searches of the CPU's nests. Compiled once per instruction set.
#pragma once

#include "opforge/kernels/cpu/fold_loops.h"
#include "opforge/kernels/cpu/nest_runs.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

// Combining across a vector is slow, so the terms of short runs wait until they are so many.
inline constexpr int kEnough = 256;

// One total of the terms of all lanes.
template <Combiner C, class T, bool InBlocks = false>
class OneTotal {
 public:
  OneTotal() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros.

  // The place of the next run's first term. A loop that read it itself would stay scalar.
  OPFORGE_INLINE int next_place() const { return waiting_; }
  OPFORGE_INLINE void take(int place, bool counts, T term) {
    terms_[place] = choose(counts, term, first_total<C, T>());
  }
  OPFORGE_INLINE void end_run(int run) {
    waiting_ += run;
    if (waiting_ >= kEnough) add_up();
  }
  OPFORGE_INLINE T value() {
    if constexpr (InBlocks) {  // A short sum need not wait for a trip through a double.
      if (total_.is_empty()) return T{} + fold<C>(terms_, waiting_, false);
    }
    if (waiting_ > 0) add_up();
    return total_.value();
  }

 private:
  OPFORGE_INLINE void add_up() {
    if constexpr (sizeof(T) < 4) {
      for (int lane = 0; lane < waiting_; ++lane) total_.take(convert<T>(terms_[lane]));
    } else {
      total_.take(fold<C>(terms_, waiting_, false));
    }
    waiting_ = 0;
  }

  alignas(64) Stored<T> terms_[kEnough + kNestLanes];
  int waiting_ = 0;
  Running<C, T, InBlocks> total_;
};

// One search among the terms of all lanes. They come in the order of their keys.
template <Combiner C, class T>
class OneSearch {
 public:
  OneSearch() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros.

  OPFORGE_INLINE int next_place() const { return waiting_; }
  OPFORGE_INLINE void take(int place, bool counts, T term, int64_t key) {
    terms_[place] = choose(counts, term, identity<T>(C));
    keys_[place] = choose(counts, key, kNowhere);
  }
  OPFORGE_INLINE void end_run(int run) {
    waiting_ += run;
    if (waiting_ >= kEnough) look();
  }
  OPFORGE_INLINE int64_t value() {
    if (waiting_ > 0) look();
    return search_.value();
  }

 private:
  [[gnu::noinline]] void look() {
    const size_t count = std::exchange(waiting_, 0);
    const Stored<T> extreme = fold<C>(terms_, count, false);
    if (search_.key != kNowhere && !beats<C>(convert<T>(extreme), search_.best)) return;
    for (size_t at = find<T>(terms_, count, &extreme); at < count; ++at) {
      // A place without a term is found only if all terms are as poor as it is.
      if (keys_[at] != kNowhere) return search_.take(convert<T>(terms_[at]), keys_[at]);
    }
  }

  alignas(64) Stored<T> terms_[kEnough + kNestLanes];
  alignas(64) int64_t keys_[kEnough + kNestLanes];
  int waiting_ = 0;
  Search<C, T> search_;
};

inline constexpr int kFewestLanes = 16;

// Calls body(lane) for a multiple of kFewestLanes lanes, in loops that need no tail.
template <class Body>
OPFORGE_INLINE void each_of(int first, int stop, Body body) {
  for (; first < stop; first += kFewestLanes) {
#pragma GCC unroll 1  // Else it is unrolled before it can be vectorised.
    OPFORGE_INDEPENDENT
    for (int lane = 0; lane < kFewestLanes; ++lane) body(first + lane);
  }
}

// Calls start(lane) for those of `count` lanes that lie beyond `width`, which grows to cover them.
template <class Start>
OPFORGE_INLINE void widen_to(int count, int& width, Start start) {
  each_of(width, count, start);
  if (count > width) width = (count + kFewestLanes - 1) & -kFewestLanes;
}

// A total in each lane.
template <Combiner C, class T, bool InBlocks = false>
class Totals {
 public:
  Totals() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros.

  // Before the first term of any of so many lanes.
  OPFORGE_INLINE void reach(int count) {
    widen_to(count, width_, [&](int lane) { values[lane] = first_total<C, T>(); });
  }
  OPFORGE_INLINE void take(int lane, bool counts, T term) {
    const T known = convert<T>(values[lane]);
    values[lane] = choose(counts, combine(C, known, term), known);
  }
  // After each round of terms.
  OPFORGE_INLINE void step() {
    if (InBlocks && ++rounds_ % kTermsInARow == 0) set_aside();
  }
  OPFORGE_INLINE void finish() {
    if (!InBlocks || rounds_ < kTermsInARow) return;
    each_of(0, width_,
            [&](int lane) { values[lane] = static_cast<T>(whole_[lane] + values[lane]); });
  }

  Block<T> values;

 private:
  OPFORGE_INLINE void set_aside() {
    if (rounds_ == kTermsInARow) each_of(0, kNestLanes, [&](int lane) { whole_[lane] = 0; });
    each_of(0, width_, [&](int lane) {
      whole_[lane] += values[lane];
      values[lane] = 0;
    });
  }

  int width_ = 0;
  uint64_t rounds_ = 0;
  alignas(64) double whole_[InBlocks ? kNestLanes : 1];
};

template <Combiner C, class T>
class Searches {
 public:
  Searches() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros.

  OPFORGE_INLINE void reach(int count) {
    widen_to(count, width_, [&](int lane) {
      best_[lane] = {};
      is_empty_[lane] = true;
      values[lane] = kNowhere;
    });
  }
  OPFORGE_INLINE void take(int lane, bool counts, T term, int64_t key) {
    const T best = convert<T>(best_[lane]);
    const bool wins = counts & ((is_empty_[lane] != 0) | beats<C>(term, best));
    is_empty_[lane] = counts ? 0 : is_empty_[lane];
    best_[lane] = choose(wins, term, best);
    values[lane] = choose(wins, key, values[lane]);
  }
  OPFORGE_INLINE void step() {}
  OPFORGE_INLINE void finish() {}

  Block<int64_t> values;  // The keys.

 private:
  Block<T> best_;
  Block<int32_t> is_empty_;  // The keys say so too, but they are twice as wide as a float.
  int width_ = 0;
};

}  // namespace
}  // namespace opforge::cpu
