// Logarithms on the CPU.
#pragma once

#include "opforge/kernels/math/polynomial.h"

namespace opforge::math::polynomial {

OPFORGE_INLINE float log(float x) {
  const bool denormal = x < 0x1p-126F;
  const uint32_t code = bits(choose(denormal, x * 0x1p23F, x));
  const uint32_t centred = code - bits(0.70710677F);
  const float k =
      static_cast<float>(static_cast<int32_t>(centred) >> 23) - choose(denormal, 23.F, 0.F);
  const float f = bit_cast<float>(code - (centred & 0xff800000U)) - 1;
  const float p = horner(f, -0.499999881F, 0.333333254F, -0.250016093F, 0.200020134F, -0.166084304F,
                         0.141805962F, -0.132475004F, 0.129147291F, -0.0762317032F);
  const float y = mad(k, 0x1.62e4p-1F, f + mad(f * f, p, k * 0x1.7f7d1cp-20F));
  const float positive = choose(x < infinity<float>(), y, x);
  return choose(x < 0, quiet_nan<float>(), choose(x == 0, -infinity<float>(), positive));
}

// log2(m) for m from sqrt(1/2) to sqrt(2), good to 37 bits.
OPFORGE_INLINE double log2_near_one(double m) {
  const double s = (m - 1) / (m + 1);
  return s * horner(s * s, 2.88539008179, 0.9617966732762, 0.5770835960736, 0.4116721167608,
                    0.340740312495);
}

// Good to 37 bits, with the special values.
OPFORGE_INLINE double wide_log2(float x) {
  const bool denormal = x < 0x1p-126F;
  const uint32_t code = bits(choose(denormal, x * 0x1p23F, x));
  const uint32_t centred = code - bits(0.70710677F);
  const float k =
      static_cast<float>(static_cast<int32_t>(centred) >> 23) - choose(denormal, 23.F, 0.F);
  const float positive = choose(x < infinity<float>(), k, x);
  const float whole =
      choose(x < 0, quiet_nan<float>(), choose(x == 0, -infinity<float>(), positive));
  return whole + log2_near_one(bit_cast<float>(code - (centred & 0xff800000U)));
}

OPFORGE_INLINE float log2(float x) { return static_cast<float>(wide_log2(x)); }
OPFORGE_INLINE float log10(float x) {
  return static_cast<float>(wide_log2(x) * 0.3010299956639812);
}

// For a positive normal number, good to 37 bits.
OPFORGE_INLINE double rough_log(double x) {
  const uint64_t centred = bits(x) - bits(0.7071067811865476);
  const double k = bit_cast<double>((centred + bits(1.)) >> 52 | bits(0x1p52)) - (0x1p52 + 1023);
  return (k + log2_near_one(bit_cast<double>(bits(x) - (centred >> 52 << 52)))) *
         0.6931471805599453;
}

OPFORGE_INLINE float log1p(float x) {
  const auto y = static_cast<float>(rough_log(1. + x));
  const bool is_ordinary = (magnitude(x) > 0x1p-25F) & (x < infinity<float>());
  const float defined = choose(x == -1, -infinity<float>(), choose(is_ordinary, y, x));
  return choose(x < -1, quiet_nan<float>(), defined);
}

}  // namespace opforge::math::polynomial
