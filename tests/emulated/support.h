// These tests need the emulator: they count its work, or play a host program that uses CUDA itself.
#pragma once

#include <emulator.h>

#include "../runtime/support.h"

namespace opforge {

class OnEmulator : public testing::Test {
  void TearDown() override {
    emulator::emulator_forget_faults();
    for (int index = emulator::kDevices; index-- > 0;) synchronize(Device::cuda(index));
  }
};

// They are there when this returns.
inline Tensor zeros_on_gpu(int64_t count, Device device = kGpu) {
  return from_values(Values(count), {count}, float32, device);
}

inline cudaStream_t handle_of(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.handle());
}

// What the devices do for `work`.
inline emulator::Counts counts_of(FunctionRef<void()> work) {
  cudaDeviceSynchronize();
  const emulator::Counts before = emulator::emulator_counts();
  work();
  cudaDeviceSynchronize();
  const emulator::Counts after = emulator::emulator_counts();
  return {after.launches - before.launches,           after.graph_launches - before.graph_launches,
          after.library_calls - before.library_calls, after.bytes_loaded - before.bytes_loaded,
          after.bytes_stored - before.bytes_stored,   after.bytes_watched - before.bytes_watched};
}

// Runs `body` in a new process, where nothing has been used yet. Its expectations must hold.
#define EXPECT_IN_NEW_PROCESS(body)                     \
  GTEST_FLAG_SET(death_test_style, "threadsafe");       \
  EXPECT_EXIT(                                          \
      {                                                 \
        body();                                         \
        std::exit(testing::Test::HasFailure() ? 1 : 0); \
      },                                                \
      testing::ExitedWithCode(0), "")

}  // namespace opforge
