// How kernels treat memory that is larger than the cache.
#pragma once

#include <cstdint>
#include <optional>

namespace opforge::cpu {

enum class Traffic : uint8_t {
  kCached,    // Plain loads and stores.
  kPrefetch,  // Inputs and outputs are prefetched.
  kStream,    // Inputs are prefetched; outputs bypass the cache, which saves reading them first.
};

Traffic traffic_for(int64_t bytes_read, int64_t bytes_written);

// Lets tests take every path on small tensors and on any processor.
void force_traffic(std::optional<Traffic> traffic);

// Streaming stores are not ordered: a thread calls this before others may read what it wrote.
void finish_traffic(Traffic traffic);

// What makes it worth waking another thread: elements to compute, or bytes to move.
inline constexpr int64_t kElementsPerThread = 32768;
inline constexpr int64_t kCostlyElementsPerThread = 4096;
inline constexpr int64_t kBytesPerThread = 256 << 10;

}  // namespace opforge::cpu
