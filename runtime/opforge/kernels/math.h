// Every function of the kernel language. codegen/kernel/functions.py states each one's worst error.
#pragma once

#include "opforge/kernels/arithmetic.h"
#include "opforge/kernels/math/division.h"
#include "opforge/kernels/math/error_function.h"
#include "opforge/kernels/math/hyperbolic.h"
#include "opforge/kernels/math/pass.h"
#include "opforge/kernels/math/power.h"
#include "opforge/kernels/math/trigonometric.h"

namespace opforge::math {

// CUDA's library on the GPU. On the CPU, libm's double form serves where there is no polynomial.
#ifdef __CUDA_ARCH__
#define OPFORGE_LIBRARY_CALL(name, ...) OPFORGE_BUILTIN(name, __VA_ARGS__)
inline constexpr bool kUsePolynomials = false;
#else
#define OPFORGE_LIBRARY_CALL(name, ...) return static_cast<T>(__builtin_##name(__VA_ARGS__));
inline constexpr bool kUsePolynomials = true;
#endif

#define OPFORGE_POLYNOMIAL_IF(condition, name)      \
  template <class T>                                \
  OPFORGE_INLINE T name(T x) {                      \
    if constexpr (kUsePolynomials && (condition)) { \
      return polynomial::name(x);                   \
    } else {                                        \
      OPFORGE_LIBRARY_CALL(name, x)                 \
    }                                               \
  }

OPFORGE_POLYNOMIAL_IF(true, exp)
OPFORGE_POLYNOMIAL_IF(true, log)
OPFORGE_POLYNOMIAL_IF(true, expm1)
OPFORGE_POLYNOMIAL_IF(true, log1p)
OPFORGE_POLYNOMIAL_IF(true, log2)
OPFORGE_POLYNOMIAL_IF(true, log10)
OPFORGE_POLYNOMIAL_IF(true, sinh)
OPFORGE_POLYNOMIAL_IF(true, cosh)
OPFORGE_POLYNOMIAL_IF(true, tanh)
OPFORGE_POLYNOMIAL_IF(sizeof(T) == 4, erf)
OPFORGE_POLYNOMIAL_IF(sizeof(T) == 4, asin)
OPFORGE_POLYNOMIAL_IF(sizeof(T) == 4, acos)
OPFORGE_POLYNOMIAL_IF(sizeof(T) == 4, atan)
OPFORGE_POLYNOMIAL_IF(sizeof(T) == 4, asinh)
OPFORGE_POLYNOMIAL_IF(sizeof(T) == 4, atanh)

#define OPFORGE_PERIODIC_IF(condition, name)                                       \
  template <class T, class Pass = Plain>                                           \
  OPFORGE_INLINE T name(T x, Pass&& pass = {}) {                                   \
    if constexpr (kUsePolynomials && (condition)) {                                \
      if (!pass.escapes(polynomial::is_huge_angle(x))) return polynomial::name(x); \
    }                                                                              \
    OPFORGE_LIBRARY_CALL(name, x)                                                  \
  }

OPFORGE_PERIODIC_IF(true, sin)
OPFORGE_PERIODIC_IF(true, cos)
OPFORGE_PERIODIC_IF(sizeof(T) == 4, tan)

template <class T, class Pass>
OPFORGE_INLINE T fmod(T a, T b, Pass&& pass) {
  if constexpr (kUsePolynomials && polynomial::kHasFmod<T>) {
    if (!pass.escapes(polynomial::is_huge_quotient(a, b))) return polynomial::fmod(a, b);
  }
  return math::fmod(a, b);
}

template <class T, class Pass>
OPFORGE_INLINE T remainder(T a, T b, Pass&& pass) {
  return remainder_from(math::fmod(a, b, pass), b);
}

// glibc's double forms of these two exceed 2 ULP, so the CPU takes them in long double.
template <class T>
OPFORGE_INLINE T acosh(T x) {
#ifdef __CUDA_ARCH__
  OPFORGE_BUILTIN(acosh, x)
#else
  if constexpr (sizeof(T) == 4) return polynomial::acosh(x);
  return static_cast<T>(__builtin_acoshl(x));
#endif
}

template <class T>
OPFORGE_INLINE T erfc(T x) {
#ifdef __CUDA_ARCH__
  OPFORGE_BUILTIN(erfc, x)
#else
  if constexpr (sizeof(T) == 4) return polynomial::erfc(x);
  // Below 0.4 the difference does not cancel, and is several times faster.
  return static_cast<T>(x < T(0.4) ? 1 - __builtin_erf(x) : __builtin_erfcl(x));
#endif
}

template <class T>
OPFORGE_INLINE T atan2(T y, T x) {
  if constexpr (kUsePolynomials && sizeof(T) == 4) {
    return polynomial::atan2(y, x);
  } else {
    OPFORGE_LIBRARY_CALL(atan2, y, x)
  }
}

template <class T>
OPFORGE_INLINE T hypot(T a, T b) {
  if constexpr (kUsePolynomials && sizeof(T) == 4) {
    return polynomial::hypot(a, b);
  } else {
    OPFORGE_LIBRARY_CALL(hypot, a, b)
  }
}

template <class T>
OPFORGE_INLINE T any_power(T base, T exponent) {
  if constexpr (kUsePolynomials && std::is_same_v<T, float>) {
    return polynomial::pow(base, exponent);
  } else {
    OPFORGE_LIBRARY_CALL(pow, base, exponent)
  }
}

template <class T>
OPFORGE_INLINE T pow(T base, T exponent) {
  if constexpr (!kIsFloat<T>) {
    return integer_power(base, exponent);
  } else if constexpr (kUsePolynomials && std::is_same_v<T, float>) {
    return choose(is_plain_exponent(exponent), plain_power(base, exponent),
                  any_power(base, exponent));
  } else {
    return is_plain_exponent(exponent) ? plain_power(base, exponent) : any_power(base, exponent);
  }
}

// exp(-|x|).
template <class T>
OPFORGE_INLINE T decay(T x) {
  if constexpr (kUsePolynomials && sizeof(T) == 4) {
    return polynomial::decay(x);
  } else {
    return math::exp(-magnitude(x));
  }
}

// The exponential never overflows, so the far left tail keeps its relative accuracy.
template <class T>
OPFORGE_INLINE T sigmoid(T x) {
  const T small = decay(x);
  return choose(x < 0, small, T{1}) / (1 + small);
}

template <class T>
OPFORGE_INLINE T softplus(T x) {
  return maximum(x, T{}) + math::log1p(decay(x));
}

template <class T>
OPFORGE_INLINE T logaddexp(T a, T b) {
  return maximum(a, b) + math::log1p(decay(gap_between(a, b)));
}

}  // namespace opforge::math

#undef OPFORGE_POLYNOMIAL_IF
#undef OPFORGE_PERIODIC_IF
#undef OPFORGE_LIBRARY_CALL
