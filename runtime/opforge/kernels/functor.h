// What generated functors and the skeletons agree on. A functor computes one element:
//
//   struct F {
//     using Inputs = Types<float, bool>;
//     using Outputs = Types<float>;
//     explicit F(const Constants&);
//     void operator()(float x, bool mask, float& y) const;
//   };
#pragma once

#include <cstddef>

#include "opforge/core/dtype.h"

namespace opforge {

template <class... T>
struct Types {};

// What does not vary over the elements of one call.
struct Constants {
  const Scalar* values = nullptr;
  const DType* types = nullptr;  // The op's type variables.
};

namespace cpu {

// Every loop runs over a multiple of this, so that none has a tail.
inline constexpr int64_t kGranule = 64;

// Operands are contiguous, inputs first. An output either is an input or does not overlap it.
using Loop = void (*)(void* const* operands, const Constants& constants, size_t count);

}  // namespace cpu

// The runtime's own functors.
template <class T>
struct Identity {
  using Inputs = Types<T>;
  using Outputs = Types<T>;
  OPFORGE_INLINE explicit Identity(const Constants& /*unused*/) {}
  OPFORGE_INLINE void operator()(T x, T& y) const { y = x; }
};

template <class T>
struct Accumulate {
  using Inputs = Types<T, T>;
  using Outputs = Types<T>;
  OPFORGE_INLINE explicit Accumulate(const Constants& /*unused*/) {}
  OPFORGE_INLINE void operator()(T a, T b, T& y) const { y = a + b; }
};

}  // namespace opforge
