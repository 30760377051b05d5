#pragma once

#include <cstdint>

#include "opforge/core/macros.h"

namespace opforge::cpu {

// For a run too short to repay a call of memcpy.
// `bytes` is from 1 to twice Piece, and goes in two pieces that may overlap.
template <int64_t Piece>
OPFORGE_INLINE void copy_short(char* to, const char* from, int64_t bytes) {
  if constexpr (Piece > 1) {
    if (bytes < Piece) return copy_short<Piece / 2>(to, from, bytes);
  }
  __builtin_memcpy(to, from, Piece);
  __builtin_memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
}

}  // namespace opforge::cpu
