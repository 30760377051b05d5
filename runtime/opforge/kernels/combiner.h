// The ways in which a reduction joins two values. `any` and `all` are max and min of bools.
#pragma once

#include "opforge/kernels/arithmetic.h"

namespace opforge {

enum class Combiner : uint8_t { kSum, kProd, kMax, kMin };
inline constexpr int kCombiners = 4;

template <class T>
OPFORGE_INLINE T combine(Combiner combiner, T a, T b) {
  if (combiner == Combiner::kSum) return math::add(a, b);
  if (combiner == Combiner::kProd) return math::multiply(a, b);
  return combiner == Combiner::kMax ? math::maximum(a, b) : math::minimum(a, b);
}

// A sum starts from -0, the only zero that leaves both zeros as they are.
template <class T>
OPFORGE_INLINE T identity(Combiner combiner) {
  if (combiner == Combiner::kSum) return math::negative(T{});
  if (combiner == Combiner::kProd) return T{1};
  return combiner == Combiner::kMax ? lowest<T>() : highest<T>();
}

}  // namespace opforge
