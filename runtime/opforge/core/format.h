// How a dtype's values lie in memory. Kernels know this much of a dtype and no more.
#pragma once

#include "opforge/core/standard.h"

namespace opforge {

enum class Kind : uint8_t { kBool, kInt, kUint, kFloat };

// The first kMachineReprs are C++ types, in which kernels compute. The rest are narrow floats:
// two that hardware converts, and any other of 8 or 16 bits, described by a FloatFormat.
enum class Repr : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat32,
  kFloat64,
  kFloat16,
  kBfloat16,
  kNarrow8,
  kNarrow16,
};
inline constexpr int kMachineReprs = 11;
inline constexpr int kNarrowReprs = 4;

enum class Specials : uint8_t {
  kIeee,  // The top exponent holds the infinities and NaNs.
  kNan,   // No infinities; all ones is NaN.
  kFnuz,  // No infinities; negative zero's code is NaN.
};

// What a finite value beyond the largest one becomes.
enum class Overflow : uint8_t { kInf, kNan, kSaturate };

// A narrow float, as the constants that its branch-free conversions need. Codes have no sign.
struct FloatFormat {
  uint32_t sign_bit = 0;  // Zero when the dtype is no narrow float.
  uint32_t shift = 0;     // Mantissa bits that float32 has more.
  uint32_t rebias = 0;    // Added to a shifted code, gives float32's bits.
  uint32_t max_code = 0;
  uint32_t nan_code = 0;
  uint32_t overflow_code = 0;
  uint32_t inf_code = 0;  // What an infinity becomes.
  float quantum = 0;      // The smallest denormal.
  Specials specials = Specials::kIeee;

  bool operator==(const FloatFormat&) const = default;
};

constexpr FloatFormat narrow_format(int exponent, int mantissa, int bias, Specials specials,
                                    Overflow overflow) {
  FloatFormat format;
  format.specials = specials;
  format.sign_bit = 1U << (exponent + mantissa);
  format.shift = 23 - mantissa;
  format.rebias = static_cast<uint32_t>(127 - bias) << 23;
  const uint32_t all_ones = format.sign_bit - 1;
  const uint32_t top_exponent = all_ones >> mantissa << mantissa;
  if (specials == Specials::kIeee) {
    format.max_code = top_exponent - 1;
    format.nan_code = top_exponent | 1U << (mantissa - 1);
  } else {
    format.max_code = specials == Specials::kNan ? all_ones - 1 : all_ones;
    format.nan_code = format.max_code + 1;
  }
  format.overflow_code = overflow == Overflow::kSaturate ? format.max_code
                         : overflow == Overflow::kNan    ? format.nan_code
                                                         : format.max_code + 1;
  format.inf_code = specials == Specials::kIeee ? top_exponent : format.overflow_code;
  double quantum = 2;
  for (int i = 0; i < bias + mantissa; ++i) quantum /= 2;
  format.quantum = static_cast<float>(quantum);
  return format;
}

// A dtype is identified by the address of its DTypeInfo, so any catalogue can add one.
struct DTypeInfo {
  const char* name = nullptr;
  Kind kind = Kind::kBool;
  uint8_t bytes = 0;
  Repr repr = Repr::kBool;
  Repr compute = Repr::kBool;
  FloatFormat format = {};
};

}  // namespace opforge
