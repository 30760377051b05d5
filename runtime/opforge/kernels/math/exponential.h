// exp and expm1 on the CPU.
#pragma once

#include "opforge/kernels/math/polynomial.h"

namespace opforge::math::polynomial {

inline constexpr double kLogOfTwo = 0.6931471805599453;

// e^x = (1 + excess) 2^k. The low bits of `exponent` hold k plus the bias that was asked for.
template <class T>
struct Scaled {
  T excess;
  BitsOf<T> exponent;

  OPFORGE_INLINE T times(BitsOf<T> power_of_two) const {
    return mad(excess, bit_cast<T>(power_of_two), bit_cast<T>(power_of_two));
  }
};

// e^r - 1, for |r| up to log(2) / 2.
OPFORGE_INLINE float reduced_expm1(float r) {
  const float p =
      horner(r, 0.49999994F, 0.166665211F, 0.0416682623F, 0.00836867187F, 0.00138209667F);
  return mad(r * r, p, r);
}

// The bias must be even. Then it does not change which way a tie is rounded.
OPFORGE_INLINE Scaled<float> exp_parts(float x, float bias) {
  const float shifted = mad(x, 1.44269504F, 0x1.8p23F + bias);
  const float k = shifted - (0x1.8p23F + bias);
  const float r = mad(k, -0x1.7f7d1cp-20F, mad(k, -0x1.62e4p-1F, x));
  return {reduced_expm1(r), bits(shifted)};
}

OPFORGE_INLINE Scaled<double> exp_parts(double x, double bias) {
  const double shifted = mad(x, 0x1.71547652b82fep0, kShifter + bias);
  const double k = shifted - (kShifter + bias);
  const double r = mad(k, -0x1.a39ef35793c76p-33, mad(k, -0x1.62e42feep-1, x));
  const double p =
      horner(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
             1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  return {mad(r * r, p, r), bits(shifted)};
}

// 2^k is two factors, so that it reaches the denormals and infinity. A multiplication that
// underflows is slow, so an argument that would give 0 is replaced by one whose factors are 0.
template <class T>
OPFORGE_INLINE T exp(T x) {
  constexpr int kMantissa = sizeof(T) == 4 ? 23 : 52;
  constexpr T kBias = sizeof(T) == 4 ? 127 : 1023;
  constexpr T kUnderflow = sizeof(T) == 4 ? -104 : -746;
  constexpr T kOverflow = sizeof(T) == 4 ? 89 : 710;
  constexpr T kVanishing = -2 * kBias * T(kLogOfTwo);
  const T limited = choose(x < kUnderflow, kVanishing, at_most(x, kOverflow));
  const Scaled<T> parts = exp_parts(limited, 2 * kBias);
  const BitsOf<T> first = parts.exponent >> 1 << kMantissa;
  return parts.times(first) * bit_cast<T>((parts.exponent << kMantissa) - first);
}

// exp(-|x|), with the same bits. As it cannot overflow, one of the two factors is a constant.
OPFORGE_INLINE float decay(float x) {
  constexpr float kBias = 127 + 63;
  constexpr auto kVanishing = static_cast<float>(-kBias * kLogOfTwo);
  const float negative = -magnitude(x);
  const Scaled<float> parts = exp_parts(choose(negative < -104, kVanishing, negative), kBias);
  return parts.times(parts.exponent << 23) * 0x1p-63F;
}

// 2 e^x, for |x| < 86 or NaN.
OPFORGE_INLINE float doubled_exp(float x) {
  const Scaled<float> parts = exp_parts(x, 127 + 1);
  return parts.times(parts.exponent << 23);
}

// 2^x for |x| < 1000, good to 29 bits.
OPFORGE_INLINE double rough_exp2(double x) {
  const double shifted = x + kShifter;
  const double p =
      horner(x - (shifted - kShifter), 1., 0.6931472028552, 0.2402264791361, 0.05550332470904,
             0.009618437359094, 0.001339887448403, 0.0001535336169264);
  return p * power_of_two(shifted);
}

OPFORGE_INLINE float expm1(float x) {
  const double limited = choose(x < -20, -20.F, choose(x > 89, 89.F, x));
  const double shifted = mad(limited, 0x1.71547652b82fep0, kShifter);
  const double r = mad(shifted - kShifter, -0x1.62e42fefa39efp-1, limited);
  const double p = horner(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320);
  const double scale = power_of_two(shifted);
  return choose(x == 0, x, static_cast<float>(mad(scale, mad(r * r, p, r), scale - 1)));
}

// (e^x - 1) / 4, which is finite wherever cosh is.
OPFORGE_INLINE Sum<double> quarter_expm1(double x) {
  const double limited = choose(x < -40, -40., at_most(x, 710.6));
  const double shifted = mad(limited, 0x1.71547652b82fep0, kShifter);
  const double k = shifted - kShifter;
  const auto [r, lost] = ordered_sum(mad(k, -0x1.62e42feep-1, limited), k * -0x1.a39ef35793c76p-33);
  const double p =
      horner(r, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
             1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  const Sum<double> small = ordered_sum(r, 0.5 * (r * r));
  const double rest = mad(r * r * r, p, mad(lost, r, lost) + small.tail);
  const double scale = power_of_two(shifted - 2);
  const Sum<double> start = exact_sum(scale, -0.25);
  const Sum<double> total = ordered_sum(start.head, scale * small.head);
  return {total.head, mad(scale, rest, total.tail + start.tail)};
}

OPFORGE_INLINE double expm1(double x) {
  const Sum<double> quarter = quarter_expm1(x);
  return choose(magnitude(x) < 0x1p-54, x, 4 * (quarter.head + quarter.tail));
}

}  // namespace opforge::math::polynomial
