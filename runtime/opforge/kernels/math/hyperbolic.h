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
  const float far = 1 - 4 / (doubled_exp(a + a) + 2);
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

// (e^|x| - 1) / 4 + sign (e^-|x| - 1) / 4.
OPFORGE_INLINE Sum<double> both_exponentials(double x, double sign) {
  const Sum<double> up = quarter_expm1(magnitude(x)), down = quarter_expm1(-magnitude(x));
  const Sum<double> total = ordered_sum(up.head, sign * down.head);
  return {total.head, total.tail + mad(sign, down.tail, up.tail)};
}

OPFORGE_INLINE double sinh(double x) {
  const Sum<double> half = both_exponentials(x, -1);
  return choose(magnitude(x) < 0x1p-28, x, math::copysign(2 * (half.head + half.tail), x));
}

OPFORGE_INLINE double cosh(double x) {
  const Sum<double> excess = both_exponentials(x, 1);
  const Sum<double> half = exact_sum(0.5, excess.head);
  return 2 * (half.head + (half.tail + excess.tail));
}

OPFORGE_INLINE double tanh(double x) {
  const double a = at_most(magnitude(x), 20.);
  const double p = horner(a * a, -0.3333333333333333, 0.13333333333333042, -0.05396825396789636,
                          0.02186948851898143, -0.008863235102653483, 0.0035921217436959856,
                          -0.0014557753532096296, 0.0005896603606552671, -0.0002375896885211701,
                          9.256923588512033e-05, -3.119892666773488e-05, 6.484104982405479e-06);
  const Scaled<double> parts = exp_parts(a + a, 0.);
  const double far =
      1 - 2 / mad(1 + parts.excess, power_of_two(bit_cast<double>(parts.exponent)), 1.);
  return math::copysign(choose(a < 0.625, mad(a * (a * a), p, a), far), x);
}

}  // namespace opforge::math::polynomial
