// Values as error messages show them, spelled as in Python and the catalogue.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "opforge/core/device.h"
#include "opforge/core/dtype.h"
#include "opforge/core/index_fault.h"
#include "opforge/core/shape.h"

namespace opforge {

inline std::string to_string(std::string_view text) { return std::string(text); }
std::string to_string(Scalar value);
std::string to_string(DType dtype);
std::string to_string(Device device);
std::string to_string(const Ints& values);
std::string to_string(const Pair& pair);
std::string to_string(const Pairs& pairs);
std::string to_string(const Floats& values);
std::string to_string(const IndexFault& fault);

template <class T>
std::string to_string(const std::optional<T>& value) {
  return value ? to_string(*value) : "None";
}

// A value that is yet to be spelled. With its type erased, a message costs little code.
class TextPart {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  TextPart(const char* letters) : value_(letters) {}
  template <class T>
  TextPart(const T& value)
      : value_(&value),
        spell_([](const void* erased) { return to_string(*static_cast<const T*>(erased)); }) {}
  // NOLINTEND(google-explicit-constructor)

  std::string spelled() const {
    return spell_ != nullptr ? spell_(value_) : static_cast<const char*>(value_);
  }

 private:
  const void* value_;
  std::string (*spell_)(const void*) = nullptr;
};

std::string joined(std::initializer_list<TextPart> parts);

template <class... Parts>
__attribute__((always_inline)) inline std::string text(const Parts&... parts) {
  return joined({parts...});
}

// "a, b, c", cut short where a message would grow too long to read.
template <class Items>
std::string comma_separated(const Items& items) {
  constexpr size_t kMostShown = 16;
  std::string result;
  size_t shown = 0;
  for (const auto& item : items) {
    if (shown == kMostShown) return text(result, ", and ", items.size() - shown, " more");
    result += text(shown++ > 0 ? ", " : "", item);
  }
  return result;
}

}  // namespace opforge
