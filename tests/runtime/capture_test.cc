// When a plan is captured and replayed, with a stand-in for the GPU's graphs.
#include "opforge/graph/capture.h"

#include "support.h"

namespace opforge::graphs {
namespace {

class FakeGraphs : public GpuGraphs {
 public:
  bool is_capturing(void* /*stream*/) override { return host_captures; }
  void* capture(void* /*stream*/, FunctionRef<void()> queue_work) override {
    queue_work();
    ++captured;
    return this;
  }
  void launch_graph(void* /*graph*/, void* /*stream*/) override { ++launched; }
  void destroy_graph(void* /*graph*/) noexcept override { ++destroyed; }

  bool host_captures = false;
  int captured = 0;
  int launched = 0;
  int destroyed = 0;
};

class Captures : public testing::Test {
 protected:
  void run(
      int times, size_t address, FunctionRef<void()> work = [] {}) {
    char* const addresses[] = {&memory_[address]};
    for (int i = 0; i < times; ++i) {
      capture_.run(addresses, [&] {
        ++queued_;
        work();
      });
    }
  }

  FakeGraphs gpu_;
  Capture capture_{gpu_, Device::cpu()};
  int queued_ = 0;
  char memory_[16] = {};
};

TEST_F(Captures, AddressesThatComeBackAreCapturedOnceAndThenOnlyLaunched) {
  run(10, 0);
  EXPECT_EQ(queued_, Capture::kRunsBeforeCapture + 1);
  EXPECT_EQ(gpu_.captured, 1);
  EXPECT_EQ(gpu_.launched, 10 - Capture::kRunsBeforeCapture);
  run(1, 1);
  EXPECT_EQ(queued_, Capture::kRunsBeforeCapture + 2);
  EXPECT_EQ(gpu_.launched, 10 - Capture::kRunsBeforeCapture);
}

TEST_F(Captures, TheOldestGraphIsDropped) {
  for (size_t address = 0; address <= Capture::kMostAddressSets; ++address) run(3, address);
  EXPECT_EQ(gpu_.captured, Capture::kMostAddressSets + 1);
  EXPECT_EQ(gpu_.destroyed, 1);
}

TEST_F(Captures, AStepsScratchLiesWhereItDidInTheRunBefore) {
  std::vector<const void*> places;
  run(8, 0, [&] { places.push_back(allocate({1 << 16}, uint8).data()); });
  ASSERT_EQ(gpu_.captured, 1);
  EXPECT_EQ(places.back(), places[places.size() - 2]);
}

TEST_F(Captures, StepsThatWaitForTheStreamAreNeverCaptured) {
  run(10, 0, [] { Stream::current(Device::cpu()).synchronize(); });
  EXPECT_EQ(queued_, 10);
  EXPECT_EQ(gpu_.captured, 0);
}

TEST_F(Captures, TheHostsOwnCaptureGetsTheSteps) {
  gpu_.host_captures = true;
  run(10, 0);
  EXPECT_EQ(queued_, 10);
  EXPECT_EQ(gpu_.launched, 0);
}

}  // namespace
}  // namespace opforge::graphs
