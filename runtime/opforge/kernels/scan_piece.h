// The arithmetic of a scan, for both backends.
#pragma once

#include "opforge/kernels/jobs.h"

namespace opforge {

// A sum runs in short blocks, so that its error does not grow with the length.
inline constexpr int64_t kScanBlock = 32;

// Moves a block's sum into `base`, and leaves what that rounds off in `running`: Knuth's two-sum.
template <class T>
OPFORGE_INLINE void carry(T& base, T& running) {
  const T total = base + running;
  const T taken = total - base;
  const T lost = (base - (total - taken)) + (running - taken);
  base = total;
  running = lost != 0 && math::isfinite(lost) ? lost : identity<T>(Combiner::kSum);
}

// Where element `i` of a column lies, counted in the direction of the scan.
OPFORGE_INLINE int64_t scan_place(const ScanJob& job, int64_t slab, int64_t i, int64_t column) {
  return (slab * job.length + (job.reversed ? job.length - 1 - i : i)) * job.inner + column;
}

// A piece's last sum and the total from which the next piece starts are rounded apart. This gives
// the sums that lie between the two that total, so that a sum of positive terms never falls.
template <class T>
OPFORGE_INLINE void meet_next_piece(const ScanJob& job, int64_t slab, int64_t piece,
                                    int64_t column) {
  if (!kIsFloat<T> || job.combiner != Combiner::kSum || piece + 1 == job.pieces()) return;
  auto* out = static_cast<T*>(job.out);
  const T next =
      static_cast<const T*>(job.totals)[(slab * job.pieces() + piece) * job.inner + column];
  int64_t i = (piece + 1) * job.piece - 1;
  const T last = out[scan_place(job, slab, i, column)];
  if (!math::isfinite(last - next)) return;
  for (; i >= piece * job.piece; --i) {
    T& sum = out[scan_place(job, slab, i, column)];
    if (!((next < sum && sum <= last) || (last <= sum && sum < next))) return;
    sum = next;
  }
}

// One piece of one column, as a CUDA thread takes it.
template <class T>
OPFORGE_INLINE void scan_column(const ScanJob& job, int64_t slab, int64_t piece, int64_t column) {
  const Combiner combiner = job.combiner;
  const int64_t own = (slab * job.pieces() + piece) * job.inner + column;
  const auto* in = static_cast<const T*>(job.in);
  auto* out = static_cast<T*>(job.out);
  auto* totals = static_cast<T*>(job.totals);
  T running = identity<T>(combiner);
  T base = out != nullptr && piece > 0 ? totals[own - job.inner] : running;
  const int64_t begin = piece * job.piece;
  const int64_t end = begin + job.piece < job.length ? begin + job.piece : job.length;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t at = scan_place(job, slab, i, column);
    running = combine(combiner, running, in[at]);
    if (out != nullptr) out[at] = combine(combiner, base, running);
    if (combiner == Combiner::kSum && (i + 1) % kScanBlock == 0) carry(base, running);
  }
  if (out == nullptr) {
    totals[own] = combine(combiner, base, running);
  } else {
    meet_next_piece<T>(job, slab, piece, column);
  }
}

// Until there is a start or a term, no factor counts. So an infinite one beyond the elements that a
// gradient reaches makes no NaN.
OPFORGE_INLINE void linear_scan_row(const LinearScanJob& job, int64_t row) {
  double state = job.start;
  bool has_begun = state != 0;
  for (int64_t i = 0; i < job.length; ++i) {
    const int64_t at = row * job.length + (job.reversed ? job.length - 1 - i : i);
    const double term = job.terms[at];
    job.terms[at] = state;
    state = has_begun ? job.factors[at] * state + term : term;
    has_begun |= term != 0;
  }
}

// Calls visit(T{}) with the type of the job's elements.
template <class Visit>
void visit_scanned(const ScanJob& job, Visit visit) {
  if (job.repr == Repr::kFloat32) return visit(float{});
  job.repr == Repr::kFloat64 ? visit(double{}) : visit(uint64_t{});
}

}  // namespace opforge
