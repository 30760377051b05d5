// What the CPU's math functions are built from. They are branch-free, so they inline and vectorise,
// and a result does not depend on the lane or on where in the tensor the element lies.
//
// Many float32 functions work in double, whose roundings and cancellations float32 cannot show.
// Coefficients that are not plain fractions are minimax fits, weighted for the relative error.
#pragma once

#include "opforge/kernels/arithmetic.h"

namespace opforge::math::polynomial {

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

// Fused where that is one instruction. The baseline's results differ in the last bit for it.
template <class T>
OPFORGE_INLINE T mad(T a, T b, T c) {
  if constexpr (kHasFma) {
    return math::fma(a, b, c);
  } else {
    return a * b + c;
  }
}

// Coefficients by rising power.
template <class T, class... Rest>
OPFORGE_INLINE T horner(T x, T first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return mad(horner(x, rest...), x, first);
  }
}

// Adding it rounds a double below 2^51 to a whole number, which is left in the low bits.
inline constexpr double kShifter = 0x1.8p52;

// 2^k, from k + kShifter.
OPFORGE_INLINE double power_of_two(double shifted) {
  return bit_cast<double>((bits(shifted) << 52) + bits(1.));
}

// The leading half of the digits, so that a product of two such numbers is exact.
template <class T>
OPFORGE_INLINE T upper_half(T x) {
  constexpr int kDropped = sizeof(T) == 4 ? 12 : 27;
  return bit_cast<T>(bits(x) >> kDropped << kDropped);
}

// Negated where `sign` has its sign bit set.
template <class T>
OPFORGE_INLINE T times_sign(T x, T sign) {
  return bit_cast<T>(bits(x) ^ (bits(sign) & bits(-T{})));
}

// NaN stays NaN.
template <class T>
OPFORGE_INLINE T at_most(T x, T limit) {
  return choose(x > limit, limit, x);
}

// A value with more digits than T has.
template <class T>
struct Sum {
  T head, tail;
};

// a + b without loss, if a is 0 or the larger.
template <class T>
OPFORGE_INLINE Sum<T> ordered_sum(T a, T b) {
  const T head = a + b;
  return {head, (a - head) + b};
}

// a + b without loss.
template <class T>
OPFORGE_INLINE Sum<T> exact_sum(T a, T b) {
  const T head = a + b, from_b = head - a;
  return {head, (a - (head - from_b)) + (b - from_b)};
}

}  // namespace opforge::math::polynomial
