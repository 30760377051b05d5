// Tests of 64 elements at a time, as bits, so that a loop can jump from one that passes to the
// next.
#pragma once

#include "opforge/native/sort_key.h"

namespace opforge::native {

inline constexpr int64_t kWordFlags = 64;

template <class Code>
struct KeyLoop {
  // Bit i says whether key(codes[i]) < bar. `count` is at most kWordFlags.
  uint64_t (*below)(const Code* codes, int64_t count, const SortKey<Code>& key, Code bar);
};

// flags.cc is compiled once per instruction set.
struct FlagLoops : KeyLoop<uint8_t>, KeyLoop<uint16_t>, KeyLoop<uint32_t>, KeyLoop<uint64_t> {
  // Sets a bit for each byte that is not zero, and gives their number.
  int64_t (*pack)(uint64_t* words, const uint8_t* bytes, int64_t count);
  // Lists the positions of the bits that are set. The first bit has the position `first`.
  void (*list)(int64_t* positions, const uint64_t* words, int64_t word_count, int64_t first);
};

// Those of the current instruction set.
const FlagLoops& flag_loops();

}  // namespace opforge::native
