// All that kernels use of the standard library. NVRTC has none, so for a kernel that is compiled at
// its first use the few names are defined here.
#pragma once

#ifndef OPFORGE_AT_FIRST_USE

// IWYU pragma: begin_exports
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
// IWYU pragma: end_exports

#else

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = uint64_t;
using size_t = decltype(sizeof 0);

namespace std {

// clang-format off
template <class A, class B> inline constexpr bool is_same_v = false;
template <class A> inline constexpr bool is_same_v<A, A> = true;
template <class T> inline constexpr bool is_class_v = __is_class(T);
template <class T> inline constexpr bool is_arithmetic_v = !is_class_v<T>;
template <class T> inline constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
template <class T> inline constexpr bool is_signed_v = T(-1) < T(1);

template <bool, class Yes, class No> struct conditional { using type = Yes; };
template <class Yes, class No> struct conditional<false, Yes, No> { using type = No; };
template <bool If, class Yes, class No> using conditional_t = typename conditional<If, Yes, No>::type;

template <size_t... I> struct index_sequence {};
template <size_t N, size_t... I> struct counted : counted<N - 1, N - 1, I...> {};
template <size_t... I> struct counted<0, I...> { using type = index_sequence<I...>; };
template <class... T> using index_sequence_for = typename counted<sizeof...(T)>::type;
// clang-format on

}  // namespace std

#ifdef __CUDACC_RTC__
#define __builtin_memcpy memcpy
#endif

#endif
