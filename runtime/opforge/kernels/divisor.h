// Divides many indices by one positive size, without the slow instruction for it.
#pragma once

#include "opforge/core/macros.h"
#include "opforge/core/standard.h"

namespace opforge {

// Indices below this are divided by a multiplication.
inline constexpr int64_t kSmallIndex = int64_t{1} << 31;

struct Divisor {
  int64_t value = 1;
  uint32_t magic = 1;
  uint32_t shift = 0;

  Divisor() = default;
  OPFORGE_INLINE explicit Divisor(int64_t divisor) : value(divisor) {
    while (shift < 31 && (int64_t{1} << shift) < divisor) ++shift;
    const int64_t excess = (int64_t{1} << shift) - divisor;
    magic = excess < 0 ? 0 : static_cast<uint32_t>((excess << 32) / divisor + 1);
  }

  // Both replace n by the quotient and return the remainder. This one needs n < kSmallIndex.
  OPFORGE_INLINE int32_t split(int32_t& n) const {
    const auto dividend = static_cast<uint32_t>(n);
    const uint32_t quotient =
        (static_cast<uint32_t>(uint64_t{dividend} * magic >> 32) + dividend) >> shift;
    n = static_cast<int32_t>(quotient);
    return static_cast<int32_t>(dividend - quotient * static_cast<uint32_t>(value));
  }

  OPFORGE_INLINE int64_t split(int64_t& n) const {
    const int64_t dividend = n;
    if (dividend < kSmallIndex) {
      auto small = static_cast<int32_t>(dividend);
      split(small);
      n = small;
    } else {
      n = dividend / value;
    }
    return dividend - n * value;
  }
};

}  // namespace opforge
