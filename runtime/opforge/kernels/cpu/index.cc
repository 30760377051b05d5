// The drivers of gather and scatter.
#include <atomic>
#include <cstring>

#include "opforge/core/index_fault.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/indices.h"
#include "opforge/kernels/cpu/prefetch.h"
#include "opforge/kernels/cpu/routines.h"
#include "opforge/kernels/cpu/traffic.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {
namespace {

// ---- Checks.

bool lie_within(std::span<const int64_t> indices, int64_t low, int64_t high) {
  return routines().lie_within(indices.data(), indices.size(), low, high);
}

// Whether `test` holds for each block of indices. It stops soon after one fails.
template <class Index, class Test>
bool all_blocks(std::span<Index> indices, Test test) {
  constexpr int64_t kBlock = 2048;
  std::atomic<bool> holds = true;
  parallel_for(std::ssize(indices), kElementsPerThread, [&](int64_t begin, int64_t end) {
    for (; begin < end && holds; begin += kBlock) {
      if (!test(indices.subspan(begin, std::min(kBlock, end - begin)))) holds = false;
    }
  });
  return holds;
}

// ---- Walking.

// What a thread does with an index.
struct Bounds {
  uint64_t low;
  uint64_t size;
  uint64_t limit;

  // It moves an element only if it lies in [low, low + size).
  bool counts(int64_t at) const { return at - low < size; }
  bool gives_up_at(int64_t at) const {
    return static_cast<uint64_t>(at) >= limit && limit != kNoLimit;
  }

  static constexpr uint64_t kNoLimit = UINT64_MAX;
};

// Runs of elements along the innermost axis, which follow each other along the next.
template <class T>
struct IndexRuns {
  T* table;
  const int64_t* index;
  T* values;
  IndexAxis inner;
  IndexAxis outer;
  int64_t stride;  // The table's, along the index.
  Bounds bounds;

  void next() {
    table += outer.table;
    index += outer.index;
    values += outer.values;
  }

  // Rows lie anywhere in the table, so the processor cannot foresee which comes next.
  void prefetch_row(int64_t row) const {
    constexpr int64_t kRowsAhead = 4;
    constexpr int64_t kMostBytes = 16 * kCacheLine;
    if (row + kRowsAhead >= outer.size) return;
    const int64_t at = index[kRowsAhead * outer.index];
    if (!bounds.counts(at)) return;
    const auto* start =
        reinterpret_cast<const char*>(table + kRowsAhead * outer.table + at * stride);
    const int64_t bytes = std::min<int64_t>(inner.size * sizeof(T), kMostBytes);
    for (int64_t i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(start + i);
  }
};

// False if it gave up.
template <class T>
using RunsLoop = bool (*)(IndexRuns<T>);

// Gives `loop` the elements [begin, end) in order, until it gives up.
template <class T>
bool walk_runs(const IndexJob& job, int64_t begin, int64_t end, Bounds bounds, RunsLoop<T> loop) {
  const IndexAxis& inner = job.axes[0];
  const IndexAxis outer = job.axes.size() > 1 ? job.axes[1] : IndexAxis{1, 0, 0, 0};
  while (begin < end) {
    IndexRuns<T> runs = {
        static_cast<T*>(job.table), job.index, static_cast<T*>(job.values), inner, outer,
        job.table_stride,           bounds};
    runs.inner.size = std::min(end - begin, inner.size - begin % inner.size);
    runs.outer.size =
        runs.inner.size < inner.size
            ? 1
            : std::min((end - begin) / inner.size, outer.size - begin / inner.size % outer.size);
    int64_t rest = begin;
    for (const IndexAxis& axis : job.axes) {
      const int64_t coordinate = rest % axis.size;
      rest /= axis.size;
      runs.table += coordinate * axis.table;
      runs.index += coordinate * axis.index;
      runs.values += coordinate * axis.values;
    }
    if (!loop(runs)) return false;
    begin += runs.inner.size * runs.outer.size;
  }
  return true;
}

bool moves_whole_rows(const IndexAxis& inner) {
  return inner.index == 0 && inner.table == 1 && inner.values == 1;
}

// Each run picks within one contiguous row of the table.
bool picks_within_rows(const IndexJob& job) {
  const IndexAxis& inner = job.axes[0];
  return inner.table == 0 && inner.index == 1 && inner.values == 1 && job.table_stride == 1;
}

// ---- Loops.

constexpr size_t kAnyBytes = 0;

// Of `Least` to twice as many bytes, as two copies that may overlap: faster than calling memcpy.
template <size_t Least>
OPFORGE_INLINE void copy_bytes(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, Least == kAnyBytes ? bytes : Least);
  if (Least == kAnyBytes || bytes == Least) return;
  const size_t last = bytes - Least;
  std::memcpy(static_cast<char*>(to) + last, static_cast<const char*>(from) + last, Least);
}

template <class T, IndexJob::Action Action, size_t LeastBytes>
bool move_rows_of(IndexRuns<T> runs) {
  constexpr int64_t kCachedBytes = 1 << 20;
  const int64_t count = std::max<int64_t>(runs.inner.size, 0);  // Or g++ warns of huge copies.
  const bool prefetches =
      LeastBytes == kAnyBytes && runs.bounds.size * count * sizeof(T) > kCachedBytes;
  for (int64_t row = 0; row < runs.outer.size; ++row, runs.next()) {
    if (prefetches) runs.prefetch_row(row);
    if (!runs.bounds.counts(*runs.index)) [[unlikely]] {
      if (runs.bounds.gives_up_at(*runs.index)) return false;
      if (Action == IndexJob::kGather) std::fill_n(runs.values, count, T{});
      continue;
    }
    T* places = runs.table + *runs.index * runs.stride;
    if constexpr (Action == IndexJob::kGather) {
      copy_bytes<LeastBytes>(runs.values, places, count * sizeof(T));
    } else if constexpr (Action == IndexJob::kReplace) {
      copy_bytes<LeastBytes>(places, runs.values, count * sizeof(T));
    } else {
      for (int64_t i = 0; i < count; ++i) places[i] = math::add(places[i], runs.values[i]);
    }
  }
  return true;
}

template <class T, IndexJob::Action Action, size_t LeastBytes = sizeof(T)>
bool move_rows(IndexRuns<T> runs) {
  if constexpr (Action == IndexJob::kAdd || LeastBytes > kCacheLine) {
    return move_rows_of<T, Action, kAnyBytes>(runs);
  } else {
    return runs.inner.size * sizeof(T) < 2 * LeastBytes
               ? move_rows_of<T, Action, LeastBytes>(runs)
               : move_rows<T, Action, 2 * LeastBytes>(runs);
  }
}

// A scatter within rows is never shared out along its index, so its bounds start at 0.
template <class T, IndexJob::Action Action, bool WithinRows>
bool move_elements(IndexRuns<T> runs) {
  const IndexAxis inner = WithinRows ? IndexAxis{runs.inner.size, 0, 1, 1} : runs.inner;
  const int64_t stride = WithinRows ? 1 : runs.stride;
  const Bounds bounds = {WithinRows ? 0 : runs.bounds.low, runs.bounds.size, runs.bounds.limit};
  for (int64_t row = 0; row < runs.outer.size; ++row, runs.next()) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < inner.size; ++i) {
      const int64_t at = runs.index[i * inner.index];
      T& value = runs.values[i * inner.values];
      if (bounds.counts(at)) [[likely]] {
        T& place = runs.table[i * inner.table + at * stride];
        if (Action == IndexJob::kGather) value = place;
        if (Action == IndexJob::kReplace) place = value;
        if (Action == IndexJob::kAdd) place = math::add(place, value);
      } else {
        if (bounds.gives_up_at(at)) return false;
        if (Action == IndexJob::kGather) value = T{};
      }
    }
  }
  return true;
}

template <class T, IndexJob::Action Action>
RunsLoop<T> loop_for(const IndexJob& job) {
  if (moves_whole_rows(job.axes[0])) return move_rows<T, Action>;
  return picks_within_rows(job) ? move_elements<T, Action, true> : move_elements<T, Action, false>;
}

// ---- Threads.

// parallel_for, and whether every call of the body gave true.
bool all_ranges(int64_t count, int64_t grain, FunctionRef<bool(int64_t, int64_t)> body) {
  std::atomic<bool> holds = true;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    if (!body(begin, end)) holds = false;
  });
  return holds;
}

template <class T>
bool gather(const IndexJob& job, Bounds bounds) {
  return all_ranges(job.count, kElementsPerThread, [&](int64_t begin, int64_t end) {
    return walk_runs<T>(job, begin, end, bounds, loop_for<T, IndexJob::kGather>(job));
  });
}

// The fewest coordinates of an axis that a thread takes: whole cache lines of the table.
int64_t least_share(const IndexAxis& axis, int64_t element_bytes) {
  return ceil_div(4 * kCacheLine, std::abs(axis.table) * element_bytes);
}

// The outermost axis that gives each thread a part of the table, or else the one that comes
// nearest. -1 if there is none.
int axis_to_share(const IndexJob& job, int64_t element_bytes, int64_t threads) {
  int best = -1;
  int64_t most_parts = 1;
  for (auto a = static_cast<int>(job.axes.size()); a-- > 0;) {
    const IndexAxis& axis = job.axes[a];
    if (axis.table == 0 || (a == 0 && moves_whole_rows(axis))) continue;
    const int64_t parts = std::min(threads, axis.size / least_share(axis, element_bytes));
    if (parts > most_parts) best = a;
    most_parts = std::max(most_parts, parts);
  }
  return best;
}

template <class T>
IndexJob part_of(IndexJob job, int a, int64_t begin, int64_t end) {
  IndexAxis& axis = job.axes[a];
  job.table = static_cast<T*>(job.table) + begin * axis.table;
  job.index += begin * axis.index;
  job.values = static_cast<T*>(job.values) + begin * axis.values;
  job.count = job.count / axis.size * (end - begin);
  axis.size = end - begin;
  return job;
}

// Threads share out the table, so that each place takes its values in one order.
template <class T>
bool scatter(const IndexJob& job, Bounds bounds, RunsLoop<T> loop) {
  const int64_t threads = ceil_div(job.count, kElementsPerThread);
  const int a =
      threads > 1 ? axis_to_share(job, sizeof(T), std::min<int64_t>(threads, num_threads())) : -1;
  if (a >= 0) {
    const IndexAxis& axis = job.axes[a];
    const int64_t grain = std::max(axis.size / threads, least_share(axis, sizeof(T)));
    return all_ranges(axis.size, grain, [&](int64_t begin, int64_t end) {
      const IndexJob part = part_of<T>(job, a, begin, end);
      return walk_runs<T>(part, 0, part.count, bounds, loop);
    });
  }
  // Along the index, each thread reads every index, which pays only where one moves a row.
  const int64_t grain = moves_whole_rows(job.axes[0]) ? job.table_size / threads : job.table_size;
  return all_ranges(job.table_size, grain, [&](uint64_t low, uint64_t high) {
    return walk_runs<T>(job, 0, job.count, {low, high - low, bounds.limit}, loop);
  });
}

template <class T>
bool run_as(const IndexJob& job, Bounds bounds) {
  if constexpr (!kIsFloat<T>) {  // Only sums see floats as such.
    if (job.action == IndexJob::kGather) return gather<T>(job, bounds);
    if (job.action == IndexJob::kReplace)
      return scatter<T>(job, bounds, loop_for<T, IndexJob::kReplace>(job));
  }
  return scatter<T>(job, bounds, loop_for<T, IndexJob::kAdd>(job));
}

bool run_below(const IndexJob& job, uint64_t limit) {
  const Bounds bounds = {0, static_cast<uint64_t>(job.table_size), limit};
  bool finished = false;
  visit_word_or_float(job.repr, [&](auto type) { finished = run_as<decltype(type)>(job, bounds); });
  return finished;
}

}  // namespace

bool all_within(std::span<const int64_t> indices, int64_t size) {
  return all_blocks(indices, [size](auto block) { return lie_within(block, 0, size); });
}

void run(const CheckJob& job) {
  const std::span<int64_t> indices(job.indices, job.count);
  const auto resolve = [size = job.size, low = job.is_signed ? -job.size : 0](auto block) {
    if (lie_within(block, 0, size)) return true;
    if (!lie_within(block, low, size)) return false;
    for (int64_t& index : block) index += size & (index >> 63);
    return true;
  };
  if (all_blocks(indices, resolve)) return;
  const auto is_outside = [&](int64_t index) { return job.resolved(index) < 0; };
  const int64_t first = *std::find_if(indices.begin(), indices.end(), is_outside);
  throw IndexError(to_string(IndexFault{first, job.size, job.is_signed, nullptr}));
}

void run(const IndexJob& job) { run_below(job, Bounds::kNoLimit); }

bool run_if_within(const IndexJob& job) { return run_below(job, job.table_size); }

}  // namespace opforge::cpu
