#pragma once

#include "opforge/core/macros.h"
#include "opforge/core/standard.h"

namespace opforge {

// An index that was out of range. A GPU leaves one in host memory, where the host finds it later.
struct IndexFault {
  int64_t index;
  int64_t size;
  bool is_signed;
  const char* op;  // Null if there was none.
};

// For an int64_t or a uint64_t. A negative index counts from the end.
template <class Index>
OPFORGE_INLINE bool lies_within(Index index, int64_t size) {
  if constexpr (std::is_signed_v<Index>) return index >= -size && index < size;
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

template <class Index>
OPFORGE_INLINE IndexFault fault_of(Index index, int64_t size, const char* op = nullptr) {
  return {static_cast<int64_t>(index), size, std::is_signed_v<Index>, op};
}

}  // namespace opforge
