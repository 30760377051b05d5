// The default CPU allocator. Faulting fresh pages in costs several times what most kernels do, so
// large blocks are kept for reuse and backed by huge pages.
#pragma once

#include <cstddef>

namespace opforge {

inline constexpr size_t kDefaultCpuCacheLimit = size_t{2} << 30;

// Bytes of freed blocks that may be kept. The oldest go first.
void set_cpu_cache_limit(size_t bytes);
size_t cpu_cached_bytes();

namespace cpu_cache {

// 64-byte aligned. When memory is short it empties the cache, retries, then throws MemoryError.
void* allocate(size_t bytes);
void release(void* data, size_t bytes) noexcept;
void clear();

}  // namespace cpu_cache
}  // namespace opforge
