// The loops of reductions, for routines.cc. Compiled once per instruction set.
#pragma once

#include "opforge/kernels/cpu/loop.h"
#include "opforge/kernels/cpu/routines.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

template <Combiner C, size_t Lanes, class T>
OPFORGE_INLINE void combine_lanes(T* lanes, const T* values) {
  OPFORGE_INDEPENDENT
  for (size_t i = 0; i < Lanes; ++i) lanes[i] = combine(C, lanes[i], values[i]);
}

// Halves the lanes down to one, and on the way takes in fewer than Lanes more values.
template <Combiner C, size_t Lanes, class T>
OPFORGE_INLINE T fold_lanes(T* lanes, const T* values, size_t count) {
  if constexpr (Lanes == 1) {
    return lanes[0];
  } else {
    constexpr size_t kHalf = Lanes / 2;
    combine_lanes<C, kHalf>(lanes, lanes + kHalf);
    if ((count & kHalf) != 0) combine_lanes<C, kHalf>(lanes, values);
    return fold_lanes<C, kHalf>(lanes, values + (count & kHalf), count % kHalf);
  }
}

// The compiler may not reorder floats, so they get explicit lanes: as many on every instruction
// set, which makes the results the same on all.
template <Combiner C, size_t Lanes = kGranule, class T>
OPFORGE_INLINE T fold(const T* values, size_t count, bool prefetch) {
  if constexpr (kIsFloat<T> && Lanes >= 16) {
    if (count < Lanes) return fold<C, Lanes / 4>(values, count, false);
    T lanes[Lanes];
    __builtin_memcpy(lanes, values, sizeof lanes);
    if (prefetch) prefetch_ahead(values, sizeof lanes);
    for (values += Lanes, count -= Lanes; count >= Lanes; count -= Lanes, values += Lanes) {
      if (prefetch) prefetch_ahead(values, sizeof lanes);
      combine_lanes<C, Lanes>(lanes, values);
    }
    return fold_lanes<C, Lanes>(lanes, values, count);
  } else {
    if (prefetch) prefetch_ahead(values, count * sizeof(T));
    T total = identity<T>(C);
    for (size_t i = 0; i < count; ++i) total = combine(C, total, values[i]);
    return total;
  }
}

template <Combiner C, class T>
void fold_rows(void* results, const void* values, size_t rows, size_t length, bool prefetch) {
  const auto* in = static_cast<const Stored<T>*>(values);
  auto* out = static_cast<Stored<T>*>(results);
  for (size_t row = 0; row < rows; ++row) {
    out[row] = convert<T>(fold<C>(in + row * length, length, prefetch));
  }
}

template <Combiner C, class T>
void fold_columns(void* totals, const void* values, size_t count, bool prefetch) {
  const auto* in = static_cast<const Stored<T>*>(values);
  auto* out = static_cast<Stored<T>*>(totals);
  for (; count >= kGranule; count -= kGranule, in += kGranule, out += kGranule) {
    if (prefetch) prefetch_ahead(in, kGranule * sizeof(T));
    OPFORGE_INDEPENDENT
    for (size_t i = 0; i < kGranule; ++i) out[i] = convert<T>(combine(C, out[i], in[i]));
  }
  OPFORGE_INDEPENDENT
  for (size_t i = 0; i < count; ++i) out[i] = convert<T>(combine(C, out[i], in[i]));
}

template <Combiner C, class T>
constexpr Folds folds() {
  const bool ever_accumulates = kIsFloat<T> || sizeof(T) == 8;
  if constexpr (ever_accumulates || C == Combiner::kMax || C == Combiner::kMin) {
    return {fold_rows<C, T>, fold_columns<C, T>};
  }
  return {};
}

}  // namespace
}  // namespace opforge::cpu
