// Sorts several rows at once, one in each lane of a vector. sort_network.cc is compiled once per
// instruction set.
#pragma once

#include "opforge/native/sort_key.h"

namespace opforge::native {

inline constexpr int kNetworkIndexBits = 13;
inline constexpr int kLongestNetwork = 1 << kNetworkIndexBits;
inline constexpr int kMostNetworkLanes = 8;

// The doubles that a sort needs, from an address that is a multiple of 64.
constexpr int64_t network_room(int64_t length, int lanes) {
  return (length + length / 32 + 64) * lanes;
}

template <class Code>
struct NetworkRows {
  const Code* rows[kMostNetworkLanes];
  int64_t* orders[kMostNetworkLanes];  // Two lanes may have the same row.
  int64_t row_stride;
  int64_t order_stride;
  int length;
  double* room;
};

template <class Code>
struct Network {
  void (*sort)(const NetworkRows<Code>& rows, const SortKey<Code>& key);
};

struct Networks : Network<uint8_t>, Network<uint16_t>, Network<uint32_t> {
  int lanes;
};

}  // namespace opforge::native
