// Some functions are faster for a whole granule than element by element. A functor that calls one
// takes a pass, through which the CPU's loop does that work. Everything else uses `Plain`.
#pragma once

#include "opforge/kernels/philox.h"

namespace opforge::math {

struct Plain {
  // Whether to call libm for a rare argument, that the polynomial does not cover.
  OPFORGE_INLINE static bool escapes(bool is_rare) { return is_rare; }

  // The functor's nth random number.
  OPFORGE_INLINE static float draw(int /*nth*/, int64_t index, int64_t seed, int64_t offset) {
    return philox(index, seed, offset);
  }
};

}  // namespace opforge::math
