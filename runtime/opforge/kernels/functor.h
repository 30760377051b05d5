// What generated functors and the loops around them agree on. A functor computes one element:
//
//   struct F {
//     using Inputs = Types<float, bool>;
//     using Outputs = Types<float>;
//     static constexpr int kValues = 0, kFormats = 0;  // The sizes of its Constants' arrays.
//     explicit F(const Constants&);
//     void operator()(float x, bool mask, float& y) const;
//   };
//
// It may also have `void prepare(float x, bool mask)`, which gets any one element first. That
// computes what depends only on inputs of rank 0. row.h describes the programs of rows.
#pragma once

#include "opforge/core/scalar.h"

namespace opforge {

template <class... T>
struct Types {
  static constexpr int kCount = sizeof...(T);
};

template <int N, class List>
struct NthOf;
template <int N, class T, class... Rest>
struct NthOf<N, Types<T, Rest...>> : NthOf<N - 1, Types<Rest...>> {};
template <class T, class... Rest>
struct NthOf<0, Types<T, Rest...>> {
  using type = T;
};
template <int N, class List>
using NthType = typename NthOf<N, List>::type;

// What does not vary over the elements of one call.
struct Constants {
  const Scalar* values = nullptr;
  const FloatFormat* formats = nullptr;  // Of the dtypes that it casts to.
};

// Picks one of two values by a condition that holds for a whole call. The compiler must not see
// that it does: it would copy the loop for each such condition, and leave some of the copies
// scalar.
class Choice {
 public:
  OPFORGE_INLINE explicit Choice(bool condition) : mask_(-uint64_t{condition}) {
#ifndef __CUDA_ARCH__
    asm("" : "+r"(mask_));
#endif
  }

  template <class T>
  OPFORGE_INLINE T operator()(T yes, T no) const {
#ifdef __CUDA_ARCH__
    return mask_ != 0 ? yes : no;
#else
    if constexpr (kIsFloat<T>) {
      return opforge::bit_cast<T>((*this)(bits(yes), bits(no)));
    } else {
      using Word = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      return static_cast<T>(no ^ ((yes ^ no) & static_cast<Word>(mask_)));
    }
#endif
  }

 private:
  uint64_t mask_;
};

// A stored element as a functor's argument.
template <class To, class From>
OPFORGE_INLINE To widen(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(decode(value));
  } else {
    return convert<To>(value);
  }
}

// A functor's result as a stored element.
template <class To, class From>
OPFORGE_INLINE Stored<To> narrow(From value) {
  if constexpr (std::is_same_v<To, Float16>) {
    return encode_float16(round_to_odd(value));
  } else if constexpr (std::is_same_v<To, Bfloat16>) {
    return encode_bfloat16(round_to_odd(value));
  } else {
    return convert<To>(value);
  }
}

namespace cpu {

// Every loop runs over a multiple of this, so that none has a tail.
inline constexpr int64_t kGranule = 64;

// How a loop moves through its operands.
struct Pace {
  uint16_t repeated = 0;    // A bit for each operand that is one granule, used again and again.
  uint16_t prefetched = 0;  // A bit for each whose memory it asks for, `distance` bytes ahead.
  int32_t distance = 0;
};

// Operands are contiguous, inputs first. An output either is an input or does not overlap it.
using Loop = void (*)(void* const* operands, const Constants& constants, size_t count, Pace pace);

}  // namespace cpu

// The runtime's own functors.
template <class T>
struct Identity {
  using Inputs = Types<T>;
  using Outputs = Types<T>;
  static constexpr int kValues = 0, kFormats = 0;
  OPFORGE_INLINE explicit Identity(const Constants& /*unused*/) {}
  OPFORGE_INLINE void operator()(T x, T& y) const { y = x; }
};

template <class T>
struct Accumulate {
  using Inputs = Types<T, T>;
  using Outputs = Types<T>;
  static constexpr int kValues = 0, kFormats = 0;
  OPFORGE_INLINE explicit Accumulate(const Constants& /*unused*/) {}
  OPFORGE_INLINE void operator()(T a, T b, T& y) const { y = a + b; }
};

}  // namespace opforge
