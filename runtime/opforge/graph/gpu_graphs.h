// Replays a plan on a GPU as CUDA graphs. A step that calls a library, waits or reads the host runs
// as it is, and each run of steps between those is one graph. A graph holds fixed addresses, so
// there are graphs for each set of addresses that keeps coming back, as a memory pool's do in a
// loop.
#pragma once

#include <list>

#include "opforge/core/function_ref.h"
#include "opforge/device/memory.h"
#include "opforge/graph/layout.h"

namespace opforge::graphs {

// Serves the ops' own scratch from one block, so that a graph allocates nothing. Its work is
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
// Only a CUDA build defines it.
class GpuGraphs {
 public:
  static constexpr size_t kMostAddressSets = 8;
  static constexpr int kRunsBeforeBuilding = 2;
  using RunStep = FunctionRef<void(size_t index)>;

  GpuGraphs(Device device, std::vector<int> blocks, size_t steps)
      : device_(device), blocks_(std::move(blocks)), steps_(steps) {}

  // Null unless the plan has several steps, and all of its memory but scalars is on one GPU.
  static std::shared_ptr<GpuGraphs> of(const Layout& layout, size_t steps);

  // Queues all steps. Their kernels must depend on nothing on the host but `addresses`, by block.
  void run(std::span<char* const> addresses, RunStep run_step);

 private:
  // The steps from the end of the part before it.
  struct Part {
    size_t end;
    bool is_direct;
    std::shared_ptr<void> graph = nullptr;
  };

  struct AddressSet {
    std::vector<char*> addresses;  // Those of the GPU's blocks, then both ends of the scratch.
    int runs = 0;
    std::vector<Part> parts = {};
  };

  AddressSet& find(std::span<char* const> addresses, std::span<char> scratch);
  std::vector<Part> run_and_divide(RunStep run_step) const;
  void run_parts(std::span<Part> parts, RunStep run_step) const;

  Device device_;
  std::vector<int> blocks_;  // Those on the GPU.
  size_t steps_;
  Scratch scratch_;
  std::list<AddressSet> sets_;  // The latest first.
  bool is_possible_ = true;
};

}  // namespace opforge::graphs
