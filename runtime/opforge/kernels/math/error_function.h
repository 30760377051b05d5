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

// e^(-a^2) times a rational function, for a = |x|. Beyond 10.1 that rounds to 0.
OPFORGE_INLINE float erfc(float x) {
  const bool is_far = magnitude(x) > 10.1F;  // Selected, not computed: an underflow is slow.
  const double a = choose(is_far, 0.F, magnitude(x));
  const double p =
      horner(a, 1.00000000574, 1.238427430515, 0.7316219830615, 0.2292273202521, 0.03279831319);
  const double q = horner(a, 1., 2.366807176437, 2.402268546789, 1.325401907845, 0.4063212462604,
                          0.05813279777319);
  const double tail = rough_exp2(a * a * -0x1.71547652b82fep0) * (p / q);
  const float start = choose(x < 0, 2.F, 0.F);
  return choose(is_far, start, magnitude(static_cast<float>(start - tail)));
}

}  // namespace opforge::math::polynomial
