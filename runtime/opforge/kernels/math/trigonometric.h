// Trigonometric functions and their inverses on the CPU.
#pragma once

#include "opforge/kernels/math/polynomial.h"

namespace opforge::math::polynomial {

// Whether the argument is too large for the digits of pi that sin, cos and tan use here.
template <class T>
OPFORGE_INLINE bool is_huge_angle(T x) {
  return (magnitude(x) > (sizeof(T) == 4 ? T{0x1p24} : T{0x1p20})) & isfinite(x);
}

// x - k pi. The first part of pi has 27 bits, so its product is exact even if it is not fused.
OPFORGE_INLINE double minus_half_turns(double x, double k) {
  return mad(k, -0x1.10b4611a62633p-29, mad(k, -0x1.921fb54p1, x));
}

// (-1)^k sin(r) for |r| up to pi / 2, from k + kShifter.
OPFORGE_INLINE float alternating_sin(double r, double shifted) {
  const double p = horner(r * r, 1., -0.1666666662614, 0.008333331108215, -0.0001984086815825,
                          2.752538172415e-06, -2.388886082309e-08);
  return static_cast<float>(bit_cast<double>(bits(r) ^ bits(shifted) << 63) * p);
}

OPFORGE_INLINE float sin(float x) {
  const double shifted = mad<double>(x, 0x1.45f306dc9c883p-2, kShifter);
  return alternating_sin(minus_half_turns(x, shifted - kShifter), shifted);
}

OPFORGE_INLINE float cos(float x) {
  const double shifted = mad<double>(x, 0x1.45f306dc9c883p-2, 0.5) + kShifter;
  return alternating_sin(minus_half_turns(x, shifted - kShifter - 0.5), shifted);
}

// Within pi / 4 of an odd multiple of pi / 2, it is -1 / tan(r).
OPFORGE_INLINE float tan(float x) {
  const double shifted = mad<double>(x, 0x1.45f306dc9c883p-1, kShifter);
  const double r = minus_half_turns(x, 0.5 * (shifted - kShifter));
  const uint64_t p = bits(r * horner(r * r, 1.000000000022, -0.1113615008598, 0.001075158901263));
  const uint64_t q = bits(horner(r * r, 1., -0.4446948325296, 0.01597341644833));
  const uint64_t swap = (p ^ q) & -(bits(shifted) & 1);
  return static_cast<float>(bit_cast<double>(p ^ swap ^ bits(shifted) << 63) /
                            bit_cast<double>(q ^ swap));
}

// sin(x + quarters * pi / 2). The first three parts of pi / 2 have 33 bits, so their products are
// exact.
OPFORGE_INLINE double turned_sin(double x, uint64_t quarters) {
  const double shifted = mad(x, 0x1.45f306dc9c883p-1, kShifter);
  const double k = shifted - kShifter;
  const Sum<double> rough = exact_sum(mad(k, -0x1.921fb544p0, x), k * -0x1.0b4611a6p-34);
  const Sum<double> fine = ordered_sum(rough.head, k * -0x1.3198a2ep-69);
  const double r = fine.head, lost = mad(k, -0x1.b839a252049c1p-104, rough.tail + fine.tail);

  const double z = r * r;
  const double odd = horner(z, -0.16666666666666666, 0.008333333333333331, -0.0001984126984126506,
                            2.755731921933466e-06, -2.505210623088241e-08, 1.6058531370931902e-10,
                            -7.586682497157786e-13);
  const double even =
      horner(z, 0.041666666666666664, -0.0013888888888887395, 2.480158729876295e-05,
             -2.755731727031051e-07, 2.087614597263508e-09, -1.1382611119025631e-11);
  const Sum<double> parabola = ordered_sum(1., -0.5 * z);
  const uint64_t sine = bits(r + mad(r * z, odd, lost * parabola.head));
  const uint64_t cosine = bits(parabola.head + mad(z * z, even, mad(-r, lost, parabola.tail)));

  const uint64_t quadrant = bits(shifted) + quarters;
  return bit_cast<double>(sine ^ ((sine ^ cosine) & -(quadrant & 1)) ^ quadrant >> 1 << 63);
}

OPFORGE_INLINE double sin(double x) { return choose(x == 0, x, turned_sin(x, 0)); }
OPFORGE_INLINE double cos(double x) { return turned_sin(x, 1); }

// asin(a) up to a = 1/2. Beyond, where that gets steep, acos(a) / 2 = asin(sqrt((1 - a) / 2)).
OPFORGE_INLINE Sum<float> small_arc(float a) {
  const bool is_steep = a > 0.5F;
  const float z = choose(is_steep, mad(a, -0.5F, 0.5F), a * a);
  const float root = math::sqrt(z), head = upper_half(root);
  const float rest = mad(-head, head, z) / (root + head + 0x1p-60F);  // Never 0 / 0.
  const float p = z * horner(z, 0.166666597F, 0.0750052109F, 0.0445136353F, 0.0318360552F,
                             0.0143291904F, 0.0376731195F);
  return {choose(is_steep, head, a), choose(is_steep, mad(root, p, rest), a * p)};
}

// quarters * pi / 2 + factor * arc, where both numbers are 0 or powers of two.
OPFORGE_INLINE float turned(float quarters, float factor, Sum<float> arc) {
  const Sum<float> total = ordered_sum(quarters * 1.57079637F, factor * arc.head);
  return total.head + (mad(factor, arc.tail, quarters * -4.37113883e-8F) + total.tail);
}

OPFORGE_INLINE float asin(float x) {
  const bool is_steep = magnitude(x) > 0.5F;
  const float y =
      turned(choose(is_steep, 1.F, 0.F), choose(is_steep, -2.F, 1.F), small_arc(magnitude(x)));
  return math::copysign(y, x);
}

OPFORGE_INLINE float acos(float x) {
  const bool is_steep = magnitude(x) > 0.5F;
  const float quarters = choose(is_steep, choose(x < 0, 2.F, 0.F), 1.F);
  return turned(quarters, times_sign(choose(is_steep, 2.F, -1.F), x), small_arc(magnitude(x)));
}

// quarters * pi / 2 + atan(t), for |t| up to 1.
OPFORGE_INLINE float turned_atan(float quarters, double t) {
  const double z = t * t;
  const double p = horner(z, 1., -0.3333329908877, 0.1999854827341, -0.1426424156312,
                          0.1095218515673, -0.08403448508515, 0.05795756224661, -0.03117781451837,
                          0.01091458888049, -0.001793617930471);
  return static_cast<float>(mad(t, p, quarters * 1.5707963267948966));
}

OPFORGE_INLINE float atan(float x) {
  const float a = magnitude(x);
  const double t = double{choose(a > 1, -1.F, a)} / choose(a > 1, a, 1.F);
  return math::copysign(turned_atan(choose(a > 1, 1.F, 0.F), t), x);
}

OPFORGE_INLINE float atan2(float y, float x) {
  const float rise = magnitude(y), run = magnitude(x);
  const bool is_steep = rise > run, is_tie = rise == run;  // A tie may be 0 / 0 or inf / inf.
  const float top = choose(is_tie, choose(rise == 0, 0.F, 1.F), choose(is_steep, -run, rise));
  const float bottom = choose(is_tie, 1.F, choose(is_steep, rise, run));
  const float quarters = choose(is_steep, 1.F, 1 - math::copysign(1.F, x));
  return math::copysign(turned_atan(quarters, double{times_sign(top, x)} / bottom), y);
}

}  // namespace opforge::math::polynomial
