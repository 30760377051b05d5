// Transposes a square of vectors in registers. Compiled once per instruction set.
#pragma once

#include <utility>

#include "opforge/core/macros.h"
#include "opforge/kernels/cpu/vector.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

// The lanes of the two vectors' lower or upper halves, in turn.
template <size_t First, class V, size_t... I>
OPFORGE_INLINE V zip(V a, V b, std::index_sequence<I...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (First + I / 2 + I % 2 * sizeof...(I))...);
}

// Each round of zips rotates the bits of (row, column) by one.
template <class Row, size_t Side>
OPFORGE_INLINE void transpose_vectors(Row (&rows)[Side]) {
#pragma GCC unroll 4
  for (size_t round = 1; round < Side; round *= 2) {
    Row next[Side];
#pragma GCC unroll 8
    for (size_t i = 0; i < Side / 2; ++i) {
      constexpr auto kLanes = std::make_index_sequence<Side>();
      next[2 * i] = zip<0>(rows[i], rows[i + Side / 2], kLanes);
      next[2 * i + 1] = zip<Side / 2>(rows[i], rows[i + Side / 2], kLanes);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < Side; ++i) rows[i] = next[i];
  }
}

}  // namespace
}  // namespace opforge::cpu
