// The emulator keeps CUDA's rules for streams, events, stream-ordered memory and capture.
#include <thread>

#include "support.h"

namespace opforge {
namespace {

class StreamRules : public OnEmulator {
 protected:
  // Queues x += 1.
  void count_on(const Stream& stream) const {
    const StreamScope scope(stream);
    add_into(x_, x_, scalar_tensor(1, float32));
  }

  double read_on(const Stream& stream) const {
    const StreamScope scope(stream);
    return values_of(x_)[0];
  }

  static Stream blocking_stream() {
    cudaStream_t handle = nullptr;
    cudaStreamCreateWithFlags(&handle, cudaStreamDefault);
    return Stream::borrow(handle, kGpu);
  }

  // The status with which a capture ends, if `during` runs within it.
  static cudaError_t capture(const Stream& stream, FunctionRef<void()> during,
                             cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    EXPECT_EQ(cudaStreamBeginCapture(handle_of(stream), mode), cudaSuccess);
    during();
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(handle_of(stream), &graph);
    if (graph != nullptr) cudaGraphDestroy(graph);
    return status;
  }

  const Tensor x_ = zeros_on_gpu(1);
  const Stream first_{kGpu};
  const Stream second_{kGpu};
};

TEST_F(StreamRules, WorkRunsOnlyWhenSomethingWaitsForIt) {
  count_on(first_);
  EXPECT_EQ(read_on(second_), 0);
  EXPECT_EQ(read_on(Stream::current(kGpu)), 0);
  const Event counted(first_);
  EXPECT_FALSE(counted.done());
  count_on(first_);
  second_.wait(counted);
  EXPECT_EQ(read_on(second_), 1);
  cudaDeviceSynchronize();
  EXPECT_EQ(read_on(second_), 2);
}

TEST_F(StreamRules, TheDefaultStreamAndBlockingOnesWaitForEachOther) {
  count_on(blocking_stream());
  count_on(Stream::borrow(cudaStreamPerThread, kGpu));
  count_on(Stream::current(kGpu));
  EXPECT_EQ(read_on(blocking_stream()), 3);
}

TEST_F(StreamRules, PollingAnEventEnds) {
  count_on(first_);
  for (const Event event(first_); !event.done();) {
  }
  EXPECT_EQ(read_on(second_), 1);
}

TEST_F(StreamRules, MemoryExistsOnlyFromItsAllocationInStreamOrder) {
  cudaDeviceSynchronize();  // Or the block's last owner might still have it.
  const Tensor y = allocate({1}, float32, kGpu);
  const StreamScope scope(first_);
  ones_like_into(y, y);
  EXPECT_THROW(first_.synchronize(), DeviceError);
  emulator::emulator_forget_faults();
}

TEST_F(StreamRules, AStreamMustExistAndBeOfTheRightDevice) {
  const Stream other(Device::cuda(1));
  EXPECT_THROW(count_on(Stream::borrow(other.handle(), kGpu)), DeviceError);
  void* destroyed = Stream(kGpu).handle();
  EXPECT_THROW(Stream::borrow(destroyed, kGpu).synchronize(), DeviceError);
}

TEST_F(StreamRules, WhatConflictsWithACaptureSpoilsIt) {
  void* memory = nullptr;
  const std::function<cudaError_t()> conflicts[] = {
      [&] { return cudaHostAlloc(&memory, 8, cudaHostAllocMapped); },
      [&] { return cudaStreamSynchronize(handle_of(first_)); },
      [&] { return cudaStreamSynchronize(handle_of(second_)); },
      [&] { return cudaFreeAsync(x_.data(), handle_of(first_)); },
      [&] { return cudaFreeAsync(x_.data(), nullptr); },
      cudaDeviceSynchronize,
  };
  for (const auto& conflict : conflicts) {
    EXPECT_EQ(capture(first_, [&] { EXPECT_NE(conflict(), cudaSuccess); }),
              cudaErrorStreamCaptureInvalidated);
  }
  EXPECT_EQ(capture(
                blocking_stream(), [&] { EXPECT_NE(cudaStreamSynchronize(nullptr), 0); },
                cudaStreamCaptureModeRelaxed),
            cudaErrorStreamCaptureInvalidated);
}

TEST_F(StreamRules, OtherThreadsAreBoundByTheCapturesMode) {
  const auto elsewhere = [&](cudaStreamCaptureMode mode, FunctionRef<void()> call) {
    return capture(
        first_, [&] { std::thread(call).join(); }, mode);
  };
  const auto wait = [&] { cudaStreamSynchronize(handle_of(second_)); };
  EXPECT_EQ(elsewhere(cudaStreamCaptureModeGlobal, wait), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(elsewhere(cudaStreamCaptureModeThreadLocal, wait), cudaSuccess);
  EXPECT_EQ(elsewhere(cudaStreamCaptureModeRelaxed, [] { cudaDeviceSynchronize(); }),
            cudaErrorStreamCaptureInvalidated);
}

TEST_F(StreamRules, AStreamThatJoinsACaptureMustBeJoinedBack) {
  const auto fork = [&] {
    second_.wait(Event(first_));
    count_on(second_);
  };
  EXPECT_EQ(capture(first_, fork), cudaErrorStreamCaptureUnjoined);
  EXPECT_EQ(capture(first_, [&] { fork(), first_.wait(Event(second_)); }), cudaSuccess);
  EXPECT_EQ(read_on(first_), 0);
}

}  // namespace
}  // namespace opforge
