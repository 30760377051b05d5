// Trigonometric functions and their inverses on the CPU.
#pragma once

#include "opforge/kernels/math/polynomial.h"

namespace opforge::math::polynomial {

// Whether the argument is too large for sin, cos and tan here, which know pi to 82 bits.
OPFORGE_INLINE bool is_huge_angle(float x) { return (magnitude(x) > 0x1p24F) & isfinite(x); }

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
  const float start = quarters * 1.57079637F, step = factor * arc.head;
  const float head = start + step;
  const float lost = (start - head) + step;
  return head + (mad(factor, arc.tail, quarters * -4.37113883e-8F) + lost);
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
