// Vectors of sums, and loads and stores of their first few lanes in any of a contraction's dtypes.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "opforge/core/convert.h"
#include "opforge/kernels/cpu/transpose.h"

namespace opforge::native {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

template <class S>
using SumOf = std::conditional_t<std::is_same_v<S, double>, double, float>;

template <class S>
constexpr int kLanes = cpu::kVectorBytes / sizeof(SumOf<S>);

// The elements of one vector as they lie in memory, and as sums.
template <class S>
using Raw = cpu::Vector<std::conditional_t<sizeof(S) == 2, uint16_t, S>, kLanes<S>>;
template <class S>
using Wide = cpu::Vector<SumOf<S>, kLanes<S>>;

#ifdef __AVX512F__

// The first `count` lanes.
struct Mask {
  Mask() = default;
  OPFORGE_INLINE explicit Mask(int count) : bits(_bzhi_u32(~0U, count)) {}

  __mmask16 bits;
};

OPFORGE_INLINE Raw<float> load_raw(const float* from, Mask mask) {
  return _mm512_maskz_loadu_ps(mask.bits, from);
}
OPFORGE_INLINE Raw<double> load_raw(const double* from, Mask mask) {
  return _mm512_maskz_loadu_pd(mask.bits, from);
}
template <class S>
OPFORGE_INLINE Raw<S> load_raw(const S* from, Mask mask) {
  return reinterpret_cast<Raw<S>>(_mm256_maskz_loadu_epi16(mask.bits, from));
}
OPFORGE_INLINE void store_raw(float* to, Raw<float> values, Mask mask) {
  _mm512_mask_storeu_ps(to, mask.bits, values);
}
OPFORGE_INLINE void store_raw(double* to, Raw<double> values, Mask mask) {
  _mm512_mask_storeu_pd(to, mask.bits, values);
}
template <class S>
OPFORGE_INLINE void store_raw(S* to, Raw<S> values, Mask mask) {
  _mm256_mask_storeu_epi16(to, mask.bits, reinterpret_cast<__m256i>(values));
}

#else

struct Mask {
  Mask() = default;
  OPFORGE_INLINE explicit Mask(int lanes) : count(lanes) {}

  int count;
};

#ifdef __AVX2__
template <class S>
OPFORGE_INLINE __m256i words_of(Mask mask) {
  const __m256i words = _mm256_set1_epi32(mask.count * static_cast<int>(sizeof(S) / 4));
  return _mm256_cmpgt_epi32(words, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

template <class S>
OPFORGE_INLINE Raw<S> load_raw(const S* from, Mask mask) {
#ifdef __AVX2__
  if constexpr (sizeof(S) > 2) {
    const auto* words = reinterpret_cast<const float*>(from);
    return reinterpret_cast<Raw<S>>(_mm256_maskload_ps(words, words_of<S>(mask)));
  }
#endif
  Raw<S> values = {};
  if (mask.count >= kLanes<S>) {
    __builtin_memcpy(&values, from, sizeof values);
    return values;
  }
  Raw<S> part = {};  // Apart, so that the whole vector above stays in a register.
  __builtin_memcpy(&part, from, mask.count * sizeof(S));
  return part;
}

template <class S>
OPFORGE_INLINE void store_raw(S* to, Raw<S> values, Mask mask) {
  if (mask.count >= kLanes<S>) {
    __builtin_memcpy(to, &values, sizeof values);
  } else {
    const Raw<S> part = values;
    __builtin_memcpy(to, &part, mask.count * sizeof(S));
  }
}

#endif

OPFORGE_INLINE float sum_of(Bfloat16 x) { return decode(x); }
OPFORGE_INLINE float sum_of(Float16 x) { return decode(x); }
OPFORGE_INLINE float sum_of(float x) { return x; }
OPFORGE_INLINE double sum_of(double x) { return x; }

template <class S>
OPFORGE_INLINE S rounded(SumOf<S> sum) {
  if constexpr (std::is_same_v<S, Bfloat16>) {
    return encode_bfloat16(sum);
  } else if constexpr (std::is_same_v<S, Float16>) {
    return encode_float16(sum);
  } else {
    return sum;
  }
}

using Words = cpu::Vector<uint32_t, kLanes<float>>;

template <class S>
OPFORGE_INLINE Wide<S> widened(Raw<S> raw) {
  constexpr bool kIsShifted = std::is_same_v<S, Bfloat16>;
  if constexpr (sizeof(S) > 2) {
    return raw;
  } else {
#if defined(__AVX512F__)
    // The forms without a mask make g++ 12 warn of a vector that they leave undefined.
    const auto codes = reinterpret_cast<__m256i>(raw);
    if (!kIsShifted) return _mm512_maskz_cvtph_ps(0xffff, codes);
    const auto words = reinterpret_cast<Words>(_mm512_maskz_cvtepu16_epi32(0xffff, codes));
#elif defined(__AVX2__)
    if (!kIsShifted) return _mm256_cvtph_ps(reinterpret_cast<__m128i>(raw));
    const auto words =
        reinterpret_cast<Words>(_mm256_cvtepu16_epi32(reinterpret_cast<__m128i>(raw)));
#else
    const auto one = [&](int lane) { return decode(Float16{raw[lane]}); };
    if (!kIsShifted) return Wide<S>{one(0), one(1), one(2), one(3)};
    const auto words = __builtin_convertvector(raw, Words);
#endif
    return reinterpret_cast<Wide<S>>(words << 16);
  }
}

template <class S>
OPFORGE_INLINE Raw<S> narrowed(Wide<S> sums) {
  if constexpr (sizeof(S) > 2) {
    return sums;
  } else if constexpr (std::is_same_v<S, Bfloat16>) {  // As encode_bfloat16.
    const auto words = reinterpret_cast<Words>(sums);
    const Words nearest = words + 0x7fff + (words >> 16 & 1);
    return __builtin_convertvector((sums != sums ? words | 0x400000 : nearest) >> 16, Raw<S>);
  } else {
#if defined(__AVX512F__)
    return reinterpret_cast<Raw<S>>(_mm512_maskz_cvtps_ph(0xffff, sums, 0));
#elif defined(__AVX2__)
    return reinterpret_cast<Raw<S>>(_mm256_cvtps_ph(sums, 0));
#else
    const auto one = [&](int lane) { return encode_float16(sums[lane]).code; };
    return Raw<S>{one(0), one(1), one(2), one(3)};
#endif
  }
}

template <class S>
OPFORGE_INLINE Wide<S> load(const S* from) {
  Raw<S> raw;
  __builtin_memcpy(&raw, from, sizeof raw);
  return widened<S>(raw);
}

template <class S>
OPFORGE_INLINE Wide<S> load(const S* from, Mask mask) {
  return widened<S>(load_raw(from, mask));
}

template <class T>
OPFORGE_INLINE void store(T* to, Wide<T> values) {
  __builtin_memcpy(to, &values, sizeof values);
}

template <class S>
OPFORGE_INLINE void store(S* to, Wide<S> values, Mask mask) {
  store_raw(to, narrowed<S>(values), mask);
}

template <class T, size_t... Lane>
OPFORGE_INLINE Wide<T> repeated(T value, std::index_sequence<Lane...> /*lanes*/) {
  return Wide<T>{(static_cast<void>(Lane), value)...};
}

template <class T>
OPFORGE_INLINE Wide<T> broadcast(T value) {
  return repeated(value, std::make_index_sequence<kLanes<T>>());
}

// a * b + c, in one rounding where the processor can.
template <class V>
OPFORGE_INLINE V multiply_add(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(a[0]) == 4) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#elif defined(__FMA__) && defined(__AVX2__)
  if constexpr (sizeof(a[0]) == 4) {
    return _mm256_fmadd_ps(a, b, c);
  } else {
    return _mm256_fmadd_pd(a, b, c);
  }
#else
  return a * b + c;
#endif
}

template <size_t First, class V, size_t... Lane>
OPFORGE_INLINE V every_other(V low, V high, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, (First + 2 * Lane)...);
}

inline constexpr int kAnyStep = 0;

// Loads `count` elements that lie `Step` apart, and zeros in the other lanes.
template <class S, int Step>
class Loader {
 public:
  Loader() = default;
  OPFORGE_INLINE Loader(int count, int64_t step) : count_(count), step_(step) {
    const int span = Step == 2 ? 2 * count - 1 : count;
    low_ = Mask(span < kLanes<S> ? span : kLanes<S>);
    high_ = Mask(span < kLanes<S> ? 0 : span - kLanes<S>);
  }

  // A full vector, for a known step, where a later element of the run follows.
  OPFORGE_INLINE static Wide<S> whole(const S* from) {
    if constexpr (Step != 2) return load(from);
    return every_other<0>(load(from), load(from + kLanes<S>),
                          std::make_index_sequence<kLanes<S>>());
  }

  OPFORGE_INLINE Wide<S> operator()(const S* from) const {
    if constexpr (Step == 1) {
      return load(from, low_);
    } else if constexpr (Step == 2) {
      return every_other<0>(load(from, low_), load(from + kLanes<S>, high_),
                            std::make_index_sequence<kLanes<S>>());
    } else {
      Wide<S> values = {};
      for (int lane = 0; lane < count_; ++lane) values[lane] = sum_of(from[lane * step_]);
      return values;
    }
  }

 private:
  int count_;
  int64_t step_;
  Mask low_;
  Mask high_;
};

}  // namespace
}  // namespace opforge::native
