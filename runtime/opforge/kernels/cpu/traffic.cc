#include "opforge/kernels/cpu/traffic.h"

#include <atomic>

namespace opforge::cpu {
namespace {

constexpr int64_t kPrefetchFrom = 4 << 20;
// Below this the next op would find the output in the cache, had it not bypassed it.
constexpr int64_t kStreamFrom = 32 << 20;

constexpr int kNotForced = -1;
std::atomic<int> forced_traffic = kNotForced;

// One core of Intel's Skylake servers writes a third slower by streaming than by prefetching.
bool streaming_pays() {
#ifdef __x86_64__
  return !(__builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
           __builtin_cpu_is("cooperlake"));
#else
  return false;
#endif
}

}  // namespace

Traffic traffic_for(int64_t bytes_read, int64_t bytes_written) {
  const int forced = forced_traffic.load(std::memory_order_relaxed);
  if (forced != kNotForced) return static_cast<Traffic>(forced);
  if (bytes_read + bytes_written < kPrefetchFrom) return Traffic::kCached;
  return bytes_written >= kStreamFrom && streaming_pays() ? Traffic::kStream : Traffic::kPrefetch;
}

void force_traffic(std::optional<Traffic> traffic) {
  forced_traffic = traffic ? static_cast<int>(*traffic) : kNotForced;
}

void finish_traffic([[maybe_unused]] Traffic traffic) {
#ifdef __x86_64__
  if (traffic == Traffic::kStream) __builtin_ia32_sfence();
#endif
}

}  // namespace opforge::cpu
