#pragma once

#include "opforge/core/convert.h"

namespace opforge {

// One number of any kind. A 64-bit integer stays exact: it never passes through a double.
class Scalar {
 public:
  Scalar() = default;

  // NOLINTBEGIN(google-explicit-constructor): a number is a Scalar.
  template <class T>
  requires std::is_arithmetic_v<T> Scalar(T value) {
    if constexpr (kIsFloat<T>) {
      kind_ = Kind::kFloat;
      bits_ = bits(static_cast<double>(value));
    } else {
      kind_ = std::is_same_v<T, bool> ? Kind::kBool
              : std::is_signed_v<T>   ? Kind::kInt
                                      : Kind::kUint;
      bits_ = convert<uint64_t>(value);
    }
  }
  // NOLINTEND(google-explicit-constructor)

  OPFORGE_INLINE Kind kind() const { return kind_; }

  // Calls function with the value as an int64_t, a uint64_t or a double.
  template <class Function>
  auto visit(Function function) const {
    if (kind_ == Kind::kFloat) return function(opforge::bit_cast<double>(bits_));
    return kind_ == Kind::kUint ? function(bits_) : function(static_cast<int64_t>(bits_));
  }

  // The value as a machine type, by the rules of `convert`.
  template <class T>
  OPFORGE_INLINE T as() const {
    if (kind_ == Kind::kFloat) return convert<T>(opforge::bit_cast<double>(bits_));
    return kind_ == Kind::kUint ? convert<T>(bits_) : convert<T>(static_cast<int64_t>(bits_));
  }

 private:
  uint64_t bits_ = 0;
  Kind kind_ = Kind::kInt;
};

}  // namespace opforge
