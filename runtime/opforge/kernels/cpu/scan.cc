// The scan family's driver. Its loops have the arithmetic of scan_column, which CUDA runs.
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/traffic.h"
#include "opforge/kernels/scan_piece.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kTaskColumns = 256;
constexpr int64_t kEnoughTasks = 16;
constexpr int kMostColumns = 2048;  // Their running values stay in the L1 cache.
constexpr int kLanes = 4;           // So many stay in registers,
constexpr int kColumnLanes = 8;     // or so many if they are neighbours.

// Sequences of one length that are scanned side by side, so that their additions overlap.
template <class T>
struct Bundle {
  const T* in;
  T* out;     // Null to find only the totals.
  T* totals;  // One for each sequence: with `out`, what it starts from. May be null.
  int64_t length;
  int64_t step;   // From an element to the next of its sequence.
  int64_t apart;  // From a sequence to the next.
  int count;
};

// A sequence's time is the latency of its additions, so float32 can run in double for nothing.
template <class T>
using Wide = std::conditional_t<kIsFloat<T>, double, T>;

// `count` and `apart` are the bundle's, given again so that they may be constants.
template <class T, Combiner C, int Most, bool Writes>
OPFORGE_INLINE void scan_bundle(const Bundle<T> bundle, int count, int64_t apart) {
  constexpr bool kCarries = kIsFloat<T> && C == Combiner::kSum;
  Wide<T> base[Most];
  Wide<T> running[Most];
  for (int c = 0; c < count; ++c) {
    base[c] = running[c] = identity<Wide<T>>(C);
    if (Writes && bundle.totals != nullptr) (kCarries ? base : running)[c] = bundle.totals[c];
  }
  const auto total = [&](int c) {
    return static_cast<T>(kCarries ? base[c] + running[c] : running[c]);
  };
  for (int64_t i = 0; i < bundle.length;) {
    const int64_t end = kCarries ? std::min(bundle.length, i + kScanBlock) : bundle.length;
#pragma GCC unroll 2
    for (; i < end; ++i) {
      const int64_t at = i * bundle.step;
      if constexpr (Most <= kColumnLanes) {
        // All loads first: one that follows a store to the same offset in a page has to wait.
        for (int c = 0; c < count; ++c)
          running[c] = combine<Wide<T>>(C, running[c], bundle.in[at + c * apart]);
        for (int c = 0; Writes && c < count; ++c) bundle.out[at + c * apart] = total(c);
      } else {
        for (int c = 0; c < count; ++c) {
          running[c] = combine<Wide<T>>(C, running[c], bundle.in[at + c]);
          if (Writes) bundle.out[at + c] = total(c);
        }
      }
    }
    if (!kCarries || i % kScanBlock != 0) continue;
    for (int c = 0; c < count; ++c) carry(base[c], running[c]);
  }
  for (int c = 0; !Writes && c < count; ++c) bundle.totals[c] = total(c);
}

template <class T, Combiner C, bool Writes, int Lanes = kLanes>
OPFORGE_INLINE void scan_lanes(const Bundle<T>& bundle) {
  if (bundle.count == Lanes) return scan_bundle<T, C, Lanes, Writes>(bundle, Lanes, bundle.apart);
  if constexpr (Lanes > 1) scan_lanes<T, C, Writes, Lanes - 1>(bundle);
}

template <class T, Combiner C, bool Writes, int Lanes = 2>
OPFORGE_INLINE void scan_neighbours(const Bundle<T>& bundle) {
  if constexpr (Lanes > kColumnLanes) {
    scan_bundle<T, C, kMostColumns, Writes>(bundle, bundle.count, 1);
  } else if (bundle.count == Lanes) {
    scan_bundle<T, C, Lanes, Writes>(bundle, Lanes, 1);
  } else {
    scan_neighbours<T, C, Writes, Lanes + 1>(bundle);
  }
}

// Runs a range of tasks. A task is one piece of up to kTaskColumns columns of one slab.
template <class T, Combiner C, bool Writes>
class Tasks {
 public:
  static void run(const ScanJob& job, int64_t begin, int64_t end) {
    const Tasks tasks(job);
    if (job.inner > 1) return tasks.run_columns(begin, end);
    Writes&& job.pieces() == 1 ? tasks.run_rows(begin, end) : tasks.run_pieces(begin, end);
  }

 private:
  explicit Tasks(const ScanJob& job) : job_(job), pieces_(job.pieces()) {}

  Bundle<T> bundle(int64_t slab, int64_t piece, int64_t column, int64_t apart,
                   int64_t count) const {
    const int64_t first = piece * job_.piece;
    const int64_t at =
        (slab * job_.length + (job_.reversed ? job_.length - 1 - first : first)) * job_.inner +
        column;
    const int64_t total = (slab * pieces_ + piece - (Writes ? 1 : 0)) * job_.inner + column;
    return {.in = static_cast<const T*>(job_.in) + at,
            .out = Writes ? static_cast<T*>(job_.out) + at : nullptr,
            .totals = Writes && piece == 0 ? nullptr : static_cast<T*>(job_.totals) + total,
            .length = std::min(job_.piece, job_.length - first),
            .step = job_.reversed ? -job_.inner : job_.inner,
            .apart = apart,
            .count = static_cast<int>(count)};
  }

  // Integers gain nothing from lanes: their additions take one cycle.
  static constexpr int64_t kRowsAtOnce = kIsFloat<T> || C == Combiner::kProd ? kLanes : 1;

  // A whole row needs no totals.
  void run_rows(int64_t begin, int64_t end) const {
    Bundle<T> rows = bundle(begin, 0, 0, job_.length, kRowsAtOnce);
    rows.totals = nullptr;
    for (; begin + kRowsAtOnce <= end; begin += kRowsAtOnce) {
      scan_bundle<T, C, kRowsAtOnce, true>(rows, kRowsAtOnce, rows.apart);
      rows.in += kRowsAtOnce * rows.apart;
      rows.out += kRowsAtOnce * rows.apart;
    }
    rows.count = static_cast<int>(end - begin);
    scan_lanes<T, C, true>(rows);
  }

  // A row's last piece may be short, and then goes alone. Nothing starts from its total.
  void run_pieces(int64_t begin, int64_t end) const {
    const int64_t apart = job_.reversed ? -job_.piece : job_.piece;
    const int64_t alike = Writes ? job_.length / job_.piece : pieces_ - 1;
    while (begin < end) {
      const int64_t piece = begin % pieces_;
      const int64_t count =
          std::min({kRowsAtOnce, std::max<int64_t>(alike - piece, 1), end - begin});
      Bundle<T> pieces = bundle(begin / pieces_, piece, 0, apart, count);
      T starts[kLanes] = {identity<T>(C)};
      if (Writes && piece == 0) {
        std::copy_n(static_cast<const T*>(job_.totals) + begin, count - 1, starts + 1);
        pieces.totals = starts;
      }
      if (!Writes && piece == alike) pieces.length = 0;
      scan_lanes<T, C, Writes>(pieces);
      begin += count;
    }
  }

  // Neighbouring tasks go together, as long stretches of memory are faster than short ones.
  void run_columns(int64_t begin, int64_t end) const {
    const int64_t tiles = ceil_div(job_.inner, kTaskColumns);
    int64_t tile = begin % tiles;
    int64_t piece = begin / tiles % pieces_;
    int64_t slab = begin / tiles / pieces_;
    while (begin < end) {
      const int64_t taken = std::min({kMostColumns / kTaskColumns, tiles - tile, end - begin});
      const int64_t column = tile * kTaskColumns;
      scan_neighbours<T, C, Writes>(
          bundle(slab, piece, column, 1, std::min(taken * kTaskColumns, job_.inner - column)));
      begin += taken;
      tile += taken;
      if (tile < tiles) continue;
      tile = 0;
      piece = piece + 1 < pieces_ ? piece + 1 : 0;
      slab += piece == 0 ? 1 : 0;
    }
  }

  const ScanJob job_;
  const int64_t pieces_;
};

template <class T, Combiner C>
auto tasks_of(const ScanJob& job) {
  return job.out != nullptr ? Tasks<T, C, true>::run : Tasks<T, C, false>::run;
}

}  // namespace

// Only a few long rows are cut, to share them among threads. A product of floats never is: a
// piece's own product may overflow where the running one does not. A sum of floats is cut even for
// one thread, so that its bits do not depend on their number.
int64_t scan_piece(const ScanJob& job) {
  const bool stays_whole =
      job.repr == Repr::kUint64 ? num_threads() == 1 : job.combiner == Combiner::kProd;
  const bool has_enough = job.outer * ceil_div(job.inner, kTaskColumns) >= kEnoughTasks;
  return stays_whole || has_enough ? job.length : kElementsPerThread;
}

void run(const ScanJob& job) {
  const int64_t tasks = job.outer * job.pieces() * ceil_div(job.inner, kTaskColumns);
  const int64_t task_size = job.outer * job.length * job.inner / tasks;
  visit_scanned(job, [&](auto type) {
    using T = decltype(type);
    const auto run_range = job.combiner == Combiner::kSum ? tasks_of<T, Combiner::kSum>(job)
                                                          : tasks_of<T, Combiner::kProd>(job);
    parallel_for(tasks, ceil_div(kElementsPerThread, task_size),
                 [&](int64_t begin, int64_t end) { run_range(job, begin, end); });
    const int64_t cuts = job.out != nullptr ? job.pieces() - 1 : 0;
    for (int64_t i = 0; i < job.outer * cuts * job.inner; ++i) {
      meet_next_piece<T>(job, i / job.inner / cuts, i / job.inner % cuts, i % job.inner);
    }
  });
}

void run(const LinearScanJob& job) {
  parallel_for(job.rows, ceil_div(kElementsPerThread, job.length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) linear_scan_row(job, row);
  });
}

}  // namespace opforge::cpu
