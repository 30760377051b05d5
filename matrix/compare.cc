// Compares codes, not converted values, so the verdict does not rest on the library's conversions.
#include "matrix/compare.h"

#include <cstring>

#include "opforge/core/text.h"

namespace opforge::matrix {
namespace {

class Codes {
 public:
  explicit Codes(DType dtype) : dtype_(dtype), sign_(uint64_t{1} << (8 * dtype.bytes() - 1)) {
    const FloatFormat& format = dtype.info()->format;
    if (dtype.is_float() && !dtype.is_narrow()) {
      largest_ = dtype.bytes() == 4 ? 0x7f800000 : 0x7ff0000000000000;
    } else if (dtype.is_narrow() && format.specials == Specials::kFnuz) {
      odd_nan_ = sign_;
    } else if (dtype.is_narrow()) {
      largest_ = format.specials == Specials::kNan ? sign_ - 2 : format.inf_code;
    }
    flip_ = dtype.is_float() || dtype.kind() == Kind::kInt ? sign_ : 0;
    negative_flip_ = dtype.is_float() ? sign_ - 1 : 0;
  }

  bool admits(uint64_t low, uint64_t high, uint64_t code) const {
    if (is_nan(low)) return !is_nan(high) || is_nan(code);
    return !is_nan(code) && rank(low) <= rank(code) && rank(code) <= rank(high);
  }

  std::string show(uint64_t code) const {
    return dtype_.kind() == Kind::kBool ? text(code) : text(load_scalar(&code, dtype_));
  }

 private:
  bool is_nan(uint64_t code) const { return (code & (sign_ - 1)) > largest_ || code == odd_nan_; }

  // Rises with the value. Negative zero comes just before zero.
  uint64_t rank(uint64_t code) const {
    return code ^ flip_ ^ (negative_flip_ * static_cast<uint64_t>((code & sign_) != 0));
  }

  DType dtype_;
  uint64_t sign_;
  uint64_t largest_ = UINT64_MAX;  // Of the codes without their sign that are not NaN.
  std::optional<uint64_t> odd_nan_;
  uint64_t flip_;
  uint64_t negative_flip_;
};

Ints coordinates(int64_t index, Shape shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    index /= std::exchange(shape[axis], index % shape[axis]);
  }
  return shape;
}

}  // namespace

std::string first_wrong_element(const std::string& bytes, const OutputData& expected) {
  const int64_t count = element_count(expected.shape);
  if (expected.low == expected.high && bytes == std::string_view(expected.low, bytes.size())) {
    return {};
  }
  const Codes codes(expected.dtype);
  return with_width(expected.dtype, [&](auto width) -> std::string {
    const auto at = [width](const char* data, int64_t index) {
      uint64_t code = 0;
      std::memcpy(&code, data + index * width, width);
      return code;
    };
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t got = at(bytes.data(), i);
      const uint64_t low = at(expected.low, i);
      const uint64_t high = at(expected.high, i);
      if (codes.admits(low, high, got)) continue;
      return text("element ", coordinates(i, expected.shape), " is ", codes.show(got),
                  "; expected ", codes.show(low),
                  low == high ? "" : text(" to ", codes.show(high)));
    }
    return {};
  });
}

}  // namespace opforge::matrix
