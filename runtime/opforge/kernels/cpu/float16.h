// Converts a granule of float16. g++ 12 does not vectorise _Float16, and <immintrin.h> would add a
// second to the compile time of every generated file, so the instructions are written out.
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

}  // namespace opforge::cpu
