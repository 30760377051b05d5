// The powers that need no logarithm, and pow and hypot on the CPU.
#pragma once

#include "opforge/kernels/math/exponential.h"
#include "opforge/kernels/math/logarithm.h"

namespace opforge::math {

template <class T>
OPFORGE_INLINE bool is_plain_exponent(T exponent) {
  return (exponent == 1) | (exponent == 2) | (exponent == 3) | (exponent == T{0.5}) |
         (exponent == -1);
}

template <class T>
OPFORGE_INLINE T plain_power(T base, T exponent) {
  // Unlike sqrt, pow gives +0 for -0, and +inf for -inf.
  const T root = choose(base == -infinity<T>(), infinity<T>(), magnitude(math::sqrt(base)));
  const T whole = base * choose(exponent >= 2, base, T{1}) * choose(exponent == 3, base, T{1});
  return choose(exponent == T{0.5}, root, choose(exponent == -1, 1 / base, whole));
}

}  // namespace opforge::math

namespace opforge::math::polynomial {

OPFORGE_INLINE float pow(float base, float exponent) {
  const float a = magnitude(base);
  const double logarithm = exponent * wide_log2(a);
  const auto rough = static_cast<float>(logarithm);
  const auto in_range = static_cast<float>(rough_exp2(logarithm));
  const float size = choose(rough > 129, infinity<float>(), choose(rough < -151, 0.F, in_range));

  // From 2^24 on, every float is even.
  const float count = choose(magnitude(exponent) < 0x1p24F, magnitude(exponent), 0x1p24F);
  const auto whole = static_cast<int32_t>(count);
  const bool is_whole = static_cast<float>(whole) == count;
  const uint32_t sign = bits(base) & static_cast<uint32_t>(choose(is_whole, whole, 0)) << 31;

  const bool is_one = (exponent == 0) | (base == 1) | ((a == 1) & isinf(exponent));
  const bool is_complex = (base < 0) & isfinite(base) & !is_whole;
  return choose(is_complex, quiet_nan<float>(),
                choose(is_one, 1.F, bit_cast<float>(bits(size) | sign)));
}

OPFORGE_INLINE float hypot(float a, float b) {
  const double x = a, y = b;
  return choose(isinf(a) | isinf(b), infinity<float>(),
                static_cast<float>(math::sqrt(mad(x, x, y * y))));
}

}  // namespace opforge::math::polynomial
