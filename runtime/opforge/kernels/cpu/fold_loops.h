// The loops of reductions, for routines.cc. Compiled once per instruction set.
#pragma once

#include "opforge/kernels/cpu/loop.h"
#include "opforge/kernels/cpu/routines.h"
#include "opforge/kernels/cpu/vector.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

// The compiler may not reorder floats, so a fold has explicit lanes: as many on every instruction
// set, which makes the results the same on all.
template <Combiner C, class T, int64_t Count>
class Lanes {
 public:
  OPFORGE_INLINE explicit Lanes(const T* values) {
#pragma GCC unroll 32
    for (int64_t k = 0; k < kParts; ++k) parts_[k] = load(values + k * kWidth);
  }

  OPFORGE_INLINE void take(const T* values) {
#pragma GCC unroll 32
    for (int64_t k = 0; k < kParts; ++k) parts_[k] = join(parts_[k], load(values + k * kWidth));
  }

  // Halves the lanes down to one, and on the way takes in fewer than Count more values.
  OPFORGE_INLINE T finish(const T* values, size_t count) const {
    if constexpr (Count == 2) {
      const T total = combine<T>(C, parts_[0][0], parts_[0][1]);
      return count != 0 ? combine(C, total, *values) : total;
    } else {
      constexpr size_t kHalf = Count / 2;
      Half half = halved(std::make_index_sequence<Half::kWidth>());
      if ((count & kHalf) != 0) half.take(values);
      return half.finish(values + (count & kHalf), count % kHalf);
    }
  }

 private:
  template <Combiner, class, int64_t>
  friend class Lanes;
  using Half = Lanes<C, T, Count / 2>;

  static constexpr int64_t kNative = kVectorBytes / sizeof(T);
  static constexpr int64_t kWidth = Count < kNative ? Count : kNative;
  static constexpr int64_t kParts = Count / kWidth;
  static constexpr bool kWraps = !kIsFloat<T> && (C == Combiner::kSum || C == Combiner::kProd);
  using Part = Vector<std::conditional_t<kWraps, uint64_t, T>, kWidth>;

  Lanes() = default;

  OPFORGE_INLINE static Part load(const T* values) {
    Part part;
    __builtin_memcpy(&part, values, sizeof part);
    return part;
  }

  OPFORGE_INLINE static Part join(Part a, Part b) {
    if constexpr (C == Combiner::kSum) return a + b;
    if constexpr (C == Combiner::kProd) return a * b;
    const Part extreme = C == Combiner::kMax ? (a > b ? a : b) : (a < b ? a : b);
    if constexpr (kIsFloat<T>) return a != a ? a : extreme;
    return extreme;
  }

  template <size_t... I>
  OPFORGE_INLINE Half halved(std::index_sequence<I...> /*lanes*/) const {
    Half half;
    if constexpr (kParts == 1) {
      const Part all = parts_[0];
      half.parts_[0] = Half::join(__builtin_shufflevector(all, all, I...),
                                  __builtin_shufflevector(all, all, (I + sizeof...(I))...));
    } else {
#pragma GCC unroll 16
      for (int64_t k = 0; k < kParts / 2; ++k)
        half.parts_[k] = join(parts_[k], parts_[k + kParts / 2]);
    }
    return half;
  }

  Part parts_[kParts];
};

// The compiler reorders integers by itself. Lanes only hide the latency of wide instructions.
template <Combiner C, class T>
constexpr size_t fewest_lanes() {
  if (kIsFloat<T>) return C == Combiner::kMax || C == Combiner::kMin ? 4 : 16;
  return sizeof(T) >= 4 && kVectorBytes > 16 && C != Combiner::kProd ? kGranule : SIZE_MAX;
}

template <Combiner C, size_t Count = kGranule, class T>
OPFORGE_INLINE T fold(const T* values, size_t count, bool prefetch) {
  if constexpr (Count >= fewest_lanes<C, T>()) {
    if (count < Count) return fold<C, Count / 4>(values, count, false);
    Lanes<C, T, Count> lanes(values);
    if (prefetch) prefetch_ahead(values, sizeof lanes);
    for (values += Count, count -= Count; count >= Count; count -= Count, values += Count) {
      if (prefetch) prefetch_ahead(values, sizeof lanes);
      lanes.take(values);
    }
    return lanes.finish(values, count);
  } else {
    if (prefetch) prefetch_ahead(values, count * sizeof(T));
    T total = identity<T>(C);
    for (size_t i = 0; i < count; ++i) total = combine(C, total, values[i]);
    return total;
  }
}

// The same sums as of the values in float32, without the trip through memory.
template <class Half>
void sum_half_rows(void* results, const void* values, size_t rows, size_t length, bool prefetch) {
  const auto* in = static_cast<const Half*>(values);
  const size_t tail = length % kGranule;
  for (size_t row = 0; row < rows; ++row, in += length) {
    float wide[kGranule];
    widen_granule(wide, in);
    Lanes<Combiner::kSum, float, kGranule> lanes(wide);
    if (prefetch) prefetch_ahead(in, kGranule * sizeof(Half));
    for (size_t at = kGranule; at < length - tail; at += kGranule) {
      if (prefetch) prefetch_ahead(in + at, kGranule * sizeof(Half));
      widen_granule(wide, in + at);
      lanes.take(wide);
    }
    float last[kGranule];
    widen_granule(last, in + length - kGranule);
    static_cast<float*>(results)[row] = lanes.finish(last + kGranule - tail, tail);
  }
}

template <class T>
size_t find(const void* values, size_t count, const void* wanted) {
  const auto* in = static_cast<const Stored<T>*>(values);
  const T target = convert<T>(*static_cast<const Stored<T>*>(wanted));
  const auto is_found = [&](size_t i) { return (convert<T>(in[i]) == target) | (in[i] != in[i]); };
  size_t at = 0;
  for (; at + kGranule <= count; at += kGranule) {
    Stored<std::conditional_t<kIsFloat<T>, BitsOf<T>, T>> found = 0;
    for (size_t i = 0; i < kGranule; ++i) found |= -is_found(at + i);
    if (found != 0) break;
  }
  while (!is_found(at)) ++at;
  return at;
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
