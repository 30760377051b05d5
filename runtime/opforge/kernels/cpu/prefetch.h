#pragma once

#include <cstdint>

#include "opforge/core/macros.h"

namespace opforge::cpu {

inline constexpr int32_t kPrefetchDistance = 4096;
inline constexpr int64_t kCacheLine = 64;

// Asks for the memory that lies some way past [at, at + bytes). A prefetch never faults. A burst of
// them stalls the core, so the fastest paths spread them through their loops.
OPFORGE_INLINE void prefetch_ahead(const void* at, int64_t bytes,
                                   int32_t distance = kPrefetchDistance) {
  const char* ahead = static_cast<const char*>(at) + distance;
  for (int64_t i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(ahead + i, 0, 2);
}

}  // namespace opforge::cpu
