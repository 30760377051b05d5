// The passes with which the CPU's loop runs a functor: see math/pass.h.
#pragma once

#include "opforge/kernels/functor.h"
#include "opforge/kernels/math/pass.h"

namespace opforge::cpu {
// Each instruction set must keep its own copy of everything here.
namespace {  // NOLINT(google-build-namespaces)

// One of a functor's random numbers, for each element of a granule.
struct alignas(64) Draw {
  int64_t index[kGranule], seed[kGranule], offset[kGranule];
  float numbers[kGranule + 4];
  size_t first;  // Where the granule starts within `numbers`.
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

OPFORGE_INLINE void fill_block(Draw& draw, size_t nth) {
  const math::PhiloxWords words =
      math::philox_block(draw.index[0] + 4 * nth, draw.seed[0], draw.offset[0]);
  draw.numbers[4 * nth] = math::unit_interval(words.a);
  draw.numbers[4 * nth + 1] = math::unit_interval(words.b);
  draw.numbers[4 * nth + 2] = math::unit_interval(words.c);
  draw.numbers[4 * nth + 3] = math::unit_interval(words.d);
}

// Four neighbours in a run share one block, which is then computed only once.
[[maybe_unused, gnu::noinline]] inline void fill(Draw& draw) {
  if (is_run(draw)) {
    draw.first = draw.index[0] & 3;
    for (size_t nth = 0; nth < kGranule / 4; ++nth) fill_block(draw, nth);
    if (draw.first != 0) fill_block(draw, kGranule / 4);
    return;
  }
  draw.first = 0;
  for (size_t i = 0; i < kGranule; ++i) {
    draw.numbers[i] = math::philox(draw.index[i], draw.seed[i], draw.offset[i]);
  }
}

// Notes which random numbers element i asks for. Its results are unused, so the compiler drops the
// rest of the functor.
struct Asking {
  OPFORGE_INLINE static bool escapes(bool /*is_rare*/) { return false; }
  OPFORGE_INLINE float draw(int nth, int64_t index, int64_t seed, int64_t offset) const {
    draws[nth].index[i] = index;
    draws[nth].seed[i] = seed;
    draws[nth].offset[i] = offset;
    return 0;
  }

  Draw* draws;
  size_t i;
};

// Never calls libm, which would keep the loop scalar, but notes that element i needs it.
struct Vectorised {
  OPFORGE_INLINE bool escapes(bool is_rare) {
    missed |= -static_cast<uint32_t>(is_rare);
    return false;
  }
  OPFORGE_INLINE float draw(int nth, int64_t /*index*/, int64_t /*seed*/,
                            int64_t /*offset*/) const {
    return draws[nth].numbers[draws[nth].first + i];
  }

  const Draw* draws;
  size_t i;
  uint32_t missed = 0;
};

}  // namespace
}  // namespace opforge::cpu
