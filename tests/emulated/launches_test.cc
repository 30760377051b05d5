// What ops and graphs launch, and the bytes that their kernels move.
#include <thread>

#include "opforge/graph/gpu_graphs.h"
#include "support.h"

namespace opforge {
namespace {

using Launches = OnEmulator;
using graphs::GpuGraphs;

constexpr int64_t kCount = 1 << 16;
constexpr int kWarmUp = 12;  // Calls after which the addresses have all come back often enough.

TEST_F(Launches, AMapIsOneLaunchThatMovesEachByteOnce) {
  const Tensor x = zeros_on_gpu(kCount + 3);
  const Tensor y = zeros_on_gpu(kCount + 3);
  const emulator::Counts counts = counts_of([&] { add(x, y); });
  EXPECT_EQ(counts.launches, 1);
  EXPECT_EQ(counts.bytes_loaded, 2 * x.nbytes());
  EXPECT_EQ(counts.bytes_stored, x.nbytes());
}

TEST_F(Launches, ASumOfRowsReadsItsInputOnce) {
  const Tensor x = reshape(zeros_on_gpu(kCount), {64, -1});
  const emulator::Counts counts = counts_of([&] { sum(x, 1); });
  EXPECT_EQ(counts.launches, 1);
  EXPECT_EQ(counts.bytes_loaded, x.nbytes());
  EXPECT_EQ(counts.bytes_stored, 64 * 4);
}

TEST_F(Launches, AScatterReadsItsIndicesABoundedNumberOfTimes) {
  const Tensor x = zeros_on_gpu(kCount);
  const Tensor index = astype(x, int64);
  EXPECT_LT(counts_of([&] { scatter_add(x, index, x, 0); }).bytes_loaded, 40 * index.nbytes());
}

Tensor three_steps(const Tensor& x) { return add(exp(negative(x)), x); }

TEST_F(Launches, AddressesThatComeBackBecomeOneGraph) {
  const auto step = graph(three_steps);
  const Tensor x = zeros_on_gpu(4);
  EXPECT_EQ(counts_of([&] { step(x); }).launches, 3);
  for (int turn = 0; turn < kWarmUp; ++turn) step(x);
  const emulator::Counts counts = counts_of([&] { EXPECT_EQ(values_of(step(x)), Values(4, 1)); });
  EXPECT_EQ(counts.launches, 0);
  EXPECT_EQ(counts.graph_launches, 1);
  const Tensor elsewhere = zeros_on_gpu(4);
  EXPECT_EQ(counts_of([&] { step(elsewhere); }).launches, 3);
}

TEST_F(Launches, TheOldestSetOfAddressesIsDropped) {
  GpuGraphs graphs(kGpu, {0}, 1);
  char memory[16] = {};
  int runs = 0;
  const auto runs_for = [&](size_t address, int times) {
    char* const addresses[] = {&memory[address]};
    for (int turn = 0; turn < times; ++turn)
      graphs.run(addresses, [&](size_t /*step*/) { ++runs; });
    return std::exchange(runs, 0);
  };
  for (size_t address = 0; address <= GpuGraphs::kMostAddressSets; ++address) {
    EXPECT_EQ(runs_for(address, 10), GpuGraphs::kRunsBeforeBuilding + 1);
  }
  EXPECT_EQ(runs_for(1, 1), 0);
  EXPECT_EQ(runs_for(0, 1), 1);
}

TEST_F(Launches, AStepThatWaitsIsNeverPartOfAGraph) {
  GpuGraphs graphs(kGpu, {}, 1);
  int runs = 0;
  for (int turn = 0; turn < 10; ++turn) {
    graphs.run({}, [&](size_t /*step*/) { synchronize(kGpu), ++runs; });
  }
  EXPECT_EQ(runs, 10);
}

TEST_F(Launches, LibraryCallsRunBetweenAGraphsParts) {
  const auto function = [](const Tensor& v) {
    const Tensor product = matmul(three_steps(v), v);
    return softmax(sort(reshape(tanh(exp(negative(product))), {-1})));
  };
  const auto step = graph(function);
  const Tensor x = reshape(zeros_on_gpu(400), {20, 20});
  emulator::Counts counts = {};
  for (int turn = 0; turn < kWarmUp; ++turn) {
    Values values(400);
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(i * (turn + 1.0)) / 8;
    copy_into(x, from_values(values, {20, 20}));
    Values got;
    counts = counts_of([&] { got = values_of(step(x)); });
    EXPECT_EQ(got, values_of(function(x)));
  }
  EXPECT_EQ(counts.library_calls, 2);
  EXPECT_EQ(counts.graph_launches, 3);
}

TEST_F(Launches, AGraphIsBuiltWhileAnotherThreadWaitsForTheDevice) {
  const Tensor x = zeros_on_gpu(4);
  GpuGraphs graphs(kGpu, {}, 1);
  const emulator::Counts counts = counts_of([&] {
    for (int turn = 0; turn < 5; ++turn) {
      graphs.run({}, [&](size_t /*step*/) {
        exp_into(x, x);
        std::thread([] { EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess); }).join();
        negative_into(x, x);
      });
    }
  });
  EXPECT_EQ(counts.graph_launches, 5 - GpuGraphs::kRunsBeforeBuilding);
  double expected = 0;
  for (int turn = 0; turn < 5; ++turn) expected = -std::exp(expected);
  EXPECT_NEAR(values_of(x)[0], expected, 1e-6);
}

TEST_F(Launches, AGraphReadsACpuScalarAnewAndWithoutAWait) {
  const auto step = graph([](const Tensor& v, const Tensor& scale) {
    return negative(multiply(three_steps(v), add(scale, scale)));
  });
  const Tensor x = zeros_on_gpu(2);
  const Tensor scale = from_values<float>({0}, {});
  for (int turn = 0; turn < kWarmUp; ++turn) {
    copy_into(scale, scalar_tensor(turn, float32));
    const Tensor y = step(x, scale);
    EXPECT_FALSE(Event(Stream::current(kGpu)).done());
    copy_into(scale, scalar_tensor(-1, float32));
    EXPECT_EQ(values_of(y), Values(2, -2.0 * turn));
  }
  EXPECT_EQ(counts_of([&] { step(x, scale); }).graph_launches, 2);
}

}  // namespace
}  // namespace opforge
