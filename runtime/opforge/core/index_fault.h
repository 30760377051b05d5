#pragma once

#include "opforge/core/macros.h"
#include "opforge/core/standard.h"

namespace opforge {

// A place in a kernel with subscripts that can fail.
struct FaultSite {
  enum Kind : uint8_t {
    kData,   // A subscript from data: an IndexError.
    kBare,   // A bare index: a ValueError.
    kEmpty,  // A search among no terms: a ValueError.
  };

  Kind kind;
  const char* text;
};

// An index that was out of range. A GPU leaves one in host memory, where the host finds it later.
struct IndexFault {
  int64_t index;
  int64_t size;
  bool is_signed;
  const char* op;  // Null if there was none.
  const FaultSite* site = nullptr;
};

[[noreturn]] void throw_fault(const IndexFault& fault);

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
