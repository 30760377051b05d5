// Logarithms on the CPU.
#pragma once

#include "opforge/kernels/math/polynomial.h"

namespace opforge::math::polynomial {

// x = m 2^k, with m from sqrt(1/2) to sqrt(2).
template <class T>
struct Factored {
  T k, m;
};

// For a positive finite number.
OPFORGE_INLINE Factored<float> factored(float x) {
  const bool denormal = x < 0x1p-126F;
  const uint32_t code = bits(choose(denormal, x * 0x1p23F, x));
  const uint32_t centred = code - bits(0.70710677F);
  const float k =
      static_cast<float>(static_cast<int32_t>(centred) >> 23) - choose(denormal, 23.F, 0.F);
  return {k, bit_cast<float>(code - (centred & 0xff800000U))};
}

// For a positive normal number.
OPFORGE_INLINE Factored<double> factored(double x) {
  const uint64_t centred = bits(x) - bits(0.7071067811865476);
  const double k = bit_cast<double>((centred + bits(1.)) >> 52 | bits(0x1p52)) - (0x1p52 + 1023);
  return {k, bit_cast<double>(bits(x) - (centred >> 52 << 52))};
}

// y, or the special value of a logarithm of x.
template <class T>
OPFORGE_INLINE T with_log_specials(T x, T y) {
  const T positive = choose(x < infinity<T>(), y, x);
  return choose(x < 0, quiet_nan<T>(), choose(x == 0, -infinity<T>(), positive));
}

OPFORGE_INLINE float log(float x) {
  const auto [k, m] = factored(x);
  const float f = m - 1;
  const float p = horner(f, -0.499999881F, 0.333333254F, -0.250016093F, 0.200020134F, -0.166084304F,
                         0.141805962F, -0.132475004F, 0.129147291F, -0.0762317032F);
  const float y = mad(k, 0x1.62e4p-1F, f + mad(f * f, p, k * 0x1.7f7d1cp-20F));
  return with_log_specials(x, y);
}

// log2(m) for m from sqrt(1/2) to sqrt(2), good to 37 bits.
OPFORGE_INLINE double log2_near_one(double m) {
  const double s = (m - 1) / (m + 1);
  return s * horner(s * s, 2.88539008179, 0.9617966732762, 0.5770835960736, 0.4116721167608,
                    0.340740312495);
}

// Good to 37 bits, with the special values.
OPFORGE_INLINE double wide_log2(float x) {
  const auto [k, m] = factored(x);
  return with_log_specials(x, k) + log2_near_one(m);
}

OPFORGE_INLINE float log2(float x) { return static_cast<float>(wide_log2(x)); }
OPFORGE_INLINE float log10(float x) {
  return static_cast<float>(wide_log2(x) * 0.3010299956639812);
}

// For a positive normal number, good to 37 bits.
OPFORGE_INLINE double rough_log(double x) {
  const auto [k, m] = factored(x);
  return (k + log2_near_one(m)) * 0.6931471805599453;
}

OPFORGE_INLINE float log1p(float x) {
  const auto y = static_cast<float>(rough_log(1. + x));
  const bool is_ordinary = (magnitude(x) > 0x1p-25F) & (x < infinity<float>());
  const float defined = choose(x == -1, -infinity<float>(), choose(is_ordinary, y, x));
  return choose(x < -1, quiet_nan<float>(), defined);
}

// log(1 + f) = 2 atanh(s), arranged so that the rounding of s touches only a small term.
OPFORGE_INLINE Sum<double> log1p_near_zero(double f) {
  const double s = f / (2 + f), half_square = 0.5 * f * f;
  const double p =
      horner(s * s, 0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726,
             0.18182889433757515, 0.15331711346672997, 0.14616576421644387);
  const double head = upper_half(f - half_square);
  return {head, mad(s, mad(s * s, p, half_square), (f - head) - half_square)};
}

// To the base in which 2 and e have these logarithms. Their heads are short enough to multiply
// exactly.
OPFORGE_INLINE double logarithm(double x, Sum<double> of_two, Sum<double> of_e) {
  const bool denormal = x < 0x1p-1022;
  const Factored<double> parts = factored(choose(denormal, x * 0x1p52, x));
  const double k = parts.k - choose(denormal, 52., 0.);
  const Sum<double> near = log1p_near_zero(parts.m - 1);
  const Sum<double> total = ordered_sum(k * of_two.head, near.head * of_e.head);
  const double rest = mad(near.head, of_e.tail, mad(k, of_two.tail, total.tail));
  return with_log_specials(x, total.head + mad(near.tail, of_e.head + of_e.tail, rest));
}

OPFORGE_INLINE double log(double x) {
  return logarithm(x, {0x1.62e42feep-1, 0x1.a39ef35793c76p-33}, {1, 0});
}
OPFORGE_INLINE double log2(double x) {
  return logarithm(x, {1, 0}, {0x1.715476p0, 0x1.4ae0bf85ddf44p-26});
}
OPFORGE_INLINE double log10(double x) {
  return logarithm(x, {0x1.34413508p-2, 0x1.f79fef311f12bp-34},
                   {0x1.bcb7b1p-2, 0x1.49b9438ca9aaep-28});
}

OPFORGE_INLINE double log1p(double x) {
  const double sum = 1 + x;
  const auto [k, m] = factored(sum);
  const double lost = choose(k == 0, 0., x - (sum - 1)) / sum;
  const Sum<double> near = log1p_near_zero(choose(k == 0, x, m - 1));
  const Sum<double> total = ordered_sum(k * 0x1.62e42feep-1, near.head);
  const double y = total.head + (near.tail + mad(k, 0x1.a39ef35793c76p-33, total.tail + lost));
  return choose(x == 0, x, with_log_specials(sum, y));
}

}  // namespace opforge::math::polynomial
