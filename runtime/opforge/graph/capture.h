// Replays a plan on a GPU as one CUDA graph. Such a graph holds fixed addresses, so there is one
// for each set of addresses that keeps coming back, as a memory pool's do in a loop.
#pragma once

#include <list>

#include "opforge/device/gpu_graphs.h"
#include "opforge/device/memory.h"
#include "opforge/graph/layout.h"

namespace opforge::graphs {

// Serves the ops' own scratch from one block, so that a capture allocates nothing. Its work is
// queued in one order, which lets the block start over whenever all has been given back.
class Scratch final : public Allocator {
 public:
  // What does not fit in `block` comes from `overflow`.
  void start(std::span<char> block, Allocator& overflow);

  void* allocate(size_t bytes, const Stream& stream) override;
  void release(void* data, size_t bytes, const Stream& stream) noexcept override;

  // The block that would have served every request so far.
  size_t needed() const { return needed_; }
  bool is_idle() const { return in_use_ == 0; }

 private:
  std::span<char> block_;
  Allocator* overflow_ = nullptr;
  size_t next_ = 0;
  size_t needed_ = 0;
  int in_use_ = 0;
};

// One thread uses it at a time, and it outlives the tensors that its steps keep.
class Capture {
 public:
  static constexpr size_t kMostAddressSets = 8;
  static constexpr int kRunsBeforeCapture = 2;

  Capture(GpuGraphs& gpu, Device device) : gpu_(gpu), device_(device) {}

  // Null unless all of the plan's memory is on one GPU, and it has several steps.
  static std::unique_ptr<Capture> of(const Layout& layout, size_t steps);

  // Queues the work of `run_steps`, which must depend on nothing on the host but `addresses`.
  void run(std::span<char* const> addresses, FunctionRef<void()> run_steps);

 private:
  struct AddressSet {
    std::vector<char*> addresses;  // The plan's, then both ends of the scratch.
    int runs = 0;
    std::shared_ptr<void> graph = nullptr;
  };

  AddressSet& find(std::span<char* const> addresses, std::span<char> scratch);
  std::shared_ptr<void> capture(FunctionRef<void()> run_steps);

  GpuGraphs& gpu_;
  Device device_;
  Scratch scratch_;
  std::list<AddressSet> sets_;  // The latest first.
  bool is_possible_ = true;
};

}  // namespace opforge::graphs
