#include "opforge/device/cpu_cache.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>

#include "opforge/core/error.h"

namespace opforge {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestCached = size_t{32} << 10;  // Below this malloc reuses memory itself.

// Eight sizes for each doubling, so that similar requests share blocks and waste at most an eighth.
size_t block_size(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 8, kCacheLine);
  return (bytes + step - 1) / step * step;
}

class BlockCache {
 public:
  BlockCache();

  void* take(size_t size) {
    const std::lock_guard lock(mutex_);
    auto entry = by_size_.upper_bound(size);
    // The last one of a size is the newest, and the likeliest to be in the processor's cache.
    if (entry == by_size_.begin() || (--entry)->first != size) return nullptr;
    return remove(entry);
  }

  void put(void* data, size_t size) noexcept {
    const std::lock_guard lock(mutex_);
    if (size > limit_ || !add({data, size})) return std::free(data);
    bytes_ += size;
    evict_down_to(limit_);
  }

  void set_limit(size_t limit) {
    const std::lock_guard lock(mutex_);
    limit_ = limit;
    evict_down_to(limit);
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    evict_down_to(0);
  }

  size_t bytes() {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

 private:
  struct Block {
    void* data;
    size_t size;
  };
  using BySize = std::multimap<size_t, std::list<Block>::iterator>;

  // Tensors are freed just when memory has run out, so there may be none for these two nodes.
  bool add(Block block) {
    try {
      std::list<Block> node = {block};
      by_size_.emplace(block.size, node.begin());
      by_age_.splice(by_age_.end(), node);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  void* remove(BySize::iterator entry) {
    const Block block = *entry->second;
    by_age_.erase(entry->second);
    by_size_.erase(entry);
    bytes_ -= block.size;
    return block.data;
  }

  void evict_down_to(size_t bytes) {
    while (bytes_ > bytes) std::free(remove(by_size_.lower_bound(by_age_.front().size)));
  }

  std::mutex mutex_;
  std::list<Block> by_age_;
  BySize by_size_;  // Blocks of one size stay in order of age.
  size_t bytes_ = 0;
  size_t limit_ = kDefaultCpuCacheLimit;
};

// Never destroyed: tensors may outlive static destructors.
BlockCache& cache() {
  static auto* instance = new BlockCache;
  return *instance;
}

// A forked child must not inherit the lock from a thread that it does not have.
BlockCache::BlockCache() {
  const auto unlock = [] { cache().mutex_.unlock(); };
  pthread_atfork([] { cache().mutex_.lock(); }, unlock, unlock);
}

void* allocate_block(size_t size) {
  const bool huge = size >= kHugePage;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kCacheLine, size) != 0) return nullptr;
  if (huge) madvise(data, size, MADV_HUGEPAGE);
  return data;
}

}  // namespace

void set_cpu_cache_limit(size_t bytes) { cache().set_limit(bytes); }

size_t cpu_cached_bytes() { return cache().bytes(); }

void* cpu_cache::allocate(size_t bytes) {
  const size_t size = block_size(bytes);
  void* data = size >= kSmallestCached ? cache().take(size) : nullptr;
  if (data == nullptr) data = allocate_block(size);
  if (data != nullptr) return data;
  clear();
  data = allocate_block(size);
  if (data == nullptr) fail<MemoryError>("cannot allocate ", bytes, " bytes on the cpu");
  return data;
}

void cpu_cache::release(void* data, size_t bytes) noexcept {
  const size_t size = block_size(bytes);
  if (size < kSmallestCached) return std::free(data);
  cache().put(data, size);
}

void cpu_cache::clear() {
  cache().clear();
#ifdef __GLIBC__
  malloc_trim(0);  // Or the blocks that lie amid malloc's heap would stay with the process.
#endif
}

}  // namespace opforge
