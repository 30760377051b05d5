// Values as error messages show them, spelled as in Python and the catalogue.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "opforge/core/device.h"
#include "opforge/core/dtype.h"
#include "opforge/core/shape.h"

namespace opforge {

inline std::string to_string(std::string_view text) { return std::string(text); }
std::string to_string(Scalar value);
std::string to_string(DType dtype);
std::string to_string(Device device);
std::string to_string(const Ints& values);
std::string to_string(const Pair& pair);
std::string to_string(const Pairs& pairs);

template <class T>
std::string to_string(const std::optional<T>& value) {
  return value ? to_string(*value) : "None";
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  ((result += to_string(parts)), ...);
  return result;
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
