// Conversions of one value between dtypes: branch-free, defined for every input, and the same on
// every backend.
#pragma once

#include "opforge/core/format.h"
#include "opforge/core/macros.h"

namespace opforge {

// Narrow floats in memory.
struct Float16 {
  uint16_t code;
};
struct Bfloat16 {
  uint16_t code;
};

// A bool is loaded as a byte: lent memory may hold any value, and g++ vectorises bytes better.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T>;

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class To, class From>
OPFORGE_INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

template <class T>
OPFORGE_INLINE BitsOf<T> bits(T value) {
  return opforge::bit_cast<BitsOf<T>>(value);
}

template <class T>
OPFORGE_INLINE T infinity() {
  return static_cast<T>(opforge::bit_cast<float>(0x7f800000U));
}

template <class T>
OPFORGE_INLINE T quiet_nan() {
  return static_cast<T>(opforge::bit_cast<float>(0x7fc00000U));
}

template <class T>
OPFORGE_INLINE T highest() {
  if constexpr (kIsFloat<T>) {
    return infinity<T>();
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<T>(~uint64_t{0} >> (65 - 8 * sizeof(T)));
  } else {
    return static_cast<T>(~uint64_t{0});
  }
}

template <class T>
OPFORGE_INLINE T lowest() {
  if constexpr (kIsFloat<T>) {
    return -infinity<T>();
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<T>(-highest<T>() - 1);
  } else {
    return T{};
  }
}

// On the CPU floats are selected by mask: g++ 12 vectorises ?: with a constant arm poorly.
template <class T>
OPFORGE_INLINE T choose(bool condition, T yes, T no) {
#ifndef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    const uint32_t mask = -static_cast<uint32_t>(condition);
    return opforge::bit_cast<T>((bits(yes) & mask) | (bits(no) & ~mask));
  } else if constexpr (std::is_same_v<T, bool>) {
    return (condition & yes) | (!condition & no);
  }
#endif
  return condition ? yes : no;
}

template <class T>
OPFORGE_INLINE T magnitude(T value) {
  OPFORGE_BUILTIN(fabs, value)
}

// Between machine types. Integers wrap; float to integer saturates, and NaN gives 0.
template <class To, class From>
OPFORGE_INLINE To convert(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_same_v<From, bool> && kIsFloat<To>) {
    // By mask: g++ 12 does not vectorise the plain conversion.
    return opforge::bit_cast<To>(bits(To{1}) & -static_cast<BitsOf<To>>(value));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    const auto low = static_cast<From>(lowest<To>());
    const To half_range = highest<To>() / 2 + 1;
    const From limit = static_cast<From>(half_range) * 2;  // Exact, unlike highest<To>().
    const bool too_high = value >= limit;
    const From safe = choose(too_high | (value != value), From{}, choose(value < low, low, value));
    using Wide = std::conditional_t<sizeof(To) < 4, int32_t, To>;
    return too_high ? highest<To>() : static_cast<To>(static_cast<Wide>(safe));
  } else {
    return static_cast<To>(value);
  }
}

// To float32, with the last bit set where inexact. Rounding that result to a narrow float gives
// what rounding the original once would.
template <class From>
OPFORGE_INLINE float round_to_odd(From value) {
  if constexpr (sizeof(From) < 4 || std::is_same_v<From, float>) {
    return static_cast<float>(value);
  } else if constexpr (std::is_same_v<From, double>) {
    const auto nearest = static_cast<float>(value);
    const bool away = magnitude<double>(nearest) > magnitude(value);
    const bool inexact = away | (magnitude<double>(nearest) < magnitude(value));
    return opforge::bit_cast<float>((bits(nearest) - uint32_t{away}) | uint32_t{inexact});
  } else if constexpr (sizeof(From) == 4) {
    return round_to_odd(static_cast<double>(value));
  } else {
    // Beyond 53 bits, fold the 11 lowest into a sticky one, so that the double is exact.
    const From sticky = (value & 0x7ff) != 0 ? (value & ~From{0x7ff}) | 0x800 : value;
    const bool large = magnitude(static_cast<double>(value)) >= 0x1p53;
    return round_to_odd(static_cast<double>(large ? sticky : value));
  }
}

OPFORGE_INLINE float decode(uint32_t code, const FloatFormat& format) {
  const uint32_t size = code & (format.sign_bit - 1);
  const auto normal = opforge::bit_cast<float>((size << format.shift) + format.rebias);
  const float denormal = static_cast<float>(static_cast<int32_t>(size)) * format.quantum;
  const float finite = choose((size << format.shift) < (1U << 23), denormal, normal);
  const bool has_inf = format.specials == Specials::kIeee;
  const uint32_t inf_code = has_inf ? format.inf_code : ~0U;
  const float special = choose(size == inf_code, infinity<float>(), quiet_nan<float>());
  const float value = choose((size > format.max_code) | (code == format.nan_code), special, finite);
  return opforge::bit_cast<float>(bits(value) | (code != size ? 0x80000000U : 0));
}

// Rounds to nearest, ties to even.
OPFORGE_INLINE uint32_t encode(float value, const FloatFormat& format) {
  const uint32_t size = bits(value) & 0x7fffffffU;
  const uint32_t half = (1U << (format.shift - 1)) - 1 + (size >> format.shift & 1);
  const uint32_t normal = (size - format.rebias + half) >> format.shift;
  const float magic = format.quantum * 0x1p23F;  // Adding it rounds to a multiple of the quantum.
  const uint32_t denormal = bits(magnitude(value) + magic) - bits(magic);
  uint32_t code = size < format.rebias + (1U << 23) ? denormal : normal;
  code = code > format.max_code ? format.overflow_code : code;
  code = size == 0x7f800000U ? format.inf_code : code;
  code = size > 0x7f800000U ? format.nan_code : code;
  const uint32_t zero_sign = format.specials == Specials::kFnuz ? 0 : format.sign_bit;
  const uint32_t sign = code == 0 ? zero_sign : format.sign_bit;
  return code | (bits(value) != size ? sign : 0);
}

OPFORGE_INLINE float decode(Bfloat16 value) {
  return opforge::bit_cast<float>(uint32_t{value.code} << 16);
}

OPFORGE_INLINE Bfloat16 encode_bfloat16(float value) {
#if OPFORGE_ON_GPU && __CUDA_ARCH__ >= 800
  uint16_t code;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return {code};
#else
  const uint32_t rounded = bits(value) + 0x7fff + (bits(value) >> 16 & 1);
  return {static_cast<uint16_t>((value != value ? bits(value) | 0x400000 : rounded) >> 16)};
#endif
}

OPFORGE_INLINE float decode(Float16 value) {
#if OPFORGE_ON_GPU
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.code));
  return wide;
#else
  constexpr FloatFormat kFormat = narrow_format(5, 10, 15, Specials::kIeee, Overflow::kInf);
  return decode(value.code, kFormat);
#endif
}

OPFORGE_INLINE Float16 encode_float16(float value) {
#if OPFORGE_ON_GPU
  uint16_t code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return {code};
#else
  constexpr FloatFormat kFormat = narrow_format(5, 10, 15, Specials::kIeee, Overflow::kInf);
  return {static_cast<uint16_t>(encode(value, kFormat))};
#endif
}

// To a float dtype whose compute type is To. A narrow one rounds the value to its own precision.
template <class To, class From>
OPFORGE_INLINE To convert(From value, const FloatFormat& format) {
  if (format.sign_bit == 0) return convert<To>(value);
  return convert<To>(decode(encode(round_to_odd(value), format), format));
}

// Calls visit(T{}) with the C++ type of a machine Repr.
template <class Visit>
OPFORGE_INLINE auto visit_machine_type(Repr repr, Visit visit) {
  // clang-format off
  switch (repr) {
    case Repr::kBool: return visit(bool{});
    case Repr::kInt8: return visit(int8_t{});
    case Repr::kInt16: return visit(int16_t{});
    case Repr::kInt32: return visit(int32_t{});
    case Repr::kInt64: return visit(int64_t{});
    case Repr::kUint8: return visit(uint8_t{});
    case Repr::kUint16: return visit(uint16_t{});
    case Repr::kUint32: return visit(uint32_t{});
    case Repr::kUint64: return visit(uint64_t{});
    case Repr::kFloat32: return visit(float{});
    default: return visit(double{});
  }
  // clang-format on
}

template <class T>
consteval Repr repr_of() {
  constexpr int kLog2Bytes = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  if (std::is_same_v<T, bool>) return Repr::kBool;
  if (kIsFloat<T>) return sizeof(T) == 4 ? Repr::kFloat32 : Repr::kFloat64;
  const Repr one_byte = std::is_signed_v<T> ? Repr::kInt8 : Repr::kUint8;
  return static_cast<Repr>(static_cast<int>(one_byte) + kLog2Bytes);
}

// Calls visit with the element at `index`, as a machine type; narrow floats arrive as float.
template <class Visit>
OPFORGE_INLINE auto visit_element(const void* data, int64_t index, Repr repr,
                                  const FloatFormat& format, Visit visit) {
  if (repr >= Repr::kFloat16) {
    if (repr == Repr::kNarrow8) {
      return visit(decode(static_cast<const uint8_t*>(data)[index], format));
    }
    const uint16_t code = static_cast<const uint16_t*>(data)[index];
    if (repr == Repr::kNarrow16) return visit(decode(code, format));
    return visit(repr == Repr::kFloat16 ? decode(Float16{code}) : decode(Bfloat16{code}));
  }
  return visit_machine_type(repr, [&](auto type) {
    using T = decltype(type);
    return visit(convert<T>(static_cast<const Stored<T>*>(data)[index]));
  });
}

template <class From>
OPFORGE_INLINE void store_element(void* data, int64_t index, Repr repr, const FloatFormat& format,
                                  From value) {
  if (repr >= Repr::kFloat16) {
    const uint32_t code = encode(round_to_odd(value), format);
    if (repr == Repr::kNarrow8) {
      static_cast<uint8_t*>(data)[index] = static_cast<uint8_t>(code);
    } else {
      static_cast<uint16_t*>(data)[index] = static_cast<uint16_t>(code);
    }
    return;
  }
  visit_machine_type(repr, [&](auto type) {
    using T = decltype(type);
    static_cast<Stored<T>*>(data)[index] = convert<T>(value);
  });
}

}  // namespace opforge
