#include "support.h"

namespace opforge {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

class CpuCache : public testing::Test {
  void SetUp() override { release_cached_memory(Device::cpu()); }
  void TearDown() override { set_cpu_cache_limit(kDefaultCpuCacheLimit); }
};

TEST_F(CpuCache, ReusesAFreedBlockForASimilarSize) {
  const void* first = allocate({4 * kMegabyte - 100}, uint8).data();
  EXPECT_EQ(cpu_cached_bytes(), 4 * kMegabyte);
  const Tensor second = allocate({kMegabyte}, float32);
  EXPECT_EQ(second.data(), first);
  EXPECT_EQ(cpu_cached_bytes(), 0);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first) % (2 * kMegabyte), 0);
}

TEST_F(CpuCache, DropsTheOldestBlocksPastItsLimit) {
  set_cpu_cache_limit(6 * kMegabyte);
  for (const int64_t megabytes : {1, 2, 4}) allocate({megabytes * kMegabyte}, uint8);
  EXPECT_EQ(cpu_cached_bytes(), 6 * kMegabyte);
  allocate({8 * kMegabyte}, uint8);
  EXPECT_EQ(cpu_cached_bytes(), 6 * kMegabyte);
  release_cached_memory(Device::cpu());
  EXPECT_EQ(cpu_cached_bytes(), 0);
}

ON_EACH_DEVICE(Memory);

TEST_P(Memory, RunningOutIsAnErrorAndLeavesTheLibraryUsable) {
  const Tensor x = row({1, 2});
  EXPECT_THAT(message_of<MemoryError>([&] {
                pad(x, {{int64_t{1} << 50, 0}});
              }),
              testing::StartsWith("pad: cannot allocate"));
  EXPECT_EQ(values_of(add(x, x)), (Values{2, 4}));
}

// Hands out one arena from start to end.
class Arena : public Allocator {
 public:
  explicit Arena(Device device) : memory_(opforge::allocate({kMegabyte}, uint8, device)) {}

  void* allocate(size_t bytes, const Stream& /*stream*/) override {
    ++allocated;
    return static_cast<char*>(memory_.data()) +
           std::exchange(used_, used_ + (bytes + 255) / 256 * 256);
  }
  void release(void* /*data*/, size_t /*bytes*/, const Stream& /*stream*/) noexcept override {
    ++released;
  }

  int allocated = 0;
  int released = 0;

 private:
  Tensor memory_;
  size_t used_ = 0;
};

TEST_P(Memory, OutputsAndScratchComeFromALentAllocator) {
  const Tensor x = tensor(Values(100000, 1), {100000});
  Arena arena(device());
  set_allocator(device().type, &arena);
  Tensor total = sum(x);
  set_allocator(device().type, nullptr);
  EXPECT_EQ(values_of(total), Values{100000});
  EXPECT_GE(arena.allocated, 2);
  EXPECT_EQ(arena.released, arena.allocated - 1);
  total = {};
  EXPECT_EQ(arena.released, arena.allocated);
}

}  // namespace
}  // namespace opforge
