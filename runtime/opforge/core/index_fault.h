#pragma once

#include <cstdint>
#include <string>

#include "opforge/core/text.h"

namespace opforge {

// An index that was out of range. A GPU leaves one in host memory, where the host finds it later.
struct IndexFault {
  int64_t index;
  int64_t size;
  bool is_signed;
  const char* op;  // Null if there was none.
};

inline std::string to_string(const IndexFault& fault) {
  const std::string index =
      fault.is_signed ? text(fault.index) : text(static_cast<uint64_t>(fault.index));
  return text("index ", index, " is out of range for an axis of size ", fault.size);
}

}  // namespace opforge
