// opforge is a good guest in a program that uses CUDA itself.
#include <thread>

#include "opforge/device/gpu_storage.h"
#include "support.h"

namespace opforge {
namespace {

using HostProgram = OnEmulator;

// The host's capture of `work`, in CUDA's strictest mode.
class HostGraph {
 public:
  HostGraph(const Stream& stream, FunctionRef<void()> work) : stream_(stream) {
    const StreamScope scope(stream);
    EXPECT_EQ(cudaStreamBeginCapture(handle_of(stream), cudaStreamCaptureModeGlobal), cudaSuccess);
    work();
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(handle_of(stream), &graph), cudaSuccess);
    if (graph != nullptr) cudaGraphInstantiateWithFlags(&executable_, graph, 0);
  }

  void replay_twice() const {
    ASSERT_NE(executable_, nullptr);
    for (int turn = 0; turn < 2; ++turn) cudaGraphLaunch(executable_, handle_of(stream_));
    stream_.synchronize();
  }

 private:
  Stream stream_;
  cudaGraphExec_t executable_ = nullptr;
};

// Counts what goes back to the built-in allocator.
class CountingAllocator : public Allocator {
 public:
  void* allocate(size_t bytes, const Stream& stream) override {
    return inner_.allocate(bytes, stream);
  }
  void release(void* data, size_t bytes, const Stream& stream) noexcept override {
    ++released;
    inner_.release(data, bytes, stream);
  }

  int released = 0;

 private:
  Allocator& inner_ = current_allocator(kGpu);
};

// `home` allocates a tensor, `user` reads it, and it dies while `captured` is captured.
void expect_death_in_capture_is_safe(const Stream& home, const Stream& user,
                                     const Stream& captured) {
  const Tensor x = from_values<float>({1, 2}, {2}, float32, kGpu);
  const Tensor out = zeros_on_gpu(2);
  CountingAllocator allocator;
  Tensor old;
  {
    const StreamScope scope(home);
    const AllocatorScope counted(kGpu, allocator);
    old = add(x, x);
  }
  user.wait(Event(home));
  {
    const StreamScope scope(user);
    add_into(out, old, old);
  }
  captured.wait(Event(user));
  const HostGraph graph(captured, [&] {
    old = {};
    add_into(out, multiply(x, x), x);
  });
  graph.replay_twice();
  EXPECT_EQ(values_of(out), (Values{2, 6}));
  EXPECT_EQ(allocator.released, 1);
}

TEST_F(HostProgram, ATensorMayDieDuringItsCapture) {
  const Stream side(kGpu);
  const Stream usual = Stream::current(kGpu);
  cudaStream_t handle = nullptr;
  cudaStreamCreateWithFlags(&handle, cudaStreamDefault);
  const Stream blocking = Stream::borrow(handle, kGpu);
  expect_death_in_capture_is_safe(side, side, side);
  expect_death_in_capture_is_safe(usual, usual, side);
  expect_death_in_capture_is_safe(usual, side, side);
  expect_death_in_capture_is_safe(side, usual, side);
  expect_death_in_capture_is_safe(usual, usual, blocking);
}

// The host's own memory, so that opforge has made no pool yet.
Tensor lent(const Values& values, const Shape& shape, DType dtype) {
  const Tensor source = from_values(values, shape, dtype);
  const cudaMemPoolProps properties = {cudaMemAllocationTypePinned, {cudaMemLocationTypeDevice, 0}};
  cudaMemPool_t pool = nullptr;
  void* data = nullptr;
  cudaMemPoolCreate(&pool, &properties);
  cudaMallocFromPoolAsync(&data, source.nbytes(), pool, nullptr);
  cudaMemcpyAsync(data, source.data(), source.nbytes(), cudaMemcpyDefault, nullptr);
  cudaDeviceSynchronize();
  return Tensor::borrow(data, dtype, shape, source.strides(), {.device = kGpu});
}

void capture_first_uses() {
  const Tensor table = lent({1, 2, 3, 4}, {2, 2}, float32);
  const Tensor rows = lent({1, 0}, {2}, int64);
  const Tensor out = lent({0, 0, 0, 0}, {2, 2}, float32);
  const HostGraph graph(Stream(kGpu), [&] { matmul_into(out, take(table, rows, 0), table); });
  graph.replay_twice();
  EXPECT_EQ(values_of(out), (Values{15, 22, 7, 10}));
}

TEST_F(HostProgram, ItsCaptureMayHoldTheFirstUseOfThePoolAnIndexAndCublas) {
  EXPECT_IN_NEW_PROCESS(capture_first_uses);
}

TEST_F(HostProgram, ItsCaptureMayHoldTheCallThatCompilesAKernel) {
  const Tensor x = from_values<int16_t>({-3, 4}, {2}, int16, kGpu);
  const HostGraph graph(Stream(kGpu), [&] { square_into(x, x); });
  graph.replay_twice();
  EXPECT_EQ(values_of(x), (Values{81, 256}));
}

TEST_F(HostProgram, ItsCaptureGetsTheStepsOfAGraphAndTheValueOfACpuScalar) {
  const Tensor x = from_values<float>({1, 2}, {2}, float32, kGpu);
  const Tensor out = zeros_on_gpu(2);
  const Tensor three = scalar_tensor(3, float32);
  const auto step = graph([&](const Tensor& v) { return add(multiply(v, three), v); });
  for (int turn = 0; turn < 8; ++turn) step(x);
  HostGraph(Stream(kGpu), [&] { positive_into(out, step(x)); }).replay_twice();
  EXPECT_EQ(values_of(out), (Values{4, 8}));
}

TEST_F(HostProgram, ItsCaptureSurvivesOpsAndWaitsOnOtherThreads) {
  const Tensor x = zeros_on_gpu(2);
  const HostGraph graph(Stream(kGpu), [&] {
    std::thread([&] { EXPECT_EQ(values_of(exp(x)), (Values{1, 1})); }).join();
  });
  graph.replay_twice();
}

void use_only_the_second_gpu() {
  const Device second = Device::cuda(1);
  std::optional<Stream> stream(second);
  std::optional<Event> event(*stream);
  Tensor x = from_values<float>({1, 2, 3, 4}, {2, 2}, float32, second);
  const auto step = graph([](const Tensor& v) { return sum(exp(matmul(v, v))); });
  for (int turn = 0; turn < 8; ++turn) step(x);
  std::thread([&] {
    EXPECT_TRUE(event->done());
    EXPECT_EQ(values_of(sum(x)), Values{10});
    x = {}, event.reset(), stream.reset();
  }).join();
  release_cached_memory(second);
  int current = -1;
  cudaGetDevice(&current);
  EXPECT_EQ(current, 0);
  EXPECT_TRUE(emulator::emulator_has_context(1));
  EXPECT_FALSE(emulator::emulator_has_context(0));
}

TEST_F(HostProgram, GetsNoContextOnAGpuThatWasNotUsed) {
  EXPECT_IN_NEW_PROCESS(use_only_the_second_gpu);
}

TEST_F(HostProgram, KeepsItsCurrentDevice) {
  int current = -1;
  cudaSetDevice(1);
  exp(zeros_on_gpu(2));
  cudaGetDevice(&current);
  cudaSetDevice(0);
  EXPECT_EQ(current, 1);
}

TEST_F(HostProgram, ItsMemoryIsHeldUntilOurWorkOnItHasRun) {
  const Tensor theirs = zeros_on_gpu(2);
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watch = owner;
  const Stream side(kGpu);
  const StreamScope scope(side);
  exp(held_for_queued_work(Tensor::borrow(theirs.data(), float32, {2}, {1},
                                          {.device = kGpu, .owner = std::move(owner)})));
  EXPECT_FALSE(watch.expired());
  side.synchronize();
  EXPECT_TRUE(watch.expired());
}

TEST_F(HostProgram, AGpuThatTheBuildCannotServeSaysHowToRebuild) {
  const Tensor x = zeros_on_gpu(2, Device::cuda(1));
  emulator::emulator_set_compute_capability(1, 75);
  const std::string message = message_of<DeviceError>([&] { exp(x); });
  emulator::emulator_set_compute_capability(1, 90);
  EXPECT_THAT(message, testing::ContainsRegex("^exp: this build has no kernels for cuda:1 .*"
                                              "CUDAARCHS=75.*-DCMAKE_CUDA_ARCHITECTURES=75"));
}

TEST_F(HostProgram, RunningOutOfMemoryLeavesNoErrorForCubToFind) {
  const Tensor x = zeros_on_gpu(1000);
  EXPECT_THROW(allocate({int64_t{1} << 46}, uint8, kGpu), MemoryError);
  EXPECT_EQ(values_of(sort(x)), Values(1000));
}

}  // namespace
}  // namespace opforge
