// erf and erfc on the CPU.
#pragma once

#include "opforge/kernels/math/exponential.h"

namespace opforge::math::polynomial {

OPFORGE_INLINE float erf(float x) {
  const float a = choose(magnitude(x) > 4, 4.F, magnitude(x));
  const float p = horner(a * a, 0.128379166F, -0.37612626F, 0.112835787F, -0.0268533472F,
                         0.0051871622F, -0.00079978531F, 7.80690316e-05F);
  const float log2_erfc = horner(a - 1, -2.66841674F, -3.80722141F, -1.2164017F, -0.0596992336F,
                                 0.0139478007F, -0.00237875292F, 0.000196194582F);
  // erfc is below 0.16 where it is used, so its power of two can be rough.
  const float shifted = log2_erfc + 0x1.8p23F;
  const float mantissa = horner(log2_erfc - (shifted - 0x1.8p23F), 1.F, 0.693147004F, 0.240222469F,
                                0.0555071086F, 0.00967129227F, 0.00132695376F);
  const float far = mad(mantissa, bit_cast<float>((bits(shifted) << 23) + bits(-1.F)), 1.F);
  return math::copysign(choose(a < 1, mad(a, p, a), far), x);
}

// e^(-a^2) / (a + 2) times a polynomial in a / (a + 2), for a = |x|. Beyond 10.1 that rounds to 0.
OPFORGE_INLINE float erfc(float x) {
  const bool is_far = magnitude(x) > 10.1F;  // Selected, not computed: an underflow is slow.
  const float a = choose(is_far, 0.F, magnitude(x));
  const float t = 1 / (a + 2);
  const float factor = t * horner(mad(a, t, -0.5F), 1.02158272F, -1.37432194F, 1.11788571F,
                                  -0.291482568F, -0.344043553F, 0.205854043F, 0.194779828F,
                                  -0.0925139636F, -0.135660917F, -0.0250441749F);
  // e^(-a^2) = e^r 2^k. The square of a's upper 12 bits is exact.
  const float high = bit_cast<float>(bits(a) & 0xFFFFF000U);
  const float shifted = mad(a * a, -1.44269504F, 0x1.8p23F);
  const float k = shifted - 0x1.8p23F;
  const float r =
      mad(k, -0x1.62e4p-1F, -high * high) + mad(high - a, high + a, k * -0x1.7f7d1cp-20F);
  // 2^k as two factors, so that it reaches the denormals.
  const float scale = bit_cast<float>((bits(shifted) << 23) + bits(0x1p64F));
  const float tail = mad(factor, reduced_expm1(r), factor) * scale;
  const float start = choose(x < 0, 2.F, 0.F);
  return choose(is_far, start, magnitude(mad(tail, -0x1p-64F, start)));
}

}  // namespace opforge::math::polynomial
