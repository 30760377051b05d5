// fmod of floats on the CPU.
#pragma once

#include "opforge/kernels/math/polynomial.h"

namespace opforge::math::polynomial {

// The product of a quotient and b must not be rounded.
template <class T>
inline constexpr bool kHasFmod = std::is_same_v<T, float> || (std::is_same_v<T, double> && kHasFma);

template <class T>
OPFORGE_INLINE bool is_huge_quotient(T a, T b) {
  constexpr T kLimit = sizeof(T) == 4 ? 0x1p28 : 0x1p50;
  return (magnitude(a) > magnitude(b) * kLimit) & isfinite(a) & (b != 0);
}

// Exact, unless the quotient is huge. An infinite quotient gives NaN.
template <class T>
OPFORGE_INLINE T fmod(T a, T b) {
  const double top = magnitude(a), bottom = magnitude(b);
  const double nearest = (top / bottom + kShifter) - kShifter;
  const auto rest = static_cast<T>(mad(-nearest, bottom, top));
  const T size = choose(rest < 0, rest + magnitude(b), rest);
  return choose(magnitude(a) < magnitude(b), a, math::copysign(size, a));
}

}  // namespace opforge::math::polynomial
