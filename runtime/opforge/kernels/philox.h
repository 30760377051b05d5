// Random numbers that depend only on where they are used: Philox4x32-10, from Salmon and others,
// "Parallel random numbers: as easy as 1, 2, 3" (2011).
#pragma once

#include "opforge/core/convert.h"

namespace opforge::math {

inline constexpr uint32_t kPhiloxFactor0 = 0xD2511F53U, kPhiloxFactor1 = 0xCD9E8D57U;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9U, kPhiloxKeyStep1 = 0xBB67AE85U;

struct PhiloxWords {
  uint32_t a, b, c, d;
};

OPFORGE_INLINE uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
OPFORGE_INLINE uint32_t high(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

template <int Rounds>
OPFORGE_INLINE PhiloxWords philox_rounds(PhiloxWords x, uint32_t key0, uint32_t key1) {
  if constexpr (Rounds == 0) {
    return x;
  } else {
    const uint64_t first = uint64_t{x.a} * kPhiloxFactor0;
    const uint64_t second = uint64_t{x.c} * kPhiloxFactor1;
    const PhiloxWords next = {high(second) ^ x.b ^ key0, low(second), high(first) ^ x.d ^ key1,
                              low(first)};
    return philox_rounds<Rounds - 1>(next, key0 + kPhiloxKeyStep0, key1 + kPhiloxKeyStep1);
  }
}

// In [0, 1), with 24 bits.
OPFORGE_INLINE float unit_interval(uint32_t word) {
  return static_cast<float>(static_cast<int32_t>(word >> 8)) * 0x1p-24F;
}

// The key is the seed and the counter is (index / 4, offset), so four
// neighbours share one block of words.
OPFORGE_INLINE float philox(int64_t index, int64_t seed, int64_t offset) {
  const uint64_t block = static_cast<uint64_t>(index) >> 2;
  const PhiloxWords x = philox_rounds<10>({low(block), high(block), low(offset), high(offset)},
                                          low(seed), high(seed));
  const bool is_odd = (low(index) & 1) != 0;
  const uint32_t word =
      choose((low(index) & 2) != 0, choose(is_odd, x.d, x.c), choose(is_odd, x.b, x.a));
  return unit_interval(word);
}

}  // namespace opforge::math
