// An operand's form is how its elements lie in memory. A kernel is compiled for the forms of its
// operands, which are types on the GPU and numbers on the host. Machine types, Float16 and Bfloat16
// are forms, and so are those below.
#pragma once

#include "opforge/kernels/functor.h"

namespace opforge::cuda {

// It has no memory: each element's value is its offset.
struct Position {
  int64_t offset;
};

// Any other float of 8 or 16 bits. Its FloatFormat is an argument, so all share one kernel.
template <class Code>
struct Narrow {
  Code narrow;
};

// An input that is cast to another dtype as it is loaded.
template <class Own, class Cast>
struct Rounded {
  using From = Own;
  using Through = Cast;
  Stored<Own> unrounded;
};

// An output of a row program that is added up over the rows.
template <class T>
struct Summed {
  T sum;
};

// The low four bits are the Repr in memory.
using Form = uint16_t;
inline constexpr Form kRoundedForm = 1 << 8;  // The next four bits are then the cast's Repr.
inline constexpr Form kSummedForm = 1 << 9;
inline constexpr Form kPositionForm = 1 << 10;
// Of an absent input or a dropped output, which any kernel serves.
inline constexpr Form kAnyForm = 0xffff;

OPFORGE_INLINE constexpr Form rounded_form(Repr own, Repr cast) {
  return static_cast<Form>(static_cast<int>(own) | static_cast<int>(cast) << 4 | kRoundedForm);
}

// Of an element in memory.
OPFORGE_INLINE constexpr int width_of(Form form) {
  constexpr uint64_t kWidths = 0x212284842184211;  // A digit for each Repr, the first one last.
  return form == kPositionForm ? 0 : static_cast<int>(kWidths >> 4 * (form & 15) & 15);
}

template <class X>
OPFORGE_HOST_DEVICE constexpr Form form_of() {
  if constexpr (std::is_same_v<X, Position>) {
    return kPositionForm;
  } else if constexpr (requires(X x) { x.sum; }) {
    return form_of<decltype(X::sum)>() | kSummedForm;
  } else if constexpr (requires(X x) { x.unrounded; }) {
    return rounded_form(Repr(form_of<typename X::From>()), Repr(form_of<typename X::Through>()));
  } else if constexpr (requires(X x) { x.narrow; }) {
    return Form(sizeof(X) == 1 ? Repr::kNarrow8 : Repr::kNarrow16);
  } else if constexpr (std::is_class_v<X>) {
    return Form(std::is_same_v<X, Float16> ? Repr::kFloat16 : Repr::kBfloat16);
  } else {
    return Form(repr_of<X>());
  }
}

// The host and the kernels must agree on these, whichever compiler reads them.
static_assert(form_of<Summed<float>>() == (form_of<float>() | kSummedForm));
static_assert(form_of<Narrow<uint8_t>>() == Form(Repr::kNarrow8));
static_assert((form_of<Rounded<float, Float16>>() & kRoundedForm) != 0);

inline constexpr int kPackBytes = 16;

// The widest operand moves 16 bytes at a time, and the others as many elements. `skipped` has a bit
// for each operand that does not move in packs.
OPFORGE_INLINE constexpr int pack_lanes(const Form* forms, int count, uint32_t skipped = 0) {
  int widest = 1;
  for (int k = 0; k < count; ++k) {
    const bool moves = (skipped >> k & 1) == 0 && (forms[k] & kSummedForm) == 0;
    if (moves && width_of(forms[k]) > widest) widest = width_of(forms[k]);
  }
  return kPackBytes / widest;
}

}  // namespace opforge::cuda
