// The kernel language's exact functions, for every compute type. None has undefined behaviour.
#pragma once

#include "opforge/core/convert.h"

namespace opforge::math {

// Integers wrap, so they are computed unsigned, and wide enough not to be promoted to int.
template <class T>
OPFORGE_INLINE auto wrapping(T x) {
  if constexpr (kIsFloat<T>) {
    return x;
  } else {
    return static_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(x);
  }
}

// clang-format off
template <class T> OPFORGE_INLINE T add(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
template <class T> OPFORGE_INLINE T subtract(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
template <class T> OPFORGE_INLINE T multiply(T a, T b) { return convert<T>(wrapping(a) * wrapping(b)); }
template <class T> OPFORGE_INLINE T divide(T a, T b) { return a / b; }
template <class T> OPFORGE_INLINE T negative(T x) { return static_cast<T>(-wrapping(x)); }
template <class T> OPFORGE_INLINE T square(T x) { return multiply(x, x); }
template <class T> OPFORGE_INLINE T reciprocal(T x) { return 1 / x; }
template <class T> OPFORGE_INLINE T gap_between(T a, T b) { return choose(a == b, T{}, a - b); }
// clang-format on

// Two values of one type that are ordered as a and b are. No type holds both of those, so each is
// int64, uint64 or double.
template <class T>
struct Ordered {
  T a;
  T b;
};

template <class A, class B>
OPFORGE_INLINE auto ordered(A a, B b) {
  if constexpr (kIsFloat<B>) {
    // Both halves of the integer are exact as doubles. Where the sum's sign is in doubt, b is near
    // the upper half, and their difference is exact too.
    const A lower = a & 0xffffffff;
    return Ordered<B>{(static_cast<B>(a - lower) - b) + static_cast<B>(lower), 0};
  } else if constexpr (std::is_signed_v<A> && !kIsFloat<A>) {
    return Ordered<B>{a < 0 ? 0 : static_cast<B>(a), a < 0 ? 1 : b};
  } else {
    const auto swapped = ordered(b, a);
    return decltype(swapped){swapped.b, swapped.a};
  }
}

// clang-format off
template <class T> OPFORGE_INLINE bool equal(T a, T b) { return a == b; }
template <class T> OPFORGE_INLINE bool not_equal(T a, T b) { return a != b; }
template <class T> OPFORGE_INLINE bool less(T a, T b) { return a < b; }
template <class T> OPFORGE_INLINE bool less_equal(T a, T b) { return a <= b; }
template <class A, class B> OPFORGE_INLINE bool equal(A a, B b) { const auto o = ordered(a, b); return o.a == o.b; }
template <class A, class B> OPFORGE_INLINE bool not_equal(A a, B b) { const auto o = ordered(a, b); return o.a != o.b; }
template <class A, class B> OPFORGE_INLINE bool less(A a, B b) { const auto o = ordered(a, b); return o.a < o.b; }
template <class A, class B> OPFORGE_INLINE bool less_equal(A a, B b) { const auto o = ordered(a, b); return o.a <= o.b; }
template <class A, class B> OPFORGE_INLINE bool greater(A a, B b) { return less(b, a); }
template <class A, class B> OPFORGE_INLINE bool greater_equal(A a, B b) { return less_equal(b, a); }

// No short circuit: a branch would keep the loop from being vectorised.
OPFORGE_INLINE bool logical_and(bool a, bool b) { return a & b; }
OPFORGE_INLINE bool logical_or(bool a, bool b) { return a | b; }
OPFORGE_INLINE bool logical_xor(bool a, bool b) { return a != b; }
OPFORGE_INLINE bool logical_not(bool x) { return !x; }

template <class T> OPFORGE_INLINE T bitwise_and(T a, T b) { return static_cast<T>(a & b); }
template <class T> OPFORGE_INLINE T bitwise_or(T a, T b) { return static_cast<T>(a | b); }
template <class T> OPFORGE_INLINE T bitwise_xor(T a, T b) { return static_cast<T>(a ^ b); }
template <class T> OPFORGE_INLINE T bitwise_invert(T x) { return bitwise_xor(x, static_cast<T>(-1)); }

template <class T> OPFORGE_INLINE T where(bool condition, T yes, T no) { return choose(condition, yes, no); }
template <class T> OPFORGE_INLINE T stop_gradient(T x) { return x; }
template <class T> OPFORGE_INLINE T sqrt(T x) { OPFORGE_BUILTIN(sqrt, x) }
template <class T> OPFORGE_INLINE T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> OPFORGE_INLINE T fma(T a, T b, T c) { OPFORGE_BUILTIN(fma, a, b, c) }
template <class T> OPFORGE_INLINE T copysign(T size, T sign) { OPFORGE_BUILTIN(copysign, size, sign) }
template <class T> OPFORGE_INLINE bool signbit(T x) { return bits(x) >> (8 * sizeof(T) - 1) != 0; }

template <class T> OPFORGE_INLINE T floor(T x) { if constexpr (kIsFloat<T>) { OPFORGE_BUILTIN(floor, x) } else { return x; } }
template <class T> OPFORGE_INLINE T ceil(T x) { if constexpr (kIsFloat<T>) { OPFORGE_BUILTIN(ceil, x) } else { return x; } }
template <class T> OPFORGE_INLINE T trunc(T x) { if constexpr (kIsFloat<T>) { OPFORGE_BUILTIN(trunc, x) } else { return x; } }
// clang-format on

template <class T>
OPFORGE_INLINE T round(T x) {
  if constexpr (kIsFloat<T>) {
#if defined(__x86_64__) && !defined(__SSE4_1__) && !defined(__CUDA_ARCH__)
    // The baseline has no instruction for it. From `whole` on, floats have no fraction.
    const T whole = sizeof(T) == 4 ? 0x1p23 : 0x1p52;
    return choose(magnitude(x) < whole, copysign((magnitude(x) + whole) - whole, x), x);
#else
    OPFORGE_BUILTIN(rint, x)
#endif
  } else {
    return x;
  }
}

template <class T>
OPFORGE_INLINE bool isnan(T x) {
  if constexpr (kIsFloat<T>) return x != x;
  return false;
}

template <class T>
OPFORGE_INLINE bool isinf(T x) {
  if constexpr (kIsFloat<T>) return magnitude(x) == infinity<T>();
  return false;
}

template <class T>
OPFORGE_INLINE bool isfinite(T x) {
  if constexpr (kIsFloat<T>) return magnitude(x) < infinity<T>();
  return true;
}

template <class T>
OPFORGE_INLINE bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
OPFORGE_INLINE T abs(T x) {
  if constexpr (kIsFloat<T>) {
    return magnitude(x);
  } else {
    return is_negative(x) ? negative(x) : x;
  }
}

template <class T>
OPFORGE_INLINE T sign(T x) {
  return choose(x > T{}, T{1},
                choose(is_negative(x), static_cast<T>(-1), add(x, T{})));  // -0 + 0 is 0.
}

template <class T>
OPFORGE_INLINE T maximum(T a, T b) {
  return choose((a > b) | isnan(a), a, b);
}

template <class T>
OPFORGE_INLINE T minimum(T a, T b) {
  return choose((a < b) | isnan(a), a, b);
}

template <class T>
OPFORGE_INLINE T nextafter(T from, T to) {
  const bool grows = (from < to) == (from > 0);
  const T step = bit_cast<T>(bits(from) + choose(grows, BitsOf<T>{1}, ~BitsOf<T>{}));
  const T moved = choose(from == 0, copysign(bit_cast<T>(BitsOf<T>{1}), to), step);
  return choose(isnan(from) | isnan(to), quiet_nan<T>(), choose(from == to, to, moved));
}

// A power of two that brings the size near 1, so that squares neither overflow nor underflow. It is
// 1 for an ordinary size, whose squares do neither, and for 0, an infinity and NaN.
template <class T>
OPFORGE_INLINE T scale_for_squares(T size) {
  constexpr T kLimit = sizeof(T) == 4 ? T(0x1p126F) : T(0x1p1022 * (sizeof(T) == 8));
  const T own = magnitude(size);
  const T limited = choose(own > kLimit, kLimit, choose(own < 1 / kLimit, 1 / kLimit, own));
  const T scale = bit_cast<T>(2 * bits(T{1}) - (bits(limited) & bits(infinity<T>())));
  const bool is_extreme = (own >= T(0x1p30)) | (own < T(0x1p-30));
  return choose(is_extreme & isfinite(own) & (own != 0), scale, T{1});
}

// Rounds towards zero, for b other than 0 and -1. CPUs divide vectors of floats only, and with
// these widths no quotient is rounded up to a whole number.
template <class T>
OPFORGE_INLINE T integer_quotient(T a, T b) {
#ifndef __CUDA_ARCH__
  if constexpr (sizeof(T) <= 2) {
    return static_cast<T>(static_cast<int32_t>(static_cast<float>(a) / static_cast<float>(b)));
  } else if constexpr (sizeof(T) == 4) {
    return static_cast<T>(static_cast<double>(a) / static_cast<double>(b));
  }
#endif
  return static_cast<T>(a / b);
}

// Dividing by 0 would trap, and so would lowest / -1.
template <class T>
OPFORGE_INLINE T safe_divisor(T b) {
  return choose((b == 0) | (is_negative(b) & (b == static_cast<T>(-1))), T{1}, b);
}

// Has the sign of a, as in C.
template <class T>
OPFORGE_INLINE T fmod(T a, T b) {
  if constexpr (kIsFloat<T>) {
    OPFORGE_BUILTIN(fmod, a, b)
  } else {
    const T divisor = safe_divisor(b);
    return subtract(a, multiply(integer_quotient(a, divisor), divisor));
  }
}

// Whether rounding a / b towards zero rounded it up. `rest` is fmod(a, b), here and below.
template <class T>
OPFORGE_INLINE bool was_rounded_up(T rest, T b) {
  return (rest != 0) & (is_negative(rest) != is_negative(b));
}

template <class T>
OPFORGE_INLINE T remainder_from(T rest, T b) {
  const T moved = choose(was_rounded_up(rest, b), add(rest, b), rest);
  if constexpr (kIsFloat<T>) return copysign(moved, b);
  return moved;
}

// Has the sign of b, as in Python.
template <class T>
OPFORGE_INLINE T remainder(T a, T b) {
  return remainder_from(fmod(a, b), b);
}

template <class T>
OPFORGE_INLINE T floor_divide(T a, T b) {
  if constexpr (std::is_same_v<T, float>) {
    // In a double, no quotient of floats that has a fraction is rounded to a whole number.
    return static_cast<T>(floor(static_cast<double>(a) / static_cast<double>(b)));
  } else if constexpr (kIsFloat<T>) {
    // The division may have rounded up to a whole number, which the exact remainder shows.
    const T whole = floor(a / b);
    const T rest = fma(-whole, b, a);
    return choose((whole == a / b) & (b < 0 ? rest > 0 : rest < 0), whole - 1, whole);
  } else {
    const T divisor = safe_divisor(b);
    const T whole =
        subtract(integer_quotient(a, divisor), static_cast<T>(was_rounded_up(fmod(a, b), b)));
    return choose(divisor == b, whole, multiply(a, b));  // The product is right for 0 and for -1.
  }
}

// A negative count is as large as its unsigned reading.
template <class T>
OPFORGE_INLINE T bitwise_left_shift(T x, T count) {
  return wrapping(count) < 8 * sizeof(T) ? static_cast<T>(wrapping(x) << count) : T{};
}

template <class T>
OPFORGE_INLINE T bitwise_right_shift(T x, T count) {
  return static_cast<T>(wrapping(count) < 8 * sizeof(T) ? x >> count : is_negative(x) ? -1 : 0);
}

// A negative exponent gives the exact power, truncated: 0 unless the base is 1 or -1.
template <class T>
OPFORGE_INLINE T integer_power(T base, T exponent) {
  if (is_negative(exponent) && abs(base) != 1) return 0;
  T result = 1;
  for (auto rest = wrapping(exponent); rest != 0; rest >>= 1, base = square(base)) {
    if ((rest & 1) != 0) result = multiply(result, base);
  }
  return result;
}

}  // namespace opforge::math
