// The CPU's side of the interface in kernels/nest.h. Compiled once per instruction set.
//
// One variable at a time runs in blocks of lanes. A block is cut into runs, within which every
// condition on that variable is constant and every subscript moves by a constant step. So the loop
// over a run's lanes has no checks, and reads each array through a pointer to contiguous values.
#pragma once

#include "opforge/kernels/cpu/fold_loops.h"
#include "opforge/kernels/cpu/nest_tasks.h"
#include "opforge/kernels/cpu/passes.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

template <class T>
struct Block {
  Block() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros.
  OPFORGE_INLINE Stored<T>& operator[](int lane) { return lanes[lane]; }

  alignas(64) Stored<T> lanes[kNestLanes + kGranule];
};

alignas(64) inline constexpr uint64_t kZeros[kNestLanes] = {};

OPFORGE_INLINE int lanes_left(int64_t first, int64_t stop, int most = kNestLanes) {
  return static_cast<uint64_t>(stop) - first < static_cast<uint64_t>(most)
             ? static_cast<int>(stop - first)
             : most;
}

// ---- Runs. Each function shortens one, and `step` is how much `a` grows from lane to lane.

OPFORGE_INLINE int lanes_within(int run, uint64_t room, int64_t step) {
  const uint64_t size = step < 0 ? -static_cast<uint64_t>(step) : step;
  if (room / kNestLanes >= size) return run;
  const uint64_t more = size == 1 ? room : room / size;
  return more < static_cast<uint64_t>(run) ? static_cast<int>(more) + 1 : run;
}

// To the lanes in which `a >= b` is what it is in the first.
OPFORGE_INLINE int until_crossing(int run, int64_t a, int64_t b, int64_t step) {
  int64_t gap = 0;
  if (__builtin_sub_overflow(a, b, &gap) || (gap < 0 ? step <= 0 : step >= 0)) return run;
  return lanes_within(run, gap < 0 ? ~gap : gap, step);
}

// To those in which `a // divisor` is, where `rest` is `a % divisor`.
OPFORGE_INLINE int until_multiple(int run, int64_t rest, int64_t divisor, int64_t step) {
  return divisor <= 0 ? 1 : lanes_within(run, step < 0 ? rest : divisor - 1 - rest, step);
}

// Runs `loop(pass)` on vectors, and again on scalars if a lane had a rare argument: see
// math/pass.h.
template <class Loop>
OPFORGE_INLINE void with_pass(Loop loop) {
  Vectorised pass{nullptr, 0};
  loop(pass);
  if (pass.missed != 0) [[unlikely]] {
    loop(math::Plain());
  }
}

// ---- Arrays.

template <class T>
[[gnu::noinline]] T load_any(const NestOperand& own, int64_t offset) {
  return visit_element(own.data, offset, own.repr, own.format,
                       [](auto x) { return convert<T>(x); });
}

template <class T>
[[gnu::noinline]] void store_any(const NestOperand& own, int64_t offset, T value) {
  store_element(own.data, offset, own.repr, own.format, value);
}

[[maybe_unused, gnu::noinline]] inline void widen_run(float* __restrict to,
                                                      const Bfloat16* __restrict from, int count) {
  for (int lane = 0; lane < count; ++lane) to[lane] = decode(Bfloat16{from[lane].code});
}

[[maybe_unused, gnu::noinline]] inline void narrow_run(Bfloat16* __restrict to,
                                                       const float* __restrict from, int count) {
  for (int lane = 0; lane < count; ++lane) to[lane].code = encode_bfloat16(from[lane]).code;
}

// An operand, as values of the type T.
template <class T>
class Array {
 public:
  OPFORGE_INLINE Array(const NestTasks& tasks, int index)
      : own_(tasks.operands[index]),
        stager_(*tasks.stagers[index]),
        data_(static_cast<Stored<T>*>(own_.data)),
        is_plain_(own_.repr == repr_of<T>()),
        is_bfloat16_(std::is_same_v<T, float> && own_.repr == Repr::kBfloat16) {
    __builtin_memcpy(strides_, own_.strides, sizeof strides_);
  }

  OPFORGE_INLINE int64_t stride(int axis) const { return strides_[axis]; }
  OPFORGE_INLINE const int64_t* batch_strides() const { return own_.batch_strides; }

  OPFORGE_INLINE T load(bool is_inside, int64_t offset) const {
    if (!is_inside) return {};
    if (is_plain_) return convert<T>(data_[offset]);
    return is_bfloat16_ ? convert<T>(decode(halves()[offset])) : load_any<T>(own_, offset);
  }
  OPFORGE_INLINE void store(int64_t offset, T value) const {
    if (!is_plain_) return store_any(own_, offset, value);
    data_[offset] = value;
  }
  OPFORGE_INLINE void add(int64_t offset, T value) const {
    store(offset, math::add(load(true, offset), value));
  }

  // A run's values, where they lie or else in `room`.
  OPFORGE_INLINE const Stored<T>* lanes(Block<T>& room, bool is_inside, int64_t offset,
                                        int64_t step, int run) const {
    if (!is_inside) return reinterpret_cast<const Stored<T>*>(kZeros);
    if (is_plain_ && step == 1) [[likely]] {
      return data_ + offset;
    }
    if (is_bfloat16_ && step == 1) {
      widen_run(reinterpret_cast<float*>(room.lanes), halves() + offset, run);
    } else {
      load_lanes(stager_, room.lanes, offset, step, run);
    }
    return room.lanes;
  }

  // The same, for the subscript `(first + lane) // Times`. `offset` is that of the first lane.
  template <int Times>
  OPFORGE_INLINE const Stored<T>* repeated(Nth<Times> /*times*/, Block<T>& room, bool is_inside,
                                           int64_t offset, int64_t step, int64_t first,
                                           int run) const {
    const auto skipped = static_cast<int>(math::remainder<int64_t>(first, Times));
    const int count = (skipped + run + Times - 1) / Times;
    Block<T> distinct;
    const Stored<T>* values = lanes(distinct, is_inside, offset, step, count);
    OPFORGE_INDEPENDENT
    for (int k = 0; k < count; ++k) {
#pragma GCC unroll 16
      for (int copy = 0; copy < Times; ++copy) room[k * Times + copy] = values[k];
    }
    return room.lanes + skipped;
  }

  // For a run that is to be read soon. The offset may be any number.
  OPFORGE_INLINE void prefetch(int64_t offset, int64_t step, int run) const {
    if (step != 1 || !(is_plain_ || is_bfloat16_)) return;
    const uintptr_t bytes = is_plain_ ? sizeof(T) : sizeof(Bfloat16);
    const uintptr_t first = reinterpret_cast<uintptr_t>(data_) + offset * bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer could not hold any offset.
    prefetch_ahead(reinterpret_cast<const void*>(first), static_cast<int64_t>(run * bytes), 0);
  }

  OPFORGE_INLINE void gather(Stored<T>* to, Block<int64_t>& offsets, int run) const {
    Block<T> room;
    gather_lanes(stager_, room.lanes, offsets.lanes, run);
    __builtin_memcpy(to, room.lanes, run * sizeof *to);
  }

  // Where a run's values are to be put, before `close`.
  OPFORGE_INLINE Stored<T>* open(Block<T>& room, int64_t offset, int64_t step) const {
    return is_plain_ && step == 1 ? data_ + offset : room.lanes;
  }
  OPFORGE_INLINE void close(Block<T>& room, int64_t offset, int64_t step, int run) const {
    if (is_plain_ && step == 1) [[likely]] {
      return;
    }
    if (is_bfloat16_ && step == 1) {
      return narrow_run(halves() + offset, reinterpret_cast<float*>(room.lanes), run);
    }
    store_lanes(stager_, room.lanes, offset, step, run);
  }

  OPFORGE_INLINE void add(Block<T>& values, int64_t offset, int64_t step, int run) const {
    if (is_plain_ && step == 1) {
      Stored<T>* to = data_ + offset;
      OPFORGE_INDEPENDENT
      for (int lane = 0; lane < run; ++lane) {
        to[lane] = math::add(convert<T>(to[lane]), convert<T>(values[lane]));
      }
      return;
    }
    for (int lane = 0; lane < run; ++lane) add(offset + lane * step, convert<T>(values[lane]));
  }

  // In the order of the lanes.
  OPFORGE_INLINE void scatter(Block<T>& values, Block<int64_t>& offsets, int run, bool adds) const {
    for (int lane = 0; lane < run; ++lane) {
      if (offsets[lane] == kNowhere) continue;
      const T value = convert<T>(values[lane]);
      adds ? add(offsets[lane], value) : store(offsets[lane], value);
    }
  }

 private:
  OPFORGE_INLINE Bfloat16* halves() const { return reinterpret_cast<Bfloat16*>(data_); }

  const NestOperand& own_;
  const Stager& stager_;
  Stored<T>* data_;
  bool is_plain_;
  bool is_bfloat16_;
  int64_t strides_[kMaxRank];
};

// ---- Reductions.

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
    if (waiting_ > 0) add_up();
    return total_.value();
  }

 private:
  // Adding across a vector is slow, so the terms of short runs wait for one another.
  static constexpr int kEnough = 256;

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

  OPFORGE_INLINE int64_t value() {
    Search<C, T> search;
    for (int lane = 0; lane < width_; ++lane) search.merge({convert<T>(best_[lane]), values[lane]});
    return search.value();
  }

  Block<int64_t> values;  // The keys.

 private:
  Block<T> best_;
  Block<int32_t> is_empty_;  // The keys say so too, but they are twice as wide as a float.
  int width_ = 0;
};

// ---- Tasks.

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
