// Hyperbolic functions and their inverses on the CPU.
#pragma once

#include "opforge/kernels/math/exponential.h"
#include "opforge/kernels/math/logarithm.h"

namespace opforge::math::polynomial {

struct Hyperbolic {
  double sinh, cosh;
};

// By the addition theorems for |x| = (k + r) log(2), which neither divide nor cancel near 0.
OPFORGE_INLINE Hyperbolic hyperbolic(float x) {
  const double t = at_most(magnitude(x), 90.F) * 0x1.71547652b82fep0;
  const double shifted = t + kShifter;
  const double r = t - (shifted - kShifter);
  const double odd =
      r * horner(r * r, 0.6931471805568, 0.05550410906338, 0.001333347846067, 1.530370418115e-05);
  const double even = horner(r * r, 1., 0.240226510759, 0.009618036904493, 0.0001546711223112);
  const auto up = bit_cast<double>(bits(0.5) + (bits(shifted) << 52));
  const auto down = bit_cast<double>(bits(0.5) - (bits(shifted) << 52));
  return {mad(up - down, even, (up + down) * odd), mad(up + down, even, (up - down) * odd)};
}

OPFORGE_INLINE float sinh(float x) {
  return math::copysign(static_cast<float>(hyperbolic(x).sinh), x);
}
OPFORGE_INLINE float cosh(float x) { return static_cast<float>(hyperbolic(x).cosh); }

OPFORGE_INLINE float tanh(float x) {
  const float a = choose(magnitude(x) > 10, 10.F, magnitude(x));
  const float p =
      horner(a * a, -0.333332807F, 0.133314058F, -0.0537365153F, 0.0206281673F, -0.0056922962F);
  const float far = 1 - 2 / (exp_in_range(a + a) + 1);
  return math::copysign(choose(a < 0.625F, mad(a * (a * a), p, a), far), x);
}

OPFORGE_INLINE float asinh(float x) {
  const double a = magnitude(x);
  const auto y = static_cast<float>(rough_log(a + math::sqrt(mad(a, a, 1.))));
  return choose((magnitude(x) > 0x1p-13F) & isfinite(x), math::copysign(y, x), x);
}

OPFORGE_INLINE float acosh(float x) {
  const double a = x;
  const auto y = static_cast<float>(rough_log(a + math::sqrt(mad(a, a, -1.))));
  return choose(x < 1, quiet_nan<float>(), choose(x < infinity<float>(), y, x));
}

OPFORGE_INLINE float atanh(float x) {
  const float a = magnitude(x);
  const auto y = static_cast<float>(0.5 * rough_log((1. + a) / (1. - a)));
  const float beyond = choose(a == 1, infinity<float>(), quiet_nan<float>());
  return math::copysign(choose(a < 0x1p-13F, a, choose(a < 1, y, beyond)), x);
}

}  // namespace opforge::math::polynomial
