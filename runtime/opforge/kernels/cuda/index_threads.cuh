// What one thread of a gather, a scatter or a scan does.
#pragma once

#include "opforge/core/index_fault.h"
#include "opforge/kernels/cuda/fault.cuh"
#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/scan_piece.h"

namespace opforge::cuda {

// An index that is out of range becomes -1, which gather and scatter skip.
struct CheckGrid {
  int64_t blocks() const { return ceil_div(job.count, kMapThreads); }

  __device__ void run(int64_t block, int thread) const {
    const int64_t i = block * kMapThreads + thread;
    if (i >= job.count) return;
    const int64_t resolved = job.resolved(job.indices[i]);
    if (resolved < 0) report(*fault, {job.indices[i], job.size, job.is_signed, op});
    job.indices[i] = resolved < 0 ? -1 : resolved;
  }

  CheckJob job;
  IndexFault* fault;
  const char* op;
};

// A gather has a thread for each element. A scatter must not let two threads meet, so a thread owns
// a range of one column of the table, and reads all of that column's indices in order.
template <class T>
struct IndexGrid {
  static constexpr int64_t kScatterThreads = 32768;
  // Ranges share a column's writes, but each reads all its indices, so more would only add work.
  static constexpr int64_t kMostRanges = 32;

  explicit IndexGrid(const IndexJob& job)
      : action(job.action),
        table(static_cast<T*>(job.table)),
        index(job.index),
        values(static_cast<T*>(job.values)),
        table_size(job.table_size),
        table_stride(job.table_stride),
        range(job.table_size) {
    const bool gathers = action == IndexJob::kGather;
    for (int a = 0; a < std::ssize(job.axes); ++a) {
      if (a == job.along && !gathers) {
        along = job.axes[a];
        continue;
      }
      sizes[rank] = Divisor(job.axes[a].size);
      axes[rank++] = job.axes[a];
    }
    threads = job.count / along.size;
    if (gathers || table_size == 0) return;
    const int64_t ranges =
        least(ceil_div(kScatterThreads, threads), least(along.size, kMostRanges));
    range = ceil_div(table_size, ranges);
    threads *= ceil_div(table_size, range);
  }

  int64_t blocks() const { return ceil_div(threads, kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    int64_t rest = block * kMapThreads + thread;
    if (rest >= threads) return;
    IndexAxis at = {};
    OPFORGE_NO_UNROLL
    for (int a = 0; a < rank; ++a) {
      const int64_t coordinate = sizes[a].split(rest);
      at.table += coordinate * axes[a].table;
      at.index += coordinate * axes[a].index;
      at.values += coordinate * axes[a].values;
    }
    const int64_t low = rest * range;
    const int64_t high = least(low + range, table_size);
    for (int64_t i = 0; i < along.size; ++i, at.index += along.index, at.values += along.values) {
      const int64_t pick = index[at.index];
      if (pick >= low && pick < high) {
        move(table[at.table + pick * table_stride], values[at.values]);
      } else if (action == IndexJob::kGather) {
        values[at.values] = T{};
      }
    }
  }

  OPFORGE_INLINE void move(T& place, T& value) const {
    if (action == IndexJob::kGather) {
      value = place;
    } else {
      place = action == IndexJob::kAdd ? math::add(place, value) : value;
    }
  }

  IndexJob::Action action;
  T* table;
  const int64_t* index;
  T* values;
  int64_t table_size;
  int64_t table_stride;
  int64_t range;  // Of the table, for each thread.
  int64_t threads = 0;
  IndexAxis along = {1, 0, 0, 0};
  int rank = 0;
  IndexAxis axes[kMaxRank] = {};
  Divisor sizes[kMaxRank];
};

// A thread for each piece of each column.
template <class T>
struct ScanGrid {
  explicit ScanGrid(const ScanJob& of) : job(of), inner(job.inner), pieces(job.pieces()) {}

  int64_t blocks() const { return ceil_div(job.outer * pieces.value * job.inner, kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    int64_t slab = block * kMapThreads + thread;
    const int64_t column = inner.split(slab);
    const int64_t piece = pieces.split(slab);
    if (slab < job.outer) scan_column<T>(job, slab, piece, column);
  }

  ScanJob job;
  Divisor inner;
  Divisor pieces;
};

// A thread for each row. Pieces of a row could overflow where the running product does not.
struct LinearScanGrid {
  int64_t blocks() const { return ceil_div(job.rows, kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int64_t row = block * kMapThreads + thread;
    if (row < job.rows) linear_scan_row(job, row);
  }

  LinearScanJob job;
};

}  // namespace opforge::cuda
