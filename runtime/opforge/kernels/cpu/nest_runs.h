// The innermost loops of the CPU's nests. Compiled once per instruction set.
//
// One variable at a time runs in blocks of lanes. A block is cut into runs, within which every
// condition on that variable is constant and every subscript moves by a constant step. So the loop
// over a run's lanes has no checks, and reads each array through a pointer to contiguous values.
#pragma once

#include "opforge/kernels/cpu/loop.h"
#include "opforge/kernels/cpu/nest_tasks.h"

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

// The memory of a run of the type T, or of a narrower one.
template <class T>
struct LaterRun {
  static constexpr int kLanesInALine = kCacheLine / sizeof(T);

  OPFORGE_INLINE void prefetch(int first, int count) const {
    for (int lane = 0; lane < count; lane += kLanesInALine) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer could not hold any offset.
      prefetch_ahead(reinterpret_cast<const void*>(address + (first + lane) * bytes), 1, 0);
    }
  }

  uintptr_t address;
  uintptr_t bytes;  // Of an element, or 0 if the run is not to be fetched.
};

// Calls body(lane) for a run's lanes. A burst of prefetches would stall the core, so those of the
// later runs are spread through the loop.
template <class Body, class... T>
OPFORGE_INLINE void while_prefetching(int run, Body body, LaterRun<T>... later) {
  constexpr int kShare = 32;
  int first = 0;
  for (; first + kShare <= run; first += kShare) {
    (later.prefetch(first, kShare), ...);
    OPFORGE_INDEPENDENT
    for (int lane = 0; lane < kShare; ++lane) body(first + lane);
  }
  if (first == run) return;
  (later.prefetch(first, run - first), ...);
  OPFORGE_INDEPENDENT
  for (int lane = first; lane < run; ++lane) body(lane);
}

}  // namespace
}  // namespace opforge::cpu
