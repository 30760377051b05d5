// The numbers of math::philox for a whole granule. Four neighbours share one block of words, which
// is computed only once here.
#pragma once

#include "opforge/kernels/cpu/vector.h"
#include "opforge/kernels/functor.h"
#include "opforge/kernels/philox.h"

namespace opforge::cpu {
// Each instruction set must keep its own copy of everything here.
namespace {  // NOLINT(google-build-namespaces)

inline constexpr size_t kWordLanes = kVectorBytes / sizeof(uint64_t);

// A word is the low half of a lane. The high half may hold anything.
using WordLanes = uint64_t __attribute__((vector_size(8 * kWordLanes)));

// g++ 12 does not find this instruction, and takes three times as long without it.
OPFORGE_INLINE WordLanes wide_product(WordLanes words, uint64_t factor) {
#if defined(__AVX2__)
  asm("vpmuludq %2, %1, %0" : "=v"(words) : "v"(words), "v"(WordLanes{} + factor));
#elif defined(__x86_64__)
  asm("pmuludq %1, %0" : "+x"(words) : "x"(WordLanes{} + factor));
#else
  words = (words & 0xffffffffU) * factor;
#endif
  return words;
}

OPFORGE_INLINE WordLanes load_lanes(const uint64_t* from) {
  WordLanes lanes;
  __builtin_memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

// A block for each lane: its first two words go to `front`, and the others to `back`.
OPFORGE_INLINE void philox_lanes(WordLanes block, WordLanes seed, WordLanes offset, uint64_t* front,
                                 uint64_t* back) {
  WordLanes a = block, b = block >> 32, c = offset, d = offset >> 32;
#pragma GCC unroll 10
  for (uint64_t round = 0; round < 10; ++round) {
    const WordLanes first = wide_product(a, math::kPhiloxFactor0);
    const WordLanes second = wide_product(c, math::kPhiloxFactor1);
    a = (second >> 32) ^ b ^ (seed + round * math::kPhiloxKeyStep0);
    b = second;
    c = (first >> 32) ^ d ^ ((seed >> 32) + round * math::kPhiloxKeyStep1);
    d = first;
  }
  const WordLanes pairs[] = {(a & 0xffffffffU) | b << 32, (c & 0xffffffffU) | d << 32};
  __builtin_memcpy(front, &pairs[0], sizeof(WordLanes));
  __builtin_memcpy(back, &pairs[1], sizeof(WordLanes));
}

// One of a functor's random numbers, for each element of a granule.
struct alignas(64) Draw {
  uint64_t index[kGranule], seed[kGranule], offset[kGranule];
  uint32_t words[kGranule + 4 * kWordLanes];
  size_t first;  // Where the granule starts within `words`.
};

// Whether the indices count up, with one seed and one offset.
OPFORGE_INLINE bool is_run(const Draw& draw) {
  uint64_t differences = 0;
  for (size_t i = 0; i < kGranule; ++i) {
    differences |= (draw.index[i] ^ (draw.index[0] + i)) | (draw.seed[i] ^ draw.seed[0]) |
                   (draw.offset[i] ^ draw.offset[0]);
  }
  return differences == 0;
}

OPFORGE_INLINE void fill_run(Draw& draw) {
  static constexpr uint64_t kSteps[] = {0, 4, 8, 12, 16, 20, 24, 28};
  const WordLanes index = draw.index[0] + load_lanes(kSteps);
  const WordLanes seed = draw.seed[0] + WordLanes{}, offset = draw.offset[0] + WordLanes{};
  const size_t first = draw.first = draw.index[0] & 3;
  for (size_t i = 0; i < first + kGranule; i += 4 * kWordLanes) {
    uint64_t front[kWordLanes], back[kWordLanes], blocks[2 * kWordLanes];
    philox_lanes((index + i) >> 2, seed, offset, front, back);
    for (size_t lane = 0; lane < kWordLanes; ++lane) {
      blocks[2 * lane] = front[lane];
      blocks[2 * lane + 1] = back[lane];
    }
    __builtin_memcpy(draw.words + i, blocks, sizeof blocks);
  }
}

OPFORGE_INLINE void fill_scattered(Draw& draw) {
  uint64_t front[kGranule], back[kGranule];
  for (size_t i = 0; i < kGranule; i += kWordLanes) {
    philox_lanes(load_lanes(draw.index + i) >> 2, load_lanes(draw.seed + i),
                 load_lanes(draw.offset + i), front + i, back + i);
  }
  draw.first = 0;
  for (size_t i = 0; i < kGranule; ++i) {
    const uint64_t pair = choose((draw.index[i] & 2) != 0, back[i], front[i]);
    draw.words[i] = choose((draw.index[i] & 1) != 0, math::high(pair), math::low(pair));
  }
}

[[maybe_unused, gnu::noinline]] inline void fill_words(Draw& draw) {
  if (is_run(draw)) {
    fill_run(draw);
  } else {
    fill_scattered(draw);
  }
}

}  // namespace
}  // namespace opforge::cpu
