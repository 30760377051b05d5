// Converts a granule of 16-bit floats. g++ 12 does not vectorise _Float16, and <immintrin.h> would
// add a second to the compile time of every generated file, so the instructions are written out.
#pragma once

#include "opforge/kernels/functor.h"

namespace opforge::cpu {

#ifdef __F16C__

#ifdef __AVX512F__
#define OPFORGE_VECTOR_BYTES 64
#else
#define OPFORGE_VECTOR_BYTES 32
#endif

using FloatVector = float __attribute__((vector_size(OPFORGE_VECTOR_BYTES)));
using HalfVector = uint16_t __attribute__((vector_size(OPFORGE_VECTOR_BYTES / 2)));

OPFORGE_INLINE void widen_granule(float* to, const Float16* from) {
#pragma GCC unroll 8
  for (size_t i = 0; i < kGranule; i += sizeof(FloatVector) / sizeof(float)) {
    HalfVector halves;
    FloatVector floats;
    __builtin_memcpy(&halves, from + i, sizeof halves);
    asm("vcvtph2ps %1, %0" : "=v"(floats) : "v"(halves));
    __builtin_memcpy(to + i, &floats, sizeof floats);
  }
}

OPFORGE_INLINE void narrow_granule(Float16* to, const float* from) {
#pragma GCC unroll 8
  for (size_t i = 0; i < kGranule; i += sizeof(FloatVector) / sizeof(float)) {
    HalfVector halves;
    FloatVector floats;
    __builtin_memcpy(&floats, from + i, sizeof floats);
    asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(floats));  // 0 rounds to nearest even.
    __builtin_memcpy(to + i, &halves, sizeof halves);
  }
}

#undef OPFORGE_VECTOR_BYTES

#else

OPFORGE_INLINE void widen_granule(float* to, const Float16* from) {
  for (size_t i = 0; i < kGranule; ++i) to[i] = decode(Float16{from[i].code});
}

OPFORGE_INLINE void narrow_granule(Float16* to, const float* from) {
  for (size_t i = 0; i < kGranule; ++i) to[i].code = encode_float16(from[i]).code;
}

#endif

#if defined(__AVX2__) && !defined(__AVX512F__)

// Without mask registers, the compiler's own loops take twice as long as these.
#define OPFORGE_BFLOAT16_BY_GRANULE

using WordVector = uint32_t __attribute__((vector_size(32)));

OPFORGE_INLINE void widen_granule(float* to, const Bfloat16* from) {
#pragma GCC unroll 8
  for (size_t i = 0; i < kGranule; i += 8) {
    HalfVector halves;
    WordVector words;
    __builtin_memcpy(&halves, from + i, sizeof halves);
    asm("vpmovzxwd %1, %0" : "=x"(words) : "xm"(halves));
    const auto floats = reinterpret_cast<FloatVector>(words << 16);
    __builtin_memcpy(to + i, &floats, sizeof floats);
  }
}

// encode_bfloat16, with each code in a word.
OPFORGE_INLINE WordVector bfloat16_codes(const float* from) {
  FloatVector floats;
  __builtin_memcpy(&floats, from, sizeof floats);
  const auto words = reinterpret_cast<WordVector>(floats);
  const WordVector rounded = words + 0x7fff + (words >> 16 & 1);
  return (floats != floats ? words | 0x400000 : rounded) >> 16;
}

OPFORGE_INLINE void narrow_granule(Bfloat16* to, const float* from) {
#pragma GCC unroll 4
  for (size_t i = 0; i < kGranule; i += 16) {
    WordVector packed;
    asm("vpackusdw %2, %1, %0; vpermq $0xd8, %0, %0"
        : "=x"(packed)
        : "x"(bfloat16_codes(from + i)), "x"(bfloat16_codes(from + i + 8)));
    __builtin_memcpy(to + i, &packed, sizeof packed);
  }
}

#else

OPFORGE_INLINE void widen_granule(float* __restrict to, const Bfloat16* __restrict from) {
  for (size_t i = 0; i < kGranule; ++i) to[i] = decode(Bfloat16{from[i].code});
}

OPFORGE_INLINE void narrow_granule(Bfloat16* __restrict to, const float* __restrict from) {
  for (size_t i = 0; i < kGranule; ++i) to[i].code = encode_bfloat16(from[i]).code;
}

#endif

// Whether a loop does better to convert whole granules than single elements.
template <class T>
constexpr bool kConvertsByGranule = std::is_same_v<T, Float16>
#ifdef OPFORGE_BFLOAT16_BY_GRANULE
                                    || std::is_same_v<T, Bfloat16>
#endif
    ;

}  // namespace opforge::cpu
