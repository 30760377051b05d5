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
    const int64_t at =
        (slab * job.length + (job.reversed ? job.length - 1 - i : i)) * job.inner + column;
    running = combine(combiner, running, in[at]);
    if (out != nullptr) out[at] = combine(combiner, base, running);
    if (combiner == Combiner::kSum && (i + 1) % kScanBlock == 0) carry(base, running);
  }
  if (out == nullptr) totals[own] = combine(combiner, base, running);
}

// Calls visit(T{}) with the type of the job's elements.
template <class Visit>
void visit_scanned(const ScanJob& job, Visit visit) {
  if (job.repr == Repr::kFloat32) return visit(float{});
  job.repr == Repr::kFloat64 ? visit(double{}) : visit(uint64_t{});
}

}  // namespace opforge
