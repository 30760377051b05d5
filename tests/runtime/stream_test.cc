#include <thread>

#include "support.h"

namespace opforge {
namespace {

TEST(MissingGpu, IsAnErrorThatSaysWhy) {
  const Device missing = Device::cuda(cuda_device_count());
  const auto explains = testing::ContainsRegex(
      "cuda:[0-9]+ is not available: (no usable GPU|opforge was built without CUDA|the GPU count)");
  EXPECT_THAT(message_of<DeviceError>([&] { allocate({0}, float32, missing); }), explains);
  EXPECT_THAT(message_of<DeviceError>([&] { to_device(from_values<float>({1}, {1}), missing); }),
              explains);
  EXPECT_THAT(message_of<DeviceError>([&] { return Stream(missing); }), explains);
  EXPECT_THAT(
      message_of<DeviceError>([&] { ones_like(Tensor::shape_only({1}, float32, missing)); }),
      explains);
}

TEST(Devices, MustAgree) {
  float memory[1] = {};
  const Tensor elsewhere = Tensor::borrow(memory, float32, {1}, {1}, {.device = Device::cuda()});
  const Tensor here = from_values<float>({1}, {1});
  EXPECT_EQ(message_of<ValueError>([&] { add(here, elsewhere); }),
            "add: x1 is on cpu, but x2 is on cuda:0");
  EXPECT_EQ(message_of<ValueError>([&] { add_into(elsewhere, here, here); }),
            "add: the output y must be on cpu, not cuda:0");
}

TEST(StreamScope, NestsAndBelongsToItsThread) {
  int handles[2] = {};
  const auto current = [] { return Stream::current(Device::cuda()).handle(); };
  {
    const StreamScope outer(Stream::borrow(&handles[0], Device::cuda()));
    {
      const StreamScope inner(Stream::borrow(&handles[1], Device::cuda()));
      EXPECT_EQ(current(), &handles[1]);
      EXPECT_EQ(Stream::current(Device::cuda(1)).handle(), nullptr);
      std::thread([&] { EXPECT_EQ(current(), nullptr); }).join();
    }
    EXPECT_EQ(current(), &handles[0]);
  }
  EXPECT_EQ(current(), nullptr);
}

TEST(TwoGpus, CopyBetweenThemAndKeepTheirCallsApart) {
  if (cuda_device_count() < 2) GTEST_SKIP() << "fewer than two GPUs";
  const Device second = Device::cuda(1);
  const Tensor x = from_values<float>({1, 2}, {2}, float32, kGpu);
  const Tensor moved = to_device(add(x, x), second);
  const Tensor reuses_the_source = multiply(x, x);
  EXPECT_EQ(values_of(reuses_the_source), (Values{1, 4}));
  EXPECT_EQ(values_of(add(moved, moved)), (Values{4, 8}));
  EXPECT_EQ(message_of<ValueError>([&] { add(x, moved); }),
            "add: x1 is on cuda:0, but x2 is on cuda:1");
}

ON_EACH_DEVICE(Streams);

// Keeps the current stream busy for a while, and leaves 64 in every element.
void count_up_slowly(const Tensor& x, const Tensor& step) {
  ones_like_into(x, x);
  for (int i = 1; i < 64; ++i) add_into(x, x, step);
}

// Enough elements to keep a GPU busy. The emulator holds back any work, however little.
int64_t long_count(Device device) {
  return device.is_cuda() && Gpu::get(0).name().find("emulated") == std::string::npos ? 1 << 22
                                                                                      : 1 << 10;
}

TEST_P(Streams, AnEventOrdersTwoStreams) {
  const int64_t count = long_count(device());
  const Stream producer(device());
  const Stream consumer(device());
  const Tensor x = allocate({count}, float32, device());
  const Tensor step = tensor({1}, {});
  const Event start(producer);
  {
    const StreamScope scope(producer);
    count_up_slowly(x, step);
  }
  const Event produced(producer);
  consumer.wait(produced);
  const StreamScope scope(consumer);
  EXPECT_EQ(values_of(sum(x)), Values{64.0 * count});
  EXPECT_TRUE(produced.done());
  EXPECT_GT(produced.seconds_since(start), 0);
}

TEST_P(Streams, MemoryIsNotReusedWhileAnotherStreamWritesToIt) {
  const int64_t count = long_count(device());
  const Stream home(device());
  const Stream other(device());
  const Tensor step = tensor({1}, {});
  const StreamScope at_home(home);
  for (int round = 0; round < 4; ++round) {
    Tensor x = allocate({count}, float32, device());
    home.synchronize();
    {
      const StreamScope away(other);
      count_up_slowly(x, step);
    }
    x = {};
    const Tensor next = ones_like(Tensor::shape_only({count}, float32, device()));
    home.synchronize();  // The other stream's work may well run after this one's.
    other.synchronize();
    EXPECT_EQ(values_of(sum(next)), Values{1.0 * count});
  }
}

}  // namespace
}  // namespace opforge
