// The passes with which the CPU's loop runs a functor: see math/pass.h.
#pragma once

#include "opforge/kernels/cpu/draws.h"
#include "opforge/kernels/math/pass.h"

namespace opforge::cpu {
// Each instruction set must keep its own copy of everything here.
namespace {  // NOLINT(google-build-namespaces)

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
    return math::unit_interval(draws[nth].words[draws[nth].first + i]);
  }

  const Draw* draws;
  size_t i;
  uint32_t missed = 0;
};

}  // namespace
}  // namespace opforge::cpu
